package e2e

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	v1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"gangline.dev/gangline/internal/machines"
	"gangline.dev/gangline/internal/request"
	"gangline.dev/gangline/pkg/apis/v1alpha1"
	"gangline.dev/gangline/pkg/topology"
	"gangline.dev/gangline/test/sandbox/control"
)

// shares builds pods that each ask for a share, and are named name-0 and so on.
func (c *cluster) shares(name string, count int, gib string, options ...podOption) (pods []client.Object) {
	for i := range count {
		pods = append(pods, c.pod(fmt.Sprintf("%s-%d", name, i), 0, append([]podOption{sharing(gib)}, options...)...))
	}
	return pods
}

// podsPerGPU counts the pods that were assigned each GPU, most first.
func podsPerGPU(pods []*v1.Pod) (counts []int) {
	on := map[string]int{}
	for _, pod := range pods {
		on[pod.Annotations[v1alpha1.AnnotationGPUs]]++
	}
	for _, n := range on {
		counts = append(counts, n)
	}
	slices.Sort(counts)
	slices.Reverse(counts)
	return counts
}

func TestSharesPackAndSpareTheLinkedSets(t *testing.T) {
	c := newCluster(t)
	c.addNode("dgx1-v100")
	machine, err := machines.Load("dgx1-v100")
	c.must(err)
	wiring := topology.NewWiring(machine)

	shares := c.shares("share", 4, "10")
	c.createAtOnce(shares[:3]...)
	first := c.receivedSet("share-0", "main") | c.receivedSet("share-1", "main") | c.receivedSet("share-2", "main")
	if first.Len() != 1 {
		t.Fatalf("three shares of 10 GiB are on GPUs %v", first)
	}
	c.must(hasParts(c.getPod("share-0").Annotations[v1alpha1.AnnotationPlacement], "GPU "+first.String()+", a share of 10 GiB", "a watchdog evicts"))
	c.create(c.pod("job", 4))
	job := c.receivedSet("job", "main")
	if rings := wiring.Rate(job).Rings; rings != 4 || job&first != 0 {
		t.Fatalf("the job got GPUs %v, with %d rings", job, rings)
	}

	c.create(shares[3])
	free, second := topology.FirstN(8)&^first&^job, c.receivedSet("share-3", "main")
	if second.Len() != 1 || second&^free != 0 {
		t.Fatalf("the fourth share got GPUs %v, with %v free", second, free)
	}
	for i := range free.All() {
		if left, other := wiring.Rate(free&^second), wiring.Rate(free&^topology.SetOf(i)); left.Rings < other.Rings {
			t.Errorf("opening GPU %v leaves a pair with %d rings, and GPU %d would have left %d", second, left.Rings, i, other.Rings)
		}
	}

	// The kubelet counts four GPUs as free, and two of them are shared.
	greedy, guest := c.pod("greedy", 3, defaultScheduler()), c.pod("guest", 2, defaultScheduler())
	c.create(greedy)
	c.waitRefused("greedy", "2 are neither held nor shared")
	c.delete(greedy)
	c.waitGone("greedy")
	c.create(guest)
	c.wantReceived("guest", "main", slices.Collect((free &^ second).All())...)

	c.create(c.pod("whole-again", 4))
	c.waitReason("whole-again", "Waiting for GPUs")
	c.delete(append(shares, guest)...)
	c.wantReceived("whole-again", "main", slices.Collect((free | first).All())...)
}

func TestSharesAndWholeGPUsInBurstsNeverOverlap(t *testing.T) {
	eachLookup(t, func(c *cluster, node string) {
		// Each of these is a share of 10 GiB too.
		split := c.pod("split", 0, sharing("4"), withContainer("other", 0), withSidecar("sidecar", 0))
		askForShare(&split.Spec.Containers[1], "5")
		askForShare(&split.Spec.InitContainers[0], "1")
		staged := c.pod("staged", 0, sharing("3"), withInitContainer("init", 0))
		askForShare(&staged.Spec.InitContainers[0], "10")
		grown := c.pod("grown", 0, sharing("10"), withInitContainer("init", 0))
		askForShare(&grown.Spec.InitContainers[0], "2")
		tens := append(c.shares("ten", 3, "10"), split, staged, grown)

		running := 0
		burst := func(pods ...client.Object) {
			c.createAtOnce(pods...)
			running += len(pods)
			whole, gib := map[int]int{}, map[int]int{}
			for _, pod := range c.waitRunning("", running) {
				for _, gpu := range c.receivedGPUs(pod.Name, "main") {
					gib[gpu] += request.MemoryGiB(&pod.Spec)
					if !hasShare(pod) {
						whole[gpu]++
					}
					if gib[gpu] > 32 || whole[gpu]+min(gib[gpu], 1) > 1 {
						c.t.Errorf("GPU %d has %d whole owners and %d GiB of shares", gpu, whole[gpu], gib[gpu])
					}
				}
			}
			c.doOn(node, control.Kill, control.Agent)
			c.doOn(node, control.Start, control.Agent)
		}
		// A share of 2 GiB and a pod with 2 GPUs look alike to the plugins, but for the resource.
		burst(append(slices.Clone(tens), c.pod("one-a", 1), c.pod("one-b", 1))...)
		burst(slices.Concat(c.shares("eight", 4, "8"), c.shares("two", 2, "2"), []client.Object{c.pod("pair", 2, nvlink("any"))})...)
		c.delete(tens...)
		running -= len(tens)
		c.waitPods("", running, "left", func(*v1.Pod) bool { return true })
		burst(append(c.shares("later", 5, "10"), c.pod("guest", 1, defaultScheduler()))...)
		if log := c.logOf("agent." + node); strings.Contains(log, "chosen on the node") {
			c.t.Errorf("a pod did not get what was planned:\n%s", log)
		}
	})
}

