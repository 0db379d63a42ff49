package place

import (
	"slices"

	"gangline.dev/gangline/pkg/gang"
	"gangline.dev/gangline/pkg/gang/cluster"
	"gangline.dev/gangline/pkg/topology"
)

// neverInSegments returns a reason if counting shows that a group's segments would not fit even if nothing else ran.
func (s survey) neverInSegments() *gang.Reason {
	g := s.group
	if g.segments == nil || g.home(s.txn).members > 0 {
		return nil
	}
	linkage := g.shapes[0].ask.Linkage
	if g.gang.NVLink != gang.Required {
		linkage = min(g.lowered(g.shapes[0], topology.Unlinked), topology.Connected)
	}
	return s.countSegments(gang.NeverInSegments, linkage, (*cluster.Node).Emptied, func(sh *shape, n *cluster.Node) int { return s.roomIn(sh, n.Emptied()) })
}

// countSegments returns a reason with this cause if the nodes have room for too few segments. It returns
// nil if a count cannot tell, because the members differ in size or must join others.
func (s survey) countSegments(cause gang.Cause, linkage topology.Linkage, stockOf func(*cluster.Node) cluster.Stock, accepts func(*shape, *cluster.Node) int) *gang.Reason {
	g, lead := s.group, s.group.shapes[0].with(linkage)
	var shapes []*shape
	for _, sh := range g.shapes {
		if sh.size() > 0 {
			shapes = append(shapes, sh.with(linkage))
		}
	}
	if len(g.segments.joining) > 0 || slices.ContainsFunc(shapes, func(sh *shape) bool { return sh.ask.Devices != lead.ask.Devices }) {
		return nil
	}
	offerOn := func(n *cluster.Node) (o offer) {
		for _, sh := range shapes {
			o.room += sh.mostOn(n, min(len(sh.members), accepts(sh, n)))
		}
		if o.room > 0 {
			o.room = min(o.room, lead.room(stockOf(n)))
		}
		return o
	}
	l, fit := lengthsOf(g.segments.fresh, false), 0
	for _, sites := range (siteCounter{s.txn, g, lead, l.longest(), offerOn, stockOf}).scopes(s.txn.Nodes) {
		fit = max(fit, l.fit(roomIn(sites)))
	}
	return g.tooFewSegments(cause, fit)
}

// tooFewSegments returns a reason with this cause unless all the segments fit.
func (g *group) tooFewSegments(cause gang.Cause, fit int) *gang.Reason {
	all := slices.Concat(g.segments.joining, g.segments.fresh)
	if fit == len(all) {
		return nil
	}
	r := &gang.Reason{Cause: cause, Ask: g.shapes[0].ask.Devices, Within: g.gang.Groups[g.index].Within, Segments: gang.SegmentFit{Count: len(all), Fit: fit}}
	r.Fit = len(g.members)
	for _, seg := range all[fit:] {
		r.Fit -= len(seg.members)
	}
	return r
}

// whyNotInSegments blames the segments of a group if too few of them fit now.
func (d diagnosis) whyNotInSegments() *gang.Reason {
	for _, g := range d.needs.groups {
		if g.segments == nil {
			continue
		}
		s := survey{d.txn, g}
		accepts := func(sh *shape, n *cluster.Node) int {
			room := min(len(sh.members), sh.roomOn(d.txn, n))
			if s.shuns(sh, n) {
				return 0
			}
			if !slices.ContainsFunc(sh.members[:room], isEntangled) {
				room, _ = d.check.probe(sh, n, room)
			}
			return room
		}
		if r := s.countSegments(gang.TooFewSegments, g.shapes[0].ask.Linkage, d.txn.Stock, accepts); r != nil {
			return r
		}
		if r := d.trySegments(s); r != nil {
			return r
		}
	}
	return nil
}

// trySegments places as many segments as it can, and returns a reason if that is not all.
func (d diagnosis) trySegments(wiring survey) *gang.Reason {
	defer d.txn.RollBack(d.txn.Mark())
	g := wiring.group
	nodes := slices.DeleteFunc(slices.Clone(d.txn.Nodes), func(n *cluster.Node) bool { return wiring.shuns(g.shapes[0], n) })
	s := newSegmentSearch(newSearch(d.check, g), [][]*cluster.Node{nodes})
	failed, fit := s.join(), 0
	if len(g.segments.fresh) > 0 {
		l, mark := lengthsOf(g.segments.fresh, false), d.txn.Mark()
		for _, r := range s.scopes(l, false) {
			fit = max(fit, s.placeInTurn(l, r.sites, true))
			d.txn.RollBack(mark)
		}
	}
	r := g.tooFewSegments(gang.TooFewSegments, fit+len(g.segments.joining)-len(failed))
	if r == nil || d.txn.Meter.Cut() {
		return nil
	}
	if len(failed) > 0 {
		r.Where = g.segments.domainOf(failed[0].placed[0].Host()).Name
	}
	return r
}
