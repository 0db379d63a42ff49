package place

import (
	"cmp"

	"gangline.dev/gangline/pkg/gang"
	"gangline.dev/gangline/pkg/gang/cluster"
	"gangline.dev/gangline/pkg/topology"
)

// This file deals with members that must keep apart from each other. The filters would see to that too,
// but only by refusing one layout after another.

// mostShapesApart bounds the shapes whose rules are compared with all members of their group.
const mostShapesApart = 16

func apartOf(txn *cluster.Txn, members []*gang.Member) *gang.Apart {
	if len(members) < 2 || !members[0].Entangled {
		return nil
	}
	return txn.Filters.Apart(members)
}

// mostOn cuts a node's room for the members down to one if they must keep apart.
func (sh *shape) mostOn(n *cluster.Node, room int) int {
	if room > 1 {
		if _, binds := sh.apart.Value(n.Name); binds {
			return 1
		}
	}
	return room
}

// onePerValue keeps, of the offers with one value of the rule's label, the one that the members like
// best, and of those the fullest node.
func onePerValue(apart *gang.Apart, offers []*offer) []*offer {
	if apart == nil {
		return offers
	}
	kept, index := make([]*offer, 0, len(offers)), make(map[string]int, len(offers))
	for _, o := range offers {
		value, binds := apart.Value(o.node.Name)
		at, seen := index[value]
		switch {
		case !binds:
			kept = append(kept, o)
		case !seen:
			index[value], kept = len(kept), append(kept, o)
		case cmp.Or(cmp.Compare(kept[at].score, o.score), cmp.Compare(o.node.Stock().Count, kept[at].node.Stock().Count)) < 0:
			kept[at] = o
		}
	}
	return kept
}

// tooFewValues returns a reason with this cause if the nodes with room have too few values of the
// label by which a shape's members keep apart, and else nil.
func (s survey) tooFewValues(cause gang.Cause, sh *shape, roomOf func(*cluster.Node) int) *gang.Reason {
	if sh.apart == nil {
		return nil
	}
	t := s.group.tally(sh)
	for _, n := range s.txn.Nodes {
		t.Add(n, roomOf(n))
		if t.Enough() {
			return nil
		}
	}
	return &gang.Reason{Cause: cause, Fit: t.most, Detail: sh.apart.Label}
}

// neverAllApart returns a reason if the members of several shapes all keep apart by one rule, as a
// leader and its workers may, and the nodes that any of them could have are too few for that.
func (s survey) neverAllApart() *gang.Reason {
	g := s.group
	if len(g.shapes) < 2 || len(g.shapes) > mostShapesApart {
		return nil
	}
	var rule *gang.Apart
	for i, sh := range g.shapes {
		// The filters go by the rules of the first member.
		its := apartOf(s.txn, append(sh.members[:1:1], g.members...))
		if its == nil || i > 0 && its != rule {
			return nil
		}
		rule = its
	}
	t := Tally{want: len(g.members), level: g.top, top: g.top, apart: rule}
	for _, n := range s.txn.Nodes {
		for _, sh := range g.shapes {
			t.Add(n, s.roomIn(sh.with(topology.Unlinked), n.Emptied()))
		}
		if t.Enough() {
			return nil
		}
	}
	return &gang.Reason{Cause: gang.NeverApart, Fit: t.most, Detail: rule.Label}
}
