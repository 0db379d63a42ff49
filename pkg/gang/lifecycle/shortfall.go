package lifecycle

import (
	"slices"
	"time"
)

// ShortfallCause says why a gang has some places, and fewer than its minimum. It is empty for a gang
// that is being scaled up or starts its next wave, which must be left to run.
type ShortfallCause string

// The causes of a shortfall.
const (
	// Inherited: the gang was short when this leader first saw it, and nothing tells why.
	Inherited ShortfallCause = "Inherited"
	// Staged: the gang starts in stages, and has not had all of them.
	Staged ShortfallCause = "Staged"
	// Lost: a member ended without having succeeded.
	Lost ShortfallCause = "Lost"
	// HalfBound: the members never all got to run.
	HalfBound ShortfallCause = "HalfBound"
)

// byGravity orders the causes. Where several hold, the last of them counts.
var byGravity = []ShortfallCause{"", Inherited, Staged, Lost, HalfBound}

func graver(a, b ShortfallCause) ShortfallCause {
	return byGravity[max(0, slices.Index(byGravity, a), slices.Index(byGravity, b))]
}

// Shortfall is what is known of a gang that has some places, and fewer than its minimum.
type Shortfall struct {
	// Cause holds until the gang has its minimum, or no place.
	Cause ShortfallCause
	// Lost has the IDs of the placeholders for lost members that have not been replaced.
	Lost []string
	// Since is when the time until the gang's release began, or zero while that does not run.
	Since time.Time

	// awaited is true if a pod that the gang needs was waiting at the last step.
	awaited bool
}

// Why returns the gravest cause that holds.
func (f Shortfall) Why() ShortfallCause {
	if len(f.Lost) > 0 {
		return graver(f.Cause, Lost)
	}
	return f.Cause
}

func (f Shortfall) after(news News) Shortfall {
	self := func(id string) string { return id }
	f.Lost = without(append(slices.Clip(f.Lost), idsOf(news.Lost)...), self, news.Succeeded)
	if news.Stopped != nil && news.Stopped.ForHardware {
		f.Cause = graver(f.Cause, Lost)
	}
	if news.Rejected {
		f.Cause = HalfBound
	}
	a := news.Ended
	if a == nil {
		return f
	}
	placeholders := len(placeholdersOf(a.Plan))
	switch {
	case a.Failure == nil:
		f.Lost = without(f.Lost, self, replacedBy(a.Plan))
		if placeholders > 0 {
			f.Cause = graver(f.Cause, Staged)
		}
		if g := a.Plan.Gang; g != nil && len(a.Plan.Assignments) < g.Need() {
			f.Cause = HalfBound
		}
	case a.Permitted && len(a.Plan.Assignments)-placeholders > 1:
		f.Cause = HalfBound
	}
	return f
}

// timed forgets a shortfall that is over, and starts or stops the time until the gang's release.
func (f Shortfall) timed(o Observation, now time.Time) Shortfall {
	if !o.short() {
		return Shortfall{}
	}
	cause, awaited := f.Why(), o.awaited()
	// Any other workload that does not replace a member may have chosen to go on without it.
	expected := cause == Lost && o.Spec.ReplacesLost && o.Problem == nil
	stuck := cause == HalfBound || expected || awaited && (cause == Lost || cause == Staged)
	if !stuck {
		f.Since = time.Time{}
	} else if f.Since.IsZero() || cause == Lost && awaited && !f.awaited {
		f.Since = now
	}
	f.awaited = awaited
	return f
}

// releaseAt returns when the gang is released if nothing changes, or zero for never.
func (f Shortfall) releaseAt(settings Settings) time.Time {
	if f.Since.IsZero() || settings.ReleaseAfter == 0 {
		return time.Time{}
	}
	if f.Why() == Lost && !f.awaited {
		// The replacements are still to be made, and may come for as long as their places are kept.
		return f.Since.Add(max(settings.ReleaseAfter, settings.HoldFor))
	}
	return f.Since.Add(settings.ReleaseAfter)
}

// likelyCause works out from the pods alone why a gang is short.
func (o Observation) likelyCause() ShortfallCause {
	lastBind := slices.MaxFunc(o.Placed, func(a, b Pod) int { return a.Bound.Compare(b.Bound) }).Bound
	leftBehind := slices.ContainsFunc(o.Waiting, func(p Pod) bool { return !p.Created.Truncate(time.Second).After(lastBind) })
	switch {
	case o.Succeeded > 0:
		return ""
	case leftBehind:
		return HalfBound
	case !o.Spec.NeverEdited:
		return Inherited
	case len(o.Spec.Later) > 0 && len(o.Placed)+len(o.Waiting)+o.Gated+len(o.Spec.Later) >= o.Spec.Min:
		return Staged
	}
	return Lost
}
