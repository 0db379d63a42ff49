package e2e

import (
	"testing"

	v1 "k8s.io/api/core/v1"
)

// In thousandths, 9e18 CPUs wrap round to an amount that Kubernetes' own filter lets through.
func TestAPodWhoseCPUsOverflowWaitsAndIsToldWhy(t *testing.T) {
	c := newCluster(t)
	c.addBareNode("dgx1-v100")
	c.create(c.pod("absurd", 1, requesting(v1.ResourceCPU, "9e18")), c.pod("sound", 1, requesting(v1.ResourceCPU, "1")))
	c.waitBound("sound", 1)
	c.waitReason("absurd", "asks for cpu: 9e18", "the limit for one pod is 1M")
	if node := c.getPod("absurd").Spec.NodeName; node != "" {
		t.Errorf("it is bound to %s", node)
	}
}
