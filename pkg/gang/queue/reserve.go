package queue

import (
	"slices"
	"time"

	"gangline.dev/gangline/pkg/gang"
	"gangline.dev/gangline/pkg/gang/cluster"
	"gangline.dev/gangline/pkg/gang/victims"
	"gangline.dev/gangline/pkg/quota"
)

const (
	// mostDoublings bounds how often a gang's reservations double in length.
	mostDoublings = 8
	// mostAhead is how many reservations of a gang's size or more may stand on its nodes before it
	// reserves only for the sake of GPUs that are idle. For a class of more gangs than this, it is one.
	mostAhead = 4
)

// reserver is the part of a turn in which a starving gang makes, keeps or gives up its reservation.
type reserver struct {
	turn    *turn
	request victims.Request
}

// reserve returns the reservation that the gang should have now, or nil.
func (r reserver) reserve() *gang.Hold {
	t, e := r.turn, r.turn.entry
	if t.timer.Now.Before(e.wait.RestsUntil) {
		t.timer.Set(e.wait.RestsUntil)
		return nil
	}
	limit, worthwhile := r.awaitedLimit()
	if !worthwhile {
		r.setDeferred(nil)
		return nil
	}
	if !e.holds(gang.Reservation) && !t.queue.teamTurns.narrow(t) {
		r.setDeferred(nil)
		return nil
	}
	if e.asked == 0 {
		t.queue.holds.asked++
		e.asked = t.queue.holds.asked
	}
	// The other rights to pass a hold are good only for starting now.
	t.txn.Rights.Passes = t.rights.reservesOver
	var h *gang.Hold
	if e.holds(gang.Reservation) {
		h = r.renewed(limit)
	} else {
		h = r.first(limit)
	}
	h = r.clearOfBookings(h)
	if h == nil {
		t.noteShutOut()
	}
	if h == nil || r.deferIfDistant(h) || r.lapseIfStalled(h) {
		return nil
	}
	return h
}

// awaitedLimit returns the kind of limit that the gang is over, if any, and whether reserving could help it.
func (r reserver) awaitedLimit() (limit quota.Kind, worthwhile bool) {
	e := r.turn.entry
	refusal, over := r.request.Failure.OverQuota()
	switch {
	case !over:
		keepsPlaces := e.holds(gang.Reservation) && e.hold.Quota == ""
		if !keepsPlaces && r.request.Failure.OverModelLimit(r.turn.txn) {
			return quota.Model, true
		}
		return "", true
	case refusal.Never || refusal.Kind == quota.Hours:
		return refusal.Kind, false
	}
	// An owner's gangs are tried oldest first, so this one will see freed quota before it could be passed.
	nothingIdle := refusal.Kind == quota.PerUser && refusal.Used-refusal.Reserved >= refusal.Limit
	return refusal.Kind, e.hold != nil || !nothingIdle
}

// renewed returns the reservation that stands, or one that takes its place.
func (r reserver) renewed(limit quota.Kind) *gang.Hold {
	q, held := r.turn.queue, r.turn.entry.hold
	if held.Quota == limit && r.request.Renew(held) {
		hasTime := r.turn.entry.class.owed.search == refreshSearch || q.agenda.spare.left(r.turn.timer.Now)
		if limit != "" || !hasTime || !q.searches.plentiful() || !r.request.HasRoomBeside(held) {
			return held
		}
		q.searches.left--
		r.turn.lookedAround = true
		return r.request.Nearer(held)
	}
	if !r.takeSearch() {
		return held
	}
	return r.search(limit)
}

// first returns a reservation for a gang that has none.
func (r reserver) first(limit quota.Kind) *gang.Hold {
	t, q := r.turn, r.turn.queue
	last := t.entry.class.fruitless
	roomWasGivenUp := last.holdsEnded != q.holds.ended && q.searches.plentiful()
	if t.timer.Now.Before(last.until) && !roomWasGivenUp {
		if last.openings != q.cluster.Changes.Openings {
			t.timer.Set(last.until)
		}
		if d := t.entry.deferred; d != nil {
			t.timer.Set(d.From)
		}
		return nil
	}
	// Until something opens, the search would end as it did. A queue that nothing happens to thus comes to rest.
	if !last.until.IsZero() && last.openings == q.cluster.Changes.Openings && t.entry.deferred == nil && len(q.holds.stalled) == 0 {
		return nil
	}
	crowded := r.crowded()
	if crowded && (limit != "" || !r.anyIdle()) {
		r.setDeferred(nil)
		return nil
	}
	further := &t.entry.class.further
	if crowded && further.skip() || !r.takeSearch() {
		return nil
	}
	h := r.search(limit)
	if t.txn.Meter.Stopped() {
		return nil
	}
	if crowded && (h == nil || !r.keepsIdle(h)) {
		further.failed()
		r.setDeferred(nil)
		return nil
	}
	*further = backoff{}
	return h
}

// crowded reports whether enough is reserved already, for gangs that are no smaller. Were a backlog to
// reserve all that is in use, its owners would get all of it, whatever their shares.
func (r reserver) crowded() bool {
	t := r.turn
	if refusal, over := r.request.Failure.OverQuota(); over {
		return refusal.Reserved >= refusal.Ask
	}
	ahead, lead := 0, r.request.Failure.Needs().Lead()
	for h, other := range t.queue.holds.of {
		if h.Kind != gang.Reservation || h.Quota != "" || other.gpus < t.entry.gpus || t.rights.outranks(h) {
			continue
		}
		if lead.Eligible(t.txn, t.queue.cluster.Nodes.Get(h.Places[0].Node)) {
			ahead++
		}
		if ahead == mostAhead || ahead > 0 && len(t.entry.class.entries) > mostAhead {
			return true
		}
	}
	return false
}

