package victims

import (
	"iter"
	"maps"
	"slices"
	"strings"
	"time"

	"gangline.dev/gangline/pkg/gang"
	"gangline.dev/gangline/pkg/gang/cluster"
)

// Reserve returns a reservation of the places that will come free soonest, or nil if no waiting
// would help. Held is the gang's reservation so far, whose Start it brings up to date. That one stays
// unless another is surely nearer: a reservation that moved about would never see its nodes empty.
func (r Request) Reserve(held *gang.Hold) *gang.Hold {
	if held != nil {
		stuck := r.Stuck(held)
		if len(stuck) > 0 || !r.StillGood(held) {
			held = nil
		}
	}
	var heldLoss loss
	if held != nil {
		awaited := map[string][]*cluster.Occupant{}
		for _, o := range r.Txn.Cluster.Roster.Find(held.Awaited) {
			awaited[o.Member.Gang] = append(awaited[o.Member.Gang], o)
		}
		heldLoss = lossOf(r.departures(maps.All(awaited)))
		held.Start = startAfter(heldLoss)
		if !r.hasRoomBeside(held) {
			return held
		}
	} else if r.Failure.Hopeless(r.Txn) || r.Failure.OverModelLimit(r.Txn) {
		return nil
	}
	room := r.soonest()
	if room == nil || held != nil && !nearer(lossOf(room.candidates), heldLoss) {
		return held
	}
	h := room.Hold(r.Txn, gang.Reservation)
	h.Start = startAfter(lossOf(room.candidates))
	return h
}

// soonest waits for the gangs whose ends are known, in the order of those. If that is not enough, it
// waits for as few of the others as it can.
func (r Request) soonest() *Room {
	defer r.Txn.RollBack(r.Txn.Mark())
	r.Failure.Needs().Vacate(r.Txn)
	order := r.departures(r.Txn.Cluster.Roster.Gangs())
	if known := slices.IndexFunc(order, func(c *candidate) bool { return c.loss.major > 0 }); known >= 0 {
		others := nodeByNode(nodeCosts(r.Txn, r.Failure.Needs().Lead(), order), false)
		order = append(order[:known], slices.DeleteFunc(others, func(c *candidate) bool { return c.position < known })...)
	}
	room := clearing{r.Txn, r.Gang, true}.along(order)
	if room == nil && r.Gang.NVLink == gang.Preferred {
		// No waiting gives it links for all its members at once, so it will settle for less.
		room = clearing{r.Txn, r.Gang, false}.along(order)
	}
	return room
}

// departures returns other gangs as candidates, soonest first. The major loss counts those whose end
// is not known. Of those the youngest come first: most jobs are short, and one that has run for long
// will run for longer.
func (r Request) departures(gangs iter.Seq2[string, []*cluster.Occupant]) (all []*candidate) {
	now := r.Timer.Now
	add := func(started, ends time.Time, occupants ...*cluster.Occupant) {
		c := new(newCandidate(occupants...))
		c.loss = loss{ends: ends}
		if !now.Before(ends) {
			c.loss = loss{major: 1, minor: now.Sub(started).Hours()}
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
				add(time.Time{}, time.Time{}, o)
			}
		} else if key != r.Gang.Key && len(staying) > 0 {
			terms, _ := r.Txn.Cluster.Terms.Of(key)
			add(terms.Started, terms.Ends, staying...)
		}
	}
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

func startAfter(l loss) time.Time {
	if l.major > 0 {
		return time.Time{}
	}
	return l.ends
}

// nearer reports whether a wait is for fewer unknown ends than another, or else for an earlier time.
func nearer(a, b loss) bool {
	return loss{major: a.major, ends: a.ends}.compare(loss{major: b.major, ends: b.ends}) < 0
}

// hasRoomBeside reports whether a leading member would fit now on a node that a hold does not have.
func (r Request) hasRoomBeside(h *gang.Hold) bool {
	ours, lead := map[string]bool{}, r.Failure.Needs().Lead()
	for _, p := range h.Places {
		ours[p.Node] = true
	}
	return slices.ContainsFunc(r.Txn.Nodes, func(n *cluster.Node) bool {
		return lead.Room(r.Txn, n) > 0 && !ours[n.Name] && lead.Eligible(r.Txn, n)
	})
}
