package nodes

import (
	"slices"

	"gangline.dev/gangline/internal/gputopology"
	"gangline.dev/gangline/pkg/apis/v1alpha1"
	"gangline.dev/gangline/pkg/topology"
)

// mostRecent is how many kinds of machine are remembered. A cluster has only a few.
const mostRecent = 16

// wirings reads each kind of machine once, and not again for every node and every change of its status.
type wirings struct {
	shared topology.Wirings
	recent []readSpec
}

type readSpec struct {
	spec   *v1alpha1.GPUTopologySpec
	wiring *topology.Wiring
}

func (all *wirings) of(spec *v1alpha1.GPUTopologySpec) (*topology.Wiring, error) {
	if i := slices.IndexFunc(all.recent, func(r readSpec) bool { return gputopology.WiredLike(spec, r.spec) }); i >= 0 {
		return all.recent[i].wiring, nil
	}
	machine, err := gputopology.Machine(spec)
	if err != nil {
		return nil, err
	}
	wiring := all.shared.Of(machine)
	all.recent = slices.Insert(all.recent[:min(len(all.recent), mostRecent-1)], 0, readSpec{spec, wiring})
	return wiring, nil
}
