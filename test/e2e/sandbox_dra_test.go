package e2e

import (
	"slices"
	"strings"
	"testing"

	v1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"

	"gangline.dev/gangline/test/sandbox/dradevices"
)

func TestKubernetesAllocatesTheSimulatedDevices(t *testing.T) {
	c := newCluster(t)
	static := c.addBareNode("hgx-h100", throughDRA(staticMIG(7, "3g.40gb", "2g.20gb"), withCards(), withChannel()))
	dynamic := c.addBareNode("hgx-h100", throughDRA(partitionable()))
	on := func(node string) podOption { return selecting(v1.LabelHostname, node) }
	beside := c.claimTemplate("beside", gpuRequest(1, "device.attributes['gpu.nvidia.com'].uuid == 'GPU-"+static+"-2'"), cardRequest(1), channelRequest())
	beside.Spec.Spec.Devices.Constraints = []resourcev1.DeviceConstraint{{
		Requests: []string{"gpus", "cards"}, MatchAttribute: new(resourcev1.FullyQualifiedName(dradevices.PCIeRoot)),
	}}
	c.create(beside, c.claimTemplate("half", migRequest(1, "3g.40gb")),
		c.pod("beside", 0, defaultScheduler(), fromTemplate("beside")),
		c.pod("static", 0, defaultScheduler(), on(static), fromTemplate("half")),
		c.pod("dynamic", 0, defaultScheduler(), on(dynamic), fromTemplate("half")))

	got := c.allocatedTo(c.waitRunning("beside", 1)[0])
	if !slices.Equal(got.GPUs, []int{2}) || !slices.Equal(got.Cards, []string{"mlx5_2"}) || !slices.Equal(got.Others, []string{"compute-domain.nvidia.com/channel-0"}) {
		t.Errorf("a claim on GPU 2, its card and the channel got %+v", got)
	}
	if got := c.allocatedTo(c.waitRunning("static", 1)[0]); !slices.Equal(got.MIG, []string{"7/3g.40gb"}) {
		t.Errorf("a claim on the one static 3g.40gb got %+v", got)
	}

	// An instance draws on the counters of its GPU, so that GPU can no longer be had whole.
	split, _, _ := strings.Cut(c.allocatedTo(c.waitRunning("dynamic", 1)[0]).MIG[0], "/")
	c.create(c.pod("rest", 0, defaultScheduler(), on(dynamic), c.claimingGPUs(7)))
	rest := c.allocatedTo(c.waitRunning("rest", 1)[0]).GPUs
	if len(rest) != 7 || slices.Contains(rest, int(split[0]-'0')) {
		t.Errorf("with GPU %s split, a claim on 7 GPUs got %v", split, rest)
	}
}
