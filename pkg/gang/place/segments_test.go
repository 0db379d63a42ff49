package place_test

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"gangline.dev/gangline/pkg/gang"
	"gangline.dev/gangline/pkg/gang/cluster"
	"gangline.dev/gangline/pkg/gang/place"
	"gangline.dev/gangline/pkg/quota"
	"gangline.dev/gangline/pkg/topology"
	. "gangline.dev/gangline/test/gangtest"
)

// cliques adds GB200 cliques named a, b and so on, with so many nodes. Each two share a rack.
func cliques(w *World, sizes ...int) {
	for i, size := range sizes {
		w.AddNodes(size, "gb200", InClique(string(rune('a'+i))), InDomains(fmt.Sprint("r", i/2)))
	}
}

// segmentsOf lists the segments of a plan in the order of their ranks, as in "0:a*8 1:b*4".
func segmentsOf(plan *gang.Plan) string {
	byRank := slices.SortedStableFunc(slices.Values(plan.Assignments), func(a, b gang.Assignment) int { return a.Member.Rank - b.Member.Rank })
	var names []string
	counts := map[string]int{}
	for _, a := range byRank {
		name := "none"
		if s := a.Segment; s != nil && s.Domain == "" {
			name = fmt.Sprint(s.Number, ":island of ", a.Node)
		} else if s != nil {
			name = fmt.Sprint(s.Number, ":", s.Domain)
		}
		if counts[name] == 0 {
			names = append(names, name)
		}
		counts[name]++
	}
	for i, name := range names {
		names[i] = fmt.Sprint(name, "*", counts[name])
	}
	return strings.Join(names, " ")
}

// running gives some of a gang's members whole nodes, by rank, and leaves the others waiting.
func running(w *World, g *gang.Gang, nodes map[int]string) *gang.Gang {
	group := &g.Groups[0]
	for rank, node := range nodes {
		m := group.Waiting[rank]
		w.Cluster.Put(cluster.Occupant{Place: gang.Place{Member: m, Node: node, UUIDs: w.Cluster.Nodes.Get(node).UUIDs}})
	}
	group.Waiting = slices.DeleteFunc(group.Waiting, func(m *gang.Member) bool { return nodes[m.Rank] != "" })
	group.Need -= len(nodes)
	return g
}

func keep(w *World, m *gang.Member, node string) {
	kept := *m
	kept.ID, m.Replaces = "kept-"+m.ID, "kept-"+m.ID
	w.Cluster.Put(cluster.Occupant{Place: gang.Place{Member: &kept, Node: node, UUIDs: w.Cluster.Nodes.Get(node).UUIDs}})
}

