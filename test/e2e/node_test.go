package e2e

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"gangline.dev/gangline/pkg/apis/v1alpha1"
	"gangline.dev/gangline/pkg/topology"
	"gangline.dev/gangline/test/sandbox/control"
)

// waitFaults waits until exactly these GPUs of a node are unavailable or degraded, for these reasons.
func (c *cluster) waitFaults(node string, want map[int]string) {
	c.t.Helper()
	c.eventually("the faults are reported", func() error {
		status, got := c.gpuTopology(node).Status, map[int]string{}
		for _, f := range slices.Concat(status.Unavailable, status.Degraded) {
			got[int(f.Index)] = f.Reason
		}
		if diff := cmp.Diff(want, got, cmpopts.EquateEmpty()); diff != "" {
			return fmt.Errorf("-want +got:\n%s", diff)
		}
		return nil
	})
}

func (c *cluster) waitAllocatable(node string, want int) {
	c.t.Helper()
	c.eventually(fmt.Sprintf("%s offers %d GPUs", node, want), func() error {
		if got := c.allocatableGPUs(node); got != want {
			return fmt.Errorf("it offers %d", got)
		}
		return nil
	})
}

func everyGPU(reason string) map[int]string {
	faults := map[int]string{}
	for i := range 8 {
		faults[i] = reason
	}
	return faults
}

func TestEveryPairBehindAnNVSwitchIsLinked(t *testing.T) {
	c := newCluster(t)
	node := c.addNode("hgx-h100")
	for i, g := range c.gpuTopology(node).Spec.GPUs {
		want := slices.Repeat([]string{"NV18"}, 8)
		want[i] = "X"
		if !slices.Equal(strings.Fields(g.Links), want) {
			t.Errorf("GPU %d has the links %q", i, g.Links)
		}
	}
	c.must(hasParts(strings.Join(strings.Fields(c.kubectl("get", "gputopologies")), " "), "MODEL GPUS HEALTHY FABRIC", "H100", " 8 8 NVSwitch"))

	// The pair that is left is as far apart as PCIe has them.
	c.placeByHand(node, c.pod("middle", 6), 1, 2, 3, 4, 5, 6)
	c.waitRunning("middle", 1)
	c.create(c.pod("pair", 2, nvlink("required")))
	c.wantReceived("pair", "main", 0, 7)
}

func TestTheGPUTopologyIsOwnedRestoredAndOtherwiseLeftAlone(t *testing.T) {
	c := newCluster(t)
	name := c.addNode("dgx1-v100")
	node, err := c.kube.CoreV1().Nodes().Get(c.ctx, name, metav1.GetOptions{})
	c.must(err)
	first := c.gpuTopology(name)
	if owners := first.OwnerReferences; len(owners) != 1 || owners[0].UID != node.UID {
		t.Errorf("the owners are %v", owners)
	}

	c.doOn(name, control.Restart, control.Agent)
	c.placeByHand(name, c.pod("work", 2), 0, 1)
	c.waitRunning("work", 1)
	if diff := cmp.Diff(first, c.gpuTopology(name)); diff != "" {
		t.Errorf("it was written although nothing changed:\n%s", diff)
	}

	c.delete(first)
	c.eventually("it is made again", func() error { return c.client.Get(c.ctx, client.ObjectKey{Name: name}, &v1alpha1.GPUTopology{}) })
	if diff := cmp.Diff(first.Spec, c.gpuTopology(name).Spec); diff != "" {
		t.Errorf("it came back changed:\n%s", diff)
	}
}

func TestANodeThatReturnsAsAnotherMachineIsSeenAfresh(t *testing.T) {
	c := newCluster(t)
	name := c.addNode("pcie")
	c.create(c.pod("linked", 4, nvlink("required")))
	c.waitReason("linked", "Does not fit the present nodes")

	c.removeNode(name)
	c.addNode("dgx1-v100", nodeNamed(name))

	c.must(hasParts(placementOf(c.waitRunning("linked", 1)[0]), "4 NVLink rings"))
}

func TestACordonedNodeKeepsItsPodsAndTakesNoMore(t *testing.T) {
	c := newCluster(t)
	node := c.addBareNode("hgx-h100")
	c.create(c.pod("first", 4))
	c.waitRunning("first", 1)

	c.updateNode(node, func(n *v1.Node) { n.Spec.Unschedulable = true })
	c.passScheduler()
	c.create(c.pod("second", 4))
	c.waitReason("second", "Waiting for nodes that are out of service", "cordoned (1 node)")

	c.updateNode(node, func(n *v1.Node) { n.Spec.Unschedulable = false })
	c.waitRunning("", 2)
}

