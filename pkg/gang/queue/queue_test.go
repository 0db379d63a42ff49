package queue_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"gangline.dev/gangline/pkg/gang"
	"gangline.dev/gangline/pkg/gang/cluster"
	"gangline.dev/gangline/pkg/quota"
	. "gangline.dev/gangline/test/gangtest"
)

func TestOrderIsPriorityThenShareThenAge(t *testing.T) {
	w := NewWorld(t)
	w.AddNodes(1, "hgx-h100")
	for i := range 4 {
		w.Submit(fmt.Sprint("many", i), 1, 1, By("a"))
	}
	w.Submit("one", 1, 1, By("b"))
	w.Submit("hungry", 1, 1, By("c"), CPUs(32))
	w.Submit("hungry-too", 1, 1, By("c"))
	w.Submit("urgent", 1, 1, By("d"), Priority(1))
	const want = "urgent many0 one hungry many1 many2 many3 hungry-too"

	var line []string
	for _, g := range w.Queue.Line() {
		line = append(line, g.Key)
	}
	if got := strings.Join(line, " "); got != want {
		t.Errorf("the line is %s, want %s", got, want)
	}
	w.Expect(want)
}

func TestResumingGangGoesFirst(t *testing.T) {
	w := NewWorld(t)
	w.AddNodes(1, "hgx-h100")
	w.Occupy("half", "n0", Span(0, 3))
	w.Submit("urgent", 1, 4, Priority(1), NeverPreempts)
	w.Submit("half", 1, 4, func(g *gang.Gang) { g.Resuming, g.Waiting()[0].ID = true, "half/1" })
	w.Expect("half")
}

func TestOverQuotaBlocksNobody(t *testing.T) {
	w := NewWorld(t)
	w.AddNodes(1, "hgx-h100")
	w.Cluster.Ledger().SetQuotas([]quota.Quota{{Name: "q", Users: []string{"a"}, PerUser: GPULimit(2)}})
	w.Submit("over", 1, 8, By("a"))
	w.Pass(time.Hour)
	w.ExpectCause("over", gang.OverQuota)
	w.Submit("other", 1, 8, By("b"))
	w.Expect("other")
}

func TestPreferredSettlesAfterItsWait(t *testing.T) {
	w := NewWorld(t)
	w.AddNodes(1, "dgx1-v100")
	w.Occupy("busy", "n0", Span(2, 5))
	w.Submit("g", 1, 4)
	until := w.ExpectCause("g", gang.NoLinkedSet).Until
	if waits := until.Sub(Epoch).Round(time.Second); waits != w.Settings.NVLinkWait {
		t.Fatalf("the gang holds out for %v, want %v", waits, w.Settings.NVLinkWait)
	}
	for w.Now.Before(until) {
		w.Now = w.Queue.Due()
		if w.Now.IsZero() {
			t.Fatal("the queue would never wake")
		}
		if d := w.Next(); (d.Plan != nil) != !w.Now.Before(until) {
			t.Fatalf("at %v the plan is %v; the wait ends at %v", w.Now, d.Plan, until)
		}
	}
}

func TestTimeWithNothingToTurnDownIsNoWaitForNVLink(t *testing.T) {
	w := NewWorld(t)
	w.Settings.ReserveAfter = 24 * time.Hour
	w.NewQueue()
	w.AddNodes(1, "dgx1-v100")
	w.Occupy("middle", "n0", Span(2, 5))
	w.Occupy("ends", "n0", Span(0, 1)|Span(6, 7))
	w.Submit("first", 1, 4)
	w.Submit("second", 1, 4)
	w.ExpectCause("first", gang.TooFewGPUs)
	w.Pass(time.Hour)
	w.Expect("")

	w.Finish("ends")
	until := w.Now.Add(10*time.Minute + time.Second)
	if got := w.ExpectCause("second", gang.NoLinkedSet).Until; !got.Equal(until) {
		t.Errorf("the gang holds out until %v, want %v", got, until)
	}
	w.Pass(9 * time.Minute)
	w.Expect("")
	w.Pass(time.Minute)
	w.Expect("first")
	w.Finish("first")
	w.Expect("second")
}

func TestStreamOfSmallJobsDoesNotStarveALargeGang(t *testing.T) {
	w := NewWorld(t)
	w.AddNodes(2, "hgx-h100")
	w.Submit("impossible", 3, 8)
	var running []string
	for i := range 100 {
		if i == 16 {
			w.Submit("large", 2, 8, By("b"))
		}
		if i >= 16 && len(running) > 0 {
			w.Finish(running[0])
			running = running[1:]
		}
		w.Submit(fmt.Sprint("small", i), 1, 1)
		w.Pass(time.Minute)
		running = append(running, strings.Fields(w.Run())...)
		if slices.Contains(running, "large") {
			if r := w.Reasons["impossible"]; r.Cause != gang.NeverFits || r.Hold != nil || i > 16+5+16 {
				t.Errorf("after %d minutes the impossible gang has %+v", i, r)
			}
			return
		}
	}
	t.Fatal("the large gang never started")
}

