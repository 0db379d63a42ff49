package cluster

import (
	"slices"

	"gangline.dev/gangline/pkg/gang"
	"gangline.dev/gangline/pkg/quota"
	"gangline.dev/gangline/pkg/topology"
)

// wholeGPUs allocates by the node's wiring, or by count where that is not known.
type wholeGPUs struct{}

func (wholeGPUs) room(s Stock, ask *Ask) int {
	room := s.Count / ask.Devices.Count
	switch {
	case room == 0:
		return 0
	case s.Node.Wiring != nil:
		return min(room, s.Node.Wiring.Room(s.Free, topology.Ask{GPUs: ask.Devices.Count, Need: ask.Linkage}))
	case ask.Linkage != topology.Unlinked:
		return 0
	}
	return room
}

func (wholeGPUs) largest(s Stock) int { return s.Count }

func (wholeGPUs) pack(s Stock, asks []Ask) Packing {
	w, whole := s.Node.Wiring, make([]topology.Ask, len(asks))
	var wanted, linked, oneIsland bool
	for i, a := range asks {
		if a.Devices.Class == gang.WholeGPU {
			whole[i] = topology.Ask{GPUs: a.Devices.Count, Need: a.Linkage, NearNIC: a.NearNIC}
			wanted, linked, oneIsland = true, linked || a.Linkage != topology.Unlinked, oneIsland || a.OneIsland
		}
	}
	switch {
	case !wanted:
		return Packing{make([]topology.Set, len(asks)), Flawless()}
	case w == nil && (linked || oneIsland):
		return Packing{}
	case w == nil:
		return Packing{make([]topology.Set, len(asks)), Grade{path: topology.PathSys + 1}}
	}
	sets, ok := w.Pack(s.Free, whole, oneIsland)
	if !ok {
		return Packing{}
	}
	return graded(s, sets)
}

// graded rates sets that are taken from a stock.
func graded(s Stock, sets []topology.Set) Packing {
	w, p := s.Node.Wiring, Packing{sets, Flawless()}
	for _, set := range sets {
		if set.Len() > 1 {
			q := w.Rate(set)
			p.Grade = p.Grade.With(Grade{linkage: q.Linkage, gbps: q.GBps, path: q.Path})
		}
	}
	p.Grade.Harm = w.Harm(s.Free, p.Union())
	return p
}

func (wholeGPUs) has(s Stock, d gang.Devices, gpus topology.Set) bool {
	return d.Count <= s.Count && gpus&^s.Free == 0 && (s.Node.Wiring == nil || gpus.Len() == d.Count)
}

func (wholeGPUs) charge(_ *Node, m *gang.Member, _ topology.Set) quota.Resources { return m.Charge }

func (wholeGPUs) oversold(o *Occupant) bool {
	return slices.ContainsFunc(o.host.state.occupants, func(other *Occupant) bool { return other != o && other.gpus&o.gpus != 0 })
}
