package e2e

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	batchv1 "k8s.io/api/batch/v1"
	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"gangline.dev/gangline/pkg/apis/v1alpha1"
	"gangline.dev/gangline/test/sandbox/control"
)

// setReachable ends or resumes the work of bare nodes' kubelets. It writes the condition that the node
// controller would write after a minute, and that controller turns it into a taint.
func (c *cluster) setReachable(reachable bool, nodes ...string) {
	c.t.Helper()
	for _, name := range nodes {
		status := v1.ConditionTrue
		if reachable {
			c.watcher.bare.Store(name, true)
		} else {
			c.watcher.bare.Delete(name)
			status = v1.ConditionUnknown
		}
		patch := fmt.Appendf(nil, `{"status": {"conditions": [{"type": "Ready", "status": %q}]}}`, status)
		c.must(c.client.Status().Patch(c.ctx, &v1.Node{ObjectMeta: metav1.ObjectMeta{Name: name}}, client.RawPatch(types.StrategicMergePatchType, patch)))
	}
}

// jobWithoutRetries builds a Job that fails if one failure is counted.
func (c *cluster) jobWithoutRetries(name string, pods, gpus int, options ...podOption) *batchv1.Job {
	job := c.job(name, pods, gpus, options...)
	job.Spec.BackoffLimit, job.Spec.Template.Spec.TerminationGracePeriodSeconds = new(int32(0)), new(int64(1))
	return job
}

// waitNewPods waits until so many pods of a workload run that are not among the old ones.
func (c *cluster) waitNewPods(name string, count int, old []*v1.Pod) []*v1.Pod {
	c.t.Helper()
	return c.waitPods(name, count, "new and running", func(p *v1.Pod) bool {
		return p.Status.Phase == v1.PodRunning && !slices.ContainsFunc(old, func(o *v1.Pod) bool { return o.UID == p.UID })
	})
}

// wantHistory waits until a workload's record has an event of this type whose message has these parts.
func (c *cluster) wantHistory(workload string, event v1alpha1.GangEventType, parts ...string) {
	c.t.Helper()
	c.waitRecord(workload, fmt.Sprint("tells ", event, parts), func(s *v1alpha1.GangStatus) bool {
		return slices.ContainsFunc(s.History, func(e v1alpha1.GangEvent) bool { return e.Event == event && hasParts(e.Message, parts...) == nil })
	})
}

func TestJobRunsWholeAgainAfterItsNodeDies(t *testing.T) {
	c := newCluster(t)
	c.configure(control.Scheduler, "unreachableFor: 1m", "unreachableFor: 2s")
	ann := c.person("ann")
	c.setQuota("ann", "{users: [%s], perUser: {nvidia.com/gpu: 16}}", ann.user())
	c.addBareNodes(3, "hgx-h100")
	ann.create(c.jobWithoutRetries("train", 2, 8, func(p *v1.Pod) { p.Spec.Tolerations = []v1.Toleration{{Operator: v1.TolerationOpExists}} }))
	old := c.waitRunning("train", 2)
	c.waitStory("train", "Running: Started")
	c.create(c.gang("eager", 2, 8, c.withPriority(100, v1.PreemptNever))...)
	c.waitReason("eager", "Waiting for GPUs")

	dead := old[1].Spec.NodeName
	c.setReachable(false, dead)

	// The dead node's pod never ends, so this also needs it to stop counting against the quota.
	pods := c.waitNewPods("train", 2, old)
	c.waitStory("train", "Running: Started Degraded/Unreachable Stopped/HardwareFailed Started")
	c.wantHistory("train", v1alpha1.EventStopped, "Node "+dead, old[1].Name, "cannot be reached", "is stopped")
	c.waitEvent("train", "Node "+dead, "goes first in line")
	c.waitRecord("train", "counts only the new pods", func(s *v1alpha1.GangStatus) bool { return s.HeldGPUs == 16 })
	c.finish(v1.PodSucceeded, pods...)
	c.waitRecord("train", "has succeeded", func(s *v1alpha1.GangStatus) bool { return s.Phase == v1alpha1.GangSucceeded })
}