func TestNoJobLandsUntilTheFabricIsReady(t *testing.T) {
	c := newCluster(t)
	node := c.addNode("hgx-h100", fabricNotReady())
	c.waitFaults(node, everyGPU(v1alpha1.ReasonFabricNotReady))
	c.create(c.job("train", 2, 4))
	c.waitPhase("train", 2, v1.PodPending)
	t.Log(c.waitReason("train", "fabric"))

	c.inject(control.Fault{Node: node, Kind: "fabric-up"})
	c.waitRunning("train", 2)
	if n := strings.Count(c.logOf("agent."+node), "resource="+v1alpha1.ResourceGPU); n != 1 {
		t.Errorf("the agent registered %d times, so it did not stay up", n)
	}
}

func TestGPUsInMIGModeAreNotOffered(t *testing.T) {
	c := newCluster(t)
	node := c.addNode("hgx-h100", migGPUs(5, 6, 7))
	c.waitFaults(node, map[int]string{5: v1alpha1.ReasonMIG, 6: v1alpha1.ReasonMIG, 7: v1alpha1.ReasonMIG})
	if got := c.kubectl("get", "node", node, "-o", `jsonpath={.status.capacity.nvidia\.com/gpu}`); got != "5" {
		t.Errorf("the node's capacity is %s GPUs", got)
	}
	c.create(c.pod("five", 5))
	c.wantReceived("five", "main", 0, 1, 2, 3, 4)

	c.inject(control.Fault{Node: node, Kind: "mig-off", GPU: 6})
	c.create(c.pod("one", 1))
	c.wantReceived("one", "main", 6)
}

func TestAssignmentsStandThroughARestart(t *testing.T) {
	for _, component := range []string{control.Kubelet, control.Agent} {
		t.Run(component, func(t *testing.T) {
			c := newCluster(t)
			node := c.addNode("dgx1-v100")
			c.create(c.job("gang", 2, 2), c.pod("guest", 1, defaultScheduler()))
			before := c.waitRunning("", 3)

			c.doOn(node, control.Kill, component)
			// One pod is bound in the gap. If it is refused, its Job replaces it.
			c.create(c.job("gap", 1, 1))
			c.doOn(node, control.Start, component)
			c.waitRunning("gap", 1)
			c.create(c.pod("after", 2, nvlink("any")))
			c.waitRunning("after", 1)

			for _, pod := range before {
				now := c.getPod(pod.Name)
				if now.Status.Phase != v1.PodRunning || !slices.Equal(assignedUUIDs(now), assignedUUIDs(pod)) {
					t.Errorf("%s had GPUs %v, and is now %s", pod.Name, assignedUUIDs(pod), summarize(now))
				}
			}
			c.waitHolders(node, map[string]topology.Set{"guest": c.receivedSet("guest", "main")})
		})
	}
}

func TestAPodBoundWhileTheAgentIsDownIsNotMistakenForItsReplacement(t *testing.T) {
	eachLookup(t, func(c *cluster, node string) {
		c.doOn(node, control.Kill, control.Agent)
		c.placeByHand(node, c.pod("gap", 2), 0, 1)
		c.waitRefused("gap")
		c.doOn(node, control.Start, control.Agent)
		c.placeByHand(node, c.pod("replacement", 2), 2, 3)
		c.wantReceived("replacement", "main", 2, 3)
	})
}

func TestALostGPULeavesTheOtherSevenUsable(t *testing.T) {
	c := newCluster(t)
	node := c.addNode("dgx1-v100")
	uuids := func() (uuids []string) {
		for _, g := range c.gpuTopology(node).Spec.GPUs {
			uuids = append(uuids, g.UUID)
		}
		return uuids
	}
	before := uuids()
	c.inject(control.Fault{Node: node, Kind: "lost", GPU: 3})
	c.waitFaults(node, map[int]string{3: v1alpha1.ReasonLost})
	c.doOn(node, control.Restart, control.Agent)

	c.create(c.pod("eight", 8))
	t.Log(c.waitReason("eight", "GPU 3", "lost"))
	seven := c.pod("seven", 7, nvlink("any"))
	c.create(seven)
	c.wantReceived("seven", "main", 0, 1, 2, 4, 5, 6, 7)
	if diff := cmp.Diff(before, uuids()); diff != "" {
		t.Errorf("the indexes moved:\n%s", diff)
	}

	c.delete(seven)
	c.inject(control.Fault{Node: node, Kind: "reset", GPU: 3})
	c.waitRunning("eight", 1)
}

