package place

import (
	"cmp"
	"slices"

	"gangline.dev/gangline/pkg/gang"
	"gangline.dev/gangline/pkg/gang/cluster"
)

// segmentSearch places a group that has segments. It counts the room of each domain, lays the segments out
// over the domains as others lay members out over nodes, and has a search of its own fill each domain.
type segmentSearch struct {
	whole *search
	txn   *cluster.Txn
	group *group
	pools [][]*cluster.Node
}

func newSegmentSearch(whole *search, pools [][]*cluster.Node) segmentSearch {
	return segmentSearch{whole, whole.txn, whole.group, pools}
}

// place places every member, or changes nothing.
func (s segmentSearch) place() bool {
	mark := s.txn.Mark()
	if len(s.join()) == 0 && s.placeFresh() {
		return true
	}
	s.txn.RollBack(mark)
	// Segments that choose one after another may miss the one island that the whole group must be in.
	if s.group.level == cluster.CliqueLevel && s.whole.placeOnOneNode(s.pools) && !s.group.splitsSegment(s.txn) {
		return true
	}
	s.txn.RollBack(mark)
	return false
}

// join places the members of the segments that have a domain, and returns the segments that find no room there.
func (s segmentSearch) join() (failed []*segment) {
	g := s.group
	if len(g.segments.joining) == 0 {
		return nil
	}
	siteOf := func(n *cluster.Node) [2]*cluster.Domain {
		return [2]*cluster.Domain{g.segments.domainOf(n), domainAt(n, g.level, g.top)}
	}
	nodes := map[[2]*cluster.Domain][]*cluster.Node{}
	for _, pool := range s.pools {
		s.txn.Meter.Spend(2*len(pool), cluster.Glance)
		for _, n := range pool {
			nodes[siteOf(n)] = append(nodes[siteOf(n)], n)
		}
	}
	for _, seg := range g.segments.joining {
		if !s.fill(nodes[siteOf(seg.placed[0].Host())], seg.members, seg.placed) {
			failed = append(failed, seg)
		}
	}
	return failed
}

// fill places some members on the nodes of one domain, beside some that are there, or changes nothing.
func (s segmentSearch) fill(nodes []*cluster.Node, members []*gang.Member, beside []*cluster.Occupant) bool {
	part := s.group.part(members, beside)
	s.txn.Meter.Spend(len(nodes)*len(part.shapes), cluster.Glance)
	for _, sh := range part.shapes {
		room := 0
		for _, n := range nodes {
			room += sh.roomOn(s.txn, n)
		}
		if room < len(sh.members) {
			return false
		}
	}
	s.txn.Meter.Spend(10, cluster.Weighing)
	inside := &search{txn: s.txn, check: s.whole.check, group: part, layouts: s.whole.layouts}
	return !s.txn.Meter.Stop() && inside.placeIn([][]*cluster.Node{nodes})
}

// placeFresh places the segments that are free to choose their domains, and then the members that are in
// no segment. The caller rolls back if it fails.
func (s segmentSearch) placeFresh() bool {
	fresh := s.group.segments.fresh
	if len(fresh) == 0 {
		return s.placeOthers(slices.Concat(s.pools...))
	}
	// A segment that its extras will join later should be where there is room for them too.
	if slices.ContainsFunc(fresh, func(seg *segment) bool { return seg.extras > 0 }) {
		if placed, _ := s.placeByCount(lengthsOf(fresh, true)); placed {
			return true
		}
	}
	l := lengthsOf(fresh, false)
	placed, unsure := s.placeByCount(l)
	if placed || !unsure && !s.group.mixed() {
		return placed
	}
	mark := s.txn.Mark()
	for i, r := range s.scopes(l, false) {
		if i > 0 && s.txn.Meter.Skip() {
			break
		}
		if s.placeInTurn(l, r.sites, false) == len(fresh) && s.placeOthers(r.pool) {
			return true
		}
		s.txn.RollBack(mark)
	}
	return false
}

// mixed reports whether the members with devices are of several shapes, so that no count of room is exact.
func (g *group) mixed() bool { return len(g.shapes) > 1 && g.shapes[1].size() > 0 }

// placeByCount goes by the room for the leading shape, first by devices alone and then by the filters too.
// Unsure reports that the segments may fit although it has failed.
func (s segmentSearch) placeByCount(l lengths) (placed, unsure bool) {
	placed, refused := s.placeTightest(l, false)
	if !refused {
		return placed, false
	}
	placed, refused = s.placeTightest(l, true)
	return placed, refused || slices.ContainsFunc(s.group.members, isEntangled)
}

// region is the sites of one pool in one domain, with a layout of the segments of full length over them.
type region struct {
	pool   []*cluster.Node
	sites  []*site
	layout layout
}

