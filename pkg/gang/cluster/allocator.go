package cluster

import (
	"cmp"
	"math"

	"gangline.dev/gangline/pkg/gang"
	"gangline.dev/gangline/pkg/quota"
	"gangline.dev/gangline/pkg/topology"
)

// allocator hands out a node's devices of one class. The methods of Stock say what each answer means.
type allocator interface {
	room(s Stock, ask *Ask) int
	largest(s Stock) int
	pack(s Stock, asks []Ask) Packing
	has(s Stock, d gang.Devices, gpus topology.Set) bool
	// charge prices a member on some GPUs, or on the cheapest if none are given.
	charge(n *Node, m *gang.Member, gpus topology.Set) quota.Resources
	// oversold reports whether an occupant's GPUs have more on them than they can take.
	oversold(o *Occupant) bool
}

// allocator treats a member without devices as one that asks for no whole GPUs.
func (n *Node) allocator(class gang.DeviceClass) allocator {
	switch {
	case class != gang.SharedGPU:
		return claimedGPUs{}
	case n.Delivery == ByPlugin:
		return shares{}
	}
	return instances{}
}

// Ask is the devices of one member, and how they must be linked.
type Ask struct {
	Devices gang.Devices
	Linkage topology.Linkage
	// NearNIC prefers GPUs beside a network card. OneIsland has all the whole GPUs of a packing taken
	// from one NVLink island.
	NearNIC, OneIsland bool
}

// Stock is devices of one node that members may be given. Asking it changes nothing. The planner
// makes one for every node in every try, so it is kept small enough to stay in registers.
type Stock struct {
	Node *Node
	// Up to Count of the Free GPUs may be taken, and the Shared ones have only shares on them.
	Free, Shared topology.Set
	Count        int
}

// Room returns how many members the stock holds that each ask for these devices, of which there
// must be some.
func (s Stock) Room(ask *Ask) int { return s.Node.allocator(ask.Devices.Class).room(s, ask) }

// RoomByLinks is Room for whole GPUs that are asked for in no particular way, and with nothing beside them.
func (s Stock) RoomByLinks(ask *Ask) int { return wholeGPUs{}.room(s, ask) }

// Largest returns the most that one member could have of a class: GPUs, or GiB for a share.
func (s Stock) Largest(class gang.DeviceClass) int { return s.Node.allocator(class).largest(s) }

// Pack chooses GPUs for the asks of one class. The others get an empty set.
func (s Stock) Pack(class gang.DeviceClass, asks []Ask) Packing {
	return s.Node.allocator(class).pack(s, asks)
}

// Has reports whether a member can have its devices on exactly these GPUs.
func (s Stock) Has(d gang.Devices, gpus topology.Set) bool {
	return s.Node.allocator(d.Class).has(s, d, gpus)
}

// Only returns the part of the stock that is on some GPUs.
func (s Stock) Only(gpus topology.Set) Stock {
	s.Free, s.Shared = s.Free&gpus, s.Shared&gpus
	return s
}

// State is equal for stocks on which the same asks get the same whole GPUs, so that those can share the work.
type State struct {
	wiring *topology.Wiring
	free   topology.Set
	// only is set where more than that matters.
	only *Node
}

// State returns that of the stock for some asks.
func (s Stock) State(asks ...Ask) State {
	if narrow, plain := s.narrowedTo(asks); plain {
		return State{wiring: s.Node.Wiring, free: narrow.Free}
	}
	return State{free: s.Free, only: s.Node}
}

// Packing is the GPUs for some members on one node, and how good they are.
type Packing struct {
	// Sets has one set for each member, or is nil if they do not fit.
	Sets  []topology.Set
	Grade Grade
}

// Union returns the GPUs of all sets.
func (p Packing) Union() (all topology.Set) {
	for _, set := range p.Sets {
		all |= set
	}
	return all
}

// Grade is the worst that any of some sets has of each measure, and the harm that taking all of them does.
type Grade struct {
	linkage topology.Linkage
	path    topology.Path
	gbps    float64
	// far counts the network cards that are not beside a GPU of their member.
	far  int
	Harm int
}

// Flawless returns the grade of no sets at all.
func Flawless() Grade { return Grade{linkage: topology.Ring, gbps: math.Inf(1)} }

// With returns the grade of the sets of both.
func (g Grade) With(other Grade) Grade {
	return Grade{min(g.linkage, other.linkage), max(g.path, other.path), min(g.gbps, other.gbps), g.far + other.far, g.Harm + other.Harm}
}

// CompareLinks puts the better links first, and then the nearer network cards. PCIe between the GPUs counts
// only where there is no NVLink.
func (g Grade) CompareLinks(other Grade) int {
	if c := cmp.Or(cmp.Compare(other.linkage, g.linkage), cmp.Compare(other.gbps, g.gbps), cmp.Compare(g.far, other.far)); c != 0 || g.linkage != topology.Unlinked {
		return c
	}
	return cmp.Compare(g.path, other.path)
}
