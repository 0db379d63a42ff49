package queue

import (
	"maps"
	"slices"
	"time"

	"gangline.dev/gangline/pkg/gang"
	"gangline.dev/gangline/pkg/gang/cluster"
	"gangline.dev/gangline/pkg/gang/place"
)

// Copy is a queue on a cluster of its own, which decides as the original would. Another goroutine may use it.
type Copy struct {
	Queue    *Queue
	Cluster  *cluster.Cluster
	Settings Settings
	// Waiting has the gangs that were in line when the copy was made, by key.
	Waiting map[string]Waiting
}

// Waiting is a gang in line.
type Waiting struct {
	Gang *gang.Gang
	// Reserved is the start that its reservation gives, or zero. Deferred is true if that keeps nothing yet.
	Reserved time.Time
	Deferred bool
}

// CopyOf copies a queue and its cluster. That takes time in proportion to their members, and plans nothing.
func CopyOf(from *Queue) *Copy {
	c := copier{cluster: cluster.NewCopier(from.cluster), entries: make(map[*entry]*entry, len(from.line.entries)), classes: map[*class]*class{}}
	q, waiting := new(*from), make(map[string]Waiting, len(from.line.entries))
	// The waiting gangs come first, since a copier looks up the devices of only so many claims.
	q.line.entries = make(map[string]*entry, len(from.line.entries))
	for key, e := range from.line.entries {
		q.line.entries[key] = c.entry(e)
	}
	q.cluster = c.cluster.Cluster()
	for key, e := range q.line.entries {
		e.class = c.class(e.class)
		waiting[key] = waitingOf(e)
	}
	c.copyLine(&q.line, q.cluster)
	q.holds.cluster, q.holds.stalled, q.holds.of = q.cluster, maps.Clone(from.holds.stalled), map[*gang.Hold]*entry{}
	for h, e := range from.holds.of {
		q.holds.of[c.cluster.Hold(h)] = c.entries[e]
	}
	q.Moves = Moves{holds: &q.holds, byGang: map[string]*gang.Hold{}}
	for key, h := range from.Moves.byGang {
		q.Moves.byGang[key] = c.cluster.Hold(h)
	}
	a := &q.agenda
	a.order, a.timers, a.screen, a.resumed = &q.line.order, &q.line.timers, &screen{queue: q}, c.class(a.resumed)
	for u, list := range a.later.lists {
		a.later.lists[u] = c.list(list)
	}
	q.teamTurns.lastOutOfTurn = maps.Clone(from.teamTurns.lastOutOfTurn)
	q.wakeups.queue, q.away, q.unexplained, q.spent = q, maps.Clone(from.away), unexplained{}, 0
	return &Copy{Queue: q, Cluster: q.cluster, Settings: q.settings, Waiting: waiting}
}

func waitingOf(e *entry) Waiting {
	w := Waiting{Gang: e.gang}
	if e.holds(gang.Reservation) {
		w.Reserved = e.hold.Start
	} else if e.hold == nil && e.deferred != nil {
		w.Reserved, w.Deferred = e.deferred.Start, true
	}
	return w
}

// Spent returns the effort of the copy's turns so far.
func (c *Copy) Spent() time.Duration { return c.Queue.spent }

// coarseness is how many times as much of the time a coarse copy's searches count for.
const coarseness = 1000

// Coarsen makes the copy Simulated, and has it search far less often. In a long line it then takes a small
// part of the effort, and reserves and evicts later than the original would.
func (c *Copy) Coarsen() { c.Queue.settings.Simulated, c.Queue.coarse = true, true }

// copier has the copy of each entry and class so far.
type copier struct {
	cluster *cluster.Copier
	entries map[*entry]*entry
	classes map[*class]*class
}

// entry leaves the copy's class to the caller.
func (c copier) entry(e *entry) *entry {
	copied := new(*e)
	copied.gang, copied.hold = c.cluster.Gang(e.gang), c.cluster.Hold(e.hold)
	copied.least, copied.inTheWay, copied.stuck = place.LeastOf(copied.gang), slices.Clone(e.inTheWay), slices.Clone(e.stuck)
	c.entries[e] = copied
	return copied
}

// class returns a copy without a rank, or nil for nil.
func (c copier) class(from *class) *class {
	if from == nil || c.classes[from] != nil {
		return c.classes[from]
	}
	copied := new(*from)
	copied.entries, copied.rank, copied.reasons = slices.Clone(from.entries), rank{}, nil
	for i, e := range from.entries {
		copied.entries[i] = c.entries[e]
	}
	c.classes[from] = copied
	return copied
}

func (c copier) list(classes []*class) []*class {
	copies := make([]*class, len(classes))
	for i, from := range classes {
		copies[i] = c.class(from)
	}
	return copies
}

// copyLine gives a line classes and an order of its own. They are sorted when they are first needed.
func (c copier) copyLine(l *line, in *cluster.Cluster) {
	l.cluster, l.classes, l.priorities, l.timers = in, maps.Clone(l.classes), maps.Clone(l.priorities), c.list(l.timers)
	l.order.cluster, l.order.shares = in, l.order.shares.CopyFor(in)
	l.order.classes, l.order.pending, l.order.byAccount = nil, nil, map[string]map[*class]struct{}{}
	for key, from := range l.classes {
		l.classes[key] = c.class(from)
		l.order.moved(l.classes[key])
	}
}
