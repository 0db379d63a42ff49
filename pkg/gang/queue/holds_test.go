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

// stream is jobs of one GPU, of which some always wait.
type stream struct {
	w       *World
	options []Option
	running []string
}

// fill starts so many.
func (s *stream) fill(jobs int) {
	for range jobs {
		s.w.Submit(fmt.Sprint("small", s.w.Made), 1, 1, s.options...)
	}
	s.running = append(s.running, strings.Fields(s.w.Run())...)
}

// expectStart ends the oldest job and submits another each minute, and fails unless a gang starts in time.
func (s *stream) expectStart(t *testing.T, key string, minutes int) {
	t.Helper()
	for range minutes {
		if len(s.running) > 0 {
			s.w.Finish(s.running[0])
			s.running = s.running[1:]
		}
		s.w.Pass(time.Minute)
		s.fill(1)
		if slices.Contains(s.running, key) {
			return
		}
	}
	t.Fatalf("%s has not started after %d minutes: %+v", key, minutes, s.w.Reasons[key])
}

func reservedBy(t *testing.T, w *World, key string) *gang.HoldSummary {
	t.Helper()
	w.Expect("")
	r := w.Reasons[key]
	if r.Hold == nil || r.Hold.Gang != key {
		t.Fatalf("%s has reserved nothing: %+v", key, r)
	}
	return r.Hold
}

func expectReserved(t *testing.T, w *World, key string, nodes ...string) {
	t.Helper()
	if got := reservedBy(t, w, key).Nodes; !slices.Equal(got, nodes) {
		t.Fatalf("%s has reserved %v, want %v", key, got, nodes)
	}
}

func newWorldThatReservesFor(t *testing.T, d time.Duration) *World {
	w := NewWorld(t)
	w.Settings.ReserveFor = d
	w.NewQueue()
	return w
}

func TestReservationsInOtherPoolsKeepNoGangFromReserving(t *testing.T) {
	const pools = 20
	w := NewWorld(t)
	w.AddNodes(2*pools+2, "hgx-h100")
	for i := range pools {
		nodes := []string{fmt.Sprint("n", 2*i+2), fmt.Sprint("n", 2*i+3)}
		w.Fill(nodes[0], 8)
		w.Fill(nodes[1], 8)
		w.Submit(fmt.Sprint("first", i), 2, 8, On(nodes...))
	}
	small := &stream{w: w, options: []Option{On("n0", "n1")}}
	small.fill(16)
	w.Submit("large", 2, 8, On("n0", "n1"))

	small.expectStart(t, "large", 5+16+2)

	for i := range pools {
		reservedBy(t, w, fmt.Sprint("first", i))
	}
}

func TestAnyNumberOfGangsReserveDifferentGPUs(t *testing.T) {
	const gangs = 12
	w := NewWorld(t)
	w.AddNodes(gangs, "hgx-h100")
	for i := range gangs {
		w.Occupy(fmt.Sprint("busy", i), fmt.Sprint("n", i), Span(0, 0))
		w.Submit(fmt.Sprint("large", i), 1, 8)
	}
	w.Pass(time.Hour)
	w.Expect("")
	nodes := map[string]bool{}
	for i := range gangs {
		nodes[reservedBy(t, w, fmt.Sprint("large", i)).Nodes[0]] = true
	}
	if len(nodes) != gangs {
		t.Errorf("they have reserved only %v", nodes)
	}
	w.Submit("small", 1, 1)
	w.ExpectCause("small", gang.Reserved)
}

func TestABacklogDoesNotReserveTheClusterFromAnotherUser(t *testing.T) {
	w := NewWorld(t)
	w.AddNodes(4, "hgx-h100")
	backlog := &stream{w: w, options: []Option{By("a")}}
	backlog.fill(1000)
	for range 10 {
		w.Pass(time.Hour)
		w.Expect("")
	}
	w.Submit("newcomer", 1, 1, By("b"))
	backlog.expectStart(t, "newcomer", 5+2)
}

func TestSmallReservationsDoNotStarveAGangThatNeedsAllGPUs(t *testing.T) {
	w := NewWorld(t)
	w.AddNodes(3, "hgx-h100")
	w.Tainted["n0"] = true
	small := &stream{w: w}
	small.fill(100)
	w.Pass(time.Hour)
	w.Expect("")
	// Its owner's CPUs put it behind all the small jobs.
	w.Occupy("server", "n0", Span(1, 1), By("b"), CPUs(3*NodeCPUs))
	w.Submit("whole", 2, 8, By("b"))
	small.expectStart(t, "whole", 5+16+8)
}

