package cluster

import (
	"slices"

	"gangline.dev/gangline/pkg/gang"
	"gangline.dev/gangline/pkg/quota"
	"gangline.dev/gangline/pkg/topology"
)

// openingHarm makes any GPU that is shared already a better place than any whole one.
const openingHarm = 1 << 30

// shares allocates parts of a GPU's memory. It fills the GPUs that are shared before it opens another.
type shares struct{}

// LargestShare returns the GiB of the largest GPU that can be shared on some nodes.
func LargestShare(nodes []*Node) (gib int) {
	for _, n := range nodes {
		if n.MaxShares > 0 && len(n.MemoryGiB) > 0 {
			gib = max(gib, slices.Max(n.MemoryGiB))
		}
	}
	return gib
}

// headroom is what one GPU has left for shares. It is negative if the GPU is oversold.
type headroom struct{ gib, members int }

// fits returns the GiB that one more share could have.
func (h headroom) fits() int {
	if h.members <= 0 {
		return 0
	}
	return max(0, h.gib)
}

// headrooms returns that of each GPU of a stock's node, counting the shares on its Shared GPUs.
func headrooms(s Stock) []headroom {
	left := make([]headroom, len(s.Node.UUIDs))
	for i := range left {
		left[i].members = s.Node.MaxShares
		if i < len(s.Node.MemoryGiB) {
			left[i].gib = s.Node.MemoryGiB[i]
		}
	}
	for _, o := range s.Node.state.occupants {
		for i := range (o.gpus & s.Shared).All() {
			left[i] = headroom{left[i].gib - o.Member.Devices.MemoryGiB, left[i].members - 1}
		}
	}
	return left
}

func (shares) room(s Stock, ask *Ask) (room int) {
	if s.Node.refuses(ask.Devices) != "" {
		return 0
	}
	left := headrooms(s)
	for i := range (s.Shared | s.Free).All() {
		more := min(left[i].fits()/ask.Devices.MemoryGiB, left[i].members)
		switch {
		case more <= 0:
		case s.Shared.Has(i):
			room += more
		case s.Count > 0:
			room += more
			s.Count--
		}
	}
	return room
}

func (shares) largest(s Stock) (gib int) {
	left := headrooms(s)
	for i := range (s.Shared | s.Free).All() {
		if s.Count > 0 || s.Shared.Has(i) {
			gib = max(gib, left[i].fits())
		}
	}
	return gib
}

// pack puts each share on the shared GPU that it fills best, or else opens the least harmful free one.
func (shares) pack(s Stock, asks []Ask) Packing {
	p, left := Packing{make([]topology.Set, len(asks)), Flawless()}, headrooms(s)
	for member, ask := range asks {
		if ask.Devices.Class != gang.SharedGPU {
			continue
		}
		if s.Node.refuses(ask.Devices) != "" {
			return Packing{}
		}
		gib, best := ask.Devices.MemoryGiB, -1
		for i := range s.Shared.All() {
			if left[i].fits() >= gib && (best < 0 || left[i].fits() < left[best].fits()) {
				best = i
			}
		}
		if best < 0 {
			opened, harm := leastHarmful(s, left, gib)
			if opened < 0 {
				return Packing{}
			}
			best = opened
			s.Free, s.Shared, s.Count = s.Free&^topology.SetOf(best), s.Shared|topology.SetOf(best), s.Count-1
			p.Grade.Harm += openingHarm + harm
		}
		left[best] = headroom{left[best].gib - gib, left[best].members - 1}
		p.Sets[member] = topology.SetOf(best)
		p.Grade.Harm += left[best].gib
	}
	return p
}

// leastHarmful returns the free GPU with enough memory whose loss breaks the fewest linked sets, or -1.
func leastHarmful(s Stock, left []headroom, gib int) (best, least int) {
	best = -1
	for i := range s.Free.All() {
		if s.Count > 0 && left[i].fits() >= gib {
			if harm := s.Node.Wiring.Harm(s.Free, topology.SetOf(i)); best < 0 || harm < least {
				best, least = i, harm
			}
		}
	}
	return best, least
}

func (a shares) has(s Stock, d gang.Devices, gpus topology.Set) bool {
	return a.largest(s.Only(gpus)) >= d.MemoryGiB
}

func (shares) charge(n *Node, m *gang.Member, gpus topology.Set) quota.Resources {
	size := 0
	for i, gib := range n.MemoryGiB {
		if gpus == 0 || gpus.Has(i) {
			size = max(size, gib)
		}
	}
	return m.Devices.Charge(m.Charge, size)
}

func (shares) oversold(o *Occupant) bool {
	s := o.host.Stock()
	left := headrooms(s)
	for i := range o.gpus.All() {
		if !s.Shared.Has(i) || left[i].gib < 0 || left[i].members < 0 {
			return true
		}
	}
	return false
}