func TestSegments(t *testing.T) {
	of := func(size int) Option { return Segments(size, gang.WithinNVLink) }
	unranked := func(g *gang.Gang) { g.Groups[0].Segments.Unranked = true }
	plain := func(members, size int, free ...int) func(*World) *gang.Gang {
		return func(w *World) *gang.Gang {
			cliques(w, free...)
			return w.Gang("g", members, 4, of(size))
		}
	}
	for name, tc := range map[string]struct {
		given func(w *World) *gang.Gang
		// want is the segments, or the cause with how many of them fit.
		want string
	}{
		"every clique gives what it can":           {plain(40, 8, 17, 14, 12, 9), "0:a*8 1:a*8 2:b*8 3:d*8 4:c*8"},
		"one clique is better than two":            {plain(16, 8, 9, 9, 18), "0:c*8 1:c*8"},
		"the smallest clique that holds a segment": {plain(8, 8, 17, 14, 12, 9), "0:d*8"},
		"one rack is better than two":              {plain(16, 8, 8, 7, 12, 14), "0:c*8 1:d*8"},
		"a short segment shares a clique":          {plain(20, 8, 17, 20), "0:b*8 1:b*8 2:b*4"},
		"and has one chosen for that": {func(w *World) *gang.Gang {
			for i, size := range []int{8, 16, 16} {
				w.AddNodes(size, "gb200", InClique(string(rune('a'+i))))
			}
			return w.Gang("g", 28, 4, of(8))
		}, "0:b*8 1:b*8 2:c*8 3:c*4"},
		"or takes what the others leave":        {plain(12, 8, 8, 5, 4), "0:a*8 1:b*4"},
		"a gang that is smaller than a segment": {plain(4, 8, 3, 9, 5), "0:c*4"},
		"the cliques are too small":             {plain(48, 8, 17, 14, 12, 9), "NeverInSegments 5 of 6"},
		"the cliques are too busy": {func(w *World) *gang.Gang {
			cliques(w, 4, 4, 3)
			w.Occupy("busy", "n0", Span(0, 0))
			return w.Gang("g", 10, 4, of(4))
		}, "TooFewSegments 2 of 3"},
		"a node is only cordoned": {func(w *World) *gang.Gang {
			cliques(w, 4, 4, 3)
			w.Cordoned["n0"] = true
			return w.Gang("g", 8, 4, of(4))
		}, "NodesClosed 1 of 2"},
		"a clique lacks CPUs": {func(w *World) *gang.Gang {
			cliques(w, 4, 5)
			w.Occupy("busy", "n0", 0, CPUs(60))
			return w.Gang("g", 4, 4, of(4), CPUs(8))
		}, "0:b*4"},
		"the whole gang keeps to a rack": {func(w *World) *gang.Gang {
			cliques(w, 4, 3, 2, 6)
			w.Occupy("busy", "n7", Span(0, 0))
			return w.Gang("g", 7, 4, of(2), Within("rack"))
		}, "0:d*2 1:d*2 2:d*2 3:c*1"},
		"no rack holds all the segments": {func(w *World) *gang.Gang {
			cliques(w, 3, 3, 3, 3)
			return w.Gang("g", 6, 4, of(2), Within("rack"))
		}, "NeverInSegments 2 of 3"},
		"segments in racks": {func(w *World) *gang.Gang {
			cliques(w, 2, 3, 3, 1)
			return w.Gang("g", 8, 4, Segments(4, "rack"))
		}, "0:r1*4 1:r0*4"},
		"segments on nodes": {func(w *World) *gang.Gang {
			cliques(w, 3)
			w.Occupy("busy", "n0", Span(0, 1))
			return w.Gang("g", 6, 1, Segments(3, gang.WithinNode))
		}, "0:n1*3 1:n2*3"},
		"segments in islands": {func(w *World) *gang.Gang {
			w.AddNodes(2, "bridged-pairs")
			w.Occupy("busy", "n0", topology.SetOf(0, 2))
			return w.Gang("g", 4, 1, of(2))
		}, "0:island of n0*2 1:island of n0*2"},
		"without NVLink no policy helps": {func(w *World) *gang.Gang {
			w.AddNodes(2, "pcie")
			return w.Gang("g", 4, 1, of(2), NVLink(gang.Any))
		}, "NeverInSegments 0 of 2"},
		"a launcher is in no segment": {func(w *World) *gang.Gang {
			cliques(w, 2, 2)
			g := w.Gang("g", 5, 4, of(2))
			g.Waiting()[0].Devices, g.Groups[0].Segments.Skipped = gang.Devices{}, []gang.Ranks{{To: 1}}
			return g
		}, "none*1 0:a*2 1:b*2"},
		"a master takes its segment to its node": {func(w *World) *gang.Gang {
			cliques(w, 2, 2)
			g := w.Gang("g", 4, 4, of(2))
			g.Waiting()[0].Shape, g.Waiting()[0].Pod = "master", []string{"n3"}
			return g
		}, "0:b*2 1:a*2"},
		"a limit on one model leaves the other": {func(w *World) *gang.Gang {
			cliques(w, 4)
			w.AddNodes(5, "gb200", InClique("z"), func(n *cluster.Node) { n.Model = "Other" })
			w.Cluster.Ledger().SetQuotas([]quota.Quota{{Name: "q", Default: true, PerUser: quota.Resources{}, Models: map[string]int64{"GB200": 4 * Milli}}})
			return w.Gang("g", 4, 4, of(2))
		}, "0:z*2 1:z*2"},
		"replacements join their segments": {func(w *World) *gang.Gang {
			cliques(w, 3, 3, 1)
			return running(w, w.Gang("g", 4, 4, of(2)), map[int]string{0: "n3", 3: "n0"})
		}, "0:b*1 1:a*1"},
		"and go nowhere else": {func(w *World) *gang.Gang {
			cliques(w, 2, 3)
			w.Occupy("busy", "n1", Span(0, 0))
			return running(w, w.Gang("g", 4, 4, of(2)), map[int]string{0: "n0", 2: "n2", 3: "n3"})
		}, "TooFewSegments 0 of 1 in a"},
		"not even to a kept place": {func(w *World) *gang.Gang {
			cliques(w, 2, 2)
			g := running(w, w.Gang("g", 2, 4, of(2)), map[int]string{0: "n0"})
			keep(w, g.Waiting()[0], "n2")
			return g
		}, "0:a*1"},
		"a place that is kept holds its segment": {func(w *World) *gang.Gang {
			cliques(w, 1, 2)
			g := w.Gang("g", 2, 4, of(2))
			keep(w, g.Waiting()[0], "n1")
			g.Groups[0].Waiting, g.Groups[0].Need = g.Waiting()[1:], 1
			return g
		}, "0:b*1"},
		"a minimum leaves room for its extras": {func(w *World) *gang.Gang {
			cliques(w, 1, 4)
			w.Cluster.Ledger().SetQuotas([]quota.Quota{{Name: "q", Default: true, PerUser: GPULimit(4)}})
			return w.Gang("g", 4, 4, of(4), Minimum(1))
		}, "0:b*1"},
		"extras stop where their segment ends": {func(w *World) *gang.Gang {
			cliques(w, 4, 3, 2)
			return w.Gang("g", 9, 4, of(4), Minimum(4))
		}, "0:a*4 1:b*3"},
		"members without ranks go by their order": {func(w *World) *gang.Gang {
			cliques(w, 3, 3)
			return w.Gang("g", 5, 4, of(3), unranked)
		}, "0:a*3 1:b*2"},
		"and fill the segment that has lost one": {func(w *World) *gang.Gang {
			cliques(w, 4, 4)
			return running(w, w.Gang("g", 4, 4, of(3), unranked), map[int]string{0: "n0", 1: "n4", 3: "n5"})
		}, "-1:b*1"},
		"or the one with the kept place": {func(w *World) *gang.Gang {
			cliques(w, 3, 3)
			g := running(w, w.Gang("g", 4, 4, of(3), unranked), map[int]string{0: "n0", 1: "n1", 2: "n3"})
			keep(w, g.Waiting()[0], "n4")
			return g
		}, "-1:b*1"},
	} {
		t.Run(name, func(t *testing.T) {
			w := NewWorld(t, "rack")
			plan, r := place.Preview(w.Cluster, tc.given(w), w, false)
			got := ""
			if plan != nil {
				got = segmentsOf(plan)
			} else {
				got = strings.TrimSuffix(fmt.Sprintf("%s %d of %d in %s", r.Cause, r.Segments.Fit, r.Segments.Count, r.Where), " in ")
			}
			if got != tc.want {
				t.Errorf("got %s, want %s", got, tc.want)
			}
		})
	}
}

