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

// allocatorOf treats a member without devices as one that asks for no whole GPUs.
func allocatorOf(class gang.DeviceClass) allocator {
	if class == gang.SharedGPU {
		return shares{}
	}
	return wholeGPUs{}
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
func (s Stock) Room(ask *Ask) int { return allocatorOf(ask.Devices.Class).room(s, ask) }

// Largest returns the most that one member could have of a class: GPUs, or GiB for a share.
func (s Stock) Largest(class gang.DeviceClass) int { return allocatorOf(class).largest(s) }

// Pack chooses GPUs for the asks of one class. The others get an empty set.
func (s Stock) Pack(class gang.DeviceClass, asks []Ask) Packing {
	return allocatorOf(class).pack(s, asks)
}

// Has reports whether a member can have its devices on exactly these GPUs.
func (s Stock) Has(d gang.Devices, gpus topology.Set) bool {
	return allocatorOf(d.Class).has(s, d, gpus)
}

// Only returns the part of the stock that is on some GPUs.
func (s Stock) Only(gpus topology.Set) Stock {
	s.Free, s.Shared = s.Free&gpus, s.Shared&gpus
	return s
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
	Harm    int
}

// Flawless returns the grade of no sets at all.
func Flawless() Grade { return Grade{linkage: topology.Ring, gbps: math.Inf(1)} }

// With returns the grade of the sets of both.
func (g Grade) With(other Grade) Grade {
	return Grade{min(g.linkage, other.linkage), max(g.path, other.path), min(g.gbps, other.gbps), g.Harm + other.Harm}
}

// CompareLinks puts the better links first. PCIe counts only where there is no NVLink.
func (g Grade) CompareLinks(other Grade) int {
	if c := cmp.Or(cmp.Compare(other.linkage, g.linkage), cmp.Compare(other.gbps, g.gbps)); c != 0 || g.linkage != topology.Unlinked {
		return c
	}
	return cmp.Compare(g.path, other.path)
}
