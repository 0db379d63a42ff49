package place

import (
	"cmp"

	"gangline.dev/gangline/pkg/gang"
	"gangline.dev/gangline/pkg/gang/cluster"
)

// This file deals with members that must keep apart from each other. The filters would see to that too,
// but only by refusing one layout after another.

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
