package cluster

import (
	"maps"
	"slices"

	"gangline.dev/gangline/pkg/devices"
	"gangline.dev/gangline/pkg/gang"
)

// mostSelections bounds the claims times the nodes for which a Copier asks which devices are accepted.
const mostSelections = 20_000

// Copier copies a cluster and what refers to it, so that another goroutine may use the copies. They
// share with the originals only what never changes. No Txn may be open.
type Copier struct {
	from    *Cluster
	members map[*gang.Member]*gang.Member
	holds   map[*gang.Hold]*gang.Hold
	places  map[*gang.Place]*gang.Place
	claims  map[*devices.Claim]*devices.Claim
	// blind has the copied claims that were past mostSelections, and accept no device.
	blind map[*devices.Claim]bool
}

// NewCopier begins to copy a cluster, which must not change until the copier is done with.
func NewCopier(from *Cluster) *Copier {
	return &Copier{
		from: from, members: make(map[*gang.Member]*gang.Member, from.Roster.Len()), holds: map[*gang.Hold]*gang.Hold{},
		places: map[*gang.Place]*gang.Place{}, claims: map[*devices.Claim]*devices.Claim{}, blind: map[*devices.Claim]bool{},
	}
}

// Gang returns the copy of a waiting gang.
func (c *Copier) Gang(g *gang.Gang) *gang.Gang {
	copied := *g
	copied.Groups = slices.Clone(g.Groups)
	for i, group := range g.Groups {
		copied.Groups[i].Waiting = make([]*gang.Member, len(group.Waiting))
		for j, m := range group.Waiting {
			copied.Groups[i].Waiting[j] = c.member(m)
		}
	}
	return &copied
}

func (c *Copier) member(m *gang.Member) *gang.Member {
	copied := c.members[m]
	if copied != nil {
		return copied
	}
	copied = new(*m)
	copied.Devices.Claim, copied.Otherwise = c.claim(m.Devices.Claim), slices.Clone(m.Otherwise)
	copied.Entangled = m.Entangled || c.blind[copied.Devices.Claim]
	for i := range copied.Otherwise {
		d := &copied.Otherwise[i].Devices
		d.Claim = c.claim(d.Claim)
		copied.Entangled = copied.Entangled || c.blind[d.Claim]
	}
	c.members[m] = copied
	return copied
}

func (c *Copier) claim(claim *devices.Claim) *devices.Claim {
	if claim == nil || c.claims[claim] != nil {
		return c.claims[claim]
	}
	var inventories []*devices.Inventory
	nodes := c.from.Nodes.All()
	blind := len(c.claims)*len(nodes) >= mostSelections
	if !blind {
		for _, n := range nodes {
			inventories = append(inventories, n.Inventory)
		}
	}
	frozen := claim.Frozen(inventories)
	c.claims[claim], c.blind[frozen] = frozen, blind
	return frozen
}

// Hold returns the copy of a hold, or nil for nil.
func (c *Copier) Hold(h *gang.Hold) *gang.Hold {
	if h == nil || c.holds[h] != nil {
		return c.holds[h]
	}
	copied := new(*h)
	copied.Places, copied.Awaited, copied.Follows = slices.Clone(h.Places), slices.Clone(h.Awaited), maps.Clone(h.Follows)
	for i := range h.Places {
		copied.Places[i].Member = c.member(h.Places[i].Member)
		c.places[&h.Places[i]] = &copied.Places[i]
	}
	c.holds[h] = copied
	return copied
}

// Cluster returns the copy of the cluster. Call it once.
func (c *Copier) Cluster() *Cluster {
	from, to := c.from, new(*c.from)
	to.ledger = from.ledger.Copy()
	to.Terms.byGang, to.Terms.priorities = maps.Clone(from.Terms.byGang), maps.Clone(from.Terms.priorities)
	to.Terms.idle, to.Terms.guests = maps.Clone(from.Terms.idle), maps.Clone(from.Terms.guests)
	to.Terms.formerHosts = maps.Clone(from.Terms.formerHosts)
	for key, t := range from.Terms.byGang {
		if t.Movable != nil {
			t.Movable = &gang.Movable{Gang: c.Gang(t.Movable.Gang), Moved: t.Movable.Moved}
			to.Terms.byGang[key] = t
		}
	}
	// Changes are only ever appended.
	to.Changes.listed = slices.Clip(from.Changes.listed)
	to.Empty = Empty{nodes: &to.Nodes, levels: from.Empty.levels}
	to.holds = maps.Clone(from.holds)
	for h, charges := range from.holds {
		delete(to.holds, h)
		to.holds[c.Hold(h)] = charges
	}
	to.Network.domains = make(map[string]*Domain, len(from.Network.domains))
	for key, d := range from.Network.domains {
		to.Network.domains[key] = new(*d)
	}
	to.Roster.ledger, to.Roster.byID = to.ledger, make(map[string]*Occupant, from.Roster.Len())
	to.Nodes.byName, to.Nodes.capacity = make(map[string]*Node, len(from.Nodes.byName)), maps.Clone(from.Nodes.capacity)
	for name, n := range from.Nodes.byName {
		to.Nodes.byName[name] = c.node(n, to)
	}
	to.Nodes.sorted = slices.Clone(from.Nodes.sorted)
	for i, n := range from.Nodes.sorted {
		to.Nodes.sorted[i] = to.Nodes.byName[n.Name]
	}
	to.Roster.byGang = make(map[string][]*Occupant, len(from.Roster.byGang))
	for key, occupants := range from.Roster.byGang {
		copies := make([]*Occupant, len(occupants))
		for i, o := range occupants {
			copies[i] = to.Roster.byID[o.Member.ID]
		}
		to.Roster.byGang[key] = copies
	}
	to.SetBookings(from.Bookings.All())
	return to
}

// node copies a node, and lists its occupants in the other cluster's roster.
func (c *Copier) node(n *Node, to *Cluster) *Node {
	copied := new(*n)
	state := &copied.state
	state.claimed, state.bare, state.held, state.occupants = nil, nil, slices.Clone(state.held), slices.Clone(state.occupants)
	for level, d := range state.path {
		if d != nil {
			state.path[level] = to.Network.domains[d.key]
		}
	}
	for i, held := range state.held {
		state.held[i].hold = c.Hold(held.hold)
		state.held[i].place = c.places[held.place]
	}
	for i, o := range state.occupants {
		o = new(*o)
		o.Member, o.host = c.member(o.Member), copied
		state.occupants[i], to.Roster.byID[o.Member.ID] = o, o
	}
	return copied
}
