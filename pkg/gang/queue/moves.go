package queue

import (
	"cmp"
	"slices"
	"time"

	"gangline.dev/gangline/pkg/gang"
	"gangline.dev/gangline/pkg/gang/cluster"
)

// Moves keeps the new places of the gangs that are being moved, until those are in line again.
type Moves struct {
	holds *holds
	// byGang goes by the key that a gang had when it was stopped.
	byGang map[string]*gang.Hold
}

// Hold keeps the places of a Victim's To until their End. The queue does that for the moves that it makes, and
// a new leader for those of the last.
func (ms *Moves) Hold(h *gang.Hold) {
	ms.End(h.Gang)
	ms.byGang[h.Gang] = h
	ms.holds.note(h, false)
	ms.holds.cluster.AddHold(h)
}

// Of returns the places that are kept for the gang that was stopped under a key, or nil.
func (ms *Moves) Of(key string) *gang.Hold { return ms.byGang[key] }

// End gives them up, if there are any.
func (ms *Moves) End(key string) {
	if h := ms.byGang[key]; h != nil {
		delete(ms.byGang, key)
		ms.holds.release(h)
	}
}

// expire gives up the places of gangs that have not come back in time.
func (ms *Moves) expire(now time.Time) {
	var ended []string
	for key, h := range ms.byGang {
		if !now.Before(h.End) {
			ended = append(ended, key)
		}
	}
	slices.Sort(ended)
	for _, key := range ended {
		ms.End(key)
	}
}

// firstEnd returns when the next places are given up, or zero.
func (ms *Moves) firstEnd() (first time.Time) {
	for _, h := range ms.byGang {
		first = gang.Earlier(first, h.End)
	}
	return first
}

// handOver makes the new places of a moved gang the hold of its entry.
func (ms *Moves) handOver(e *entry) {
	g := e.gang
	key := cmp.Or(g.MovedFrom, g.Key)
	kept := ms.byGang[key]
	if kept == nil {
		return
	}
	ms.End(key)
	h := new(*kept)
	h.Gang, h.Name, h.UID, h.Priority, h.Places = g.Key, g.Name, g.UID, g.Priority, placesFor(g, kept.Places)
	if h.Places != nil {
		ms.holds.drop(e)
		ms.holds.replace(e, h, false)
	}
}

// placesFor gives the members of a gang's minimum the places that were chosen for its old pods: each its own
// rank's if it can. It returns nil if some member gets none.
func placesFor(g *gang.Gang, old []gang.Place) []gang.Place {
	type part struct {
		role  string
		rank  int
		class gang.DeviceClass
		count int
	}
	places, left := slices.Clone(old), slices.Concat(g.Minimum()...)
	taken := make([]bool, len(old))
	for _, byRank := range []bool{true, false} {
		partOf := func(m *gang.Member) part {
			p := part{role: m.Role, class: m.Devices.Class, count: m.Devices.Count}
			if byRank {
				p.rank = m.Rank
			}
			return p
		}
		vacant := map[part][]int{}
		for i, p := range old {
			if !taken[i] {
				vacant[partOf(p.Member)] = append(vacant[partOf(p.Member)], i)
			}
		}
		left = slices.DeleteFunc(left, func(m *gang.Member) bool {
			for choice := m; choice != nil; choice = choice.Next() {
				if at := vacant[partOf(choice)]; len(at) > 0 {
					places[at[0]].Member, taken[at[0]], vacant[partOf(choice)] = choice, true, at[1:]
					return true
				}
			}
			return false
		})
	}
	if len(left) > 0 {
		return nil
	}
	var matched []gang.Place
	for i, p := range places {
		if taken[i] {
			matched = append(matched, p)
		}
	}
	return matched
}

// moved reports whether the gang's hold is the places that it is moved to.
func (e *entry) moved() bool { return e.hold != nil && e.hold.Moved }

// awaitsItsMove reports whether the gang is moved, and pods of that move are still ending. Its own may yet
// be writing their checkpoint, and others may be in its new places.
func (t *turn) awaitsItsMove() bool {
	e := t.entry
	if !e.moved() || !t.timer.Now.Before(e.hold.End) {
		return false
	}
	t.timer.Set(e.hold.End)
	return slices.ContainsFunc(t.queue.cluster.Roster.Find(e.hold.Awaited), func(o *cluster.Occupant) bool { return o.Leaving })
}
