package e2e

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	batchv1 "k8s.io/api/batch/v1"
	v1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"gangline.dev/gangline/pkg/apis/v1alpha1"
	"gangline.dev/gangline/test/sandbox/control"
	"gangline.dev/gangline/test/sandbox/dradevices"
)

// waitDevices waits for the one pod of a name to be bound, and checks that its claims have its planned GPUs.
func (c *cluster) waitDevices(name string) (*v1.Pod, allocatedDevices) {
	c.t.Helper()
	pod := c.waitBound(name, 1)[0]
	return pod, c.plannedDevices(pod)
}

func (c *cluster) plannedDevices(pod *v1.Pod) allocatedDevices {
	c.t.Helper()
	got := c.allocatedTo(pod)
	if planned := c.assignedGPUs(pod); !slices.Equal(got.GPUs, planned) {
		c.t.Errorf("pod %s was planned on GPUs %v, and was allocated %v", pod.Name, planned, got.GPUs)
	}
	return got
}

func (c *cluster) expect(what string, got, want any) {
	c.t.Helper()
	if fmt.Sprint(got) != fmt.Sprint(want) {
		c.t.Errorf("%s: got %v, want %v", what, got, want)
	}
}

func (c *cluster) waitNothingAllocated() {
	c.t.Helper()
	c.eventually("no claim is allocated", func() error {
		list, err := c.kube.ResourceV1().ResourceClaims(c.ns).List(c.ctx, metav1.ListOptions{})
		for _, claim := range list.Items {
			if claim.Status.Allocation != nil {
				return fmt.Errorf("%s is allocated", claim.Name)
			}
		}
		return err
	})
}

func (c *cluster) isGPU(node string, indexes ...int) string {
	var uuids []string
	for _, i := range indexes {
		uuids = append(uuids, "'"+c.gpuTopology(node).Spec.GPUs[i].UUID+"'")
	}
	return fmt.Sprintf("device.attributes['%s'].uuid in [%s]", dradevices.GPUDriver, strings.Join(uuids, ", "))
}

func TestEachWayToAskGetsALinkedSetThroughDRA(t *testing.T) {
	c := newCluster(t)
	node := c.addBareNode("dgx1-v100", throughDRA())
	c.create(c.resourceClaim("zero", gpuRequest(1, c.isGPU(node, 0))), c.pod("selected", 0, usingClaim("zero")))
	_, got := c.waitDevices("selected")
	c.expect("a claim with a selector", got.GPUs, []int{0})

	c.create(c.pod("template", 0, c.claimingGPUs(4)))
	pod, got := c.waitDevices("template")
	c.expect("a template", got.GPUs, []int{4, 5, 6, 7})
	c.must(hasParts(placementOf(pod), "GPUs 4-7", "4 NVLink rings"))

	c.create(c.pod("plain", 2))
	_, got = c.waitDevices("plain")
	c.expect("a plain request", len(got.GPUs), 2)

	c.create(c.pod("late", 0, c.claimingGPUs(2)))
	c.waitReason("late", "1 pod x 2 GPUs", "1 of those 2 is free")
	c.finish(v1.PodSucceeded, c.getPod("plain"))
	c.waitDevices("late")
}

func TestAClusterHasBothKindsOfNode(t *testing.T) {
	c := newCluster(t)
	byClaim, byPlugin := c.addBareNode("hgx-h100", throughDRA()), c.addBareNode("hgx-h100")
	c.create(c.job("claims", 2, 0, c.claimingGPUs(8)), c.pod("typo", 0, fromTemplate("nothing")))
	c.waitReason("claims", "Does not fit the present nodes", "hold 1 of 2", "no GPUs for ResourceClaims (1 node)")
	c.waitReason("typo", "Waiting for a claim", "its ResourceClaimTemplate nothing does not exist")
	c.waitNothingAllocated()

	c.create(c.job("plain", 2, 8))
	for _, pod := range c.waitBound("plain", 2) {
		if claimed := len(c.allocatedTo(pod).GPUs); claimed != map[string]int{byClaim: 8, byPlugin: 0}[pod.Spec.NodeName] {
			t.Errorf("the pod on %s was allocated %d GPUs", pod.Spec.NodeName, claimed)
		}
	}
}

