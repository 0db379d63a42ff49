package queue

import (
	"slices"
	"time"

	"gangline.dev/gangline/pkg/gang"
	"gangline.dev/gangline/pkg/gang/victims"
)

// roomMaker is the part of a turn in which a gang has others stopped, or waits for those that were.
type roomMaker struct {
	turn    *turn
	request victims.Request
}

// makeRoom returns the hold of a gang that waits for victims, and any that must be stopped now.
func (m roomMaker) makeRoom() (*gang.Hold, *gang.Preemption) {
	t, r, e := m.turn, m.request, m.turn.entry
	evicted := e.holds(gang.Eviction)
	// A gang with a stuck victim gives up its hold, so that the other GPUs do not stand idle.
	m.noteStuck()
	if len(e.stuck) > 0 {
		return nil, nil
	}
	// The hold stands only while a victim is still expected to go. One that is stuck on a node which
	// the gang cannot use may have the quota that it counts on.
	if evicted && t.awaitsVictims() && len(r.Stuck(e.hold)) == 0 && !r.Lingers(e.hold) && r.StillGood(e.hold) {
		return e.hold, nil
	}
	room, chosen := m.choose()
	if room == nil {
		return nil, nil
	}
	hold := room.Hold(t.txn, gang.Eviction)
	e.forLinks, e.forFloor = room.Patient, t.rights.floor.Exists() || t.rights.floorAtStake(hold)
	hold.Moves = evicted && e.hold.Moves
	if len(chosen) == 0 {
		return hold, nil
	}
	if evicted && slices.ContainsFunc(chosen, func(v gang.Victim) bool { return v.Gang == "" }) {
		e.raids++
	}
	t.queue.cluster.Evict(chosen)
	for _, v := range chosen {
		if v.To != nil {
			hold.Moves, v.To.End = true, t.timer.Now.Add(t.queue.settings.longestGrace(v.Members)+victims.StuckAfter)
			t.queue.Moves.Hold(v.To)
		}
	}
	return hold, &gang.Preemption{Gang: e.gang, Victims: chosen}
}

// longestGrace returns how long the slowest of some victims may take to end.
func (s Settings) longestGrace(members []*gang.Member) (grace time.Duration) {
	for _, m := range members {
		grace = max(grace, m.Grace)
	}
	if s.MaxGrace > 0 {
		return min(grace, s.MaxGrace)
	}
	return grace
}

// choose returns the room that the gang should wait for, or nil, and its victims. A gang has others moved once it
// is starving, and at once if it would otherwise evict.
func (m roomMaker) choose() (*victims.Room, []gang.Victim) {
	t, g := m.turn, m.turn.entry.gang
	// Nobody is stopped on places that a booking may forbid by the time that the victims have gone.
	stay := t.txn.Rights.Stay
	t.txn.Rights.Stay = stay.StartingBy(t.timer.Now.Add(t.queue.settings.MaxGrace))
	defer func() { t.txn.Rights.Stay = stay }()

	movesFirst := (t.starving || g.Resuming) && !g.NeverPreempts
	if room, chosen := m.clear(movesFirst, t.patient); room != nil {
		return room, chosen
	}
	room, chosen := m.evict()
	if len(chosen) > 0 && (!movesFirst || t.patient && !room.Patient) {
		if cleared, moved := m.clear(true, room.Patient); cleared != nil {
			return cleared, moved
		}
	}
	if t.txn.Meter.Stopped() {
		return nil, nil
	}
	return room, chosen
}

// clear returns the room that stopping guests and moving gangs would make, or nil.
func (m roomMaker) clear(moves, patient bool) (*victims.Room, []gang.Victim) {
	t := m.turn
	policy := victims.Policy{MinRuntime: t.queue.settings.MinRuntime, HoldsOut: patient}
	room, chosen := m.request.Clear(policy, moves)
	if len(chosen) == 0 && !t.entry.holds(gang.Eviction) {
		return nil, nil
	}
	return room, chosen
}

// evict returns the room that evictions would make, or nil.
func (m roomMaker) evict() (*victims.Room, []gang.Victim) {
	t := m.turn
	q, e, g := t.queue, t.entry, t.entry.gang
	terms := &q.cluster.Terms
	outranks := g.Priority > q.lowest || terms.AnyBelow(g.Priority)
	mayHaveVictims := t.rights.floor.Exists() || terms.AnyBelow(g.Priority) || terms.AnyExtras() || terms.AnyIdle() || t.starving && terms.MayHaveOverrun(&t.timer)
	if g.NeverPreempts || !mayHaveVictims && (!outranks || !q.cluster.Roster.AnyLeaving()) {
		return nil, nil
	}
	policy := victims.Policy{Floor: t.rights.floor, Starving: t.starving, MinRuntime: q.settings.MinRuntime}
	if t.patient {
		// Evictions settle for GPUs without links by the gang's age, whether it was crowded out or not.
		settlesAt := g.Since.Add(q.settings.NVLinkWait)
		t.timer.Set(settlesAt)
		policy.HoldsOut = t.timer.Now.Before(settlesAt)
	}
	room, chosen, budget := m.request.Evict(policy)
	t.outcome.budget = budget
	// Where others are leaving anyway, only a gang that could evict whoever came next may keep them out.
	if len(chosen) == 0 && !e.holds(gang.Eviction) && !outranks && !t.rights.floor.Exists() {
		return nil, nil
	}
	return room, chosen
}

// noteStuck updates the entry's list of victims that are long overdue on a node that it could use.
func (m roomMaker) noteStuck() {
	t, e := m.turn, m.turn.entry
	if e.holds(gang.Eviction) {
		for _, o := range m.request.Stuck(e.hold) {
			e.stuck = append(e.stuck, o.Member.ID)
		}
	}
	e.stuck = slices.DeleteFunc(e.stuck, func(id string) bool {
		o := t.queue.cluster.Roster.Get(id)
		return o == nil || !m.request.Failure.Needs().Lead().Eligible(t.txn, o.Host())
	})
}