// anyIdle reports whether a node that the gang could use has a free GPU that it may reserve.
func (r reserver) anyIdle() bool {
	txn, lead := r.turn.txn, r.request.Failure.Needs().Lead()
	return slices.ContainsFunc(txn.Nodes, func(n *cluster.Node) bool {
		return !n.Full() && txn.Stock(n).Count > 0 && lead.Eligible(txn, n)
	})
}

// keepsIdle reports whether a new reservation has a GPU that is free.
func (r reserver) keepsIdle(h *gang.Hold) bool {
	return slices.ContainsFunc(h.Places, func(p gang.Place) bool {
		n := r.turn.queue.cluster.Nodes.Get(p.Node)
		stock := r.turn.txn.Stock(n)
		return stock.Count > 0 && (n.Wiring == nil || stock.Free&n.SetOf(p.UUIDs) != 0)
	})
}

// takeSearch uses up a search. If none is left, it asks for a refresh, which brings more.
func (r reserver) takeSearch() bool {
	q := r.turn.queue
	if q.searches.left == 0 {
		q.cluster.Changes.All++
		return false
	}
	q.searches.left--
	return true
}

func (r reserver) search(limit quota.Kind) *gang.Hold {
	h := r.request.Reserve()
	if r.turn.txn.Meter.Stopped() {
		return nil
	}
	r.noteWhetherFutile(h)
	if h == nil {
		// A search that gave up has a rest of its own.
		if !r.turn.txn.Meter.Cut() {
			r.pause(time.Time{})
		}
		r.setDeferred(nil)
		return nil
	}
	h.Quota = limit
	return h
}

// pause puts off the next search of the gang's class, but not beyond latest, unless that is zero.
func (r reserver) pause(latest time.Time) {
	t, q := r.turn, r.turn.queue
	t.entry.class.fruitless = fruitless{gang.Earlier(t.timer.Now.Add(q.searches.pause), latest), q.cluster.Changes.Openings, q.holds.ended}
}

// lasts returns how long the gang's reservation may keep anything idle, or 0 for ever.
func (r reserver) lasts() time.Duration {
	return r.turn.queue.settings.ReserveFor << min(r.turn.entry.wait.Lapses, mostDoublings)
}

// deferIfDistant puts a reservation off until the gangs in its way are near their stated ends, and
// reports whether it did.
func (r reserver) deferIfDistant(h *gang.Hold) bool {
	t, e := r.turn, r.turn.entry
	isDistant := func() bool { return r.lasts() > 0 && h.LastStatedEnd.Sub(t.timer.Now) > r.lasts() }
	if isDistant() && !e.deferredUntil.IsZero() && !t.timer.Now.Before(e.deferredUntil) {
		// Gangs that started meanwhile have put its start off. That counts as a lapse, so in the end
		// it begins early enough to outlast them.
		e.wait.Lapses, e.deferredUntil = e.wait.Lapses+1, time.Time{}
	}
	if !isDistant() {
		e.deferredUntil = time.Time{}
		r.setDeferred(nil)
		return false
	}
	deferred := t.queue.holds.summary(h)
	deferred.From = h.LastStatedEnd.Add(-r.lasts())
	e.deferredUntil = gang.Earlier(e.deferredUntil, deferred.From)
	r.setDeferred(deferred)
	r.pause(deferred.From)
	t.timer.Set(deferred.From)
	return true
}

func (r reserver) setDeferred(deferred *gang.HoldSummary) {
	if e := r.turn.entry; e.deferred != deferred {
		e.deferred = deferred
		r.turn.queue.unexplained.add(e)
	}
}

// lapseIfStalled gives up a reservation whose start is not known if nothing in its way has ended for
// too long, and reports whether it did.
func (r reserver) lapseIfStalled(h *gang.Hold) bool {
	t, e, now, lasts := r.turn, r.turn.entry, r.turn.timer.Now, r.lasts()
	if r.noteProgress(h) && lasts > 0 {
		e.lapsesAt = now.Add(lasts)
	}
	h.End = e.lapsesAt
	switch {
	case !h.Start.IsZero() || h.End.IsZero():
		t.timer.Set(h.Start)
	case now.Before(h.End):
		t.timer.Set(h.End)
	default:
		// The gangs in its way may never end, so it lapses, and others use the GPUs for as long as it
		// lasted. The next one lasts twice as long, so in the end one outlasts any gang that does end.
		e.wait.Lapses, e.wait.RestsUntil, e.asked = e.wait.Lapses+1, now.Add(lasts), 0
		t.queue.holds.noteLapse(h, now, e.wait.RestsUntil)
		t.timer.Set(e.wait.RestsUntil)
		return true
	}
	return false
}

// noteProgress reports whether the reservation is new, or an occupant has left its way that was there
// all along. Those that came later do not count: gangs that may pass it could come and go for ever.
func (r reserver) noteProgress(h *gang.Hold) bool {
	e, roster := r.turn.entry, &r.turn.queue.cluster.Roster
	if !e.holds(gang.Reservation) {
		e.inTheWay = nil
	}
	had := len(e.inTheWay)
	isGone := func(id string) bool { return roster.Get(id) == nil }
	e.inTheWay = slices.DeleteFunc(e.inTheWay, isGone)
	if h != e.hold {
		awaited := make(map[string]bool, len(h.Awaited))
		for _, id := range h.Awaited {
			awaited[id] = true
		}
		e.inTheWay = slices.DeleteFunc(e.inTheWay, func(id string) bool { return !awaited[id] })
	}
	if len(e.inTheWay) > 0 {
		return len(e.inTheWay) < had
	}
	e.inTheWay = slices.DeleteFunc(slices.Clone(h.Awaited), isGone)
	return had > 0 || h != e.hold
}
