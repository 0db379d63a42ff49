package queue

import (
	"time"

	"gangline.dev/gangline/pkg/gang"
)

// refusedShare is in one of how many parts of the time the classes that the filters refused are tried again.
const refusedShare = 40

// wakeups tells the agenda which classes a change, or the time, concerns.
type wakeups struct {
	queue *Queue
	// mark is where the cluster's changes have been read up to.
	mark uint64
	// now is that of the last round.
	now time.Time
	// refreshed is when the last refresh began, and all the count of changes then.
	refreshed time.Time
	all       uint64
	// answersChanged is true until the classes that the filters refused are woken, which is not before refusedAt.
	answersChanged bool
	refusedAt      time.Time
}

// next returns when there is work to do even if nothing changes, or zero.
func (w *wakeups) next() time.Time {
	at := gang.Earlier(w.queue.line.timers.first(), w.nextRefresh())
	at = gang.Earlier(at, w.queue.cluster.Bookings.NextEdge(w.now))
	if w.answersChanged {
		at = gang.Earlier(at, w.refusedAt)
	}
	if u := &w.queue.unexplained; len(u.old) > 0 && !u.forOld.left(w.now) {
		at = gang.Earlier(at, u.forOld.usedUntil)
	}
	return gang.Earlier(at, w.queue.agenda.later.next(w.now))
}

// nextRefresh is when every class has a full turn again, and its reason is worked out again. That
// makes up for whatever the wake-ups leave out. A class that still waits for the last refresh keeps its
// place, so in a long line the classes take turns.
func (w *wakeups) nextRefresh() time.Time {
	q := w.queue
	changes := q.cluster.Changes.All - w.all
	tooFew := q.settings.Simulated && changes+2*optionalInLine < uint64(len(q.line.classes)) && q.cluster.Roster.Len() > 0
	if changes == 0 || tooFew {
		return time.Time{}
	}
	return w.refreshed.Add(w.betweenRefreshes())
}

// betweenRefreshes is the least time from one refresh to the next.
func (w *wakeups) betweenRefreshes() time.Duration {
	l := &w.queue.line
	return 200*time.Millisecond + time.Duration(len(l.classes))*10*time.Millisecond + time.Duration(len(l.entries))*200*time.Microsecond
}

// catchUp makes the classes due that changes, a refresh or their own timers call for.
func (w *wakeups) catchUp(now time.Time, filters gang.Filters) {
	q := w.queue
	if edge := q.cluster.Bookings.NextEdge(w.now); !edge.IsZero() && !now.Before(edge) {
		q.Retry()
	}
	w.now = now
	w.readChanges(filters)
	at := w.nextRefresh()
	refresh := !at.IsZero() && !now.Before(at)
	if refresh || !now.Before(q.searches.until) {
		q.searches = newSearches(len(q.line.classes), now, w.betweenRefreshes())
	}
	if refresh {
		w.refreshed, w.all = now, q.cluster.Changes.All
		w.wake(owed{search: refreshSearch}, func(*class) bool { return true })
		q.unexplained.addAll(&q.line)
	}
	for c := q.line.timers.take(now); c != nil; c = q.line.timers.take(now) {
		// Many classes may wait for one time, such as the stated end of a running gang.
		search := refreshSearch
		if e := c.entries[0]; e.hold != nil || e.gang.Resuming {
			search = searchForHold(e)
		}
		q.agenda.owe(c, 0, owed{try: tryAnywhere, search: search})
		q.agenda.renew()
		if !refresh {
			q.cluster.Changes.All++
		}
	}
	if w.answersChanged && !now.Before(w.refusedAt) {
		w.wakeRefused(now)
	}
}

// wake owes something to some classes, and reports whether there were any.
func (w *wakeups) wake(what owed, which func(*class) bool) (woke bool) {
	a := &w.queue.agenda
	for _, c := range a.order.all() {
		if which(c) {
			a.owe(c, 0, what)
			woke = true
		}
	}
	a.renew()
	return woke
}

// wakeRefused follows a change in the filters' answers. In a busy cluster those never cease.
func (w *wakeups) wakeRefused(now time.Time) {
	var effort time.Duration
	woke := w.wake(owed{try: tryAnywhere, search: optionalSearch}, func(c *class) bool {
		if c.last.refused {
			effort += c.last.effort
		}
		return c.last.refused
	})
	w.answersChanged, w.refusedAt = false, now
	if effort > triesInLine/10 {
		w.refusedAt = now.Add(refusedShare * effort)
	}
	if woke {
		w.queue.cluster.Changes.All++
	}
}

// readChanges keeps the order in step with what owners hold, and wakes the classes that openings concern.
func (w *wakeups) readChanges(filters gang.Filters) {
	q, since := w.queue, w.mark
	changes, known := q.cluster.Changes.Since(since)
	w.mark = q.cluster.Changes.Mark()
	q.line.order.follow(changes, known, w.now)
	if !known {
		w.wake(owed{try: tryAnywhere, search: optionalSearch}, func(*class) bool { return true })
		return
	}
	o := openings{ledger: q.cluster.Ledger()}
	for _, change := range changes {
		o.add(change)
	}
	if len(o.owners) > 0 {
		w.wakeFor(&o, since, filters)
	}
}

func (w *wakeups) wakeFor(o *openings, since uint64, filters gang.Filters) {
	q := w.queue
	for _, c := range q.line.order.all() {
		switch least := &c.rank.by.least; {
		case c.last.heedsQuota && o.freeQuotaOf(c):
			search := optionalSearch
			if h := c.rank.by.hold; h != nil && (h.Quota != "" || h.Kind == gang.Eviction) {
				search = searchForHold(c.rank.by)
			}
			q.agenda.owe(c, 0, owed{try: tryAnywhere, search: search})
		case !c.last.overQuota && (!least.Uniform || o.reach(least.Pool(filters))):
			q.agenda.owe(c, 0, owed{try: tryOpened, search: optionalSearch, since: since})
		}
	}
	// A hold must follow what happens on its nodes.
	for name := range o.nodes {
		if n := q.cluster.Nodes.Get(name); n != nil {
			for _, h := range n.Holds() {
				// The places of a gang that is being moved may have no entry yet.
				if e := q.holds.of[h]; e != nil {
					q.agenda.owe(e.class, 0, owed{try: tryOpened, search: searchForHold(e), since: since})
				}
			}
		}
	}
	q.agenda.renew()
}

// searchForHold says how badly a gang needs to look after its hold. GPUs stand idle for one that has evicted
// or lacks members.
func searchForHold(e *entry) searchOwed {
	if e.holds(gang.Eviction) || e.gang.Resuming {
		return urgentSearch
	}
	return renewalSearch
}
