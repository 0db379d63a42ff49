package lifecycle

import "slices"

// Phase is where a gang is in its life. It is empty until the gang's workload has been read.
type Phase string

// The phases.
const (
	// Incomplete has too few pods to start, or pods that cannot be planned.
	Incomplete Phase = "Incomplete"
	// Queued has its pods, and waits for places.
	Queued Phase = "Queued"
	// Starting has places, and pods that are still to be bound or made.
	Starting Phase = "Starting"
	// Running has all the places that it needs. It may wait for more.
	Running Phase = "Running"
	// Degraded has places, but has lost a member or has one on hardware that has failed.
	Degraded Phase = "Degraded"
	// Stopping has places only for pods that are ending.
	Stopping Phase = "Stopping"
	// Succeeded and Failed have no pods left. A gang whose workload makes new ones starts over.
	Succeeded Phase = "Succeeded"
	Failed    Phase = "Failed"
)

// situation is what a step finds. Exactly one holds at a time.
type situation uint8

const (
	// unknown: the workload has not been read yet.
	unknown situation = iota
	// lacking: no member has a place, and the gang cannot ask for any.
	lacking
	// ready: no member has a place, and the gang asks for them.
	ready
	// binding: a plan is being carried out.
	binding
	// staged: some members run, and the pods of the others are still to be made.
	staged
	// whole: the members that run need no others.
	whole
	// impaired: the members that run miss another, or the hardware of one has failed.
	impaired
	// overdue: the members that run must be stopped now.
	overdue
	// leaving: only pods that are ending have places.
	leaving
	// stopped: no pod is left, because Gangline stopped them.
	stopped
	// succeeded: no pod is left, some succeeded, and none has failed since the last start.
	succeeded
	// failed: no pod is left, because they failed or were deleted.
	failed
)

// unchanged is the target of a transition that leaves a gang in its phase.
const unchanged Phase = "unchanged"

// transitions is the life cycle. The first row that matches applies, and a row without from matches
// every phase.
var transitions = []struct {
	on   situation
	from []Phase
	to   Phase
}{
	{on: lacking, to: Incomplete},
	{on: ready, to: Queued},
	{on: binding, from: []Phase{Running, Degraded}, to: unchanged},
	{on: binding, to: Starting},
	{on: staged, from: []Phase{Running}, to: unchanged},
	{on: staged, to: Starting},
	{on: whole, to: Running},
	{on: impaired, to: Degraded},
	{on: overdue, to: Stopping},
	{on: leaving, to: Stopping},
	{on: stopped, to: Incomplete},
	{on: succeeded, to: Succeeded},
	// Deleting the pods that succeeded does not make a gang fail.
	{on: failed, from: []Phase{Succeeded}, to: unchanged},
	{on: failed, to: Failed},
}

func transition(from Phase, on situation) Phase {
	for _, t := range transitions {
		if t.on != on || t.from != nil && !slices.Contains(t.from, from) {
			continue
		}
		if t.to == unchanged {
			break
		}
		return t.to
	}
	return from
}

// withoutPods names the situation of a gang that has no pod which waits or runs.
func (o Observation) withoutPods(wasStopped, oneFailed bool) situation {
	switch {
	case o.Leaving > 0:
		return leaving
	case wasStopped:
		return stopped
	case o.Succeeded > 0 && !oneFailed:
		return succeeded
	}
	return failed
}

// withPlaces names the situation of a gang that has placed members.
func (o Observation) withPlaces(f Shortfall) situation {
	switch cause := f.Why(); {
	case cause == Lost || cause == HalfBound || o.FaultyLeaves || slices.ContainsFunc(o.Placed, func(p Pod) bool { return p.Faulty }):
		return impaired
	case cause == Staged:
		return staged
	}
	return whole
}
