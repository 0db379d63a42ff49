package cluster

import (
	"iter"
	"maps"
	"slices"
	"time"

	"gangline.dev/gangline/pkg/devices"
	"gangline.dev/gangline/pkg/gang"
	"gangline.dev/gangline/pkg/quota"
	"gangline.dev/gangline/pkg/topology"
)

// Occupant is a member that has a place.
type Occupant struct {
	gang.Place
	// Leaving marks one that is being deleted. It keeps its GPUs, but no longer anchors its gang.
	Leaving bool
	// Until is when one that is leaving should be gone, if that is known.
	Until time.Time
	// Uncharged marks one that is leaving and may never end. It counts against no quota.
	Uncharged bool
	// Hurriable marks one that is leaving, and whose grace period can still be cut short.
	Hurriable bool
	// Terms are those of a pod that is a victim by itself: one of another scheduler, or a hurriable
	// one. Without them it is never evicted. Any other member of a gang has its gang's.
	Terms *gang.Terms

	host *Node
	gpus topology.Set
	// allocation is that of a member that a Txn has added.
	allocation devices.Allocation
	// asides counts the calls of Txn.SetAside that have not been undone.
	asides int32
	// kept marks the placeholder in a kept place.
	kept bool
}

// Host returns the node that the occupant is on.
func (o *Occupant) Host() *Node { return o.host }

// GPUs returns the GPUs that the occupant is known to hold.
func (o *Occupant) GPUs() topology.Set { return o.gpus }

// Cards counts the network cards that are beside the GPUs of a member that a Txn has added, and those that are not.
func (o *Occupant) Cards() (near, far int) { return o.allocation.Near, o.allocation.Far }

// Kept reports whether the occupant is the placeholder in a kept place.
func (o *Occupant) Kept() bool { return o.kept }

// Charge returns what the occupant counts against its owner's quota.
func (o *Occupant) Charge() quota.Charge {
	charge := o.host.Charge(o.Member, o.gpus)
	if o.Uncharged {
		charge.Resources = nil
	}
	return charge
}

func (o *Occupant) opening() Change { return Change{Node: o.Node, Owner: o.Member.Owner, Opens: true} }

func (o *Occupant) isAt(p gang.Place) bool {
	return o.Node == p.Node && slices.Equal(o.UUIDs, p.UUIDs) && slices.Equal(o.Devices, p.Devices)
}

// Roster is the occupants of a cluster, with the changes of any open Txn.
type Roster struct {
	ledger  *quota.Ledger
	byID    map[string]*Occupant
	byGang  map[string][]*Occupant
	leaving int
}

// Get returns the occupant with a member's ID, or nil.
func (r *Roster) Get(id string) *Occupant { return r.byID[id] }

// Find returns the occupants that are left of those with some IDs.
func (r *Roster) Find(ids []string) (found []*Occupant) {
	for _, id := range ids {
		if o := r.byID[id]; o != nil {
			found = append(found, o)
		}
	}
	return found
}

// Of returns a gang's occupants. Those of other schedulers are under the key "".
func (r *Roster) Of(key string) []*Occupant { return r.byGang[key] }

// Gangs yields the key and the occupants of each gang, in no order.
func (r *Roster) Gangs() iter.Seq2[string, []*Occupant] { return maps.All(r.byGang) }

// Staying counts a gang's occupants that are not leaving.
func (r *Roster) Staying(key string) (n int) {
	for _, o := range r.byGang[key] {
		if !o.Leaving {
			n++
		}
	}
	return n
}

// Len counts the occupants.
func (r *Roster) Len() int { return len(r.byID) }

// AnyLeaving reports whether any occupant is leaving.
func (r *Roster) AnyLeaving() bool { return r.leaving > 0 }

func (r *Roster) attach(o *Occupant) {
	if o.Leaving {
		r.leaving++
	}
	r.byID[o.Member.ID] = o
	r.byGang[o.Member.Gang] = append(r.byGang[o.Member.Gang], o)
	o.host.state.occupants = append(o.host.state.occupants, o)
	o.host.recount()
	r.ledger.Add(o.Charge())
}

func (r *Roster) detach(o *Occupant) {
	if o.Leaving {
		r.leaving--
	}
	delete(r.byID, o.Member.ID)
	if rest := without(r.byGang[o.Member.Gang], o); len(rest) > 0 {
		r.byGang[o.Member.Gang] = rest
	} else {
		delete(r.byGang, o.Member.Gang)
	}
	o.host.state.occupants = without(o.host.state.occupants, o)
	o.host.recount()
	r.ledger.Remove(o.Charge())
}

// without searches from the end, where the occupants that a Txn has added are.
func without(list []*Occupant, o *Occupant) []*Occupant {
	for i, other := range slices.Backward(list) {
		if other == o {
			return slices.Delete(list, i, i+1)
		}
	}
	return list
}
