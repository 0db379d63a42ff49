package cluster

import (
	"cmp"
	"maps"
	"slices"

	"gangline.dev/gangline/pkg/devices"
	"gangline.dev/gangline/pkg/gang"
	"gangline.dev/gangline/pkg/quota"
	"gangline.dev/gangline/pkg/topology"
)

// instances allocates MIG instances, all of one member's on one GPU. It fills the GPUs that are split
// before it splits another.
type instances struct{}

func (instances) room(s Stock, ask *Ask) int {
	if s.Node.refuses(ask.Devices) != "" {
		return 0
	}
	return s.remembered(ask, func() (room int) {
		use, claim := s.Node.claimed().use.Clone(), ask.Devices.Claim
		for gpu := range (s.Shared | s.Free).All() {
			for s.Shared.Has(gpu) || s.Count > 0 {
				found, ok := claim.Allocate(use, topology.SetOf(gpu))
				if !ok {
					break
				}
				use.Take(found.Devices...)
				s.split(gpu)
				room++
			}
		}
		return room
	})
}

func (s *Stock) split(gpu int) {
	if s.Free.Has(gpu) {
		s.Free, s.Shared, s.Count = s.Free&^topology.SetOf(gpu), s.Shared|topology.SetOf(gpu), s.Count-1
	}
}

func (instances) largest(Stock) int { return 0 }

func (instances) pack(s Stock, asks []Ask) Packing {
	p, use := Packing{make([]topology.Set, len(asks)), Flawless()}, s.Node.claimed().use.Clone()
	for member, ask := range asks {
		if ask.Devices.Class != gang.SharedGPU {
			continue
		}
		if s.Node.refuses(ask.Devices) != "" {
			return Packing{}
		}
		gpu, harm, found := leastHarmfulInstances(s, use, ask.Devices.Claim)
		if gpu == devices.NoGPU {
			return Packing{}
		}
		use.Take(found.Devices...)
		s.split(gpu)
		p.Sets[member], p.Grade.Harm = topology.SetOf(gpu), p.Grade.Harm+harm
	}
	return p
}

// leastHarmfulInstances serves a claim from the fullest GPU that is split, or else from the free one whose
// loss breaks the fewest linked sets.
func leastHarmfulInstances(s Stock, use *devices.Use, claim *devices.Claim) (gpu, harm int, found devices.Allocation) {
	harms := map[int]int{}
	for gpu := range (claim.GPUs(use, devices.Instance) & (s.Shared | s.Free)).All() {
		if s.Shared.Has(gpu) {
			harms[gpu] = use.FreeOn(gpu)
		} else if s.Count > 0 {
			harms[gpu] = openingHarm + s.Node.Wiring.Harm(s.Free, topology.SetOf(gpu))
		}
	}
	order := slices.SortedFunc(maps.Keys(harms), func(a, b int) int { return cmp.Or(cmp.Compare(harms[a], harms[b]), cmp.Compare(a, b)) })
	for _, gpu := range order {
		if found, ok := claim.Allocate(use, topology.SetOf(gpu)); ok {
			return gpu, harms[gpu], found
		}
	}
	return devices.NoGPU, 0, found
}

func (instances) has(s Stock, d gang.Devices, gpus topology.Set) bool {
	return gpus.Len() == 1 && (gpus&s.Shared != 0 || gpus&s.Free != 0 && s.Count > 0) && s.Node.Serves(d, gpus)
}

func (instances) charge(_ *Node, m *gang.Member, _ topology.Set) quota.Resources { return m.Charge }

func (instances) oversold(o *Occupant) bool {
	hasItWhole := func(other *Occupant) bool {
		return other.Member.Devices.Class == gang.WholeGPU && other.gpus&o.gpus != 0
	}
	return o.overbooked() || slices.ContainsFunc(o.host.state.occupants, hasItWhole)
}
