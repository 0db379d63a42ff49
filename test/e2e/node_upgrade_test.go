package e2e

import (
	"slices"
	"strings"
	"testing"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"gangline.dev/gangline/pkg/apis/v1alpha1"
	"gangline.dev/gangline/test/sandbox/control"
)

func TestTheAgentAndSharesMakeWayForTheGPUOperatorsDriverUpgrade(t *testing.T) {
	const operand = "nvidia.com/gpu.deploy.operator-validator"
	c := newCluster(t)
	node := c.addNode("dgx1-v100", nodeLabel(operand, "true"), func(n *nodeSpec) { n.OperatorDriver = true })
	whole := c.pod("whole", 1)
	c.create(whole, c.pod("share", 0, sharing("10")))
	c.waitRunning("", 2)

	c.updateNode(node, func(n *v1.Node) { n.Labels[operand] = "paused-for-driver-upgrade" })
	c.waitCondition(node, v1alpha1.ConditionDriverReady, metav1.ConditionFalse, v1alpha1.ReasonDriverUpgrade)
	c.waitFaults(node, everyGPU(v1alpha1.ReasonDriverUpgrade))
	c.waitEvent("whole", "takes no new pods (DriverUpgrade)")
	if c.getPod("share").DeletionTimestamp != nil {
		t.Error("the share was evicted while a pod with a whole GPU blocks the upgrade anyway")
	}
	c.delete(whole)
	c.waitEvent("share", "replacing this node's NVIDIA driver")
	c.waitGone("share")
	if got := c.victims(); !slices.Equal(got, []string{"share"}) {
		t.Errorf("marked as disrupted were %v", got)
	}

	// The Operator lifts the pause before the new driver runs.
	c.inject(control.Fault{Node: node, Kind: "driver-down"})
	c.updateNode(node, func(n *v1.Node) { n.Labels[operand] = "true" })
	c.waitFaults(node, everyGPU(v1alpha1.ReasonNoDriver))
	c.inject(control.Fault{Node: node, Kind: "driver-up"})
	c.create(c.pod("after", 8))
	c.waitRunning("after", 1)
	if n := strings.Count(c.logOf("agent."+node), "the agent ends to let go of it"); n != 1 {
		t.Errorf("the agent ended %d times to close the driver", n)
	}
}
