package lifecycle

import (
	"slices"
	"time"

	"gangline.dev/gangline/pkg/gang"
)

// restartKeptFor is the longest that a restarting gang keeps its places once its old pods have ended.
// That is time enough for new pods to join the queue, where a reservation takes over.
const restartKeptFor = time.Minute

// Comeback is what a gang keeps when Gangline stops it, so that the stop does not cost it its turn.
type Comeback struct {
	// Age is the gang's age in line from before its first stop. It holds for every later stop too.
	Age time.Time
	// Due is true from a stop of the whole gang until it has places again.
	Due bool
	// First is true from when the gang loses hardware until it is whole again. It goes first in line.
	First bool
	// LateStages counts its releases for a later stage that found no room. Each doubles how long the
	// places of that stage are kept, or a gang with a slow first stage could be released for ever.
	LateStages int
	// Cause is that of the stop while it restricts the new pods, and Pod the ID of the one whose deletion ends that.
	Cause gang.Cause
	Pod   string
	// Moved is when the gang was last moved, or zero. To is the new places of a move while the comeback is due.
	Moved time.Time
	To    *gang.Hold
	// podSince is when this leader chose that pod, or zero.
	podSince time.Time
}

// after returns the comeback of a gang that is as observed. Stop is the one that was under way, if any.
func (c Comeback) after(stop *Stop, o Observation) Comeback {
	if stop != nil && stop.ForHardware {
		c.First = true
	}
	switch {
	case len(o.Placed) > 0:
		return Comeback{Age: c.Age, First: c.First && o.short(), LateStages: c.LateStages}
	case c.Due:
		return c
	case stop == nil:
		// It has lost its places in some other way, and queues like any other gang.
		return Comeback{}
	case c.Age.IsZero():
		c.Age = o.LeavingMade
	}
	if stop.Moves {
		c.Moved, c.To = stop.At, stop.To
	}
	c.Due = true
	return c
}

// restarts reports whether the gang was stopped for its hardware, and has not started since.
func (c Comeback) restarts() bool { return c.Due && c.First }

// recover chooses what to do about the members whose hardware is given up. It has them replaced if
// the others can go on meanwhile, and else has the gang stopped and started.
func (s *step) recover() {
	o := s.observed
	if !o.Spec.Recreates {
		return
	}
	var failed []Pod
	for _, p := range o.Placed {
		if !p.GiveUpAt.IsZero() && !s.now.Before(p.GiveUpAt) {
			failed = append(failed, p)
		}
	}
	if len(failed) == 0 {
		return
	}
	elastic := o.elasticRoles()
	needed := func(p Pod) bool { return !p.Rejoins && !elastic[p.Member.Role] }
	s.actions.Recover = &Recovery{Failed: failed, Restart: len(failed) == len(o.Placed) || slices.ContainsFunc(failed, needed)}
}

// elasticRoles returns the roles that have extras. Their work goes on while members come and go.
func (o Observation) elasticRoles() map[string]bool {
	roles := map[string]bool{}
	for i, p := range slices.Concat(o.Placed, o.Waiting) {
		if o.isExtra(i, p) {
			roles[p.Member.Role] = true
		}
	}
	return roles
}

// keepForRestart renews the places that a restarting gang's old pods have left, until the last has ended.
func (s *step) keepForRestart() {
	holds := slices.Clone(s.state.Holds)
	for i := range holds {
		holds[i].End = s.now.Add(min(s.settings.HoldFor, restartKeptFor))
	}
	s.state.Holds = holds
}
