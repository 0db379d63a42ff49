package place_test

import (
	"fmt"
	"math/bits"
	"math/rand/v2"
	"slices"
	"testing"

	"gangline.dev/gangline/pkg/gang"
	"gangline.dev/gangline/pkg/gang/cluster"
	"gangline.dev/gangline/pkg/gang/place"
	"gangline.dev/gangline/pkg/quota"
	"gangline.dev/gangline/pkg/topology"
	. "gangline.dev/gangline/test/gangtest"
)

func TestPlacement(t *testing.T) {
	for _, tc := range []struct {
		name  string
		given func(w *World) *gang.Gang
		// want is the places, or the cause of waiting.
		want string
	}{
		{"two quads of a mesh", func(w *World) *gang.Gang {
			w.AddNodes(1, "dgx1-v100")
			return w.Gang("g", 2, 4)
		}, "n0:0-3 n0:4-7"},
		{"NVLink before PCIe", func(w *World) *gang.Gang {
			w.AddNodes(1, "pcie")
			w.AddNodes(1, "hgx-h100")
			return w.Gang("g", 1, 2)
		}, "n1:0,1"},
		{"one GPU goes to the busier node", func(w *World) *gang.Gang {
			w.AddNodes(2, "hgx-h100")
			w.Occupy("busy", "n1", Span(0, 2))
			return w.Gang("g", 1, 1)
		}, "n1:3"},
		{"a filter rules a node out", func(w *World) *gang.Gang {
			w.AddNodes(2, "hgx-h100")
			w.Tainted["n0"] = true
			return w.Gang("g", 1, 8)
		}, "n1:0-7"},
		{"a node without wiring comes last", func(w *World) *gang.Gang {
			w.AddNodes(1, "hgx-h100", func(n *cluster.Node) { n.Wiring, n.UUIDs = nil, nil })
			w.AddNodes(1, "pcie")
			return w.Gang("g", 1, 8)
		}, "n1:0-7"},
		{"and never serves required", func(w *World) *gang.Gang {
			w.AddNodes(1, "hgx-h100", func(n *cluster.Node) { n.Wiring, n.UUIDs = nil, nil })
			return w.Gang("g", 1, 2, NVLink(gang.Required))
		}, "NeverLinked"},
		{"the rack that leaves the large one whole", func(w *World) *gang.Gang {
			w.AddNodes(3, "hgx-h100", InDomains("large"))
			w.AddNodes(2, "hgx-h100", InDomains("small"))
			return w.Gang("g", 2, 8)
		}, "n3:0-7 n4:0-7"},
		{"a model limit steers to another model", func(w *World) *gang.Gang {
			w.AddNodes(1, "hgx-h100")
			w.AddNodes(1, "dgx1-v100")
			w.Cluster.Ledger().SetQuotas([]quota.Quota{{Name: "q", Default: true, Models: map[string]int64{"H100": 4 * Milli}}})
			return w.Gang("g", 1, 8)
		}, "n1:0-7"},
		{"or keeps the gang waiting", func(w *World) *gang.Gang {
			w.AddNodes(1, "hgx-h100")
			w.Cluster.Ledger().SetQuotas([]quota.Quota{{Name: "q", Default: true, Models: map[string]int64{"H100": 4 * Milli}}})
			return w.Gang("g", 2, 4)
		}, "OverQuota"},
		{"a gang is charged whole", func(w *World) *gang.Gang {
			w.AddNodes(1, "hgx-h100")
			w.Cluster.Ledger().SetQuotas([]quota.Quota{{Name: "q", Default: true, PerUser: GPULimit(3)}})
			return w.Gang("g", 4, 1)
		}, "OverQuota"},
		{"small members make the minimum where any will do", func(w *World) *gang.Gang {
			w.AddNodes(1, "hgx-h100")
			return w.Gang("g", 2, 1, Minimum(1), func(g *gang.Gang) { g.Waiting()[0].Devices.Count = 9 })
		}, "n0:0"},
		{"but not in place of a first rank", func(w *World) *gang.Gang {
			w.AddNodes(1, "hgx-h100")
			return w.Gang("g", 2, 1, Minimum(1), func(g *gang.Gang) { g.Waiting()[0].Devices.Count, g.Groups[0].Ranked = 9, true })
		}, "NeverFits"},
		{"too large", func(w *World) *gang.Gang {
			w.AddNodes(2, "hgx-h100")
			return w.Gang("g", 3, 8)
		}, "NeverFits"},
		{"too few free", func(w *World) *gang.Gang {
			w.AddNodes(1, "hgx-h100")
			w.Occupy("busy", "n0", Span(0, 4))
			return w.Gang("g", 1, 4)
		}, "TooFewGPUs"},
		{"free on different nodes", func(w *World) *gang.Gang {
			w.AddNodes(2, "hgx-h100")
			w.Occupy("a", "n0", Span(0, 4))
			w.Occupy("b", "n1", Span(0, 4))
			return w.Gang("g", 1, 4)
		}, "Fragmented"},
		{"free but not linked", func(w *World) *gang.Gang {
			w.AddNodes(1, "dgx1-v100")
			w.Occupy("busy", "n0", Span(2, 5))
			return w.Gang("g", 1, 4)
		}, "NoLinkedSet"},
		{"any takes them", func(w *World) *gang.Gang {
			w.AddNodes(1, "dgx1-v100")
			w.Occupy("busy", "n0", Span(2, 5))
			return w.Gang("g", 1, 4, NVLink(gang.Any))
		}, "n0:0,1,6,7"},
		{"out of CPUs", func(w *World) *gang.Gang {
			w.AddNodes(1, "hgx-h100")
			w.Occupy("busy", "n0", Span(0, 0), CPUs(60))
			return w.Gang("g", 1, 1, CPUs(8))
		}, "Refused"},
		{"a failed GPU", func(w *World) *gang.Gang {
			w.AddNodes(1, "hgx-h100", func(n *cluster.Node) { n.Unavailable, n.Allocatable = Span(3, 3), 7 })
			return w.Gang("g", 1, 8)
		}, "GPUsUnavailable"},
		{"no rack is large enough", func(w *World) *gang.Gang {
			w.AddNodes(1, "hgx-h100", InDomains("a"))
			w.AddNodes(1, "hgx-h100", InDomains("b"))
			return w.Gang("g", 2, 8, Within("rack"))
		}, "NeverWithin"},
	} {
		t.Run(tc.name, func(t *testing.T) {
			w := NewWorld(t, "rack")
			plan, reason := place.Preview(w.Cluster, tc.given(w), w, true)
			got := ""
			if plan != nil {
				w.Cluster.Occupy(plan)
				got = w.Where("g")
			} else {
				got = string(reason.Cause)
			}
			if got != tc.want {
				t.Errorf("got %s, want %s", got, tc.want)
			}
		})
	}
}

