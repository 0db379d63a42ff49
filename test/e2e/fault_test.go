package e2e

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"gangline.dev/gangline/pkg/apis/v1alpha1"
	"gangline.dev/gangline/test/sandbox/control"
)

// refuseBinds has the API server refuse every bind of one pod, until the returned function is called.
func (c *cluster) refuseBinds(pod string) (allow func()) {
	c.t.Helper()
	name := c.ns + "-" + pod
	c.apply(fmt.Sprintf(`
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {name: %[1]s}
spec:
  matchConstraints:
    resourceRules: [{apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [pods/binding]}]
  validations: [{expression: "request.name != '%[2]s' || request.namespace != '%[3]s'", message: no binds for this pod}]
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {name: %[1]s}
spec: {policyName: %[1]s, validationActions: [Deny]}`, name, pod, c.ns))
	c.eventually("binds are refused", func() error {
		binding := &v1.Binding{ObjectMeta: metav1.ObjectMeta{Name: pod}, Target: v1.ObjectReference{Name: "none"}}
		return hasParts(fmt.Sprint(c.kube.CoreV1().Pods(c.ns).Bind(c.ctx, binding, metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}})), "no binds for this pod")
	})
	return func() { c.kubectl("delete", "validatingadmissionpolicybinding", name) }
}

func TestDrainedMembersPlaceIsKeptForItsReplacement(t *testing.T) {
	c := newCluster(t)
	nodes := c.addBareNodes(2, "hgx-h100")
	c.create(c.job("train", 2, 8))
	c.waitRunning("train", 2)
	c.create(c.pod("waiting", 1, c.withPriority(100, v1.PreemptNever)))
	c.waitReason("waiting", "Waiting for GPUs")

	c.kubectl("drain", nodes[1])
	c.waitPods("train", 1, "waiting", func(p *v1.Pod) bool { return reasonOf(p) != "" })
	c.kubectl("uncordon", nodes[1])

	c.waitRunning("train", 2)
	c.waitReason("waiting", "Waiting for GPUs")

	// A Job's replacement is in line at once, and would go first even without a kept place. These
	// pods have no controller, so the node is free for a while before the replacement comes.
	c.delete(c.getPod("waiting"))
	nodes = c.addBareNodes(2, "hgx-h100")
	c.create(c.gang("late", 2, 8)...)
	c.waitRunning("late", 2)
	c.create(c.pod("eager", 1, c.withPriority(100, v1.PreemptNever)))
	c.waitReason("eager", "Waiting for GPUs")

	c.kubectl("drain", "--force", nodes[1])
	c.kubectl("uncordon", nodes[1])
	c.passNodes(nodes[1])

	if eager := c.getPod("eager"); eager.Spec.NodeName != "" {
		t.Fatalf("the drained member's place went to %s", summarize(eager))
	}
	c.create(c.pod("late-again", 8, inPodGroup("late")))
	c.waitRunning("late", 2)
	c.waitReason("eager", "Waiting for GPUs")
}

func TestLostMembersPlaceIsKeptOnlyForAWhile(t *testing.T) {
	c := newCluster(t)
	c.configure(control.Scheduler, "holdFor: 5m", "holdFor: 1h")
	c.addBareNode("hgx-h100")
	c.create(c.gang("train", 4, 2)...)
	pods := c.waitRunning("train", 4)
	c.create(c.pod("a", 2), c.pod("b", 2))

	c.finish(v1.PodFailed, pods[0])
	c.finish(v1.PodSucceeded, pods[1])

	c.waitBound("a", 1)
	c.waitReason("b", "Waiting for GPUs")
	c.create(c.pod("train-again", 2, inPodGroup("train")))
	if got := c.waitBound("train-again", 1)[0]; !slices.Equal(assignedUUIDs(got), assignedUUIDs(pods[0])) {
		t.Errorf("the replacement got %v, want %v", assignedUUIDs(got), assignedUUIDs(pods[0]))
	}

	c.configure(control.Scheduler, "holdFor: 1h", "holdFor: 1s")
	c.passScheduler()
	c.finish(v1.PodFailed, pods[2])
	c.waitBound("b", 1)
	c.wantVictims()
}

func TestNewLeaderFinishesAHalfBoundGang(t *testing.T) {
	c := newCluster(t)
	c.configure(control.Scheduler, "leaderElect: true", "leaderElect: true\n  leaseDuration: 4s\n  renewDeadline: 3s\n  retryPeriod: 500ms")
	c.addBareNodes(2, "hgx-h100")
	c.do(control.Start, control.Scheduler2)
	c.do(control.Pause, control.Scheduler2)
	allow := c.refuseBinds("train-3")
	c.create(c.gang("train", 4, 4)...)
	c.waitBound("train", 3)

	c.do(control.Kill, control.Scheduler)
	c.create(c.pod("urgent", 4, c.withPriority(100, v1.PreemptNever)))
	allow()
	c.eventually("binds are allowed", func() error {
		binding := &v1.Binding{ObjectMeta: metav1.ObjectMeta{Name: "train-3"}, Target: v1.ObjectReference{Name: "none"}}
		return c.kube.CoreV1().Pods(c.ns).Bind(c.ctx, binding, metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}})
	})
	c.do(control.Resume, control.Scheduler2)

	c.waitBound("train", 4)
	c.waitReason("urgent", "Waiting for GPUs")
}

