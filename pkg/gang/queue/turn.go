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
	if t.awaitsItsMove() {
		return Decision{}, e.hold
	}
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
	if e.moved() {
		if plan := place.At(t.txn, e.gang, e.hold.Places); plan != nil {
			return plan, nil
		}
	}
	request := place.Request{Gang: e.gang, Patient: t.patient, Extras: extras}
	plan, failure := place.Place(t.txn, request)
	if plan == nil {
		plan = t.tryAsGuest(request, failure)
	}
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

// requestAfter returns the gang's request for room.
func (t *turn) requestAfter(failure *place.Failure) victims.Request {
	q, e := t.queue, t.entry
	return victims.Request{
		Txn: t.txn, Gang: e.gang, Failure: failure, Least: &e.least, Timer: &t.timer, Stalled: q.holds.stalled, MaxGrace: q.settings.MaxGrace,
		// After a lapse, the only linked room may be behind a job that never ends.
		Settles: e.wait.Lapses > 0,
	}
}

// search returns the hold that the gang should have, and any victims that must be evicted now.
func (t *turn) search(failure *place.Failure) (*gang.Hold, *gang.Preemption) {
	e, r := t.entry, t.requestAfter(failure)
	// A resuming gang's members stand idle, and would be released before it had waited for long enough.
	mayReserve := t.starving && !e.gang.NeverReserves || e.gang.Resuming
	// A search for victims that uses up all the effort leaves every other turn to the reservation.
	if mayReserve && e.searches.gaveUp && e.searches.failures%2 == 1 && !e.holds(gang.Eviction) {
		return reserver{t, r}.reserve(), nil
	}
	hold, preemption := roomMaker{t, r}.makeRoom()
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
