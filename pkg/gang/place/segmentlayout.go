package place

import (
	"cmp"
	"slices"

	"gangline.dev/gangline/pkg/gang/cluster"
)

// This file chooses a site for each segment, inside a domain that has room for them all.

// layOut spreads the segments of full length over the sites of one domain. In the layout the first node
// of a site stands for all of it, and a member for a segment.
func (s segmentSearch) layOut(l lengths, sites []*site, level int, h *home) layout {
	s.txn.Meter.Spend(len(sites), cluster.Weighing)
	short, room := 0, roomIn(sites)
	if len(l.short) > 0 {
		short = l.of(l.short[0])
	}
	// Of sites that hold as many segments, a layout takes the first: one that also holds the short
	// segment, and else the smallest.
	slices.SortStableFunc(sites, func(a, b *site) int {
		if (a.room.rest >= short) != (b.room.rest >= short) {
			return cmp.Compare(b.room.rest, a.room.rest)
		}
		return cmp.Compare(a.room.members, b.room.members)
	})
	var offers []*offer
	rooms := map[*cluster.Node]segmentRoom{}
	for _, st := range sites {
		if st.room.full > 0 {
			offers, rooms[st.nodes[0]] = append(offers, &offer{node: st.nodes[0], room: st.room.full, score: st.score}), st.room
		}
	}
	spread := func(segments int) layout {
		return s.whole.layouts.inside(max(level, cluster.CliqueLevel), &shape{}, h, offers, segments)
	}
	best := spread(len(l.full))
	holdsShort := func(p part) bool { return rooms[p.node].full > p.members || rooms[p.node].rest >= short }
	if !slices.ContainsFunc(best.parts, holdsShort) {
		s.openForShort(&best, sites, short, level)
		// Larger sites may hold the short segment too, and save it a domain of its own.
		if room.full > len(l.full) {
			if roomier := spread(len(l.full) + 1); compareOpened(roomier, best) < 0 {
				best = roomier
			}
		}
	}
	best.room = room.members
	return best
}

// openForShort adds to a layout the domains inside a level that a short segment opens, at the least.
func (s segmentSearch) openForShort(l *layout, sites []*site, short, level int) {
	used, nearest := &home{in: map[*cluster.Domain]int{}}, level
	laidOut := map[*cluster.Node]bool{}
	for _, p := range l.parts {
		laidOut[p.node] = true
		for at := range s.group.top {
			used.in[p.node.Domain(at)]++
		}
	}
	for _, st := range sites {
		if st.room.members >= short && !laidOut[st.nodes[0]] {
			nearest = min(nearest, used.nearest(st.nodes[0], s.group.top))
		}
	}
	for at := range nearest {
		if s.txn.Cluster.Network.Known(at) {
			l.opened[at]++
		}
	}
}

// placeFull puts the segments of full length where a region's layout says, in the order of their ranks.
// The caller rolls back if it fails.
func (s segmentSearch) placeFull(l lengths, r region) bool {
	sites := make(map[*cluster.Node]*site, len(r.sites))
	for _, st := range r.sites {
		sites[st.nodes[0]] = st
	}
	left := l.full
	for _, p := range r.layout.parts {
		here := left[:min(p.members, len(left))]
		left = left[len(here):]
		// The segments of one domain are placed as one, unless each needs an island.
		together := max(1, len(here))
		if s.group.segments.inIslands(p.node) {
			together = 1
		}
		for batch := range slices.Chunk(here, together) {
			if !s.fill(sites[p.node].nodes, membersOf(batch), nil) {
				return false
			}
		}
	}
	return len(left) == 0
}

// placeShort puts each short segment into the site nearest to the others that has room, and of those the
// fullest. The caller rolls back if it fails.
func (s segmentSearch) placeShort(l lengths, r region) bool {
	g := s.group
	for _, seg := range l.short {
		h, last := g.home(s.txn), s.txn.Cluster.Roster.Get(l.full[len(l.full)-1].members[0].ID).Host()
		var offers []*offer
		sites, far := map[*offer]*site{}, map[*offer]int{}
		for _, st := range r.sites {
			o := &offer{node: st.nodes[0], score: st.score}
			for _, n := range st.nodes {
				o.room += g.shapeOf(seg.members[0]).roomOn(s.txn, n)
			}
			s.txn.Meter.Spend(len(st.nodes), cluster.Glance)
			if o.room >= l.of(seg) {
				offers, sites[o], far[o] = append(offers, o), st, max(g.segments.level, h.nearest(o.node, g.top))
			}
			if g.segments.domainOf(o.node) == g.segments.domainOf(last) {
				far[o] = -1
			}
		}
		slices.SortStableFunc(offers, func(a, b *offer) int {
			return cmp.Or(cmp.Compare(far[a], far[b]), cmp.Compare(b.score, a.score), cmp.Compare(a.room, b.room))
		})
		if !slices.ContainsFunc(offers, func(o *offer) bool { return s.fill(sites[o].nodes, seg.members, nil) }) {
			return false
		}
	}
	return true
}
