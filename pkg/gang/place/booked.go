package place

import (
	"slices"

	"gangline.dev/gangline/pkg/gang"
	"gangline.dev/gangline/pkg/gang/cluster"
)

// inOwnBookings returns a plan on the places that are booked for the gang's owner, or nil. Nobody else may
// use those, so they come first. A gang that has places already stays near them instead.
func inOwnBookings(txn *cluster.Txn, r Request) *gang.Plan {
	if txn.Rights.Stay == nil || len(txn.Cluster.Roster.Of(r.Gang.Key)) > 0 {
		return nil
	}
	undo := txn.KeepToOwnBookings()
	if undo == nil {
		return nil
	}
	defer undo()
	plan, last := choose(txn, r)
	if plan == nil {
		return nil
	}
	return heedWishes(txn, last.needs, plan)
}

// BlameBooking takes a plan that heeds no booking. It returns one that goes round those which bar a stay,
// or else the reason that names one of them. The transaction must heed no hold.
func BlameBooking(txn *cluster.Txn, r Request, stay *cluster.Stay, unhindered *gang.Plan) (*gang.Plan, *gang.Reason) {
	booking := stay.InTheWayOf(txn.Cluster, unhindered)
	if booking == nil {
		return unhindered, nil
	}
	txn.Rights.Stay = stay
	defer func() { txn.Rights.Stay = nil }()
	plan, failure := Place(txn, r)
	if plan != nil {
		return plan, nil
	}
	return nil, &gang.Reason{Cause: gang.Booked, Demand: failure.needs.Demands(), Booking: booking, Runtime: r.Gang.Runtime}
}

// AlsoBooked returns a booking that keeps a gang off a node which it could otherwise use, or nil. It is for a
// gang that has no room now even on the booked GPUs, which the figures of its reason count.
func AlsoBooked(txn *cluster.Txn, g *gang.Gang, stay *cluster.Stay, cause gang.Cause) *gang.Booking {
	lacksRoom := []gang.Cause{gang.TooFewGPUs, gang.Fragmented, gang.Refused, gang.NoLinkedSet, gang.NoDomain, gang.NotApart, gang.TooFewSegments, gang.NotTogether, gang.NoShare}
	if stay == nil || !slices.Contains(lacksRoom, cause) {
		return nil
	}
	lead := NeedsOf(txn, g).Lead()
	txn.Meter.Spend(len(txn.Nodes), cluster.Glance)
	for _, n := range txn.Nodes {
		if b := stay.Barring(n, n.Usable()); b != nil && lead.Eligible(txn, n) {
			return b
		}
	}
	return nil
}
