// Package forecast asks the scheduler's planner what would happen to a job, on a cluster rebuilt
// from a view.Snapshot. It submits nothing.
//
// It sees less than the scheduler, and never guesses at the rest. A job starts if it fits with every
// doubt decided against it, and waits if it does not fit with every doubt decided in its favour.
// Otherwise the answer is not known.
package forecast

import (
	"slices"
	"sort"

	"k8s.io/apimachinery/pkg/util/sets"

	"gangline.dev/gangline/internal/cli/view"
	"gangline.dev/gangline/internal/explain"
	"gangline.dev/gangline/internal/request"
	"gangline.dev/gangline/pkg/apis/v1alpha1"
	"gangline.dev/gangline/pkg/gang"
	"gangline.dev/gangline/pkg/gang/lifecycle"
	"gangline.dev/gangline/pkg/gang/place"
	"gangline.dev/gangline/pkg/quota"
)

// Forecast tries jobs on one snapshot. It is not safe for concurrent use.
type Forecast struct {
	snapshot *view.Snapshot
	sight    Sight
	// nodes is in the order of the GangQueue's.
	nodes  []view.Node
	listed map[string]listedNode
	holds  []*hold
	// largestGPU is in GiB.
	largestGPU int
	// held has the plans that later jobs must go round, and heldCharge the least that they are charged.
	held       []*gang.Plan
	heldCharge quota.Resources
	// released is a gang whose kept places count as free, or nil.
	released *v1alpha1.RunningGang
	// unsettled is true once a job was kept that may or may not start.
	unsettled bool
	// today is kept from one try to the next, which leaves it as it was. It is nil until needed.
	today *stage
	jobs  int
}

// New needs a snapshot of view.WithBookings, after Join.
func New(s *view.Snapshot, sight Sight) *Forecast {
	f := &Forecast{snapshot: s, sight: sight, nodes: s.Nodes(), listed: map[string]listedNode{}, holds: holdsOf(s), heldCharge: quota.Resources{}}
	for i := range f.nodes {
		f.listed[f.nodes[i].Name] = listedNode{&s.Queue.Nodes[i], i}
		for _, gpu := range f.nodes[i].GPUs {
			f.largestGPU = max(f.largestGPU, gpu.MemoryGiB)
		}
	}
	return f
}

// Verdict says whether a job would start now.
type Verdict string

// The verdicts.
const (
	Starts  Verdict = "Starts"
	Waits   Verdict = "Waits"
	Unknown Verdict = "Unknown"
)

// Outcome is what would become of a job.
type Outcome struct {
	Verdict Verdict
	// Plan is where the job starts. With Unknown, it is where the job has room, if that much is known.
	Plan *gang.Plan
	// Cause and Message say why it waits. With Unknown, Message says what is known.
	Cause, Message string
	// Doubts lists what is not known. A job that waits does so even if all of them turn out well.
	Doubts []string
	// MayPreempt is true, with Unknown, if the job has no room now and could get it by evicting others.
	// Cause and Message then say why it would wait otherwise.
	MayPreempt bool

	// reason is nil unless the planner has found why the job waits.
	reason *gang.Reason
}

// trial says how a job is tried.
type trial struct {
	// atBest decides each doubt in the job's favour, and not against it.
	atBest bool
	// ended has the running gangs that count as gone. With it, other pods' CPUs and memory and the
	// shared limits are left out, since it is not known how much of them would come free.
	ended sets.Set[*v1alpha1.RunningGang]
	// notAsGuest keeps a movable job off reserved GPUs too.
	notAsGuest bool
}

