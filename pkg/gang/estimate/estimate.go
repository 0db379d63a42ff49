// Package estimate says when waiting gangs will start. It runs a copy of the queue forward, in which
// each gang ends when it has said that it would, and none arrives.
//
// It must not know how the queue decides: a rule of the queue that is repeated here would come to differ.
package estimate

import (
	"time"

	"gangline.dev/gangline/pkg/gang"
	"gangline.dev/gangline/pkg/gang/queue"
)

// Tolerance is by how much an estimate without a Cause may be off.
const Tolerance = time.Minute

// Estimate is when one gang starts.
type Estimate struct {
	// Start is zero if it is not known.
	Start time.Time
	Bound Bound
	// Cause says why Start is not known, is only a bound or is in doubt.
	Cause Cause
}

// Bound is empty for the start itself.
type Bound string

const (
	// Latest is the start of a reservation, which holds whenever the gangs without a run time end.
	Latest Bound = "Latest"
	// Earliest is how far the line was run without the gang starting.
	Earliest Bound = "Earliest"
)

// Cause is what keeps an estimate from being exact.
type Cause string

const (
	// NoRunTime is a gang or pod, on the nodes or the quota that this gang could use, that has stated no
	// end or has outrun it. The run takes it never to end.
	NoRunTime Cause = "NoRunTime"
	// OwnRules means that the gang has rules which the Rules do not know.
	OwnRules Cause = "OwnRules"
	// GPUHours means that its owner's may be spent by then.
	GPUHours Cause = "GPUHours"
	// OthersUnknown is a gang that goes first, and whose start is unknown for one of those two causes.
	OthersUnknown Cause = "OthersUnknown"
	// Overtaken means that the gang does not start when its reservation says, since another has a better right.
	Overtaken Cause = "Overtaken"
	// LongLine means that the effort was not enough to follow the line exactly so far.
	LongLine Cause = "LongLine"
	// NoRoom means that no stated end makes room for the gang.
	NoRoom Cause = "NoRoom"
)

// Rules are the filters of one run. They share nothing that changes with those of the queue, and keep
// the members that are added or removed for good.
type Rules interface {
	gang.Filters
	// Know reports whether these are all the rules that bind a waiting member.
	Know(*gang.Member) bool
	// Renew makes the copy of an occupant's member fit to wait again.
	Renew(*gang.Member)
}

// Rerun is how a running gang comes back if it is stopped.
type Rerun struct {
	// Gang has one group, which lacks its members.
	Gang gang.Gang
	// Stopped is true if its members are leaving for such a stop already.
	Stopped bool
	// Moved is when it was last moved, or zero.
	Moved time.Time
}

// AfterIdle takes from a gang what it loses when it is stopped for its idle GPUs.
func (r *Rerun) AfterIdle(stopped time.Time) {
	r.Gang.Since, r.Gang.NeverPreempts, r.Gang.NeverReserves = stopped, true, true
}

// Effort bounds a run, in the unit of cluster.Meter.
type Effort struct {
	// Exact is spent on deciding just as the queue would, and what is left of Most on a coarser run.
	Exact, Most time.Duration
}

// DefaultEffort is a few seconds of one core.
var DefaultEffort = Effort{Exact: 4 * time.Second, Most: 10 * time.Second}

// Result is the outcome of a run.
type Result struct {
	// ByGang has an estimate for each gang that waited, by key.
	ByGang map[string]Estimate
	// FirstEvent is when the first gang started or member left, or zero. If nothing has happened in the
	// real cluster by then, it has gone another way.
	FirstEvent time.Time
}

// Forward runs a copy of a queue on from the time at which it was made, and uses it up. Reruns has the
// running gangs that would come back, by key. Once stop returns true, it ends as if its effort were spent.
func Forward(line *queue.Copy, rules Rules, reruns map[string]Rerun, now time.Time, effort Effort, stop func() bool) Result {
	w := newWorld(line, rules, reruns, now)
	v := newVerdicts(line, w)
	for len(v.pending) > 0 {
		spent := line.Spent() + w.spent
		if spent > effort.Exact && v.exactUntil.IsZero() {
			v.exactUntil = w.now
			line.Coarsen()
		}
		if spent > effort.Most || stop() {
			return v.conclude(true)
		}
		switch d := line.Queue.Next(w.now, rules); {
		case d.Plan != nil:
			v.noteStart(d.Plan)
			w.start(d.Plan)
		case d.Preemption != nil:
			w.evict(d.Preemption.Victims)
		case !d.Unfinished && !w.advance():
			return v.conclude(false)
		}
	}
	return v.conclude(false)
}
