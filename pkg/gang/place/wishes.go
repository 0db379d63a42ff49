package place

import (
	"cmp"
	"maps"
	"slices"

	"gangline.dev/gangline/pkg/gang"
	"gangline.dev/gangline/pkg/gang/cluster"
)

const (
	// mostScored bounds the nodes that are scored, over all members, to lay a group out in one domain.
	// Beyond it, several members go by one scoring, of which a group gets at least fewestScorings.
	mostScored, fewestScorings = 30_000, 8
	// domainsWished bounds the domains of a required scope that are compared.
	domainsWished = 3
	// mostAsks bounds the calls of the filters in one domain.
	mostAsks = 200_000
)

// heedWishes returns a plan for the same members in which those that would rather be near each other,
// or apart, are so where there is room. It begins from a plan that holds, and returns that one if it
// finds no other, so that a wish never keeps a gang waiting. The scopes and the links stay as they were.
func heedWishes(txn *cluster.Txn, needs *Needs, plan *gang.Plan) *gang.Plan {
	everyone := slices.Clip(needs.members)
	for _, o := range txn.Cluster.Roster.Of(needs.gang.Key) {
		if !o.Leaving {
			everyone = append(everyone, o.Member)
		}
	}
	// A member that replaces another keeps to the place that was held for it.
	if slices.ContainsFunc(needs.members, func(m *gang.Member) bool { return m.Replaces != "" }) || !txn.Filters.Mutual(everyone) {
		return plan
	}
	// Segments come before wishes.
	if slices.ContainsFunc(needs.groups, hasSegments) {
		return plan
	}
	start := txn.Mark()
	defer txn.RollBack(start)
	moved := false
	for _, g := range needs.groups {
		w, mark := newWishes(newChecker(txn, needs), g, plan), txn.Mark()
		if !w.place() {
			return plan
		}
		moved = moved || slices.ContainsFunc(txn.Added(mark), func(o *cluster.Occupant) bool { return o.Host() != w.planned[o.Member] })
		repack(txn, g, mark)
	}
	if !moved {
		return plan
	}
	return result(txn, needs, start)
}

// wishes places the members of one group again, each where it would rather be beside those before it.
type wishes struct {
	search *search
	// order has the members as the first plan had them, and planned their nodes in that plan.
	order    []*gang.Member
	planned  map[*gang.Member]*cluster.Node
	asksLeft int
}

func newWishes(check *checker, g *group, plan *gang.Plan) *wishes {
	w := &wishes{search: newSearch(check, g), planned: map[*gang.Member]*cluster.Node{}}
	for _, a := range plan.Assignments {
		if a.Member.Group == g.index {
			w.order, w.planned[a.Member] = append(w.order, a.Member), check.txn.Cluster.Nodes.Get(a.Node)
		}
	}
	return w
}

// place puts the members in the domain in which the fewest of them miss the node that they like best.
func (w *wishes) place() bool {
	txn := w.search.txn
	start, domains := txn.Mark(), w.domains()
	best, fewest := -1, 0
	for i, d := range domains {
		missed, placed := w.placeIn(d)
		if placed && (missed == 0 || len(domains) == 1) {
			return true
		}
		txn.RollBack(start)
		if placed && (best < 0 || missed < fewest) {
			best, fewest = i, missed
		}
	}
	if best < 0 {
		return false
	}
	_, placed := w.placeIn(domains[best])
	return placed
}

// domains returns the first plan's domain of the required scope, and then those with the most nodes
// that have room. Nil stands for the whole cluster.
func (w *wishes) domains() []*cluster.Domain {
	txn, g := w.search.txn, w.search.group
	if g.level == g.top {
		return []*cluster.Domain{nil}
	}
	planned := w.planned[g.shapes[0].members[0]].Domain(g.level)
	if g.home(txn).members > 0 {
		return []*cluster.Domain{planned}
	}
	nodes := map[*cluster.Domain]int{}
	for _, n := range txn.Nodes {
		if d := n.Domain(g.level); d != planned && d.Name != "" && g.level != cluster.NodeLevel && g.shapes[0].roomOn(txn, n) > 0 {
			nodes[d]++
		}
	}
	others := slices.SortedFunc(maps.Keys(nodes), func(a, b *cluster.Domain) int {
		return cmp.Or(cmp.Compare(nodes[b], nodes[a]), cmp.Compare(a.Name, b.Name))
	})
	return append([]*cluster.Domain{planned}, others[:min(len(others), domainsWished-1)]...)
}

