package victims

import (
	"cmp"
	"slices"
	"time"

	"gangline.dev/gangline/pkg/gang"
	"gangline.dev/gangline/pkg/gang/cluster"
	"gangline.dev/gangline/pkg/gang/place"
)

const (
	// endsSoon is how near its stated end a gang is waited for, and not moved.
	endsSoon = 5 * time.Minute
	// mostWithoutPlaces is how many gangs one search may find no new places for.
	mostWithoutPlaces = 16
	// mostEffort ends the search for new places, of which none can be left out. It is enough for some
	// hundreds of gangs on a thousand nodes.
	mostEffort = 500 * time.Millisecond
)

// Clear returns the room that costs least to make without evicting anybody, or nil, and its victims. It stops the
// gang's guests. With moves it also moves gangs, each to places of its own whose links are no worse.
func (r Request) Clear(p Policy, moves bool) (*Room, []gang.Victim) {
	terms := &r.Txn.Cluster.Terms
	e := evictor{request: r, policy: p, gentle: true, moves: moves && terms.AnyMovable() && slices.ContainsFunc(r.Gang.Waiting(), usesGPUs)}
	hosts := terms.AnyGuestOf(r.Gang.UID)
	if _, over := r.Failure.OverQuota(); over || !e.moves && !hosts {
		return nil, nil
	}
	var free int
	free, e.largestFree = countFree(r.Txn)
	// Moves free no GPUs, they only bring them together.
	lacks := r.Least.Members*r.Least.GPUs - free
	if !hosts && lacks > 0 {
		return nil, nil
	}
	targets := e.targets(func([]*cluster.Occupant) bool { return true })
	if lacks > freedByOthers(targets) || r.Failure.Hopeless(r.Txn) {
		return nil, nil
	}
	defer r.Txn.RollBack(r.Txn.Mark())
	needs := r.Failure.Needs()
	needs.Vacate(r.Txn)
	limits := newLimits(r.Txn, targets, needs.Charges())
	for range mostWithoutPlaces {
		sortTargets(targets)
		room := e.search(targets, limits, needs.Lead())
		if room == nil || r.Txn.Meter.Stopped() {
			break
		}
		victims := victimsOf(room, targets)
		stuck := e.rehouse(room, victims)
		if r.Txn.Meter.Stopped() {
			break
		}
		if stuck == "" {
			return room, victims
		}
		if r.Txn.Meter.Skip() {
			break
		}
		targets = slices.DeleteFunc(targets, func(t *target) bool { return t.candidate.occupants[0].Member.Gang == stuck })
	}
	return nil, nil
}

// countFree returns no less than how many GPUs moves could bring together, and the most that are free on one node.
func countFree(txn *cluster.Txn) (all, largest int) {
	txn.Meter.Spend(len(txn.Nodes), cluster.Glance)
	for _, n := range txn.Nodes {
		stock := txn.Stock(n)
		all, largest = all+stock.Count+stock.Shared.Len(), max(largest, stock.Count)
	}
	return all, largest
}

// freedByOthers returns no less than the GPUs of the targets that are not moved.
func freedByOthers(targets []*target) (gpus int) {
	for _, t := range targets {
		for _, o := range t.candidate.occupants {
			if t.grounds != gang.Moved {
				gpus += o.Member.Devices.Count
			}
		}
	}
	return gpus
}

// guestTarget returns a gang that has agreed to go, whatever else protects it.
func (e evictor) guestTarget(t gang.Terms, members []*cluster.Occupant) *target {
	made := e.newTarget(guestGang, gang.Guest, t, members...)
	made.worth.priority, made.candidate.unshielded = 0, true
	return made
}

// moveTarget returns a gang that loses none of its GPUs, so only their number counts.
func (e evictor) moveTarget(t gang.Terms, members []*cluster.Occupant) *target {
	made := e.newTarget(movedGang, gang.Moved, t, members...)
	made.worth.priority, made.size = 0, sizeOf(members)
	return made
}

