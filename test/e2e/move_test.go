package e2e

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"gangline.dev/gangline/internal/scheduler/drain"
	"gangline.dev/gangline/pkg/apis/v1alpha1"
	"gangline.dev/gangline/test/sandbox/control"
)

func movable() podOption { return annotated(v1alpha1.AnnotationMovable, "true") }

// scatter adds a node for each list of workloads, and has those run on it. The nodes before it are cordoned meanwhile.
func (c *cluster) scatter(machine string, byNode ...[]client.Object) (nodes []string) {
	c.t.Helper()
	cordon := func(node string, closed bool) {
		c.updateNode(node, func(n *v1.Node) { n.Spec.Unschedulable = closed })
	}
	running := 0
	for _, workloads := range byNode {
		node := c.addBareNode(machine)
		// The scheduler hears of nodes in order, so it knows of the last cordon too.
		c.passNodes(node)
		c.create(workloads...)
		running += len(workloads)
		c.waitRunning("", running)
		cordon(node, true)
		nodes = append(nodes, node)
	}
	for _, node := range nodes {
		cordon(node, false)
	}
	c.passNodes(nodes...)
	return nodes
}

// waitStaying waits for some pods that run and are not being stopped.
func (c *cluster) waitStaying(name string, count int) []*v1.Pod {
	c.t.Helper()
	return c.waitPods(name, count, "running", func(p *v1.Pod) bool {
		return p.Status.Phase == v1.PodRunning && p.DeletionTimestamp == nil && !isDisrupted(p)
	})
}

func TestMovesOpenANodeOnlyWhenThatIsEnoughAndSurviveTheScheduler(t *testing.T) {
	c := newCluster(t)
	c.configure(control.Scheduler, "reserveAfter: 5m", "reserveAfter: 0s")
	small := func(name string) client.Object {
		job := c.jobWithoutRetries(name, 1, 1, movable(), terminateFor(time.Hour))
		job.Spec.Template.Spec.TerminationGracePeriodSeconds = new(int64(3600))
		return job
	}
	nodes := c.scatter("dgx1-v100", []client.Object{small("a"), small("b")}, []client.Object{small("c"), small("d")})

	// With one job on each node that has taken its word back, no moves are enough.
	old := slices.Concat(c.podsOf("a"), c.podsOf("b"))
	a := old[0].Name
	c.kubectl("annotate", "pod", a, c.podsOf("c")[0].Name, v1alpha1.AnnotationMovable+"-")
	c.create(c.jobWithoutRetries("big", 1, 8))
	c.waitReason("big", "It has reserved")
	c.wantVictims()
	c.waitPods("a", 1, "kept from autoscalers", func(p *v1.Pod) bool { return p.Annotations[drain.SafeToEvict] == "false" })

	c.kubectl("annotate", "pod", a, v1alpha1.AnnotationMovable+"=true")
	c.waitReason("big", "Waiting for other gangs to move", "2 more pods")
	from, to, moved := nodes[0], nodes[1], []string{"a", "b"}
	for _, name := range moved {
		c.waitSuspendedByGangline(c.jobNamed(name))
		c.waitEvent(name, "Moved to make room for gang "+c.ns+"/big", "starts again on "+to)
		c.waitProgress(name, "has its new places", func(p v1alpha1.GangProgress) bool { return p.Comeback.Move != nil })
	}

	// The new leader lets nobody have the new places, which leave four GPUs free.
	c.do(control.Kill, control.Scheduler)
	c.finish(v1.PodFailed, old[0])
	c.waitGone(a)
	c.do(control.Start, control.Scheduler)
	c.waitReason("a", "Being moved", "starts on "+to+" when 1 more pod has ended")
	thief := c.pod("thief", 5, nvlink("any"), c.withPriority(0, v1.PreemptNever), selecting(v1.LabelHostname, to))
	c.create(thief)
	c.waitReason("thief", "which is being moved there")
	c.eventually("the queue shows the move", func() error {
		return hasParts(c.gangline("queue", "--running"), "b (being moved, new places kept)", "12 of 16 GPUs free")
	})
	c.delete(thief)
	c.finish(v1.PodFailed, old[1])

	c.waitStaying("", 5)
	if got := c.waitRunning("big", 1)[0].Spec.NodeName; got != from {
		t.Errorf("the large job runs on %s, want %s", got, from)
	}
	for _, name := range moved {
		c.waitStory(name, "Running: Started Stopped/Moved Started")
		if terms := c.waitStaying(name, 1)[0].Annotations[v1alpha1.AnnotationTerms]; !strings.Contains(terms, `"moved":`) {
			t.Errorf("the terms of %s do not tell of its move: %s", name, terms)
		}
	}
	c.wantVictims(slices.Sorted(slices.Values([]string{old[0].Name, old[1].Name}))...)
	c.wantNoCountedFailure()
}

