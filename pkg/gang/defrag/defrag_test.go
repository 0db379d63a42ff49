package defrag_test

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"gangline.dev/gangline/pkg/gang"
	"gangline.dev/gangline/pkg/gang/cluster"
	"gangline.dev/gangline/pkg/gang/defrag"
	"gangline.dev/gangline/pkg/gang/queue"
	"gangline.dev/gangline/pkg/quota"
	"gangline.dev/gangline/pkg/topology"
	. "gangline.dev/gangline/test/gangtest"
)

// world remembers how each of its running gangs would come back.
type world struct {
	*World
	unmarked []*gang.Movable
	effort   time.Duration
}

func newWorld(t testing.TB, nodes int) *world {
	w := &world{World: NewWorld(t), effort: defrag.DefaultEffort}
	w.AddNodes(nodes, "dgx1-v100")
	return w
}

// run starts a gang on each of some sets of GPUs, named after the node and its first GPU.
func (w *world) run(node string, movable bool, sets ...topology.Set) {
	for _, gpus := range sets {
		key := fmt.Sprintf("%s-%d", node, slices.Collect(gpus.All())[0])
		w.Occupy(key, node, gpus)
		again := &gang.Movable{Gang: w.Gang(key, 1, gpus.Len())}
		again.Gang.Waiting()[0].ID += "+"
		if movable {
			w.MakeMovable(again)
		} else {
			w.unmarked = append(w.unmarked, again)
		}
	}
}

// end puts a pod on some GPUs that is about to end.
func (w *world) end(node string, gpus topology.Set) {
	w.OccupyForeign("ending", node, gpus)
	w.Cluster.Put(cluster.Occupant{Place: w.Cluster.Roster.Get("ending").Place, Leaving: true, Until: w.Now.Add(30 * time.Second)})
}

func (w *world) movedAgo(ago time.Duration, keys ...string) {
	for _, key := range keys {
		terms, _ := w.Cluster.Terms.Of(key)
		terms.Movable.Moved = w.Now.Add(-ago)
	}
}

// rules are those of the world. Its gangs ask for no CPUs, so a survey leaves them as they were.
type rules struct{ *World }

func (rules) Know(m *gang.Member) bool { return !m.Entangled }
func (rules) Renew(*gang.Member)       {}

func (w *world) survey() defrag.Result {
	causes := map[string]gang.Cause{}
	for key, r := range w.Reasons {
		causes[key] = r.Cause
	}
	return defrag.Survey(queue.CopyOf(w.Queue), defrag.Input{
		Rules: rules{w.World}, Causes: causes, Unmarked: func() []*gang.Movable { return w.unmarked }, Closed: w.Cordoned,
		Now: w.Now, Effort: w.effort, Stop: func() bool { return false },
	})
}

// told gives an outcome in one line. A gang that is not movable has a question mark.
func told(o defrag.Outcome) string {
	words := []string{string(o.Verdict)}
	if !o.At.IsZero() && o.Verdict != defrag.IfMovable && o.Verdict != defrag.Budget {
		words = append(words, "at "+o.At.Sub(Epoch).Round(time.Minute).String())
	}
	for _, p := range o.Opens {
		words = append(words, fmt.Sprintf("%s:%d", p.Node, p.GPUs.Len()))
	}
	for _, m := range o.Moves {
		words = append(words, m.Gang+map[bool]string{false: "?"}[m.Movable]+">"+m.To[0].Node)
	}
	if o.Unchecked {
		words = append(words, "unchecked")
	}
	return strings.Join(words, " ")
}

func toldAll(r defrag.Result) string {
	var lines []string
	for _, a := range r.Answers {
		lines = append(lines, strings.Join(append([]string{a.Gang}, a.Alike...), "+")+": "+told(a.Outcome))
	}
	for _, p := range r.Pools {
		line := fmt.Sprintf("%d of %d free, linked %d", p.FreeNodes, p.Nodes, p.LargestLinked)
		for _, o := range p.Openings {
			line += ", " + told(o)
		}
		lines = append(lines, line)
	}
	return strings.Join(lines, "; ")
}

var gpu0, gpu1, gpu4 = topology.SetOf(0), topology.SetOf(1), topology.SetOf(4)

// scatter has one gang on n0 and two on n1.
func scatter(w *world, movable bool) {
	w.run("n0", movable, gpu0)
	w.run("n1", movable, gpu0, gpu1)
}

