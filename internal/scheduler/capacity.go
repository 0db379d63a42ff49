package scheduler

import (
	"gangline.dev/gangline/internal/workload"
	"gangline.dev/gangline/pkg/gang"
)

// Capacity implements gang.Filters. It only explains and never admits: every place still passes Fits.
func (f *filters) Capacity(m *gang.Member, name string) (int, string) {
	state := f.nodes[name]
	if state == nil || state.node == nil {
		return 0, unknownNode
	}
	if f.demands[m.Shape] == nil {
		put(&f.demands, m.Shape, workload.NewDemand(f.podOf(m).pod, m.Charge))
	}
	return f.demands[m.Shape].Capacity(state.node)
}