func TestDeploymentsPodsAreMovedAndStartOnlyOnceTheOldOnesHaveEnded(t *testing.T) {
	c := newCluster(t)
	fixed := c.pod("fixed", 2)
	nodes := c.scatter("hgx-h100", []client.Object{fixed}, nil)
	c.updateNode(nodes[0], func(n *v1.Node) { n.Spec.Unschedulable = true })
	c.updateNode(nodes[1], func(n *v1.Node) { n.Labels["open"] = "yes" })
	c.passMarker(selecting("open", "yes"))
	c.create(c.gpuDeployment("serve", 2, movable(), terminateFor(time.Hour)))
	c.waitRunning("", 3)
	c.updateNode(nodes[0], func(n *v1.Node) { n.Spec.Unschedulable = false })
	c.passNodes(nodes[0])

	// A gang that could evict has others moved at once instead.
	c.create(c.pod("urgent", 8, c.urgent()))
	old := c.waitTerminating(2)
	c.waitPods("", 2, "being moved", func(p *v1.Pod) bool {
		return strings.Contains(reasonOf(p), "Being moved") && strings.Contains(reasonOf(p), "starts on "+nodes[0])
	})
	c.finish(v1.PodFailed, old...)

	for _, pod := range c.waitStaying("", 4) {
		if (pod.Spec.NodeName == nodes[1]) != (pod.Name == "urgent") {
			t.Errorf("%s runs on %s", pod.Name, pod.Spec.NodeName)
		}
	}
	// No place is left over.
	c.create(c.pod("rest", 4))
	c.waitBound("rest", 1)
	c.wantVictims(slices.Sorted(slices.Values([]string{old[0].Name, old[1].Name}))...)
}

// midMove has a Job stopped for a move beside another, whose node it is to share, and returns that node and the old pod.
func (c *cluster) midMove() (to string, old *v1.Pod) {
	c.t.Helper()
	small := c.jobWithoutRetries("small", 1, 1, movable(), terminateFor(time.Hour))
	small.Spec.Template.Spec.TerminationGracePeriodSeconds = new(int64(3600))
	nodes := c.scatter("hgx-h100", []client.Object{small}, []client.Object{c.jobWithoutRetries("fixed", 1, 3)})
	c.create(c.pod("big", 8, c.urgent()))
	c.waitSuspendedByGangline(c.jobNamed("small"))
	return nodes[1], c.waitTerminating(1)[0]
}

func TestAMovedGangThatIsPreemptedAsItLandsLeavesItsPlaces(t *testing.T) {
	c := newCluster(t)
	to, old := c.midMove()
	c.create(c.pod("next", 8, c.urgent()))
	c.waitReason("next")

	c.finish(v1.PodFailed, old)

	// The Job's next pod is preempted before or after its bind. If after, it ends only when it is told to.
	c.eventually("the next gang has the node", func() error {
		for _, p := range c.podsOf("small") {
			if p.Spec.NodeName == to && p.DeletionTimestamp != nil && !hasEnded(p) {
				return errors.Join(errors.New(p.Name+" is ending"), c.watcher.setPhase(p, v1.PodFailed, ""))
			}
		}
		return hasParts(c.getPod("next").Spec.NodeName, to)
	})
	c.waitRecord("fixed", "has one stop", func(s *v1alpha1.GangStatus) bool { return s.Phase == v1alpha1.GangQueued && s.Starts == 1 })
}

func TestNewPlacesAreGivenUpWithAJobThatHasNoPods(t *testing.T) {
	c := newCluster(t)
	_, old := c.midMove()
	c.kubectl("label", "job", "small", "gangline.dev/suspended-")
	c.finish(v1.PodFailed, old)
	c.waitRunning("big", 1)
	c.create(c.pod("rest", 5))
	c.waitReason("rest", "which is being moved there")

	c.kubectl("delete", "job", "small")

	c.waitBound("rest", 1)
}

func TestGuestRunsOnReservedGPUsUntilTheyAreNeeded(t *testing.T) {
	c := newCluster(t)
	c.configure(control.Scheduler, "reserveAfter: 5m", "reserveAfter: 0s")
	c.addBareNode("hgx-h100")
	c.create(c.pod("first", 4))
	first := c.waitRunning("first", 1)
	c.create(c.pod("host", 8))
	c.waitReason("host", "It has reserved")
	c.pluginSays("fit -o json -f "+c.jobFile("next", 1, 2, movable()), `"verdict": "Starts"`, `"guest": true`)

	plain, bare := c.jobWithoutRetries("plain", 1, 1), c.pod("bare", 1, movable())
	c.create(plain, bare, c.jobWithoutRetries("guest", 1, 2, movable()))

	c.waitReason("plain", "Waiting behind a reservation", v1alpha1.AnnotationMovable)
	if reason := c.waitReason("bare", "Waiting behind a reservation"); strings.Contains(reason, v1alpha1.AnnotationMovable) {
		t.Errorf("a bare pod is advised of what would not help it: %s", reason)
	}
	guest := c.waitRunning("guest", 1)[0]
	c.eventually("the guest is known as one", func() error {
		return hasParts(strings.Join(strings.Fields(c.gangline("why", "guest")+c.gangline("queue", "--running")), " "), "runs as a guest", "guest (guest)")
	})

	c.delete(plain, bare)
	c.waitGone("plain")
	c.waitGone("bare")
	c.waitStory("guest", "Running: Started")

	// It cannot take its word back, and a new leader knows of it.
	c.kubectl("annotate", "pod", guest.Name, v1alpha1.AnnotationMovable+"-")
	c.do(control.Restart, control.Scheduler)
	c.wantVictims()
	c.finish(v1.PodSucceeded, first...)

	c.waitRunning("host", 1)
	c.wantVictims(guest.Name)
	c.waitEvent("guest", fmt.Sprintf("Stopped for gang %s/host", c.ns), "ran as a guest")
	c.waitRecord("guest", "tells of the stop", func(s *v1alpha1.GangStatus) bool {
		return s.Phase == v1alpha1.GangQueued && strings.HasSuffix(storyOf(s), "Started Stopped/GuestStopped")
	})
	c.wantNoCountedFailure()
}

