package queue

import (
	"slices"

	"gangline.dev/gangline/pkg/gang"
	"gangline.dev/gangline/pkg/gang/place"
)

// mayBeGuest reports whether a gang may start on reserved places, and be stopped when they are needed. A gang that
// has running members would risk those too.
func (q *Queue) mayBeGuest(e *entry) bool {
	return e.gang.Movable && !e.holds(gang.Eviction) && q.cluster.Roster.Staying(e.gang.Key) == 0
}

// TakesGuests reports whether a hold is a reservation that waits for somebody who is neither leaving nor its guest.
func (q *Queue) TakesGuests(h *gang.Hold) bool {
	return h.Kind == gang.Reservation && slices.ContainsFunc(h.Awaited, func(id string) bool {
		o := q.cluster.Roster.Get(id)
		if o == nil || o.Leaving {
			return false
		}
		terms, _ := q.cluster.Terms.Of(o.Member.Gang)
		return !slices.Contains(terms.Hosts, h.UID)
	})
}

// welcomeAt is TakesGuests, worked out once for each hold. A try asks for every held place, and a hold may await thousands.
func (r *rights) welcomeAt(h *gang.Hold) bool {
	welcome, known := r.welcome[h]
	if !known {
		if r.welcome == nil {
			r.welcome = map[*gang.Hold]bool{}
		}
		welcome = r.queue.TakesGuests(h)
		r.welcome[h] = welcome
	}
	return welcome
}

// tryAsGuest returns a plan on reserved places for a gang that has failed on the others, or nil.
func (t *turn) tryAsGuest(request place.Request, failure *place.Failure) *gang.Plan {
	q := t.queue
	if _, overQuota := failure.OverQuota(); overQuota || len(q.holds.of) == 0 || !q.mayBeGuest(t.entry) {
		return nil
	}
	t.rights.guest = true
	plan, _ := place.Place(t.txn, request)
	t.rights.guest = false
	if plan == nil {
		return nil
	}
	q.holds.awaitAlso(plan, func(h *gang.Hold) bool {
		hosts := t.txn.Rights.Heeds(h) && t.rights.welcomeAt(h)
		if hosts && !slices.Contains(plan.Hosts, h.UID) {
			plan.Hosts = append(plan.Hosts, h.UID)
		}
		return hosts
	})
	return plan
}
