package victims

import (
	"cmp"
	"iter"
	"maps"
	"slices"
	"strings"
	"time"

	"gangline.dev/gangline/pkg/gang"
	"gangline.dev/gangline/pkg/gang/cluster"
)

// leastGuess is how long a gang that has not stated its end is expected to run on at least. One that
// has run for longer is expected to run for as long again.
const leastGuess = time.Hour

// Renew reports whether the gang's reservation still stands, and if so brings its times up to date.
func (r Request) Renew(held *gang.Hold) bool {
	if len(r.Stuck(held)) > 0 || !r.StillGood(held) {
		return false
	}
	setTimes(held, r.waitFor(held))
	return true
}

// Reserve returns a reservation of the places that will come free soonest, or nil if no waiting
// would help.
func (r Request) Reserve() *gang.Hold {
	if r.Failure.Hopeless(r.Txn) {
		return nil
	}
	return r.reservation(r.soonest())
}

// Nearer returns a reservation that is surely nearer than the one that stands, or else that one. A
// reservation that moved about would never see its nodes empty.
func (r Request) Nearer(held *gang.Hold) *gang.Hold {
	if room := r.soonest(); room != nil && nearer(lossOf(room.candidates), r.waitFor(held)) {
		return r.reservation(room)
	}
	return held
}

func (r Request) reservation(room *Room) *gang.Hold {
	if room == nil {
		return nil
	}
	h := room.Hold(r.Txn, gang.Reservation)
	setTimes(h, lossOf(room.candidates))
	return h
}

// waitFor returns the loss of waiting for the occupants that are still in a hold's way.
func (r Request) waitFor(h *gang.Hold) loss {
	awaited := map[string][]*cluster.Occupant{}
	for _, o := range r.Txn.Cluster.Roster.Find(h.Awaited) {
		awaited[o.Member.Gang] = append(awaited[o.Member.Gang], o)
	}
	return lossOf(r.departures(maps.All(awaited)))
}

// soonest returns the room that is expected to come free first, or nil.
func (r Request) soonest() *Room {
	defer r.Txn.RollBack(r.Txn.Mark())
	r.Failure.Needs().Vacate(r.Txn)
	all := r.withoutStalled(r.departures(r.Txn.Cluster.Roster.Gangs()))
	room := r.soonestOf(r.clearing(!r.Settles), all)
	if room == nil && r.Gang.NVLink == gang.Preferred && !r.Settles {
		// No waiting gives it links for all its members at once, so it will settle for less.
		room = r.soonestOf(r.clearing(false), all)
	}
	if r.Txn.Meter.Stopped() {
		return nil
	}
	return room
}

// withoutStalled drops the candidates that are stalled, and sets the timer to when one no longer is.
func (r Request) withoutStalled(all []*candidate) []*candidate {
	if len(r.Stalled) == 0 {
		return all
	}
	var rest []*candidate
	for _, c := range all {
		var until time.Time
		for _, o := range c.occupants {
			until = gang.Earlier(until, r.Stalled[o.Member.ID])
		}
		if c.loss.major > 0 && !c.occupants[0].Leaving && r.Timer.Now.Before(until) {
			r.Timer.Set(until)
		} else {
			rest = append(rest, c)
		}
	}
	return rest
}

// soonestOf waits for the gangs whose ends are known, in the order of those. If that is not enough, it
// waits for as few of the others as it can. It never waits for a gang that is far from its end while
// others would do.
func (r Request) soonestOf(cl clearing, all []*candidate) *Room {
	order := r.withoutDistant(cl, all)
	isKnown := func(c *candidate) bool { return c.loss.major == 0 }
	if known := slices.IndexFunc(order, func(c *candidate) bool { return !isKnown(c) }); known >= 0 {
		others := nodeByNode(nodeCosts(r.Txn, r.Failure.Needs().Lead(), order), false)
		order = append(order[:known], slices.DeleteFunc(others, isKnown)...)
	}
	return cl.along(r.likelyFirst(order))
}

