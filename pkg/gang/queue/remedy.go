package queue

import (
	"slices"

	"gangline.dev/gangline/pkg/gang"
	"gangline.dev/gangline/pkg/gang/cluster"
	"gangline.dev/gangline/pkg/gang/place"
)

// findRemedy returns a change with which the gang would start now, or nil. The reason only suggests what
// to try. Each change is planned under the gang's quota and the holds of other gangs.
func (t *turn) findRemedy(r *gang.Reason) *gang.Remedy {
	// The terms of a gang that runs cannot be changed.
	if len(t.queue.cluster.Roster.Of(t.entry.gang.Key)) > 0 {
		return nil
	}
	t.txn.Meter.Allow(cluster.Allowance{Effort: quickTry})
	defer func() { t.tried += t.txn.Meter.Spent() }()
	for _, remedy := range t.remediesFor(r) {
		changed := remedy.Apply(t.entry.gang, t.timer.Now)
		t.rights.runtime, t.txn.Rights.Stay = changed.Runtime, t.queue.cluster.StayOf(changed, t.timer.Now)
		t.rights.guest = changed.Movable
		t.queue.cluster.Ledger().Assume(t.rights.outlook())
		// A job that is submitted anew holds out for NVLink anew.
		if plan, _ := place.Fit(t.txn, changed, true); plan != nil {
			return &remedy
		}
	}
	return nil
}

// remediesFor lists the changes that are worth a try, the one that gives up least first.
func (t *turn) remediesFor(r *gang.Reason) (remedies []gang.Remedy) {
	g := t.entry.gang
	switch r.Cause {
	case gang.Reserved:
		if r.Hold.Evicted {
			return nil
		}
		if r.Hold.Start.After(t.timer.Now) {
			remedies = append(remedies, gang.Remedy{EndsBy: r.Hold.Start})
		}
		if !g.Movable {
			remedies = append(remedies, gang.Remedy{Movable: true})
		}
		return remedies
	case gang.Booked:
		if !r.Booking.Start.After(t.timer.Now) {
			return nil
		}
		return []gang.Remedy{{EndsBy: r.Booking.Start}}
	case gang.NoLinkedSet, gang.NeverLinked:
		remedies = append(remedies, gang.Remedy{AnyLinks: true})
		if r.Within != "" {
			remedies = append(remedies, gang.Remedy{AnyLinks: true, NoScope: true})
		}
	case gang.NoDomain, gang.NeverWithin:
		remedies = append(remedies, gang.Remedy{NoScope: true})
	case gang.TooFewSegments, gang.NeverInSegments:
		if g.NVLink != gang.Any {
			remedies = append(remedies, gang.Remedy{AnyLinks: true})
		}
		remedies = append(remedies, gang.Remedy{NoSegments: true})
	}
	// A smaller gang would lose its reservation, and whoever waits behind that could take the room.
	differs := func(m *gang.Member) bool { return !m.Alike(g.Groups[0].Waiting[0]) }
	if r.Fit > 0 && r.Fit < g.Need() && t.entry.hold == nil && len(g.Groups) == 1 && !slices.ContainsFunc(g.Groups[0].Waiting, differs) {
		remedies = append(remedies, gang.Remedy{Members: r.Fit})
	}
	return remedies
}
