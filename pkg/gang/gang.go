// Package gang has the words that the scheduler's core shares: gang, member, plan, hold and reason.
// It decides nothing. The packages below it do, and each imports only those before it:
//
//	cluster  the nodes, their occupants and the holds, and a transaction that can be rolled back
//	place    where a gang's members would go, or why they do not fit
//	victims  whom to stop, or wait for, so that they fit
//	booking  which nodes and GPUs a booking gets, and who is in its way
//	fair     whose turn it is
//	queue    which gang goes next
//	estimate when each waiting gang starts
//
// Beside them, package lifecycle decides when one gang joins the queue, and what is kept for it.
//
// None of them does I/O, reads a clock or knows of pods: the time comes in as an argument, and
// Kubernetes' own rules come in as Filters. Nothing in them is safe for concurrent use.
package gang

import (
	"cmp"
	"maps"
	"math"
	"slices"
	"time"

	"gangline.dev/gangline/pkg/devices"
	"gangline.dev/gangline/pkg/quota"
	"gangline.dev/gangline/pkg/topology"
)

// Policy says how much a gang insists on NVLink between the GPUs of each member.
type Policy uint8

const (
	// Preferred waits a while for linked GPUs if the eligible nodes could ever give them.
	Preferred Policy = iota
	// Required waits until each member's GPUs are linked.
	Required
	// Any takes the best GPUs that are free now.
	Any
)

// Linked returns what "linked" means for a member of so many GPUs: a ring if any node that it may
// use is wired for a ring of that size, and else connected. One GPU needs no link.
func Linked(gpus int, wiredForRing bool) topology.Linkage {
	switch {
	case gpus < 2:
		return topology.Unlinked
	case wiredForRing:
		return topology.Ring
	}
	return topology.Connected
}

// The scopes that a group can be kept within, beside the levels of the network.
const (
	// WithinNVLink is one NVLink island inside a node, or one multi-node clique.
	WithinNVLink = "nvlink"
	// WithinNode is one node.
	WithinNode = "node"
)

// MaxLevels is the most network levels that a cluster may have.
const MaxLevels = 8

// Gang is the part of a job that waits for places. Its members that have one are in the cluster.
type Gang struct {
	// Key tells the gang from all others, and Name is for people.
	Key, Name string
	// UID stands for the gang where its name may not be shown.
	UID string
	// Groups start together, each with its own minimum and scope.
	Groups   []Group
	NVLink   Policy
	Priority int32
	// Since is when the gang began to wait.
	Since time.Time
	// Runtime is the longest that the gang will run, or 0 if that is not known.
	Runtime time.Duration
	// Resuming marks a gang whose running members can do nothing without these. It goes before all
	// others, and past any reservation, which may well be waiting for it to end.
	Resuming      bool
	NeverPreempts bool
	// NeverReserves marks a gang that takes only what happens to be free.
	NeverReserves bool
	// Movable lets it start on the places of other gangs' reservations, as their guest.
	Movable bool
	// MovedFrom is the Key that it had when it was moved, if that was another.
	MovedFrom string
	// Wait seeds the queue's clocks if the gang is not in the queue yet.
	Wait Wait
}

// Group is the members of a gang that have one minimum and one scope.
type Group struct {
	// Waiting lists the members without a place, in the order of their ranks.
	Waiting []*Member
	// Need is how many of Waiting must get a place together. The others start if there is room.
	Need int
	// Ranked says that the needed members must be the first of Waiting.
	Ranked bool
	// Within is WithinNVLink, WithinNode, the name of a network level, or empty.
	Within string
	// Segments keeps each run of its ranks in one domain.
	Segments Segments
}

// Waiting returns the waiting members of all groups. The caller must not change the list.
func (g *Gang) Waiting() []*Member {
	if len(g.Groups) == 1 {
		return g.Groups[0].Waiting
	}
	var all []*Member
	for _, group := range g.Groups {
		all = append(all, group.Waiting...)
	}
	return all
}

// Otherwise returns the gang with the next choice of devices of each member that has one, or nil if none has.
func (g *Gang) Otherwise() *Gang {
	if !slices.ContainsFunc(g.Waiting(), func(m *Member) bool { return len(m.Otherwise) > 0 }) {
		return nil
	}
	next := *g
	next.Groups = slices.Clone(g.Groups)
	for i := range next.Groups {
		waiting := slices.Clone(next.Groups[i].Waiting)
		for j, m := range waiting {
			waiting[j] = cmp.Or(m.Next(), m)
		}
		next.Groups[i].Waiting = waiting
	}
	return &next
}

// Owner returns the user whose usage and guarantee count for the gang, which must have a waiting member.
func (g *Gang) Owner() quota.User { return g.Waiting()[0].Owner }

// Need adds up what the groups lack of their minimums.
func (g *Gang) Need() (need int) {
	for _, group := range g.Groups {
		need += max(group.Need, 0)
	}
	return need
}

// Minimum returns, for each group, the fewest waiting members that start together. A gang that
// lacks none grows by one member.
func (g *Gang) Minimum() [][]*Member {
	minimum, grows := make([][]*Member, len(g.Groups)), g.Need() == 0
	for i, group := range g.Groups {
		n := max(group.Need, 0)
		if grows && len(group.Waiting) > 0 {
			n, grows = 1, false
		}
		minimum[i] = group.Waiting[:min(n, len(group.Waiting))]
	}
	return minimum
}

