// Package lifecycle decides what happens to one gang between its first pod and its end: when it
// joins the queue, which places are kept for it, when it backs off, when it is released, how
// it recovers from failed hardware, and when its time is up.
//
// Step is the whole interface, but for the Idleness of single pods. The package does no I/O, reads no
// clock, and knows nothing of other gangs, of nodes or of Kubernetes.
package lifecycle

import (
	"time"

	"gangline.dev/gangline/pkg/gang"
)

// Settings are the waits of the life cycle.
type Settings struct {
	// HoldFor is how long a place is kept for a member that has no pod.
	HoldFor time.Duration
	// ReleaseAfter is how long a gang may hold places for fewer members than it needs. Zero is for ever.
	ReleaseAfter time.Duration
}

// State is all that is remembered of a gang from one step to the next. The zero value is a gang that
// has not been seen yet. A new leader may fill the exported fields from the gang's record.
type State struct {
	Phase Phase
	// Since is when the gang entered its phase.
	Since time.Time
	// WaitingSince is the gang's age in the queue, or zero while it asks for nothing.
	WaitingSince time.Time
	// Wait has the clocks with which the gang joins the queue.
	Wait gang.Wait
	// Terms are those on which the gang holds its places.
	Terms gang.Terms
	// Holds are the places that are kept for members without a pod, one in each hold. The caller
	// passes them on to the cluster after each step.
	Holds     []gang.Hold
	Shortfall Shortfall
	Backoff   Backoff
	// Stop is the stop whose pods have not all ended yet, or nil.
	Stop     *Stop
	Comeback Comeback
	Expiry   Expiry

	offer offer
	// known is true once this leader has seen the gang's pods and its minimum.
	known bool
	// oneFailed is true if a pod has failed since the gang's last successful attempt.
	oneFailed bool
	// reholdUntil is how long the gang may ask again for places that an earlier leader kept for it.
	reholdUntil time.Time
}

// HasTerms reports whether the gang's terms are known. A new leader learns them from its first active pod.
func (s State) HasTerms() bool { return !s.Terms.Started.IsZero() }

// Stop says why Gangline ends a gang's pods.
type Stop struct {
	Reason, Message string
	At              time.Time
	// ForHardware is true if the stop carries out a Recovery.
	ForHardware bool
	// Cause is TimedOut or Idle, or else empty.
	Cause gang.Cause
	// Moves is true if the gang is stopped to start elsewhere. To is its new places, if they are known.
	Moves bool
	To    *gang.Hold
}

// Recovery gets a gang off hardware that has failed.
type Recovery struct {
	// Failed has the pods on that hardware.
	Failed []Pod
	// Restart ends all the placed pods, and not only those. The caller reports the places of the others
	// in News.Lost as they come free.
	Restart bool
}

// Actions are what the caller does after a step.
type Actions struct {
	// Request is the gang as the queue should see it. If it is nil, the gang leaves the queue.
	Request *gang.Gang
	// Reason says why a gang that has waiting pods makes no request.
	Reason *Reason
	// Release ends the placed pods, because the gang has been below its minimum for too long.
	Release bool
	// Finish ends the placed pods, because an earlier leader had begun this stop.
	Finish *Stop
	// Recover ends pods because of their hardware.
	Recover *Recovery
	// Expire ends the placed pods for good, because the gang has reached its Expiry. At most one of these
	// four is set.
	Expire bool
	// Warn tells the gang of its Expiry.
	Warn bool
	// Wake is when to step again even if nothing happens, or zero.
	Wake time.Time
}

// Step returns a gang's next state, and what to do about it. It changes neither of its arguments.
func Step(settings Settings, state State, o Observation, now time.Time) (State, Actions) {
	s := step{settings: settings, state: state, observed: o, now: now}
	s.learn(o.News)
	if next := transition(state.Phase, s.assess()); next != state.Phase {
		s.state.Phase, s.state.Since = next, now
	}
	s.actions.Wake = s.nextDeadline()
	return s.state, s.actions
}

// step is one call of Step. It replaces the slices and maps of its state, and never writes into them.
type step struct {
	settings Settings
	state    State
	observed Observation
	now      time.Time
	actions  Actions
}

// learn takes in what has happened, in the order in which it can happen.
func (s *step) learn(news News) {
	if news.Preempted {
		s.state.Backoff.evicted = true
	}
	if plan := news.Began; plan != nil {
		s.dropHolds(replacedBy(plan))
		s.addHolds(placeholdersOf(plan), s.settings.HoldFor<<min(s.state.Comeback.LateStages, mostStageDoublings))
	}
	s.addHolds(news.Lost, s.settings.HoldFor)
	s.dropHolds(news.Succeeded)
	s.dropHolds(news.Taken)
	s.state.Shortfall = s.state.Shortfall.after(news)
	if a := news.Ended; a != nil {
		s.state.Backoff = s.state.Backoff.after(a, s.now)
		if a.Failure == nil {
			// The gang may be stopped again before any step finds it placed, so this is where its move ends.
			s.state.oneFailed, s.state.Comeback.To = false, nil
			s.forgetWait()
		} else if !a.Permitted {
			s.dropHolds(idsOf(placeholdersOf(a.Plan)))
		}
	}
	if news.Failed {
		s.state.oneFailed = true
	}
	if news.Stopped != nil {
		s.state.Stop = news.Stopped
		if !news.Stopped.Moves {
			s.state.Comeback.To = nil
		}
	}
}