// randomCluster has up to eight partly busy nodes in racks and zones.
func randomCluster(t *testing.T, r *rand.Rand, kinds ...string) *World {
	w := NewWorld(t, "rack", "zone")
	for i := range 1 + r.IntN(8) {
		w.AddNodes(1, kinds[r.IntN(len(kinds))], InDomains(fmt.Sprint("r", r.IntN(3)), fmt.Sprint("z", r.IntN(2))))
		name := fmt.Sprint("n", i)
		if busy := topology.Set(r.Uint32()&r.Uint32()) & w.Cluster.Nodes.Get(name).Usable(); busy != 0 {
			w.Occupy("busy-"+name, name, busy, CPUs(r.Int64N(40)))
		}
		w.Tainted[name] = r.IntN(8) == 0
	}
	return w
}

// bruteRoom tries every way to cut sets of a size and linkage out of some GPUs.
func bruteRoom(w *topology.Wiring, free topology.Set, size int, need topology.Linkage) (most int) {
	if free.Len() < size {
		return 0
	}
	lowest := free & -free
	most = bruteRoom(w, free&^lowest, size, need)
	for s := free; s != 0; s = (s - 1) & free {
		if s&lowest != 0 && s.Len() == size && w.Rate(s).Linkage >= need {
			most = max(most, 1+bruteRoom(w, free&^s, size, need))
		}
	}
	return most
}

