package place

import (
	"slices"

	"gangline.dev/gangline/pkg/gang"
	"gangline.dev/gangline/pkg/gang/cluster"
	"gangline.dev/gangline/pkg/topology"
)

// domainsTried bounds the domains that a group is tried in at one level, unless it must stay within
// that level. The first is nearly always right for a group of one shape.
const domainsTried = 16

// search places the members of one group, all or none. Each method whose name begins with "place"
// returns whether it succeeded.
type search struct {
	txn     *cluster.Txn
	check   *checker
	group   *group
	layouts *layouts
	// passes counts how often the members were placed one by one.
	passes, rivals int
}

func newSearch(check *checker, g *group) *search {
	return &search{txn: check.txn, check: check, group: g, layouts: &layouts{txn: check.txn}}
}

// run places the group with the best links that it can get, and that the gang's policy accepts.
func (s *search) run() bool {
	s.group.askForRings()
	if s.placeAll() {
		return true
	}
	wiring := survey{s.txn, s.group}
	changed := wiring.settleForWiring()
	if changed && s.placeAll() {
		return true
	}
	if wiring.insists() {
		return false
	}
	for _, most := range []topology.Linkage{topology.Connected, topology.Unlinked} {
		changed = s.group.lower(most)
		if changed && s.placeAll() {
			return true
		}
	}
	return false
}

// placeAll places every member with the linkage that its shape asks for now, or changes nothing.
// It takes one GPU model if it can, then any, and only then nodes whose wiring is not known.
func (s *search) placeAll() bool {
	for _, sh := range s.group.shapes {
		if s.txn.Meter.Stop() || !s.couldFit(sh) {
			return false
		}
	}
	everywhere := [][]*cluster.Node{s.txn.Nodes}
	if s.group.shapes[0].size() == 0 {
		return s.placeIn(everywhere)
	}
	var wired []*cluster.Node
	var models [][]*cluster.Node
	byCount := false
	for _, n := range s.txn.Nodes {
		if n.Full() || !s.group.mayUse(n) {
			continue
		}
		if n.Wiring == nil {
			byCount = byCount || n.Stock().Count > 0
			continue
		}
		if s.txn.Stock(n).Count == 0 && (!s.check.shares || n.Stock().Shared == 0) {
			continue
		}
		wired = append(wired, n)
		i := slices.IndexFunc(models, func(pool []*cluster.Node) bool { return pool[0].Model == n.Model })
		if i < 0 {
			i, models = len(models), append(models, nil)
		}
		models[i] = append(models[i], n)
	}
	if first := s.group.home(s.txn).first; first != nil && first.Wiring != nil {
		models = slices.DeleteFunc(models, func(pool []*cluster.Node) bool { return pool[0].Model != first.Model })
	}
	if s.placeIn(models) {
		return true
	}
	if (len(models) != 1 || len(models[0]) < len(wired)) && s.placeIn([][]*cluster.Node{wired}) {
		return true
	}
	return byCount && s.group.gang.NVLink != gang.Required && s.placeIn(everywhere)
}

// couldFit is a quick test that a shape fits somewhere by itself. It asks the filters only for a
// group of several shapes, which would otherwise be tried in one domain after another in vain, and
// for entangled members that are alike, which would be tried one by one.
func (s *search) couldFit(sh *shape) bool {
	measure := len(s.group.shapes) > 1
	if slices.ContainsFunc(sh.members, isEntangled) {
		measure = s.txn.Filters.Alike(sh.members)
	}
	s.txn.Meter.Spend(len(s.txn.Nodes), cluster.Glance)
	// Asking the filters is dear, so the devices are counted first.
	return s.hasRoom(sh, false) && (!measure || s.hasRoom(sh, true))
}

func (s *search) hasRoom(sh *shape, measure bool) bool {
	t := s.group.tally(sh)
	for _, n := range s.txn.Nodes {
		room := min(len(sh.members), sh.roomOn(s.txn, n))
		if measure {
			room, _ = s.check.probe(sh, n, room)
		}
		t.Add(n, room)
		if t.Enough() {
			return true
		}
	}
	return false
}

// placeIn places the group in the tightest scope that one of the pools has room in.
//
// Asking the filters about every node is most of the cost of planning. So the first round goes by
// GPUs alone and asks only about the places that it chose: if those pass, they are also the best
// of the places that pass.
func (s *search) placeIn(pools [][]*cluster.Node) bool {
	if s.group.segments != nil {
		return newSegmentSearch(s, pools).place()
	}
	if s.placeOnOneNode(pools) {
		return true
	}
	if s.group.level == cluster.NodeLevel || s.alone() {
		return false
	}
	placed, refused := s.placeAcrossNodes(pools, guessed)
	if refused {
		placed, refused = s.placeAcrossNodes(pools, measured)
	}
	if !placed && (refused || slices.ContainsFunc(s.group.members, isEntangled)) {
		placed, _ = s.placeAcrossNodes(pools, oneByOne)
	}
	return placed
}

func isEntangled(m *gang.Member) bool { return m.Entangled }

// alone reports whether there is one member to place, and none that it must be near.
func (s *search) alone() bool { return len(s.group.members) == 1 && s.group.home(s.txn).members == 0 }

