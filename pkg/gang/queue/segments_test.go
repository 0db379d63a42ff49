package queue_test

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"gangline.dev/gangline/pkg/gang"
	. "gangline.dev/gangline/test/gangtest"
)

// busyCliques has GB200 cliques of 18 nodes, named a, b and so on. The nodes past the free ones each run a
// gang that is named after its node.
func busyCliques(t *testing.T, free ...int) *World {
	w := NewWorld(t)
	for i := range free {
		w.AddNodes(18, "gb200", InClique(string(rune('a'+i))))
		for at := free[i]; at < 18; at++ {
			node := fmt.Sprint("n", 18*i+at)
			w.Occupy(node, node, Span(0, 3), By("other"))
		}
	}
	return w
}

func expectWholeSegments(t *testing.T, w *World, key string, members, size int) {
	t.Helper()
	cliques := map[int]string{}
	for _, o := range w.Cluster.Roster.Of(key) {
		if clique, seen := cliques[o.Member.Rank/size]; seen && clique != o.Host().Clique {
			t.Errorf("rank %d is in clique %s, and the rest of its segment in %s", o.Member.Rank, o.Host().Clique, clique)
		}
		cliques[o.Member.Rank/size] = o.Host().Clique
	}
	if got := len(w.Cluster.Roster.Of(key)); got != members {
		t.Errorf("%d members run, want %d", got, members)
	}
}

func TestSegmentsEvictWhereASegmentCostsLeast(t *testing.T) {
	for _, tc := range []struct {
		free    []int
		members int
		victims map[string]int
	}{
		{[]int{17, 14, 12, 9}, 48, map[string]int{"b": 2}},
		{[]int{17, 9, 12, 14}, 56, map[string]int{"c": 4, "d": 2}},
		{[]int{16, 8, 10, 9}, 43, map[string]int{"c": 1}},
		{[]int{0, 0, 1, 0}, 8, map[string]int{"c": 7}},
	} {
		w := busyCliques(t, tc.free...)
		w.Submit("g", tc.members, 4, Segments(8, gang.WithinNVLink), Priority(5))
		w.Run()
		victims := map[string]int{}
		for o := range w.Cluster.Occupants() {
			if o.Leaving {
				victims[o.Host().Clique]++
			}
		}
		if fmt.Sprint(victims) != fmt.Sprint(tc.victims) {
			t.Errorf("%d members on %v evict %v, want %v", tc.members, tc.free, victims, tc.victims)
		}
		w.Drain()
		w.Expect("g")
		expectWholeSegments(t, w, "g", tc.members, 8)
	}
}

func TestAReplacementEvictsOnlyInItsSegmentsDomain(t *testing.T) {
	w := busyCliques(t, 2, 2, 1)
	g := w.Gang("g", 4, 4, Segments(2, gang.WithinNVLink), Priority(5))
	w.Queue.Set(g)
	w.Expect("g")
	lost := w.Cluster.Roster.Get("g/3")
	w.RemoveMember("g/3")
	w.Cordoned[lost.Node] = true
	rest := *g
	rest.Groups, rest.Resuming = slices.Clone(g.Groups), true
	rest.Groups[0].Waiting, rest.Groups[0].Need = g.Waiting()[3:], 1
	w.Queue.Set(&rest)
	w.Expect("-n20")
	w.Drain()
	w.Expect("g")
	expectWholeSegments(t, w, "g", 4, 2)
}

func TestSegmentsStartUnderAStreamOfSmallJobs(t *testing.T) {
	w, r := busyCliques(t, 18, 18, 18, 18), rand.New(rand.NewPCG(19, 0))
	// Each small job runs for 10 to 30 minutes without saying so, and more are always waiting.
	ends, waiting := map[string]int{}, -120
	for minute := 0; w.Where("g") == ""; minute++ {
		if minute == 20 {
			w.Submit("g", 40, 4, Segments(8, gang.WithinNVLink))
		}
		// It reserves after 5 minutes, and then waits for one generation of jobs.
		if minute > 20+5+30+2 {
			t.Fatal("it still waits")
		}
		for ; waiting < 15; waiting++ {
			w.Submit(fmt.Sprint("small-", w.Made), 1, 1+r.IntN(4), By("other"))
		}
		for d := w.Next(); d.Plan != nil; d = w.Next() {
			ends[d.Plan.Gang.Key], waiting = minute+10+r.IntN(21), waiting-1
		}
		for key, end := range ends {
			if end == minute && key != "g" {
				w.Finish(key)
			}
		}
		w.Pass(time.Minute)
	}
	expectWholeSegments(t, w, "g", 40, 8)
}

func TestGangsThatDifferInSegmentsAreEachTried(t *testing.T) {
	w := busyCliques(t, 3, 3)
	w.Submit("six", 6, 4, Segments(6, gang.WithinNVLink))
	w.Submit("on-nodes", 6, 4, Segments(3, gang.WithinNode))
	w.Submit("pairs", 6, 4, Segments(2, gang.WithinNVLink))
	w.Submit("shifted", 6, 4, Segments(2, gang.WithinNVLink), func(g *gang.Gang) {
		for _, m := range g.Waiting() {
			m.Rank++
		}
	})
	w.Expect("shifted")
	w.Finish("shifted")
	w.Submit("threes", 6, 4, Segments(3, gang.WithinNVLink))
	w.Expect("threes")
}

func TestExtrasNeverSplitASegment(t *testing.T) {
	w := busyCliques(t, 5, 4, 2)
	w.Submit("g", 12, 4, Segments(4, gang.WithinNVLink), Minimum(4))
	w.Run()
	expectWholeSegments(t, w, "g", 10, 4)
	w.Finish("n5", "n6", "n7")
	w.Expect("")
	w.Finish("n38", "n39")
	w.Run()
	expectWholeSegments(t, w, "g", 12, 4)
}
