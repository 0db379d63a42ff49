package queue

import (
	"slices"
	"time"

	"gangline.dev/gangline/pkg/gang"
	"gangline.dev/gangline/pkg/gang/cluster"
	"gangline.dev/gangline/pkg/gang/place"
	"gangline.dev/gangline/pkg/gang/victims"
	"gangline.dev/gangline/pkg/quota"
)

// mostRaids is how often a gang's room is taken by pods of another scheduler before it starts in part.
const mostRaids = 2

// turn is one try of a waiting gang, with the rights that it has at that time.
type turn struct {
	queue *Queue
	entry *entry
	txn   *cluster.Txn
	timer gang.Timer
	// patient is true while the gang holds out for NVLink, and starving once it may reserve.
	patient, starving bool
	rights            rights
	outcome           outcome
	// tried and searched are the effort of its two parts. Stopped is true if one ran out of a quick allowance.
	tried, searched time.Duration
	stopped         bool
	// lookedAround is true if it searched for a better reservation than one that stands.
	lookedAround bool
}

// newTurn begins a turn, which the caller must end.
func newTurn(q *Queue, e *entry, now time.Time, filters gang.Filters) *turn {
	t := &turn{queue: q, entry: e, txn: q.cluster.Begin(filters), timer: gang.Timer{Now: now}, rights: newRights(q, e, now)}
	if e.gang.NVLink == gang.Preferred {
		t.timer.Set(e.holdsOutUntil(q.settings.NVLinkWait))
	}
	t.patient = e.holdsOut(q.settings.NVLinkWait, now)
	if e.holds(gang.Eviction) {
		// After evicting for links, starting on the first GPUs to come free would make the other
		// evictions pointless. So would turning the room down once all victims have gone.
		t.patient = (t.patient || e.forLinks) && t.awaitsVictims()
	}
	if !t.grows() {
		starvesAt := e.gang.Since.Add(q.settings.ReserveAfter)
		t.timer.Set(starvesAt)
		t.starving, t.rights.floor = !now.Before(starvesAt), t.nearestFloor()
	}
	t.txn.Rights = cluster.Rights{Own: e.hold, Passes: t.rights.passes, Stay: q.cluster.StayOf(e.gang, now)}
	t.txn.Rights.Stay.Watch(&q.cluster.Bookings, &t.timer)
	q.cluster.Ledger().Assume(t.rights.outlook())
	return t
}

// end lets the ledger answer for everybody again.
func (t *turn) end() { t.queue.cluster.Ledger().Assume(quota.Outlook{}) }

func (t *turn) grows() bool { return t.entry.class.key.stage == growing }

// awaitsVictims reports whether any is left of those that the gang's hold awaits.
func (t *turn) awaitsVictims() bool {
	return len(t.queue.cluster.Roster.Find(t.entry.hold.Awaited)) > 0
}

// nearestFloor returns the nearest floor that the gang's owner would still be within with it, if any.
func (t *turn) nearestFloor() quota.Floor {
	ledger, owner := t.queue.cluster.Ledger(), t.entry.gang.Owner()
	if len(ledger.Floors(owner)) == 0 {
		return quota.Floor{}
	}
	defer t.txn.RollBack(t.txn.Mark())
	needs := place.NeedsOf(t.txn, t.entry.gang)
	needs.Vacate(t.txn)
	var asked int64
	for _, c := range needs.Charges() {
		asked += c.Resources[quota.GPU]
	}
	return ledger.Floors(owner).Holding(asked)
}

