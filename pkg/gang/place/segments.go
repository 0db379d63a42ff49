package place

import (
	"cmp"
	"slices"

	"gangline.dev/gangline/pkg/gang"
	"gangline.dev/gangline/pkg/gang/cluster"
	"gangline.dev/gangline/pkg/topology"
)

// This file works out which members are in which segment. It keeps nothing between tries: the ranks
// and the places of the members say it all, also to a new leader.

// segment is members that stay in one domain.
type segment struct {
	number int
	// members are to be placed, and must join those that are placed already.
	members []*gang.Member
	placed  []*cluster.Occupant
	// extras counts its members that wait beyond this try.
	extras int
}

// segments is those of a group that have members to place.
type segments struct {
	size, level, top int
	// joining have a domain already, and fresh are free to choose one. Both are in the order of their ranks.
	joining, fresh []*segment
	of             map[*gang.Member]*segment
}

// newSegments returns nil if none of a group's members to place is in a segment.
func newSegments(txn *cluster.Txn, g *group) *segments {
	rule := &g.gang.Groups[g.index].Segments
	if rule.Size == 0 {
		return nil
	}
	s := &segments{size: rule.Size, level: txn.Cluster.Network.Level(rule.Within), top: g.top, of: make(map[*gang.Member]*segment, len(g.members))}
	members := slices.DeleteFunc(slices.Clone(g.members), lacksDevices)
	extras := slices.DeleteFunc(except(g.gang.Groups[g.index].Waiting, g.members), lacksDevices)
	placed := g.staying(txn)
	txn.Meter.Spend(4*(len(members)+len(extras)+len(placed)), cluster.Glance)
	var all []*segment
	if rule.Unranked {
		all = s.byPlace(txn, members, placed, len(extras))
	} else {
		all = s.byRank(rule, members, placed, extras)
	}
	for _, seg := range all {
		for _, m := range seg.members {
			s.of[m] = seg
		}
		if len(seg.members) > 0 && len(seg.placed) > 0 {
			seg.placed = s.inCommonestDomain(seg.placed)
			s.joining = append(s.joining, seg)
		} else if len(seg.members) > 0 {
			s.fresh = append(s.fresh, seg)
		}
	}
	if len(s.of) == 0 || s.level == s.top {
		return nil
	}
	return s
}

func hasSegments(g *group) bool { return g.segments != nil }

func lacksDevices(m *gang.Member) bool { return m.Devices.Count == 0 }

// staying returns the group's occupants with devices, but for the kept places that its members replace.
func (g *group) staying(txn *cluster.Txn) []*cluster.Occupant {
	replaced := map[string]bool{}
	for _, m := range g.members {
		replaced[m.Replaces] = true
	}
	return slices.DeleteFunc(slices.Clone(txn.Cluster.Roster.Of(g.gang.Key)), func(o *cluster.Occupant) bool {
		return o.Leaving || !o.Host().Known() || o.Member.Group != g.index || lacksDevices(o.Member) || replaced[o.Member.ID]
	})
}

func (s *segments) byRank(rule *gang.Segments, members []*gang.Member, placed []*cluster.Occupant, extras []*gang.Member) (all []*segment) {
	byNumber := map[int]*segment{}
	for _, m := range members {
		number := rule.Of(m.Rank)
		if number < 0 {
			continue
		}
		if byNumber[number] == nil {
			byNumber[number] = &segment{number: number}
			all = append(all, byNumber[number])
		}
		byNumber[number].members = append(byNumber[number].members, m)
	}
	for _, o := range placed {
		if seg := byNumber[rule.Of(o.Member.Rank)]; seg != nil {
			seg.placed = append(seg.placed, o)
		}
	}
	for _, m := range extras {
		if seg := byNumber[rule.Of(m.Rank)]; seg != nil {
			seg.extras++
		}
	}
	slices.SortFunc(all, func(a, b *segment) int { return cmp.Compare(a.number, b.number) })
	return all
}

func membersOf(all []*segment) (members []*gang.Member) {
	for _, seg := range all {
		members = append(members, seg.members...)
	}
	return members
}

func (seg *segment) count() int { return len(seg.placed) + len(seg.members) }

// byPlace forms the segments of members without ranks. Those that share a domain are cut into segments
// as they stand. The others first fill the segments that are short, and then begin new ones.
func (s *segments) byPlace(txn *cluster.Txn, members []*gang.Member, placed []*cluster.Occupant, extras int) []*segment {
	lastSize := (len(members) + len(placed) + extras) % s.size
	all, members := s.asTheyStand(txn, members, placed)
	// One that is as long as the gang's last segment will be may well be that one, and lack nobody.
	urgency := func(seg *segment) int {
		if seg.count() == lastSize {
			return 0
		}
		return seg.count()
	}
	slices.SortStableFunc(all, func(a, b *segment) int { return cmp.Compare(urgency(b), urgency(a)) })
	members = roleByRole(members)
	numbered := len(all) == 0
	for i := 0; len(members) > 0; i++ {
		if i == len(all) {
			all = append(all, &segment{number: -1})
		}
		seg := all[i]
		if numbered {
			seg.number = i
		}
		taken := min(len(members), s.size-seg.count())
		seg.members, members = append(seg.members, members[:taken]...), members[taken:]
		seg.extras = min(extras, s.size-seg.count())
	}
	return all
}

