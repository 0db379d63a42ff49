package place

import (
	"slices"

	"gangline.dev/gangline/pkg/gang"
	"gangline.dev/gangline/pkg/gang/cluster"
	"gangline.dev/gangline/pkg/topology"
)

// This file finds the causes that the end of other gangs would not remove.

// whyNotWhenEmpty says why the members would not fit even if no other gang ran. If they would once some
// nodes or GPUs are back in service, it blames those.
func (d diagnosis) whyNotWhenEmpty() *gang.Reason {
	r, blamed := d.whyHopeless()
	if r != nil && r.Cause == gang.Storage {
		return r
	}
	empty := newEmptyCluster(d.txn, d.needs)
	if r == nil && (empty.countsSuffice || empty.fits(repairs{})) {
		return nil
	}
	mendable := empty.fits(repairs{gpus: true, nodes: true})
	if r == nil && !mendable && len(empty.own) > 0 {
		// The gang's own members are in the way, and may yet end.
		return nil
	}
	if r == nil {
		shapes := d.needs.shapes()
		blamed = shapes[len(shapes)-1]
		r = &gang.Reason{Cause: gang.NeverFits, Fit: len(blamed.members), Together: true}
	}
	if !empty.countsSuffice && blamed != nil {
		r.Fit = empty.mostThatFit(blamed, r.Fit)
	}
	if !mendable {
		return r
	}
	down := &gang.Reason{Cause: gang.GPUsUnavailable, Fit: r.Fit, Ask: r.Ask, Within: r.Within, Segments: r.Segments}
	if !empty.fits(repairs{gpus: true}) {
		down.Cause, down.Refusals = gang.NodesClosed, d.closedNodes()
	}
	if down.Cause == gang.GPUsUnavailable || !empty.fits(repairs{nodes: true}) {
		down.Where, down.Detail = d.faultyNode()
	}
	return down
}

// closedNodes counts the nodes that some member could use if they were back in service.
func (d diagnosis) closedNodes() []gang.Refusal {
	counts := map[string]int{}
	for _, n := range d.txn.Nodes {
		if closure := d.closure(n); closure != "" {
			counts[closure]++
		}
	}
	return commonestFirst(counts)
}

// closure says how a node is out of service, if only that keeps some member off it.
func (d diagnosis) closure(n *cluster.Node) string {
	for _, sh := range d.needs.shapes() {
		if sh.size() > n.Installed() || (Lead{shape: sh}).Eligible(d.txn, n) {
			continue
		}
		if members, closure := d.txn.Filters.Reopened(sh.members[0], n.Name); members > 0 {
			return closure
		}
	}
	return ""
}

// faultyNode names a node that the members could use and that has GPUs out of use, and gives its fault.
// It prefers one on which that costs the largest members room.
func (d diagnosis) faultyNode() (name, fault string) {
	shapes, eligible := d.needs.shapes(), d.nodesFor(d.needs.shapes()...)
	for _, n := range d.txn.Nodes {
		if n.Unavailable == 0 && n.Allocatable >= n.Installed() || !slices.Contains(eligible, n) && d.closure(n) == "" {
			continue
		}
		if shapes[0].room(n.Emptied()) < shapes[0].room(cluster.Stock{Node: n, Free: topology.FirstN(len(n.UUIDs)), Count: n.Installed()}) {
			return n.Name, n.Fault
		}
		if name == "" {
			name, fault = n.Name, n.Fault
		}
	}
	return name, fault
}

// whyHopeless says why the members would not fit even if nothing else ran, as far as counting shows that.
// It also returns the shape that is to blame, if one is.
func (d diagnosis) whyHopeless() (*gang.Reason, *shape) {
	if r, blamed := d.eachShape(d.whyNever); r != nil {
		return r, blamed
	}
	if why := unready(d.txn, d.needs.members...); why != "" {
		return &gang.Reason{Cause: gang.Storage, Detail: why}, nil
	}
	for _, g := range d.needs.groups {
		if r := (survey{d.txn, g}).neverInSegments(); r != nil {
			return r, nil
		}
	}
	shapes := d.needs.shapes()
	if len(shapes) == 1 {
		return nil, nil
	}
	for _, g := range d.needs.groups {
		if r := (survey{d.txn, g}).neverAllApart(); r != nil {
			return r, nil
		}
	}
	// Shapes that each fit by themselves may still be larger together than all that they may use.
	if wanted, installed, _ := d.countGPUs(); installed < wanted {
		last := shapes[len(shapes)-1]
		return &gang.Reason{Cause: gang.NeverFits, Fit: len(last.members), Together: true}, last
	}
	return nil, nil
}

func (d diagnosis) whyNever(s survey, sh *shape) *gang.Reason {
	want, g := len(sh.members), s.group
	if g.gang.NVLink != gang.Required {
		sh = sh.with(topology.Unlinked)
	}
	fit := s.potential(sh, g.top, want).room
	if fit >= want {
		if t := s.potential(sh, g.level, want); t.room < want && g.home(d.txn).members == 0 {
			return &gang.Reason{Cause: gang.NeverWithin, Fit: t.room, Where: t.where}
		}
		return s.tooFewValues(gang.NeverApart, sh, func(n *cluster.Node) int { return s.roomIn(sh, n.Emptied()) })
	}
	eligible, refusals := s.eligible(sh)
	if len(eligible) == 0 {
		return &gang.Reason{Cause: gang.NoEligibleNode, Refusals: refusals}
	}

	never := &gang.Reason{Cause: gang.NeverFits, Fit: fit, Refusals: refusals}
	unlinked, byGPUs, largestLinked := 0, 0, 0
	for _, n := range eligible {
		capacity, _ := d.txn.Capacity(sh.members[0], n)
		anyLinks := sh.with(topology.Unlinked)
		unlinked, byGPUs = unlinked+min(anyLinks.room(n.Emptied()), capacity), byGPUs+anyLinks.roomByGPUs(n.Emptied())
		never.Largest, largestLinked = max(never.Largest, n.Installed()), max(largestLinked, largestIsland(n, n.Usable()))
	}
	never.BeyondGPUs = byGPUs >= want
	switch {
	case sh.ask.Devices.Class == gang.SharedGPU:
		never.Largest = cluster.LargestShare(eligible)
	case unlinked >= want:
		return &gang.Reason{Cause: gang.NeverLinked, Fit: fit, Largest: largestLinked}
	}
	return never
}
