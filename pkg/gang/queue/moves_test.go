package queue_test

import (
	"fmt"
	"math/bits"
	"math/rand/v2"
	"testing"
	"time"

	"gangline.dev/gangline/pkg/gang"
	"gangline.dev/gangline/pkg/gang/cluster"
	"gangline.dev/gangline/pkg/gang/place"
	"gangline.dev/gangline/pkg/gang/queue"
	"gangline.dev/gangline/pkg/quota"
	"gangline.dev/gangline/pkg/topology"
	. "gangline.dev/gangline/test/gangtest"
)

// scattered has two nodes with two one-GPU gangs each: a and b on n0, c and d on n1.
func scattered(t *testing.T, first, second []Option) *World {
	w := NewWorld(t)
	w.AddNodes(2, "dgx1-v100")
	w.Occupy("a", "n0", Span(0, 0), first...)
	w.Occupy("b", "n0", Span(1, 1), first...)
	w.Occupy("c", "n1", Span(0, 0), second...)
	w.Occupy("d", "n1", Span(1, 1), second...)
	return w
}

var movable = []Option{Movable}

func TestAStarvingGangHasOthersMovedToOpenANode(t *testing.T) {
	w := scattered(t, movable, movable)
	w.Submit("big", 1, 8)
	w.ExpectCause("big", gang.Fragmented)

	w.Pass(w.Settings.ReserveAfter)
	w.Expect(">a >b")
	promised := w.Stopped[0].To.Places[0]
	if h := w.Reasons["big"].Hold; !h.Moves || h.Awaited != 2 {
		t.Errorf("big waits with the hold %+v", h)
	}

	// Nobody else gets the places of either side, and whoever comes back first does not take the room.
	w.Submit("other", 1, 6)
	w.Submit("urgent", 1, 5, On("n1"), Priority(5), NeverPreempts)
	w.Expect("")
	w.Finish("other", "urgent")
	w.ComeBack()
	w.Expect("a b big")
	if o := w.Cluster.Roster.Get(promised.Member.ID); o.Node != "n1" || o.UUIDs[0] != promised.UUIDs[0] {
		t.Errorf("%s was promised %v and has %v", o.Member.ID, promised.UUIDs, o.UUIDs)
	}
}

func TestWhatKeepsAGangFromBeingMoved(t *testing.T) {
	for name, c := range map[string]struct {
		first   []Option
		arrange func(*World)
		big     []Option
		want    string
	}{
		"nothing":                  {first: movable, want: ">a >b"},
		"it is not movable":        {},
		"a neighbour stays":        {first: movable, arrange: func(w *World) { w.Occupy("e", "n0", Span(7, 7)) }},
		"one of them has no place": {first: movable, arrange: func(w *World) { w.Occupy("e", "n1", Span(2, 6)) }},
		"its own rules":            {first: []Option{Movable, On("n0")}},
		"too few CPUs elsewhere":   {first: []Option{Movable, CPUs(30)}, arrange: func(w *World) { w.Occupy("e", "n1", Span(2, 2), CPUs(10)) }},
		"another model":            {first: movable, arrange: func(w *World) { w.Cluster.SetNode(NodeOf("n1", "hgx-h100")) }},
		"a disruption budget": {first: movable, arrange: func(w *World) {
			w.Guarded["a"], w.Guarded["b"] = gang.DisruptionBudget{Name: "ns/pdb", Allowed: 1}, gang.DisruptionBudget{Name: "ns/pdb", Allowed: 1}
		}},
		"no guarantee does": {first: []Option{Movable, By("ann")}, want: ">a >b", arrange: func(w *World) {
			w.Cluster.Ledger().SetQuotas([]quota.Quota{{Name: "q", Users: []string{"ann"}, PerUser: GPULimit(2), Guaranteed: Guarantee(2)}})
		}},
		"the newcomer is over quota": {first: movable, arrange: func(w *World) {
			w.Cluster.Ledger().SetQuotas([]quota.Quota{{Name: "q", Default: true, PerUser: GPULimit(11)}})
		}},
		"the newcomer never preempts": {first: movable, big: []Option{NeverPreempts}},
		"minRuntime": {first: movable, arrange: func(w *World) {
			w.Settings.MinRuntime = time.Hour
			w.NewQueue()
		}},
		"it is about to end": {first: []Option{Movable, Runtime(7 * time.Minute)}},
	} {
		t.Run(name, func(t *testing.T) {
			w := scattered(t, c.first, nil)
			if c.arrange != nil {
				c.arrange(w)
			}
			w.Submit("big", 1, 8, c.big...)
			w.Pass(w.Settings.ReserveAfter)
			w.Expect(c.want)
		})
	}
}

