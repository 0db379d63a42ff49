package e2e

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	v1 "k8s.io/api/core/v1"

	"gangline.dev/gangline/internal/cli/view"
	"gangline.dev/gangline/pkg/apis/v1alpha1"
	"gangline.dev/gangline/test/sandbox/control"
)

func maxRuntime(d string) podOption { return annotated(v1alpha1.AnnotationMaxRuntime, d) }

func (c *cluster) waitQueue(what string, check func(*v1alpha1.GangQueueStatus) error) {
	c.t.Helper()
	c.eventually("the GangQueue shows "+what, func() error {
		s, err := view.Read(c.ctx, c.client, view.Queue)
		if err == nil {
			err = s.Join(c.ctx, c.client, view.Reach{})
		}
		if err != nil {
			return err
		}
		return check(&s.Queue)
	})
}

func (c *cluster) waitLine(want string) {
	c.t.Helper()
	c.waitQueue("the line", func(q *v1alpha1.GangQueueStatus) error {
		var line []string
		for _, w := range q.Waiting {
			line = append(line, fmt.Sprintf("%d:%s", w.Position, w.Name))
		}
		if got := strings.Join(line, " "); got != want {
			return fmt.Errorf("it is %s, want %s", got, want)
		}
		return nil
	})
}

func TestLineGoesByPriorityShareAndAgeWithoutRewritingPods(t *testing.T) {
	c := newCluster(t)
	a, b := c.person("a"), c.person("b")
	c.addBareNode("hgx-h100")
	a.create(c.pod("held", 4), c.pod("first", 4))
	c.waitBound("", 2)
	a.create(c.pod("a1", 4), c.pod("a2", 4), c.pod("incomplete", 1, inPodGroup("absent")))
	c.waitReason("a2", "Waiting for GPUs")
	b.create(c.pod("b1", 4))
	a.create(c.pod("urgent", 4, c.withPriority(10, v1.PreemptNever)))
	c.waitLine("1:urgent 2:b1 3:a1 4:a2 0:absent")
	before := c.getPod("a2").ResourceVersion

	c.finish(v1.PodSucceeded, c.getPod("first"))
	c.finish(v1.PodSucceeded, c.waitBound("urgent", 1)...)

	c.waitBound("b1", 1)
	c.waitLine("1:a1 2:a2 0:absent")
	if c.getPod("a2").ResourceVersion != before {
		t.Errorf("a2 was rewritten as the line moved: %s", reasonOf(c.getPod("a2")))
	}
	c.must(hasParts(b.kubectl("get", "gangqueue"), "WAITING", "gangline"))
}

func TestStreamOfSmallJobsDoesNotStarveALargeGang(t *testing.T) {
	c := newCluster(t)
	c.configure(control.Scheduler, "reserveAfter: 5m", "reserveAfter: 1s")
	c.addBareNodes(2, "hgx-h100")
	c.create(c.gang("impossible", 3, 8)...)
	c.waitReason("impossible", "Does not fit the present nodes")
	small := func(i int) string { return fmt.Sprint("small-", i) }
	for i := range 16 {
		c.create(c.pod(small(i), 1))
	}
	c.waitBound("", 16)
	c.create(c.gang("large", 2, 8)...)
	c.waitReason("large", "It has reserved GPUs on", "its start is not known")

	for i := range 16 {
		c.create(c.pod(small(16+i), 1))
		if i == 8 {
			c.waitReason(small(16+i), "Waiting behind a reservation", c.ns+"/large")
		}
		c.finish(v1.PodSucceeded, c.getPod(small(i)))
	}

	c.waitBound("large", 2)
	if reason := c.waitReason("impossible", "Does not fit the present nodes"); strings.Contains(reason, "reserved") {
		t.Errorf("the impossible gang says: %s", reason)
	}
}