func TestClaimsGetCardsBesideTheirGPUs(t *testing.T) {
	c := newCluster(t)
	node := c.addBareNode("hgx-h100", throughDRA(withCards()))
	isCard := fmt.Sprintf("device.attributes['%s'].rdmaDevice in ['mlx5_0', 'mlx5_1', 'mlx5_4']", dradevices.CardDriver)
	c.create(c.resourceClaim("cards", deviceRequest("cards", dradevices.CardClass, 3, isCard)), c.pod("cards", 0, usingClaim("cards"), defaultScheduler()))
	c.waitBound("cards", 1)
	c.passScheduler()

	c.create(c.claimTemplate("both", gpuRequest(4), cardRequest(4)), c.pod("train", 0, fromTemplate("both")))
	pod, got := c.waitDevices("train")
	var beside []string
	for _, gpu := range got.GPUs {
		beside = append(beside, fmt.Sprint("mlx5_", gpu))
	}
	c.expect("the cards", got.Cards, beside)
	c.must(hasParts(placementOf(pod), node, "4 cards on the PCIe root of their GPUs"))

	paired := c.claimTemplate("paired", gpuRequest(1), cardRequest(1))
	paired.Spec.Spec.Devices.Constraints = []resourcev1.DeviceConstraint{{MatchAttribute: new(resourcev1.FullyQualifiedName(dradevices.PCIeRoot))}}
	c.create(paired, c.pod("first", 0, fromTemplate("paired")))
	_, got = c.waitDevices("first")
	c.expect("the card of a constraint", got.Cards, []string{fmt.Sprint("mlx5_", got.GPUs[0])})
	c.create(c.pod("second", 0, fromTemplate("paired")))
	c.waitReason("second", "Waiting for a suitable node", "no free devices that meet the constraints of its claim")
}

func TestAPrioritizedListAndATaintHold(t *testing.T) {
	c := newCluster(t)
	h100, v100 := c.addBareNode("hgx-h100", throughDRA()), c.addBareNode("dgx1-v100", throughDRA())
	slice := c.slicesOf(h100)[0]
	slice.Spec.Devices[0].Taints = []resourcev1.DeviceTaint{{Key: "gpu.nvidia.com/xid", Effect: resourcev1.DeviceTaintEffectNoSchedule}}
	c.must(c.client.Update(c.ctx, slice))
	c.create(c.pod("whole", 0, c.claimingGPUs(8), selecting(v1.LabelHostname, h100), func(p *v1.Pod) { p.Spec.SchedulingGates = []v1.PodSchedulingGate{{Name: "test"}} }))
	c.eventually("the taint is seen", func() error {
		out, err := c.tryGangline("queue")
		return errors.Join(err, hasParts(out, "15 of 15 GPUs free"))
	})
	c.kubectl("patch", "pod", "whole", "--type=json", "-p", `[{"op": "remove", "path": "/spec/schedulingGates"}]`)
	c.waitReason("whole", "GPUs that are out of use", "has the device taint gpu.nvidia.com/xid")

	model := func(name string, count int) resourcev1.DeviceSubRequest {
		r := gpuRequest(count, fmt.Sprintf("device.attributes['%s'].productName.lowerAscii().contains('%s')", dradevices.GPUDriver, name)).Exactly
		return resourcev1.DeviceSubRequest{Name: name, DeviceClassName: r.DeviceClassName, Selectors: r.Selectors, Count: r.Count}
	}
	c.create(c.claimTemplate("either", resourcev1.DeviceRequest{Name: "gpus", FirstAvailable: []resourcev1.DeviceSubRequest{model("h100", 4), model("v100", 8)}}))
	for _, want := range []string{h100 + " 4", v100 + " 8"} {
		name := strings.ReplaceAll(want, " ", "-")
		c.create(c.pod(name, 0, fromTemplate("either")))
		pod, got := c.waitDevices(name)
		c.expect("the alternative", fmt.Sprint(pod.Spec.NodeName, " ", len(got.GPUs)), want)
	}
}

