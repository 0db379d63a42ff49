package e2e

import (
	"fmt"
	"slices"
	"strconv"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"gangline.dev/gangline/pkg/apis/v1alpha1"
)

const requestedGPUs = "requests." + v1alpha1.ResourceGPU

// limitNamespace sets the ResourceQuota named cap, and waits until it is in force.
func (c *cluster) limitNamespace(name v1.ResourceName, most int) {
	c.t.Helper()
	quota := &v1.ResourceQuota{ObjectMeta: metav1.ObjectMeta{Namespace: c.ns, Name: "cap"}}
	c.must(client.IgnoreAlreadyExists(c.client.Create(c.ctx, quota)))
	c.must(c.tryMerge(quota, fmt.Sprintf(`{"spec": {"hard": {%q: %d}}}`, name, most)))
	c.eventually("the ResourceQuota is in force", func() error {
		c.must(c.client.Get(c.ctx, client.ObjectKeyFromObject(quota), quota))
		if _, counted := quota.Status.Used[name]; !counted || !quota.Status.Hard[name].Equal(resource.MustParse(strconv.Itoa(most))) {
			return fmt.Errorf("its status is %v", quota.Status)
		}
		return nil
	})
}

// splitQuota submits Jobs so that each gets just so many pods, as if they had raced for the quota.
// Each pod counts as one.
func (c *cluster) splitQuota(name v1.ResourceName, jobs []*batchv1.Job, pods ...int) {
	c.t.Helper()
	sum := 0
	for i, job := range jobs {
		sum += pods[i]
		c.limitNamespace(name, sum)
		c.create(job)
		c.waitPods(job.Name, pods[i], "made", func(*v1.Pod) bool { return true })
	}
}

// runInTurn lets each Job finish once all its pods run, and fails if one has counted a failure.
func (c *cluster) runInTurn(jobs ...*batchv1.Job) {
	c.t.Helper()
	for len(jobs) > 0 {
		var running []*v1.Pod
		at := -1
		c.eventually("one more Job runs whole", func() error {
			at = slices.IndexFunc(jobs, func(job *batchv1.Job) bool {
				running = slices.DeleteFunc(c.podsOf(job.Name), func(p *v1.Pod) bool { return p.Status.Phase != v1.PodRunning })
				return len(running) == int(*job.Spec.Parallelism)
			})
			if at < 0 {
				return fmt.Errorf("none of %d does", len(jobs))
			}
			return nil
		})
		c.finish(v1.PodSucceeded, running...)
		c.must(c.client.Get(c.ctx, client.ObjectKeyFromObject(jobs[at]), jobs[at]))
		if failed := jobs[at].Status.Failed; failed > 0 {
			c.t.Errorf("%s has counted %d failures", jobs[at].Name, failed)
		}
		jobs = slices.Delete(jobs, at, at+1)
	}
}

func TestGangsThatSplitAResourceQuotaRunInTurn(t *testing.T) {
	whole := newCluster(t)
	whole.addBareNodes(4, "hgx-h100")
	// Each case has a namespace, so that they wait for the Job controller's retries together.
	beside := func(name string, test func(c *cluster)) {
		namespace := whole.newNamespace()
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(whole.in(namespace).with(t))
		})
	}

	beside("two Jobs and GPUs", func(c *cluster) {
		first, second := c.job("first", 8, 1, c.urgent()), c.job("second", 8, 1)
		c.splitQuota(requestedGPUs, []*batchv1.Job{first, second}, 5, 3)

		c.waitRunning("first", 8)
		c.waitEvent("second", "so that gang "+c.ns+"/first can have all its pods", "ResourceQuota cap", "5 more of requests.nvidia.com/gpu", "8 of 8")
		c.waitRecord("second", "names the quota", func(s *v1alpha1.GangStatus) bool {
			return hasParts(s.Message, "suspended", "ResourceQuota cap") == nil
		})
		c.runInTurn(first, second)
	})

	beside("three Jobs and CPUs", func(c *cluster) {
		cpu := requesting(v1.ResourceCPU, "1")
		jobs := []*batchv1.Job{c.job("a", 4, 1, cpu), c.job("b", 4, 1, cpu), c.job("c", 4, 1, cpu)}
		c.splitQuota(v1.ResourceRequestsCPU, jobs, 2, 1, 1)

		c.runInTurn(jobs...)
	})

	beside("a Job that can never fit", func(c *cluster) {
		large, small := c.job("large", 5, 1), c.job("small", 4, 1)
		c.splitQuota(v1.ResourcePods, []*batchv1.Job{large, small}, 4, 0)

		c.runInTurn(small)
		c.waitEvent("large", "ResourceQuota cap limits pods to 4, and the whole gang needs 5")
		c.must(c.tryMerge(large, `{"spec": {"parallelism": 4}}`))
		c.waitRunning("large", 4)
	})

	beside("a StatefulSet behind a running pod", func(c *cluster) {
		c.limitNamespace(requestedGPUs, 8)
		c.create(c.pod("before", 4), c.fourGPUSet("set", 2, appsv1.ParallelPodManagement))

		c.waitReason("set-0", "1 of 2 exist", "ResourceQuota cap refuses its missing pods: they need 4 more of requests.nvidia.com/gpu, and 8 of 8 are in use")
	})
}
