package place

import (
	"slices"
	"sort"

	"gangline.dev/gangline/pkg/gang"
	"gangline.dev/gangline/pkg/gang/cluster"
)

// This file works out the figures of a reason that are about all the members together.

// countGPUs adds up the whole GPUs that the members want, and those of the nodes that are eligible
// for any member with devices.
func (d diagnosis) countGPUs() (wanted, installed, free int) {
	shapes := d.needs.shapes()
	for _, sh := range shapes {
		wanted += len(sh.members) * sh.ask.Devices.GPUs()
	}
	for _, n := range d.nodesFor(shapes...) {
		installed, free = installed+n.Installed(), free+d.txn.Stock(n).Count
	}
	return wanted, installed, free
}

// nodesFor returns the nodes with GPUs that are eligible for the members with devices of any of some shapes.
func (d diagnosis) nodesFor(shapes ...*shape) (nodes []*cluster.Node) {
	for _, n := range d.txn.Nodes {
		eligible := func(sh *shape) bool { return sh.size() > 0 && Lead{shape: sh}.Eligible(d.txn, n) }
		if n.Installed() > 0 && slices.ContainsFunc(shapes, eligible) {
			nodes = append(nodes, n)
		}
	}
	return nodes
}

// lacking returns a number of GPUs that must come free before the members fit, however well those lie.
func (d diagnosis) lacking() (most int) {
	shapes, bySize, gpus := d.needs.shapes(), map[int]int{}, 0
	for _, sh := range shapes {
		if each := sh.ask.Devices.GPUs(); each > 0 {
			most = max(most, d.lackingOn(d.nodesFor(sh), len(sh.members), each))
			bySize[each] += len(sh.members)
			gpus += len(sh.members) * each
		}
	}
	if len(shapes) == 1 {
		return most
	}
	anywhere := d.nodesFor(shapes...)
	for size := range bySize {
		// A larger member takes the room of as many of this size as it holds.
		members := 0
		for other, count := range bySize {
			members += count * (other / size)
		}
		most = max(most, d.lackingOn(anywhere, members, size))
	}
	return max(most, d.lackingOn(anywhere, gpus, 1))
}

// lackingOn returns the fewest GPUs that must come free on some nodes for members of one size. The
// cheapest room is on the nodes where most of a member's GPUs are free already.
func (d diagnosis) lackingOn(nodes []*cluster.Node, members, size int) (lacking int) {
	var toComplete []int
	for _, n := range nodes {
		free := d.txn.Stock(n).Count
		members -= free / size
		usable := min(n.Allocatable, n.Installed()-n.Unavailable.Len())
		if free%size > 0 && free/size < usable/size {
			toComplete = append(toComplete, size-free%size)
		}
	}
	slices.Sort(toComplete)
	for _, gpus := range toComplete[:min(len(toComplete), max(0, members))] {
		lacking, members = lacking+gpus, members-1
	}
	return lacking + max(0, members)*size
}

// countAllMembers turns figures about the members of one shape into those of all the members.
func (d diagnosis) countAllMembers(r *gang.Reason, blamed *shape) {
	if len(blamed.members) == len(d.needs.members) {
		return
	}
	r.Fit = d.needs.mostThatFit(d.txn, blamed, r.Fit)
	if r.Cause != gang.TooFewGPUs {
		return
	}
	wanted, _, free := d.countGPUs()
	r.Free = free
	if free >= wanted {
		// The rest of the free GPUs are on nodes that only the other members may use.
		r.Cause, r.Lacking = gang.Refused, 0
	}
}

// mostThatFit returns how many of the members the planner places together, when the blamed ones come
// last. No more than so many of those fit by themselves.
func (n *Needs) mostThatFit(txn *cluster.Txn, blamed *shape, alone int) int {
	order := append(except(n.members, blamed.members), blamed.members[:min(alone, len(blamed.members)-1)]...)
	request := Request{Gang: n.gang, Patient: n.groups[0].patient}
	return sort.Search(len(order), func(i int) bool {
		plan, _ := try(txn, request, byGroup(n.gang, order[:i+1]))
		return plan == nil && !txn.Meter.Stopped()
	})
}