func TestAFaultedGPUStaysOutUntilItIsResetOrCleared(t *testing.T) {
	c := newCluster(t)
	node := c.addNode("hgx-h100")
	// XID 61 leaves no trace on the GPU, so only the agent's own memory keeps GPUs 2 and 3 out.
	for gpu, xid := range []int{31, 48, 61, 61} {
		c.inject(control.Fault{Node: node, Kind: "xid", GPU: gpu, XID: xid})
	}
	faults := map[int]string{1: v1alpha1.ReasonXID, 2: v1alpha1.ReasonXID, 3: v1alpha1.ReasonXID}
	c.waitFaults(node, faults)
	c.doOn(node, control.Kill, control.Agent)
	c.doOn(node, control.Start, control.Agent)
	c.create(c.pod("five", 5))
	c.wantReceived("five", "main", 0, 4, 5, 6, 7)
	c.waitFaults(node, faults)

	c.kubectl("annotate", "gputopology", node, v1alpha1.AnnotationClearFaults+"=1,nine")
	c.eventually("the bad request is answered", func() error {
		return hasParts(c.kubectl("describe", "gputopology", node), `names "nine"`, "double-bit")
	})
	c.waitFaults(node, faults)
	c.kubectl("annotate", "gputopology", node, v1alpha1.AnnotationClearFaults+"=1")
	c.create(c.pod("cleared", 1))
	c.wantReceived("cleared", "main", 1)

	// A reset needs the agent stopped. A double-bit error meanwhile is seen by its trace.
	c.doOn(node, control.Stop, control.Agent)
	c.inject(control.Fault{Node: node, Kind: "reset", GPU: 2})
	c.inject(control.Fault{Node: node, Kind: "xid", GPU: 7, XID: 48})
	c.doOn(node, control.Start, control.Agent)
	c.waitFaults(node, map[int]string{3: v1alpha1.ReasonXID, 7: v1alpha1.ReasonNeedsReset})

	c.doOn(node, control.Stop, control.Agent)
	c.inject(control.Fault{Node: node, Kind: "reboot"})
	c.doOn(node, control.Start, control.Agent)
	c.waitFaults(node, nil)
}

func TestAFullNodeThatLosesGPUsStaysFull(t *testing.T) {
	c := newCluster(t)
	full := c.addNode("hgx-h100")
	// Bare pods stay on their GPUs, where a Job would be moved.
	c.create(c.gang("first", 8, 1)...)
	c.waitRunning("first", 8)
	c.inject(control.Fault{Node: full, Kind: "lost", GPU: 6})
	c.inject(control.Fault{Node: full, Kind: "xid", GPU: 7, XID: 48})
	c.waitAllocatable(full, 6)

	c.create(c.job("second", 2, 4))
	c.waitPhase("second", 2, v1.PodPending)
	c.waitReason("second")
	other := c.addNode("hgx-h100")
	for _, pod := range c.waitRunning("second", 2) {
		if pod.Spec.NodeName != other {
			t.Errorf("%s runs on %s", pod.Name, pod.Spec.NodeName)
		}
	}
	c.create(c.pod("third", 1))
	c.waitReason("third")
	c.waitRunning("first", 8)
}

func TestALinkThatGoesDownLeavesTheWiring(t *testing.T) {
	c := newCluster(t)
	node := c.addNode("dgx1-v100")
	sound := c.gpuTopology(node).Spec
	c.inject(control.Fault{Node: node, Kind: "link-down", GPU: 0, Peer: 3})
	c.waitFaults(node, map[int]string{0: v1alpha1.ReasonLinkDown, 3: v1alpha1.ReasonLinkDown})
	if now := c.gpuTopology(node); strings.HasPrefix(strings.Fields(now.Spec.GPUs[0].Links)[3], "NV") || now.Status.Healthy != 8 {
		t.Errorf("GPU 0 has the links %q, and %d GPUs are healthy", now.Spec.GPUs[0].Links, now.Status.Healthy)
	}
	c.inject(control.Fault{Node: node, Kind: "link-up", GPU: 0, Peer: 3})
	c.waitFaults(node, nil)
	if diff := cmp.Diff(sound, c.gpuTopology(node).Spec); diff != "" {
		t.Errorf("the wiring did not come back:\n%s", diff)
	}
}

func TestANodeWithoutADriverSaysSoAndRecovers(t *testing.T) {
	c := newCluster(t)
	node := c.addNode("dgx1-v100", func(n *nodeSpec) { n.NoDriver, n.OperatorDriver = true, true })
	if got := meta.FindStatusCondition(c.gpuTopology(node).Status.Conditions, v1alpha1.ConditionDriverReady); got == nil ||
		got.Status != metav1.ConditionFalse || !strings.Contains(got.Message, "no working NVIDIA driver") {
		t.Errorf("the condition is %v", got)
	}
	c.inject(control.Fault{Node: node, Kind: "driver-up"})
	c.create(c.pod("work", 8))
	c.waitRunning("work", 1)
}

func TestGPUsThatTheRuntimeCouldNotFindAreNotOffered(t *testing.T) {
	c := newCluster(t)
	node := c.addNode("dgx1-v100", agentArgs("--cdi-hook=/absent"))
	c.waitFaults(node, everyGPU(v1alpha1.ReasonNoCDISpec))
	c.must(hasParts(c.gpuTopology(node).Status.Unavailable[0].Message, "/absent", "NVIDIA Container Toolkit"))
	c.waitAllocatable(node, 0)
}
