package victims

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"gangline.dev/gangline/pkg/gang"
	"gangline.dev/gangline/pkg/gang/cluster"
	"gangline.dev/gangline/pkg/gang/place"
	"gangline.dev/gangline/pkg/quota"
)

// Policy says whom a gang may evict, beside extras and whatever has a lower priority, and for what.
type Policy struct {
	// Entitled lets it evict gangs that borrow, since its owner would still be within their guarantee.
	Entitled bool
	// Starving lets it evict gangs of its own priority that have overrun.
	Starving bool
	// MinRuntime is how long a gang runs before it may be evicted.
	MinRuntime time.Duration
	// HoldsOutUntil is when a gang that prefers NVLink begins to accept room without links.
	HoldsOutUntil time.Time
}

// worth is how much a target is worth keeping. None is taken while those of less worth are enough.
type worth struct {
	kind     int
	priority int32
	// inUse is false for a kept place, which goes before the running gangs of its priority.
	inUse bool
}

func (w worth) compare(other worth) int {
	c := cmp.Or(cmp.Compare(w.kind, other.kind), cmp.Compare(w.priority, other.priority))
	switch {
	case c != 0 || w.inUse == other.inUse:
		return c
	case w.inUse:
		return 1
	}
	return -1
}

const (
	leavingAnyway = iota
	overrunGang
	extraMember
	wholeGang
)

// target is a candidate that the gang may evict, or that is leaving anyway.
type target struct {
	candidate candidate
	worth     worth
	grounds   gang.Grounds
	gpus      float64
	// extra is an extra's index in the terms of its gang.
	extra int
}

// Evict returns the room that costs least to make, or nil, and its victims. There are none if the
// gang fits once the occupants have gone that are leaving anyway.
func (r Request) Evict(p Policy) (*Room, []gang.Victim) {
	targets := r.targets(p)
	if len(targets) == 0 || r.Failure.Hopeless(r.Txn) {
		return nil, nil
	}
	defer r.Txn.RollBack(r.Txn.Mark())
	needs := r.Failure.Needs()
	needs.Vacate(r.Txn)
	limits := newLimits(r.Txn, targets, needs.Charges())
	r.Timer.Set(p.HoldsOutUntil)
	// A gang that has stopped holding out for NVLink still gets it if evictions can give it.
	for _, patient := range slices.Compact([]bool{r.Gang.NVLink == gang.Preferred, r.Timer.Now.Before(p.HoldsOutUntil)}) {
		for end := 1; end <= len(targets); end++ {
			if end < len(targets) && targets[end].worth == targets[end-1].worth {
				continue
			}
			if room := cheapest(clearing{r.Txn, r.Gang, patient}, weigh(targets[:end]), limits, needs.Lead()); room != nil {
				return room, victimsOf(room, targets)
			}
		}
	}
	return nil, nil
}

// targets lists what the gang may take, the first to be taken first.
func (r Request) targets(p Policy) (all []*target) {
	c := r.Txn.Cluster
	for key, occupants := range c.Roster.Gangs() {
		staying, leaving := r.split(occupants)
		for _, o := range leaving {
			all = append(all, &target{candidate: newCandidate(o)})
		}
		if key == "" {
			all = r.appendForeign(all, staying)
		} else if terms, ok := c.Terms.Of(key); ok && key != r.Gang.Key && len(staying) > 0 {
			all = r.appendTargets(all, p, staying, terms)
		}
	}
	slices.SortFunc(all, func(a, b *target) int {
		if c := cmp.Or(a.worth.compare(b.worth), cmp.Compare(a.gpus, b.gpus),
			cmp.Compare(a.candidate.loss.work, b.candidate.loss.work), cmp.Compare(a.extra, b.extra)); c != 0 {
			return c
		}
		return strings.Compare(a.candidate.id, b.candidate.id)
	})
	for i, t := range all {
		t.candidate.position = i
	}
	return all
}