func TestAGangReservesTheQuotaThatSmallJobsWouldTake(t *testing.T) {
	team := []string{"a", "b"}
	for name, tc := range map[string]struct {
		quota quota.Quota
		owner string
	}{
		"a team's total":                   {quota.Quota{Users: team, Total: GPULimit(8)}, "b"},
		"the user's own limit":             {quota.Quota{Users: team, PerUser: GPULimit(8)}, "a"},
		"the user's limit and a guarantee": {quota.Quota{Users: team, PerUser: GPULimit(8), Guaranteed: Guarantee(4)}, "a"},
		"the user's limit on a model":      {quota.Quota{Users: team, Models: map[string]int64{"H100": 8 * Milli}}, "a"},
	} {
		t.Run(name, func(t *testing.T) {
			w := NewWorld(t)
			w.AddNodes(3, "hgx-h100")
			w.Cluster.Ledger().SetQuotas([]quota.Quota{tc.quota})
			small := &stream{w: w, options: []Option{By("a")}}
			small.fill(8)
			w.Submit("large", 1, 8, By(tc.owner))
			small.expectStart(t, "large", 5+8+2)
		})
	}
}

func TestReservedQuotaKeepsNoGPUsAndIsBackfilled(t *testing.T) {
	w := NewWorld(t)
	w.AddNodes(2, "hgx-h100")
	w.Cluster.Ledger().SetQuotas([]quota.Quota{{Name: "team", Users: []string{"a", "b"}, Total: GPULimit(8)}})
	w.Occupy("running", "n0", Span(0, 1), By("a"), Runtime(time.Hour))
	w.Submit("large", 1, 8, By("b"))
	w.Pass(5 * time.Minute)
	if h := reservedBy(t, w, "large"); len(h.Nodes) > 0 || !h.Start.Equal(Epoch.Add(time.Hour)) {
		t.Fatalf("it has reserved %+v, want only quota, in an hour", h)
	}

	w.Submit("open-ended", 1, 1, By("a"))
	if r := w.ExpectCause("open-ended", gang.OverQuota).Quota; r.Reserved != 8*Milli || r.Used-r.Reserved != 2*Milli || r.Never {
		t.Errorf("the small job is refused with %+v", r)
	}
	w.Submit("in-time", 1, 1, By("a"), Runtime(time.Minute))
	w.Expect("in-time")
	w.Submit("urgent", 1, 1, By("a"), Priority(1))
	w.Expect("urgent")
	w.Submit("outsider", 1, 8, By("c"))
	w.Expect("outsider")

	// Once the quota is free, the gang keeps it while it waits for GPUs.
	w.Occupy("other", "n0", Span(7, 7), By("c"))
	w.Finish("running", "in-time", "urgent")
	if h := reservedBy(t, w, "large"); len(h.Nodes) != 1 {
		t.Fatalf("it has reserved %+v, want a node", h)
	}
	w.ExpectCause("open-ended", gang.OverQuota)
	w.Finish("other")
	w.Expect("large")
}

func TestAGangAtItsOwnLimitKeepsNothingFromItsTeam(t *testing.T) {
	w := NewWorld(t)
	w.AddNodes(2, "hgx-h100")
	w.Cluster.Ledger().SetQuotas([]quota.Quota{{Name: "team", Users: []string{"a", "b"}, PerUser: GPULimit(8), Total: GPULimit(12)}})
	w.Occupy("server", "n0", Span(0, 0), By("a"))
	w.Submit("large", 1, 8, By("a"))
	w.Pass(time.Hour)
	reservedBy(t, w, "large")
	w.Submit("teammate", 1, 8, By("b"))
	w.Expect("teammate")
}

func TestTwoReservationsOfOneTotalDoNotBlockEachOther(t *testing.T) {
	w := NewWorld(t)
	w.AddNodes(4, "hgx-h100")
	w.Cluster.Ledger().SetQuotas([]quota.Quota{{Name: "team", Default: true, Total: GPULimit(16)}})
	w.Fill("n0", 4)
	w.Fill("n1", 8)
	w.Submit("first", 1, 4, By("a"))
	w.Submit("second", 1, 8, By("b"))
	w.Pass(time.Hour)
	reservedBy(t, w, "first")
	reservedBy(t, w, "second")
	w.Finish("n0-0")
	w.Expect("first")
	w.Finish("n1-0")
	w.Expect("second")
}

