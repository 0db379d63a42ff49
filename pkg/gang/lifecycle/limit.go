package lifecycle

import (
	"cmp"
	"slices"
	"time"

	"gangline.dev/gangline/pkg/gang"
	"gangline.dev/gangline/pkg/quota"
)

// Expiry is when a gang is ended for its owner's maxRuntime. It is zero for one that is not.
type Expiry struct {
	Limit quota.TimeLimit
	At    time.Time
	// Warned is when the gang was told that this is near, in whole seconds, or zero.
	Warned time.Time

	// warnAt is when it is to be told.
	warnAt time.Time
}

// firstToExpire returns the limit of the placed pod that reaches its own first, and when that began to
// count. A pod has the limit that it started with, or its owner's present one if that is longer. So no
// change to a quota shortens a run.
func (o Observation) firstToExpire(now time.Time) (first quota.TimeLimit, from time.Time) {
	present := o.Spec.Limits.MaxRuntime
	if present.Length == 0 {
		return first, from
	}
	for _, pod := range o.Placed {
		if pod.Promise == nil || pod.Promise.Limit.Length == 0 {
			continue
		}
		limit, began := pod.Promise.Limit, cmp.Or(pod.Promise.LimitFrom, pod.Bound, now)
		if present.Length > limit.Length {
			limit = present
		}
		if from.IsZero() || began.Add(limit.Length).Before(from.Add(first.Length)) {
			first, from = limit, began
		}
	}
	return first, from
}

// expire warns a gang whose limit is near, and has it ended once it has had the whole notice.
func (s *step) expire() {
	limit, from := s.observed.firstToExpire(s.now)
	warned := s.state.Expiry.Warned
	s.state.Expiry, s.state.offer.limitFrom = Expiry{}, from
	if limit.Length == 0 {
		return
	}
	due := Promise{Runtime: limit.Length}.Ends(from)
	e := Expiry{Limit: limit, At: due, warnAt: due.Add(-limit.Notice()).Truncate(time.Second)}
	if !s.now.Before(e.warnAt) {
		// An earlier warning was of another end.
		if warned.Before(e.warnAt) {
			warned, s.actions.Warn = s.now.Truncate(time.Second), true
		}
		e.Warned = warned
		if noticeEnds := warned.Add(limit.Notice()); noticeEnds.After(due) {
			e.At = noticeEnds
		}
	}
	// A gang that counted as overrun during its notice could be evicted, and would then start afresh.
	if ends := s.state.Terms.Ends; ends.IsZero() || !ends.Before(due) {
		s.state.Terms.Ends = e.At
	}
	s.state.Expiry, s.actions.Expire = e, !s.now.Before(e.At)
}

// The causes for which a gang is stopped, and does not come back as it was.
const (
	// TimedOut is a gang that has reached its Expiry. Its new pods do not start.
	TimedOut gang.Cause = "TimedOut"
	// Idle is a gang that was evicted for idle GPUs. Its new pods join the end of the line, and neither
	// evict nor reserve, or a controller would only take the GPUs back.
	Idle gang.Cause = "Idle"
)

// settlesIn is how long after a stop a controller may still delete the pods that it has only just made, as
// a LeaderWorkerSet's does when it hears late of the old ones.
const settlesIn = time.Minute

// restricted returns the comeback with what a stop for one of those causes takes from it. That lasts
// until one of the new pods is marked, or the first is deleted once things have settled. Either shows
// that a person wants the gang to run.
func (c Comeback) restricted(stop *Stop, o Observation, now time.Time) Comeback {
	if stop != nil && stop.Cause != "" && c.Due && c.Cause == "" {
		c = Comeback{Age: stop.At, Due: true, Cause: stop.Cause}
	}
	switch {
	case c.Cause == "":
	case c.Cause == TimedOut && o.Halted:
		// It takes a person to resume the workload too.
		return Comeback{}
	case len(o.Waiting) > 0 && !o.Spec.Recreates:
		// No controller has made these pods.
		return Comeback{}
	case slices.ContainsFunc(o.Waiting, func(p Pod) bool { return p.Wanted }):
		return Comeback{}
	case o.Leaving > 0:
		// The controller may still be replacing pods.
	case o.waits(c.Pod):
	case c.Pod != "" && now.Sub(cmp.Or(c.podSince, c.Age)) >= settlesIn:
		return Comeback{}
	case len(o.Waiting) > 0:
		c.Pod, c.podSince = o.Waiting[0].Member.ID, now
	default:
		c.Pod = ""
	}
	return c
}