func TestOnlyWorkThatEndsInTimeBackfillsAReservation(t *testing.T) {
	c := newCluster(t)
	c.configure(control.Scheduler, "reserveAfter: 5m", "reserveAfter: 0s")
	node := c.addBareNode("hgx-h100")
	running := c.job("running", 1, 4)
	running.Spec.ActiveDeadlineSeconds = new(int64(3600))
	c.create(running)
	c.waitBound("running", 1)
	c.create(c.pod("large", 8))
	c.waitReason("large", "reserved GPUs on "+node, "should start by")

	c.create(c.pod("open-ended", 1), c.pod("too-long", 1, maxRuntime("2h")), c.pod("in-time", 1, maxRuntime("30m")),
		c.pod("deadline", 1, func(p *v1.Pod) { p.Spec.ActiveDeadlineSeconds = new(int64(600)) }))

	c.waitBound("in-time", 1)
	c.waitBound("deadline", 1)
	c.waitReason("open-ended", "Waiting behind a reservation", "may use that room meanwhile")
	c.waitReason("too-long", "Waiting behind a reservation")
	c.waitQueue("the reservation", func(q *v1alpha1.GangQueueStatus) error {
		if len(q.Waiting) == 0 || q.Waiting[0].Reservation == nil || !slices.Equal(q.Waiting[0].Reservation.Nodes, []string{node}) {
			return errors.New("the first gang has none")
		}
		return nil
	})

	c.create(c.pod("liar", 1, maxRuntime("2s")))
	c.waitBound("liar", 1)
	c.finish(v1.PodSucceeded, slices.Concat(c.podsOf("running"), c.podsOf("in-time"), c.podsOf("deadline"))...)
	c.waitBound("large", 1)
	c.waitEvent("liar", "Preempted for gang "+c.ns+"/large", "has run longer than its gangline.dev/max-runtime")
}

func TestGangsReserveInTwoPoolsAtOnce(t *testing.T) {
	c := newCluster(t)
	c.configure(control.Scheduler, "reserveAfter: 5m", "reserveAfter: 0s")
	c.addBareNode("hgx-h100", nodeLabel("pool", "a"))
	c.addBareNodes(2, "hgx-h100", nodeLabel("pool", "b"))
	inA, inB := selecting("pool", "a"), selecting("pool", "b")
	c.create(c.pod("server", 1, inA), c.pod("early", 1, inB))
	c.waitBound("", 2)
	c.create(c.pod("first", 8, inA))
	c.waitReason("first", "It has reserved GPUs on")

	c.create(c.gang("large", 2, 8, inB)...)

	c.waitReason("large", "It has reserved GPUs on")
	c.create(c.pod("late", 1, inB))
	c.waitReason("late", "Waiting behind a reservation", c.ns+"/large")
	c.waitQueue("both reservations", func(q *v1alpha1.GangQueueStatus) error {
		nodes := map[string]int{}
		for _, w := range q.Waiting {
			if w.Reservation != nil {
				nodes[w.Name] = len(w.Reservation.Nodes)
			}
		}
		if !maps.Equal(nodes, map[string]int{"first": 1, "large": 2}) {
			return fmt.Errorf("the reserved nodes are %v", nodes)
		}
		return nil
	})
	c.finish(v1.PodSucceeded, c.getPod("early"))
	c.waitBound("large", 2)
}

func TestSmallJobsDoNotStarveAGangOfItsTeamsTotal(t *testing.T) {
	c := newCluster(t)
	c.configure(control.Scheduler, "reserveAfter: 5m", "reserveAfter: 0s")
	a, b := c.person("a"), c.person("b")
	c.setQuota("team", "{users: [%s, %s], total: {nvidia.com/gpu: 8}}", a.user(), b.user())
	c.addBareNodes(2, "hgx-h100")
	a.create(c.pod("early", 1))
	c.waitBound("early", 1)

	b.create(c.pod("large", 8))

	c.waitReason("large", "Over quota", "It has reserved the quota that it needs")
	a.create(c.pod("late", 1))
	c.waitReason("late", "together hold 1 of 8 GPUs", "have reserved 8")
	c.eventually("the plugin shows the reservation", func() error { return hasParts(c.gangline("queue"), "has reserved quota") })
	c.create(c.pod("outsider", 8))
	c.finish(v1.PodSucceeded, c.waitBound("outsider", 1)[0], c.getPod("early"))
	c.waitBound("large", 1)
}