// assess brings the state up to date with the gang's pods, chooses the actions, and names the
// situation that the gang is in.
func (s *step) assess() situation {
	o := s.observed
	switch {
	case o.Attempting:
		return binding
	case o.Loading:
		return unknown
	}
	unfinished := s.state.Stop
	if o.Leaving == 0 {
		s.state.Stop = nil
	}
	s.state.Comeback = s.state.Comeback.after(unfinished, o).restricted(unfinished, o, s.now)
	if s.state.Comeback.restarts() && unfinished != nil {
		s.keepForRestart()
	}
	if len(o.Placed)+len(o.Waiting)+o.Gated == 0 {
		if !s.state.Comeback.restarts() || o.Abandoned {
			s.state.Holds = nil
		}
		s.dropEndedHolds()
		s.state.Shortfall, s.state.Terms.Extras, s.state.Expiry = Shortfall{}, nil, Expiry{}
		s.forgetWait()
		return o.withoutPods(s.state.Comeback.Due, s.state.oneFailed)
	}

	s.state.Terms, s.state.offer = o.terms(len(s.state.Holds) > 0, s.now)
	s.rememberMove()
	if !s.state.known {
		s.inherit(unfinished)
	}
	if len(without(s.state.Holds, keptID, s.state.Shortfall.Lost)) > 0 {
		// The places of later pods may be older than the attempt that bound the first stage.
		s.state.Shortfall.Cause = graver(s.state.Shortfall.Cause, Staged)
	}
	s.pruneHolds()
	s.state.Shortfall = s.state.Shortfall.timed(o, s.now)
	releaseAt := s.state.Shortfall.releaseAt(s.settings)
	s.expire()
	if s.actions.Expire {
		s.actions.Finish = nil
	}
	s.actions.Release = s.actions.Finish == nil && !s.actions.Expire && !releaseAt.IsZero() && !s.now.Before(releaseAt)
	if s.actions.Release && s.state.Shortfall.Why() == Staged && len(s.state.Holds) == 0 {
		s.state.Comeback.LateStages++
	}
	if s.actions.Release || s.actions.Finish != nil || s.actions.Expire {
		s.state.Holds = nil
		s.forgetWait()
		return overdue
	}
	s.recover()
	if s.actions.Recover != nil {
		return impaired
	}

	s.actions.Request, s.actions.Reason = s.request()
	inLine := s.actions.Request != nil || s.actions.Reason != nil && s.actions.Reason.Cause == Retrying
	if !inLine {
		s.forgetWait()
	}
	switch {
	case len(o.Placed) > 0:
		return o.withPlaces(s.state.Shortfall)
	case inLine:
		return ready
	case o.Leaving > 0:
		return leaving
	}
	return lacking
}

// inherit works out what an earlier leader knew of a gang that has places. Its record may be missing
// or behind, so the pods have a say too.
func (s *step) inherit(stop *Stop) {
	o := s.observed
	s.state.known = true
	if len(o.Placed) > 0 && len(o.Spec.Later) > 0 {
		s.state.reholdUntil = s.now.Add(s.settings.HoldFor)
		// A place that the record has kept must not be asked for again when it ends.
		for _, h := range s.state.Holds {
			s.state.reholdUntil = gang.Earlier(s.state.reholdUntil, h.End)
		}
	}
	if !o.short() {
		return
	}
	s.state.Shortfall.Cause = graver(s.state.Shortfall.Cause, o.likelyCause())
	s.state.Shortfall.awaited = o.awaited()
	if !o.placedBy(s.state.Shortfall.Since) {
		// The record tells of a shortfall before the gang's last start.
		s.state.Shortfall.Since = time.Time{}
	}
	if stop != nil && o.placedBy(stop.At) {
		s.actions.Finish = stop
	}
}

func (s *step) forgetWait() { s.state.WaitingSince, s.state.Wait = time.Time{}, gang.Wait{} }

// nextDeadline returns the first time at which a step would do something else by itself, or zero.
func (s *step) nextDeadline() (first time.Time) {
	b := s.state.Backoff
	deadlines := []time.Time{s.state.reholdUntil, s.state.Shortfall.releaseAt(s.settings), b.retryAt, b.evictsAgainAt, b.avoidsUntil}
	deadlines = append(deadlines, s.state.Expiry.warnAt, s.state.Expiry.At)
	for _, h := range s.state.Holds {
		deadlines = append(deadlines, h.End)
	}
	for _, p := range s.observed.Placed {
		if !p.GiveUpAt.IsZero() {
			deadlines = append(deadlines, p.GiveUpAt)
		}
	}
	for _, at := range deadlines {
		if at.After(s.now) && (first.IsZero() || at.Before(first)) {
			first = at
		}
	}
	return first
}