// placeIn places all members inside a domain, and counts those that would rather have been outside it.
// The caller rolls back if it fails.
func (w *wishes) placeIn(d *cluster.Domain) (missed int, placed bool) {
	txn, g := w.search.txn, w.search.group
	scorings := max(fewestScorings, mostScored/len(txn.Nodes))
	if len(g.shapes) > scorings {
		return 0, false
	}
	w.asksLeft = mostAsks
	each := (len(w.order) + scorings - 1) / scorings
	var ranked []*offer
	var highest int64
	for i, m := range w.order {
		if i%each == 0 || g.shapeOf(m) != g.shapeOf(w.order[i-1]) {
			ranked, highest = w.rank(m, d)
		}
		at := slices.IndexFunc(ranked, func(o *offer) bool { return w.take(m, o) })
		if at < 0 {
			return 0, false
		}
		taken := ranked[at]
		if taken.score < highest {
			missed++
		}
		// The members that go by one scoring take turns among the nodes that are equally good.
		for ; at+1 < len(ranked) && ranked[at+1].score == taken.score; at++ {
			ranked[at], ranked[at+1] = ranked[at+1], taken
		}
	}
	return missed, !g.strays(txn)
}

// take puts a member on the node of an offer, if it can.
func (w *wishes) take(m *gang.Member, o *offer) bool {
	s := w.search
	sh := s.group.shapeOf(m)
	if o.room == 0 || w.asksLeft == 0 || sh.roomOn(s.txn, o.node) == 0 {
		return false
	}
	w.asksLeft--
	if s.check.add(m, o.node, s.layouts.pack(o.node, sh, 1).Sets[0]) {
		return true
	}
	if !m.Entangled {
		// The node would refuse the rest of the shape too.
		o.room = 0
	}
	return false
}

// rank returns the nodes of a domain that have room for a member, the best first, and the highest
// score in any domain.
func (w *wishes) rank(m *gang.Member, d *cluster.Domain) (ranked []*offer, highest int64) {
	txn, g, planned := w.search.txn, w.search.group, w.planned[m]
	// A node whose wiring is not known is the last resort of any plan.
	nodes := slices.DeleteFunc(slices.Clone(txn.Nodes), func(n *cluster.Node) bool { return m.Devices.Count > 0 && n.Wiring == nil && planned.Wiring != nil })
	for _, o := range w.search.check.offers(g.shapeOf(m).only(m), nodes, false) {
		highest = max(highest, o.score)
		if d == nil || !g.anchors(m) || o.node.Domain(d.Level) == d {
			ranked = append(ranked, o)
		}
	}
	h := g.home(txn)
	if i := slices.IndexFunc(ranked, func(o *offer) bool { return o.node == planned }); i >= 0 && m == w.order[0] && h.members == 0 {
		// The first member has no neighbours yet, and the first plan chose its node with the others in mind.
		ranked[i].score = highest
	}
	distances := make(map[*offer]int, len(ranked))
	for _, o := range ranked {
		distances[o] = distance(h, g.top, o.node, planned)
	}
	slices.SortStableFunc(ranked, func(a, b *offer) int {
		return cmp.Or(cmp.Compare(b.score, a.score), cmp.Compare(distances[a], distances[b]), cmp.Compare(a.room, b.room))
	})
	return ranked, highest
}

// distance orders the nodes that a member likes equally: the one that it had, and then those with the
// same model of GPU, by how near they are to its group.
func distance(h *home, top int, n, planned *cluster.Node) int {
	if n == planned {
		return -1
	}
	level := h.nearest(n, top)
	if n.Model != planned.Model {
		level += top + 1
	}
	return level
}
