package topology

import (
	"cmp"
	"math"
	"slices"
)

// Switch stands for the NVSwitch in a tree.
const Switch = -1

// Schedule is the rings and the trees behind a set's Quality. Each of the two uses the links by
// itself: they are two ways to run a collective, and not to be run together.
type Schedule struct {
	Rings []RingUse `json:"rings"`
	Trees []TreeUse `json:"trees"`
}

// RingUse is a directed ring, taken some number of times.
type RingUse struct {
	// Order lists the GPUs as data visits them, before it returns to the first.
	Order []int `json:"order"`
	Count int   `json:"count"`
	// Switched says that the hops go through the switch, where both their ends are on it.
	Switched bool `json:"switched"`
}

// TreeUse is a spanning tree, and how much of a link it takes on each of its edges.
type TreeUse struct {
	// Edges are pairs of parent and child, each after the edge that reaches its parent.
	Edges  [][2]int `json:"edges"`
	Weight float64  `json:"weight"`
}

// Schedule returns as many rings as Rate counts for s, and trees whose weights add up to its Trees.
// Where Rate is not exact, its Trees is an estimate and the weights may add up to less.
func (w *Wiring) Schedule(s Set) Schedule {
	plan := Schedule{Rings: []RingUse{}, Trees: []TreeUse{}}
	s &= w.all
	q, gpus := w.Rate(s), slices.Collect(s.All())
	if q.GPUs < 2 || q.Linkage == Unlinked {
		return plan
	}
	links := w.leastSwitchLinks(s)
	if links > 0 {
		star := [][2]int{{gpus[0], Switch}}
		for _, i := range gpus[1:] {
			star = append(star, [2]int{Switch, i})
		}
		plan = Schedule{[]RingUse{{gpus, links, true}}, []TreeUse{{star, float64(links)}}}
	}
	if w.onSwitch(s) {
		return plan
	}
	g := w.directGraph(s)
	for _, ring := range g.listRings(q.Rings - links) {
		plan.addRing(ring, gpus, false)
	}
	if len(plan.Rings) == 0 && q.Rings > 0 {
		// Only a ring that mixes direct links with the switch is left.
		plan.addRing(w.peerGraph(s).listRings(1)[0], gpus, true)
	}
	for _, t := range g.packTrees() {
		for at, e := range t.Edges {
			t.Edges[at] = [2]int{gpus[e[0]], gpus[e[1]]}
		}
		plan.Trees = append(plan.Trees, t)
	}
	if len(plan.Trees) == 0 {
		plan.Trees = []TreeUse{{w.mixedTree(gpus), 1}}
	}
	slices.SortStableFunc(plan.Trees, func(a, b TreeUse) int {
		return cmp.Compare(math.Round(b.Weight/tolerance), math.Round(a.Weight/tolerance))
	})
	return plan
}

func (plan *Schedule) addRing(ring, gpus []int, switched bool) {
	order := make([]int, len(ring))
	for at, i := range ring {
		order[at] = gpus[i]
	}
	if at := slices.IndexFunc(plan.Rings, func(r RingUse) bool { return r.Switched == switched && slices.Equal(r.Order, order) }); at >= 0 {
		plan.Rings[at].Count++
		return
	}
	plan.Rings = append(plan.Rings, RingUse{order, 1, switched})
}

// listRings returns up to count rings that fit together.
func (g graph) listRings(count int) (rings [][]int) {
	if len(g) > exactGPUs {
		return g.listSomeRings(count)
	}
	var s ringSearch
	s.n = len(g)
	for i, row := range g {
		copy(s.unused[i*exactGPUs:], row)
	}
	for options := g.allRings(nil, 0, 0, FirstN(len(g))&^1); count > 0 && len(options) > 0; count-- {
		next := s.nextRing(options, count)
		if next == 0 {
			break
		}
		options = avoiding(options, s.take(next))
		order := []int{0}
		for len(order) < len(g) {
			order = append(order, (next >> (order[len(order)-1] * exactGPUs)).First())
		}
		rings = append(rings, order)
	}
	return rings
}

// nextRing returns a ring beside which count-1 more fit, or 0. It gives every ring a short search
// before it gives any a long one.
func (s *ringSearch) nextRing(options []Set, count int) Set {
	var whole []Set
	s.price, whole = relax(options, &s.unused)
	for _, effort := range []int{fullEffort / 16, fullEffort} {
		for at, ring := range slices.Concat(whole, options) {
			try, start := *s, []Set(nil)
			if at < len(whole) {
				start = slices.Delete(slices.Clone(whole), at, at+1)
			}
			full := try.take(ring)
			if found, _ := try.reach(avoiding(options, full), start, count-1, effort); found {
				return ring
			}
		}
	}
	return 0
}

// listSomeRings returns up to count rings, found greedily. One link on each hop carries a ring and
// its reverse.
func (g graph) listSomeRings(count int) (rings [][]int) {
	for g = g.clone(); len(rings) < count; {
		peers := make([]Set, len(g))
		for i := range g {
			for j := range g {
				peers[i] |= Set(min(g[i][j], 1)) << j
			}
		}
		ring := findRing(peers, FirstN(len(g)), 0, len(g))
		if ring == nil {
			break
		}
		back := slices.Clone(ring)
		slices.Reverse(back[1:])
		for _, r := range [][]int{ring, back} {
			for at, i := range r {
				g[i][r[(at+1)%len(r)]]--
			}
			rings = append(rings, r)
		}
	}
	return rings[:min(count, len(rings))]
}

// mixedTree spans GPUs that are connected only with the help of the switch.
func (w *Wiring) mixedTree(gpus []int) [][2]int {
	ends := append(slices.Clone(gpus), Switch)
	edges := cheapestTree(len(ends), func(i, j int) float64 {
		i, j = ends[min(i, j)], ends[max(i, j)]
		if j == Switch && w.switched.Has(i) || j != Switch && w.gpus[i].direct.Has(j) {
			return 0
		}
		return math.Inf(1)
	})
	for at, e := range edges {
		edges[at] = [2]int{ends[e[0]], ends[e[1]]}
	}
	return edges
}
