package queue

import (
	"time"

	"gangline.dev/gangline/pkg/gang"
	"gangline.dev/gangline/pkg/gang/place"
)

// One call of Explain makes at most so many plans, for so many gangs, so that a gang which could
// start never waits long for the reasons of others.
const (
	plansAtOnce   = 8
	reasonsAtOnce = 256
)

// unexplained lists the entries whose reasons are missing or old, once anybody has asked for reasons.
type unexplained struct {
	wanted  bool
	entries []*entry
}

func (u *unexplained) add(e *entry) {
	if u.wanted && !e.unexplained {
		e.unexplained, u.entries = true, append(u.entries, e)
	}
}

func (u *unexplained) addAll(l *line) {
	if !u.wanted {
		return
	}
	for _, c := range l.classes {
		u.addClass(c)
	}
}

func (u *unexplained) addClass(c *class) {
	c.reasons = nil
	for _, e := range c.entries {
		u.add(e)
	}
}

// Explain returns, by key, the reasons of some gangs whose reasons are missing or old. Call it when
// Next has decided nothing, for as long as it reports more. A Queue works without it.
func (q *Queue) Explain(now time.Time, filters gang.Filters) (reasons map[string]*gang.Reason, more bool) {
	u := &q.unexplained
	if !u.wanted {
		u.wanted = true
		u.addAll(&q.line)
	}
	reasons = map[string]*gang.Reason{}
	for plans := 0; len(u.entries) > 0 && plans < plansAtOnce && len(reasons) < reasonsAtOnce; {
		e := u.entries[0]
		e.unexplained, u.entries = false, u.entries[1:]
		if q.line.entries[e.gang.Key] != e {
			continue
		}
		c, patient := e.class, e.holdsOut(q.settings.NVLinkWait, now)
		found := c.reasons[patient]
		if found == nil {
			plans++
			found = q.reason(e, now, filters)
			if found != nil && len(c.entries) > 1 && filters.Impartial() {
				if c.reasons == nil {
					c.reasons = map[bool]*gang.Reason{}
				}
				c.reasons[patient] = found
			}
		}
		if found == nil {
			// The gang fits after all, or waits only for its turn to grow.
			q.line.makeDue(c, 0)
			more = true
			continue
		}
		reason := *found
		reason.Budget = c.budget
		if patient && reason.Cause == gang.NoLinkedSet {
			reason.Until = e.holdsOutUntil(q.settings.NVLinkWait)
		}
		if reason.Hold == nil {
			reason.Hold = e.deferred
		}
		reasons[e.gang.Key] = &reason
	}
	return reasons, more || len(u.entries) > 0
}

// reason plans a gang once more, to see why it fails. The figures count held GPUs as free, and a
// hold on places is blamed only if the gang would start without it.
func (q *Queue) reason(e *entry, now time.Time, filters gang.Filters) *gang.Reason {
	noHolds := q.cluster.Begin(filters)
	if e.holds(gang.Eviction) {
		return &gang.Reason{Cause: gang.Preempting, Demand: place.NeedsOf(noHolds, e.gang).Demands(), Hold: q.holds.summary(e.hold)}
	}
	withOwnHold := func(r *gang.Reason) *gang.Reason {
		if e.hold != nil {
			r.Hold = q.holds.summary(e.hold)
		}
		return r
	}
	t := newTurn(q, e, now, filters)
	defer t.end()
	request := place.Request{Gang: e.gang, Patient: t.patient}
	unhindered, failure := place.Place(noHolds, request)
	if unhindered == nil {
		return withOwnHold(failure.Reason(noHolds))
	}
	plan, failure := place.Place(t.txn, request)
	if plan != nil {
		return nil
	}
	for _, a := range unhindered.Assignments {
		for _, h := range q.cluster.Nodes.Get(a.Node).Holds() {
			if t.txn.Rights.Heeds(h) {
				return &gang.Reason{Cause: gang.Reserved, Demand: failure.Needs().Demands(), Hold: q.holds.summary(h)}
			}
		}
	}
	return withOwnHold(failure.Reason(t.txn))
}