func TestReservationTakesWhatEndsSoonestAndIsBackfilled(t *testing.T) {
	w := NewWorld(t)
	w.AddNodes(3, "hgx-h100")
	w.Occupy("long", "n0", Span(0, 7), Runtime(9*time.Hour))
	w.Occupy("short", "n1", Span(0, 3), Runtime(time.Hour))
	w.Occupy("unknown", "n2", Span(0, 7))
	w.Submit("large", 1, 8)
	if r := w.ExpectCause("large", gang.TooFewGPUs); r.Hold != nil {
		t.Fatalf("it reserved %+v at once", r.Hold)
	}
	w.Pass(5 * time.Minute)
	w.Run()
	if c := w.ExpectCause("large", gang.TooFewGPUs).Hold; c == nil || !slices.Equal(c.Nodes, []string{"n1"}) || !c.Start.Equal(Epoch.Add(time.Hour)) {
		t.Fatalf("it reserved %+v, want n1 in an hour", c)
	}

	w.Submit("open-ended", 1, 1, By("b"))
	w.Submit("too-long", 1, 1, By("b"), Runtime(time.Hour))
	w.Submit("in-time", 1, 1, By("b"), Runtime(30*time.Minute))
	w.Expect("in-time")
	w.ExpectCause("open-ended", gang.Reserved)
	w.ExpectCause("too-long", gang.Reserved)

	w.Finish("short")
	w.Pass(25 * time.Minute)
	w.Expect("")
	w.Pass(10 * time.Minute)
	w.Expect("-in-time")
	w.Drain()
	w.Expect("large")
}

func TestReservationKeepsLinkedGPUsAndLeavesTheRest(t *testing.T) {
	w := NewWorld(t)
	w.AddNodes(1, "dgx1-v100")
	w.Occupy("left", "n0", Span(2, 3), Runtime(time.Hour))
	w.Occupy("right", "n0", Span(4, 5), Runtime(2*time.Hour))
	w.Submit("quad", 1, 4, NVLink(gang.Required))
	w.Pass(time.Hour / 2)
	w.Expect("")
	w.Submit("two", 2, 1)
	w.Submit("third", 1, 1)
	w.Expect("two")
	w.Finish("left")
	w.Expect("quad")
	if got := w.Where("quad"); got != "n0:0-3" {
		t.Errorf("it runs on %s", got)
	}
}

func TestReservationYieldsToHigherPriority(t *testing.T) {
	w := NewWorld(t)
	w.AddNodes(1, "hgx-h100")
	w.Occupy("busy", "n0", Span(0, 3))
	w.Submit("large", 1, 8)
	w.Pass(time.Hour)
	w.Expect("")
	w.Submit("urgent", 1, 2, Priority(1))
	w.Expect("urgent")
}

func TestExtrasGrowInTurnsAndLast(t *testing.T) {
	w := NewWorld(t)
	w.AddNodes(1, "hgx-h100")
	w.Submit("a", 8, 1, Minimum(1))
	w.Submit("b", 4, 1, Minimum(1))
	w.Submit("c", 1, 2)
	w.Expect("a b c a a b a")
}

func TestReservationDoesNotWaitForAStuckPod(t *testing.T) {
	w := NewWorld(t)
	w.AddNodes(2, "hgx-h100")
	w.Occupy("stuck", "n0", Span(0, 0))
	w.Cluster.Put(cluster.Occupant{Place: w.Cluster.Roster.Get("stuck/0").Place, Leaving: true, Until: w.Now})
	w.Fill("n1", 2)
	w.Submit("large", 1, 8)
	w.Pass(time.Hour)
	if c := w.ExpectCause("large", gang.TooFewGPUs).Hold; c == nil || !slices.Equal(c.Nodes, []string{"n1"}) {
		t.Errorf("it reserved %+v, want n1", c)
	}
}

func TestReservationLapsesBehindAJobThatNeverEnds(t *testing.T) {
	w := NewWorld(t)
	w.Settings.ReserveFor = time.Hour
	w.NewQueue()
	w.AddNodes(1, "hgx-h100")
	w.Occupy("server", "n0", Span(0, 0))
	w.Submit("large", 1, 8)
	w.Pass(5 * time.Minute)
	for _, lasts := range []time.Duration{time.Hour, 2 * time.Hour} {
		w.Expect("")
		w.Submit("small", 1, 1)
		w.Pass(lasts - time.Minute)
		w.ExpectCause("small", gang.Reserved)
		w.Pass(time.Minute)
		w.Expect("small")
		w.Finish("small")
		w.Pass(lasts)
	}
}