// Try says whether a job would start now.
func (f *Forecast) Try(j *Job) Outcome {
	if err := request.CheckGangSize(j.group.Need); err != nil {
		return Outcome{Verdict: Waits, Cause: string(lifecycle.Blocked), Message: explain.Blocked(j.Name(), err)}
	}
	if have := len(j.group.Waiting); have < j.group.Need {
		return Outcome{Verdict: Waits, Cause: "Incomplete", Message: explain.Incomplete(j.Name(), have, j.group.Need, 0)}
	}
	met := slices.Clone(j.doubts)
	if plan := f.plan(j, trial{}, &met); plan != nil && len(j.doubts) == 0 {
		return Outcome{Verdict: Starts, Plan: plan}
	} else if plan != nil && j.claimed.unplanned {
		return Outcome{Verdict: Unknown, Message: "Only the scheduler can plan the GPUs that it claims.", Doubts: j.doubts}
	} else if plan != nil {
		return Outcome{Verdict: Unknown, Plan: plan, Message: j.unlessWithoutGPUs("It has the GPUs and the quota that it needs."), Doubts: j.doubts}
	}
	reason := f.whyNotAtBest(j, &met)
	q := &f.snapshot.Queue
	switch {
	case reason == nil:
		return Outcome{Verdict: Unknown, Message: j.unlessWithoutGPUs("Enough GPUs are free, but it may not be able to use them."), Doubts: met}
	case reason.Cause != gang.OverQuota && len(q.Nodes) < int(q.GPUNodes):
		met.add(doubtNodesCut)
		return Outcome{Verdict: Unknown, Message: "It has no room on the nodes that are listed.", Doubts: met}
	}
	if short, remedy := f.endingInTime(j, reason); short != nil && f.planOf(short) != nil {
		reason.Remedy = remedy
	} else if f.wouldBeGuest(j, reason) {
		reason.Remedy = &gang.Remedy{Movable: true}
	}
	message := f.snapshot.Names.Reveal(explain.Waiting(j.Name(), reason, f.snapshot.Now))
	return Outcome{Verdict: Waits, Cause: string(reason.Cause), Message: message, Doubts: met, reason: reason}
}

// Keep makes the jobs that are tried afterwards go round one that has been tried.
func (f *Forecast) Keep(o Outcome) {
	f.unsettled = f.unsettled || o.Verdict == Unknown
	if o.Verdict != Starts {
		return
	}
	f.held = append(f.held, o.Plan)
	for _, a := range o.Plan.Assignments {
		f.heldCharge.Add(a.Member.Devices.Charge(a.Member.Charge, f.largestGPU), 1)
	}
	if f.today != nil {
		f.today.occupy(o.Plan)
	}
}

// begin readies a stage for one try of a job, which adds the doubts that it meets.
func (f *Forecast) begin(j *Job, t trial, met *doubts) (*stage, sharedLimits) {
	s := f.today
	if t.ended != nil {
		s = f.newStage(j.owner, t.ended)
	} else if s == nil || s.owner != j.owner.Name {
		s = f.newStage(j.owner, nil)
		f.today = s
	}
	ledger, now := s.cluster.Ledger(), f.snapshot.Now
	entitled := entitlementOf(f.snapshot, ledger, j, f.largestGPU)
	s.rules.begin(j, t, heed(f.holds, j, entitled, now, t, met), met)
	if t.ended != nil {
		return s, sharedLimits{}
	}
	// A guest gets a reservation's places, and not its quota.
	t.notAsGuest = true
	keepQuota := slices.DeleteFunc(heed(f.holds, j, entitlement{}, now, t, new(doubts)).list, func(h *hold) bool {
		return !h.waiting.Reservation.Preempted && entitled.toQuotaOf(h.waiting)
	})
	return s, f.sharedLimitsOf(j.owner, keepQuota)
}

// plan returns places for those of a job's pods that would start now, or nil.
func (f *Forecast) plan(j *Job, t trial, met *doubts) *gang.Plan {
	own := t
	own.notAsGuest = true
	plan := f.planOnce(j, own, met)
	if guest := f.asGuest(j, plan); guest != nil {
		if more := f.planOnce(guest, t, met); more != nil && (plan == nil || len(more.Assignments) > len(plan.Assignments)) {
			more.Hosts = f.hostsOf(more)
			return more
		}
	}
	return plan
}

