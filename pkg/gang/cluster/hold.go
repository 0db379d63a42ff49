package cluster

import (
	"iter"
	"maps"
	"slices"

	"gangline.dev/gangline/pkg/gang"
	"gangline.dev/gangline/pkg/quota"
	"gangline.dev/gangline/pkg/topology"
)

// heldPlace is a place of a reservation or an eviction, on its node.
type heldPlace struct {
	hold  *gang.Hold
	place *gang.Place
	gpus  topology.Set
}

// AddHold makes a reservation or an eviction count against other gangs, beside any other holds.
// Its places may still have occupants. An eviction is charged, so that its owner's other gangs
// cannot use up the quota that it counts on. A reservation that keeps only quota is on no node.
func (c *Cluster) AddHold(h *gang.Hold) {
	if h.Quota != "" {
		c.holds[h] = nil
		return
	}
	var charges []quota.Charge
	for i, p := range h.Places {
		n := c.Nodes.ensure(p.Node)
		gpus := n.SetOf(p.UUIDs)
		n.state.held = append(n.state.held, heldPlace{h, &h.Places[i], gpus})
		// A member that replaces a placeholder is paid for by its kept place.
		if h.Kind != gang.Reservation && p.Member.Replaces == "" {
			charge := n.Charge(p.Member, gpus)
			c.ledger.Add(charge)
			charges = append(charges, charge)
		}
	}
	c.holds[h] = charges
}

// RemoveHold undoes AddHold, if the hold stands. It counts no opening, since a gang's hold is also
// removed for each try of that gang.
func (c *Cluster) RemoveHold(h *gang.Hold) {
	for _, p := range h.Places {
		if n := c.Nodes.Get(p.Node); n != nil {
			n.state.held = slices.DeleteFunc(n.state.held, func(held heldPlace) bool { return held.hold == h })
			c.Nodes.forgetIfUnused(n)
		}
	}
	for _, charge := range c.holds[h] {
		c.ledger.Remove(charge)
	}
	delete(c.holds, h)
}

// Holds yields the reservations and evictions with what each is charged, in no order.
func (c *Cluster) Holds() iter.Seq2[*gang.Hold, []quota.Charge] { return maps.All(c.holds) }

// ChargesOf returns what a hold is charged.
func (c *Cluster) ChargesOf(h *gang.Hold) []quota.Charge { return c.holds[h] }

// Holds returns the reservation or eviction of each held place on the node, the oldest first.
func (n *Node) Holds() (holds []*gang.Hold) {
	for _, held := range n.state.held {
		holds = append(holds, held.hold)
	}
	return holds
}

// Keep replaces all of a gang's holds of kind Kept. Nobody else is in a kept place, so its
// placeholder is an occupant: it is charged, anchors its gang and is evicted with it. A placeholder
// that a plan has placed already stays where it is. Only giving a place up counts as an opening.
func (c *Cluster) Keep(key string, holds []gang.Hold) {
	kept := map[string]bool{}
	for _, h := range holds {
		for _, p := range h.Places {
			if o := c.Roster.Get(p.Member.ID); o != nil && o.isAt(p) && o.Member.Alike(p.Member) {
				o.Member = p.Member
			} else {
				c.Put(Occupant{Place: p})
			}
			c.Roster.Get(p.Member.ID).kept = true
			kept[p.Member.ID] = true
		}
	}
	for _, o := range slices.Clone(c.Roster.Of(key)) {
		if o.kept && !kept[o.Member.ID] {
			c.Remove(o.Member.ID)
		}
	}
	if _, running := c.Terms.Of(key); !running && len(holds) > 0 {
		// A gang that has nothing but kept places needs terms too, or no priority could take them.
		c.SetTerms(key, gang.Terms{Priority: holds[0].Priority})
	}
}

// Rights say which reservations, evictions and bookings bind the gang that a Txn is for. With the zero
// Rights, none does.
type Rights struct {
	// Own is the gang's own hold, if it has one.
	Own *gang.Hold
	// Passes reports whether the gang may take the places of another's hold.
	Passes func(*gang.Hold) bool
	Stay   *Stay
}

// Heeds reports whether the gang must keep off the GPUs of a hold.
func (r Rights) Heeds(h *gang.Hold) bool { return r.Passes != nil && h != r.Own && !r.Passes(h) }

// leavesRoomFor reports whether the gang must also keep off the CPUs, ports and the like of a held
// place. It need not where its own hold was on the node first.
func (r Rights) leavesRoomFor(held heldPlace) bool {
	wasFirst := r.Own != nil && held.hold.Follows[r.Own.Gang] &&
		slices.ContainsFunc(r.Own.Places, func(own gang.Place) bool { return own.Node == held.place.Node })
	return !wasFirst && r.Heeds(held.hold)
}

// Held returns the GPUs of a node that holds and bookings keep from the gang, and how many free ones that takes.
func (r Rights) Held(n *Node) (gpus topology.Set, count int) {
	gpus, whole := r.Stay.barred(n)
	if whole {
		return gpus, n.state.freeCount
	}
	for _, held := range n.state.held {
		if r.Heeds(held.hold) {
			gpus |= held.gpus
			count += held.place.Member.Devices.GPUs()
		}
	}
	if n.Wiring != nil {
		count = (gpus & n.state.free).Len()
	}
	return gpus, count
}

// NewHold returns a hold on the places of a plan that was made in this Txn, and notes which holds
// on the same nodes it follows. The caller adds it to the cluster.
func (t *Txn) NewHold(kind gang.HoldKind, p *gang.Plan) *gang.Hold {
	h := &gang.Hold{Kind: kind, Gang: p.Gang.Key, Name: p.Gang.Name, UID: p.Gang.UID, Priority: p.Gang.Priority, Follows: map[string]bool{}}
	for _, a := range p.Assignments {
		h.Places = append(h.Places, a.Place)
		for _, held := range t.Cluster.Nodes.Get(a.Node).state.held {
			if t.Rights.leavesRoomFor(held) {
				h.Follows[held.hold.Gang] = true
				delete(held.hold.Follows, h.Gang)
			}
		}
	}
	return h
}