func TestAReplacementMovesThoughItsQuotaWasLowered(t *testing.T) {
	for gpus, want := range map[int]string{4: "g", 8: ""} {
		w := NewWorld(t)
		w.AddNodes(2, "hgx-h100")
		w.Occupy("g", "n0", Span(0, 3))
		w.Cluster.Ledger().SetQuotas([]quota.Quota{{Name: "q", Users: []string{"user"}, PerUser: GPULimit(1)}})
		w.Tainted["n0"] = true

		g := w.Gang("g", 1, gpus)
		g.Waiting()[0].ID, g.Waiting()[0].Replaces = "g/again", "g/0"
		w.Queue.Set(g)
		w.Expect(want)
	}
}

func TestALateMemberWithoutGPUsIsExemptFromNVLink(t *testing.T) {
	w := NewWorld(t)
	w.AddNodes(2, "hgx-h100")
	w.Occupy("g", "n0", Span(0, 7), CPUs(NodeCPUs))

	g := w.Gang("g", 1, 0, CPUs(1), Within(gang.WithinNVLink))
	g.Waiting()[0].ID = "g/launcher"
	w.Queue.Set(g)
	w.Expect("g")
}

func TestAReplacementPreemptsThoughItsQuotaWasLowered(t *testing.T) {
	w := NewWorld(t)
	w.AddNodes(2, "hgx-h100")
	w.Occupy("g", "n0", Span(0, 7), Priority(5))
	w.Occupy("low", "n1", Span(0, 7), By("other"))
	w.Cluster.Ledger().SetQuotas([]quota.Quota{{Name: "q", Users: []string{"user"}, PerUser: GPULimit(1)}})
	w.Tainted["n0"] = true

	g := w.Gang("g", 1, 8, Priority(5))
	g.Waiting()[0].ID, g.Waiting()[0].Replaces = "g/again", "g/0"
	w.Queue.Set(g)
	w.Expect("-low")
	w.Drain()
	w.Expect("g")
}

// handOver gives a waiting gang to a new queue, as a change of leader does.
func handOver(t *testing.T, w *World, g *gang.Gang) {
	wait, queued := w.Queue.Wait(g.Key)
	if !queued {
		t.Fatalf("%s is not in the queue", g.Key)
	}
	w.Queue.Delete(g.Key)
	w.NewQueue()
	g.Wait = wait
	w.Queue.Set(g)
}

func TestANewQueueGoesOnWithAnNVLinkWait(t *testing.T) {
	w := NewWorld(t)
	w.AddNodes(1, "dgx1-v100")
	w.Occupy("middle", "n0", Span(2, 5))
	w.Occupy("ends", "n0", Span(0, 1)|Span(6, 7))
	g := w.Gang("g", 1, 4)
	w.Queue.Set(g)
	w.Expect("")
	w.Pass(time.Hour)
	w.Finish("ends")
	w.Expect("")

	w.Pass(9 * time.Minute)
	handOver(t, w, g)
	w.ExpectCause("g", gang.NoLinkedSet)
	w.Pass(time.Minute)
	w.Expect("g")
}

func TestANewQueueGoesOnWithARest(t *testing.T) {
	w := NewWorld(t)
	w.Settings.ReserveFor = time.Hour
	w.NewQueue()
	w.AddNodes(1, "hgx-h100")
	w.Occupy("server", "n0", Span(0, 0))
	large := w.Gang("large", 1, 8)
	w.Queue.Set(large)
	for range 2 {
		w.Pass(time.Hour)
		w.Expect("")
	}

	handOver(t, w, large)
	w.Submit("small", 1, 1)
	w.Expect("small")
	w.Pass(time.Hour)
	w.Submit("later", 1, 1)
	w.ExpectCause("later", gang.Reserved)
}

func TestEachGroupHasItsOwnExtras(t *testing.T) {
	w := NewWorld(t)
	w.AddNodes(1, "hgx-h100")
	w.Submit("g", 2, 2, Minimum(1), And(w.Gang("", 2, 2, Minimum(1))))
	w.Expect("g")
	w.Submit("other", 2, 2)
	w.Expect("-g/1 -g/3")
}

func TestAGangOfGroupsEvictsForAllOfThem(t *testing.T) {
	w := NewWorld(t, "rack")
	w.AddNodes(2, "hgx-h100", InDomains("a"))
	w.AddNodes(2, "hgx-h100", InDomains("b"))
	w.Fill("n0", 8, Priority(9))
	w.Occupy("n1-0", "n1", Span(0, 3))
	w.Occupy("n1-4", "n1", Span(4, 7), Priority(1))
	w.Fill("n2", 8)
	w.Fill("n3", 8)
	w.Submit("g", 1, 4, Priority(5), And(w.Gang("", 2, 8, Within("rack"))))
	w.Expect("-n1-0 -n2-0 -n3-0")
	w.ExpectCause("g", gang.Preempting)
	w.Drain()
	w.Expect("g")
	if got := w.Where("g"); got != "n2:0-7 n3:0-7 n1:0-3" {
		t.Errorf("it runs on %s", got)
	}
}
