package place

import (
	"cmp"
	"slices"

	"gangline.dev/gangline/pkg/gang"
	"gangline.dev/gangline/pkg/gang/cluster"
	"gangline.dev/gangline/pkg/topology"
)

// group is the members to place of one of the gang's groups.
type group struct {
	gang    *gang.Gang
	index   int
	patient bool
	members []*gang.Member
	// level is the widest that the group may span, and top that of the whole cluster.
	level, top int
	// shapes has the members by kind, the largest first. That one leads: its layout chooses the domain.
	shapes []*shape
	// byKind is nil while there is only one.
	byKind map[gang.Kind]*shape
	// segments is nil if none of the members is in one.
	segments *segments
	// isPart marks some of a group's members that must be in one domain, with those in beside and no others.
	isPart bool
	beside []*cluster.Occupant
}

func newGroup(txn *cluster.Txn, of *gang.Gang, index int, members []*gang.Member, patient bool) *group {
	network := &txn.Cluster.Network
	g := &group{
		gang: of, index: index, patient: patient, members: members, level: network.Level(of.Groups[index].Within), top: network.Top(),
	}
	g.sortIntoShapes(func(m *gang.Member) *shape {
		return &shape{ask: cluster.Ask{Devices: m.Devices}, pool: txn.Filters.Pool(m)}
	})
	for _, sh := range g.shapes {
		sh.apart = apartOf(txn, sh.members)
	}
	g.segments = newSegments(txn, g)
	g.askForRings()
	// Members without GPUs are exempt from NVLink also when they come alone, after the others.
	hasDevices := func(o *cluster.Occupant) bool { return o.Member.Group == index && o.Member.Devices.Count > 0 }
	if g.level == cluster.CliqueLevel && g.shapes[0].size() == 0 && slices.ContainsFunc(txn.Cluster.Roster.Of(of.Key), hasDevices) {
		g.level = g.top
	}
	return g
}

// sortIntoShapes sets shapes and byKind. NewShape returns one without members for a member's kind.
func (g *group) sortIntoShapes(newShape func(*gang.Member) *shape) {
	if oneKind(g.members) {
		g.shapes = []*shape{newShape(g.members[0])}
		g.shapes[0].members = g.members
		return
	}
	g.byKind = map[gang.Kind]*shape{}
	for _, m := range g.members {
		sh := g.byKind[m.Kind()]
		if sh == nil {
			sh = newShape(m)
			g.byKind[m.Kind()], g.shapes = sh, append(g.shapes, sh)
		}
		sh.members = append(sh.members, m)
	}
	slices.SortStableFunc(g.shapes, largerFirst)
}

func (g *group) shapeOf(m *gang.Member) *shape {
	if g.byKind == nil {
		return g.shapes[0]
	}
	return g.byKind[m.Kind()]
}

func largerFirst(a, b *shape) int {
	return cmp.Or(cmp.Compare(b.size(), a.size()), cmp.Compare(len(b.members), len(a.members)))
}

func (g *group) mayUse(n *cluster.Node) bool {
	return slices.ContainsFunc(g.shapes, func(sh *shape) bool { return sh.pool.Has(n.Name) })
}

// tally begins to add up room for the members of one of the group's shapes.
func (g *group) tally(sh *shape) Tally {
	t := Tally{want: len(sh.members), level: g.top, top: g.top, apart: sh.apart}
	if g.anchors(sh.members[0]) {
		t.level = g.level
	}
	return t
}

func (g *group) askForRings() {
	for _, sh := range g.shapes {
		sh.ask.Linkage = gang.Linked(sh.ask.Devices.GPUs(), true)
	}
}

// lowered returns a shape's linkage, cut down to most. A group within NVLink never goes without links,
// nor does one whose segments are.
func (g *group) lowered(sh *shape, most topology.Linkage) topology.Linkage {
	if most == topology.Unlinked && (g.gang.Groups[g.index].Within == gang.WithinNVLink || g.segments.overNVLink()) {
		return sh.ask.Linkage
	}
	return min(sh.ask.Linkage, most)
}

// lower cuts what every shape asks for down to most, and returns whether any asked for more.
func (g *group) lower(most topology.Linkage) (changed bool) {
	for _, sh := range g.shapes {
		linkage := g.lowered(sh, most)
		changed = changed || linkage != sh.ask.Linkage
		sh.ask.Linkage = linkage
	}
	return changed
}
