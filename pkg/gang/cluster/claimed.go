package cluster

import (
	"cmp"
	"math"
	"slices"

	"gangline.dev/gangline/pkg/devices"
	"gangline.dev/gangline/pkg/gang"
	"gangline.dev/gangline/pkg/topology"
)

// setsTried bounds the sets of GPUs that are rated for one member whose best set lacks other devices.
// That is all of any size on 12 GPUs.
const setsTried = 1024

// claimedGPUs allocates whole GPUs together with whatever else their members claim. For most asks it
// only takes the GPUs that a claim does not accept out of the stock.
type claimedGPUs struct{ wholeGPUs }

// narrowedTo returns the part of a stock that some asks accept. Plain is true if nothing else matters to them.
func (s Stock) narrowedTo(asks []Ask) (_ Stock, plain bool) {
	n, d := s.Node, gang.Devices{}
	for _, a := range asks {
		switch {
		case a.Devices.Class == gang.SharedGPU || a.Devices == gang.Devices{}:
		case n.takesFromInventory(a.Devices) || d.Count > 0 && d.Claim != a.Devices.Claim:
			return s, false
		default:
			d = a.Devices
		}
	}
	if d.Claim == nil && n.Delivery != ByClaim {
		return s, true
	}
	if n.refuses(d) != "" {
		return Stock{Node: n}, n.Wiring != nil
	}
	return s.acceptedBy(d), true
}

// acceptedBy leaves out the GPUs that a member's claim cannot use.
func (s Stock) acceptedBy(d gang.Devices) Stock {
	if d.Count > 0 && d.Claim.Count(devices.Whole) == d.Count && s.Node.Wiring != nil {
		s.Free &= d.Claim.GPUs(s.Node.claimed().use, devices.Whole)
		s.Count = min(s.Count, s.Free.Len())
	}
	return s
}

func (a claimedGPUs) room(s Stock, ask *Ask) int {
	d := ask.Devices
	switch {
	case d.Claim == nil && s.Node.Delivery != ByClaim:
		return a.wholeGPUs.room(s, ask)
	case s.Node.refuses(d) != "":
		return 0
	case s.Node.Inventory == nil && d.Count == 0:
		return math.MaxInt32
	case s.Node.Inventory == nil:
		return a.wholeGPUs.room(s, ask)
	}
	return s.remembered(ask, func() int {
		room, _ := d.Claim.Most(s.Node.claimed().use)
		if d.Count > 0 {
			room = min(room, a.wholeGPUs.room(s.acceptedBy(d), ask))
		}
		for s.Node.takesFromInventory(d) && room > 0 && room < math.MaxInt32 && a.pack(s, slices.Repeat([]Ask{*ask}, room)).Sets == nil {
			room--
		}
		return room
	})
}

func (a claimedGPUs) pack(s Stock, asks []Ask) Packing {
	if narrow, plain := s.narrowedTo(asks); plain {
		return a.wholeGPUs.pack(narrow, asks)
	}
	n := s.Node
	if slices.ContainsFunc(asks, func(ask Ask) bool { return n.refuses(ask.Devices) != "" }) {
		return Packing{}
	}
	if n.Inventory == nil {
		return a.wholeGPUs.pack(s, asks)
	}
	// The best sets by their links nearly always have the other devices beside them.
	byLinks := a.wholeGPUs.pack(s, asks)
	if byLinks.Sets == nil {
		return byLinks
	}
	far, served := serveAll(n.claimed().use.Clone(), asks, byLinks.Sets)
	byLinks.Grade.far = far
	if !served {
		byLinks = Packing{}
	}
	if served && far == 0 || n.Wiring == nil {
		return byLinks
	}
	if each := packEach(s, asks); !served || each.Sets != nil && each.Grade.CompareLinks(byLinks.Grade) < 0 {
		return each
	}
	return byLinks
}

// serveAll allocates each ask's other devices beside its set, and counts the cards that are far from their GPUs.
func serveAll(use *devices.Use, asks []Ask, sets []topology.Set) (far int, served bool) {
	for i, ask := range asks {
		if ask.Devices.Claim == nil || ask.Devices.Class == gang.SharedGPU {
			continue
		}
		found, ok := ask.Devices.Claim.Allocate(use, sets[i])
		if !ok {
			return 0, false
		}
		use.Take(found.Devices...)
		far += found.Far
	}
	return far, true
}

// packEach gives one ask after another the best set that has its other devices.
func packEach(s Stock, asks []Ask) Packing {
	use, left, sets, far := s.Node.claimed().use.Clone(), s, make([]topology.Set, len(asks)), 0
	for i, ask := range asks {
		if ask.Devices.Class == gang.SharedGPU {
			continue
		}
		best := bestServed(left, use, ask)
		if best.Sets == nil {
			return best
		}
		sets[i], far = best.Sets[0], far+best.Grade.far
		serveAll(use, asks[i:i+1], best.Sets)
		left.Free &^= sets[i]
	}
	p := graded(s, sets)
	p.Grade.far = far
	return p
}

// bestServed returns the best set of a stock with which an ask gets all that it claims.
func bestServed(s Stock, use *devices.Use, ask Ask) (best Packing) {
	var rated []Packing
	for gpus := range s.acceptedBy(ask.Devices).Free.Subsets(ask.Devices.Count) {
		if p := graded(s, []topology.Set{gpus}); p.Grade.linkage >= ask.Linkage {
			rated = append(rated, p)
		}
		if len(rated) == setsTried {
			break
		}
	}
	better := func(a, b Packing) int {
		return cmp.Or(a.Grade.CompareLinks(b.Grade), cmp.Compare(a.Grade.Harm, b.Grade.Harm))
	}
	slices.SortStableFunc(rated, better)
	for _, p := range rated {
		// Cards that are far can only make a set worse than it is rated so far.
		if best.Sets != nil && better(best, p) <= 0 {
			break
		}
		far, served := serveAll(use.Clone(), []Ask{ask}, p.Sets)
		p.Grade.far = far
		if served && (best.Sets == nil || better(p, best) < 0) {
			best = p
		}
	}
	return best
}

func (a claimedGPUs) has(s Stock, d gang.Devices, gpus topology.Set) bool {
	return a.wholeGPUs.has(s, d, gpus) && s.Node.Serves(d, gpus)
}

func (a claimedGPUs) oversold(o *Occupant) bool { return a.wholeGPUs.oversold(o) || o.overbooked() }
