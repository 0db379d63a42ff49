// Package cluster keeps the state that the scheduler decides on: the nodes, their occupants, the
// holds, and what all of them are charged. A Txn tries changes to it and rolls them back.
//
// It chooses nothing but the devices inside one node, and must not know why a gang is placed,
// evicted or given a hold.
package cluster

import (
	"iter"
	"slices"
	"time"

	"gangline.dev/gangline/pkg/gang"
	"gangline.dev/gangline/pkg/quota"
	"gangline.dev/gangline/pkg/topology"
)

// Cluster is changed through its methods, and read through its fields. The nodes and occupants
// that those return must not be changed.
type Cluster struct {
	Nodes   Nodes
	Network Network
	Roster  Roster
	Terms   Terms
	Changes Changes
	ledger  *quota.Ledger
	// holds has the reservations and evictions, each with what it is charged.
	holds map[*gang.Hold][]quota.Charge
	// Empty is the same nodes with nothing on them.
	Empty    Empty
	Bookings Bookings
}

// New returns an empty cluster. Levels names the levels of its network, nearest first; any past
// gang.MaxLevels are ignored.
func New(levels []string) *Cluster {
	ledger := quota.NewLedger()
	c := &Cluster{
		Nodes:   Nodes{byName: map[string]*Node{}, capacity: quota.Resources{}},
		Network: newNetwork(levels),
		Roster:  Roster{ledger: ledger, byID: map[string]*Occupant{}, byGang: map[string][]*Occupant{}},
		Terms:   Terms{byGang: map[string]gang.Terms{}, priorities: map[int32]int{}, guests: map[string]int{}, formerHosts: map[string][]string{}},
		ledger:  ledger,
		holds:   map[*gang.Hold][]quota.Charge{},
	}
	c.Empty = Empty{nodes: &c.Nodes, levels: levels}
	return c
}

// Ledger returns the ledger that occupants are charged to. Whoever changes its quotas calls the
// queue's Retry.
func (c *Cluster) Ledger() *quota.Ledger { return c.ledger }

// SetNode adds or replaces a node.
func (c *Cluster) SetNode(spec Node) {
	c.respec(c.Nodes.ensure(spec.Name), spec, true)
	c.Empty.setNode(spec)
}

// RemoveNode forgets a node. Its occupants stay charged until they are removed too.
func (c *Cluster) RemoveNode(name string) {
	if n := c.Nodes.Get(name); n != nil && n.state.known {
		c.respec(n, Node{Name: name, Model: n.Model}, false)
		c.Nodes.forgetIfUnused(n)
		c.Empty.removeNode(name)
	}
}

// respec changes what a node is, and keeps the GPUs and charges of what is on it in step.
func (c *Cluster) respec(n *Node, spec Node, known bool) {
	for _, o := range n.state.occupants {
		c.ledger.Remove(o.Charge())
	}
	c.Network.leave(n)
	c.Nodes.replace(n, spec, known)
	c.Network.join(n)
	for _, o := range n.state.occupants {
		o.gpus = n.SetOf(o.UUIDs)
		c.ledger.Add(o.Charge())
	}
	for i, held := range n.state.held {
		n.state.held[i].gpus = n.SetOf(held.place.UUIDs)
	}
	c.Bookings.attach(n)
	n.recount()
	c.Changes.Open()
}

// Put adds an occupant, or replaces the one with its member's ID.
func (c *Cluster) Put(o Occupant) {
	if old := c.Roster.Get(o.Member.ID); old != nil {
		opens := !old.isAt(o.Place) || old.Leaving != o.Leaving || old.Uncharged != o.Uncharged || old.Member.CostsMore(o.Member) ||
			old.Member.Owner.Name != o.Member.Owner.Name
		if opens {
			c.Changes.Note(old.opening())
		}
		c.Roster.detach(old)
		defer c.tidy(old)
	}
	c.Changes.Note(Change{Node: o.Node, Owner: o.Member.Owner})
	n := c.Nodes.ensure(o.Node)
	c.Roster.attach(&Occupant{Place: o.Place, Leaving: o.Leaving, Until: o.Until, Uncharged: o.Uncharged, Hurriable: o.Hurriable, Terms: o.Terms, host: n, gpus: n.SetOf(o.UUIDs)})
	c.Terms.countOwn(o.Terms, 1)
}

// Remove frees the place of the member with this ID, if it has one. That may be a kept place.
func (c *Cluster) Remove(id string) {
	if o := c.Roster.Get(id); o != nil {
		c.Roster.detach(o)
		c.tidy(o)
		c.Changes.Note(o.opening())
	}
}

// tidy forgets the node and the terms that were remembered only for an occupant that has gone.
func (c *Cluster) tidy(gone *Occupant) {
	c.Nodes.forgetIfUnused(gone.host)
	c.Terms.countOwn(gone.Terms, -1)
	if key := gone.Member.Gang; len(c.Roster.Of(key)) == 0 {
		c.Terms.end(key)
		delete(c.Terms.formerHosts, key)
	}
}

// Occupy gives the members of a plan their places, and frees the kept places that they replace.
func (c *Cluster) Occupy(p *gang.Plan) {
	for _, a := range p.Assignments {
		c.Remove(a.Member.Replaces)
		c.Put(Occupant{Place: a.Place})
	}
}

// Evict marks the members of victims as leaving.
func (c *Cluster) Evict(victims []gang.Victim) {
	for _, v := range victims {
		for _, m := range v.Members {
			o := c.Roster.Get(m.ID)
			// The caller says when it will be gone.
			o.Until = time.Time{}
			if !o.Leaving {
				o.Leaving = true
				c.Roster.leaving++
			}
			// A victim may leave more room than the newcomer needs, which others can now count on.
			c.Changes.Note(o.opening())
		}
	}
}

// Occupants yields every occupant with the GPUs that it is known to hold, in no order.
func (c *Cluster) Occupants() iter.Seq2[Occupant, topology.Set] {
	return func(yield func(Occupant, topology.Set) bool) {
		for _, o := range c.Roster.byID {
			if !yield(*o, o.gpus) {
				return
			}
		}
	}
}

// Free returns the GPUs of a node that have no occupant and are usable.
func (c *Cluster) Free(name string) topology.Set {
	if n := c.Nodes.Get(name); n != nil {
		return n.state.free
	}
	return 0
}

// FreeCount returns how many GPUs of a node new members may get, also where they have no names.
func (c *Cluster) FreeCount(name string) int {
	if n := c.Nodes.Get(name); n != nil {
		return n.state.freeCount
	}
	return 0
}

// Intact reports whether a member has a place whose GPUs are all usable and not oversold.
func (c *Cluster) Intact(id string) bool {
	o := c.Roster.Get(id)
	if o == nil || !o.host.state.known || o.gpus.Len() != len(o.UUIDs) || o.gpus&o.host.Unavailable != 0 {
		return false
	}
	isGone := func(device string) bool { return o.host.Inventory.Find(device) == nil }
	return !slices.ContainsFunc(o.Devices, isGone) && !c.Oversold(id)
}

// Oversold reports whether a member has a place whose devices have more on them than they can take.
func (c *Cluster) Oversold(id string) bool {
	o := c.Roster.Get(id)
	return o != nil && o.host.allocator(o.Member.Devices.Class).oversold(o)
}
