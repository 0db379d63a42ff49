package queue

import (
	"cmp"
	"time"

	"gangline.dev/gangline/pkg/gang"
	"gangline.dev/gangline/pkg/gang/cluster"
	"gangline.dev/gangline/pkg/gang/place"
)

// reasonsAtOnce bounds the gangs that one call of Explain returns, so that a gang which could start never
// waits long for the reasons of others.
const reasonsAtOnce = 256

// oldShare is in one of how many parts of the time old reasons are worked out again.
const oldShare = 50

// unexplained lists the entries whose reasons are missing or wrong, and those whose reasons are only old,
// once anybody has asked for reasons.
type unexplained struct {
	wanted       bool
	missing, old []*entry
	forOld       share
}

func (u *unexplained) add(e *entry) {
	if u.wanted && !e.reasonMissing {
		e.reasonMissing, u.missing = true, append(u.missing, e)
	}
}

func (u *unexplained) addClass(c *class) {
	c.reasons = nil
	for _, e := range c.entries {
		u.add(e)
	}
}

func (u *unexplained) addAll(l *line) {
	if !u.wanted {
		return
	}
	for _, c := range l.order.all() {
		c.reasons = nil
		for _, e := range c.entries {
			if !e.reasonOld {
				e.reasonOld, u.old = true, append(u.old, e)
			}
		}
	}
}

// take returns the next entry to explain, or nil.
func (u *unexplained) take(now time.Time) (e *entry, old bool) {
	if len(u.missing) > 0 {
		e, u.missing = u.missing[0], u.missing[1:]
		e.reasonMissing, e.reasonOld = false, false
		return e, false
	}
	for len(u.old) > 0 && u.forOld.left(now) {
		e, u.old = u.old[0], u.old[1:]
		if e.reasonOld {
			e.reasonOld = false
			return e, true
		}
	}
	return nil, false
}

// Explain returns, by key, the reasons of some gangs whose reasons are missing or old. Call it when
// Next has decided nothing or is unfinished, for as long as it reports more. A Queue works without it.
//
// Reasons come after the gangs that might start or evict, and the missing ones before the old.
func (q *Queue) Explain(now time.Time, filters gang.Filters) (reasons map[string]*gang.Reason, more bool) {
	u := &q.unexplained
	if !u.wanted {
		u.wanted = true
		u.addAll(&q.line)
	}
	if q.agenda.busy() {
		return nil, true
	}
	reasons = map[string]*gang.Reason{}
	for spent := time.Duration(0); spent < slice && len(reasons) < reasonsAtOnce; {
		e, old := u.take(now)
		if e == nil {
			break
		}
		if q.line.entries[e.gang.Key] != e {
			continue
		}
		c, patient := e.class, e.holdsOut(q.settings.NVLinkWait, now)
		found := c.reasons[patient]
		if found == nil {
			var effort time.Duration
			found, effort = q.reason(e, now, filters)
			spent += effort
			if old {
				u.forOld.spend(oldShare*effort, now)
			}
			if found != nil && len(c.entries) > 1 && filters.Impartial() {
				if c.reasons == nil {
					c.reasons = map[bool]*gang.Reason{}
				}
				c.reasons[patient] = found
			}
		}
		if found == nil {
			// The gang fits after all, or waits only for its turn to grow.
			q.agenda.owe(c, 0, owed{try: mustTry})
			more = true
			continue
		}
		reason := *found
		reason.Budget = c.last.budget
		reason.GaveUp = reason.GaveUp || e.tries.gaveUp || e.searches.gaveUp
		if patient && reason.Cause == gang.NoLinkedSet {
			reason.Until = e.holdsOutUntil(q.settings.NVLinkWait)
		}
		if reason.Hold == nil {
			reason.Hold = e.deferred
		}
		reasons[e.gang.Key] = &reason
	}
	return reasons, more || len(u.missing) > 0 || len(u.old) > 0 && u.forOld.left(now)
}

// reason plans a gang once more, to see why it fails, and also returns the effort.
func (q *Queue) reason(e *entry, now time.Time, filters gang.Filters) (*gang.Reason, time.Duration) {
	noHolds := q.cluster.Begin(filters)
	if e.holds(gang.Eviction) {
		r := &gang.Reason{Cause: gang.Preempting, Demand: place.NeedsOf(noHolds, e.gang).Demands(), Hold: q.holds.summary(e.hold)}
		if e.hold.Moved {
			r.Cause = gang.Moving
		} else if e.hold.Moves {
			r.Cause = gang.MovingOthers
		}
		return r, noHolds.Meter.Spent()
	}
	t := newTurn(q, e, now, filters)
	defer t.end()
	noHolds.Meter.Allow(cluster.Allowance{Effort: quickTry})
	r := t.explain(noHolds)
	if r != nil {
		t.txn.Meter.Allow(cluster.Allowance{Effort: quickTry})
		r = cmp.Or(place.AwaitsTopology(t.txn, e.gang), r)
		t.tried += t.txn.Meter.Spent()
	}
	if r != nil && r.Cause != gang.Reserved && e.hold != nil {
		r.Hold = q.holds.summary(e.hold)
	}
	if r != nil {
		r.Remedy = t.findRemedy(r)
	}
	return r, noHolds.Meter.Spent() + t.tried
}

// explain returns why the gang cannot start, or nil if it can. The figures count held and booked GPUs as
// free, and a hold on places or a booking is blamed only if the gang would start without it.
func (t *turn) explain(noHolds *cluster.Txn) *gang.Reason {
	request := place.Request{Gang: t.entry.gang, Patient: t.patient}
	unhindered, failure := place.Place(noHolds, request)
	if unhindered == nil {
		r := failure.Reason(noHolds)
		r.Booking = place.AlsoBooked(noHolds, request.Gang, t.txn.Rights.Stay, r.Cause)
		return r
	}
	unhindered, booked := place.BlameBooking(noHolds, request, t.txn.Rights.Stay, unhindered)
	if booked != nil {
		return booked
	}
	t.txn.Meter.Allow(cluster.Allowance{Effort: quickTry})
	t.rights.guest = t.queue.mayBeGuest(t.entry)
	plan, failure := place.Place(t.txn, request)
	t.tried = t.txn.Meter.Spent()
	if plan != nil {
		return nil
	}
	for _, a := range unhindered.Assignments {
		for _, h := range t.queue.cluster.Nodes.Get(a.Node).Holds() {
			if t.txn.Rights.Heeds(h) {
				return &gang.Reason{Cause: gang.Reserved, Demand: failure.Needs().Demands(), Hold: t.queue.holds.summary(h)}
			}
		}
	}
	return failure.Reason(t.txn)
}