func TestADistantReservationKeepsNothingIdleUntilItIsNear(t *testing.T) {
	w := newWorldThatReservesFor(t, 12*time.Hour)
	w.AddNodes(16, "hgx-h100")
	w.Occupy("notebook", "n0", Span(0, 0), Runtime(720*time.Hour))
	w.Submit("whole", 16, 8)
	w.Pass(5 * time.Minute)
	from := Epoch.Add(708 * time.Hour)
	if h := reservedBy(t, w, "whole"); !h.From.Equal(from) || !h.Start.Equal(Epoch.Add(720*time.Hour)) {
		t.Fatalf("it has reserved %+v", h)
	}
	w.Submit("others", 127, 1)
	w.Expect("others")
	w.Pass(time.Hour)
	w.Finish("others")
	w.Expect("")

	// Nothing but its own timer tells the queue that the time has come.
	for w.Now.Before(from) {
		w.Now = w.Queue.Due()
		if w.Now.IsZero() || w.Now.After(from) {
			t.Fatalf("the queue sleeps until %v", w.Now)
		}
		w.Next()
	}
	w.Submit("late", 1, 1)
	w.ExpectCause("late", gang.Reserved)
	w.Finish("notebook")
	w.Expect("whole")
}

func TestLongJobsDoNotPutADistantReservationOffForEver(t *testing.T) {
	const runtime = 48 * time.Hour
	w := newWorldThatReservesFor(t, 12*time.Hour)
	w.AddNodes(1, "hgx-h100")
	w.Occupy("0", "n0", Span(0, 0), Runtime(runtime))
	w.Submit("whole", 1, 8)
	// A job of two days is submitted every six hours.
	for i := 1; i < 40; i++ {
		w.Pass(6*time.Hour - time.Second)
		w.Finish(fmt.Sprint(i - 8))
		w.Submit(fmt.Sprint(i), 1, 1, Runtime(runtime))
		if strings.Contains(w.Run(), "whole") {
			return
		}
	}
	t.Fatal("the gang has not started after ten days")
}

func TestGangsBehindAJobThatNeverEndsDoNotKeepGPUsIdleInTurns(t *testing.T) {
	w := newWorldThatReservesFor(t, time.Hour)
	w.AddNodes(1, "hgx-h100")
	w.Occupy("server", "n0", Span(0, 0))
	w.Submit("first", 1, 8)
	w.Submit("second", 1, 8)
	w.Pass(5 * time.Minute)
	reservedBy(t, w, "first")
	w.Pass(time.Hour)
	w.Expect("")

	w.Pass(time.Minute)
	w.Submit("small", 1, 1)
	w.Expect("small")
}

func TestGangsThatPassAReservationDoNotKeepItFromLapsing(t *testing.T) {
	w := newWorldThatReservesFor(t, time.Hour)
	w.AddNodes(1, "hgx-h100")
	w.Occupy("server", "n0", Span(0, 0))
	w.Submit("large", 1, 8)
	w.Pass(5 * time.Minute)
	reservedBy(t, w, "large")
	for i := range 6 {
		w.Finish(fmt.Sprint(i - 1))
		w.Submit(fmt.Sprint(i), 1, 1, Priority(1))
		w.Expect(fmt.Sprint(i))
		w.Pass(10 * time.Minute)
		w.Expect("")
	}
	w.Submit("small", 1, 1)
	w.Expect("small")
}

func TestAGangThatPrefersLinksReservesWithoutThemAfterALapse(t *testing.T) {
	w := newWorldThatReservesFor(t, time.Hour)
	w.AddNodes(1, "hgx-h100")
	w.AddNodes(1, "bridged-pairs")
	w.Occupy("server", "n0", Span(0, 0))
	w.Submit("large", 1, 8)
	w.Fill("n1", 8)
	w.Pass(5 * time.Minute)
	expectReserved(t, w, "large", "n0")
	w.Pass(time.Hour)
	w.Expect("")

	w.Pass(time.Hour)
	w.Finish("n1-0")
	w.Fill("n1", 8)
	expectReserved(t, w, "large", "n1")
}