// asTheyStand cuts the placed members of each domain into segments, with the members for which a place is
// kept there. It also returns the other members.
func (s *segments) asTheyStand(txn *cluster.Txn, members []*gang.Member, placed []*cluster.Occupant) (all []*segment, others []*gang.Member) {
	replacing, places := map[*cluster.Occupant]*gang.Member{}, slices.Clone(placed)
	for _, m := range members {
		if kept := cmp.Or(txn.Cluster.Roster.Get(m.Replaces), txn.Vacated(m)); kept != nil && kept.Host().Known() {
			replacing[kept], places = m, append(places, kept)
		} else {
			others = append(others, m)
		}
	}
	slices.SortFunc(places, func(a, b *cluster.Occupant) int {
		return cmp.Or(cmp.Compare(a.Node, b.Node), cmp.Compare(a.GPUs(), b.GPUs()), cmp.Compare(a.Member.ID, b.Member.ID))
	})
	last := map[spot]*segment{}
	for _, o := range places {
		at := s.spotOf(o)
		if last[at] == nil || last[at].count() == s.size {
			last[at] = &segment{number: -1}
			all = append(all, last[at])
		}
		if m := replacing[o]; m != nil {
			last[at].members = append(last[at].members, m)
		} else {
			last[at].placed = append(last[at].placed, o)
		}
	}
	return all, others
}

// roleByRole keeps the members of each role together, since each workload of a gang counts its ranks from 0.
func roleByRole(members []*gang.Member) []*gang.Member {
	first := map[string]int{}
	for i, m := range slices.Backward(members) {
		first[m.Role] = i
	}
	slices.SortStableFunc(members, func(a, b *gang.Member) int { return cmp.Compare(first[a.Role], first[b.Role]) })
	return members
}

// spot is a domain that can hold a segment, or an NVLink island in it.
type spot struct {
	domain *cluster.Domain
	island topology.Set
}

func (s *segments) spotOf(o *cluster.Occupant) spot {
	n := o.Host()
	at := spot{domain: s.domainOf(n)}
	if s.inIslands(n) && n.Wiring != nil {
		for _, island := range n.Wiring.Islands(topology.FirstN(len(n.UUIDs))) {
			if island&o.GPUs() != 0 {
				at.island |= island
			}
		}
	}
	return at
}

// inCommonestDomain returns those of a segment's occupants that are where most of them are. That is all of
// them, unless the annotations, the ranks or the nodes' labels have changed since they were placed.
func (s *segments) inCommonestDomain(placed []*cluster.Occupant) []*cluster.Occupant {
	counts, best := map[spot]int{}, spot{}
	for _, o := range placed {
		at := s.spotOf(o)
		counts[at]++
		if counts[at] > counts[best] {
			best = at
		}
	}
	return slices.DeleteFunc(placed, func(o *cluster.Occupant) bool { return s.spotOf(o) != best })
}

// domainAt returns a node's domain at a level, or nil at the top. Where that is not known it returns the
// node itself, which is inside one domain of any level.
func domainAt(n *cluster.Node, level, top int) *cluster.Domain {
	if level == top {
		return nil
	}
	if d := n.Domain(level); d.Name != "" {
		return d
	}
	return n.Domain(cluster.NodeLevel)
}

func (s *segments) domainOf(n *cluster.Node) *cluster.Domain { return domainAt(n, s.level, s.top) }

// overNVLink reports whether there are segments, and NVLink must join each.
func (s *segments) overNVLink() bool { return s != nil && s.level == cluster.CliqueLevel }

// inIslands reports whether a segment on a node must keep to one of its NVLink islands.
func (s *segments) inIslands(n *cluster.Node) bool { return s.overNVLink() && n.Clique == "" }

// part returns a group of some of the members that must be in one domain, with some that are there already.
func (g *group) part(members []*gang.Member, placed []*cluster.Occupant) *group {
	p := &group{gang: g.gang, index: g.index, patient: g.patient, members: members, level: g.segments.level, top: g.top, isPart: true, beside: placed}
	p.sortIntoShapes(func(m *gang.Member) *shape { return g.shapeOf(m).only() })
	return p
}

// splitsSegment reports whether any segment of the members, which all have places, is in several domains.
func (g *group) splitsSegment(txn *cluster.Txn) bool {
	return g.segments != nil && slices.ContainsFunc(slices.Concat(g.segments.joining, g.segments.fresh), func(seg *segment) bool {
		return g.part(seg.members, seg.placed).strays(txn)
	})
}

// segmentOn describes the segment of a member that has a place on a node, or returns nil if it is in none.
func (n *Needs) segmentOn(txn *cluster.Txn, m *gang.Member, node *cluster.Node) *gang.Segment {
	for _, g := range n.groups {
		if g.segments == nil || g.segments.of[m] == nil {
			continue
		}
		d, number := g.segments.domainOf(node), g.segments.of[m].number
		if g.segments.inIslands(node) {
			return &gang.Segment{Number: number, Scope: gang.WithinNVLink}
		}
		return &gang.Segment{Number: number, Scope: txn.Cluster.Network.Name(d.Level), Domain: d.Name}
	}
	return nil
}
