package scheduler

import (
	"cmp"
	"iter"
	"slices"

	"gangline.dev/gangline/pkg/apis/v1alpha1"
	"gangline.dev/gangline/pkg/gang/cluster"
	"gangline.dev/gangline/pkg/topology"
)

// This file shows the new places of moved gangs in the GangQueue.

// withNewPlaces yields the occupants, and then the new places of the moved gangs that are not in line as if they were some.
func (v *view) withNewPlaces(occupants iter.Seq2[cluster.Occupant, topology.Set]) iter.Seq2[cluster.Occupant, topology.Set] {
	return func(yield func(cluster.Occupant, topology.Set) bool) {
		for o, gpus := range occupants {
			if !yield(o, gpus) {
				return
			}
		}
		c := v.gangs.cluster
		for h := range c.Holds() {
			if v.gangs.queue.Moves.Of(h.Gang) != h {
				continue
			}
			for _, p := range h.Places {
				if !yield(cluster.Occupant{Place: p}, c.Nodes.Get(p.Node).SetOf(p.UUIDs)) {
					return
				}
			}
		}
	}
}

// takeFromFree has a new place count as any kept one does in a view's nodes, which are in order of name.
func takeFromFree(nodes []v1alpha1.NodeUse, place v1alpha1.Place) {
	at, found := slices.BinarySearchFunc(nodes, place.Node, func(n v1alpha1.NodeUse, name string) int { return cmp.Compare(n.Name, name) })
	if !found {
		return
	}
	n := &nodes[at]
	left := slices.DeleteFunc(slices.Clone(n.Free), func(gpu int32) bool {
		return slices.Contains(place.GPUs, gpu) || slices.ContainsFunc(place.Shares, func(s v1alpha1.GPUShare) bool { return s.GPU == gpu })
	})
	n.FreeGPUs, n.Free = max(0, n.FreeGPUs-int32(len(n.Free)-len(left))-place.Unnamed), left
}
