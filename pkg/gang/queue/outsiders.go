package queue

import (
	"gangline.dev/gangline/pkg/gang"
	"gangline.dev/gangline/pkg/quota"
)

// Outlook returns what the reservations of waiting gangs mean for the quota of an owner's pod that is
// not in the queue. Such a pod passes none of them.
func (q *Queue) Outlook(owner quota.User) (o quota.Outlook) {
	for h, e := range q.holds.of {
		if h.Kind == gang.Reservation && q.cluster.Ledger().Compete(owner, ownerOf(h)) {
			e.reserveIn(&o)
		}
	}
	return o
}

// reserveIn adds the quota that an entry's reservation keeps to an outlook.
func (e *entry) reserveIn(o *quota.Outlook) {
	if e.hold.Quota == "" || e.hold.Quota == quota.Total {
		o.Reserved = append(o.Reserved, e.reserved...)
	} else {
		o.ReservedFromOwner = append(o.ReservedFromOwner, e.reserved...)
	}
}