func TestJobWithAShortTolerationAndAResourceQuotaOutlivesItsNode(t *testing.T) {
	c := newCluster(t)
	c.addBareNodes(3, "hgx-h100")
	c.apply("{apiVersion: v1, kind: ResourceQuota, metadata: {name: gpus}, spec: {hard: {requests.nvidia.com/gpu: 16}}}")
	c.create(c.jobWithoutRetries("train", 2, 8, func(p *v1.Pod) {
		p.Spec.Tolerations = []v1.Toleration{{
			Key: v1.TaintNodeUnreachable, Operator: v1.TolerationOpExists, Effect: v1.TaintEffectNoExecute, TolerationSeconds: new(int64(7)),
		}}
	}))
	old := c.waitRunning("train", 2)

	c.setReachable(false, old[1].Spec.NodeName)

	c.waitNewPods("train", 2, old)
}

func TestJobThatAllowsOneCopyOfAPodSaysWhichOneBlocksIt(t *testing.T) {
	c := newCluster(t)
	c.addBareNodes(3, "hgx-h100")
	job := c.jobWithoutRetries("train", 2, 8)
	job.Spec.PodReplacementPolicy = new(batchv1.Failed)
	c.create(job)
	old := c.waitRunning("train", 2)
	c.waitStory("train", "Running: Started")
	c.setReachable(false, old[1].Spec.NodeName)
	c.waitRecord("train", "is degraded", func(s *v1alpha1.GangStatus) bool { return s.Phase == v1alpha1.GangDegraded })
	c.must(hasParts(c.gangline("why", "train"), "is degraded", old[1].Spec.NodeName))

	c.configure(control.Scheduler, "unreachableFor: 1m", "unreachableFor: 1s")

	c.waitRecord("train", "names the pod", func(s *v1alpha1.GangStatus) bool {
		return hasParts(s.Message, "1 of 2 exist", "kubectl delete pod "+old[1].Name) == nil
	})
	if why := c.gangline("why", "train"); strings.Contains(why, "runs already") {
		t.Errorf("no pod runs, and why says:\n%s", why)
	}
	c.kubectl("delete", "pod", old[1].Name, "--force")
	c.waitNewPods("train", 2, old)
}

func TestJobLeavesADeletedNodeBeforeKubernetesFailsItsPod(t *testing.T) {
	c := newCluster(t)
	c.addBareNodes(3, "hgx-h100")
	c.create(c.jobWithoutRetries("train", 2, 8))
	old := c.waitRunning("train", 2)

	c.watcher.bare.Delete(old[0].Spec.NodeName)
	c.kubectl("delete", "node", old[0].Spec.NodeName)

	c.waitNewPods("train", 2, old)
	c.wantHistory("train", v1alpha1.EventStopped, "has been deleted")
}

func TestNobodyIsStoppedWhenMostNodesFallSilentAtOnce(t *testing.T) {
	c := newCluster(t)
	c.configure(control.Scheduler, "unreachableFor: 1m", "unreachableFor: 3s")
	c.addBareNodes(3, "hgx-h100")
	c.create(c.jobWithoutRetries("train", 2, 8))
	old := c.waitRunning("train", 2)
	c.waitStory("train", "Running: Started")

	c.setReachable(false, old[0].Spec.NodeName, old[1].Spec.NodeName)

	c.waitEvent("train", "Most nodes fell silent at once")
	c.configure(control.Scheduler, "unreachableFor: 3s", "unreachableFor: 1ms")
	c.wantVictims()

	c.setReachable(true, old[0].Spec.NodeName)
	c.waitNewPods("train", 2, old)
}

func TestAJobThatIsDeletedBeforeItsRestartKeepsNoPlace(t *testing.T) {
	c := newCluster(t)
	node := c.addNode("hgx-h100")
	c.create(c.job("train", 2, 4))
	c.waitRunning("train", 2)
	c.inject(control.Fault{Node: node, Kind: "xid", GPU: 1, XID: 48})
	c.waitReason("train", "GPUs that are out of use")

	c.kubectl("delete", "job", "train")
	c.create(c.pod("next", 7, nvlink("any")))
	waitUntil(t, 20*time.Second, "the places are given up long before they would lapse", func() error {
		if pod := c.getPod("next"); pod.Spec.NodeName == "" {
			return errors.New(reasonOf(pod))
		}
		return nil
	})
}

