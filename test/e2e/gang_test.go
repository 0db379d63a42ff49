package e2e

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	batchv1 "k8s.io/api/batch/v1"
	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"gangline.dev/gangline/pkg/apis/v1alpha1"
	"gangline.dev/gangline/test/sandbox/control"
)

// nodesUsed returns the distinct nodes of some pods, in order.
func nodesUsed(pods []*v1.Pod) (nodes []string) {
	for _, pod := range pods {
		nodes = append(nodes, pod.Spec.NodeName)
	}
	slices.Sort(nodes)
	return slices.Compact(nodes)
}

func placementOf(pod *v1.Pod) string { return pod.Annotations[v1alpha1.AnnotationPlacement] }

// occupy binds a pod of Gangline's to exactly these GPUs of a bare node.
func (c *cluster) occupy(name, node string, gpus []int, options ...podOption) *v1.Pod {
	c.t.Helper()
	hold := func(p *v1.Pod) { inPodGroup("never-" + name)(p) }
	pod := c.pod(name, len(gpus), append(options, hold)...)
	c.create(pod)
	var uuids []string
	for _, i := range gpus {
		uuids = append(uuids, fmt.Sprintf("GPU-%s-%d", node, i))
	}
	scheduler := c.as("system:serviceaccount:" + systemNamespace + ":gangline-scheduler")
	c.must(scheduler.kube.CoreV1().Pods(c.ns).Bind(c.ctx, &v1.Binding{
		ObjectMeta: metav1.ObjectMeta{Name: name, Annotations: map[string]string{v1alpha1.AnnotationGPUs: strings.Join(uuids, ",")}},
		Target:     v1.ObjectReference{Kind: "Node", Name: node},
	}, metav1.CreateOptions{}))
	return pod
}

// passScheduler returns once the scheduler has dealt with all that came before: it sends a pod
// through that any node can take.
func (c *cluster) passScheduler() {
	c.t.Helper()
	c.passMarker(func(p *v1.Pod) { p.Spec.Tolerations = []v1.Toleration{{Operator: v1.TolerationOpExists}} })
}

// passNodes returns once the scheduler knows that the nodes are ready, which a pod made just after
// them could overtake.
func (c *cluster) passNodes(nodes ...string) {
	c.t.Helper()
	for _, node := range nodes {
		c.passMarker(selecting(v1.LabelHostname, node))
	}
}

func (c *cluster) passMarker(where podOption) {
	c.t.Helper()
	marker := c.pod("", 0, where)
	marker.GenerateName = "marker-"
	c.create(marker)
	c.waitBound(marker.Name, 1)
	c.delete(marker)
	c.waitGone(marker.Name)
}

func TestJobStartsWholeOnLinkedGPUs(t *testing.T) {
	c := newCluster(t)
	c.addBareNode("pcie")
	dgx := c.addNode("dgx1-v100")

	c.create(c.job("bert", 2, 4))

	for _, pod := range c.waitRunning("bert", 2) {
		gpus := c.receivedGPUs(pod.Name, "main")
		if pod.Spec.NodeName != dgx || !slices.Equal(gpus, []int{0, 1, 2, 3}) && !slices.Equal(gpus, []int{4, 5, 6, 7}) {
			t.Errorf("%s got GPUs %v of %s, want a quad of %s", pod.Name, gpus, pod.Spec.NodeName, dgx)
		}
		c.eventually("the pod shows its whole placement", func() error {
			return hasParts(c.kubectl("describe", "pod", pod.Name), "4 NVLink rings, about 80 GB/s all-reduce (estimate)", placementOf(pod))
		})
	}
	c.eventually("the Job shows the placement", func() error {
		return hasParts(c.kubectl("describe", "job", "bert"), "Placed 2 pods", dgx+" GPUs 0-3", dgx+" GPUs 4-7")
	})
}

func TestInterleavedGangsDoNotShareTheRoom(t *testing.T) {
	c := newCluster(t)
	c.addBareNodes(2, "hgx-h100")
	c.create(c.gang("first", 2, 8)...)
	blockers := c.waitBound("first", 2)
	a, b := c.gang("a", 3, 4), c.gang("b", 3, 4)
	for i := range a {
		c.create(a[i], b[i])
	}
	c.waitReason("b", "Waiting for GPUs", "3 pods x 4 GPUs")

	c.finish(v1.PodSucceeded, blockers...)

	c.waitBound("a", 3)
	c.waitReason("b", "4 of those 12 are free")
	c.create(c.pod("rest", 4))
	c.waitBound("rest", 1)
}

