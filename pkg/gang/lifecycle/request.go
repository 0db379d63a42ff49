package lifecycle

import (
	"cmp"
	"slices"
	"time"

	"gangline.dev/gangline/pkg/gang"
)

// The causes of waiting that keep a gang out of the queue, each with the fields of Reason that it fills.
const (
	// Blocked means that its pods or its workload need a change: Problem.
	Blocked gang.Cause = "Blocked"
	// TooFewPods: Have, Need, Gated.
	TooFewPods gang.Cause = "Incomplete"
	// Retrying means that it backs off after an attempt: Failure.
	Retrying gang.Cause = "Retrying"
)

// Reason says why a gang that has waiting pods is not in the queue.
type Reason struct {
	Cause             gang.Cause
	Problem           error
	Have, Need, Gated int
	Failure           *Failure
}

// request returns the gang as the queue should see it, or why it cannot join. It returns neither
// for a gang that wants nothing.
func (s *step) request() (*gang.Gang, *Reason) {
	o, backoff, reholds := s.observed, s.state.Backoff, s.now.Before(s.state.reholdUntil)
	if len(o.Waiting) == 0 && !reholds {
		return nil, nil
	}
	if s.state.Comeback.Cause == TimedOut {
		return nil, &Reason{Cause: TimedOut}
	}
	if o.Problem != nil {
		return nil, &Reason{Cause: Blocked, Problem: o.Problem}
	}
	members, need := s.membersToPlace()
	switch {
	case len(members) == 0:
		return nil, nil
	case len(members) < need:
		return nil, &Reason{Cause: TooFewPods, Have: o.Spec.Min - need + len(members), Need: o.Spec.Min, Gated: o.Gated}
	case len(o.Placed) > 0 && !o.awaited() && !reholds && slices.ContainsFunc(members, IsPlaceholder):
		// Extras cannot stand for later pods, and must not renew the places that were kept for those.
		return nil, &Reason{Cause: TooFewPods, Have: o.Spec.Min - len(o.Spec.Later), Need: o.Spec.Min, Gated: o.Gated}
	case s.now.Before(backoff.retryAt):
		return nil, &Reason{Cause: Retrying, Failure: backoff.last}
	}
	// Members that can take back kept places must not wait for the room that a next wave needs.
	if o.Succeeded > 0 && len(o.Placed) > 0 && slices.ContainsFunc(members, replacesOne) {
		members = slices.DeleteFunc(members, func(m *gang.Member) bool { return !replacesOne(m) })
		need = min(need, len(members))
	}
	if c := s.state.Comeback; c.Due && !c.Age.IsZero() {
		s.state.WaitingSince = c.Age
	} else if s.state.WaitingSince.IsZero() {
		s.state.WaitingSince = readySince(o.Waiting, need, s.now)
	}
	offered, wasIdle := s.state.offer.promise, s.state.Comeback.Cause == Idle
	g := o.Spec.Gang(o.Key, o.Name, members, need)
	g.Priority, g.Runtime, g.Since, g.Wait = min(offered.Priority, g.Priority), offered.Runtime, s.state.WaitingSince, s.state.Wait
	g.Resuming = s.state.Shortfall.Why() != "" || s.state.Comeback.First
	g.NeverPreempts = g.NeverPreempts || len(o.Waiting) == 0 || s.now.Before(backoff.evictsAgainAt) || wasIdle
	g.NeverReserves = wasIdle
	if to := s.state.Comeback.To; to != nil {
		g.MovedFrom = to.Gang
	}
	return g, nil
}

func replacesOne(m *gang.Member) bool { return m.Replaces != "" }

// replacing returns a member that takes over the place of the placeholder with this ID, if there is an ID.
func replacing(m *gang.Member, id string) *gang.Member {
	if id != "" {
		m = new(*m)
		m.Replaces = id
	}
	return m
}

// membersToPlace returns the waiting pods, and the placeholders that make up the minimum with them,
// in the order in which the gang needs them. Need is how many of them must get a place together.
func (s *step) membersToPlace() (members []*gang.Member, need int) {
	o := s.observed
	members = make([]*gang.Member, 0, len(o.Waiting)+len(o.Spec.Later))
	for _, p := range o.Waiting {
		members = append(members, p.Member)
	}
	// A kept place stands for its member, but a gang that restarts has to start whole.
	need = o.Spec.Min - len(o.Placed)
	restarts := s.state.Comeback.restarts()
	if !restarts {
		need -= len(s.state.Holds)
	}
	kept := o.match(s.state.Holds, append(members, o.Spec.Later...))
	var extras []*gang.Member
	needed := members[:0]
	for i, p := range o.Waiting {
		m := replacing(p.Member, kept[i])
		if kept[i] != "" && !restarts {
			need++
		}
		if p.Extra {
			extras = append(extras, m)
		} else {
			needed = append(needed, m)
		}
	}
	for i, m := range o.Spec.Later {
		if id := kept[len(o.Waiting)+i]; (id == "" || restarts) && len(needed) < need {
			needed = append(needed, replacing(m, id))
		}
	}
	slices.SortStableFunc(needed, func(a, b *gang.Member) int { return cmp.Compare(a.Rank, b.Rank) })
	return append(needed, extras...), max(0, need)
}

// readySince returns when the gang first had the waiting pods that it needs.
func readySince(waiting []Pod, need int, now time.Time) time.Time {
	if len(waiting) == 0 {
		return now
	}
	created := make([]time.Time, len(waiting))
	for i, p := range waiting {
		created[i] = p.Created
	}
	slices.SortFunc(created, time.Time.Compare)
	return created[min(max(need, 1), len(created))-1]
}
