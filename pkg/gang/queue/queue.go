// Package queue decides which waiting gang goes next, and whether it starts, evicts, reserves or
// only waits. It plans a gang again only after something has changed that could help it.
//
// It must not know how members are placed or victims chosen, nor what becomes of a gang once its
// plan has been handed out.
package queue

import (
	"math"
	"time"

	"gangline.dev/gangline/pkg/gang"
	"gangline.dev/gangline/pkg/gang/cluster"
)

// awayFor is how long the other gangs wait for one that grows to take its next turn.
const awayFor = 5 * time.Second

// Settings are the waits of a Queue.
type Settings struct {
	// NVLinkWait is how long a gang that prefers NVLink holds out for it.
	NVLinkWait time.Duration
	// ReserveAfter is how long a gang waits before it may reserve places.
	ReserveAfter time.Duration
	// ReserveFor is how long before its start a reservation begins, and how long one whose start is
	// not known lasts without any gang in its way ending. Zero is for ever.
	ReserveFor time.Duration
	// MinRuntime is how long a gang runs before it may be evicted.
	MinRuntime time.Duration
	// MaxGrace is the longest that a victim may take to end. Zero is no limit.
	MaxGrace time.Duration
}

// Queue is the line of gangs that wait for a cluster: by priority, then by the smallest dominant
// share of their owners, then by age.
type Queue struct {
	cluster     *cluster.Cluster
	settings    Settings
	line        line
	holds       holds
	searches    searches
	unexplained unexplained
	// lowest is the least priority in line as of this round.
	lowest int32
	// away has the gangs that left with extras still to place. Until they are back, or their time
	// here has come, no other gang may grow ahead of its turn.
	away map[string]time.Time

	// seen has the cluster's openings when all classes last became due, and all its changes at refreshed.
	seen      cluster.Changes
	refreshed time.Time
	// wake is no later than that of any class.
	wake time.Time
}

// Decision is the outcome of one round of a Queue. At most one field is set.
type Decision struct {
	// Plan is for the gang that starts next. Its members are occupants, and it has left the queue. If
	// some still wait, the caller must Set or Delete it when the plan has been carried out.
	Plan *gang.Plan
	// Preemption makes room for a gang, which stays in the queue.
	Preemption *gang.Preemption
}

// New returns an empty queue for a cluster.
func New(c *cluster.Cluster, s Settings) *Queue {
	return &Queue{
		cluster: c, settings: s, searches: newSearches(0, 0), away: map[string]time.Time{},
		holds: holds{cluster: c, of: map[*gang.Hold]*entry{}, stalled: map[string]time.Time{}},
		line:  line{cluster: c, entries: map[string]*entry{}, classes: map[classKey]*class{}},
	}
}

// Set adds a gang that has waiting members, or replaces the one with its key. Whoever changes a
// waiting gang's occupants calls it again.
func (q *Queue) Set(g *gang.Gang) {
	if len(g.Waiting()) == 0 {
		q.Delete(g.Key)
		return
	}
	delete(q.away, g.Key)
	e := q.line.entries[g.Key]
	if e == nil {
		e = &entry{wait: g.Wait}
	} else {
		q.line.remove(e)
	}
	e.gang = g
	q.holds.passOn(e)
	q.line.add(e)
	q.unexplained.add(e)
}

// Delete takes a gang out of the line.
func (q *Queue) Delete(key string) {
	delete(q.away, key)
	if e := q.line.entries[key]; e != nil {
		q.holds.drop(e)
		q.line.remove(e)
	}
}

// Wait returns the clocks of a gang, if it is in the queue.
func (q *Queue) Wait(key string) (gang.Wait, bool) {
	if e := q.line.entries[key]; e != nil {
		return e.wait, true
	}
	return gang.Wait{}, false
}

// Line returns the waiting gangs in the order in which they would start if each fitted in its turn
// and none ended. So one user's many gangs take turns with another's.
func (q *Queue) Line() []*gang.Gang { return q.line.inOrder() }

// Retry has every gang planned again, after a change that the cluster does not know of.
func (q *Queue) Retry() {
	for _, c := range q.line.classes {
		c.fruitless = fruitless{}
	}
	q.retry(func(*class) bool { return true })
}

// RetryRefused has the gangs planned again that a change in the answers of Filters could help.
func (q *Queue) RetryRefused() { q.retry(func(c *class) bool { return c.refused }) }

// RetryOutOfHours has the gangs planned again whose owners had spent their GPU-hours.
func (q *Queue) RetryOutOfHours() { q.retry(func(c *class) bool { return c.outOfHours }) }

func (q *Queue) retry(which func(*class) bool) {
	for _, c := range q.line.classes {
		if which(c) {
			q.line.makeDue(c, 0)
			q.cluster.Changes.All++
		}
	}
}