func TestWaitingGangBindsNothingAndCostsNothing(t *testing.T) {
	c := newCluster(t)
	c.addBareNodes(2, "hgx-h100")
	c.create(c.pod("busy", 8))
	c.waitBound("busy", 1)

	c.create(c.job("big", 2, 8))

	c.waitReason("big", "Waiting for GPUs", "8 of those 16 are free")
	c.eventually("the Job shows the reason", func() error {
		return hasParts(c.kubectl("describe", "job", "big"), "8 of those 16 are free")
	})
	before := c.podsOf("big")
	for range 5 {
		c.passScheduler()
	}
	for i, pod := range c.podsOf("big") {
		if pod.ResourceVersion != before[i].ResourceVersion || strings.Contains(c.eventsOf(pod.Name), "\n") {
			t.Errorf("%s was written to again: %s", pod.Name, c.eventsOf(pod.Name))
		}
	}
	if log := c.logOf(control.Scheduler); strings.Contains(log, "dropped") {
		t.Errorf("the scheduler tried plans that failed:\n%s", log)
	}
}

func TestEightOneGPUPodsShareANodeAndGetTheirOwnGPUs(t *testing.T) {
	c := newCluster(t)
	c.addNodes("dgx1-v100", "dgx1-v100")

	c.create(c.job("ddp", 8, 1))

	pods := c.waitRunning("ddp", 8)
	if nodes := nodesUsed(pods); len(nodes) != 1 {
		t.Errorf("the gang is on %v, want one node", nodes)
	}
	for _, pod := range pods {
		if got, want := c.receivedGPUs(pod.Name, "main"), c.assignedGPUs(pod); !slices.Equal(got, want) || len(got) != 1 {
			t.Errorf("%s received %v, and was assigned %v", pod.Name, got, want)
		}
	}
}

func TestIncompleteGangHoldsNothing(t *testing.T) {
	c := newCluster(t)
	c.addBareNode("hgx-h100")
	objects := c.gang("trio", 3, 2)

	c.create(objects[1:3]...)
	c.waitReason("trio", "PodGroup trio does not exist")
	c.create(objects[0])
	c.waitReason("trio", "Waiting for members", "2 of 3 exist")

	c.create(c.pod("whole", 8))
	c.finish(v1.PodSucceeded, c.waitBound("whole", 1)...)
	c.create(objects[3])
	c.waitBound("trio", 3)
}

func TestGatedPodHoldsItsGangBack(t *testing.T) {
	c := newCluster(t)
	c.addBareNode("hgx-h100")
	objects := c.gang("pair", 2, 2)
	objects[2].(*v1.Pod).Spec.SchedulingGates = []v1.PodSchedulingGate{{Name: "example.com/wait"}}
	c.create(objects...)
	c.waitReason("pair-0", "1 of 2 exist", "1 more has scheduling gates")

	c.kubectl("patch", "pod", "pair-1", "--type=json", "-p", `[{"op":"remove","path":"/spec/schedulingGates"}]`)

	c.waitBound("pair", 2)
}

func TestHundredsOfQueuedGangsAllRun(t *testing.T) {
	c := newCluster(t)
	c.addBareNodes(4, "dgx1-v100")
	c.addBareNodes(4, "hgx-h100")
	var objects []client.Object
	pods := 0
	for i := range 300 {
		size := 2 + i%5
		objects, pods = append(objects, c.gang(fmt.Sprint("g", i), size, 1+i%2, runFor(50*time.Millisecond))...), pods+size
	}

	c.createAtOnce(objects...)

	waitUntil(t, 3*waitLimit, "all gangs have run", func() error {
		seen := c.watcher.current()
		if done := len(slices.DeleteFunc(seen, func(p *v1.Pod) bool { return p.Status.Phase != v1.PodSucceeded })); done < pods {
			return fmt.Errorf("%d of %d pods have succeeded", done, pods)
		}
		return nil
	})
}

func TestJobRunsInWavesAndReplacesFailedPods(t *testing.T) {
	c := newCluster(t)
	c.addBareNode("hgx-h100")
	job := c.job("waves", 4, 2)
	job.Spec.Completions = new(int32(6))
	c.create(job)

	c.finish(v1.PodSucceeded, c.waitBound("waves", 4)...)
	last := c.waitBound("waves", 2)
	c.finish(v1.PodSucceeded, last[0])
	c.finish(v1.PodFailed, last[1])
	c.waitPhase("waves", 1, v1.PodFailed)
	c.finish(v1.PodSucceeded, c.waitBound("waves", 1)...)

	c.kubectl("wait", "--for=condition="+string(batchv1.JobComplete), "job/waves")
}

func TestMembersMayDifferInSize(t *testing.T) {
	c := newCluster(t)
	c.addBareNodes(2, "dgx1-v100")
	cpu := c.addBareNode("pcie", withoutTopology(), nodeLabel("pool", "cpu"), editingNode(func(n *v1.Node) {
		delete(n.Status.Allocatable, v1alpha1.ResourceGPU)
		delete(n.Status.Capacity, v1alpha1.ResourceGPU)
	}))

	c.create(c.podGroup("mixed", 4), c.pod("launcher", 0, inPodGroup("mixed"), selecting("pool", "cpu")),
		c.pod("two-a", 2, inPodGroup("mixed")), c.pod("two-b", 2, inPodGroup("mixed")), c.pod("four", 4, inPodGroup("mixed")))

	pods := c.waitBound("mixed", 4)
	if nodes := nodesUsed(pods); len(nodes) != 2 || c.getPod("launcher").Spec.NodeName != cpu {
		t.Errorf("the gang is on %v, want one GPU node and the launcher on %s", nodes, cpu)
	}
	c.must(hasParts(placementOf(c.getPod("four")), "4 NVLink rings"))
}