func TestTrainingJobIsMovedWithItsMaster(t *testing.T) {
	c := newCluster(t)
	c.addBareNode("hgx-h100")
	job := c.withEveryRole(c.trainingJob("ctr", 2, 1))
	job.Spec.BackoffLimit = new(int32(0))
	for _, template := range []*v1.PodTemplateSpec{&job.Spec.Trainer.Template, &job.Spec.ParameterServer.Template} {
		metav1.SetMetaDataAnnotation(&template.ObjectMeta, v1alpha1.AnnotationMovable, "true")
	}
	c.create(job)
	c.waitTrainers("ctr", 2, 0)
	to := c.addBareNode("hgx-h100")
	c.create(c.pod("fixed", 1, selecting(v1.LabelHostname, to), c.urgent()))
	c.waitRunning("fixed", 1)

	c.create(c.pod("urgent", 8, c.urgent()))

	c.waitRecord("ctr", "tells of a start after a move", func(s *v1alpha1.GangStatus) bool { return strings.Contains(storyOf(s), "Stopped/Moved Started") })
	c.waitRunning("urgent", 1)
	if status := c.waitTrainers("ctr", 2, 0); len(status.Failures) > 0 {
		t.Errorf("after a move the status is %+v", status)
	}
}

func TestAJobIsMovedOnlyWhereItsDevicesAndDisksCanFollow(t *testing.T) {
	// onDisk has a job mount a disk that the nodes with a label can reach, one at a time.
	onDisk := func(c *cluster, key, value string) podOption {
		class := c.lateClass("disks", false)
		c.addDisks(disk(class, v1.ReadWriteOnce, key, value))
		return c.mounting("data", class, v1.ReadWriteOnce)
	}
	for name, tc := range map[string]struct {
		nodes []nodeOption
		job   func(c *cluster, node string) client.Object
		stop  string
	}{
		"claims from a template, and a disk of the zone": {[]nodeOption{throughDRA()}, func(c *cluster, _ string) client.Object {
			return c.jobWithoutRetries("job", 2, 0, movable(), c.claimingGPUs(2), onDisk(c, "zone", "a"))
		}, "Moved"},
		"a share": {nil, func(c *cluster, _ string) client.Object {
			return c.jobWithoutRetries("job", 2, 0, movable(), sharing("10"))
		}, "Moved"},
		"a local disk": {nil, func(c *cluster, node string) client.Object {
			return c.jobWithoutRetries("job", 2, 1, movable(), onDisk(c, v1.LabelHostname, node))
		}, "Preempted"},
		"a disk that another pod has mounted": {nil, func(c *cluster, _ string) client.Object {
			mounts := onDisk(c, "zone", "a")
			c.create(c.pod("viewer", 0, mounts))
			c.waitRunning("viewer", 1)
			return c.jobWithoutRetries("job", 2, 1, movable(), mounts)
		}, "Preempted"},
	} {
		t.Run(name, func(t *testing.T) {
			c, options := newCluster(t), append(tc.nodes, nodeLabel("zone", "a"))
			c.create(tc.job(c, c.addBareNode("hgx-h100", options...)))
			c.waitRunning("job", 2)
			to := c.addBareNode("hgx-h100", options...)
			c.create(c.pod("fixed", 1, selecting(v1.LabelHostname, to), c.urgent()))
			c.waitRunning("fixed", 1)

			c.create(c.pod("urgent", 8, c.urgent()))

			c.waitBound("urgent", 1)
			c.waitRecord("job", "tells of its stop", func(s *v1alpha1.GangStatus) bool { return strings.Contains(storyOf(s), "Stopped/"+tc.stop) })
			if tc.stop == "Moved" {
				c.waitPods("job", 2, "running on "+to, func(p *v1.Pod) bool { return p.Spec.NodeName == to && p.Status.Phase == v1.PodRunning })
			}
			c.wantNoCountedFailure()
		})
	}
}