func TestTheAgentKeepsSharedAndWholeApartWhateverWasAssigned(t *testing.T) {
	c := newCluster(t)
	c.uncheckedGPUs = true
	node := c.addNode("dgx1-v100")
	c.placeByHand(node, c.pod("share", 0, sharing("20"), byHand()), 0)
	c.placeByHand(node, c.pod("whole", 1, byHand()), 1)
	c.waitRunning("", 2)
	c.doOn(node, control.Restart, control.Agent)
	c.doOn(node, control.Restart, control.Kubelet)
	taken := topology.SetOf(0, 1)
	for gpu, pods := range [][]*v1.Pod{
		{c.pod("whole-on-shared", 1, byHand()), c.pod("oversold", 0, sharing("13"), byHand())},
		{c.pod("share-on-whole", 0, sharing("1"), byHand())},
	} {
		for _, pod := range pods {
			c.placeByHand(node, pod, gpu)
			got := c.receivedSet(pod.Name, "main")
			if got.Len() != 1 || got&taken != 0 || got != topology.SetOf(c.assignedGPUs(c.getPod(pod.Name))...) {
				t.Errorf("%s got GPUs %v, with %v taken", pod.Name, got, taken)
			}
			taken |= got
			c.waitEvent(pod.Name, "chosen on the node")
		}
	}
	c.waitRunning("", 5)
}

func TestSharingIsCappedAndTurnedOffByNode(t *testing.T) {
	c := newCluster(t)
	node := c.addBareNode("dgx1-v100", nodeLabel(v1alpha1.LabelMaxShares, "0"))
	c.create(c.job("small", 10, 0, sharing("1")))
	c.waitReason("small", "10 pods x 1 GiB of a GPU", "no node shares its GPUs")
	c.updateNode(node, func(n *v1.Node) { n.Labels[v1alpha1.LabelMaxShares] = "many" })
	c.in("default").waitEvent(node, `gangline.dev/max-shares is "many"`)
	c.updateNode(node, func(n *v1.Node) { n.Labels[v1alpha1.LabelMaxShares] = "4" })
	if got := podsPerGPU(c.waitRunning("small", 10)); !slices.Equal(got, []int{4, 4, 2}) {
		t.Errorf("under a cap of 4, the GPUs have %v pods", got)
	}
	c.updateNode(node, func(n *v1.Node) { delete(n.Labels, v1alpha1.LabelMaxShares) })
	c.passScheduler()
	c.create(c.job("more", 14, 0, sharing("1")))
	if got := podsPerGPU(c.waitRunning("", 24)); !slices.Equal(got, []int{8, 8, 8}) {
		t.Errorf("under the agent's cap of 8, the GPUs have %v pods", got)
	}
}

func TestSharesWaitAsAGangAndArePreempted(t *testing.T) {
	c := newCluster(t)
	c.addBareNode("dgx1-v100")
	urgent := c.urgent()
	c.create(c.pod("big", 7, nvlink("any"), urgent), c.pod("notebook", 0, sharing("10")))
	c.waitRunning("", 2)
	pair := c.gang("pair", 2, 0, sharing("12"))
	c.create(pair...)
	c.waitReason("pair", "Waiting for GPU memory", "1 of 2 fits")
	c.delete(c.getPod("notebook"))
	c.waitRunning("pair", 2)

	c.create(c.pod("whole", 1, urgent))
	c.waitRunning("whole", 1)
	c.wantVictims("pair-0", "pair-1")
}

