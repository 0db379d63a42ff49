package queue

import (
	"slices"

	"gangline.dev/gangline/pkg/gang"
	"gangline.dev/gangline/pkg/gang/cluster"
)

// holds keeps the holds of the waiting gangs and those in the cluster in step.
type holds struct {
	cluster *cluster.Cluster
	// reserver is the one gang that has a reservation, if any.
	reserver *entry
}

// replace gives an entry the hold that its turn came to, or none. Its own was out of the cluster for
// the turn. A new reservation takes the place of another gang's.
func (hs *holds) replace(e *entry, next *gang.Hold) {
	switch {
	case next == nil:
		hs.drop(e)
		return
	case next.Kind == gang.Reservation:
		if hs.reserver != nil && hs.reserver != e {
			hs.drop(hs.reserver)
		}
		hs.reserver = e
	case hs.reserver == e:
		hs.reserver = nil
	}
	e.hold = next
	hs.cluster.AddHold(next)
}

func (hs *holds) drop(e *entry) {
	if e.hold == nil {
		return
	}
	hs.cluster.RemoveHold(e.hold)
	hs.cluster.Changes.Open()
	e.hold = nil
	if hs.reserver == e {
		hs.reserver = nil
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
	members := map[gang.Kind][]*gang.Member{}
	for _, m := range g.Waiting() {
		members[m.Kind()] = append(members[m.Kind()], m)
	}
	for i, p := range h.Places {
		alike := members[p.Member.Kind()]
		if len(alike) == 0 {
			hs.drop(e)
			return
		}
		h.Places[i].Member, members[p.Member.Kind()] = alike[0], alike[1:]
	}
	h.Name, h.Priority = g.Name, g.Priority
}

// awaitAlso lets the reservation wait for the members of a plan that backfills it.
func (hs *holds) awaitAlso(plan *gang.Plan) {
	h := hs.reserver.hold
	for _, a := range plan.Assignments {
		if len(hs.cluster.Nodes.Get(a.Node).Holds()) > 0 {
			h.Awaited = append(h.Awaited, a.Member.ID)
		}
	}
}

func (hs *holds) summary(h *gang.Hold) *gang.HoldSummary {
	s := &gang.HoldSummary{Gang: h.Name, Awaited: len(hs.cluster.Roster.Find(h.Awaited)), Start: h.Start, Evicted: h.Kind == gang.Eviction}
	for _, p := range h.Places {
		s.Nodes = append(s.Nodes, p.Node)
	}
	slices.Sort(s.Nodes)
	s.Nodes = slices.Compact(s.Nodes)
	return s
}