func bruteRooms(w *World, m *gang.Member, need topology.Linkage) (rooms []int) {
	for _, n := range w.Cluster.Nodes.All() {
		room := min(bruteRoom(n.Wiring, n.Stock().Free, m.Devices.GPUs(), need), int((NodeCPUs-w.Taken[n.Name])/m.Charge["cpu"]))
		if w.Tainted[n.Name] {
			room = 0
		}
		rooms = append(rooms, room)
	}
	return rooms
}

func TestFindsAPlacementWheneverOneExists(t *testing.T) {
	placed := 0
	for seed := range uint64(1500) {
		r := rand.New(rand.NewPCG(seed, 1))
		w := randomCluster(t, r, "dgx1-v100", "hgx-h100", "bridged-pairs", "pcie")
		g := w.Gang("g", 1+r.IntN(8), 1+r.IntN(4), CPUs(1+r.Int64N(30)), NVLink([]gang.Policy{gang.Any, gang.Required}[r.IntN(2)]))
		m, need := g.Waiting()[0], topology.Unlinked
		if g.NVLink == gang.Required {
			need = topology.Connected
			if slices.ContainsFunc(w.Cluster.Nodes.All(), func(n *cluster.Node) bool {
				return !w.Tainted[n.Name] && bruteRoom(n.Wiring, n.Usable(), m.Devices.GPUs(), topology.Ring) > 0
			}) {
				need = topology.Ring
			}
		}
		room := 0
		for _, each := range bruteRooms(w, m, need) {
			room += each
		}
		plan, reason := place.Preview(w.Cluster, g, w, true)
		if (plan != nil) != (room >= len(g.Waiting())) {
			t.Fatalf("seed %d: %d members, room for %d, but the plan is %v and the reason %+v", seed, len(g.Waiting()), room, plan, reason)
		}
		if plan == nil {
			continue
		}
		placed++
		for _, a := range plan.Assignments {
			if a.GPUs.Len() != m.Devices.GPUs() || a.GPUs&^w.Cluster.Free(a.Node) != 0 || a.Quality.Linkage < need || w.Fits(a.Member, a.Node) != "" {
				t.Fatalf("seed %d: %+v is no place for it", seed, a)
			}
			w.Cluster.Put(cluster.Occupant{Place: a.Place})
			w.Taken[a.Node] += m.Charge["cpu"]
		}
	}
	if placed < 300 || placed > 1200 {
		t.Errorf("%d of 1500 gangs were placed, which tests only one side", placed)
	}
}

// reach returns the tightest of node, rack, zone and cluster that holds some nodes, and how many
// domains they are in at the scope inside that one.
func reach(nodes []*cluster.Node) (scope, domains int) {
	for scope, key := range []func(*cluster.Node) string{
		func(n *cluster.Node) string { return n.Name },
		func(n *cluster.Node) string { return n.Domains[0] + n.Domains[1] },
		func(n *cluster.Node) string { return n.Domains[1] },
	} {
		distinct := map[string]bool{}
		for _, n := range nodes {
			distinct[key(n)] = true
		}
		if len(distinct) == 1 {
			return scope, domains
		}
		domains = len(distinct)
	}
	return 3, domains
}