// newTarget returns the target of some members that run on these terms.
func (r Request) newTarget(kind int, grounds gang.Grounds, t gang.Terms, members ...*cluster.Occupant) *target {
	// Each pod counts a little, so that one without GPUs is not thought to be free.
	gpus := float64(thousandthsOf(members))/1000 + float64(len(members))/1e6
	made := &target{candidate: newCandidate(members...), worth: worth{kind, t.Priority, grounds != gang.KeptPlace}, grounds: grounds, gpus: gpus}
	made.candidate.loss.work = gpus * r.Timer.Now.Sub(t.Started).Seconds()
	return made
}

func thousandthsOf(members []*cluster.Occupant) (gpus int64) {
	for _, o := range members {
		gpus += o.Charge().Resources[quota.GPU]
	}
	return gpus
}

// appendForeign adds the pods of other schedulers that have a lower priority. As under
// kube-scheduler, each goes alone, and however briefly it has run.
func (r Request) appendForeign(all []*target, occupants []*cluster.Occupant) []*target {
	for _, o := range occupants {
		if o.Terms != nil && o.Terms.Priority < r.Gang.Priority {
			all = append(all, r.newTarget(wholeGang, gang.LowerPriority, *o.Terms, o))
		}
	}
	return all
}

// appendTargets adds those of one gang, as far as there are grounds: the whole of it, and each of its
// extras and kept places.
func (r Request) appendTargets(all []*target, p Policy, occupants []*cluster.Occupant, t gang.Terms) []*target {
	ours, now, ledger := r.Gang.Priority, r.Timer.Now, r.Txn.Cluster.Ledger()
	borrowed := false
	if p.Entitled {
		account := ledger.Account(r.Gang.Owner())
		borrowed = !slices.ContainsFunc(occupants, func(o *cluster.Occupant) bool { return ledger.Account(o.Member.Owner) == account })
	}
	if t.Priority > ours && !borrowed {
		return all
	}
	if safeUntil := t.Started.Add(p.MinRuntime); now.Before(safeUntil) {
		r.Timer.Set(safeUntil)
		return all
	}
	add := func(kind int, grounds gang.Grounds, extra int, members ...*cluster.Occupant) {
		if grounds == gang.Borrowed && thousandthsOf(members) == 0 {
			return
		}
		made := r.newTarget(kind, grounds, t, members...)
		made.extra = extra
		all = append(all, made)
	}
	runs := false
	for _, o := range occupants {
		runs = runs || !o.Kept()
		if o.Kept() && t.Priority < ours {
			add(wholeGang, gang.KeptPlace, 0, o)
		}
	}
	if !runs {
		// Its terms may be those of a run that is over, so it cannot have overrun.
		if borrowed && t.Priority >= ours {
			add(wholeGang, gang.Borrowed, 0, occupants...)
		}
		return all
	}
	for i, id := range t.Extras {
		if o := r.Txn.Cluster.Roster.Get(id); o != nil && !o.Leaving {
			add(extraMember, gang.Extra, i, o)
		}
	}
	yieldsOnOverrun := t.Priority < ours || t.Priority == ours && p.Starving
	if yieldsOnOverrun && t.Priority == ours {
		r.Timer.Set(t.Ends)
	}
	kind := wholeGang
	if !t.Ends.IsZero() && !now.Before(t.Ends) {
		kind = overrunGang
	}
	switch {
	case kind == overrunGang && yieldsOnOverrun:
		add(kind, gang.Overrun, 0, occupants...)
	case t.Priority < ours:
		add(kind, gang.LowerPriority, 0, occupants...)
	case borrowed:
		add(kind, gang.Borrowed, 0, occupants...)
	}
	return all
}

// weigh sets the losses of some targets: the GPUs of the highest worth among them count before all others.
func weigh(targets []*target) []*candidate {
	candidates := make([]*candidate, len(targets))
	for i, t := range targets {
		c := &t.candidate
		c.loss.major, c.loss.minor = 0, t.gpus
		if t.worth == targets[len(targets)-1].worth {
			c.loss.major, c.loss.minor = t.gpus, 0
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
func cheapest(cl clearing, candidates []*candidate, l *limits, lead place.Lead) (best *Room) {
	costs := nodeCosts(cl.txn, lead, candidates)
	for _, order := range [][]*candidate{nodeByNode(costs, false), nodeByNode(costs, true), candidates} {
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
