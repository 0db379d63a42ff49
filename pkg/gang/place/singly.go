package place

import (
	"slices"

	"gangline.dev/gangline/pkg/gang"
	"gangline.dev/gangline/pkg/gang/cluster"
)

// placeSingly is the last resort. An early member's choice can shut out a later one, so it tries
// the members in both directions, and starts afresh a few times without the nodes that failed.
func (s *search) placeSingly(c candidate) bool {
	start, confined := s.txn.Mark(), confinedOf(s.txn, s.group.members)
	if len(confined) > 0 {
		if s.beginPass() && s.placeAround(confined, c) {
			return true
		}
		s.txn.RollBack(start)
	}
	forward := append(confined, except(s.group.members, confined)...)
	reversed := slices.Clone(forward)
	slices.Reverse(reversed)
	for _, order := range [][]*gang.Member{forward, reversed} {
		barred := map[*cluster.Node]bool{}
		for range domainsTried {
			mark := s.txn.Mark()
			if s.beginPass() && s.placeEach(order, c, barred) {
				return true
			}
			if s.txn.Mark() == mark {
				break
			}
			for _, tried := range s.txn.Added(mark) {
				barred[tried.Host()] = true
			}
			s.txn.RollBack(mark)
		}
	}
	return false
}

// beginPass counts a pass over the members, and returns whether there is effort left for it. The first
// is made in any case, or a large gang could never start.
func (s *search) beginPass() bool {
	s.passes++
	return s.passes == 1 || !s.txn.Meter.Skip()
}

// placeEach places members in order, the first of them on a node that is not barred.
func (s *search) placeEach(order []*gang.Member, c candidate, barred map[*cluster.Node]bool) bool {
	for i, m := range order {
		if s.txn.Meter.Stop() || s.passes > 1 && s.txn.Meter.Skip() {
			return false
		}
		nodes := reachable(s.txn, m, s.nodesFor(m, c))
		if i == 0 {
			nodes = slices.DeleteFunc(slices.Clone(nodes), func(n *cluster.Node) bool { return barred[n] })
		}
		if !s.placeShape(s.group.shapeOf(m).only(m), nodes) {
			return false
		}
	}
	return true
}