func TestAMoveIsPreferredToAnEviction(t *testing.T) {
	w := scattered(t, nil, movable)
	w.Submit("urgent", 1, 8, Priority(5))
	w.Expect(">c >d")
}

func TestMovesOpenALinkedSetInsideANode(t *testing.T) {
	w := NewWorld(t)
	w.AddNodes(1, "dgx1-v100")
	w.Occupy("fixed", "n0", topology.SetOf(0, 1, 2))
	w.Occupy("small", "n0", topology.SetOf(4), Movable)
	w.Submit("quad", 1, 4)
	w.ExpectCause("quad", gang.NoLinkedSet)
	w.Pass(w.Settings.ReserveAfter)
	w.Expect(">small")
	w.ComeBack()
	w.Expect("small quad")
	if got := w.Where("small") + " " + w.Where("quad"); got != "n0:3 n0:4-7" {
		t.Errorf("they are on %s", got)
	}
}

func TestMovesOpenADomain(t *testing.T) {
	w := NewWorld(t, "rack")
	w.AddNodes(2, "hgx-h100", InDomains("r0"))
	w.AddNodes(2, "hgx-h100", InDomains("r1"))
	w.Occupy("fixed", "n0", Span(0, 7))
	w.Occupy("whole", "n2", Span(0, 7), Movable)
	w.Submit("pair", 2, 8, Within("rack"))
	w.Pass(w.Settings.ReserveAfter)
	w.Expect(">whole")
	w.ComeBack()
	w.Expect("whole pair")
}

func TestNoGangIsMovedToWorseLinks(t *testing.T) {
	for free, want := range map[topology.Set]string{topology.SetOf(0, 5): "", topology.SetOf(0, 1): "", topology.SetOf(0, 3): ">pair"} {
		w := NewWorld(t)
		w.AddNodes(2, "dgx1-v100")
		// GPUs 0 and 3 have two links, 0 and 1 have one, and 0 and 5 have none.
		w.Occupy("pair", "n0", topology.SetOf(0, 3), Movable)
		w.Occupy("fixed", "n1", Span(0, 7)&^free)
		w.Submit("big", 1, 8)
		w.Pass(w.Settings.ReserveAfter)
		w.Expect(want)
	}
}

func TestAGangOnOneNodeIsNotMovedToTwo(t *testing.T) {
	w := NewWorld(t)
	w.AddNodes(1, "hgx-h100")
	w.Submit("two", 2, 1, Movable)
	w.Expect("two")
	w.AddNodes(2, "hgx-h100")
	w.Occupy("x", "n1", Span(0, 6))
	w.Occupy("y", "n2", Span(0, 6))
	w.Submit("big", 1, 8)
	w.Pass(w.Settings.ReserveAfter)
	w.Expect("")
}

func TestAGangIsMovedAtMostOnceAnHour(t *testing.T) {
	w := scattered(t, movable, movable)
	w.Submit("first", 1, 8, On("n0"))
	w.Pass(w.Settings.ReserveAfter)
	w.Expect(">a >b")
	moved := w.Now
	w.ComeBack()
	w.Expect("a b first")
	w.Finish("first")
	w.Submit("second", 1, 8, On("n1"))
	w.Pass(w.Settings.ReserveAfter)
	w.Expect("")
	w.Pass(time.Minute)
	w.Expect("")
	if due := w.Queue.Due(); !due.Equal(moved.Add(time.Hour)) {
		t.Fatalf("the queue wakes %s after the move", due.Sub(moved))
	}
	w.Now = w.Queue.Due()
	w.Expect(">a >b >c >d")
}