// placeOnOneNode places the group on the best single node, in one NVLink island if it can.
func (s *search) placeOnOneNode(pools [][]*cluster.Node) bool {
	members := slices.DeleteFunc(slices.Clone(s.group.members), func(m *gang.Member) bool { return !s.group.anchors(m) })
	fits := nodeFits(s.check, s.group, pools, members)
	for i, fit := range fits {
		if s.txn.Meter.Stop() {
			return false
		}
		mark := s.txn.Mark()
		if s.alone() && s.check.ask(members[0], fit.offer.node) == "" {
			s.rivals = countRivals(s.check, members[0], fits[i:])
		}
		if s.placeOn(fit.offer.node, members, fit.packing.Sets) && s.placeLoose() {
			return true
		}
		s.txn.RollBack(mark)
	}
	return false
}

// placeOn gives the first members one set each. The caller rolls back if it fails.
func (s *search) placeOn(n *cluster.Node, members []*gang.Member, sets []topology.Set) bool {
	for i, gpus := range sets {
		if !s.check.add(members[i], n, gpus) {
			return false
		}
	}
	return true
}

// placeLoose places the members that do not anchor the group.
func (s *search) placeLoose() bool {
	for _, sh := range s.group.shapes {
		if !s.group.anchors(sh.members[0]) && !s.placeShape(sh, s.txn.Nodes) {
			return false
		}
	}
	return true
}

// method is a way to place members inside a domain.
type method uint8

const (
	// guessed lays the leading shape out by free GPUs, and gives up at the first refusal.
	guessed method = iota
	// measured first asks the filters how many members each node takes.
	measured
	// oneByOne asks afresh for each member, which rules between pods may call for.
	oneByOne
)

// placeAcrossNodes tries the domains of one level after another, tightest first. Refused reports
// that some layout was found but could not be carried out, so that a more careful method may succeed.
func (s *search) placeAcrossNodes(pools [][]*cluster.Node, how method) (placed, refused bool) {
	g := s.group
	offers := make([][]*offer, len(pools))
	for i, pool := range pools {
		offers[i] = s.check.offers(g.shapes[0], pool, how == measured)
	}
	// A layout is as tight as its domain allows, so a required level stands for those inside it.
	tightest := cluster.CliqueLevel
	if g.level < g.top || how == oneByOne {
		tightest = g.level
	}
	for level := tightest; level <= g.level; level++ {
		if level < g.level && !s.txn.Cluster.Network.Known(level) {
			continue
		}
		candidates := s.candidates(pools, offers, level)
		if level < g.level {
			candidates = candidates[:min(len(candidates), domainsTried)]
		}
		for i, c := range candidates {
			if i > 0 && s.txn.Meter.Skip() {
				break
			}
			mark := s.txn.Mark()
			if how == oneByOne && s.placeSingly(c) || how != oneByOne && s.placeLayout(g.shapes[0], c.layout) && s.placeRest(c) {
				return true, false
			}
			s.txn.RollBack(mark)
			if how == guessed {
				return false, true
			}
			refused = true
		}
	}
	return false, refused
}

// candidate is a domain that has room for the leading shape.
type candidate struct {
	layout layout
	pool   []*cluster.Node
	// domain is nil for the whole cluster.
	domain *cluster.Domain
}

func (s *search) candidates(pools [][]*cluster.Node, offers [][]*offer, level int) (found []candidate) {
	lead, h := s.group.shapes[0], s.group.home(s.txn)
	for i, pool := range pools {
		for _, b := range s.layouts.split(offers[i], level) {
			if b.domain != nil && (b.domain.Name == "" || h.in[b.domain] != h.members) {
				continue
			}
			if affordable, room := s.check.afford(lead, b.offers); room >= len(lead.members) {
				l := s.layouts.inside(level, lead, h, affordable, len(lead.members))
				l.room = room
				found = append(found, candidate{l, pool, b.domain})
			}
		}
	}
	slices.SortStableFunc(found, func(a, b candidate) int { return compareLayouts(a.layout, b.layout) })
	return found
}

// nodesFor returns the nodes that a member may take once the group has chosen its domain.
func (s *search) nodesFor(m *gang.Member, c candidate) (inside []*cluster.Node) {
	nodes := c.pool
	if m.Devices.Count == 0 {
		nodes = s.txn.Nodes
	}
	if c.domain == nil || !s.group.anchors(m) {
		return nodes
	}
	for _, n := range nodes {
		if n.Domain(c.domain.Level) == c.domain {
			inside = append(inside, n)
		}
	}
	return inside
}

// placeRest places the shapes after the first, each as near to those before as it can.
func (s *search) placeRest(c candidate) bool {
	for _, sh := range s.group.shapes[1:] {
		if !s.placeShape(sh, s.nodesFor(sh.members[0], c)) {
			return false
		}
	}
	return true
}

func (s *search) placeShape(sh *shape, nodes []*cluster.Node) bool {
	for _, measure := range []bool{false, true} {
		offers, room := s.check.afford(sh, s.check.offers(sh, nodes, measure))
		if room < len(sh.members) {
			return false
		}
		mark := s.txn.Mark()
		if s.placeLayout(sh, s.layouts.inside(s.group.top, sh, s.group.home(s.txn), offers, len(sh.members))) {
			return true
		}
		s.txn.RollBack(mark)
	}
	return false
}

// placeLayout puts a shape's members where a layout says, in the order of their ranks. The caller
// rolls back if it fails.
func (s *search) placeLayout(sh *shape, l layout) bool {
	members := sh.members
	for _, p := range l.parts {
		sets := s.layouts.pack(p.node, sh, p.members).Sets
		if !s.placeOn(p.node, members, sets) {
			return false
		}
		members = members[len(sets):]
	}
	return len(members) == 0
}
