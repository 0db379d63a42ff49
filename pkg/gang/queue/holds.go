package queue

import (
	"maps"
	"slices"
	"time"

	"gangline.dev/gangline/pkg/gang"
	"gangline.dev/gangline/pkg/gang/cluster"
	"gangline.dev/gangline/pkg/quota"
)

// holds keeps the holds of the waiting gangs and those in the cluster in step.
type holds struct {
	cluster *cluster.Cluster
	// of has the gang of each hold.
	of map[*gang.Hold]*entry
	// asked counts the gangs that have asked for a reservation, and ended the holds that were given up.
	asked, ended uint64
	// stalled has the occupants behind which a reservation has lapsed, each with the end of its rest.
	stalled map[string]time.Time
}

// replace gives an entry the hold that its turn came to, or none. Its own was out of the cluster for the turn.
func (hs *holds) replace(e *entry, next *gang.Hold, evicts bool) {
	if next == nil {
		hs.drop(e)
		return
	}
	if next != e.hold {
		// The old hold's room is free for others, and a gang whose room was taken must look for another.
		// An eviction without victims is not rationed, so after that the next refresh must do, or a round might never end.
		opens := evicts || next.Kind == gang.Reservation
		if e.hold != nil {
			hs.note(e.hold, opens)
		}
		hs.note(next, opens && hs.sharesNode(next))
	}
	delete(hs.of, e.hold)
	e.hold, e.reserved, hs.of[next] = next, nil, e
	if next.Kind == gang.Reservation {
		e.reserved = hs.chargesOf(next)
	}
	hs.cluster.AddHold(next)
}

// note lists a change on each node of a hold.
func (hs *holds) note(h *gang.Hold, opens bool) {
	for _, p := range h.Places {
		change := cluster.Change{Owner: p.Member.Owner, Opens: opens}
		if h.Quota == "" {
			change.Node = p.Node
		}
		hs.cluster.Changes.Note(change)
	}
}

// sharesNode reports whether a new hold is on a node with one that it has left no room for.
func (hs *holds) sharesNode(h *gang.Hold) bool {
	return h.Quota == "" && slices.ContainsFunc(h.Places, func(p gang.Place) bool {
		return slices.ContainsFunc(hs.cluster.Nodes.Get(p.Node).Holds(), func(other *gang.Hold) bool { return !h.Follows[other.Gang] })
	})
}

// chargesOf adds up what a reservation's members will be charged, by owner and GPU model.
func (hs *holds) chargesOf(h *gang.Hold) (sums []quota.Charge) {
	for _, p := range h.Places {
		n := hs.cluster.Nodes.Get(p.Node)
		// A member that replaces a placeholder is paid for by its kept place.
		if n == nil || p.Member.Replaces != "" {
			continue
		}
		c := n.Charge(p.Member, n.SetOf(p.UUIDs))
		at := slices.IndexFunc(sums, func(sum quota.Charge) bool { return sum.User.Name == c.User.Name && sum.Model == c.Model })
		if at < 0 {
			at, sums = len(sums), append(sums, quota.Charge{User: c.User, Resources: quota.Resources{}, Model: c.Model})
		}
		sums[at].Resources.Add(c.Resources, 1)
	}
	return sums
}

func (hs *holds) drop(e *entry) {
	if e.hold == nil {
		return
	}
	hs.release(e.hold)
	e.hold, e.reserved = nil, nil
}

func (hs *holds) release(h *gang.Hold) {
	hs.cluster.RemoveHold(h)
	hs.note(h, true)
	delete(hs.of, h)
	hs.ended++
}

// noteLapse has all gangs share the rest after a reservation, as far as they would wait for the same
// occupants. Two gangs behind a job that never ends could otherwise keep GPUs idle in turns for ever.
func (hs *holds) noteLapse(h *gang.Hold, now, restsUntil time.Time) {
	maps.DeleteFunc(hs.stalled, func(_ string, until time.Time) bool { return !now.Before(until) })
	for _, o := range hs.cluster.Roster.Find(h.Awaited) {
		if id := o.Member.ID; restsUntil.After(hs.stalled[id]) {
			hs.stalled[id] = restsUntil
		}
	}
}

// passOn gives the places of an entry's hold to the members of a newer state of its gang, or drops
// the hold if they do not match.
func (hs *holds) passOn(e *entry) {
	h, g := e.hold, e.gang
	if h == nil {
		return
	}
	if len(h.Places) != len(slices.Concat(g.Minimum()...)) {
		hs.drop(e)
		return
	}
	if h.Moved {
		if places := placesFor(g, h.Places); places != nil {
			copy(h.Places, places)
		} else {
			hs.drop(e)
		}
		return
	}
	members := map[gang.Kind][]*gang.Member{}
	for _, m := range g.Waiting() {
		for choice := m; choice != nil; choice = choice.Next() {
			members[choice.Kind()] = append(members[choice.Kind()], choice)
		}
	}
	for i, p := range h.Places {
		alike := members[p.Member.Kind()]
		if len(alike) == 0 {
			hs.drop(e)
			return
		}
		h.Places[i].Member, members[p.Member.Kind()] = alike[0], alike[1:]
	}
	h.Name, h.UID, h.Priority = g.Name, g.UID, g.Priority
}

// awaitAlso lets some of the reservations on a plan's nodes wait for its members.
func (hs *holds) awaitAlso(plan *gang.Plan, awaits func(*gang.Hold) bool) {
	for _, a := range plan.Assignments {
		for _, h := range slices.Compact(hs.cluster.Nodes.Get(a.Node).Holds()) {
			if awaits(h) {
				h.Awaited = append(h.Awaited, a.Member.ID)
			}
		}
	}
}

func (hs *holds) summary(h *gang.Hold) *gang.HoldSummary {
	s := &gang.HoldSummary{Gang: h.Name, UID: h.UID, Awaited: len(hs.cluster.Roster.Find(h.Awaited)), Start: h.Start}
	s.Evicted, s.Moves, s.Moved = h.Kind == gang.Eviction, h.Moves, h.Moved
	if h.Quota != "" {
		return s
	}
	for _, p := range h.Places {
		s.Nodes = append(s.Nodes, p.Node)
	}
	slices.Sort(s.Nodes)
	s.Nodes = slices.Compact(s.Nodes)
	return s
}
