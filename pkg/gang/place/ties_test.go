package place_test

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"gangline.dev/gangline/pkg/gang"
	"gangline.dev/gangline/pkg/gang/place"
	. "gangline.dev/gangline/test/gangtest"
)

// tied are filters for members with volumes, or with wishes about each other.
type tied struct {
	*World
	// disks has each node's free disks, if the members need one. Pinned has the node of those that have
	// theirs, and missing those that cannot get one.
	disks   map[string]int
	pinned  map[string]string
	missing map[string]bool
	// pull is what each member on a node adds to its score.
	pull int64

	there        map[string]int
	asks, scored int
}

func newTied(t *testing.T, nodes int) *tied {
	f := &tied{World: NewWorld(t, "rack"), pinned: map[string]string{}, missing: map[string]bool{}, there: map[string]int{}}
	f.AddNodes(nodes, "hgx-h100")
	return f
}

// withDisks gives each node some disks, and returns a gang whose members need one each.
func (f *tied) withDisks(each, members, gpus int, options ...Option) *gang.Gang {
	f.disks = map[string]int{}
	for _, n := range f.Cluster.Nodes.All() {
		f.disks[n.Name] = each
	}
	g := f.Gang("g", members, gpus, options...)
	for _, m := range g.Waiting() {
		m.Entangled = true
	}
	return g
}

func (f *tied) Fits(m *gang.Member, node string) string {
	f.asks++
	switch pin := f.pinned[m.ID]; {
	case f.missing[m.ID]:
		return "missing"
	case pin != "" && pin != node:
		return "elsewhere"
	case pin == "" && f.disks != nil && f.disks[node] == 0:
		return "no disk"
	}
	return f.World.Fits(m, node)
}

func (f *tied) Add(m *gang.Member, node string) {
	f.count(m, node, 1)
	f.World.Add(m, node)
}

func (f *tied) Remove(m *gang.Member, node string) {
	f.count(m, node, -1)
	f.World.Remove(m, node)
}

func (f *tied) count(m *gang.Member, node string, by int) {
	f.there[node] += by
	if f.disks != nil && f.pinned[m.ID] == "" {
		f.disks[node] -= by
	}
}

func (f *tied) Unready(m *gang.Member) string {
	if f.missing[m.ID] {
		return "missing"
	}
	return ""
}

func (f *tied) Confined(m *gang.Member) map[string]bool {
	if pin := f.pinned[m.ID]; pin != "" {
		return map[string]bool{pin: true}
	}
	return nil
}

func (f *tied) Alike([]*gang.Member) bool  { return len(f.pinned) == 0 }
func (f *tied) Mutual([]*gang.Member) bool { return f.pull != 0 }

func (f *tied) Score(_ *gang.Member, nodes []string) (scores []int64) {
	f.scored += len(nodes)
	for _, node := range nodes {
		scores = append(scores, f.pull*int64(f.there[node]))
	}
	return scores
}

// outcome lists the members' nodes in the order of their IDs, or gives the reason.
func (f *tied) outcome(g *gang.Gang) string {
	plan, r := place.Preview(f.Cluster, g, f, true)
	if plan == nil {
		return strings.TrimSpace(fmt.Sprint(r.Cause, " ", r.Fit, r.Refusals, " ", r.Detail))
	}
	slices.SortFunc(plan.Assignments, func(a, b gang.Assignment) int { return strings.Compare(a.Member.ID, b.Member.ID) })
	var nodes []string
	for _, a := range plan.Assignments {
		nodes = append(nodes, a.Node)
	}
	return strings.Join(nodes, " ")
}

func TestVolumesAndWishes(t *testing.T) {
	for _, tc := range []struct {
		name  string
		nodes int
		given func(f *tied) *gang.Gang
		want  string
	}{
		{"one disk a node", 4, func(f *tied) *gang.Gang { return f.withDisks(1, 3, 2) }, "n0 n1 n2"},
		{"too few disks", 2, func(f *tied) *gang.Gang { return f.withDisks(1, 3, 2) }, "Refused 2 [{no disk 2}]"},
		{"those that have their volumes choose first", 4, func(f *tied) *gang.Gang {
			f.pinned = map[string]string{"g/1": "n0", "g/2": "n1"}
			return f.withDisks(1, 4, 8)
		}, "n2 n0 n1 n3"},
		{"the node of one volume is busy", 4, func(f *tied) *gang.Gang {
			f.pinned = map[string]string{"g/0": "n0", "g/1": "n1", "g/2": "n2"}
			f.Fill("n2", 8)
			return f.withDisks(0, 3, 8)
		}, "Refused 2 [{elsewhere 1}]"},
		{"a missing volume is blamed before busy GPUs", 1, func(f *tied) *gang.Gang {
			f.missing["g/1"] = true
			f.Fill("n0", 8)
			return f.withDisks(2, 2, 1)
		}, "Storage 0 [] missing"},
		{"an extra stands in for a member without its volume", 2, func(f *tied) *gang.Gang {
			f.missing["g/0"] = true
			return f.withDisks(1, 3, 1, Minimum(2))
		}, "n0 n1"},
		{"apart", 2, func(f *tied) *gang.Gang {
			f.pull = -1
			return f.Gang("g", 2, 1)
		}, "n0 n1"},
		{"apart, with extras that do not all fit", 2, func(f *tied) *gang.Gang {
			f.pull = -1
			return f.Gang("g", 6, 4, Minimum(1))
		}, "n0 n1 n1 n0"},
		{"apart, with one node allowed", 2, func(f *tied) *gang.Gang {
			f.pull, f.Tainted["n0"] = -1, true
			return f.Gang("g", 2, 1)
		}, "n1 n1"},
		{"apart, but within a node", 2, func(f *tied) *gang.Gang {
			f.pull = -1
			return f.Gang("g", 2, 1, Within(gang.WithinNode))
		}, "n0 n0"},
		{"apart, and near", 0, func(f *tied) *gang.Gang {
			f.pull = -1
			for _, rack := range []string{"a", "b", "a"} {
				f.AddNodes(1, "hgx-h100", InDomains(rack))
			}
			f.Occupy("busy", "n0", Span(0, 0))
			return f.Gang("g", 2, 1)
		}, "n0 n2"},
		{"apart, in the rack that allows it", 0, func(f *tied) *gang.Gang {
			f.pull = -1
			f.AddNodes(1, "hgx-h100", InDomains("small"))
			f.AddNodes(2, "hgx-h100", InDomains("large"))
			return f.Gang("g", 2, 1, Within("rack"))
		}, "n1 n2"},
		{"apart, but not at the cost of links", 1, func(f *tied) *gang.Gang {
			f.pull = -1
			f.AddNodes(1, "pcie")
			return f.Gang("g", 2, 4)
		}, "n0 n0"},
		{"together", 2, func(f *tied) *gang.Gang {
			f.pull = 1
			return f.Gang("g", 3, 2)
		}, "n0 n0 n0"},
	} {
		t.Run(tc.name, func(t *testing.T) {
			f := newTied(t, tc.nodes)
			if got := f.outcome(tc.given(f)); got != tc.want {
				t.Errorf("got %q, want %q", got, tc.want)
			}
		})
	}
}