func TestASharedClaimIsAllocatedAndChargedOnce(t *testing.T) {
	c := newCluster(t)
	c.addBareNodes(2, "hgx-h100", throughDRA())
	c.setQuota("team", "{users: [ann], perUser: {nvidia.com/gpu: 6}}")
	ann := c.asEditor("ann")
	c.create(c.resourceClaim("shared", gpuRequest(4)))
	ann.create(c.job("together", 3, 0, usingClaim("shared")))
	pods := c.waitBound("together", 3)
	claim := c.resourceClaimsOf(pods[0])[0]
	c.expect("the pods that have reserved it", len(claim.Status.ReservedFor), 3)
	c.expect("their nodes", []string{pods[1].Spec.NodeName, pods[2].Spec.NodeName}, []string{pods[0].Spec.NodeName, pods[0].Spec.NodeName})

	ann.create(c.pod("later", 0, usingClaim("shared")), c.pod("two", 0, c.claimingGPUs(2)))
	c.expect("the node of a later pod", c.waitBound("later", 1)[0].Spec.NodeName, pods[0].Spec.NodeName)
	c.waitBound("two", 1)
	ann.create(c.pod("more", 0, c.claimingGPUs(1)))
	c.waitReason("more", "Over quota", "holds 6 of 6 GPUs")
}

func TestClaimsArePreemptedAndRecovered(t *testing.T) {
	c := newCluster(t)
	c.addBareNode("hgx-h100", throughDRA(withCards()))
	c.create(c.claimTemplate("all", gpuRequest(4), cardRequest(4)), c.job("low", 2, 0, fromTemplate("all")))
	lost := c.waitRunning("low", 2)[0]
	had := c.plannedDevices(lost)
	c.delete(lost)
	c.eventually("a new pod has the place", func() error {
		for _, pod := range c.podsOf("low") {
			if pod.UID != lost.UID && pod.Spec.NodeName != "" && slices.Equal(c.assignedGPUs(pod), had.GPUs) {
				return nil
			}
		}
		return fmt.Errorf("none has GPUs %v", had.GPUs)
	})

	c.create(c.job("urgent", 2, 0, fromTemplate("all"), c.withPriority(100, v1.PreemptLowerPriority)))
	for _, pod := range c.waitBound("urgent", 2) {
		c.expect("its cards", len(c.plannedDevices(pod).Cards), 4)
	}
	c.waitReason("low", "Waiting for GPUs")
}

func TestMIGInstancesArePlacedAndChargedAsFractions(t *testing.T) {
	c := newCluster(t)
	static := c.addBareNode("hgx-h100", throughDRA(staticMIG(7, "3g.40gb", "3g.40gb")))
	c.setQuota("team", "{users: [ann], perUser: {nvidia.com/gpu: 1}}")
	ann := c.asEditor("ann")
	c.create(c.claimTemplate("half", migRequest(1, "3g.40gb")), c.claimTemplate("small", migRequest(1, "1g.10gb")))
	ann.create(c.job("halves", 2, 0, fromTemplate("half")))
	for _, pod := range c.waitBound("halves", 2) {
		c.expect("a static instance", c.allocatedTo(pod).MIG, []string{"7/3g.40gb"})
		c.must(hasParts(placementOf(pod), static+" GPU 7: MIG instance"))
	}
	c.create(c.pod("third", 0, fromTemplate("half")))
	c.waitReason("third", "no GPU has another such MIG instance free")
	c.delete(c.getPod("third"))

	// The instances go to the GPU whose partner is taken, and fill it.
	pairs := c.addBareNode("bridged-pairs", throughDRA(partitionable()))
	c.create(c.resourceClaim("three", gpuRequest(1, c.isGPU(pairs, 3))), c.pod("whole", 0, usingClaim("three")))
	c.waitBound("whole", 1)
	c.create(c.job("small", 6, 0, fromTemplate("small"), annotated(v1alpha1.AnnotationGangSize, "1")))
	ann.create(c.pod("seventh", 0, fromTemplate("small")))
	for _, pod := range append(c.waitBound("small", 6), c.waitBound("seventh", 1)...) {
		c.expect("a partition", c.allocatedTo(pod).MIG, []string{"2/1g.10gb"})
	}
	ann.create(c.pod("eighth", 0, fromTemplate("small")))
	c.waitReason("eighth", "Over quota", "holds 0.998 of 1 GPUs")
}