func TestSharesCountAsTheirFractionOfAGPU(t *testing.T) {
	c := newCluster(t)
	c.addBareNode("dgx1-v100")
	a := c.person("a")
	c.setQuota("one", `{users: [%s], perUser: {nvidia.com/gpu: 1}}`, a.user())
	c.eventually("the webhook knows the GPUs", func() error {
		warnings, err := a.submit(a.job("five", 5, 0, sharing("8")), client.DryRunAll)
		c.must(err)
		return hasParts(warnings, "1.25", "UserQuota one", "nodes with larger GPUs may join")
	})
	a.create(a.shares("quarter", 4, "8")...)
	c.waitRunning("", 4)
	a.create(a.pod("fifth", 0, sharing("16")))
	c.waitReason("fifth", overQuota)
	c.waitUsage(a.user(), "holds one GPU and waits for half", func(u *v1alpha1.UserUsageStatus) bool {
		used, waiting := u.Used[v1alpha1.ResourceGPU], u.Waiting[v1alpha1.ResourceGPU]
		return used.MilliValue() == 1000 && waiting.MilliValue() == 500
	})
	c.delete(a.shares("quarter", 3, "8")...)
	c.waitRunning("fifth", 1)
	c.waitUsage(a.user(), "holds three quarters", func(u *v1alpha1.UserUsageStatus) bool {
		used := u.Used[v1alpha1.ResourceGPU]
		return used.MilliValue() == 750
	})
}

func TestWrongSharesAreRefusedWithTheirFix(t *testing.T) {
	c := newCluster(t)
	c.addBareNode("dgx1-v100")
	c.refused(c.tryCreate(c.pod("both", 1, sharing("10"))), "either whole GPUs or a share", "remove nvidia.com/gpu")
	c.refused(c.tryCreate(c.job("unit", 2, 0, sharing("10Gi"))), "Job "+c.ns+"/unit", "10Gi", "write 10")
	c.refused(c.tryCreate(c.pod("elsewhere", 0, sharing("10"), defaultScheduler())), "set schedulerName: gangline")
	c.refused(c.tryCreate(c.job("elsewhere", 1, 0, sharing("10"), defaultScheduler())), "set schedulerName: gangline")
	c.refused(c.tryCreate(c.pod("percent", 0, sharing("10"), annotated(v1alpha1.AnnotationGPUComputePercent, "0.5"))), "from 1 to 100")
	c.eventually("a share larger than any GPU gets a warning", func() error {
		large := c.pod("", 0, sharing("33"))
		large.GenerateName = "large-"
		warnings, err := c.submit(large)
		c.must(err)
		return hasParts(warnings, "the largest GPU has 32 GiB", "until larger ones join", "32 or less")
	})
	c.accepted(c.pod("whole", 1, annotated(v1alpha1.AnnotationGPUComputePercent, "50")), "has no effect on a pod that does not ask for")

	c.kubectl("apply", "--warnings-as-errors", "-f", "manifests/examples/sharing/notebook.yaml")
	c.waitRunning("notebook", 1)
}

func TestSharesReserveAndKeepOffAReservation(t *testing.T) {
	c := newCluster(t)
	c.configure(control.Scheduler, "reserveAfter: 5m", "reserveAfter: 0s")
	c.addBareNode("dgx1-v100")
	// Its known end makes the share, and not the other pod, the one that a reservation waits for.
	c.create(c.pod("big", 7, nvlink("any")), c.pod("running", 0, sharing("10"), maxRuntime("1h")))
	c.waitRunning("", 2)
	for _, waiting := range []*v1.Pod{c.pod("large-share", 0, sharing("30")), c.pod("whole", 1)} {
		c.create(waiting)
		c.waitReason(waiting.Name, "It has reserved GPUs on")
		// It would fit beside the share that runs, and a stream of its like would keep the GPU shared.
		late := c.pod("late", 0, sharing("4"))
		c.create(late)
		c.waitReason("late", "Waiting behind a reservation", waiting.Name)
		c.delete(c.getPod("running"))
		c.waitRunning(waiting.Name, 1)
		c.delete(late, waiting)
		c.waitPods("", 1, "left", func(*v1.Pod) bool { return true })
		c.create(c.pod("running", 0, sharing("10"), maxRuntime("1h")))
		c.waitRunning("running", 1)
	}
}

func TestFitForetellsAShare(t *testing.T) {
	c := newCluster(t)
	node := c.addBareNode("hgx-h100")
	c.create(c.pod("big", 7), c.pod("running", 0, sharing("69")))
	c.waitRunning("", 2)
	fits := func(parts ...string) func() error {
		return func() error {
			out, err := c.tryGangline("fit", "-f", "manifests/examples/sharing/notebook.yaml")
			if err != nil {
				return err
			}
			return hasParts(strings.Join(strings.Fields(out), " "), parts...)
		}
	}
	c.eventually("the share fits beside the other", fits(node+" 10 GiB of", ") would start now."))
	// An H100 is sold as 80 GB, and has 79 whole GiB.
	c.create(c.pod("last", 0, sharing("1")))
	c.eventually("it no longer fits", fits("Waiting for GPU memory", "the most left on one GPU is 9 GiB"))
}