func TestNewLeaderFinishesAnEviction(t *testing.T) {
	c := newCluster(t)
	c.addBareNode("hgx-h100")
	c.create(append(c.gang("victim", 2, 1), c.pod("bystander", 1))...)
	c.waitRunning("", 3)
	c.do(control.Kill, control.Scheduler)
	c.must(c.client.Status().Patch(c.ctx, c.getPod("victim-0"), client.RawPatch(types.StrategicMergePatchType,
		fmt.Appendf(nil, `{"status": {"conditions": [{"type": "DisruptionTarget", "status": "True", "reason": "PreemptionByScheduler", "lastTransitionTime": %q}]}}`,
			time.Now().Format(time.RFC3339)))))

	c.do(control.Start, control.Scheduler)

	c.waitGone("victim")
	c.wantVictims("victim-0", "victim-1")
}

func TestPodWhoseBindsAreRefusedFreesItsGPUsAndQuota(t *testing.T) {
	c := newCluster(t)
	a := c.person("a")
	c.setQuota("a", "{users: [%s], perUser: {nvidia.com/gpu: 8}}", a.user())
	c.addBareNode("hgx-h100")
	c.refuseBinds("cursed")
	a.create(c.pod("cursed", 8))
	c.waitReason("cursed", "Trying again", "no binds for this pod")

	a.create(c.pod("next", 8))

	c.waitBound("next", 1)
}

func TestGangThatCannotBeCompletedIsReleased(t *testing.T) {
	c := newCluster(t)
	c.configure(control.Scheduler, "releaseAfter: 5m", "releaseAfter: 2s")
	c.addBareNode("hgx-h100")
	c.refuseBinds("train-2")
	scaled := c.job("scaled", 1, 2)
	scaled.Spec.Completions = nil
	c.create(scaled)
	c.waitRunning("scaled", 1)
	c.must(c.tryMerge(scaled, `{"spec": {"parallelism": 5}}`))
	c.waitPods("scaled", 4, "waiting", func(p *v1.Pod) bool { return reasonOf(p) != "" })

	c.create(c.gang("train", 3, 2)...)

	c.waitEvent("train-0", "Released", "only 2 of the 3 pods")
	c.wantVictims("train-0", "train-1")
	c.create(c.pod("next", 6))
	c.waitBound("next", 1)
}

func TestNewLeaderReleasesAGangWhoseReplacementFindsNoRoom(t *testing.T) {
	c := newCluster(t)
	c.addBareNodes(2, "hgx-h100")
	c.create(c.job("train", 2, 8))
	pods := c.waitRunning("train", 2)
	c.kubectl("drain", pods[1].Spec.NodeName)
	c.waitPods("train", 1, "waiting", func(p *v1.Pod) bool { return reasonOf(p) != "" })

	c.configure(control.Scheduler, "releaseAfter: 5m", "releaseAfter: 1s")

	c.waitEvent(pods[0].Name, "Released")
}

func TestReplacementDoesNotWaitForTheNextWave(t *testing.T) {
	c := newCluster(t)
	c.addBareNode("hgx-h100")
	job := c.job("sweep", 4, 2)
	job.Spec.Completions = new(int32(20))
	c.create(job)
	pods := c.waitRunning("sweep", 4)
	c.create(c.pod("other", 2))
	c.finish(v1.PodSucceeded, pods[0])
	c.waitBound("other", 1)

	c.finish(v1.PodFailed, pods[1])

	c.waitRunning("sweep", 3)
	c.wantVictims()
}

func TestGangThatCannotBindStopsEvicting(t *testing.T) {
	c := newCluster(t)
	c.addBareNode("hgx-h100")
	c.refuseBinds("urgent")
	c.create(c.pod("first", 8), c.pod("second", 8))
	c.waitRunning("first", 1)

	c.create(c.pod("urgent", 8, c.urgent()))

	c.waitRunning("second", 1)
	c.waitReason("urgent", "Waiting for GPUs")
	c.wantVictims("first")
}

func TestLaterStagesPassAReservationThatWaitsForTheFirst(t *testing.T) {
	c := newCluster(t)
	c.configure(control.Scheduler, "reserveAfter: 5m", "reserveAfter: 0s")
	c.addBareNodes(2, "hgx-h100")
	first := c.startStaged("a")
	c.waitBound("a-0", 1)
	c.startStaged("b")
	c.waitReason("b-0", "It has reserved")

	c.makeLaterPods(first)

	c.waitBound("", 4)
}

