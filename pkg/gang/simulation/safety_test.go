package simulation

import (
	"maps"
	"slices"
	"time"

	"gangline.dev/gangline/pkg/gang"
	"gangline.dev/gangline/pkg/gang/lifecycle"
	"gangline.dev/gangline/pkg/quota"
	"gangline.dev/gangline/pkg/topology"
	"gangline.dev/gangline/test/gangtest"
)

// price returns the thousandths of a GPU that a member is charged.
func price(m *gang.Member) int64 {
	return int64(m.Devices.GPUs()*gangtest.Milli + m.Devices.MemoryGiB*gangtest.Milli/gpuGiB)
}

// usage adds up the prices of some places by user.
func usage(w *world, places []gang.Place) map[string]int64 {
	used := map[string]int64{}
	for _, p := range charged(w, places) {
		used[p.Member.Owner.Name] += price(p.Member)
	}
	return used
}

// charged returns some places without those of the pods that have outstayed their grace periods.
func charged(w *world, places []gang.Place) []gang.Place {
	return slices.DeleteFunc(slices.Clone(places), func(p gang.Place) bool {
		pod := podAt(w, p)
		return pod != nil && w.leader.isOverdue(pod)
	})
}

// podAt returns the pod in a place, or nil for a placeholder. The job of that may have gone.
func podAt(w *world, p gang.Place) *pod {
	if lifecycle.IsPlaceholder(p.Member) {
		return nil
	}
	return w.job(p.Member.Gang).pod(p.Member.ID)
}

// checkState has the rules that hold whenever the leader has nothing left to do.
func checkState(w *world) {
	places := w.leader.places()
	checkNothingIsOversold(w, places)
	checkQuotas(w, places)
	checkBooks(w, places)
	countReservations(w)
}

func countReservations(w *world) {
	reservations := 0
	for h := range w.leader.cluster.Holds() {
		if h.Quota != "" {
			w.history.counts[reservedQuota]++
		} else if h.Kind == gang.Reservation {
			reservations++
		}
	}
	if reservations > 1 {
		w.history.counts[reservedTogether]++
	}
}

func checkNothingIsOversold(w *world, places []gang.Place) {
	gib, cpus := map[string]int{}, map[string]int64{}
	for _, p := range places {
		for _, uuid := range p.UUIDs {
			gib[uuid] += p.Member.Devices.MemoryGiB + gpuGiB*min(1, p.Member.Devices.GPUs())
			if gib[uuid] > gpuGiB {
				w.history.fail(p.Member.Gang, "has GPU %s for %s, and so has another", uuid, p.Member.ID)
			}
		}
		// The CPUs of a place in a stale record may have been given away. Its pod then goes elsewhere.
		if !w.leader.restored[p.Member.ID] {
			cpus[p.Node] += p.Member.Charge["cpu"]
		}
		if cpus[p.Node] > gangtest.NodeCPUs {
			w.history.fail(p.Member.Gang, "is on %s, whose CPUs are oversold", p.Node)
		}
	}
}

func checkQuotas(w *world, places []gang.Place) {
	used := usage(w, places)
	for _, q := range w.quotas {
		var total int64
		for _, user := range q.Users {
			total += used[user]
			if q.PerUser != nil && used[user] > q.PerUser[quota.GPU] || q.Total != nil && total > q.Total[quota.GPU] {
				w.history.fail("", "the usage %v passes the quota %+v", used, q)
			}
		}
	}
}