func TestAChannelIsCountedOncePerNode(t *testing.T) {
	c := newCluster(t)
	c.addBareNodes(2, "gb200", inClique("a"), throughDRA(withChannel()))
	c.create(c.claimTemplate("channel", channelRequest()), c.job("imex", 2, 2, fromTemplate("channel")))
	pods := c.waitBound("imex", 2)
	if pods[0].Spec.NodeName == pods[1].Spec.NodeName {
		t.Errorf("both pods are on %s, which has one channel", pods[0].Spec.NodeName)
	}
	c.expect("its devices", c.plannedDevices(pods[0]).Others, []string{dradevices.ChannelDriver + "/channel-0"})
	c.create(c.pod("third", 1, fromTemplate("channel")))
	c.waitReason("third", "too few free devices for the request channel (2 nodes)")

	c.create(c.job("without", 2, 2))
	c.waitEvent("without", "claim no IMEX channel", "Create a ComputeDomain")
	if events := c.eventsOf("imex"); strings.Contains(events, "ComputeDomain") {
		t.Errorf("a gang with a channel was warned:\n%s", events)
	}
}

func TestAFailedPlanLeavesNoAllocation(t *testing.T) {
	c := newCluster(t)
	node := c.addBareNode("hgx-h100", throughDRA())
	c.createForTest(&resourcev1.DeviceClass{ObjectMeta: metav1.ObjectMeta{Name: "cards"}})
	c.offerDevices("slow", node, "cards.example.com", 1, "Attached")
	c.create(c.resourceClaim("gpus", gpuRequest(4)), c.resourceClaim("slow", deviceRequest("card", "cards", 1)), c.podGroup("train", 3))
	c.create(c.pod("claim", 0, usingClaim("gpus"), inPodGroup("train")), c.pod("plain", 2, inPodGroup("train")), c.pod("slow", 0, usingClaim("slow"), inPodGroup("train")))
	c.waitReason("claim", "the devices of ResourceClaim slow are not ready")

	c.delete(c.getPod("claim"))
	c.waitNothingAllocated()
	c.create(c.pod("all", 8))
	c.waitDevices("all")
}

// A scheduler that is killed while it deletes such a claim leaves it allocated, and without its finalizer.
func TestAClaimThatACrashLeftBehindIsFreed(t *testing.T) {
	c := newCluster(t)
	node := c.addBareNode("hgx-h100", throughDRA())
	c.create(c.pod("plain", 8, func(p *v1.Pod) { p.Spec.SchedulingGates = []v1.PodSchedulingGate{{Name: "test"}} }))
	pod, claim := c.getPod("plain"), c.resourceClaim("stale", gpuRequest(1))
	claim.Annotations = map[string]string{resourcev1.ExtendedResourceClaimAnnotation: "true"}
	claim.OwnerReferences = []metav1.OwnerReference{*metav1.NewControllerRef(pod, v1.SchemeGroupVersion.WithKind("Pod"))}
	c.create(claim)
	c.allocateByHand(claim, pod, node, "gpu-0")

	c.kubectl("patch", "pod", "plain", "--type=json", "-p", `[{"op": "remove", "path": "/spec/schedulingGates"}]`)
	_, got := c.waitDevices("plain")
	c.expect("its GPUs", len(got.GPUs), 8)
	c.must(c.client.Get(c.ctx, client.ObjectKeyFromObject(claim), claim))
	c.expect("the old claim is allocated", claim.Status.Allocation != nil, false)
}

// allocateByHand does what another scheduler would.
func (c *cluster) allocateByHand(claim *resourcev1.ResourceClaim, pod *v1.Pod, node, gpu string) {
	c.t.Helper()
	only := v1.NodeSelectorRequirement{Key: metav1.ObjectNameField, Operator: v1.NodeSelectorOpIn, Values: []string{node}}
	claim.Status = resourcev1.ResourceClaimStatus{
		ReservedFor: []resourcev1.ResourceClaimConsumerReference{{Resource: "pods", Name: pod.Name, UID: pod.UID}},
		Allocation: &resourcev1.AllocationResult{
			NodeSelector: &v1.NodeSelector{NodeSelectorTerms: []v1.NodeSelectorTerm{{MatchFields: []v1.NodeSelectorRequirement{only}}}},
			Devices: resourcev1.DeviceAllocationResult{Results: []resourcev1.DeviceRequestAllocationResult{
				{Request: "gpus", Driver: dradevices.GPUDriver, Pool: node, Device: gpu},
			}},
		},
	}
	c.must(c.client.Status().Update(c.ctx, claim))
}

