package e2e

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	v1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"gangline.dev/gangline/pkg/apis/v1alpha1"
	"gangline.dev/gangline/pkg/topology"
	"gangline.dev/gangline/test/sandbox/control"
	"gangline.dev/gangline/test/sandbox/dradevices"
)

// waitGPUUsage waits until a node's GPUUsage has exactly these lines for each pod.
func (c *cluster) waitGPUUsage(node string, want map[string][]string) {
	c.t.Helper()
	c.eventually("the use of GPUs is reported", func() error {
		var usage v1alpha1.GPUUsage
		c.must(client.IgnoreNotFound(c.client.Get(c.ctx, client.ObjectKey{Name: node}, &usage)))
		names, got := map[types.UID]string{}, map[string][]string{}
		for _, pod := range c.podsOf("") {
			names[pod.UID] = pod.Name
		}
		for _, u := range usage.Status.Containers {
			got[names[u.PodUID]] = append(got[names[u.PodUID]], fmt.Sprintf("GPU %d: %d of %d MiB, shared %t", u.GPU, u.UsedMiB, u.RequestedMiB, u.Shared))
		}
		if diff := cmp.Diff(want, got); diff != "" {
			return fmt.Errorf("-want +got:\n%s", diff)
		}
		return nil
	})
}

func TestTheAgentFollowsPodsThatHaveGPUsThroughDRA(t *testing.T) {
	c := newCluster(t)
	c.uncheckedGPUs = true
	node := c.addNode("hgx-h100", throughDRA(staticMIG(7, "3g.40gb", "3g.40gb"), withCards()), agentArgs("--ungiven-grace=500ms", "--kill-after=1s"))
	c.waitRole(node, v1alpha1.AgentModeObserve, v1alpha1.ReasonDRADriver)
	c.waitFaults(node, map[int]string{7: v1alpha1.ReasonMIG})
	c.diagnoses(nil, "no GPU node has a fault", "usable GPUs: 8 of 8", "no GPU is offered twice")

	c.create(c.claimTemplate("pair", gpuRequest(2), cardRequest(1)), c.claimTemplate("half", migRequest(1, "3g.40gb")), c.resourceClaim("common", gpuRequest(1)))
	pod := func(name string, gpus int, options ...podOption) *v1.Pod {
		return c.pod(name, gpus, append(options, defaultScheduler(), usingMemory("1Gi"))...)
	}
	greedy := pod("greedy", 0, fromTemplate("half"), annotated(control.AnnotationOtherGPUs, "3"))
	c.runAll(pod("pair", 0, fromTemplate("pair")), pod("plain", 1), pod("first", 0, usingClaim("common")), pod("second", 0, usingClaim("common")),
		pod("half", 0, fromTemplate("half")), greedy)
	gpus := map[string][]int{}
	for _, name := range []string{"pair", "plain", "first", "second"} {
		gpus[name] = c.allocatedTo(c.getPod(name)).GPUs
		c.wantReceived(name, "main", gpus[name]...)
	}
	c.wantReceived("half", "main", 7)
	c.waitHolders(node, map[string]topology.Set{
		"pair": topology.SetOf(gpus["pair"]...), "plain": topology.SetOf(gpus["plain"]...),
		"first": topology.SetOf(gpus["first"]...), "second": topology.SetOf(gpus["first"]...),
	})
	whole := func(gpu int) string { return fmt.Sprintf("GPU %d: 1024 of 81559 MiB, shared false", gpu) }
	common, instance := []string{fmt.Sprintf("GPU %d: 1024 of 40779 MiB, shared true", gpus["first"][0])}, []string{"GPU 7: 1024 of 40448 MiB, shared true"}
	c.waitGPUUsage(node, map[string][]string{
		"pair": {whole(gpus["pair"][0]), whole(gpus["pair"][1])}, "plain": {whole(gpus["plain"][0])},
		"first": common, "second": common, "half": instance, "greedy": instance,
	})
	c.waitUngiven(node, greedy)

	// The kubelet gives this pod its whole hour, so only the agent can end it.
	lingering := c.pod("lingering", 0, c.claimingGPUs(1), usingMemory("1Gi"), terminateFor(time.Hour))
	c.runAll(lingering)
	c.delete(lingering)
	c.eventually("the agent has seen the pod", func() error {
		return hasParts(c.kubectl("get", "gpuusage", node, "-o", "yaml"), string(lingering.UID))
	})
	c.must(c.client.Delete(c.ctx, lingering, client.GracePeriodSeconds(1)))
	c.waitGone("lingering")
	c.must(hasParts(c.logOf("agent."+node), "Killing processes of a deleted pod"))

	// A fault shows on a GPU in MIG mode too.
	c.inject(control.Fault{Node: node, Kind: "xid", GPU: 7, XID: 79})
	c.inject(control.Fault{Node: node, Kind: "xid", GPU: 6, XID: 79})
	c.waitFaults(node, map[int]string{6: v1alpha1.ReasonXID, 7: v1alpha1.ReasonXID})
	c.diagnoses(nil, "usable GPUs: 6 of 8")
	if n := c.registrations(node); n != 0 {
		t.Errorf("the agent registered %d times", n)
	}
}