func TestAReservationTakesTheRoomThatIsExpectedSoonest(t *testing.T) {
	for name, tc := range map[string]struct {
		long, short []Option
		// longAge is how much earlier the long run started.
		longAge time.Duration
	}{
		"all have stated their ends":     {[]Option{Runtime(72 * time.Hour)}, []Option{Runtime(time.Hour)}, 0},
		"only the long run has":          {[]Option{Runtime(72 * time.Hour)}, nil, 0},
		"only its age shows that it is":  {nil, nil, 72 * time.Hour},
		"it ends within reserveFor, too": {[]Option{Runtime(10 * time.Hour)}, nil, 0},
	} {
		for _, gpus := range []int{1, 8} {
			t.Run(fmt.Sprint(name, "/", gpus), func(t *testing.T) {
				w := newWorldThatReservesFor(t, 12*time.Hour)
				w.AddNodes(2, "hgx-h100")
				w.Fill("n0", 8, tc.long...)
				w.Pass(tc.longAge)
				w.Fill("n1", 1, tc.short...)
				w.Submit("g", 1, gpus)
				w.Pass(5 * time.Minute)
				expectReserved(t, w, "g", "n1")
			})
		}
	}
}

func TestAHigherPriorityTakesTheRoomOfAnEviction(t *testing.T) {
	for name, quotas := range map[string][]quota.Quota{
		"without a quota":        nil,
		"and the quota for that": {{Name: "q", Users: []string{"user"}, PerUser: GPULimit(8)}},
	} {
		t.Run(name, func(t *testing.T) {
			w := NewWorld(t)
			w.AddNodes(2, "hgx-h100")
			w.Cluster.Ledger().SetQuotas(quotas)
			w.Occupy("low", "n0", Span(0, 7), By("other"))
			w.Occupy("bystander", "n1", Span(0, 7), By("other"), Priority(7))
			w.Submit("five", 1, 8, Priority(5))
			w.Expect("-low")

			w.Submit("ten", 1, 8, Priority(10))
			w.Expect("")
			w.ExpectCause("ten", gang.Preempting)
			if r := w.Reasons["five"]; r.Cause == gang.Preempting {
				t.Errorf("the lower priority still counts on the room: %+v", r.Hold)
			}
			w.Drain()
			w.Expect("ten")
		})
	}
}

// keep keeps a place for a member of a gang, and returns the ID of its placeholder.
func keep(w *World, key, node string, priority int32) string {
	m := w.Gang(key, 1, 8).Waiting()[0]
	m.ID = "kept"
	place := gang.Place{Member: m, Node: node, UUIDs: w.Cluster.Nodes.Get(node).UUIDs}
	w.Cluster.Keep(key, []gang.Hold{{Kind: gang.Kept, Priority: priority, Places: []gang.Place{place}}})
	return m.ID
}

func TestAHigherPriorityTakesAKeptPlaceAndEvictsNobody(t *testing.T) {
	for _, survivor := range []string{"g", "another gang"} {
		w := NewWorld(t)
		w.AddNodes(2, "hgx-h100")
		w.Occupy(survivor, "n0", Span(0, 7), Priority(5))
		keep(w, "g", "n1", 5)
		w.Submit("equal", 1, 8, Priority(5))
		w.Submit("polite", 1, 8, Priority(6), NeverPreempts)
		w.Expect("")
		w.Submit("higher", 1, 8, Priority(7))
		w.Expect("-kept")
		w.Drain()
		w.Expect("higher")
	}
}

func TestKeptPlacesDoNotOverrun(t *testing.T) {
	w := NewWorld(t)
	w.AddNodes(1, "hgx-h100")
	keep(w, "g", "n0", 0)
	w.Cluster.SetTerms("g", gang.Terms{Started: w.Now, Ends: w.Now.Add(time.Minute)})
	w.Submit("equal", 1, 8)
	w.Pass(time.Hour)
	w.Expect("")
}

func TestARestartedGangReservesBesideItsKeptPlaces(t *testing.T) {
	w := NewWorld(t)
	w.AddNodes(2, "hgx-h100")
	kept := keep(w, "g", "n0", 0)
	small := &stream{w: w}
	small.fill(8)
	w.Submit("earlier", 1, 8)
	w.Pass(time.Hour)
	expectReserved(t, w, "earlier", "n1")

	g := w.Gang("g", 2, 8)
	g.Resuming, g.Waiting()[0].Replaces = true, kept
	w.Queue.Set(g)
	expectReserved(t, w, "g", "n0", "n1")
	small.expectStart(t, "g", 8)
}