// slot is room for one member: free GPUs of one island, with the name of its domain for each scope.
type slot map[string]string

// segmentsFit tries every way to give each segment a domain, within each domain of the gang's scope.
func segmentsFit(slots []slot, lengths []int, within, segmentWithin string) bool {
	var fits func(room map[string]int, left []int) bool
	fits = func(room map[string]int, left []int) bool {
		if len(left) == 0 {
			return true
		}
		for d := range room {
			room[d] -= left[0]
			found := room[d] >= 0 && fits(room, left[1:])
			room[d] += left[0]
			if found {
				return true
			}
		}
		return false
	}
	rooms := map[string]map[string]int{}
	for _, s := range slots {
		if rooms[s[within]] == nil {
			rooms[s[within]] = map[string]int{}
		}
		rooms[s[within]][s[segmentWithin]]++
	}
	for _, room := range rooms {
		if fits(room, lengths) {
			return true
		}
	}
	return false
}

func slotAt(n *cluster.Node, gpus topology.Set) slot {
	s := slot{gang.WithinNode: n.Name, gang.WithinNVLink: n.Clique, "rack": n.Domains[0]}
	for _, island := range n.Wiring.Islands(n.Usable()) {
		if n.Clique == "" && island&gpus == gpus {
			s[gang.WithinNVLink] = fmt.Sprint(n.Name, island)
		}
	}
	return s
}

