package victims

import (
	"slices"
	"time"

	"gangline.dev/gangline/pkg/gang"
	"gangline.dev/gangline/pkg/gang/cluster"
	"gangline.dev/gangline/pkg/gang/place"
	"gangline.dev/gangline/pkg/quota"
)

// Policy says whom a gang may evict, beside extras and whatever has a lower priority, and for what.
type Policy struct {
	// Floor is one that its owner would still be within. It lets it evict the gangs of others that borrow.
	Floor quota.Floor
	// Starving lets it evict gangs of its own priority that have overrun.
	Starving bool
	// MinRuntime is how long a gang runs before it may be evicted.
	MinRuntime time.Duration
	// HoldsOut has a gang that prefers NVLink turn down room without links.
	HoldsOut bool
}

// evictor is one search for victims.
type evictor struct {
	request Request
	policy  Policy
	// gentle keeps the search to the gang's guests, and to gangs that may be moved if moves is true.
	gentle, moves bool
	// largestFree is the most GPUs that a moved member could get on one node.
	largestFree int
}

// Evict returns the room that costs least to make, or nil, and its victims. There are none if the
// gang fits once the occupants have gone that are leaving anyway. If there is no room only because of
// disruption budgets, budget names one of them.
func (r Request) Evict(p Policy) (room *Room, victims []gang.Victim, budget string) {
	e := evictor{request: r, policy: p}
	if r.Failure.Hopeless(r.Txn) || e.tooFewTargets() {
		return nil, nil, ""
	}
	targets := e.targets(func([]*cluster.Occupant) bool { return true })
	if len(targets) == 0 {
		return nil, nil, ""
	}
	sortTargets(targets)
	defer r.Txn.RollBack(r.Txn.Mark())
	needs := r.Failure.Needs()
	needs.Vacate(r.Txn)
	limits := newLimits(r.Txn, targets, needs.Charges())
	room = e.search(targets, limits, needs.Lead())
	// A guarantee breaks a budget only if it cannot be met otherwise.
	if room == nil && limits.budgetRefused && unshieldBorrowed(targets) {
		room = e.search(targets, limits, needs.Lead())
	}
	if r.Txn.Meter.Stopped() {
		return nil, nil, ""
	}
	if room == nil {
		return nil, nil, limits.budgetInTheWay(r.clearing(p.HoldsOut), r.likelyFirst(weigh(targets)))
	}
	return room, victimsOf(room, targets), ""
}

// unshieldBorrowed takes the protection of disruption budgets from borrowed GPUs, and reports whether there are any.
func unshieldBorrowed(targets []*target) (found bool) {
	for _, t := range targets {
		if t.borrowed {
			t.candidate.unshielded, found = true, true
			if t.grounds == gang.LowerPriority {
				t.grounds = gang.Borrowed
			}
		}
	}
	return found
}

// search takes in targets of more and more worth, until they are enough.
func (e evictor) search(targets []*target, limits *limits, lead place.Lead) *Room {
	// A gang that has stopped holding out for NVLink still gets it if evictions can give it.
	patiences := slices.Compact([]bool{e.request.Gang.NVLink == gang.Preferred, e.policy.HoldsOut})
	for i, patient := range patiences {
		for end := 1; end <= len(targets); end++ {
			if end < len(targets) && targets[end].worth == targets[end-1].worth {
				continue
			}
			isLast := i == len(patiences)-1 && end == len(targets)
			if e.request.Txn.Meter.Stop() || !isLast && e.request.Txn.Meter.Skip() {
				continue
			}
			if room := e.cheapest(e.request.clearing(patient), weigh(targets[:end]), limits, lead); room != nil {
				return room
			}
		}
	}
	return nil
}

// weigh sets the losses of some targets: the GPUs of the highest worth among them count before all others.
func weigh(targets []*target) []*candidate {
	candidates := make([]*candidate, len(targets))
	for i, t := range targets {
		c := &t.candidate
		c.loss.major, c.loss.minor = 0, t.size
		if t.worth == targets[len(targets)-1].worth {
			c.loss.major, c.loss.minor = t.size, 0
		}
		candidates[i] = c
	}
	return candidates
}

func victimsOf(room *Room, targets []*target) (victims []gang.Victim) {
	for _, c := range room.candidates {
		if t := targets[c.position]; t.worth.kind != leavingAnyway {
			v := gang.Victim{Gang: c.occupants[0].Member.Gang, Grounds: t.grounds}
			for _, o := range c.occupants {
				v.Members = append(v.Members, o.Member)
			}
			victims = append(victims, v)
		}
	}
	return victims
}

// cheapest tries the candidates in three orders, since none is the best for every cluster.
func (e evictor) cheapest(cl clearing, candidates []*candidate, l *limits, lead place.Lead) (best *Room) {
	if cl.surelyShort(candidates) == len(candidates) {
		return nil
	}
	costs := nodeCosts(cl.txn, lead, candidates)
	for i, order := range [][]*candidate{nodeByNode(costs, false), nodeByNode(costs, true), e.request.likelyFirst(candidates)} {
		if i > 0 && cl.txn.Meter.Skip() {
			break
		}
		cl.txn.Meter.Spend(len(order), cluster.Weighing)
		allowed := l.allow(order)
		if best != nil {
			// An order that has to go much deeper frees GPUs where they are of no use.
			allowed = allowed[:min(len(allowed), 2*best.depth+16)]
		}
		room := cl.along(allowed)
		if room == nil && len(allowed) == len(candidates) {
			break
		}
		if room != nil && (best == nil || lossOf(room.candidates).compare(lossOf(best.candidates)) < 0) {
			best = room
		}
	}
	return best
}
