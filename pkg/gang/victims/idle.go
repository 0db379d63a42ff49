package victims

import (
	"slices"

	"gangline.dev/gangline/pkg/gang"
	"gangline.dev/gangline/pkg/gang/cluster"
	"gangline.dev/gangline/pkg/quota"
)

func usesGPUs(m *gang.Member) bool { return m.Devices.Count > 0 || m.Charge[quota.GPU] > 0 }

// idleTarget returns some occupants as one target if all their GPUs may be reclaimed as idle, and else nil.
// That takes no priority, but only a gang that asks for GPUs may do it.
func (e evictor) idleTarget(t gang.Terms, members ...*cluster.Occupant) *target {
	terms := &e.request.Txn.Cluster.Terms
	if !terms.AnyIdle() || quota.IsSystemPriority(t.Priority) {
		return nil
	}
	idle := func(o *cluster.Occupant) bool { return terms.Idle(o.Member.ID) }
	mayWork := func(o *cluster.Occupant) bool { return !o.Kept() && usesGPUs(o.Member) && !idle(o) }
	if !slices.ContainsFunc(members, idle) || slices.ContainsFunc(members, mayWork) || !slices.ContainsFunc(e.request.Gang.Waiting(), usesGPUs) {
		return nil
	}
	made := e.newTarget(idleGPUs, gang.Idle, t, members...)
	made.borrowed = e.borrows(members)
	return made
}
