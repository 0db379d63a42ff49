package place

import (
	"slices"

	"gangline.dev/gangline/pkg/gang"
	"gangline.dev/gangline/pkg/gang/cluster"
	"gangline.dev/gangline/pkg/topology"
)

// home is where some members of a gang are so far, in the tried state.
type home struct {
	members int
	// in counts the members in each domain, and count the domains at each level.
	in    map[*cluster.Domain]int
	count [cluster.Levels]int
	// unnamed marks the levels at which some member's domain is not known.
	unnamed [cluster.Levels]bool
	// first is some member's node, and gpus are the members' GPUs there.
	first *cluster.Node
	gpus  topology.Set
}

func homeOf(txn *cluster.Txn, occupants []*cluster.Occupant, counts func(*gang.Member) bool) *home {
	h := &home{}
	txn.Meter.Spend(4*len(occupants), cluster.Glance)
	for _, o := range occupants {
		n := o.Host()
		if o.Leaving || !n.Known() || !counts(o.Member) {
			continue
		}
		h.members++
		if h.first == nil {
			h.first, h.in = n, map[*cluster.Domain]int{}
		}
		if n == h.first {
			h.gpus |= o.GPUs()
		}
		for level := range txn.Cluster.Network.Top() {
			d := n.Domain(level)
			h.in[d]++
			if h.in[d] == 1 {
				h.count[level]++
				h.unnamed[level] = h.unnamed[level] || d.Name == ""
			}
		}
	}
	return h
}

// single reports whether all members are in one known domain of a level.
func (h *home) single(level int) bool { return h.count[level] == 1 && !h.unnamed[level] }

// nearest returns the tightest level at which a node shares a domain with some member, or else top.
func (h *home) nearest(n *cluster.Node, top int) (level int) {
	for level < top && h.in[n.Domain(level)] == 0 {
		level++
	}
	return level
}

// home returns where the members are that anchor the group.
func (g *group) home(txn *cluster.Txn) *home {
	occupants := txn.Cluster.Roster.Of(g.gang.Key)
	if g.isPart {
		occupants = slices.Clip(g.beside)
		for _, m := range g.members {
			if o := txn.Cluster.Roster.Get(m.ID); o != nil {
				occupants = append(occupants, o)
			}
		}
	}
	return homeOf(txn, occupants, func(m *gang.Member) bool { return m.Group == g.index && g.anchors(m) })
}

// strays reports whether the members that anchor the group reach beyond the scope that it requires.
func (g *group) strays(txn *cluster.Txn) bool {
	if g.level == g.top {
		return false
	}
	h := g.home(txn)
	if h.count[cluster.NodeLevel] > 1 {
		return !h.single(g.level)
	}
	return g.level == cluster.CliqueLevel && h.gpus.Len() > 1 && !h.first.Connected(h.gpus)
}

// anchors reports whether a member counts toward the group's scope. One without GPUs, such as a
// launcher, may need a node of another kind and moves little data, so it counts only if the user
// asked for a node or a network level, or if the members to place are all like it.
func (g *group) anchors(m *gang.Member) bool {
	return m.Devices.Count > 0 || g.level != cluster.CliqueLevel && g.level != g.top || g.shapes[0].size() == 0
}

// extent returns how far the members reach that anchor any group of the gang.
func extent(txn *cluster.Txn, needs *Needs) gang.Extent {
	h := homeOf(txn, txn.Cluster.Roster.Of(needs.gang.Key), func(m *gang.Member) bool {
		return m.Devices.Count > 0 || slices.ContainsFunc(needs.groups, func(g *group) bool { return m.Group == g.index && g.anchors(m) })
	})
	network := &txn.Cluster.Network
	e := gang.Extent{Members: h.members, Nodes: h.count[cluster.NodeLevel]}
	level := cluster.NodeLevel
	for level < network.Top() && !h.single(level) {
		level++
	}
	if level < network.Top() {
		e.Scope, e.Domain = network.Name(level), h.first.Domain(level).Name
	}
	if level == cluster.NodeLevel {
		if h.members > 1 && h.gpus.Len() > 1 && h.first.Connected(h.gpus) {
			e.Scope = gang.WithinNVLink
		}
		return e
	}
	// A level at which some of the gang's nodes have no domain says nothing that a user could check.
	level = network.Inside(level)
	for h.unnamed[level] {
		level = network.Inside(level)
	}
	e.Spans, e.SpansScope = h.count[level], network.Name(level)
	return e
}
