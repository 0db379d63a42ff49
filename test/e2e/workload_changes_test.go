package e2e

import (
	"fmt"
	"strings"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/util/intstr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"gangline.dev/gangline/pkg/apis/v1alpha1"
)

func TestLauncherWithoutAClassDoesNotLowerItsWorkersPriority(t *testing.T) {
	c := newCluster(t)
	c.addBareNode("hgx-h100")
	high, member := c.urgent(), inPodGroup("mpi")
	c.create(c.podGroup("mpi", 3), c.pod("launcher", 0, member), c.pod("worker-0", 4, member, high), c.pod("worker-1", 4, member, high))
	c.waitRunning("mpi", 3)

	c.create(c.pod("middle", 8, c.withPriority(50, v1.PreemptLowerPriority)))

	c.waitReason("middle", "Waiting for GPUs")
	c.waitRunning("mpi", 3)
	c.create(c.pod("top", 8, c.withPriority(101, v1.PreemptLowerPriority)))
	c.waitBound("top", 1)
}

func TestScaledDownJobKeepsTheTrainersThatItWants(t *testing.T) {
	c := newCluster(t)
	c.addBareNode("hgx-h100")
	job := c.job("train", 4, 2)
	c.create(job)
	c.waitRunning("train", 4)
	c.create(c.pod("other", 4))
	c.waitReason("other", "Waiting for GPUs")

	c.must(c.tryMerge(job, `{"spec": {"parallelism": 2}}`))

	c.waitBound("other", 1)
	for _, pod := range c.waitRunning("train", 2) {
		if events := c.eventsOf(pod.Name) + c.eventsOf("train"); strings.Contains(events, "Preempted") {
			t.Errorf("a trainer was evicted: %s", events)
		}
	}
}

// The Job controller often wins the race in the test above. Here the test is the controller.
func TestSurplusOfAScaledDownJobIsNotEvicted(t *testing.T) {
	c := newCluster(t)
	c.addBareNode("hgx-h100")
	job := c.job("train", 4, 2)
	job.Spec.ManagedBy = new("example.com/nobody")
	c.create(job)
	var trainers []client.Object
	for i := range 4 {
		trainers = append(trainers, c.pod(fmt.Sprint("train-", i), 2, controlledBy(job, batchv1.SchemeGroupVersion.WithKind("Job"))))
	}
	c.create(trainers...)
	c.waitRunning("", 4)
	c.create(c.pod("other", 4))
	c.waitReason("other", "Waiting for GPUs")

	c.must(c.tryMerge(job, `{"spec": {"parallelism": 2}}`))

	c.waitRecord("train", "needs two pods", func(s *v1alpha1.GangStatus) bool { return s.Minimum == 2 })
	c.passScheduler()
	c.delete(trainers[:2]...)
	c.waitBound("other", 1)
	for _, name := range []string{"train-2", "train-3"} {
		if pod := c.getPod(name); pod.DeletionTimestamp != nil {
			t.Errorf("%s was evicted", name)
		}
	}
}

// rollingGang runs a Deployment that is one gang, under the default strategy.
func (c *cluster) rollingGang(replicas int32, gpus int) *appsv1.Deployment {
	c.t.Helper()
	d := c.gpuDeployment("serve", replicas, annotated(v1alpha1.AnnotationGangSize, fmt.Sprint(replicas)))
	d.Spec.Strategy, d.Spec.Template.Spec.Containers[0] = appsv1.DeploymentStrategy{}, gpuContainer("main", gpus)
	c.create(d)
	c.waitRunning("", int(replicas))
	return d
}

func (c *cluster) waitRolled(pods int, image string) {
	c.t.Helper()
	c.waitPods("", pods, "running "+image, func(p *v1.Pod) bool { return p.Status.Phase == v1.PodRunning && p.Spec.Containers[0].Image == image })
	c.waitBound("", pods)
}

func TestDeploymentGangRollsWithRoomToSpare(t *testing.T) {
	c := newCluster(t)
	c.addBareNode("hgx-h100")
	c.rollingGang(2, 2)

	c.kubectl("set", "image", "deployment/serve", "main=trainer:2")

	c.waitRolled(2, "trainer:2")
}

func TestDeploymentGangRollsThroughTheRoomThatItFrees(t *testing.T) {
	c := newCluster(t)
	c.addBareNode("hgx-h100")
	c.rollingGang(4, 2)

	c.kubectl("set", "image", "deployment/serve", "main=trainer:2")

	c.waitRolled(4, "trainer:2")
}

func TestRolloutWithoutRoomSaysThatItKeepsItsOldPods(t *testing.T) {
	c := newCluster(t)
	c.addBareNode("hgx-h100")
	d := c.rollingGang(2, 4)

	c.kubectl("set", "image", "deployment/serve", "main=trainer:2")

	c.waitHeldBack(1, "Waiting for GPUs", "Deployment serve is in a rollout", "allows 1 of 2 new pods", "keeps 2 old pods", "maxUnavailable")
	c.must(c.client.Get(c.ctx, client.ObjectKeyFromObject(d), d))
	patch := client.MergeFrom(d.DeepCopy())
	d.Spec.Strategy.RollingUpdate.MaxUnavailable = new(intstr.FromInt32(1))
	c.must(c.client.Patch(c.ctx, d, patch))
	c.waitRolled(2, "trainer:2")
}

func TestCorrectedStatefulSetDoesNotWaitForItsOldPods(t *testing.T) {
	c := newCluster(t)
	c.addBareNodes(2, "hgx-h100")
	rolling := c.fourGPUSet("rolling", 2, appsv1.OrderedReadyPodManagement, annotated(v1alpha1.AnnotationGangSize, "2"))
	manual := c.fourGPUSet("manual", 2, appsv1.ParallelPodManagement)
	manual.Spec.UpdateStrategy.Type = appsv1.OnDeleteStatefulSetStrategyType
	sets := []*appsv1.StatefulSet{rolling, manual}
	for _, set := range sets {
		set.Spec.Template.Spec.Containers[0] = gpuContainer("main", 9)
		c.create(set)
	}
	c.waitHeldBack(3, "9")

	for _, set := range sets {
		patch := client.MergeFrom(set.DeepCopy())
		set.Spec.Template.Spec.Containers[0].Resources.Limits[v1alpha1.ResourceGPU] = resource.MustParse("4")
		c.must(c.client.Patch(c.ctx, set, patch))
	}

	c.waitRunning("rolling-1", 1)
	c.waitHeldBack(2, "2 waiting pods are of an earlier template of StatefulSet manual", "delete them")
}