func TestNewPodsOfAMovedGangWaitForTheOldAndMayHaveAnotherKey(t *testing.T) {
	w := scattered(t, movable, nil)
	w.Submit("big", 1, 8)
	w.Pass(w.Settings.ReserveAfter)
	w.Expect(">a >b")
	w.Submit("a2", 1, 1, func(g *gang.Gang) { g.MovedFrom = "a" })
	if r := w.ExpectCause("a2", gang.Moving); !r.Hold.Moved || w.Queue.Moves.Of("a") != nil {
		t.Errorf("it waits with the hold %+v", r.Hold)
	}
	w.Drain()
	w.Expect("big a2")
}

func TestPlacesOfAMovedGangThatNeverComesBackAreGivenUp(t *testing.T) {
	w := scattered(t, movable, nil)
	w.Submit("big", 1, 8)
	w.Pass(w.Settings.ReserveAfter)
	w.Expect(">a >b")
	w.Drain()
	w.Submit("six", 1, 6, NVLink(gang.Any))
	w.Expect("big")
	w.Pass(2 * time.Minute)
	w.Expect("six")
}

// reserving has a gang of 8 GPUs that reserves the only node, behind one that has a GPU.
func reserving(t *testing.T, options ...Option) *World {
	w := NewWorld(t)
	w.AddNodes(1, "hgx-h100")
	w.Occupy("long", "n0", Span(0, 0), Runtime(time.Hour))
	w.Submit("big", 1, 8, options...)
	w.Pass(w.Settings.ReserveAfter)
	w.Expect("")
	return w
}

func TestAGuestRunsOnReservedGPUsUntilTheyAreNeeded(t *testing.T) {
	for name, host := range map[string][]Option{"any host": nil, "one that never preempts": {NeverPreempts}} {
		t.Run(name, func(t *testing.T) {
			w := reserving(t, host...)
			w.Submit("fixed", 1, 4)
			w.Submit("guest", 1, 4, Movable)
			w.Expect("guest")
			w.Guarded["guest"] = gang.DisruptionBudget{Name: "ns/pdb"}
			w.Pass(time.Minute)
			if r := w.ExpectCause("fixed", gang.TooFewGPUs); !w.Reasons["big"].Hold.Start.Equal(Epoch.Add(time.Hour)) {
				t.Errorf("the reservation is %+v, and the other gang waits for %+v", w.Reasons["big"].Hold, r)
			}

			w.Finish("long")
			w.Expect("-guest")
			w.ComeBack()
			w.Expect("big")
		})
	}
}

func TestAGuestTakesGPUsThatNobodyHasReservedFirst(t *testing.T) {
	w := reserving(t, On("n0"))
	w.AddNodes(1, "hgx-h100")
	w.Submit("guest", 1, 1, Movable)
	w.Expect("guest")
	if terms, _ := w.Cluster.Terms.Of("guest"); w.Where("guest") != "n1:0" || len(terms.Hosts) > 0 {
		t.Errorf("it is on %s as the guest of %v", w.Where("guest"), terms.Hosts)
	}
}

func TestNoGuestStartsWhileTheLastOccupantIsLeaving(t *testing.T) {
	w := reserving(t)
	o := *w.Cluster.Roster.Get("long/0")
	o.Leaving = true
	w.Cluster.Put(o)
	w.Submit("guest", 1, 1, Movable)
	w.ExpectCause("guest", gang.Reserved)
}

func TestOnlyItsHostStopsAGuest(t *testing.T) {
	w := reserving(t)
	w.Submit("guest", 1, 1, Movable)
	w.Expect("guest")
	w.Finish("big", "long")
	w.Submit("later", 1, 8)
	w.Pass(w.Settings.ReserveAfter)
	w.Expect("")
}

func TestAGuestIsOneNoMoreOnceItsHostHasStarted(t *testing.T) {
	w := reserving(t)
	w.Submit("guest", 1, 1, Movable)
	w.Expect("guest")
	promised, _ := w.Cluster.Terms.Of("guest")
	w.AddNodes(1, "hgx-h100")
	w.Expect("big")
	w.Cluster.SetTerms("guest", promised)

	w.Finish("big", "long")
	w.Occupy("other", "n1", Span(0, 7))
	w.Submit("big", 1, 8)
	w.Pass(w.Settings.ReserveAfter)
	w.Expect("")
}

