package lifecycle

import (
	"slices"
	"time"
)

// MayMove reports whether a gang, as a step has left it, runs whole on sound hardware, started as movable, and
// still says so. A pod that waits would take the new places from those that are moved.
func (s State) MayMove(o Observation) bool {
	return o.Spec.Movable && s.offer.promise.Movable && s.RunsWhole(o)
}

// RunsWhole is MayMove for a gang that may not have said so.
func (s State) RunsWhole(o Observation) bool {
	if s.Phase != Running || s.Stop != nil || o.Attempting || o.Problem != nil {
		return false
	}
	return len(o.Placed) >= o.Spec.Min && len(o.Waiting)+o.Gated+o.Leaving+len(o.Spec.Later)+len(s.Holds) == 0
}

// rememberMove hands the time of a gang's last move from its comeback to its new pods, and from those to its next
// comeback. So a new leader finds it on the pods of a gang that runs.
func (s *step) rememberMove() {
	if len(s.observed.Placed) == 0 {
		s.state.offer.promise.Moved = s.state.Comeback.Moved
	} else {
		s.state.Comeback.Moved = s.state.offer.promise.Moved
	}
}

func latest(a, b time.Time) time.Time {
	if b.After(a) {
		return b
	}
	return a
}

// union changes neither of its lists.
func union(a, b []string) []string {
	if len(b) == 0 || slices.Equal(a, b) {
		return a
	}
	return slices.Compact(slices.Sorted(slices.Values(slices.Concat(a, b))))
}