// scopes returns a region for each pool and each domain that the whole group may be kept within.
func (s segmentSearch) scopes(l lengths, measure bool) (all []region) {
	// The members of other segments have places by now, and the filters must not be asked about them again.
	lead, check := s.group.part(membersOf(s.group.segments.fresh), nil).shapes[0], s.whole.check
	for _, pool := range s.pools {
		offers := check.offers(lead, pool, measure)
		if check.limited {
			if _, room := check.afford(lead, offers); room < len(lead.members) {
				continue
			}
		}
		byNode := make(map[*cluster.Node]offer, len(offers))
		for _, o := range offers {
			byNode[o.node] = *o
		}
		counter := siteCounter{s.txn, s.group, lead, l.longest(), func(n *cluster.Node) offer { return byNode[n] }, s.txn.Stock}
		for _, sites := range counter.scopes(pool) {
			all = append(all, region{pool: pool, sites: sites})
		}
	}
	return all
}

// placeTightest tries the domains of one level after another, tightest first. Refused reports that some
// had room by the count, and the members could not be placed there.
func (s segmentSearch) placeTightest(l lengths, measure bool) (placed, refused bool) {
	g, mark := s.group, s.txn.Mark()
	scopes := slices.DeleteFunc(s.scopes(l, measure), func(r region) bool { return l.fit(roomIn(r.sites)) < l.count() })
	tightest := min(g.segments.level, g.level)
	for level := tightest; level <= g.level && len(scopes) > 0; level++ {
		if level > tightest && level < g.level && !s.txn.Cluster.Network.Known(level) {
			continue
		}
		for i, r := range s.regions(l, scopes, level) {
			if i > 0 && s.txn.Meter.Skip() || i == domainsTried && level < g.level {
				break
			}
			if s.placeFull(l, r) && s.placeShort(l, r) && s.placeOthers(r.pool) {
				return true, false
			}
			s.txn.RollBack(mark)
			if !measure {
				return false, true
			}
			refused = true
		}
	}
	return false, refused
}

// regions returns the domains of a level that hold the segments and the rest of the group, the best first.
func (s segmentSearch) regions(l lengths, scopes []region, level int) (found []region) {
	h := s.group.home(s.txn)
	domainOf := func(st *site) *cluster.Domain { return domainAt(st.nodes[0], level, s.group.top) }
	for _, scope := range scopes {
		s.txn.Meter.Spend(2*len(scope.sites), cluster.Glance)
		for _, sites := range gather(scope.sites, domainOf) {
			if d := domainOf(sites[0]); (d == nil || h.in[d] == h.members) && l.fit(roomIn(sites)) == l.count() {
				found = append(found, region{scope.pool, sites, s.layOut(l, sites, level, h)})
			}
		}
	}
	slices.SortStableFunc(found, func(a, b region) int { return compareLayouts(a.layout, b.layout) })
	return found
}

// placeInTurn is the last resort: each segment takes the first site that it fits in, the largest first. It
// returns how many fit. Unless told to go on, it ends at the first that does not. The caller rolls back.
func (s segmentSearch) placeInTurn(l lengths, sites []*site, goOn bool) (placed int) {
	slices.SortStableFunc(sites, func(a, b *site) int { return cmp.Compare(b.room.members, a.room.members) })
	all, at := slices.Concat(l.full, l.short), 0
	for i, seg := range all {
		if i > 0 && !s.alike(seg, all[i-1]) {
			at = 0
		}
		for at < len(sites) && !s.fill(sites[at].nodes, seg.members, nil) {
			if s.txn.Meter.Skip() {
				return placed
			}
			at++
		}
		if at < len(sites) {
			placed++
		} else if !goOn {
			break
		}
	}
	return placed
}

// alike reports whether a site that has refused one segment would refuse the other.
func (s segmentSearch) alike(a, b *segment) bool {
	return slices.EqualFunc(a.members, b.members, func(x, y *gang.Member) bool {
		return x.Kind() == y.Kind() && confinement(s.txn, x) == nil && confinement(s.txn, y) == nil
	})
}

// placeOthers places the members that are in no segment, and checks the scope of the whole group. The
// caller rolls back if it fails.
func (s segmentSearch) placeOthers(pool []*cluster.Node) bool {
	g, c := s.group, candidate{pool: pool}
	if g.level < g.top {
		c.domain = domainAt(g.home(s.txn).first, g.level, g.top)
	}
	for _, sh := range g.shapes {
		others := slices.DeleteFunc(slices.Clone(sh.members), func(m *gang.Member) bool { return g.segments.of[m] != nil })
		if len(others) > 0 && !s.whole.placeShape(sh.only(others...), s.whole.nodesFor(others[0], c)) {
			return false
		}
	}
	return !g.strays(s.txn)
}