func TestClaimsGetNoGPUPastAQuota(t *testing.T) {
	c := newCluster(t)
	c.configure(control.Scheduler, "topologyWait: 30s", "topologyWait: 0s")
	c.addBareNode("hgx-h100", throughDRA(), withoutTopology())
	c.setQuota("team", "{users: [ann], perUser: {nvidia.com/gpu: 2}}")
	ann := c.asEditor("ann")
	either := resourcev1.DeviceRequest{Name: "gpus", FirstAvailable: []resourcev1.DeviceSubRequest{
		{Name: "many", DeviceClassName: dradevices.GPUClass, Count: 8}, {Name: "few", DeviceClassName: dradevices.GPUClass, Count: 2},
	}}
	claim := c.resourceClaim("either", either)
	c.create(claim)
	ann.create(c.pod("first", 0, usingClaim("either")))
	results := func() int {
		return len(c.resourceClaimsOf(c.waitBound("first", 1)[0])[0].Status.Allocation.Devices.Results)
	}
	c.expect("the GPUs of the alternative that is within the limit", results(), 2)

	// The mark of a claim that is for plain requests neither ends its charge nor its allocation.
	ann.kubectl("annotate", "resourceclaim", "either", resourcev1.ExtendedResourceClaimAnnotation+"=true")
	ann.create(c.pod("second", 0, c.claimingGPUs(1)))
	c.waitReason("second", "Over quota", "holds 2 of 2 GPUs")
	c.expect("its GPUs afterwards", results(), 2)

	c.create(c.pod("alias", 0, func(p *v1.Pod) {
		p.Spec.Containers[0].Resources.Limits = v1.ResourceList{v1.ResourceName(resourcev1.ResourceDeviceClassPrefix + dradevices.GPUClass): resource.MustParse("1")}
	}))
	c.waitReason("alias", "Cannot schedule", "use nvidia.com/gpu or a ResourceClaim")
}

func TestAPodWhoseGPUWentToAnotherIsReplaced(t *testing.T) {
	c := newCluster(t)
	node := c.addBareNode("hgx-h100", throughDRA())
	c.create(c.job("train", 1, 0, c.claimingGPUs(2), labelled(labelUnprepared, "true")), c.job("slow", 1, 0, c.claimingGPUs(2), labelled(labelUnprepared, "true")))
	first, slow := c.waitBound("train", 1)[0], c.waitBound("slow", 1)[0]
	taken := c.resourceClaimsOf(first)[0].Status.Allocation.Devices.Results[0].Device
	theirs := c.resourceClaim("theirs", gpuRequest(1))
	c.create(theirs, c.pod("other", 0, usingClaim("theirs"), scheduledBy("another")))
	c.allocateByHand(theirs, c.getPod("other"), node, taken)

	c.waitEvent("train", "another scheduler has allocated one of its devices")
	c.eventually("a new pod has other GPUs", func() error {
		for _, pod := range c.podsOf("train") {
			if pod.UID != first.UID && pod.Spec.NodeName != "" {
				results := c.resourceClaimsOf(pod)[0].Status.Allocation.Devices.Results
				c.expect("it has the GPU again", results[0].Device == taken || results[1].Device == taken, false)
				return nil
			}
		}
		return errors.New("none is bound")
	})
	c.expect("a pod that is only slow to start stays", c.podsOf("slow")[0].UID, slow.UID)
}

func TestSegmentsOfClaimsHaveTheirChannels(t *testing.T) {
	c := newCluster(t)
	cliques := map[string]string{}
	for clique, nodes := range map[string]int{"a": 3, "b": 2} {
		for _, node := range c.addBareNodes(nodes, "gb200", inClique(clique), throughDRA(withChannel())) {
			cliques[node] = clique
		}
	}
	c.create(c.claimTemplate("channel", channelRequest()))
	job := c.job("moe", 4, 0, c.claimingGPUs(4), fromTemplate("channel"), annotated(v1alpha1.AnnotationSegmentSize, "2"))
	job.Spec.CompletionMode = new(batchv1.IndexedCompletion)
	c.create(job)
	byRank := map[string]string{}
	for _, pod := range c.waitBound("moe", 4) {
		byRank[pod.Labels[batchv1.JobCompletionIndexAnnotation]] = cliques[pod.Spec.NodeName]
		c.expect("its other devices", len(c.plannedDevices(pod).Others), 1)
	}
	c.expect("the cliques of ranks 1 and 3", []string{byRank["1"], byRank["3"]}, []string{byRank["0"], byRank["2"]})
}