func TestPodsOfOtherSchedulersAreVictimsByPriority(t *testing.T) {
	setLeaving := func(w *World, id string) {
		o := *w.Cluster.Roster.Get(id)
		o.Leaving = true
		w.Cluster.Put(o)
	}
	for name, tc := range map[string]struct {
		given func(w *World)
		want  string
	}{
		"a lower one goes": {func(w *World) {
			w.OccupyForeign("pod", "n0", Span(0, 7), Priority(1))
			w.Fill("n1", 8, Priority(2))
		}, "-pod"},
		"after a gang that is lower still": {func(w *World) {
			w.OccupyForeign("pod", "n0", Span(0, 7), Priority(2))
			w.Fill("n1", 8, Priority(1))
		}, "-n1-0"},
		"each by itself": {func(w *World) {
			w.OccupyForeign("pod", "n0", Span(0, 3))
			w.OccupyForeign("other", "n1", Span(0, 7))
		}, "-pod"},
		"an equal one stays": {func(w *World) {
			w.OccupyForeign("pod", "n0", Span(0, 7), Priority(5))
			w.Fill("n1", 8, Priority(5))
		}, ""},
		"and one without terms": {func(w *World) {
			w.OccupyForeign("pod", "n0", Span(0, 7))
			w.Cluster.Put(cluster.Occupant{Place: w.Cluster.Roster.Get("pod").Place})
			w.Fill("n1", 8, Priority(5))
		}, ""},
		"and one that a disruption budget guards": {func(w *World) {
			w.OccupyForeign("pod", "n0", Span(0, 7))
			w.Guarded[""] = gang.DisruptionBudget{Name: "pdb"}
			w.Fill("n1", 8, Priority(2))
		}, "-n1-0"},
		"one that is terminating is waited for": {func(w *World) {
			w.OccupyForeign("pod", "n0", Span(0, 7), Priority(9))
			setLeaving(w, "pod")
			w.Fill("n1", 8)
		}, ""},
	} {
		t.Run(name, func(t *testing.T) {
			w := NewWorld(t)
			w.AddNodes(2, "hgx-h100")
			tc.given(w)
			w.Submit("g", 1, 8, Priority(5))
			w.Expect(tc.want)
			if w.Cluster.Roster.AnyLeaving() {
				w.Drain()
				w.Expect("g")
			}
		})
	}
}

func TestAPodOfAnotherSchedulerThatTakesHeldRoomIsEvictedToo(t *testing.T) {
	w := NewWorld(t)
	w.AddNodes(2, "hgx-h100")
	w.Fill("n0", 8)
	w.Fill("n1", 8)
	w.Submit("urgent", 2, 8, Priority(5))
	w.Expect("-n0-0 -n1-0")
	w.Finish("n0-0")
	w.OccupyForeign("pod", "n0", Span(0, 7))
	w.Expect("-pod")
	w.Drain()
	w.Expect("urgent")
}

func TestAGangStartsInPartOnlyIfAnotherSchedulerKeepsTakingItsRoom(t *testing.T) {
	w := NewWorld(t)
	w.AddNodes(2, "hgx-h100")
	w.OccupyForeign("first", "n0", Span(0, 7))
	w.Submit("urgent", 2, 8, Priority(5))
	w.Expect("-first")
	w.OccupyForeign("second", "n1", Span(0, 7))
	w.Expect("-second")
	w.RemoveMember("first")
	w.Expect("")
	w.OccupyForeign("third", "n0", Span(0, 7))
	w.Expect("-third")

	w.RemoveMember("second")
	if plan := w.Next().Plan; plan == nil || len(plan.Assignments) != 1 || plan.Assignments[0].Node != "n1" || plan.Gang.Need() != 2 {
		t.Fatalf("the plan is %+v, want one of two members on n1", plan)
	}
}

func TestASlowAttemptKeepsNoOtherGangFromGrowing(t *testing.T) {
	w := NewWorld(t)
	w.AddNodes(1, "hgx-h100")
	w.Submit("slow", 3, 1, Minimum(1))
	w.Submit("other", 3, 1, Minimum(1))
	// Unlike the world's Next, this does not put the rest of the gang back in line.
	if plan := w.Queue.Next(w.Now, w).Plan; plan.Gang.Key != "slow" || len(plan.Assignments) != 1 {
		t.Fatalf("the first plan is %+v", plan)
	}
	w.Submit("impossible", 1, 16)
	w.Expect("other")

	for w.Next().Plan == nil {
		w.Now = w.Queue.Due()
		if w.Now.IsZero() || w.Now.Sub(Epoch) > 10*time.Second {
			t.Fatalf("the other gang has not grown, and the queue sleeps until %v", w.Now)
		}
	}
	if got := w.Cluster.Roster.Staying("other"); got != 3 {
		t.Errorf("the other gang has grown to %d", got)
	}
}