func TestJobsLeaveFailedGPUs(t *testing.T) {
	c := newCluster(t)
	node := c.addNode("hgx-h100")
	c.create(c.jobWithoutRetries("pair", 2, 1), c.jobWithoutRetries("single", 1, 1), c.pod("notebook", 1))
	pair, single, notebook := c.waitRunning("pair", 2), c.waitRunning("single", 1), c.waitRunning("notebook", 1)
	c.waitStory("pair", "Running: Started")
	failed := []int{c.assignedGPUs(pair[1])[0], c.assignedGPUs(single[0])[0], c.assignedGPUs(notebook[0])[0]}

	c.inject(control.Fault{Node: node, Kind: "xid", GPU: failed[0], XID: 48})
	c.inject(control.Fault{Node: node, Kind: "lost", GPU: failed[1]})
	c.inject(control.Fault{Node: node, Kind: "xid", GPU: failed[2], XID: 48})

	for _, pod := range slices.Concat(c.waitNewPods("pair", 2, pair), c.waitNewPods("single", 1, single)) {
		if gpu := c.assignedGPUs(pod)[0]; slices.Contains(failed, gpu) {
			t.Errorf("%s runs on the failed GPU %d", pod.Name, gpu)
		}
	}
	c.waitStory("pair", "Running: Started Degraded/GPUFailed Stopped/HardwareFailed Started")
	c.wantHistory("pair", v1alpha1.EventStopped, fmt.Sprintf("GPU %d of %s", failed[0], node), pair[1].Name, "XID")
	c.waitStory("notebook", "Degraded/GPUFailed: Started Degraded/GPUFailed")
	c.waitEvent("notebook", "nothing would make its pods again")
	if slices.Contains(c.victims(), "notebook") {
		t.Error("the notebook was evicted")
	}
}

func TestElasticJobOnlyReplacesTheMemberOnADeadNode(t *testing.T) {
	c := newCluster(t)
	c.configure(control.Scheduler, "unreachableFor: 1m", "unreachableFor: 1s")
	c.addBareNodes(4, "hgx-h100")
	c.create(c.jobWithoutRetries("elastic", 3, 8, annotated(v1alpha1.AnnotationGangSize, "2")))
	old := c.waitRunning("elastic", 3)

	c.setReachable(false, old[0].Spec.NodeName)

	c.waitNewPods("elastic", 1, old)
	c.wantVictims(old[0].Name)
	c.waitEvent("elastic", "goes on, and gets 1 new pod")
}

func TestSurvivorIsFreedWhileTheJobControllerBacksOff(t *testing.T) {
	c := newCluster(t)
	c.configure(control.Scheduler, "holdFor: 5m", "holdFor: 2s")
	c.configure(control.Scheduler, "releaseAfter: 5m", "releaseAfter: 2s")
	c.addBareNode("hgx-h100")
	job := c.job("train", 8, 1)
	job.Spec.BackoffLimit = new(int32(100))
	c.create(job)
	pods := c.waitRunning("train", 8)

	// After seven failures Kubernetes makes no pod for ten minutes.
	c.finish(v1.PodFailed, pods[1:]...)
	c.create(c.pod("next", 8))

	c.waitRunning("next", 1)
	c.waitEvent("train", "Released", "only 1 of the 8 pods")
}

func TestStoppedGangKeepsItsAgeAcrossAChangeOfLeader(t *testing.T) {
	c := newCluster(t)
	c.addBareNode("hgx-h100")
	c.create(c.jobWithoutRetries("older", 2, 4))
	old := c.waitRunning("older", 2)
	c.create(c.pod("younger", 8))
	c.waitReason("younger", "Waiting for GPUs")

	for _, name := range []string{"urgent-1", "urgent-2"} {
		c.create(c.pod(name, 8, c.urgent()))
		urgent := c.waitRunning(name, 1)
		c.waitRecord("older", "waits again", func(s *v1alpha1.GangStatus) bool { return strings.HasPrefix(storyOf(s), "Queued") })
		if name == "urgent-2" {
			c.do(control.Restart, control.Scheduler)
		}
		c.finish(v1.PodSucceeded, urgent...)

		old = c.waitNewPods("older", 2, old)
		c.waitRecord("older", "runs again", func(s *v1alpha1.GangStatus) bool { return s.Phase == v1alpha1.GangRunning })
	}
}