// On nodes with a switch any GPUs are linked, so counting finds the fewest GPUs to move.
func TestTheFewestGPUsAreMoved(t *testing.T) {
	possible, missed, tooMany := 0, 0, 0
	for seed := range uint64(600) {
		random, w := rand.New(rand.NewPCG(seed, 21)), NewWorld(t)
		w.AddNodes(2+random.IntN(3), "hgx-h100")
		var free []int
		var sizes [][]int
		for i, n := range w.Cluster.Nodes.All() {
			free, sizes = append(free, 8), append(sizes, nil)
			for range 1 + random.IntN(4) {
				size, options := 1<<random.IntN(2)+random.IntN(2), movable
				if size > free[i] {
					break
				}
				if random.IntN(5) == 0 {
					options = nil
				} else {
					sizes[i] = append(sizes[i], size)
				}
				w.Occupy(fmt.Sprint("g", w.Made), n.Name, Span(8-free[i], 7-free[i]+size), options...)
				free[i] -= size
			}
		}
		want := 4 + random.IntN(5)
		fewest := fewestToMove(free, sizes, want)
		w.Submit("big", 1, want)
		w.Pass(w.Settings.ReserveAfter)
		w.Run()
		moved := 0
		for _, v := range w.Stopped {
			moved += v.Members[0].Devices.Count
		}
		switch {
		case fewest <= 0:
			if fewest == 0 && moved > 0 {
				t.Errorf("seed %d: %d GPUs were moved for a gang that fits", seed, moved)
			}
			continue
		case moved == 0:
			missed++
			t.Logf("seed %d: missed %d: free %v, movable %v, want %d", seed, fewest, free, sizes, want)
		case moved > fewest:
			tooMany++
			t.Logf("seed %d: %d for %d: free %v, movable %v, want %d", seed, moved, fewest, free, sizes, want)
		}
		possible++
	}
	if possible < 100 || missed+tooMany > 0 {
		t.Errorf("of %d cases in which moves help, %d were missed, and %d moved too much", possible, missed, tooMany)
	}
}

// fewestToMove returns the fewest GPUs to move off one node so that it has enough free, or -1.
func fewestToMove(free []int, sizes [][]int, want int) int {
	var pack func(items []int, skip int) bool
	pack = func(items []int, skip int) bool {
		for i := 0; len(items) > 0 && i < len(free); i++ {
			if i != skip && free[i] >= items[0] {
				free[i] -= items[0]
				fits := pack(items[1:], skip)
				free[i] += items[0]
				if fits {
					return true
				}
			}
		}
		return len(items) == 0
	}
	fewest := -1
	for node := range free {
		for subset := range uint(1) << len(sizes[node]) {
			items, sum := make([]int, 0, bits.OnesCount(subset)), 0
			for i, size := range sizes[node] {
				if subset&(1<<i) != 0 {
					items, sum = append(items, size), sum+size
				}
			}
			if free[node]+sum >= want && (fewest < 0 || sum < fewest) && pack(items, node) {
				fewest = sum
			}
		}
	}
	return fewest
}

