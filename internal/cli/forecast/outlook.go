package forecast

import (
	"slices"

	"k8s.io/apimachinery/pkg/util/sets"

	"gangline.dev/gangline/internal/cli/view"
	"gangline.dev/gangline/pkg/apis/v1alpha1"
	"gangline.dev/gangline/pkg/gang"
	"gangline.dev/gangline/pkg/gang/place"
	"gangline.dev/gangline/pkg/quota"
)

// Submit is Try for a job that the scheduler has not seen. It also asks what the job may meet if it
// has no room now: gangs that it may preempt, or a reservation of the GPUs that come free.
func (f *Forecast) Submit(j *Job) Outcome {
	o := f.Try(j)
	r := o.reason
	switch {
	case r == nil, r.Cause.Never(), r.Cause == gang.OverQuota && r.Quota.Never:
	case f.mayPreempt(j, r):
		o.Verdict, o.MayPreempt = Unknown, true
		o.Doubts = append(slices.Clone(o.Doubts), doubtVictims)
	case r.Cause != gang.OverQuota && r.Cause != gang.Reserved:
		if first := f.reservedFor(j); first != "" {
			o.Message += " " + BehindReservation(first)
		}
	}
	return o
}

// mayPreempt reports whether a job would have room, at best, without the gangs that its priority or
// its owner's guarantee lets it evict.
func (f *Forecast) mayPreempt(j *Job, r *gang.Reason) bool {
	if j.gang.NeverPreempts {
		return false
	}
	lower := func(g *v1alpha1.RunningGang) bool { return j.unknownClass || g.Priority < j.gang.Priority }
	if r.Cause == gang.OverQuota {
		return r.Quota.Kind != quota.Hours && slices.ContainsFunc(f.charged(j), lower)
	}
	today, _ := f.begin(j, trial{}, new(doubts))
	ledger := today.cluster.Ledger()
	entitled, account := entitlementOf(f.snapshot, ledger, j, f.largestGPU).floor.Exists(), ledger.Account(j.owner)
	victims := f.running(func(g *v1alpha1.RunningGang) bool { return lower(g) || entitled && g.Owner != account })
	if len(victims) == 0 {
		return false
	}
	least := j.first(len(j.needed()))
	s, _ := f.begin(least, trial{atBest: true, ended: sets.New(victims...)}, new(doubts))
	return s.fit(least) != nil
}

// reservedFor names a gang whose hold would keep a job from starting even if all other gangs ended, or returns "".
func (f *Forecast) reservedFor(j *Job) string {
	if len(f.holds) == 0 {
		return ""
	}
	others := f.running(func(g *v1alpha1.RunningGang) bool { return view.GangName(&g.GangSummary) != j.Name() })
	least := j.first(len(j.needed()))
	s, _ := f.begin(least, trial{atBest: true, ended: sets.New(others...)}, new(doubts))
	if len(s.rules.holds.list) == 0 || s.fit(least) != nil {
		return ""
	}
	unhindered, _ := s.preview(least)
	if unhindered != nil {
		g := least.whole()
		unhindered, _ = place.BlameBooking(s.cluster.Begin(s.rules), place.Request{Gang: g, Patient: true}, s.cluster.StayOf(g, s.now), unhindered)
	}
	if unhindered == nil {
		return ""
	}
	return view.GangName(&s.rules.holds.inTheWayOf(unhindered).waiting.GangSummary)
}

// MayMakeRoom words Outcome.MayPreempt. A job that could evict has others moved instead if that makes room, and the
// GangQueue does not say which are movable. No move frees quota.
func MayMakeRoom(cause string) string {
	if cause == string(gang.OverQuota) {
		return "may preempt other jobs"
	}
	return "may have other jobs moved, or else preempt them"
}

// BehindReservation words Advice.ReservedFor.
func BehindReservation(first string) string {
	return "Even if every running job ended, GPUs that it needs would be reserved for gang " + first + ", which is to start first."
}
