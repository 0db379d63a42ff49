package queue

import (
	"cmp"
	"slices"
	"time"

	"gangline.dev/gangline/pkg/gang"
	"gangline.dev/gangline/pkg/quota"
)

// rights says which holds of other gangs bind a gang during one turn.
type rights struct {
	queue *Queue
	entry *entry
	now   time.Time
	// runtime is the gang's, or one that it is tried with.
	runtime time.Duration
	// floor is the nearest that its owner would still be within with it, if any.
	floor quota.Floor
	// guest is true while it is tried as a guest. Welcome has the answers of welcomeAt so far.
	guest   bool
	welcome map[*gang.Hold]bool
}

func newRights(q *Queue, e *entry, now time.Time) rights {
	return rights{queue: q, entry: e, now: now, runtime: e.gang.Runtime}
}

// passes reports whether the gang may start in the places of another gang's hold.
func (r *rights) passes(h *gang.Hold) bool {
	return h.Kind == gang.Reservation && (r.entry.gang.Resuming || r.entitledTo(h) || r.backfills(h)) || r.outranks(h) ||
		r.guest && r.welcomeAt(h)
}

// entitledTo reports whether the gang's floor lets it have the places of a hold. A team's floor is no
// right against the team's own people.
func (r *rights) entitledTo(h *gang.Hold) bool {
	return r.floor.Account != "" || r.floor.HoldsAgainst(ownerOf(h))
}

func ownerOf(h *gang.Hold) quota.User { return h.Places[0].Member.Owner }

// backfills reports whether the gang will have ended before a reservation is needed.
func (r *rights) backfills(h *gang.Hold) bool {
	return h.Kind == gang.Reservation && r.runtime > 0 && !r.now.Add(r.runtime).After(h.Start)
}

// outranks reports whether the gang may take what another's hold keeps, even for a reservation of its
// own. No two gangs outrank each other, so nothing is taken back and forth.
func (r *rights) outranks(h *gang.Hold) bool {
	g := r.entry.gang
	switch {
	case r.entry.class.key.stage == growing || g.Priority < h.Priority || h.Moved:
		return false
	case h.Kind == gang.Eviction:
		// A gang that never evicts must not have others evict for it. And a gang without a floor against the holder
		// would lose the room of a floor again, to that holder or to the borrower that it was taken from.
		return g.Priority > h.Priority && !g.NeverPreempts && (r.entitledTo(h) || !r.queue.holds.of[h].forFloor)
	case g.Priority > h.Priority:
		return true
	case r.entry.asked == 0 && !g.Resuming:
		return false
	}
	return r.precedes(r.queue.holds.of[h])
}

// reservesOver reports whether the gang may reserve what another's hold keeps. A reservation would not keep the
// borrower out of the room of a floor, so it leaves that alone.
func (r *rights) reservesOver(h *gang.Hold) bool {
	return r.outranks(h) && (h.Kind != gang.Eviction || !r.queue.holds.of[h].forFloor)
}

// floorAtStake reports whether the gang's owner would be below a floor without the room of its eviction.
// That floor protects the room as it will protect the gang. Its victims' GPUs do not count toward it.
func (r *rights) floorAtStake(room *gang.Hold) bool {
	c := r.queue.cluster
	floors := c.Ledger().Floors(r.entry.gang.Owner())
	if len(floors) == 0 {
		return false
	}
	var lost []quota.Charge
	for _, o := range c.Roster.Find(slices.Compact(slices.Sorted(slices.Values(room.Awaited)))) {
		lost = append(lost, o.Charge())
	}
	for i, f := range floors {
		for _, charge := range lost {
			if f.Counts(charge.User) {
				floors[i].Used -= charge.Resources[quota.GPU]
			}
		}
	}
	return floors.Holding(1).Exists()
}

// precedes reports whether the gang outranks a reservation of its own priority. It must have asked
// first. Otherwise a large gang could be kept from reserving for ever, by smaller reservations of
// which some always stand.
func (r *rights) precedes(other *entry) bool {
	e := r.entry
	switch {
	case e.gang.Resuming != other.gang.Resuming:
		return e.gang.Resuming
	case e.asked == 0 || e.asked > other.asked:
		return false
	case e.hold == nil && !e.outOfTurn && e.class.rank.share.CompareTeams(other.class.rank.share) > 0:
		return false
	case e.hold != nil || e.gpus > other.gpus:
		return true
	}
	return cmp.Or(e.class.rank.share.Compare(other.class.rank.share), byAge(e, other)) < 0
}

// outlook returns what the holds of other gangs mean for the gang's quota.
func (r *rights) outlook() (o quota.Outlook) {
	c, owner := r.queue.cluster, r.entry.gang.Owner()
	if len(r.queue.holds.of) == 0 || !c.Ledger().Limited(owner) {
		return o
	}
	for h, other := range r.queue.holds.of {
		switch {
		case other == r.entry || !c.Ledger().Compete(owner, ownerOf(h)):
		case h.Kind == gang.Eviction:
			if r.outranks(h) {
				o.Released = append(o.Released, c.ChargesOf(h)...)
			}
		case r.passesQuota(h):
		default:
			other.reserveIn(&o)
		}
	}
	return o
}

// passesQuota reports whether the gang may use the quota that a reservation keeps.
func (r *rights) passesQuota(h *gang.Hold) bool {
	g := r.entry.gang
	if r.entry.holds(gang.Eviction) && g.Priority >= h.Priority || r.entry.moved() {
		// Its victims, or its own old pods, are leaving already.
		return true
	}
	// A guarantee is against other users, and lets nobody's small gangs starve their own large one.
	return g.Resuming || r.floor.HoldsAgainst(ownerOf(h)) || r.backfills(h) || r.outranks(h)
}
