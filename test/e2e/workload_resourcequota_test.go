package e2e

import (
	"fmt"
	"slices"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	v1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"gangline.dev/gangline/pkg/apis/v1alpha1"
)

const requestedGPUs = "requests." + v1alpha1.ResourceGPU

// splitQuota sets a ResourceQuota of as many as the pods, and submits Jobs so that each gets just so
// many, as if they had raced for it. Each pod counts as one, and no node may exist yet.
func (c *cluster) splitQuota(name v1.ResourceName, jobs []*batchv1.Job, pods ...int32) {
	c.t.Helper()
	var sum int64
	for _, n := range pods {
		sum += int64(n)
	}
	c.capCount(name, sum)
	for i, job := range jobs {
		job.Spec.Parallelism = &pods[i]
		c.create(job)
		c.waitPods(job.Name, int(pods[i]), "made", func(*v1.Pod) bool { return true })
	}
	for _, job := range jobs {
		c.must(c.tryMerge(job, fmt.Sprintf(`{"spec": {"parallelism": %d}}`, *job.Spec.Completions)))
		c.waitPods(job.Name, 0, "not yet waiting for members", func(p *v1.Pod) bool { return hasParts(reasonOf(p), "Waiting for members") != nil })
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
	// Each case has a namespace, so that they wait for the Job controller's retries together. They go
	// on from t.Parallel when this function has added the nodes.
	run := func(name string, test func(c *cluster)) {
		t.Run(name, func(t *testing.T) { test(whole.in(whole.newNamespace()).with(t)) })
	}

	run("two Jobs and GPUs", func(c *cluster) {
		first, second := c.job("first", 8, 1), c.job("second", 8, 1)
		c.splitQuota(requestedGPUs, []*batchv1.Job{first, second}, 5, 3)
		c.t.Parallel()

		running := c.waitRunning("", 8)[0].Labels[batchv1.JobNameLabel]
		other := map[string]string{"first": "second", "second": "first"}[running]
		c.waitEvent(other, "so that gang "+c.ns+"/"+running+" can have all its pods", "ResourceQuota cap", "more of requests.nvidia.com/gpu", "8 of 8")
		c.waitRecord(other, "names the quota", func(s *v1alpha1.GangStatus) bool { return hasParts(s.Message, "suspended", "ResourceQuota cap") == nil })
		c.runInTurn(first, second)
	})

	run("three Jobs and CPUs", func(c *cluster) {
		cpu := requesting(v1.ResourceCPU, "1")
		jobs := []*batchv1.Job{c.job("a", 4, 1, cpu), c.job("b", 4, 1, cpu), c.job("c", 4, 1, cpu)}
		c.splitQuota(v1.ResourceRequestsCPU, jobs, 2, 1, 1)
		c.t.Parallel()

		c.runInTurn(jobs...)
	})

	run("a Job that can never fit", func(c *cluster) {
		large, small := c.job("large", 5, 1), c.job("small", 4, 1)
		c.splitQuota(v1.ResourcePods, []*batchv1.Job{large, small}, 4, 0)
		c.t.Parallel()

		c.runInTurn(small)
		c.waitEvent("large", "ResourceQuota cap caps pods at 4, and the whole gang needs 5")
		c.must(c.tryMerge(large, `{"spec": {"parallelism": 4}}`))
		c.waitRunning("large", 4)
	})

	run("a StatefulSet behind another pod", func(c *cluster) {
		c.capCount(requestedGPUs, 8)
		c.create(c.pod("before", 4), c.fourGPUSet("set", 2, appsv1.ParallelPodManagement))
		c.t.Parallel()

		c.waitReason("set-0", "1 of 2 exist", "ResourceQuota cap refuses its missing pods: they need 4 more of requests.nvidia.com/gpu, and 8 of 8 are in use")
	})

	whole.addBareNodes(3, "hgx-h100")
}