// withoutDistant finds the shortest wait after which the gang is expected to fit, and returns the
// candidates that are expected to go within twice that. Guesses are too rough to be followed more closely.
func (r Request) withoutDistant(cl clearing, all []*candidate) []*candidate {
	shortest := leastGuess
	isDistant := func(c *candidate) bool { return c.wait/2 > shortest }
	if cl.txn.Meter.Skip() {
		return slices.Clone(all)
	}
	if slices.ContainsFunc(all, isDistant) {
		sooner := func(a, b *candidate) int { return cmp.Compare(a.wait, b.wait) }
		byWait := r.likelyFirst(slices.SortedStableFunc(slices.Values(all), sooner))
		depth, plan, _ := cl.fewestOf(byWait)
		cl.set(false, byWait...)
		if plan == nil {
			return nil
		}
		shortest = max(shortest, slices.MaxFunc(byWait[:depth], sooner).wait)
	}
	return slices.DeleteFunc(slices.Clone(all), isDistant)
}

// departures returns other gangs as candidates, soonest first. The major loss counts those whose end
// is not known. Of those the youngest come first: most jobs are short, and one that has run for long
// will run for longer.
func (r Request) departures(gangs iter.Seq2[string, []*cluster.Occupant]) (all []*candidate) {
	now := r.Timer.Now
	add := func(started, ends time.Time, occupants ...*cluster.Occupant) {
		c := new(newCandidate(occupants...))
		c.loss, c.wait = loss{ends: ends}, ends.Sub(now)
		if !now.Before(ends) {
			age := now.Sub(started)
			c.loss, c.wait = loss{major: 1, minor: age.Hours()}, max(age, leastGuess)
		}
		all = append(all, c)
	}
	for key, occupants := range gangs {
		staying, leaving := r.split(occupants)
		for _, o := range leaving {
			add(now, o.Until, o)
		}
		if key == "" {
			// Each pod of another scheduler ends by itself.
			for _, o := range staying {
				add(cmp.Or(o.Terms, &gang.Terms{}).Started, time.Time{}, o)
			}
		} else if key != r.Gang.Key && len(staying) > 0 {
			terms, _ := r.Txn.Cluster.Terms.Of(key)
			if slices.Contains(terms.Hosts, r.Gang.UID) {
				// A guest goes when it is told to.
				all = append(all, new(newCandidate(staying...)))
			} else {
				add(terms.Started, terms.Ends, staying...)
			}
		}
	}
	r.Txn.Meter.Spend(2*len(all), cluster.Weighing)
	slices.SortFunc(all, func(a, b *candidate) int {
		if c := a.loss.compare(b.loss); c != 0 {
			return c
		}
		return strings.Compare(a.id, b.id)
	})
	for i, c := range all {
		c.position = i
	}
	return all
}

func setTimes(h *gang.Hold, wait loss) {
	h.Start, h.LastStatedEnd = wait.ends, wait.ends
	if wait.major > 0 {
		h.Start = time.Time{}
	}
}

// nearer reports whether a wait is for fewer unknown ends than another, or else for an earlier time.
func nearer(a, b loss) bool {
	return loss{major: a.major, ends: a.ends}.compare(loss{major: b.major, ends: b.ends}) < 0
}

// HasRoomBeside reports whether a leading member would fit now on a node that a hold does not have.
func (r Request) HasRoomBeside(h *gang.Hold) bool {
	ours, lead := map[string]bool{}, r.Failure.Needs().Lead()
	for _, p := range h.Places {
		ours[p.Node] = true
	}
	return slices.ContainsFunc(r.Txn.Nodes, func(n *cluster.Node) bool {
		return lead.Room(r.Txn, n) > 0 && !ours[n.Name] && lead.Eligible(r.Txn, n)
	})
}
