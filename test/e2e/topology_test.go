package e2e

import (
	"errors"
	"testing"

	"gangline.dev/gangline/pkg/apis/v1alpha1"
)

func TestTopologyCommandsSeeANode(t *testing.T) {
	c := newCluster(t)
	node := c.addBareNode("bridged-pairs", editingTopology(func(o *v1alpha1.GPUTopology) {
		o.Status.Unavailable = []v1alpha1.GPUFault{{Index: 0, UUID: o.Spec.GPUs[0].UUID, Reason: "XID", Message: "XID 79"}}
		o.Status.Holders = []v1alpha1.GPUHolder{{GPUs: []string{o.Spec.GPUs[2].UUID}}}
	}))
	c.create(c.pod("pair", 2))
	c.waitBound("pair", 1)
	missing, _ := c.tryGangline("topology", "show", "no-such-node")
	c.must(errors.Join(
		hasParts(c.gangline("topology", "show", node), "fabric Pairs", "GPU 0 is unavailable (XID): XID 79"),
		hasParts(c.gangline("topology", "show", node, "-o", "yaml"), "kind: GPUTopology", "name: "+node),
		hasParts(c.gangline("topology", "pick", node, "--gpus", "2"), "GPUs 6,7: 12 NVLink rings", "Held by pods: GPUs 2,4,5.", "Unavailable: GPU 0."),
		hasParts(missing, `there is no GPUTopology "no-such-node"`),
	))

	// A user who may read the wiring but not the pods still gets an answer, and is told what it lacks.
	role := c.ns + "-wiring"
	c.kubectl("create", "clusterrole", role, "--verb=get", "--resource=gputopologies.gangline.dev")
	t.Cleanup(func() { c.kubectl("delete", "clusterrole", role, "--ignore-not-found") })
	c.grant(role, "user-a")
	c.eventually("the user may read the wiring", func() error {
		out, err := c.as("user-a").tryGangline("topology", "pick", node, "--gpus", "2")
		return errors.Join(err, hasParts(out, "GPUs 4,5: ", "You may not list the pods"))
	})
}
