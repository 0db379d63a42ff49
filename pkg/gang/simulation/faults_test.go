package simulation

import (
	"slices"
	"time"

	"gangline.dev/gangline/pkg/topology"
)

const (
	// toleration is how long Kubernetes leaves a pod on a node that cannot be reached.
	toleration = 5 * time.Minute
	// unreachableFor is how long the leader waits for such a node.
	unreachableFor = time.Minute
	// longestOutage is the longest until hardware is repaired or removed, if it ever is.
	longestOutage = 30 * time.Minute
	// takeover is how long there is no leader.
	takeover = 15 * time.Second
)

// faults breaks things while it is on.
type faults struct {
	w  *world
	on bool
	// oldRecords is what the records said a while ago.
	oldRecords records
}

// strikes reports whether to inject a fault that comes once in so many chances.
func (f *faults) strikes(oneIn int) bool { return f.on && f.w.dice.oneIn(oneIn) }

// inject causes one fault now, and the next after a while.
func (f *faults) inject() {
	if !f.on {
		return
	}
	w := f.w
	if w.leader != nil && w.dice.oneIn(2) {
		f.oldRecords = w.leader.records()
	}
	pick(w.dice, f.killNode, f.failGPU, f.failGPU, f.changeLeader, f.changeLeader, f.deleteJob, f.hitPod, f.hitPod, f.hitPod, f.hitPod, f.hitPod, f.hitPod)()
	w.after(w.dice.between(time.Second, 4*time.Minute), f.inject)
}

// hitPod crashes or drains one. Now and then all its peers crash instead, as at a bad collective.
func (f *faults) hitPod() {
	pods := f.w.podsOn(pick(f.w.dice, f.w.nodes...))
	if len(pods) == 0 {
		return
	}
	switch p := pick(f.w.dice, pods...); f.w.dice.IntN(8) {
	case 0:
		f.crashPeers(p)
	case 1, 2, 3:
		p.exit(crashed)
	default:
		p.delete()
	}
}

func (f *faults) crashPeers(survivor *pod) {
	for _, n := range f.w.nodes {
		for _, p := range f.w.podsOn(n) {
			if p.job == survivor.job && p != survivor {
				p.exit(crashed)
			}
		}
	}
}

func (f *faults) deleteJob() {
	if len(f.w.jobs) > 0 {
		pick(f.w.dice, f.w.jobs...).controller.delete()
	}
}

// failGPU takes one out of use, for a while or for good. A pod on it may crash, or run on.
func (f *faults) failGPU() {
	w := f.w
	n, index := pick(w.dice, w.nodes...), w.dice.IntN(8)
	set := func(unavailable topology.Set) {
		n.spec.Unavailable, n.spec.Allocatable = unavailable, len(n.spec.UUIDs)-unavailable.Len()
		w.watch(func(l *leader) { l.nodeChanged(n) })
	}
	w.history.note("", gpuFailed, n.spec.UUIDs[index])
	set(n.spec.Unavailable | topology.SetOf(index))
	for _, p := range w.podsOn(n) {
		if slices.Contains(p.uuids, n.spec.UUIDs[index]) && !w.dice.oneIn(3) {
			p.exit(crashed)
		}
	}
	if !w.dice.oneIn(8) {
		w.after(w.dice.between(time.Minute, longestOutage), func() { set(n.spec.Unavailable &^ topology.SetOf(index)) })
	}
}

// killNode leaves at least three nodes alive. The dead one returns, is removed, or stays as it is.
func (f *faults) killNode() {
	w := f.w
	alive := slices.DeleteFunc(slices.Clone(w.nodes), func(n *node) bool { return n.dead })
	if len(alive) <= 3 {
		return
	}
	n := pick(w.dice, alive...)
	n.dead, n.diedAt = true, w.now
	w.history.note("", nodeDied, n.spec.Name)
	w.watch(func(l *leader) { l.nodeChanged(n) })
	for _, p := range w.podsOn(n) {
		f.evictUnlessBack(p)
		p.job.controller.sync()
	}
	outcome := pick(w.dice, f.revive, f.revive, f.revive, f.remove, func(*node) {})
	w.after(w.dice.between(time.Minute, longestOutage), func() { outcome(n) })
}

func (f *faults) evictUnlessBack(p *pod) {
	f.w.after(toleration, func() {
		if p.node.dead {
			p.delete()
		}
	})
}

func (f *faults) revive(n *node) {
	n.dead = false
	f.w.history.note("", nodeReturned, n.spec.Name)
	f.w.watch(func(l *leader) { l.nodeChanged(n) })
	for _, p := range f.w.podsOn(n) {
		p.kubelet()
	}
}

// remove deletes a Node. The garbage collector deletes its pods a little later.
func (f *faults) remove(n *node) {
	w := f.w
	w.nodes = slices.DeleteFunc(w.nodes, func(other *node) bool { return other == n })
	w.history.note("", nodeRemoved, n.spec.Name)
	w.watch(func(l *leader) { l.nodeChanged(n) })
	w.after(time.Minute, func() {
		for _, p := range w.podsOn(n) {
			p.end(deleted)
		}
	})
}

// interrupt sometimes kills the leader in the middle of the binds or evictions that it has just begun.
func (f *faults) interrupt() {
	if f.strikes(20) {
		f.w.after(f.w.dice.between(0, apiDelay), f.changeLeader)
	}
}

func (f *faults) changeLeader() {
	w := f.w
	if w.leader == nil {
		return
	}
	kind := pick(w.dice, currentRecord, staleRecord, noRecord)
	found := map[string]records{currentRecord: w.leader.records(), staleRecord: f.oldRecords}[kind]
	w.leader = nil
	w.history.note("", kind)
	w.after(takeover, func() {
		w.leader = newLeader(w, found)
		w.held.newLeader(w, kind == currentRecord)
	})
}