// Due returns when Next has work to do even if nothing else changes, or the zero time for never.
func (q *Queue) Due() time.Time {
	if len(q.line.entries) == 0 {
		return time.Time{}
	}
	return gang.Earlier(q.wake, q.nextRefresh())
}

// nextRefresh is when the reasons, and the chances to preempt, catch up with the changes since the
// last refresh. The longer the line, the rarer that is, so that it takes a small part of the time.
func (q *Queue) nextRefresh() time.Time {
	if q.seen.All == q.cluster.Changes.All {
		return time.Time{}
	}
	return q.refreshed.Add(q.betweenRefreshes())
}

func (q *Queue) betweenRefreshes() time.Duration {
	return 200*time.Millisecond + time.Duration(len(q.line.classes))*10*time.Millisecond + time.Duration(len(q.line.entries))*200*time.Microsecond
}

// Next tries the gangs that are due, in order, until one can start or evicts others.
func (q *Queue) Next(now time.Time, filters gang.Filters) Decision {
	q.noteLowest()
	q.catchUp(now)
	for {
		e := q.line.first()
		if e == nil {
			return Decision{}
		}
		if e.class.key.stage == growing {
			if back := q.firstBack(now); !back.IsZero() {
				q.wake = gang.Earlier(q.wake, back)
				return Decision{}
			}
		}
		hadHold := e.hold != nil
		d := q.try(e, now, filters)
		switch {
		case d.Plan != nil:
			q.start(d.Plan, now)
		case e.hold != nil && !hadHold:
			q.line.separate(e)
		default:
			q.line.advance()
		}
		if d != (Decision{}) {
			return d
		}
		if q.seen.Openings != q.cluster.Changes.Openings {
			q.catchUp(now)
		}
	}
}

// firstBack forgets the gangs that have been away for too long, as for a slow volume. It returns when
// the next will have been, or zero if none is left.
func (q *Queue) firstBack(now time.Time) (first time.Time) {
	for key, until := range q.away {
		if now.Before(until) {
			first = gang.Earlier(first, until)
		} else {
			delete(q.away, key)
		}
	}
	return first
}

// noteLowest notes the lowest priority in line. When a lower one arrives, it has all gangs tried
// again, so that they hold the GPUs that are coming free before the newcomer starts only to be evicted.
func (q *Queue) noteLowest() {
	was := q.lowest
	q.lowest = math.MaxInt32
	for _, c := range q.line.classes {
		q.lowest = min(q.lowest, c.entries[0].gang.Priority)
	}
	if q.lowest < was && q.cluster.Roster.AnyLeaving() {
		q.cluster.Changes.Open()
	}
}

// catchUp makes the classes due that an opening, a refresh or their own timer calls for, and puts
// all that are due in order.
func (q *Queue) catchUp(now time.Time) {
	defer q.line.sortDue()
	come := func(at time.Time) bool { return !at.IsZero() && !now.Before(at) }
	changes := &q.cluster.Changes
	refresh, woken := come(q.nextRefresh()), come(q.wake)
	all := refresh || changes.Openings != q.seen.Openings
	if refresh {
		q.seen.All, q.refreshed = changes.All, now
		q.searches = newSearches(len(q.line.classes), q.betweenRefreshes())
		q.unexplained.addAll(&q.line)
	}
	if !all && !woken {
		return
	}
	q.seen.Openings, q.wake = changes.Openings, time.Time{}
	for _, c := range q.line.classes {
		if all || come(c.wake) {
			q.line.makeDue(c, 0)
		}
		q.wake = gang.Earlier(q.wake, c.wake)
	}
	if woken && !refresh {
		changes.All++
	}
}

// try gives a gang its turn, and notes in its class what a failure means for the gangs behind it.
func (q *Queue) try(e *entry, now time.Time, filters gang.Filters) Decision {
	if e.hold != nil {
		q.cluster.RemoveHold(e.hold)
	}
	t := newTurn(q, e, now, filters)
	d, hold := t.take()
	t.end()
	if d.Plan != nil {
		return d
	}
	if hold != nil && hold != e.hold {
		q.cluster.Changes.All++
		q.unexplained.add(e)
	}
	q.holds.replace(e, hold)

	c := e.class
	c.next++
	if c.budget != t.budget {
		c.budget = t.budget
		q.unexplained.addClass(c)
	}
	// A filter may tell apart the gangs of one class, by their labels for instance.
	if hold == nil && (!t.txn.Refused || filters.Impartial()) {
		c.next = len(c.entries)
	}
	c.wake, c.refused, c.outOfHours = gang.Earlier(c.wake, t.timer.Wake), c.refused || t.txn.Refused, t.outOfHours
	q.wake = gang.Earlier(q.wake, c.wake)
	return d
}

func (q *Queue) start(plan *gang.Plan, now time.Time) {
	g := plan.Gang
	q.Delete(g.Key)
	q.cluster.Start(plan, now)
	if len(plan.Assignments) < len(g.Waiting()) {
		q.away[g.Key] = now.Add(awayFor)
	}
}
