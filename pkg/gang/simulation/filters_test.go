package simulation

import (
	"gangline.dev/gangline/pkg/gang"
	"gangline.dev/gangline/test/gangtest"
)

const noDisk = "no disk is free"

// filters are kube-scheduler's for one decision: taints, CPUs and volumes.
type filters struct {
	gang.NoFilters
	w *world
	// veto is the refusal of the gang's back-off. There counts the members tried on the node.
	veto func(m *gang.Member, node string, there int) string

	cpus         map[string]int64
	disks, there map[string]int
	// lifted has the IDs of the occupants that are off their nodes, and added the members that are tried on one.
	lifted map[string]bool
	added  map[*gang.Member]bool
	// partial is set by a refusal that rests on more than a member's shape.
	partial bool
}

func newFilters(w *world, taken []gang.Place) *filters {
	f := &filters{
		w: w, veto: func(*gang.Member, string, int) string { return "" },
		cpus: map[string]int64{}, disks: map[string]int{}, there: map[string]int{}, lifted: map[string]bool{}, added: map[*gang.Member]bool{},
	}
	for _, p := range taken {
		f.assume(p)
	}
	return f
}

// assume counts a place, its volume included.
func (f *filters) assume(p gang.Place) {
	f.cpus[p.Node] += p.Member.Charge["cpu"]
	if hasVolume(p.Member) {
		f.disks[p.Node]++
	}
}

func (f *filters) Fits(m *gang.Member, node string) string {
	if _, refusal := f.Capacity(m, node); refusal != "" {
		return refusal
	}
	switch veto := f.veto(m, node, f.there[node]); {
	case veto != "":
		return veto
	case f.cpus[node]+m.Charge["cpu"] > gangtest.NodeCPUs:
		return "Insufficient cpu"
	case hasVolume(m) && f.disks[node] >= f.w.node(node).disks:
		f.partial = true
		return noDisk
	}
	return ""
}

func (f *filters) Capacity(m *gang.Member, node string) (int, string) {
	if n := f.w.node(node); n == nil || n.dead {
		return 0, "unreachable"
	}
	return int(gangtest.NodeCPUs / m.Charge["cpu"]), ""
}

func (f *filters) Impartial() bool { return !f.partial }

func (f *filters) Add(m *gang.Member, node string) {
	f.cpus[node] += m.Charge["cpu"]
	if f.lifted[m.ID] {
		delete(f.lifted, m.ID)
		return
	}
	f.added[m] = true
	f.countAdded(m, node, 1)
}

func (f *filters) Remove(m *gang.Member, node string) {
	f.cpus[node] -= m.Charge["cpu"]
	if !f.added[m] {
		f.lifted[m.ID] = true
		return
	}
	delete(f.added, m)
	f.countAdded(m, node, -1)
}

// countAdded counts a waiting member. Only those take a disk in a try: lifting an occupant frees none.
func (f *filters) countAdded(m *gang.Member, node string, by int) {
	f.there[node] += by
	if hasVolume(m) {
		f.disks[node] += by
	}
}
