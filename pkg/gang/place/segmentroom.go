package place

import (
	"cmp"
	"slices"

	"gangline.dev/gangline/pkg/gang/cluster"
)

// This file counts how many segments the domains hold. For members that are alike the count is exact: the
// segments of full length take the same room wherever they go, and a shorter one takes what they leave.

// lengths is how much room each of some segments asks for.
type lengths struct {
	// full are the longest segments, in the order of their ranks, and short the others, the longest first.
	full, short []*segment
	// withExtras is true if a segment also asks for room for its members that wait beyond this try.
	withExtras bool
}

func lengthsOf(all []*segment, withExtras bool) lengths {
	l := lengths{withExtras: withExtras}
	sorted := slices.SortedStableFunc(slices.Values(all), func(a, b *segment) int { return cmp.Compare(l.of(b), l.of(a)) })
	full := 0
	for full < len(sorted) && l.of(sorted[full]) == l.of(sorted[0]) {
		full++
	}
	l.full, l.short = sorted[:full], sorted[full:]
	return l
}

func (l lengths) of(seg *segment) int {
	if l.withExtras {
		return len(seg.members) + seg.extras
	}
	return len(seg.members)
}

func (l lengths) longest() int { return l.of(l.full[0]) }
func (l lengths) count() int   { return len(l.full) + len(l.short) }

// fit returns how many of the segments some room holds. With several short ones it may be fewer.
func (l lengths) fit(r segmentRoom) int {
	fit := min(r.full, len(l.full))
	for _, seg := range l.short {
		if r.full > len(l.full) || r.rest >= l.of(seg) {
			fit++
		}
	}
	return fit
}

// segmentRoom is what some domains hold: members, segments of full length, and beside those the longest short one.
type segmentRoom struct{ members, full, rest int }

func roomOf(members, length int) segmentRoom {
	return segmentRoom{members, members / length, members % length}
}

func (r segmentRoom) plus(other segmentRoom) segmentRoom {
	return segmentRoom{r.members + other.members, r.full + other.full, max(r.rest, other.rest)}
}

// site is the nodes of one domain that can hold segments.
type site struct {
	nodes []*cluster.Node
	room  segmentRoom
	// score is the best of its nodes that have room.
	score int64
}

func roomIn(sites []*site) (sum segmentRoom) {
	for _, st := range sites {
		sum = sum.plus(st.room)
	}
	return sum
}

// gather sorts items by a key, in the order in which the keys first appear.
func gather[T any, K comparable](items []T, keyOf func(T) K) (groups [][]T) {
	index := map[K]int{}
	for _, item := range items {
		key := keyOf(item)
		at, seen := index[key]
		if !seen {
			at, index[key], groups = len(groups), len(groups), append(groups, nil)
		}
		groups[at] = append(groups[at], item)
	}
	return groups
}

// siteCounter counts the room of sites for segments of one length.
type siteCounter struct {
	txn    *cluster.Txn
	group  *group
	shape  *shape
	length int
	// offerOn returns how many members a node takes, and stockOf the devices that they would take.
	offerOn func(*cluster.Node) offer
	stockOf func(*cluster.Node) cluster.Stock
}

// scopes sorts nodes into their sites, and those into the domains that the whole group may be kept within.
func (c siteCounter) scopes(nodes []*cluster.Node) (all [][]*site) {
	g, h := c.group, c.group.home(c.txn)
	c.txn.Meter.Spend(4*len(nodes), cluster.Glance)
	scopeOf := func(n *cluster.Node) *cluster.Domain { return domainAt(n, g.level, g.top) }
	for _, inScope := range gather(nodes, scopeOf) {
		if d := scopeOf(inScope[0]); d != nil && h.in[d] != h.members {
			continue
		}
		var sites []*site
		for _, inDomain := range gather(inScope, g.segments.domainOf) {
			sites = append(sites, c.site(inDomain))
		}
		all = append(all, sites)
	}
	return all
}

func (c siteCounter) site(nodes []*cluster.Node) *site {
	st, members := &site{nodes: nodes}, 0
	for _, n := range nodes {
		o := c.offerOn(n)
		members, st.score = members+o.room, max(st.score, o.score)
	}
	st.room = roomOf(members, c.length)
	if members > 1 && c.length > 1 && c.group.segments.inIslands(nodes[0]) {
		st.room = c.inIslands(c.stockOf(nodes[0]), members)
	}
	return st
}

// inIslands returns the room of a node's NVLink islands, which take no more than so many members together.
func (c siteCounter) inIslands(stock cluster.Stock, members int) segmentRoom {
	var r segmentRoom
	if stock.Node.Wiring == nil {
		return segmentRoom{members: members, rest: 1}
	}
	for _, island := range stock.Node.Wiring.Islands(stock.Free | stock.Shared) {
		inside := stock.Only(island)
		inside.Count = min(inside.Count, inside.Free.Len())
		r = r.plus(roomOf(c.shape.room(inside), c.length))
	}
	if r.full > members/c.length {
		return roomOf(members, c.length)
	}
	return segmentRoom{members, r.full, min(max(r.rest, 1), members-r.full*c.length)}
}

// Gaps tells how much more room the domains need for a further segment of the leading members.
type Gaps struct {
	segments *segments
	// room is what each domain has now, less what the segments need that must be there.
	room map[*cluster.Domain]int
	// length is that of the segments which lack a domain, or 0 if none does.
	length int
}

// Gaps returns nil if the members are not in segments.
func (l Lead) Gaps(txn *cluster.Txn) *Gaps {
	s := l.segments
	if s == nil {
		return nil
	}
	gaps := &Gaps{segments: s, room: map[*cluster.Domain]int{}}
	txn.Meter.Spend(2*len(txn.Nodes), cluster.Glance)
	for _, n := range txn.Nodes {
		if room := l.Room(txn, n); room > 0 && l.Eligible(txn, n) {
			gaps.room[s.domainOf(n)] += room
		}
	}
	for _, seg := range s.joining {
		gaps.room[s.domainOf(seg.placed[0].Host())] -= len(seg.members)
	}
	if len(s.fresh) == 0 {
		return gaps
	}
	fresh, full := lengthsOf(s.fresh, false), 0
	gaps.length = fresh.longest()
	for _, room := range gaps.room {
		full += max(0, room) / gaps.length
	}
	if full >= len(fresh.full) && len(fresh.short) > 0 {
		// Only a short segment is left over, and it must do with what the others leave.
		for d, room := range gaps.room {
			gaps.room[d] = min(room, room%gaps.length)
		}
		gaps.length = fresh.of(fresh.short[0])
	}
	return gaps
}

// Domain returns the domain in which a known node's room counts.
func (g *Gaps) Domain(n *cluster.Node) *cluster.Domain { return g.segments.domainOf(n) }

// Next returns for how many more members a domain needs room before a further segment fits, once it has
// gained room for some. That is 0 if more room is of no use. Tied is true if no other domain will do.
func (g *Gaps) Next(d *cluster.Domain, gained int) (members int, tied bool) {
	switch room := g.room[d] + gained; {
	case room < 0:
		return -room, true
	case g.length > 0:
		return g.length - room%g.length, false
	}
	return 0, false
}