// take is the life of a waiting gang: it starts, or evicts, or reserves, or only waits. Without search
// it only starts or waits. The hold is the one that it should have afterwards.
func (t *turn) take(search bool) (Decision, *gang.Hold) {
	e, meter := t.entry, &t.txn.Meter
	meter.Allow(e.tries.allowance(quickTry))
	plan, failure := t.try()
	if plan != nil {
		return Decision{Plan: plan}, nil
	}
	t.account(&e.tries, quickTry)
	t.tried = meter.Spent()
	t.outcome = t.outcomeOf(failure)
	if t.grows() {
		return Decision{}, nil
	}
	if !search || t.stopped {
		return Decision{}, e.hold
	}

	meter.Allow(e.searches.allowance(quickSearch))
	t.noteWant(failure)
	hold, preemption := t.search(failure)
	t.searched, t.outcome.refused = meter.Spent(), t.txn.Refused
	if preemption != nil {
		e.searches = pace{}
		return Decision{Preemption: preemption}, hold
	}
	t.account(&e.searches, quickSearch)
	if hold != nil {
		e.searches.gaveUp, e.searches.failures = false, 0
	}
	if hold == nil && t.stopped {
		hold = e.hold
	}
	return Decision{}, hold
}

// account paces the part of the turn that has just come to nothing.
func (t *turn) account(p *pace, quick time.Duration) {
	gaveUp := p.gaveUp
	p.failed(&t.txn.Meter, quick, t.timer.Now)
	t.stopped = t.txn.Meter.Stopped()
	if p.gaveUp != gaveUp {
		t.queue.unexplained.addClass(t.entry.class)
	}
}

// try places the gang on what is free.
func (t *turn) try() (*gang.Plan, *place.Failure) {
	q, e := t.queue, t.entry
	// Extras take only what nobody else waits for, and in turns with those of other gangs.
	extras := len(q.line.entries) == 1 || t.grows() && q.line.growers == 1
	plan, failure := place.Place(t.txn, place.Request{Gang: e.gang, Patient: t.patient, Extras: extras})
	if plan != nil {
		q.holds.awaitAlso(plan, t.rights.backfills)
		return plan, nil
	}
	t.startNVLinkWait(failure)
	return t.startInPart(), failure
}

func (t *turn) outcomeOf(failure *place.Failure) outcome {
	refusal, overQuota := failure.OverQuota()
	hasGuarantee := len(t.queue.cluster.Ledger().Floors(t.entry.gang.Owner())) > 0
	return outcome{
		overQuota: overQuota, heedsQuota: overQuota || hasGuarantee || failure.Needs().PricedByGPU(),
		outOfHours: overQuota && refusal.Kind == quota.Hours, refused: t.txn.Refused, effort: t.tried,
	}
}

// search returns the hold that the gang should have, and any victims that must be evicted now.
func (t *turn) search(failure *place.Failure) (*gang.Hold, *gang.Preemption) {
	q, e := t.queue, t.entry
	r := victims.Request{
		Txn: t.txn, Gang: e.gang, Failure: failure, Least: &e.least, Timer: &t.timer, Stalled: q.holds.stalled, MaxGrace: q.settings.MaxGrace,
		// After a lapse, the only linked room may be behind a job that never ends.
		Settles: e.wait.Lapses > 0,
	}
	// A resuming gang's members stand idle, and would be released before it had waited for long enough.
	mayReserve := t.starving && !e.gang.NeverReserves || e.gang.Resuming
	// A search for victims that uses up all the effort leaves every other turn to the reservation.
	if mayReserve && e.searches.gaveUp && e.searches.failures%2 == 1 && !e.holds(gang.Eviction) {
		return reserver{t, r}.reserve(), nil
	}
	hold, preemption := t.makeRoom(r)
	if hold == nil && mayReserve && !t.txn.Meter.Stopped() {
		hold = reserver{t, r}.reserve()
	}
	return hold, preemption
}