func TestAutoLeavesANodeToADRADriverUntilItAndItsClaimsAreGone(t *testing.T) {
	c := newCluster(t)
	node := c.addNode("dgx1-v100", throughDRA(), func(n *nodeSpec) { n.NoDRADriver = true }, agentArgs("--takeover-after=1ms"))
	c.waitRole(node, v1alpha1.AgentModeManage, "NoConflict")
	c.runAll(c.pod("share", 0, sharing("10")))

	// A running share does not keep the agent from stepping aside.
	c.doOn(node, control.Start, control.DRADriver)
	c.waitRole(node, v1alpha1.AgentModeObserve, v1alpha1.ReasonDRADriver)
	c.waitAllocatable(node, 0)
	c.delete(c.getPod("share"))
	c.waitGone("share")
	claiming := c.pod("claiming", 0, defaultScheduler(), c.claimingGPUs(2))
	c.runAll(claiming)

	// With no patience at all, only the pod's claim keeps the agent from taking over.
	c.doOn(node, control.Kill, control.DRADriver)
	c.kubectl("delete", "resourceslices", "--all")
	c.waitRole(node, v1alpha1.AgentModeObserve, v1alpha1.ReasonWaitingForDRADriver)
	c.doOn(node, control.Restart, control.Agent)
	c.doOn(node, control.Start, control.DRADriver)
	c.waitRole(node, v1alpha1.AgentModeObserve, v1alpha1.ReasonDRADriver)
	if n := c.registrations(node); n != 1 {
		t.Errorf("the agent registered %d times, want only before the driver came", n)
	}

	c.delete(claiming)
	c.waitGone("claiming")
	c.doOn(node, control.Stop, control.DRADriver)
	c.kubectl("delete", "resourceslices", "--all")
	c.waitRole(node, v1alpha1.AgentModeManage, "NoConflict")
	c.waitAllocatable(node, 8)
}

func TestTheSandboxsDriverSplitsGPUsAndGivesNoneTwice(t *testing.T) {
	c := newCluster(t)
	node := c.addNode("gb200", throughDRA(partitionable(), withCards()))
	c.create(c.claimTemplate("part", migRequest(1, "3g.93gb"), cardRequest(1), channelRequest()))
	c.runAll(c.pod("part", 0, defaultScheduler(), fromTemplate("part")))
	gpu := c.receivedGPUs("part", "main")[0]
	c.waitFaults(node, map[int]string{gpu: v1alpha1.ReasonMIG})
	if devices := c.containers()[0].Devices; len(devices) != 3 || !slices.Contains(devices, "compute-domain.nvidia.com/channel-0") {
		t.Errorf("the container received %v, want a MIG instance, a card and the channel", devices)
	}

	// Two schedulers that do not see each other's work can allocate so.
	twice := c.resourceClaim("twice", gpuRequest(1))
	c.create(twice)
	twice.Status.Allocation = &resourcev1.AllocationResult{AllocationTimestamp: new(metav1.Now())}
	twice.Status.Allocation.Devices.Results = []resourcev1.DeviceRequestAllocationResult{
		{Request: "gpus", Driver: dradevices.GPUDriver, Pool: node, Device: fmt.Sprint("gpu-", 3-gpu)},
	}
	c.must(c.client.Status().Update(c.ctx, twice))
	c.create(c.pod("twice", 0, defaultScheduler(), usingClaim("twice")))
	c.waitEvent("twice", "is in use by the claim")

	c.delete(c.getPod("twice"), c.getPod("part"))
	c.waitFaults(node, nil)
}