// checkBooks compares the cluster and its ledger with the pods, the kept places and the queue's holds.
func checkBooks(w *world, places []gang.Place) {
	l, occupants := w.leader, 0
	for range l.cluster.Occupants() {
		occupants++
	}
	if occupants != len(places) {
		w.history.fail("", "the cluster has %d occupants for %d pods and kept places", occupants, len(places))
	}
	for _, p := range places {
		o, pod := l.cluster.Roster.Get(p.Member.ID), podAt(w, p)
		if o == nil || o.Node != p.Node || !slices.Equal(o.UUIDs, p.UUIDs) || o.Leaving != (pod != nil && !l.active(pod)) {
			w.history.fail(p.Member.Gang, "has %s at %s %v, and the cluster says %+v", p.Member.ID, p.Node, p.UUIDs, o)
		}
	}
	used := map[string]int64{}
	charge := func(p gang.Place) {
		used[p.Member.Owner.Name] += price(p.Member)
		if p.Member.Devices.Class == gang.SharedGPU && w.node(p.Node) == nil {
			// A share of a GPU whose size is not known counts as the whole GPU.
			used[p.Member.Owner.Name] += gangtest.Milli - price(p.Member)
		}
	}
	for _, p := range charged(w, places) {
		charge(p)
	}
	for h := range l.cluster.Holds() {
		w.history.counts["hold: "+string(h.Kind)]++
		if _, waits := l.queue.Wait(h.Gang); !waits {
			w.history.fail(h.Gang, "has a hold and does not wait")
		}
		for _, p := range h.Places {
			if h.Kind == gang.Eviction && p.Member.Replaces == "" {
				charge(p)
			}
		}
	}
	for _, user := range append([]string{teammate, outsider}, users...) {
		if got := l.cluster.Ledger().Used(quota.User{Name: user})[quota.GPU]; got != used[user] {
			w.history.fail("", "the ledger has %d for %s, whose places and holds add up to %d", got, user, used[user])
		}
	}
}

// checkPlan has the rules for a plan that the leader has not yet taken up.
func checkPlan(w *world, plan *gang.Plan) {
	l, j := w.leader, w.job(plan.Gang.Key)
	after := map[string]gang.Place{}
	for _, p := range l.places() {
		if pod := j.pod(p.Member.ID); p.Member.Gang == j.key && (pod == nil || l.active(pod)) {
			after[p.Member.ID] = p
		}
	}
	for _, a := range plan.Assignments {
		w.history.note(j.key, plannedKind(j, a), a.Member.ID, a.Node, a.GPUs, a.Member.Replaces)
		n := w.node(a.Node)
		if n == nil || n.dead || a.GPUs&n.spec.Unavailable != 0 || len(a.UUIDs) != a.Member.Devices.Count {
			w.history.fail(j.key, "is given %s %v, which is no place for %s", a.Node, a.UUIDs, a.Member.ID)
		}
		if j.wishes.NVLink == gang.Required && a.GPUs.Len() > 1 && !n.spec.Connected(a.GPUs) {
			w.history.fail(j.key, "requires NVLink and is given %v", a.UUIDs)
		}
		delete(after, a.Member.Replaces)
		after[a.Member.ID] = a.Place
	}
	places := slices.Collect(maps.Values(after))
	for _, r := range j.roles {
		others := func(p gang.Place) bool { return p.Member.Role != r.name }
		if has := len(slices.DeleteFunc(slices.Clone(places), others)); has < r.need() {
			w.history.fail(j.key, "is planned with %d of the %d members that its role %s needs", has, r.need(), r.name)
		}
	}
	// An NVLink scope binds only members with GPUs, and may have lost its links with a member that joined them.
	if j.wishes.Within != gang.WithinNVLink || slices.ContainsFunc(plan.Assignments, func(a gang.Assignment) bool { return a.GPUs != 0 }) {
		checkScope(w, j, j.wishes.Within, places)
	}
	for _, a := range plan.Assignments {
		number := j.wishes.Segments.Of(a.Member.Rank)
		outside := func(p gang.Place) bool {
			return p.Member.Devices.Count == 0 || j.wishes.Segments.Of(p.Member.Rank) != number
		}
		if number >= 0 && a.Member.Devices.Count > 0 {
			checkScope(w, j, j.wishes.Segments.Within, slices.DeleteFunc(slices.Clone(places), outside))
		}
	}
}

// plannedKind names what is special about an assignment, for the history.
func plannedKind(j *job, a gang.Assignment) string {
	switch {
	case lifecycle.IsPlaceholder(a.Member):
		return plannedLater
	case a.Member.Replaces != "":
		return plannedInKeptPlace
	case a.Member.Devices.Class == gang.SharedGPU:
		return plannedShare
	case j.roles[0].gpus != a.Member.Devices.GPUs():
		return plannedMixed
	}
	return "planned"
}

func checkScope(w *world, j *job, within string, places []gang.Place) {
	domains := map[string]bool{}
	var last *node
	var gpus topology.Set
	for _, p := range places {
		n := w.node(p.Node)
		switch {
		case n == nil:
		case within == "rack":
			domains[n.spec.Domains[0]] = true
		case within == gang.WithinNode || within == gang.WithinNVLink && len(p.UUIDs) > 0:
			domains[p.Node], last, gpus = true, n, gpus|n.spec.SetOf(p.UUIDs)
		}
	}
	if len(domains) > 1 || within == gang.WithinNVLink && gpus.Len() > 1 && !last.spec.Connected(gpus) {
		w.history.fail(j.key, "is not within one %s: %v, GPUs %v", within, domains, gpus)
	}
}