// mayMove reports whether a running gang may be moved now, and sets the timer to when that changes.
func (e evictor) mayMove(t gang.Terms, members []*cluster.Occupant) bool {
	timer := e.request.Timer
	// Only a gang's minimum is sure of its new places.
	losesExtras := len(t.Extras) > 0 && t.Priority > e.request.Gang.Priority
	if !e.moves || t.Movable == nil || losesExtras || len(members) != len(t.Movable.Gang.Waiting()) {
		return false
	}
	if slices.ContainsFunc(members, func(o *cluster.Occupant) bool { return o.Kept() || o.Member.Devices.GPUs() > e.largestFree }) {
		return false
	}
	waits := []time.Time{t.Movable.Moved.Add(gang.MoveEvery), t.Started.Add(e.policy.MinRuntime)}
	if t.Ends.Sub(timer.Now) < endsSoon {
		waits = append(waits, t.Ends)
	}
	from := slices.MaxFunc(waits, time.Time.Compare)
	timer.Set(from)
	return !timer.Now.Before(from)
}

// rehouse gives each victim that is moved its new places, beside those of the room. It returns the key of the first
// that has none, or "".
func (e evictor) rehouse(room *Room, victims []gang.Victim) (stuck string) {
	txn, cl := e.request.Txn, e.request.clearing(false)
	var movers []mover
	for i := range victims {
		if victims[i].Grounds == gang.Moved {
			movers = append(movers, newMover(txn, &victims[i]))
		}
	}
	// The largest members have the least choice.
	slices.SortStableFunc(movers, func(a, b mover) int { return cmp.Compare(b.largest, a.largest) })

	cl.set(true, room.candidates...)
	defer cl.set(false, room.candidates...)
	defer txn.RollBack(txn.Mark())
	addPlan(txn, room.plan)
	rights, nodes := txn.Rights, txn.Nodes
	defer func() { txn.Rights, txn.Nodes = rights, nodes }()
	for _, m := range movers {
		now := e.request.Timer.Now
		txn.Rights = cluster.Rights{Passes: func(*gang.Hold) bool { return false }, Stay: txn.Cluster.StayOf(m.gang, now).StartingBy(now.Add(e.request.MaxGrace))}
		txn.Meter.Spend(len(nodes), cluster.Glance)
		txn.Nodes = slices.DeleteFunc(slices.Clone(nodes), func(n *cluster.Node) bool { return !m.models[n.Model] })
		plan, _ := place.Fit(txn, m.gang, false)
		if plan == nil || txn.Meter.Stop() || txn.Meter.Spent() > mostEffort {
			return m.victim.Gang
		}
		addPlan(txn, plan)
		if !place.LinksOf(txn, m.victim.Gang).AsGoodAs(m.links) {
			return m.victim.Gang
		}
		m.victim.To = txn.NewHold(gang.Eviction, plan)
		m.victim.To.Moved, m.victim.To.Awaited = true, room.awaited()
	}
	return ""
}

// mover is a victim that is moved, with what its old places gave it.
type mover struct {
	victim *gang.Victim
	gang   *gang.Gang
	links  place.Links
	// models has those of its GPUs, and largest is the most GPUs of one member.
	models  map[string]bool
	largest int
}

func newMover(txn *cluster.Txn, v *gang.Victim) mover {
	terms, _ := txn.Cluster.Terms.Of(v.Gang)
	m := mover{victim: v, gang: terms.Movable.Gang, links: place.LinksOf(txn, v.Gang), models: map[string]bool{}}
	for _, o := range txn.Cluster.Roster.Of(v.Gang) {
		m.models[o.Host().Model], m.largest = true, max(m.largest, o.Member.Devices.GPUs())
	}
	return m
}

func addPlan(txn *cluster.Txn, plan *gang.Plan) {
	for _, a := range plan.Assignments {
		txn.Add(a.Member, txn.Cluster.Nodes.Get(a.Node), a.GPUs)
	}
}