func TestWhatMovesWouldDo(t *testing.T) {
	for name, c := range map[string]struct {
		nodes int
		setUp func(*world)
		want  string
	}{
		"the fewest GPUs move once the gang has waited": {2, func(w *world) {
			scatter(w, true)
			w.Submit("big", 1, 8)
		}, "big: Moves at 5m0s n0:8 n0-0>n1"},
		"a gang that was moved lately is passed over": {2, func(w *world) {
			scatter(w, true)
			w.movedAgo(time.Minute, "n0-0")
			w.Submit("big", 1, 8)
		}, "big: Moves at 5m0s n1:8 n1-0>n0 n1-1>n0"},
		"or waited for": {2, func(w *world) {
			scatter(w, true)
			w.movedAgo(20*time.Minute, "n0-0")
			w.movedAgo(time.Minute, "n1-0")
			w.Submit("big", 1, 8)
		}, "big: Moves at 40m0s n0:8 n0-0>n1"},
		"the same room is not promised twice": {2, func(w *world) {
			scatter(w, true)
			for _, key := range []string{"a", "b", "c"} {
				w.Submit(key, 1, 8)
			}
		}, "a: Moves at 5m0s n0:8 n0-0>n1; b+c: None"},
		"a budget forbids the moves": {2, func(w *world) {
			scatter(w, true)
			w.Guarded["n0-0"], w.Guarded["n1-0"] = gang.DisruptionBudget{Name: "a"}, gang.DisruptionBudget{Name: "b"}
			w.Submit("big", 1, 8)
		}, "big: Budget n0:8 n0-0>n1"},
		"no job is movable": {2, func(w *world) {
			scatter(w, false)
			w.Submit("big", 1, 8)
		}, "big: IfMovable n0:8 n0-0?>n1"},
		"only some are": {2, func(w *world) {
			w.run("n0", true, gpu0)
			w.run("n0", false, gpu1)
			w.run("n1", false, gpu0, gpu1, gpu4)
			w.Submit("big", 1, 8)
		}, "big: IfMovable n0:8 n0-0>n1 n0-1?>n1"},
		"pods of other schedulers never move": {2, func(w *world) {
			w.OccupyForeign("x", "n0", gpu0)
			w.OccupyForeign("y", "n1", gpu0)
			w.Submit("big", 1, 8)
		}, "big: None"},
		"a booking keeps the moved gang out": {3, func(w *world) {
			w.run("n0", true, gpu0)
			w.OccupyForeign("x", "n1", gpu0)
			w.OccupyForeign("y", "n2", Span(0, 7))
			w.Cluster.SetBookings([]*gang.Booking{{Name: "repair", Start: Epoch, End: Epoch.Add(24 * time.Hour), Places: []gang.BookedPlace{{Node: "n1"}}}})
			w.Submit("big", 1, 8)
		}, "big: None"},
		"a gang that may not preempt": {2, func(w *world) {
			scatter(w, true)
			w.Submit("big", 1, 8, NeverPreempts)
		}, "big: NeverPreempts"},
		"a gang that settles for GPUs without links": {1, func(w *world) {
			w.OccupyForeign("x", "n0", topology.FirstN(8)&^topology.SetOf(0, 5))
			w.Submit("pair", 1, 2)
		}, "pair: NotNeeded at 10m0s"},
		"rules that are left out": {2, func(w *world) {
			scatter(w, true)
			w.Submit("big", 1, 8, func(g *gang.Gang) { g.Waiting()[0].Entangled = true })
		}, "big: Moves at 5m0s n0:8 n0-0>n1 unchecked"},
		"no effort is left": {2, func(w *world) {
			scatter(w, true)
			w.Submit("big", 1, 8)
			w.effort = 0
		}, ""},

		"an empty cluster": {2, func(*world) {}, "2 of 2 free, linked 0"},
		"a whole node, whatever the quotas": {2, func(w *world) {
			scatter(w, true)
			w.Cluster.Ledger().SetQuotas([]quota.Quota{{Name: "all", Default: true, PerUser: GPULimit(4)}})
		}, "0 of 2 free, linked 7, Moves n0:8 n0-0>n1"},
		"a gang that waits for more GPUs hides nothing": {2, func(w *world) {
			scatter(w, false)
			w.Submit("huge", 2, 8)
		}, "0 of 2 free, linked 7, IfMovable n0:8 n0-0?>n1"},
		"one free node is not traded for another": {2, func(w *world) { w.run("n0", true, gpu0) }, "1 of 2 free, linked 7"},
		"a pod that is ending still has its GPUs": {2, func(w *world) {
			w.run("n0", true, Span(0, 3))
			w.end("n1", Span(0, 5))
		}, "0 of 2 free, linked 4"},
		"a node that is reserved is not free": {2, func(w *world) {
			w.OccupyForeign("x", "n0", Span(0, 3))
			w.Submit("huge", 2, 8)
			w.Pass(w.Settings.ReserveAfter)
		}, "0 of 2 free, linked 0"},
		"nor is one that is booked": {1, func(w *world) {
			w.Cluster.SetBookings([]*gang.Booking{{Name: "repair", Start: Epoch, End: Epoch.Add(time.Hour), Places: []gang.BookedPlace{{Node: "n0"}}}})
		}, "0 of 1 free, linked 0"},
		"nothing moves to a cordoned node": {2, func(w *world) {
			scatter(w, true)
			w.Cordoned["n1"] = true
		}, "0 of 1 free, linked 7"},
		"a larger linked set": {1, func(w *world) {
			w.OccupyForeign("x", "n0", topology.SetOf(5, 6, 7))
			w.run("n0", true, gpu0)
		}, "0 of 1 free, linked 3, Moves n0:4 n0-0>n0"},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t, c.nodes)
			c.setUp(w)
			w.Expect("")
			if got := toldAll(w.survey()); got != c.want {
				t.Errorf("got %q, want %q", got, c.want)
			}
		})
	}
}