func TestScopeAndDomainsEqualBruteForce(t *testing.T) {
	seen := map[int]int{}
	for seed := range uint64(2000) {
		r := rand.New(rand.NewPCG(seed, 2))
		w := randomCluster(t, r, "hgx-h100")
		g := w.Gang("g", 1+r.IntN(12), 1+r.IntN(4), CPUs(1+r.Int64N(16)))
		rooms := bruteRooms(w, g.Waiting()[0], topology.Ring)
		var want []int
		for subset := uint(1); subset < 1<<len(rooms); subset++ {
			var nodes []*cluster.Node
			room := 0
			for rest := subset; rest != 0; rest &= rest - 1 {
				i := bits.TrailingZeros(rest)
				nodes, room = append(nodes, w.Cluster.Nodes.All()[i]), room+rooms[i]
			}
			if scope, domains := reach(nodes); room >= len(g.Waiting()) && (want == nil || slices.Compare([]int{scope, domains}, want) < 0) {
				want = []int{scope, domains}
			}
		}
		var got []int
		if plan, _ := place.Preview(w.Cluster, g, w, true); plan != nil {
			var nodes []*cluster.Node
			for _, a := range plan.Assignments {
				nodes = append(nodes, w.Cluster.Nodes.Get(a.Node))
			}
			scope, domains := reach(nodes)
			got = []int{scope, domains}
			seen[scope]++
			expectContiguousRanks(t, seed, nodes)
		}
		if !slices.Equal(got, want) {
			t.Fatalf("seed %d: scope and domains are %v, want %v", seed, got, want)
		}
	}
	for scope := range 4 {
		if seen[scope] < 50 {
			t.Errorf("only %d gangs had scope %d", seen[scope], scope)
		}
	}
}

func expectContiguousRanks(t *testing.T, seed uint64, nodes []*cluster.Node) {
	for _, level := range []int{cluster.NodeLevel, cluster.CliqueLevel + 1, cluster.CliqueLevel + 2} {
		left := map[*cluster.Domain]bool{}
		for i := 1; i < len(nodes); i++ {
			if from, to := nodes[i-1].Domain(level), nodes[i].Domain(level); from != to {
				left[from] = true
				if left[to] {
					t.Fatalf("seed %d: rank %d returns to %s", seed, i, to.Name)
				}
			}
		}
	}
}

func TestSharesFillOneGPUBeforeOpeningTheLeastHarmful(t *testing.T) {
	w := NewWorld(t)
	w.AddNodes(2, "dgx1-v100")
	for _, key := range []string{"a", "b", "c"} {
		w.Submit(key, 1, 0, Memory(10))
	}
	w.Expect("a b c")
	first := w.Cluster.Roster.Get("a/0")
	if w.Where("b") != w.Where("a") || w.Where("c") != w.Where("a") {
		t.Fatalf("the shares are on %s, %s and %s, want one GPU", w.Where("a"), w.Where("b"), w.Where("c"))
	}
	if used := w.Cluster.Ledger().Used(first.Member.Owner)[quota.GPU]; used != 3*312 {
		t.Errorf("they count as %d thousandths of a GPU, want 936", used)
	}
	want, _ := first.Host().Wiring.Pick(first.Host().Stock().Free, topology.Ask{GPUs: 1})
	w.Submit("d", 1, 0, Memory(10))
	w.Expect("d")
	if got := w.Where("d"); got != first.Node+":"+want.String() {
		t.Errorf("the fourth share is on %s, want GPU %v of %s", got, want, first.Node)
	}
	w.Finish("a", "b", "c", "d")
	if w.Cluster.Free(first.Node) != topology.FirstN(8) {
		t.Errorf("only GPUs %v turned whole again", w.Cluster.Free(first.Node))
	}
}

func TestSharesKeepToTheirLimits(t *testing.T) {
	w := NewWorld(t)
	w.AddNodes(1, "hgx-h100", func(n *cluster.Node) { n.MaxShares = 2 })
	w.Occupy("busy", "n0", Span(1, 7))
	w.Submit("huge", 1, 0, Memory(33))
	w.Submit("pair", 2, 0, Memory(1))
	w.Submit("third", 1, 0, Memory(1))
	w.Expect("pair")
	w.ExpectCause("huge", gang.NeverFits)
	w.ExpectCause("third", gang.NoShare)

	w.Submit("urgent", 1, 1, Priority(1), NVLink(gang.Any))
	w.Expect("-pair")
	w.Drain()
	w.Expect("urgent")
}
