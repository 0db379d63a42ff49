// Package queue decides which waiting gang goes next, and whether it starts, moves or evicts others,
// reserves or only waits. It plans a gang again only after something has changed that could help it.
//
// A turn has two parts: a try to start, and a search for victims or a reservation. Wake-ups say which
// classes of gangs are owed which part, a screen spares most of them the try, and the agenda puts
// off whatever would keep other gangs waiting.
//
// It must not know how members are placed or victims chosen, nor what becomes of a gang once its
// plan has been handed out.
package queue

import (
	"time"

	"gangline.dev/gangline/pkg/gang"
	"gangline.dev/gangline/pkg/gang/cluster"
	"gangline.dev/gangline/pkg/gang/fair"
)

// awayFor is how long the other gangs wait for one that grows to take its next turn.
const awayFor = 5 * time.Second

// slice is the effort after which a call of Next or Explain begins no further turn.
const slice = 5 * time.Millisecond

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
	// HalfLife is how long it takes for past use to count half in the order. With zero it does not count.
	HalfLife time.Duration
	// Simulated says that the clock jumps from one event to the next. Work for the whole line is then
	// spaced by the number of changes, since it would otherwise follow every one.
	Simulated bool
}

// Queue is the line of gangs that wait for a cluster: by priority, then by the fair shares of
// their owners, then by age.
type Queue struct {
	Moves Moves

	cluster     *cluster.Cluster
	settings    Settings
	line        line
	holds       holds
	wakeups     wakeups
	agenda      agenda
	searches    searches
	teamTurns   teamTurns
	unexplained unexplained
	// lowest is the least priority in line as of this round.
	lowest int32
	// away has the gangs that left with extras still to place. Until they are back, or their time
	// here has come, no other gang may grow ahead of its turn.
	away map[string]time.Time
	// growAt is the first of those times, if a gang waits for it.
	growAt time.Time
	// spent adds up the effort of all turns.
	spent time.Duration
	// coarse is true in a Copy after Coarsen.
	coarse bool
}

// Decision is the outcome of one round of a Queue. At most one field is set.
type Decision struct {
	// Plan is for the gang that starts next. Its members are occupants, and it has left the queue. If
	// some still wait, the caller must Set or Delete it when the plan has been carried out.
	Plan *gang.Plan
	// Preemption makes room for a gang, which stays in the queue.
	Preemption *gang.Preemption
	// Unfinished says that Next has more to do. The caller can first pass on what has happened meanwhile.
	Unfinished bool
}

// New returns an empty queue for a cluster.
func New(c *cluster.Cluster, s Settings) *Queue {
	q := &Queue{
		cluster: c, settings: s, line: newLine(c, fair.New(c, s.HalfLife)), away: map[string]time.Time{}, teamTurns: teamTurns{map[string]time.Time{}},
		holds: holds{cluster: c, of: map[*gang.Hold]*entry{}, stalled: map[string]time.Time{}},
	}
	q.Moves, q.wakeups = Moves{holds: &q.holds, byGang: map[string]*gang.Hold{}}, wakeups{queue: q}
	q.agenda = agenda{order: &q.line.order, timers: &q.line.timers, screen: &screen{queue: q}}
	return q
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
		if e.gang.Waiting()[0].Kind() != g.Waiting()[0].Kind() {
			e.tries, e.searches = pace{}, pace{}
		}
	}
	e.gang = g
	q.holds.passOn(e)
	q.Moves.handOver(e)
	at := q.line.add(e)
	q.agenda.owe(e.class, at, owed{try: mustTry, search: urgentSearch})
	q.agenda.renew()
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

// Shares returns what the order of the line goes by.
func (q *Queue) Shares() *fair.Shares { return q.line.order.shares }

// Retry has every gang planned again, after a change that the cluster does not know of.
func (q *Queue) Retry() {
	for _, c := range q.line.classes {
		c.fruitless = fruitless{}
	}
	q.cluster.Changes.Open()
}

// RetryRefused has the gangs planned again that a change in the answers of Filters could help.
func (q *Queue) RetryRefused() { q.wakeups.answersChanged = len(q.line.entries) > 0 }

// RetryOutOfHours has the gangs planned again whose owners had spent their GPU-hours.
func (q *Queue) RetryOutOfHours() {
	if q.wakeups.wake(owed{try: tryAnywhere, search: optionalSearch}, func(c *class) bool { return c.last.outOfHours }) {
		q.cluster.Changes.All++
	}
}

// Due returns when Next has work to do even if nothing else changes, or the zero time for never.
func (q *Queue) Due() time.Time {
	if len(q.line.entries) == 0 {
		return q.Moves.firstEnd()
	}
	return gang.Earlier(gang.Earlier(q.wakeups.next(), q.growAt), q.Moves.firstEnd())
}

// Next gives the gangs that are due their turns, in order, until one can start or evicts others. When none
// is due, it goes on with those that were put off.
func (q *Queue) Next(now time.Time, filters gang.Filters) Decision {
	q.Moves.expire(now)
	q.noteLowest()
	q.wakeups.catchUp(now, filters)
	q.growAt = time.Time{}
	mayGrow := func() bool {
		q.growAt = q.firstBack(now)
		return q.growAt.IsZero()
	}
	for spent := time.Duration(0); spent < slice; {
		g := q.agenda.next(now, filters, mayGrow)
		if g.entry == nil && !q.agenda.resume(now) {
			return Decision{}
		}
		if g.entry == nil {
			continue
		}
		d, effort := q.play(g, now, filters)
		if d != (Decision{}) {
			return d
		}
		spent += effort
		q.wakeups.readChanges(filters)
	}
	return Decision{Unfinished: true}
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
	q.lowest = q.line.lowest()
	if q.lowest < was && q.cluster.Roster.AnyLeaving() {
		q.cluster.Changes.Open()
	}
}

// play gives a gang its turn, and carries out what comes of it. It also returns the effort of a failure.
func (q *Queue) play(g grant, now time.Time, filters gang.Filters) (Decision, time.Duration) {
	e := g.entry
	hadHold := e.hold != nil
	if hadHold {
		q.cluster.RemoveHold(e.hold)
	}
	t := newTurn(q, e, now, filters)
	d, hold := t.take(g.search)
	t.end()
	q.spent += max(t.tried+t.searched, t.txn.Meter.Spent())
	if d.Plan != nil {
		q.start(d.Plan, now)
		return d, 0
	}
	if hold != nil && hold != e.hold {
		q.unexplained.add(e)
	}
	q.holds.replace(e, hold, d.Preemption != nil)
	t.noteEffort(g)
	t.noteFailure(g.search)
	switch {
	case hold != nil && !hadHold:
		q.line.separate(e)
	case hold == nil && hadHold:
		q.line.order.moved(e.class)
	}
	return d, t.tried + t.searched
}

func (q *Queue) start(plan *gang.Plan, now time.Time) {
	g := plan.Gang
	q.Delete(g.Key)
	q.cluster.Start(plan, now)
	if len(plan.Assignments) < len(g.Waiting()) {
		q.away[g.Key] = now.Add(awayFor)
	}
}