func TestMovesThatAreUnderWay(t *testing.T) {
	w := newWorld(t, 2)
	scatter(w, true)
	w.Submit("big", 1, 8)
	w.Pass(w.Settings.ReserveAfter)
	w.Expect(">n0-0")
	if got, want := toldAll(w.survey()), "big: UnderWay"; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}

// fillAtRandom leaves about a third of the GPUs free.
func (w *world) fillAtRandom(r *rand.Rand, movableIn4 int) {
	for _, n := range w.Cluster.Nodes.All() {
		for at := 0; at < 8; {
			size := min(1+r.IntN(2), 8-at)
			if at == 0 || r.IntN(2) > 0 {
				w.run(n.Name, r.IntN(4) < movableIn4, Span(at, at+size-1))
			}
			at += size
		}
	}
}

// firstMoves runs the real queue for up to two hours, and returns when it first moves gangs, and which to where.
func (w *world) firstMoves() (at time.Time, moves map[string]string) {
	for end := w.Now.Add(2 * time.Hour); !w.Now.IsZero() && w.Now.Before(end); w.Now = w.Queue.Due() {
		if d := w.Next(); d.Preemption != nil {
			moves = map[string]string{}
			for _, v := range d.Preemption.Victims {
				moves[v.Gang] = v.To.Places[0].Node
			}
			return w.Now, moves
		}
	}
	return at, nil
}

func TestTheQueueDoesWhatTheSurveySays(t *testing.T) {
	seen := map[defrag.Verdict]int{}
	for seed := range uint64(300) {
		r := rand.New(rand.NewPCG(seed, 0))
		w := newWorld(t, 2+r.IntN(3))
		w.fillAtRandom(r, 3)
		for _, key := range []string{"n0-0", "n1-0", "n2-0"}[:r.IntN(4)] {
			// These are as a bare pod, which can never be movable.
			w.unmarked = slices.DeleteFunc(w.unmarked, func(m *gang.Movable) bool { return m.Gang.Key == key })
			terms, _ := w.Cluster.Terms.Of(key)
			terms.Movable = nil
			w.Cluster.SetTerms(key, terms)
		}
		for _, key := range slices.Sorted(maps.Keys(maps.Collect(w.Cluster.Roster.Gangs()))) {
			if terms, _ := w.Cluster.Terms.Of(key); terms.Movable != nil && r.IntN(8) == 0 {
				w.movedAgo(time.Duration(r.IntN(50))*time.Minute, key)
			}
		}
		w.Submit("big", 1+r.IntN(2), 4+4*r.IntN(2), NVLink(gang.Required))
		if w.Run() != "" || !defrag.Scattered(w.Reasons["big"].Cause) {
			continue
		}
		o := w.survey().Answers[0].Outcome
		seen[o.Verdict]++
		want := map[string]string{}
		for _, m := range o.Moves {
			want[m.Gang] = m.To[0].Node
		}
		if o.Verdict == defrag.IfMovable {
			for _, again := range w.unmarked {
				if want[again.Gang.Key] != "" {
					w.MakeMovable(again)
				}
			}
		}
		at, moves := w.firstMoves()
		switch {
		case (moves == nil) != (len(want) == 0):
			t.Errorf("seed %d: the survey said %s, and the queue moved %v", seed, told(o), moves)
		case o.Verdict == defrag.Moves && !o.Latest && (!maps.Equal(moves, want) || at.Sub(o.At).Abs() > time.Minute):
			t.Errorf("seed %d: the survey said %s, and the queue moved %v at %s", seed, told(o), moves, at.Sub(Epoch))
		}
	}
	t.Log(seen)
	for _, verdict := range []defrag.Verdict{defrag.Moves, defrag.IfMovable, defrag.None} {
		if seen[verdict] < 5 {
			t.Errorf("the cases hardly test %s: %v", verdict, seen)
		}
	}
}

// BenchmarkSurvey has 1,000 scattered nodes, and 2,000 waiting gangs of 100 classes.
func BenchmarkSurvey(b *testing.B) {
	for _, movableIn4 := range []int{0, 2} {
		b.Run(fmt.Sprintf("movable=%d%%", 25*movableIn4), func(b *testing.B) {
			w := newWorld(b, 1000)
			w.fillAtRandom(rand.New(rand.NewPCG(1, 0)), movableIn4)
			for i := range 2000 {
				w.Submit(fmt.Sprint("big-", i), 1+i%4, 8, By(fmt.Sprint("user-", i%100)))
			}
			w.Expect("")
			var r defrag.Result
			for b.Loop() {
				r = w.survey()
			}
			b.ReportMetric(float64(len(r.Answers)), "answers")
		})
	}
}