func TestAHigherPriorityTakesAKeptPlaceAndEvictsNobody(t *testing.T) {
	c := newCluster(t)
	c.addBareNodes(2, "hgx-h100")
	c.create(c.gang("wide", 2, 8)...)
	lost := c.waitRunning("wide", 2)[1]
	c.finish(v1.PodFailed, lost)
	c.create(c.pod("equal", 8))
	c.waitReason("equal", "Waiting for GPUs")

	c.create(c.pod("urgent", 8, c.urgent()))

	if got := c.waitBound("urgent", 1)[0].Spec.NodeName; got != lost.Spec.NodeName {
		t.Errorf("it runs on %s, and the place was kept on %s", got, lost.Spec.NodeName)
	}
	c.waitEvent("wide", "has taken 1 place")
	c.wantVictims()
}

func TestAPodOfTheDefaultSchedulerDoesNotStopAnUrgentGang(t *testing.T) {
	c := newCluster(t)
	c.addBareNodes(2, "hgx-h100")
	c.create(c.pod("quick", 8, terminateFor(time.Hour)), c.pod("slow", 8, terminateFor(time.Hour)))
	c.waitRunning("", 2)
	c.create(c.gang("urgent", 2, 8, c.urgent())...)
	c.waitReason("urgent", "Waiting for pods to end")
	c.create(c.pod("guest", 8, defaultScheduler()))

	c.finish(v1.PodFailed, c.getPod("quick"))

	c.waitEvent("guest", "Preempted for gang "+c.ns+"/urgent", "higher than that of this pod")
	c.finish(v1.PodFailed, c.getPod("slow"))
	c.waitBound("urgent", 2)
	c.wantVictims("guest", "quick", "slow")
}

func TestPodsThatTheDefaultSchedulerPutsBackDoNotStopAnUrgentGang(t *testing.T) {
	c := newCluster(t)
	c.addBareNodes(2, "hgx-h100")
	guests := c.gpuDeployment("guest", 1, defaultScheduler(), terminateFor(time.Second))
	guests.Spec.Template.Spec.Containers[0].Resources = c.pod("", 8).Spec.Containers[0].Resources
	c.create(guests)
	c.waitRunning("", 1)

	c.create(c.gang("urgent", 2, 8, c.urgent())...)

	c.waitBound("urgent", 2)
}

func TestNobodyIsEvictedForGPUsThatAnotherSchedulersPodIsFreeing(t *testing.T) {
	c := newCluster(t)
	nodes := c.addBareNodes(2, "hgx-h100")
	c.create(c.pod("guest", 8, boundTo(nodes[0]), c.withPriority(200, v1.PreemptNever), terminateFor(time.Hour)))
	guest := c.waitRunning("guest", 1)[0]
	c.create(c.pod("bystander", 8))
	c.waitRunning("bystander", 1)
	c.delete(guest)

	c.create(c.pod("urgent", 8, c.urgent()))

	c.waitReason("urgent", "Waiting for pods to end", nodes[0])
	c.finish(v1.PodFailed, guest)
	c.waitBound("urgent", 1)
	c.wantVictims()
}

func TestDeletedGangQueueComesBack(t *testing.T) {
	c := newCluster(t)
	c.create(c.pod("waiting", 1))
	c.waitReason("waiting")
	c.waitLine("1:waiting")

	c.kubectl("delete", "gangqueue", v1alpha1.GangQueueName)

	c.waitLine("1:waiting")
}