// checkPreemption has the rules for evictions that the leader has not yet taken up.
func checkPreemption(w *world, p *gang.Preemption) {
	l, newcomer := w.leader, w.job(p.Gang.Key)
	if newcomer.wishes.NeverPreempts || newcomer.hasMinimum(l.staying) {
		w.history.fail(newcomer.key, "evicts others, although it never preempts or has its minimum")
	}
	evicted := map[string]bool{}
	for _, v := range p.Victims {
		for _, m := range v.Members {
			evicted[m.ID] = true
		}
	}
	staying := slices.DeleteFunc(l.places(), func(p gang.Place) bool {
		pod := podAt(w, p)
		return pod != nil && !l.active(pod)
	})
	before := usage(w, staying)
	after := usage(w, slices.DeleteFunc(staying, func(p gang.Place) bool { return evicted[p.Member.ID] }))
	floor := func(j *job) int64 { return gangtest.OwnFloor(l.cluster.Ledger(), j.owner) }
	for _, v := range p.Victims {
		j := l.gangs[v.Gang].job
		borrowed := j.owner != newcomer.owner && floor(newcomer) > 0 && before[newcomer.owner] <= floor(newcomer) && before[j.owner] > floor(j)
		if !hasGrounds(w, v.Grounds, j, newcomer, borrowed) {
			w.history.fail(j.key, "is evicted as %s for %s without grounds", v.Grounds, newcomer.key)
		}
		if j.owner != newcomer.owner && after[j.owner] < min(floor(j), before[j.owner]) {
			w.history.fail(j.key, "is evicted, which takes %s from %d to %d, below the guarantee", j.owner, before[j.owner], after[j.owner])
		}
		spared := func(p *pod) bool { return l.staying(p) && !evicted[p.member.ID] }
		for _, r := range j.roles {
			if j.count(spared) > 0 && (v.Grounds != gang.Extra && v.Grounds != gang.KeptPlace || j.lacks(r, spared) > j.lacks(r, l.staying)) {
				w.history.fail(j.key, "loses part of its minimum to %s", newcomer.key)
			}
		}
	}
}

func hasGrounds(w *world, grounds gang.Grounds, victim, newcomer *job, borrowed bool) bool {
	theirs, ours, ran := victim.wishes.Priority, newcomer.wishes.Priority, w.held.runningFor(w, victim)
	if grounds == gang.KeptPlace {
		return theirs < ours
	}
	if ran+time.Second < w.forQueue.MinRuntime {
		return false
	}
	switch grounds {
	case gang.LowerPriority:
		return theirs < ours
	case gang.Extra:
		return theirs <= ours || borrowed
	case gang.Overrun:
		return theirs <= ours && victim.wishes.Runtime > 0 && ran >= victim.wishes.Runtime
	}
	return borrowed
}

// checkFinish has the rule for a leader that finishes the stop of an earlier one.
func checkFinish(w *world, j *job) {
	if j.hasMinimum(w.leader.staying) {
		w.history.fail(j.key, "has its minimum, and is stopped for an earlier leader")
	}
}

// checkNothingIsLeft has the rules for when all workloads have gone.
func checkNothingIsLeft(w *world) {
	checkState(w)
	l, terms := w.leader, &w.leader.cluster.Terms
	if len(w.jobs)+len(l.gangs)+len(l.queue.Line()) > 0 || terms.AnyBelow(100) || terms.AnyExtras() || terms.MayHaveOverrun(&gang.Timer{Now: w.now.AddDate(1, 0, 0)}) {
		w.history.fail("", "%d jobs, %d gangs, %d in line and the terms %+v are left", len(w.jobs), len(l.gangs), len(l.queue.Line()), *terms)
	}
	for _, n := range w.nodes {
		kept := l.cluster.Nodes.Get(n.spec.Name)
		if stock := kept.Stock(); stock.Free != n.spec.Usable() || stock.Count != n.spec.Allocatable || len(kept.Holds()) > 0 {
			w.history.fail("", "%s is not free: %+v", n.spec.Name, stock)
		}
	}
}
