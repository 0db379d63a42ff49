package e2e

import (
	"fmt"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	schedv1alpha1 "sigs.k8s.io/scheduler-plugins/apis/scheduling/v1alpha1"

	"gangline.dev/gangline/pkg/apis/v1alpha1"
	"gangline.dev/gangline/test/sandbox/control"
)

// fourGPUSet builds a StatefulSet of pods with four GPUs each.
func (c *cluster) fourGPUSet(name string, replicas int32, policy appsv1.PodManagementPolicyType, options ...podOption) *appsv1.StatefulSet {
	set := &appsv1.StatefulSet{ObjectMeta: metav1.ObjectMeta{Namespace: c.ns, Name: name}}
	set.Spec.Replicas, set.Spec.PodManagementPolicy = &replicas, policy
	set.Spec.Template, set.Spec.Selector = c.serverTemplate(name, options...)
	set.Spec.Template.Spec.Containers[0] = gpuContainer("main", 4)
	return set
}

// startStaged submits a gang of four pods with four GPUs each, of which only the first is made until
// makeLaterPods: an ordered StatefulSet waits for each pod to have been ready for minReadySeconds.
func (c *cluster) startStaged(name string, options ...podOption) *appsv1.StatefulSet {
	c.t.Helper()
	set := c.fourGPUSet(name, 4, appsv1.OrderedReadyPodManagement, append(options, annotated(v1alpha1.AnnotationGangSize, "4"))...)
	set.Spec.MinReadySeconds = 3600
	c.create(set)
	return set
}

func (c *cluster) makeLaterPods(set *appsv1.StatefulSet) {
	c.t.Helper()
	c.must(c.tryMerge(set, `{"spec": {"minReadySeconds": 0}}`))
}

func TestOfTwoStagedJobsThatEachNeedTheClusterOneRunsWhole(t *testing.T) {
	c := newCluster(t)
	sets := map[string]*appsv1.StatefulSet{"a-0": c.startStaged("a"), "b-0": c.startStaged("b")}
	c.waitPods("", 2, "waiting", func(p *v1.Pod) bool { return reasonOf(p) != "" })

	c.addBareNodes(2, "hgx-h100")

	winner := c.waitBound("", 1)[0].Name
	loser := c.waitHeldBack(1, "Waiting for GPUs", "0 of those 16 are free")[0].Name
	small := c.pod("small", 1)
	c.create(small)
	c.waitReason("small", "Waiting for GPUs")
	c.makeLaterPods(sets[winner])
	for _, pod := range c.waitRunning("", 4) {
		if pod.Labels["app"] != sets[winner].Name {
			t.Errorf("%s runs beside the gang of %s", pod.Name, winner)
		}
	}
	if pod := c.getPod(loser); pod.Spec.NodeName != "" || len(assignedUUIDs(pod)) > 0 {
		t.Errorf("the other job's first pod holds GPUs: %s", summarize(pod))
	}

	c.delete(small, sets[winner])

	c.waitBound(loser, 1)
	c.makeLaterPods(sets[loser])
	c.waitPods("", 4, "the second job's, and running", func(p *v1.Pod) bool { return p.Labels["app"] == sets[loser].Name && p.Status.Phase == v1.PodRunning })
}

func TestOrderedStatefulSetsWithAGangSizeDoNotShareTheCluster(t *testing.T) {
	c := newCluster(t)
	c.addNode("hgx-h100")
	whole := annotated(v1alpha1.AnnotationGangSize, "2")

	c.createAtOnce(c.fourGPUSet("a", 2, appsv1.OrderedReadyPodManagement, whole), c.fourGPUSet("b", 2, appsv1.OrderedReadyPodManagement, whole))

	running := c.waitRunning("", 2)
	if running[0].Labels["app"] != running[1].Labels["app"] {
		t.Errorf("%s and %s share the node, and neither can go on", running[0].Name, running[1].Name)
	}
	c.waitHeldBack(1, "Waiting for GPUs", "2 pods x 4 GPUs")
}

func TestLaterPodsAreChargedBeforeTheFirstBinds(t *testing.T) {
	c := newCluster(t)
	c.addBareNodes(3, "hgx-h100")
	a := c.workloadUser("a")
	c.setQuota("staged", `{users: [%s], perUser: {nvidia.com/gpu: 16}}`, a.user())
	a.create(c.pod("before", 1))
	before := c.waitBound("before", 1)

	set := a.startStaged("serve")

	c.waitReason("serve-0", "Over quota", "needs 16 more")
	c.finish(v1.PodSucceeded, before...)
	c.waitBound("serve-0", 1)
	a.create(c.pod("after", 1))
	c.waitReason("after", "Over quota")
	c.makeLaterPods(set)
	c.waitBound("", 4)
}

func TestKeptPlacesEndWithTheirWorkloadOrTheirTime(t *testing.T) {
	c := newCluster(t)
	c.addBareNodes(2, "hgx-h100")
	set := c.startStaged("gone")
	c.waitBound("gone-0", 1)
	c.create(c.pod("first", 8))
	c.waitReason("first", "Waiting for GPUs")

	c.delete(set)

	c.finish(v1.PodSucceeded, c.waitBound("first", 1)...)
	c.configure(control.Scheduler, "holdFor: 5m", "holdFor: 1s")
	c.startStaged("stuck")
	c.waitBound("stuck-0", 1)
	c.create(c.pod("second", 8))
	c.waitBound("second", 1)
}