func TestEveryMoveEndsWithBothSidesRunningAndAllGangsFinish(t *testing.T) {
	moves, guests := 0, 0
	for seed := range uint64(60) {
		random, w := rand.New(rand.NewPCG(seed, 22)), NewWorld(t, "rack")
		w.AddNodes(2, "dgx1-v100", InDomains("r0"))
		w.AddNodes(2, "dgx1-v100", InDomains("r1"))
		w.Cluster.Ledger().SetQuotas([]quota.Quota{{Name: "q", Default: true, PerUser: GPULimit(24)}})
		left, lastMove := map[string]time.Duration{}, map[string]time.Time{}
		const step = 4 * time.Minute
		for round := 0; round < 60 || len(left) > 0; round++ {
			if round > 5000 {
				t.Fatalf("seed %d: %v never end", seed, left)
			}
			if round < 60 && random.IntN(6) > 0 {
				key, gpus := fmt.Sprint("g", round), []int{1, 1, 1, 2, 2, 4, 8, 8}[random.IntN(8)]
				options := []Option{By(fmt.Sprint("u", random.IntN(4))), CPUs(int64(gpus * (4 + random.IntN(5))))}
				if gpus < 8 && random.IntN(5) > 0 {
					options = append(options, Movable)
				}
				w.Submit(key, 1+random.IntN(6)/5, gpus, options...)
				left[key] = time.Duration(1+random.IntN(30)) * step
			}
			before := map[string]place.Links{}
			for key := range w.Cluster.Roster.Gangs() {
				before[key] = place.LinksOf(w.Cluster.Begin(w), key)
			}
			var moved []string
			for d := w.Next(); d != (queue.Decision{}); d = w.Next() {
				if d.Plan != nil {
					continue
				}
				for _, v := range d.Preemption.Victims {
					if v.Grounds == gang.Guest {
						guests++
						continue
					}
					if v.Grounds != gang.Moved || w.Now.Sub(lastMove[v.Gang]) < time.Hour {
						t.Fatalf("seed %d: %s is stopped as %s, and was last moved at %s", seed, v.Gang, v.Grounds, lastMove[v.Gang])
					}
					moves, moved, lastMove[v.Gang] = moves+1, append(moved, v.Gang), w.Now
				}
				w.ComeBack()
			}
			for _, key := range moved {
				was, ran := before[key]
				if w.Where(key) == "" || ran && !place.LinksOf(w.Cluster.Begin(w), key).AsGoodAs(was) {
					t.Fatalf("seed %d: %s was moved to %q", seed, key, w.Where(key))
				}
			}
			wantNoRoomHeld(t, seed, w.Cluster)
			w.Pass(step)
			for key := range left {
				if w.Where(key) != "" {
					left[key] -= step
				}
			}
			for round := range 60 {
				if rest, runs := left[fmt.Sprint("g", round)]; runs && rest <= 0 {
					w.Finish(fmt.Sprint("g", round))
					delete(left, fmt.Sprint("g", round))
				}
			}
		}
	}
	if moves < 50 || guests < 50 {
		t.Errorf("only %d moves and %d stops of guests were tried", moves, guests)
	}
}

func wantNoRoomHeld(t *testing.T, seed uint64, c *cluster.Cluster) {
	for h := range c.Holds() {
		if h.Kind == gang.Eviction {
			t.Fatalf("seed %d: %s has not started, although all have gone that it waited for", seed, h.Gang)
		}
	}
}

// Each of 1,000 nodes has some movable gangs of one GPU, and a gang needs whole nodes.
func BenchmarkMoves(b *testing.B) {
	for _, nodes := range []int{1, 16, 128} {
		b.Run(fmt.Sprint(nodes), func(b *testing.B) {
			for b.Loop() {
				b.StopTimer()
				w := NewWorld(b)
				w.AddNodes(1000, "dgx1-v100")
				for _, n := range w.Cluster.Nodes.All() {
					for gpu := range 4 {
						w.Occupy(fmt.Sprint("g", w.Made), n.Name, Span(gpu, gpu), Movable)
					}
				}
				w.Submit("big", nodes, 8)
				w.Pass(w.Settings.ReserveAfter + time.Second)
				b.StartTimer()
				d := w.Next()
				if d.Preemption == nil || len(d.Preemption.Victims) != 4*nodes {
					b.Fatalf("the queue decided %+v", d)
				}
			}
		})
	}
}

// A gang has reserved 1,000 nodes, and all but the last of the gangs in its way have ended.
func BenchmarkGuests(b *testing.B) {
	w := NewWorld(b)
	w.AddNodes(1000, "hgx-h100")
	for _, n := range w.Cluster.Nodes.All() {
		for gpu := range 4 {
			w.Occupy(fmt.Sprint("g", w.Made), n.Name, Span(gpu, gpu))
		}
	}
	w.Submit("big", 1000, 8)
	w.Pass(w.Settings.ReserveAfter)
	w.Expect("")
	for h := range w.Cluster.Holds() {
		for _, id := range h.Awaited[:len(h.Awaited)-1] {
			w.Cluster.Remove(id)
		}
	}
	w.Expect("")
	for b.Loop() {
		w.Submit("guest", 1, 2, Movable)
		if d := w.Next(); d.Plan == nil || len(d.Plan.Hosts) != 1 {
			b.Fatalf("the queue decided %+v", d)
		}
		w.Finish("guest")
	}
}