func TestSegmentsAreFoundWheneverTheyFit(t *testing.T) {
	outcomes := map[bool]int{}
	for seed := range uint64(1500) {
		r, w := rand.New(rand.NewPCG(seed, 19)), NewWorld(t, "rack")
		gpus, members, size := 1+r.IntN(2), 1+r.IntN(9), 1+r.IntN(4)
		within, segmentWithin := []string{"", "", "rack", gang.WithinNVLink}[r.IntN(4)], []string{gang.WithinNVLink, gang.WithinNVLink, "rack", gang.WithinNode}[r.IntN(4)]
		for i := range 1 + r.IntN(4) {
			rack := InDomains(fmt.Sprint("r", r.IntN(2)))
			if machine := []string{"gb200", "gb200", "hgx-h100", "bridged-pairs"}[r.IntN(4)]; machine == "gb200" {
				w.AddNodes(1+r.IntN(3), machine, InClique(fmt.Sprint("c", i)), rack)
			} else {
				w.AddNodes(1, machine, rack)
			}
		}
		var slots []slot
		for _, n := range w.Cluster.Nodes.All() {
			w.Occupy("busy-"+n.Name, n.Name, n.Usable()&topology.Set(r.IntN(256)&r.IntN(256)))
			// A node has CPUs for all its GPUs, or for none.
			w.Taken[n.Name] = int64(r.IntN(6)/5) * NodeCPUs
			for _, island := range n.Wiring.Islands(n.Stock().Free) {
				if w.Taken[n.Name] == 0 {
					slots = append(slots, slices.Repeat([]slot{slotAt(n, island)}, island.Len()/gpus)...)
				}
			}
		}
		g := w.Gang("g", members, gpus, Segments(size, segmentWithin), Within(within), NVLink(gang.Required), CPUs(1))
		var lengths []int
		for run := range slices.Chunk(g.Waiting(), size) {
			lengths = append(lengths, len(run))
		}
		plan, reason := place.Preview(w.Cluster, g, w, false)
		want := segmentsFit(slots, lengths, within, segmentWithin)
		outcomes[want]++
		if want != (plan != nil) {
			t.Fatalf("seed %d: segments %v of %d GPUs within %q and %q fit: %t, but the reason is %+v", seed, lengths, gpus, segmentWithin, within, want, reason)
		}
		if plan == nil {
			if reason.Cause == gang.NotTogether {
				t.Errorf("seed %d: the reason names no cause", seed)
			}
			continue
		}
		first, taken := map[int]slot{}, map[string]topology.Set{}
		for _, a := range plan.Assignments {
			n, number := w.Cluster.Nodes.Get(a.Node), a.Member.Rank/size
			at := slotAt(n, a.GPUs)
			if first[number] == nil {
				first[number] = at
			}
			if first[-1] == nil {
				first[-1] = at
			}
			if a.Segment.Number != number || at[segmentWithin] != first[number][segmentWithin] || at[within] != first[-1][within] || a.GPUs&^n.Stock().Free|a.GPUs&taken[a.Node] != 0 {
				t.Fatalf("seed %d: rank %d is on %s %v, in %s", seed, a.Member.Rank, a.Node, a.GPUs, segmentsOf(plan))
			}
			taken[a.Node] |= a.GPUs
		}
		if len(plan.Assignments) != members {
			t.Fatalf("seed %d: the plan has %d of %d members", seed, len(plan.Assignments), members)
		}
	}
	if min(outcomes[true], outcomes[false]) < 300 {
		t.Errorf("too few gangs fit, or too few do not: %v", outcomes)
	}
}

// BenchmarkSegments plans 400 segments of 8, and finds too little room for 550, on 5,040 nodes of which a tenth are busy.
func BenchmarkSegments(b *testing.B) {
	w, r := NewWorld(b, "rack"), rand.New(rand.NewPCG(1, 1))
	for i := range 280 {
		w.AddNodes(18, "gb200", InClique(fmt.Sprint("c", i)), InDomains(fmt.Sprint("r", i/8)))
	}
	for _, n := range w.Cluster.Nodes.All() {
		if r.IntN(10) == 0 {
			w.Occupy("busy-"+n.Name, n.Name, Span(0, 3))
		}
	}
	for _, c := range []struct {
		name string
		gang *gang.Gang
		fits bool
	}{
		{"none", w.Gang("g", 3200, 4), true},
		{"cliques", w.Gang("g", 3200, 4, Segments(8, gang.WithinNVLink)), true},
		{"nodes", w.Gang("g", 3200, 1, Segments(4, gang.WithinNode)), true},
		{"waits", w.Gang("g", 4400, 4, Segments(8, gang.WithinNVLink)), false},
	} {
		b.Run(c.name, func(b *testing.B) {
			var txn *cluster.Txn
			for b.Loop() {
				txn = w.Cluster.Begin(w)
				if plan, _ := place.Place(txn, place.Request{Gang: c.gang}); c.fits != (plan != nil) {
					b.Fatalf("it fits: %t", plan != nil)
				}
			}
			b.ReportMetric(float64(txn.Meter.Spent().Nanoseconds()), "metered-ns/op")
		})
	}
}