func TestLaterPodsHaveTheirLabelKeysMerged(t *testing.T) {
	c := newCluster(t)
	c.addBareNodes(2, "hgx-h100", nodeLabel("pool", "one"))
	anyTenant := &metav1.LabelSelector{MatchExpressions: []metav1.LabelSelectorRequirement{{Key: "tenant", Operator: metav1.LabelSelectorOpExists}}}
	near := v1.PodAffinityTerm{TopologyKey: "pool", LabelSelector: &metav1.LabelSelector{}, MatchLabelKeys: []string{"tenant"}}
	far := v1.PodAffinityTerm{TopologyKey: "pool", LabelSelector: anyTenant, MismatchLabelKeys: []string{"tenant"}}

	set := c.startStaged("serve", labelled("tenant", "a"), func(p *v1.Pod) {
		p.Spec.Affinity = &v1.Affinity{
			PodAffinity:     &v1.PodAffinity{RequiredDuringSchedulingIgnoredDuringExecution: []v1.PodAffinityTerm{near}},
			PodAntiAffinity: &v1.PodAntiAffinity{RequiredDuringSchedulingIgnoredDuringExecution: []v1.PodAffinityTerm{far}},
		}
	})

	c.waitBound("serve-0", 1)
	c.makeLaterPods(set)
	c.waitBound("", 4)
}

func TestSuspendedJobFreesItsGPUsAndResumesWhole(t *testing.T) {
	c := newCluster(t)
	c.addBareNode("hgx-h100")
	job := c.job("train", 2, 4)
	c.create(job)
	c.waitRunning("train", 2)

	c.must(c.tryMerge(job, `{"spec": {"suspend": true}}`))
	c.waitGone("train")
	free := c.holdOneGPU()
	c.must(c.tryMerge(job, `{"spec": {"suspend": false}}`))

	c.waitHeldBack(2, "Waiting for GPUs")
	free()
	c.waitBound("train", 2)
}

func TestPodsOfASuspendedWorkloadDoNotStart(t *testing.T) {
	c := newCluster(t)
	c.addBareNodes(2, "hgx-h100")
	// No controller manages this Job, so its pods stay while it is suspended.
	job := c.job("train", 2, 8)
	job.Spec.Suspend, job.Spec.ManagedBy = new(true), new("example.com/nobody")
	c.create(job)
	ofJob := controlledBy(job, batchv1.SchemeGroupVersion.WithKind("Job"))

	c.create(c.pod("train-0", 8, ofJob), c.pod("train-1", 8, ofJob))

	c.waitHeldBack(2, "its Job train is suspended")
	c.must(c.tryMerge(job, `{"spec": {"suspend": false}}`))
	c.waitBound("", 2)
}

func TestScaledStatefulSetGrowsWhole(t *testing.T) {
	c := newCluster(t)
	c.addBareNodes(2, "hgx-h100")
	set := c.fourGPUSet("shards", 2, appsv1.ParallelPodManagement)
	c.create(set)
	c.waitRunning("", 2)

	c.must(c.tryMerge(set, `{"spec": {"replicas": 5}}`))

	c.waitHeldBack(3, "shards")
	c.passScheduler()
	c.waitBound("", 2)
	c.must(c.tryMerge(set, `{"spec": {"replicas": 4}}`))
	c.waitBound("", 4)
}

func TestJobMadeAgainDoesNotCountItsNamesakesPods(t *testing.T) {
	c := newCluster(t)
	c.addBareNodes(2, "hgx-h100")
	old := c.job("train", 1, 8)
	c.create(old)
	left := c.waitRunning("train", 1)
	c.must(c.client.Delete(c.ctx, old, client.PropagationPolicy(metav1.DeletePropagationOrphan)))

	c.eventually("the name is free", func() error { return c.tryCreate(c.job("train", 2, 8)) })

	c.waitHeldBack(2, "Waiting for GPUs", "2 pods x 8 GPUs")
	c.finish(v1.PodSucceeded, left...)
	c.waitBound("train", 2)
}

func TestPodGroupStatusFollowsOnlyGanglinesPods(t *testing.T) {
	c := newCluster(t)
	want := func(name string, want schedv1alpha1.PodGroupStatus) {
		t.Helper()
		c.eventually(fmt.Sprintf("PodGroup %s has %+v", name, want), func() error {
			group := c.podGroup(name, 0)
			c.must(c.client.Get(c.ctx, client.ObjectKeyFromObject(group), group))
			if group.Status != want {
				return fmt.Errorf("it has %+v", group.Status)
			}
			return nil
		})
	}
	c.create(c.gang("theirs", 2, 0, defaultScheduler())...)
	c.create(c.podGroup("empty", 2))
	stopped := c.gang("stopped", 2, 2)
	c.create(stopped...)
	c.create(c.gang("ours", 2, 2)...)
	want("ours", schedv1alpha1.PodGroupStatus{Phase: "Pending"})

	c.addBareNode("hgx-h100")
	for _, name := range []string{"ours", "stopped"} {
		want(name, schedv1alpha1.PodGroupStatus{Phase: "Running", Running: 2})
	}
	c.finish(v1.PodSucceeded, c.podsOf("ours")...)
	c.delete(stopped[1:]...)

	want("ours", schedv1alpha1.PodGroupStatus{Phase: "Finished", Succeeded: 2})
	want("stopped", schedv1alpha1.PodGroupStatus{Phase: "Pending"})
	want("theirs", schedv1alpha1.PodGroupStatus{})
	want("empty", schedv1alpha1.PodGroupStatus{})
}

func TestNewLeaderKeepsThePlacesOfLaterPodsAgain(t *testing.T) {
	c := newCluster(t)
	c.addBareNodes(2, "hgx-h100")
	c.startStaged("staged")
	c.waitBound("staged-0", 1)
	c.do(control.Kill, control.Scheduler)
	c.create(c.pod("other", 8))

	c.do(control.Start, control.Scheduler)

	c.waitReason("other", "Waiting for GPUs")
}