func TestRoomTakenByAnotherSchedulerIsMadeUpElsewhere(t *testing.T) {
	c := newCluster(t)
	nodes := c.addNodes("hgx-h100", "hgx-h100")
	c.doOn(nodes[0], control.Pause, control.Kubelet)
	c.create(c.pod("busy", 4, selecting(v1.LabelHostname, nodes[1])))
	c.waitRunning("busy", 1)
	// The kubelet admits pods in the order of their creation, so this one wins although it is bound later.
	thief := c.pod("thief", 4, func(p *v1.Pod) { p.Spec.SchedulerName = "another" })
	c.create(thief)
	c.eventually("a second has passed", func() error {
		if time.Since(thief.CreationTimestamp.Time) < time.Second {
			return errors.New("not yet")
		}
		return nil
	})
	c.create(c.job("train", 2, 4))
	c.waitBound("train", 2)
	c.doOn(nodes[0], control.Kill, control.Kubelet)
	c.must(c.kube.CoreV1().Pods(c.ns).Bind(c.ctx, &v1.Binding{ObjectMeta: metav1.ObjectMeta{Name: "thief"}, Target: v1.ObjectReference{Name: nodes[0]}}, metav1.CreateOptions{}))
	c.uncheckedGPUs = true

	c.doOn(nodes[0], control.Start, control.Kubelet)

	c.waitRunning("train", 2)
	for _, start := range readRecords[control.Started](c, control.StartsFile) {
		if len(start.SharedWith) > 0 {
			t.Errorf("%s started on the GPUs of %v", start.Pod, start.SharedWith)
		}
	}
}

func TestRoomTakenBeforeThePlanBindsNothing(t *testing.T) {
	c := newCluster(t)
	nodes := c.addBareNodes(2, "hgx-h100")
	c.passScheduler()
	c.do(control.Pause, control.Scheduler)
	c.create(c.pod("thief", 1, boundTo(nodes[1])))
	c.create(c.gang("train", 2, 8)...)

	c.do(control.Resume, control.Scheduler)

	c.waitReason("train", "15 of those 16 are free")
}

func TestNodeThatRejectsEveryPodIsAvoided(t *testing.T) {
	c := newCluster(t)
	bad := c.addBareNode("hgx-h100")
	// The test plays this kubelet itself.
	c.watcher.bare.Delete(bad)
	other := c.addBareNode("pcie")
	reject := client.RawPatch(types.MergePatchType, []byte(`{"status": {"phase": "Failed", "reason": "UnexpectedAdmissionError", "message": "Pod was rejected: no healthy devices"}}`))
	for i := range 3 {
		name := fmt.Sprint("try-", i)
		c.create(c.pod(name, 2))
		pod := c.waitBound(name, 1)[0]
		if pod.Spec.NodeName != bad {
			t.Fatalf("try %d went to %s", i, pod.Spec.NodeName)
		}
		c.must(c.client.Status().Patch(c.ctx, pod, reject))
		// A rejection and the next pod come by different watches.
		c.passNodes(other)
	}

	c.eventually("the node shows that it is avoided", func() error {
		return hasParts(c.kubectl("describe", "node", bad), "Avoided until", "3 times in a row", "no healthy devices")
	})
	c.create(c.pod("next", 2, nvlink("any")), c.pod("pinned", 2, selecting(v1.LabelHostname, bad)))
	if c.waitBound("next", 1)[0].Spec.NodeName == bad {
		t.Error("the next pod went there too")
	}
	c.waitReason("pinned", "Avoided until")
	c.waitQueue("the node as closed", func(q *v1alpha1.GangQueueStatus) error {
		return hasParts(fmt.Sprint(q.Nodes), "Avoided")
	})
	c.diagnoses(nil, "node "+bad+": the scheduler avoids it", "usable GPUs: 8 of 16")
}

func TestPodsThatAreRejectedForTheirOwnSpecCloseNoNode(t *testing.T) {
	c := newCluster(t)
	c.addNode("pcie")
	for i := range 4 {
		pod := c.pod(fmt.Sprint("tuned-", i), 1)
		pod.Spec.SecurityContext = &v1.PodSecurityContext{Sysctls: []v1.Sysctl{{Name: "net.core.somaxconn", Value: "1024"}}}
		c.create(pod)
		if reason := c.waitPhase(pod.Name, 1, v1.PodFailed)[0].Status.Reason; reason != "SysctlForbidden" {
			t.Fatalf("%s failed with %s", pod.Name, reason)
		}
	}
	c.create(c.pod("next", 1))
	c.waitRunning("next", 1)
}

func TestRunningPodHearsOfItsGPUsFaults(t *testing.T) {
	c := newCluster(t)
	node := c.addNode("dgx1-v100")
	c.create(c.pod("first", 4))
	first := c.assignedGPUs(c.waitRunning("first", 1)[0])
	c.create(c.pod("second", 4))
	second := c.assignedGPUs(c.waitRunning("second", 1)[0])

	c.inject(control.Fault{Node: node, Kind: "xid", GPU: first[1], XID: 48})
	c.inject(control.Fault{Node: node, Kind: "link-down", GPU: second[0], Peer: second[3]})

	c.waitEvent("first", fmt.Sprintf("GPU %d of %s has failed", first[1], node))
	c.waitEvent("second", "has lost NVLinks")
	if events := c.eventsOf("second"); strings.Contains(events, "has failed") {
		t.Errorf("the neighbour was told: %s", events)
	}
}
