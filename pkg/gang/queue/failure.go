package queue

import "time"

// noteEffort charges a turn that started nothing to the allowances that it was given under.
func (t *turn) noteEffort(g grant) {
	q, c, now, effort := t.queue, t.entry.class, t.timer.Now, t.tried+t.searched
	a := &q.agenda
	a.triesLeft -= t.tried
	if q.coarse {
		effort *= coarseness
	}
	if g.resumed {
		a.later.spend(a.later.taken, effort, now)
	}
	if !g.search {
		return
	}
	a.searchesLeft -= effort
	if !g.resumed || t.lookedAround {
		a.spare.spend(spareShare*effort, now)
	}
	// Each class gets an equal part of the time for optional searches. In a short line that is no limit.
	if pause := effort * spareShare * time.Duration(len(q.line.classes)); pause > time.Second {
		c.optionalAt = now.Add(pause)
	}
}

// noteFailure notes in a gang's class which changes could help it.
func (t *turn) noteFailure(searched bool) {
	q, c, a := t.queue, t.entry.class, &t.queue.agenda
	if searched && c.next == 0 {
		a.timers.set(c, t.timer.Wake)
	} else {
		a.wakeAt(c, t.timer.Wake)
		t.outcome.refused = t.outcome.refused || c.last.refused
	}
	if !searched {
		t.outcome.budget = c.last.budget
	}
	if c.last.budget != t.outcome.budget {
		q.unexplained.addClass(c)
	}
	c.last = t.outcome
	t.moveOn(searched)
}

// moveOn decides what a failed turn leaves owing to the gang, and to those behind it in its class.
func (t *turn) moveOn(searched bool) {
	e, c, a := t.entry, t.entry.class, &t.queue.agenda
	switch {
	case t.stopped:
		// It gets a longer turn when no other gang is due.
		c.owed.try, c.owed.search = noTry, urgentSearch
		if e.tries.long {
			c.owed.try = mustTry
		}
		a.putOff(c)
	case !searched && c.owed.search != noSearch:
		c.owed.try = noTry
		a.putOff(c)
	case e.hold == nil && (!t.txn.Refused || t.txn.Filters.Impartial()):
		a.settle(c)
	default:
		// A filter may tell apart the gangs of one class, by their labels for instance.
		c.next++
		if c.next < len(c.entries) {
			a.order.becameDue(c)
		}
	}
}
