package doctor

import (
	"fmt"
	"strings"
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"gangline.dev/gangline/pkg/apis/v1alpha1"
)

// testNode is a sound node with four GPUs and an agent, after some changes.
func testNode(name string, changes ...func(*gpuNode)) gpuNode {
	n := gpuNode{Node: &corev1.Node{}, topology: &v1alpha1.GPUTopology{}, agent: &corev1.Pod{}}
	n.Name, n.agent.Name = name, "agent-of-"+name
	n.Status.Conditions = []corev1.NodeCondition{{Type: corev1.NodeReady, Status: corev1.ConditionTrue}}
	n.agent.Status.Conditions = []corev1.PodCondition{{Type: corev1.PodReady, Status: corev1.ConditionTrue}}
	n.topology.Status.GPUs, n.topology.Status.Healthy = 4, 4
	for _, change := range changes {
		change(&n)
	}
	n.Status.Allocatable = corev1.ResourceList{v1alpha1.ResourceGPU: *resource.NewQuantity(int64(n.topology.Status.Healthy), resource.DecimalSI)}
	return n
}

func faulty(reason, message string, indexes ...int32) func(*gpuNode) {
	return func(n *gpuNode) {
		for _, index := range indexes {
			status, fault := &n.topology.Status, v1alpha1.GPUFault{Index: index, Reason: reason, Message: message}
			if reason == v1alpha1.ReasonLinkDown {
				status.Degraded = append(status.Degraded, fault)
			} else {
				status.Unavailable, status.Healthy = append(status.Unavailable, fault), status.Healthy-1
			}
		}
	}
}

func cordoned(n *gpuNode) { n.Spec.Unschedulable = true }

func notReady(n *gpuNode) { n.Status.Conditions = nil }

func agentWaits(reason string) func(*gpuNode) {
	return func(n *gpuNode) {
		n.agent.Status = corev1.PodStatus{ContainerStatuses: []corev1.ContainerStatus{{
			Image: "gangline:2", State: corev1.ContainerState{Waiting: &corev1.ContainerStateWaiting{Reason: reason}},
		}}}
	}
}

func agentUnready(age time.Duration) func(*gpuNode) {
	return func(n *gpuNode) {
		n.agent.Status.Conditions = []corev1.PodCondition{{Type: corev1.PodReady, Status: corev1.ConditionFalse, LastTransitionTime: metav1.NewTime(time.Now().Add(-age))}}
	}
}

// condition gives the GPUTopology one that is false.
func condition(kind, reason, message string) func(*gpuNode) {
	return func(n *gpuNode) {
		n.topology.Status.Conditions = []metav1.Condition{{Type: kind, Status: metav1.ConditionFalse, Reason: reason, Message: message}}
	}
}

func noDriver(n *gpuNode) {
	agentUnready(time.Second)(n)
	condition(v1alpha1.ConditionDriverReady, v1alpha1.ReasonNoDriver, "not loaded")(n)
	faulty(v1alpha1.ReasonNoDriver, "", 0, 1, 2, 3)(n)
}

