package e2e

import (
	"fmt"
	"testing"

	resourcev1 "k8s.io/api/resource/v1"
)

func TestThePluginPlansAndShowsClaims(t *testing.T) {
	c := newCluster(t)
	node := c.addBareNode("hgx-h100", throughDRA(staticMIG(7, "3g.40gb", "3g.40gb"), withCards()))
	c.addBareNode("hgx-h100")
	for _, slice := range c.slicesOf(node) {
		if slice.Spec.Driver == gpuRequest(1).Exactly.DeviceClassName {
			slice.Spec.Devices[0].Taints = []resourcev1.DeviceTaint{{Key: "gpu.nvidia.com/xid", Effect: resourcev1.DeviceTaintEffectNoSchedule}}
			c.must(c.client.Update(c.ctx, slice))
		}
	}
	c.eventually("the taint is seen", func() error {
		// The command fails until the scheduler has published its queue.
		out, _ := c.tryGangline("nodes")
		return hasParts(out, "unavailable, Tainted")
	})
	c.create(c.claimTemplate("half", migRequest(1, "3g.40gb")), c.claimTemplate("both", gpuRequest(1), cardRequest(1)))
	c.create(c.pod("instance", 0, fromTemplate("half")), c.pod("holder", 0, c.claimingGPUs(4), defaultScheduler()))
	c.eventually("nodes shows who holds what", func() error {
		return hasParts(c.gangline("nodes"), node+" (DRA)", "MIG instances: "+c.ns+"/instance", "40 GiB", c.ns+"/holder", "10 free, 4 held, 1 split, 1 unavailable")
	})

	a := c.person("a")
	fit := func(template, more string, parts ...string) {
		t.Helper()
		out, err := a.run(fmt.Sprintf(`{apiVersion: v1, kind: Pod, metadata: {name: p}, spec: {schedulerName: gangline,
  containers: [{name: main, image: x}], resourceClaims: [{name: gpus, resourceClaimTemplateName: %s}]}}%s`, template, more), "kubectl-gangline", a.clientFlags([]string{"fit", "-f", "-"})...)
		c.must(err)
		c.must(hasParts(out, parts...))
	}
	fit("two", `
---
{apiVersion: resource.k8s.io/v1, kind: ResourceClaimTemplate, metadata: {name: two},
  spec: {spec: {devices: {requests: [{name: gpus, exactly: {deviceClassName: gpu.nvidia.com, count: 2}}]}}}}`, "(1 pod x 2 GPUs) would start now", node)
	fit("gpus-4", "", "would not start now.", "GPUs for ResourceClaims (1 node)")
	fit("both", "", "the answer is unknown", "the other devices that it claims")
	fit("half", "", "the answer is unknown", "which MIG instances")
	fit("typo", "", "the answer is unknown", "ResourceClaimTemplate typo")

	a.create(c.pod("waits", 0, c.claimingGPUs(4)))
	c.eventually("why names the obstacle", func() error {
		return hasParts(a.gangline("why", "waits"), "In its way", c.ns+"/holder", "1 pod x 2 GPUs")
	})
}