// startInPart returns a plan for the members that fit on the nodes of the gang's hold now, if pods of
// another scheduler keep taking that room. Their scheduler sees no hold, and would put each victim's
// replacement on the next node to come free. So all would never be free at once.
func (t *turn) startInPart() *gang.Plan {
	e := t.entry
	if e.raids < mostRaids || !e.holds(gang.Eviction) {
		return nil
	}
	part, held := *e.gang, map[string]bool{}
	part.Groups = slices.Clone(part.Groups)
	for i, members := range e.gang.Minimum() {
		part.Groups[i].Waiting, part.Groups[i].Need = members, 0
	}
	for _, p := range e.hold.Places {
		held[p.Node] = true
	}
	everywhere := t.txn.Nodes
	defer func() { t.txn.Nodes = everywhere }()
	t.txn.Nodes = slices.DeleteFunc(slices.Clone(everywhere), func(n *cluster.Node) bool { return !held[n.Name] })
	plan, _ := place.Place(t.txn, place.Request{Gang: &part, Patient: e.forLinks, Extras: true})
	if plan == nil || !slices.ContainsFunc(plan.Assignments, func(a gang.Assignment) bool { return a.Member.Devices.Count > 0 }) {
		return nil
	}
	plan.Gang = e.gang
	return plan
}

// makeRoom returns the hold of a gang that waits for victims, and any that must be evicted now.
func (t *turn) makeRoom(r victims.Request) (*gang.Hold, *gang.Preemption) {
	q, e, g := t.queue, t.entry, t.entry.gang
	evicted := e.holds(gang.Eviction)
	// A gang with a stuck victim gives up its hold, so that the other GPUs do not stand idle.
	t.noteStuck(r)
	if len(e.stuck) > 0 {
		return nil, nil
	}
	// The hold stands only while a victim is still expected to go. One that is stuck on a node which
	// the gang cannot use may have the quota that it counts on.
	if evicted && t.awaitsVictims() && len(r.Stuck(e.hold)) == 0 && !r.Lingers(e.hold) && r.StillGood(e.hold) {
		return e.hold, nil
	}
	terms := &q.cluster.Terms
	outranks := g.Priority > q.lowest || terms.AnyBelow(g.Priority)
	mayHaveVictims := t.rights.floor.Exists() || terms.AnyBelow(g.Priority) || terms.AnyExtras() || terms.AnyIdle() || t.starving && terms.MayHaveOverrun(&t.timer)
	if g.NeverPreempts || !mayHaveVictims && (!outranks || !q.cluster.Roster.AnyLeaving()) {
		return nil, nil
	}
	policy := victims.Policy{Floor: t.rights.floor, Starving: t.starving, MinRuntime: q.settings.MinRuntime}
	if t.patient {
		// Evictions settle for GPUs without links by the gang's age, whether it was crowded out or not.
		policy.HoldsOutUntil = g.Since.Add(q.settings.NVLinkWait)
	}
	// Nobody is evicted from places that a booking may forbid by the time that the victims have gone.
	stay := t.txn.Rights.Stay
	t.txn.Rights.Stay = stay.StartingBy(t.timer.Now.Add(q.settings.MaxGrace))
	room, chosen, budget := r.Evict(policy)
	t.txn.Rights.Stay = stay
	t.outcome.budget = budget
	// Where others are leaving anyway, only a gang that could evict whoever came next may keep them out.
	if room == nil || len(chosen) == 0 && !evicted && !outranks && !t.rights.floor.Exists() {
		return nil, nil
	}
	hold := room.Hold(t.txn, gang.Eviction)
	e.forLinks, e.forFloor = room.Patient, t.rights.floor.Exists() || t.rights.floorAtStake(hold)
	if len(chosen) == 0 {
		return hold, nil
	}
	if evicted && slices.ContainsFunc(chosen, func(v gang.Victim) bool { return v.Gang == "" }) {
		e.raids++
	}
	q.cluster.Evict(chosen)
	return hold, &gang.Preemption{Gang: g, Victims: chosen}
}

// noteStuck updates the entry's list of victims that are long overdue on a node that it could use.
func (t *turn) noteStuck(r victims.Request) {
	e := t.entry
	if e.holds(gang.Eviction) {
		for _, o := range r.Stuck(e.hold) {
			e.stuck = append(e.stuck, o.Member.ID)
		}
	}
	e.stuck = slices.DeleteFunc(e.stuck, func(id string) bool {
		o := t.queue.cluster.Roster.Get(id)
		return o == nil || !r.Failure.Needs().Lead().Eligible(t.txn, o.Host())
	})
}