func TestMembersAboveTheMinimumStartAsRoomAllows(t *testing.T) {
	c := newCluster(t)
	c.addBareNode("hgx-h100")

	c.create(c.job("elastic", 6, 2, annotated(v1alpha1.AnnotationGangSize, "2")))

	c.waitBound("elastic", 4)
	c.addBareNode("hgx-h100")
	c.waitBound("elastic", 6)
}

func TestNVLinkPolicies(t *testing.T) {
	c := newCluster(t)
	node := c.addBareNode("dgx1-v100")
	// This leaves 0, 1, 6 and 7: two pairs with no link between them.
	blocker := c.occupy("blocker", node, []int{2, 3, 4, 5})

	c.create(c.pod("required", 4, nvlink(" Required ")), c.pod("preferred", 4))

	c.waitReason("required", "Waiting for NVLink", "1 pod x 4 linked GPUs", "4 GPUs are free", "largest connected set left is 2 ("+node+")")
	c.waitReason("preferred", "Waiting for NVLink", "gangline.dev/nvlink: any", "takes the best there is")
	c.create(c.pod("any", 4, nvlink("any")))
	taken := c.waitBound("any", 1)
	c.must(hasParts(placementOf(taken[0]), "GPUs 0,1,6,7: not joined by NVLink"))

	c.finish(v1.PodSucceeded, taken...)
	c.configure(control.Scheduler, "nvlinkWait: 10m", "nvlinkWait: 2s")
	c.finish(v1.PodSucceeded, c.waitBound("preferred", 1)...)
	c.create(c.pod("later", 4))
	c.finish(v1.PodSucceeded, c.waitBound("later", 1)...)
	c.waitReason("required", "Waiting for NVLink")
	c.delete(blocker)
	c.must(hasParts(placementOf(c.waitBound("required", 1)[0]), "4 NVLink rings"))
}

func TestPreferredDoesNotWaitForLinksThatNoEligibleNodeHas(t *testing.T) {
	c := newCluster(t)
	c.addBareNode("hgx-h100")
	c.addBareNode("bridged-pairs", nodeLabel("pool", "cheap"))

	c.create(c.pod("preferred", 4, selecting("pool", "cheap")), c.pod("required", 4, selecting("pool", "cheap"), nvlink("required")))

	c.waitBound("preferred", 1)
	c.waitReason("required", "Does not fit the present nodes", "largest connected set on any of them is 2")
}

func TestNodeWithoutTopologyIsUsedByCountAndLast(t *testing.T) {
	c := newCluster(t)
	c.configure(control.Scheduler, "topologyWait: 30s", "topologyWait: 0s")
	unknown, known := c.addBareNode("hgx-h100", withoutTopology()), c.addBareNode("pcie")
	c.passNodes(known)

	c.create(c.pod("first", 8))
	if got := c.waitBound("first", 1)[0].Spec.NodeName; got != known {
		t.Fatalf("the first pod is on %s, want %s", got, known)
	}
	c.create(c.pod("required", 1, nvlink("required")), c.pod("second", 4))

	second := c.waitBound("second", 1)[0]
	c.must(hasParts(placementOf(second), unknown+", 4 GPUs by count"))
	c.waitReason("required", "Waiting for GPUs")
}

func TestDamagedTopologySparesTheOtherNodes(t *testing.T) {
	c := newCluster(t)
	c.addBareNode("hgx-h100", editingTopology(func(t *v1alpha1.GPUTopology) { t.Spec.GPUs[3].Links = "nonsense" }))
	good := c.addBareNode("dgx1-v100")
	c.passNodes(good)

	c.create(c.pod("train", 4))

	if got := c.waitBound("train", 1)[0].Spec.NodeName; got != good {
		t.Errorf("the pod is on %s, want %s", got, good)
	}
}

func TestSmallPodsLeaveARingForTheNextJob(t *testing.T) {
	c := newCluster(t)
	c.addBareNodes(2, "dgx1-v100")
	for i := range 4 {
		c.create(c.pod(fmt.Sprint("small-", i), 1))
		c.waitBound(fmt.Sprint("small-", i), 1)
	}
	c.do(control.Kill, control.Scheduler)
	c.do(control.Start, control.Scheduler)

	c.create(c.job("large", 3, 4, nvlink("required")))

	for _, pod := range c.waitBound("large", 3) {
		c.must(hasParts(placementOf(pod), "4 NVLink rings"))
	}
}