func TestAGangWhoseVolumesWereBoundInAnEarlierPlanFitsAgain(t *testing.T) {
	for seed := range uint64(100) {
		dice := rand.New(rand.NewPCG(seed, 0))
		nodes, gpus := 2+dice.IntN(30), 1<<dice.IntN(4)
		f := newTied(t, nodes)
		g := f.withDisks(8/gpus, nodes*8/gpus, gpus)
		for i, slot := range dice.Perm(len(g.Waiting())) {
			if node := fmt.Sprint("n", slot%nodes); dice.IntN(2) == 0 {
				f.pinned[g.Waiting()[i].ID] = node
				f.disks[node]--
			}
		}
		if plan, reason := place.Preview(f.Cluster, g, f, true); plan == nil {
			t.Fatalf("seed %d: %+v", seed, reason)
		}
	}
}

func TestWishesNeverStopAGangNorBreakItsScope(t *testing.T) {
	for seed := range uint64(200) {
		dice := rand.New(rand.NewPCG(seed, 0))
		f := newTied(t, 0)
		for i := range 2 + dice.IntN(6) {
			f.AddNodes(1, []string{"hgx-h100", "dgx1-v100"}[dice.IntN(2)], InDomains(fmt.Sprint("rack", dice.IntN(3))))
			f.Occupy(fmt.Sprint("busy", i), fmt.Sprint("n", i), Span(0, dice.IntN(6)))
		}
		within := []string{"", "rack", gang.WithinNode, gang.WithinNVLink}[dice.IntN(4)]
		g := f.Gang("g", 2+dice.IntN(5), 1+dice.IntN(3), Within(within), CPUs(int64(dice.IntN(30))))
		g.Waiting()[0].Devices = gang.DevicesFor(dice.IntN(4), 0)
		plain, _ := place.Preview(f.Cluster, g, f, true)
		f.pull = []int64{-1, 1}[dice.IntN(2)]
		wished, _ := place.Preview(f.Cluster, g, f, true)
		if (plain == nil) != (wished == nil) {
			t.Fatalf("seed %d: without wishes the plan is %+v, and with them %+v", seed, plain, wished)
		}
		if wished == nil {
			continue
		}
		var places []gang.Place
		for _, a := range wished.Assignments {
			places = append(places, a.Place)
		}
		scope := f.Cluster.Network.Level(wished.Extent.Scope)
		if len(places) != len(g.Waiting()) || !place.Confirm(f.Cluster.Begin(f), g, places) || wished.Extent.Nodes > 1 && scope > f.Cluster.Network.Level(within) {
			t.Fatalf("seed %d: within %q the plan is %+v", seed, within, wished)
		}
	}
}

func TestVolumesAndWishesTakeBoundedWork(t *testing.T) {
	const nodes = 500
	for name, tc := range map[string]struct {
		given func(f *tied) *gang.Gang
		// used is how many nodes the plan has, or 0 for no plan.
		used int
	}{
		"a disk on every node": {func(f *tied) *gang.Gang { return f.withDisks(1, nodes, 1) }, nodes},
		"one disk too few":     {func(f *tied) *gang.Gang { return f.withDisks(1, nodes+1, 1) }, 0},
		"half have their volumes": {func(f *tied) *gang.Gang {
			g := f.withDisks(1, nodes, 1)
			for i := 0; i < nodes; i += 2 {
				f.pinned[fmt.Sprint("g/", i)], f.disks[fmt.Sprint("n", i)] = fmt.Sprint("n", i), 0
			}
			return g
		}, nodes},
		"all would rather be apart": {func(f *tied) *gang.Gang {
			f.pull = -1
			return f.Gang("g", nodes, 1)
		}, nodes},
	} {
		f := newTied(t, nodes)
		used := 0
		if plan, _ := place.Preview(f.Cluster, tc.given(f), f, true); plan != nil {
			used = plan.Extent.Nodes
		}
		if used != tc.used || f.asks > 20*nodes || f.scored > 100*nodes {
			t.Errorf("%s: the plan has %d nodes, want %d, after %d asks and %d scores", name, used, tc.used, f.asks, f.scored)
		}
	}
}
