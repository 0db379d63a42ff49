package cluster

import (
	"slices"

	"gangline.dev/gangline/pkg/gang"
	"gangline.dev/gangline/pkg/topology"
)

// topologyAwaited is why a node that is Awaited refuses a member.
const topologyAwaited = "the node is new, and its GPUTopology is awaited"

// Txn tries changes to a cluster and its filters for one gang. The changes are made in place, so
// they must be undone before the cluster is used in any other way. A Txn is never committed: a plan
// that it leads to is carried out with Start.
type Txn struct {
	Cluster *Cluster
	Filters gang.Filters
	Rights  Rights
	// Nodes are those that the gang may be placed on: at first all that are known.
	Nodes []*Node
	// Refused is set once the outcome rests on the filters, which may change their answers.
	Refused bool
	// Blind lets members have the GPUs of nodes that are Awaited.
	Blind bool
	Meter Meter

	log []change
	// vacated has the kept places that Vacate has lifted, even if that was rolled back.
	vacated    map[*gang.Member]*Occupant
	capacities map[memberOnNode]capacity
}

type change struct {
	occupant *Occupant
	added    bool
}

type memberOnNode struct {
	member *gang.Member
	node   *Node
}

type capacity struct {
	members int
	refusal string
}

// Begin starts a transaction in which no hold binds, until its Rights are set.
func (c *Cluster) Begin(filters gang.Filters) *Txn {
	t := &Txn{Cluster: c, Filters: filters, Nodes: c.Nodes.All(), Meter: Meter{filters: filters}}
	t.Meter.Allow(Thorough)
	return t
}

// Mark returns a point that RollBack can return to.
func (t *Txn) Mark() int { return len(t.log) }

// RollBack undoes each Add, Lift and Vacate since a mark.
func (t *Txn) RollBack(mark int) {
	for len(t.log) > mark {
		last := t.log[len(t.log)-1]
		t.log = t.log[:len(t.log)-1]
		t.apply(last.occupant, !last.added)
	}
}

// Add gives a member GPUs on a node, and the other devices that it claims. The occupant has no UUIDs.
func (t *Txn) Add(m *gang.Member, n *Node, gpus topology.Set) {
	o := &Occupant{Place: gang.Place{Member: m, Node: n.Name}, host: n, gpus: gpus}
	if n.takesFromInventory(m.Devices) {
		t.Meter.Spend(1, Question)
		o.allocation, _ = m.Devices.Claim.Allocate(n.claimed().use, gpus)
		for _, device := range o.allocation.Devices {
			o.Devices = append(o.Devices, n.Inventory.Devices[device].ID)
		}
		slices.Sort(o.Devices)
	}
	t.apply(o, true)
	t.log = append(t.log, change{o, true})
}

// Added returns the occupants that were added since a mark, in order.
func (t *Txn) Added(mark int) []*Occupant {
	added := make([]*Occupant, 0, len(t.log)-mark)
	for _, c := range t.log[mark:] {
		if c.added {
			added = append(added, c.occupant)
		}
	}
	return added
}

// Reassign gives an occupant that was added as many other whole GPUs of its node.
func (t *Txn) Reassign(o *Occupant, gpus topology.Set) {
	o.gpus = gpus
	o.host.recount()
}

// Lift takes an occupant off its node.
func (t *Txn) Lift(o *Occupant) {
	t.apply(o, false)
	t.log = append(t.log, change{o, false})
}

// Vacate lifts the placeholder that a member replaces, and reports whether it was still there.
func (t *Txn) Vacate(m *gang.Member) bool {
	if m.Replaces == "" {
		return false
	}
	o := t.Cluster.Roster.Get(m.Replaces)
	if o == nil {
		return false
	}
	t.Lift(o)
	if t.vacated == nil {
		t.vacated = map[*gang.Member]*Occupant{}
	}
	t.vacated[m] = o
	return true
}

// Vacated returns the kept place that was vacated for a member at any time in this Txn, or nil.
func (t *Txn) Vacated(m *gang.Member) *Occupant { return t.vacated[m] }

// SetAside takes an occupant off its node until PutBack has been called as often. Unlike the
// changes that RollBack undoes, these can be undone in any order.
func (t *Txn) SetAside(o *Occupant) {
	o.asides++
	if o.asides == 1 {
		t.apply(o, false)
	}
}

// PutBack undoes one SetAside.
func (t *Txn) PutBack(o *Occupant) {
	o.asides--
	if o.asides == 0 {
		t.apply(o, true)
	}
}

func (t *Txn) apply(o *Occupant, add bool) {
	t.Meter.Spend(1, Move)
	if add {
		t.Cluster.Roster.attach(o)
		t.Filters.Add(o.Member, o.Node)
	} else {
		t.Cluster.Roster.detach(o)
		t.Filters.Remove(o.Member, o.Node)
	}
}

// Stock returns the devices of a node that the gang may take.
func (t *Txn) Stock(n *Node) Stock {
	if len(n.state.held)+len(n.state.booked) == 0 {
		return n.Stock()
	}
	held, count := t.Rights.Held(n)
	return Stock{n, n.state.free &^ held, n.state.shared &^ held, max(0, n.state.freeCount-count)}
}

// Ask returns the filters' refusal of a member on a node, or "". They answer as if the members that
// hold places on the node were there already.
func (t *Txn) Ask(m *gang.Member, n *Node) (refusal string) {
	t.Meter.Spend(1+2*len(n.state.held), Question)
	if _, whole := t.Rights.Stay.barred(n); whole {
		return wholeNodeBooked
	}
	if n.Awaited && !t.Blind && m.Devices.Count > 0 {
		return topologyAwaited
	}
	// Those members may shut this one out, but cannot be the neighbours that it requires.
	if m.Entangled && len(n.state.held) > 0 {
		refusal = t.Filters.Fits(m, n.Name)
	}
	if refusal == "" {
		refusal = t.askBeside(n.state.held, m, n)
	}
	t.Refused = t.Refused || refusal != ""
	return refusal
}

func (t *Txn) askBeside(places []heldPlace, m *gang.Member, n *Node) string {
	for _, held := range places {
		if t.Rights.leavesRoomFor(held) {
			// A held place's GPUs are out of the stock. Counted again, they would shut others out of the rest.
			rest := *held.place.Member
			rest.Devices = gang.Devices{}
			t.Filters.Add(&rest, n.Name)
			defer t.Filters.Remove(&rest, n.Name)
		}
	}
	return t.Filters.Fits(m, n.Name)
}

// Capacity is that of the filters, which are asked once for each member and node.
func (t *Txn) Capacity(m *gang.Member, n *Node) (members int, refusal string) {
	c, seen := t.capacities[memberOnNode{m, n}]
	if !seen {
		t.Meter.Spend(1, Weighing)
		c.members, c.refusal = t.Filters.Capacity(m, n.Name)
		if refusal := n.refuses(m.Devices); refusal != "" && c.members > 0 {
			c = capacity{0, refusal}
		}
		if t.capacities == nil {
			t.capacities = map[memberOnNode]capacity{}
		}
		t.capacities[memberOnNode{m, n}] = c
	}
	return c.members, c.refusal
}