func TestEveryFaultOfEveryNodeIsNamed(t *testing.T) {
	for _, c := range []struct {
		name    string
		nodes   []gpuNode
		updated int32
		want    []string
	}{
		{"none", []gpuNode{testNode("a")}, 1, []string{"ok: no GPU node has a fault"}},
		{"several on one node", []gpuNode{testNode("a", cordoned, faulty("XID", "XID 48", 1), faulty("Lost", "gone", 2, 3), faulty("LinkDown", "1 link", 0))}, 1, []string{
			"warning: node a: the node is cordoned", "warning: node a: GPU 1 has the fault XID: XID 48",
			"warning: node a: GPUs 2,3 have the fault Lost: gone", "warning: node a: GPU 0 has the fault LinkDown: 1 link",
		}},
		{"one hides no other node's", []gpuNode{testNode("a", faulty("XID", "XID 48", 1)), testNode("b", faulty("XID", "XID 79", 1))}, 2, []string{
			"warning: node a: GPU 1 has the fault XID: XID 48", "warning: node b: GPU 1 has the fault XID: XID 79",
		}},
		{"the same on many is said once", []gpuNode{testNode("a", agentWaits("ErrImagePull")), testNode("b", agentWaits("ErrImagePull"))}, 2, []string{
			"failed: nodes a, b: pod agent-of-a cannot pull gangline:2",
		}},
		{"a node without a usable GPU fails", []gpuNode{testNode("a", faulty("NoCDISpec", "no hook", 0, 1, 2, 3))}, 1, []string{
			"failed: node a: GPUs 0,1,2,3 have the fault NoCDISpec: no hook",
		}},
		{"what follows from a missing driver is left out", []gpuNode{testNode("a", noDriver)}, 1, []string{
			"failed: node a: there is no working NVIDIA driver: not loaded",
		}},
		{"an agent that is starting is no failure", []gpuNode{testNode("a", agentUnready(time.Second)), testNode("b", agentUnready(time.Hour))}, 2, []string{
			"warning: node a: its agent is starting", "failed: node b: pod agent-of-b is not ready",
		}},
		{"a fault behind another", []gpuNode{testNode("a", faulty("NoDeviceFile", "No uvm.", 0, 1, 2, 3), condition("HandoverReady", "NoDeviceFile", "No uvm. No hook."))}, 1, []string{
			"failed: node a: GPUs 0,1,2,3 have the fault NoDeviceFile: No uvm.", "warning: node a: GPUs that are out have a further fault: No hook.",
		}},
		{"a change of mode", []gpuNode{testNode("a", condition("PluginConflict", "SharesRunning", "Shares run."))}, 1, []string{"warning: node a: Shares run."}},
		{"an agent that is turned off", []gpuNode{testNode("a", func(n *gpuNode) { n.agent, n.Labels = nil, map[string]string{agentLabel: "off"} })}, 1, []string{
			"warning: node a: the label gangline.dev/agent=off keeps the agent away",
		}},
		{"a rollout that is under way", []gpuNode{testNode("a"), testNode("b")}, 1, []string{
			"warning: they are being rolled out, and 1 of 2 nodes have the latest agent",
		}},
		{"one that a bad node holds up", []gpuNode{testNode("a", noDriver), testNode("b")}, 1, []string{
			"failed: their rollout is stuck at node a, and 1 of 2 nodes have the latest agent", "failed: node a: there is no working NVIDIA driver: not loaded",
		}},
	} {
		f := &fleet{nodes: c.nodes, agents: &appsv1.DaemonSet{
			Status: appsv1.DaemonSetStatus{DesiredNumberScheduled: int32(len(c.nodes)), UpdatedNumberScheduled: c.updated},
		}}
		var got []string
		for _, finding := range f.faults() {
			got = append(got, fmt.Sprintf("%s: %s", finding.Status, finding.Message))
			if strings.Contains(finding.Mend, v1alpha1.AnnotationClearFaults) {
				t.Errorf("%s: it advises clearing: %s", c.name, finding.Mend)
			}
		}
		if got, want := strings.Join(got, "\n"), strings.Join(c.want, "\n"); got != want {
			t.Errorf("%s: got\n%s\nwant\n%s", c.name, got, want)
		}
	}
}

func TestItFailsWhenNoGPUIsUsable(t *testing.T) {
	useless := []gpuNode{
		testNode("a", cordoned), testNode("b", notReady), testNode("c", noDriver),
		testNode("g", func(n *gpuNode) { n.avoided = true }),
		testNode("d", faulty("MIG", "", 0, 1, 2, 3)), testNode("e", faulty("FabricNotReady", "", 0, 1, 2, 3)),
	}
	for _, nodes := range [][]gpuNode{nil, useless} {
		if got := (&fleet{nodes: nodes}).capacity(); got.Status != Failed {
			t.Errorf("with %d useless nodes: %+v", len(nodes), got)
		}
	}
	got := (&fleet{nodes: append(useless, testNode("f", faulty("XID", "", 0, 1, 2)))}).capacity()
	if want := fine("GPU nodes: 7, usable GPUs: 1 of 28"); got != want {
		t.Errorf("got %+v, want %+v", got, want)
	}
}

func TestOnlyWhatMustBeClearedIsAdvisedToBe(t *testing.T) {
	n := testNode("a", faulty(v1alpha1.ReasonHandoverFailed, "no CDI", 0, 1, 3), faulty(v1alpha1.ReasonXID, "XID 48", 2))
	var commands []string
	for _, finding := range gpuFaults(n) {
		if _, command, ok := strings.Cut(finding.Mend, "kubectl annotate "); ok {
			commands = append(commands, command)
		}
	}
	if want := "gputopology a gangline.dev/clear-faults=0,1,3"; len(commands) != 1 || commands[0] != want {
		t.Errorf("it advises to annotate %q, want only %q", commands, want)
	}
}