// Wait is the clocks of a waiting gang, which a new leader cannot work out from its pods.
type Wait struct {
	// CrowdedOut is true once the gang has been found not to fit even on GPUs without links. Its
	// NVLink wait then runs from NVLinkSince, when it first turns such GPUs down, and not from Since.
	CrowdedOut  bool
	NVLinkSince time.Time
	// Lapses counts its reservations that came to nothing. It makes no other before RestsUntil.
	Lapses     int
	RestsUntil time.Time
}

// Terms are those on which a running gang has its places. A gang without terms is never evicted.
type Terms struct {
	Priority int32
	Started  time.Time
	// Ends is when the gang said that it would have ended, or zero.
	Ends time.Time
	// Extras has the IDs of the members above its minimum, the first to be given up first.
	Extras []string
	// Hosts are those of the plans that it started with.
	Hosts []string
	// Movable is nil for a gang that may not be moved.
	Movable *Movable
}

// MoveEvery is the least time from one move of a gang to the next.
const MoveEvery = time.Hour

// Movable says how a running gang would come back after a move.
type Movable struct {
	// Gang has a waiting member for each that runs, and needs them all.
	Gang *Gang
	// Moved is when it was last moved, or zero.
	Moved time.Time
}

// Member is one pod of a gang, or a placeholder for one. Only its Pod may change once it is in a
// Gang or a cluster.
type Member struct {
	// ID tells the member from all others.
	ID string
	// Gang is the Key of its gang, or empty for a pod of another scheduler. Group is its index in
	// that gang's Groups.
	Gang  string
	Group int
	// Role is equal for the members of one template, and Rank orders the members of the gang.
	Role string
	Rank int
	// Pod is what the caller made the member from, for its Filters. The planner never looks at it.
	Pod     any
	Devices Devices
	// Otherwise has the devices that it takes if it cannot have these, the best first.
	Otherwise []Choice
	// Shape is equal for members that ask the same of a node, apart from devices.
	Shape string
	// Entangled marks a member whose fit may depend on more than its shape and the node's load: on
	// where other pods are, or on its own volumes.
	Entangled bool
	// Replaces is the ID of the placeholder in a kept place. That place is given up when this member
	// gets it or another.
	Replaces string
	// Grace is how long its pod may take to end, as the pod states it.
	Grace time.Duration

	Owner quota.User
	// Charge is what the member counts against its owner's quota, without the price of a share.
	Charge quota.Resources
}

// Choice is other devices for a member, with what it is then charged.
type Choice struct {
	Devices Devices
	Charge  quota.Resources
}

// Next returns the member with its next choice of devices, or nil if it has no other.
func (m *Member) Next() *Member {
	if len(m.Otherwise) == 0 {
		return nil
	}
	next := *m
	next.Devices, next.Charge, next.Otherwise = m.Otherwise[0].Devices, m.Otherwise[0].Charge, m.Otherwise[1:]
	return &next
}

// Kind is equal for members that can take each other's places.
type Kind struct {
	shape string
	asks  Devices
	group int
}

// Kind returns the member's kind.
func (m *Member) Kind() Kind { return Kind{m.Shape, m.Devices, m.Group} }

// Alike reports whether two members are of one kind, and cost the same owner the same.
func (m *Member) Alike(other *Member) bool {
	return m.Kind() == other.Kind() && m.Owner.Name == other.Owner.Name &&
		slices.Equal(m.Owner.Groups, other.Owner.Groups) && maps.Equal(m.Charge, other.Charge)
}

// CostsMore reports whether the member is charged more of any resource than another.
func (m *Member) CostsMore(other *Member) bool {
	for name, amount := range m.Charge {
		if amount > other.Charge[name] {
			return true
		}
	}
	return false
}

// DeviceClass chooses the allocator that answers a member. It is empty for one without devices.
type DeviceClass string

// The classes of devices.
const (
	WholeGPU  DeviceClass = "gpu"
	SharedGPU DeviceClass = "share"
)

// Devices is what a member asks of a node's allocator. MemoryGiB is the size of a share.
type Devices struct {
	Class            DeviceClass
	Count, MemoryGiB int
	// Claim is what the member asks for through ResourceClaims, or nil. Its GPUs are part of Count. MIG
	// instances are a share of one GPU, whose price is in the member's Charge.
	Claim *devices.Claim
}

// DevicesFor returns whole GPUs, or if there are none a share of this size, or else no devices.
func DevicesFor(gpus, memoryGiB int) Devices {
	switch {
	case gpus > 0:
		return Devices{Class: WholeGPU, Count: gpus}
	case memoryGiB > 0:
		return Devices{Class: SharedGPU, Count: 1, MemoryGiB: memoryGiB}
	}
	return Devices{}
}

// GPUs counts the whole GPUs, of which a share has none.
func (d Devices) GPUs() int {
	if d.Class == WholeGPU {
		return d.Count
	}
	return 0
}

// LeastCharge is Charge on the largest GPU that can be shared. A share that no present GPU holds may get one of any size.
func (d Devices) LeastCharge(requests quota.Resources, largestGiB int) quota.Resources {
	if d.MemoryGiB > largestGiB {
		largestGiB = math.MaxInt
	}
	return d.Charge(requests, largestGiB)
}

// Charge returns a pod's requests with the price of its share, if it has one, on a GPU of this size.
func (d Devices) Charge(requests quota.Resources, gpuGiB int) quota.Resources {
	if d.Class != SharedGPU || d.Claim.Count(devices.Instance) > 0 {
		return requests
	}
	charge := make(quota.Resources, len(requests)+1)
	maps.Copy(charge, requests)
	charge[quota.GPU] = quota.Share(d.MemoryGiB, gpuGiB)
	return charge
}