func (f *Forecast) planOnce(j *Job, t trial, met *doubts) *gang.Plan {
	if len(j.group.Waiting) == 0 {
		return &gang.Plan{Gang: j.whole()}
	}
	s, limits := f.begin(j, t, met)
	needed := len(j.needed())
	if limits.check(j.needed()) != nil {
		return nil
	}
	extras := sort.Search(len(j.group.Waiting)-needed, func(i int) bool { return limits.check(j.group.Waiting[:needed+i+1]) != nil })
	return s.fit(s.withoutHeldOutExtras(j.first(needed + extras)))
}

// whyNotAtBest returns why a job would wait with every doubt decided in its favour, or nil if it may start.
func (f *Forecast) whyNotAtBest(j *Job, met *doubts) *gang.Reason {
	least := j.first(len(j.needed()))
	reason := f.whyNot(least, met)
	if reason != nil && least.gang.NVLink == gang.Preferred && slices.Contains(j.doubts, doubtClaimSelectors) {
		// It holds out only for the links that the GPUs which it selects could ever have.
		unlinked := *least
		unlinked.gang.NVLink = gang.Any
		if f.whyNot(&unlinked, met) == nil {
			return nil
		}
	}
	if reason == nil || reason.Cause == gang.OverQuota || f.sight.Nodes != nil {
		return reason
	}
	// The pods without GPUs may go to nodes that the caller cannot see.
	if onGPUs := least.withDevices(); len(onGPUs.group.Waiting) < len(least.group.Waiting) {
		var narrower *gang.Reason
		if len(onGPUs.group.Waiting) > 0 {
			narrower = f.whyNot(onGPUs, met)
		}
		if narrower == nil {
			met.add(doubtCPUNodes)
			return nil
		}
		if narrower.Cause != reason.Cause {
			least, reason = onGPUs, narrower
		}
	}
	if f.mayWantFewerLinks(least, reason, *met) {
		unlinked := *least
		unlinked.gang.NVLink = gang.Any
		if f.whyNot(&unlinked, met) == nil {
			return nil
		}
	}
	return reason
}

// mayWantFewerLinks reports whether a job that waits for NVLink might not, on the nodes that it may
// really use: it holds out only for the links that those could ever give.
func (f *Forecast) mayWantFewerLinks(j *Job, r *gang.Reason, met doubts) bool {
	if r.Cause != gang.NoLinkedSet && r.Cause != gang.Reserved && r.Cause != gang.Booked || !slices.Contains(met, doubtSelector) && !slices.Contains(met, doubtTaints) {
		return false
	}
	mixed := slices.ContainsFunc(f.nodes, func(n view.Node) bool { return n.Wiring != f.nodes[0].Wiring })
	connected := slices.ContainsFunc(f.nodes, func(n view.Node) bool { return len(n.LargestLinked) >= j.largest().GPUs })
	return mixed && (j.gang.NVLink == gang.Preferred || connected)
}

// whyNot explains the best case as the scheduler does: a booking or a hold is blamed only if the job would start without it.
func (f *Forecast) whyNot(j *Job, met *doubts) *gang.Reason {
	s, limits := f.begin(j, trial{atBest: true}, met)
	if refusal := limits.check(j.needed()); refusal != nil {
		return &gang.Reason{Cause: gang.OverQuota, Quota: refusal}
	}
	unhindered, reason := s.preview(j)
	txn, g := s.cluster.Begin(s.rules), j.whole()
	stay := s.cluster.StayOf(g, s.now)
	if unhindered == nil {
		reason.Booking = place.AlsoBooked(txn, g, stay, reason.Cause)
		return reason
	}
	unhindered, reason = place.BlameBooking(txn, place.Request{Gang: g, Patient: true}, stay, unhindered)
	if unhindered == nil || len(s.rules.holds.list) == 0 || s.fit(j) != nil {
		return reason
	}
	return &gang.Reason{Cause: gang.Reserved, Demand: j.Demand(), Hold: s.rules.holds.inTheWayOf(unhindered).summary()}
}
