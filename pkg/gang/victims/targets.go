package victims

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"gangline.dev/gangline/pkg/gang"
	"gangline.dev/gangline/pkg/gang/cluster"
	"gangline.dev/gangline/pkg/quota"
)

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
	leavingSlowly
	guestGang
	movedGang
	idleGPUs
	overrunGang
	extraMember
	wholeGang
)

// target is a candidate that the gang may evict, or that is leaving anyway.
type target struct {
	candidate candidate
	worth     worth
	grounds   gang.Grounds
	// size is its GPUs, weighted by how long they take to come free.
	size float64
	// borrowed is true if the gang is taking back its guarantee, and these are another owner's GPUs.
	borrowed bool
	// extra is an extra's index in the terms of its gang.
	extra int
}

// targets lists what the gang may take of some gangs, in no order.
func (e evictor) targets(among func([]*cluster.Occupant) bool) (all []*target) {
	c := e.request.Txn.Cluster
	for key, occupants := range c.Roster.Gangs() {
		if !among(occupants) {
			continue
		}
		staying, leaving := e.request.split(occupants)
		for _, o := range leaving {
			if key != e.request.Gang.Key && !e.gentle && e.request.couldHurry(o) && e.mayHurry(o) {
				all = append(all, e.newTarget(leavingSlowly, gang.Terminating, *o.Terms, o))
			} else if !e.request.lingers(o) {
				all = append(all, &target{candidate: newCandidate(o)})
			}
		}
		terms, hasTerms := c.Terms.Of(key)
		switch {
		case key == "" && !e.gentle:
			all = e.appendForeign(all, staying)
		case !hasTerms || key == e.request.Gang.Key || len(staying) == 0:
		case slices.Contains(terms.Hosts, e.request.Gang.UID):
			all = append(all, e.guestTarget(terms, staying))
		case !e.gentle:
			all = e.appendTargets(all, staying, terms)
		case len(leaving) == 0 && e.mayMove(terms, staying):
			all = append(all, e.moveTarget(terms, staying))
		}
	}
	e.request.Txn.Meter.Spend(4*c.Roster.Len(), cluster.Glance)
	e.request.Txn.Meter.Spend(2*len(all), cluster.Weighing)
	return all
}

// sortTargets puts first those that are to be taken first.
func sortTargets(all []*target) {
	slices.SortFunc(all, func(a, b *target) int {
		if c := cmp.Or(a.worth.compare(b.worth), cmp.Compare(a.size, b.size),
			cmp.Compare(a.candidate.loss.work, b.candidate.loss.work), cmp.Compare(a.extra, b.extra)); c != 0 {
			return c
		}
		return strings.Compare(a.candidate.id, b.candidate.id)
	})
	for i, t := range all {
		t.candidate.position = i
	}
}

// newTarget returns the target of some members that run on these terms.
func (e evictor) newTarget(kind int, grounds gang.Grounds, t gang.Terms, members ...*cluster.Occupant) *target {
	gpus := sizeOf(members)
	made := &target{candidate: newCandidate(members...), worth: worth{kind, t.Priority, grounds != gang.KeptPlace}, grounds: grounds}
	made.size = gpus * e.slowness(members)
	made.candidate.loss.work = gpus * e.request.Timer.Now.Sub(t.Started).Seconds()
	// A gang that has outrun its own word may have started only because of that word.
	made.candidate.unshielded = grounds == gang.Overrun
	return made
}

// slowness is how many times the GPUs of some members count: once for each minute that the slowest
// may take to end, and at least once. The newcomer's other GPUs stand idle for that long.
func (e evictor) slowness(members []*cluster.Occupant) float64 {
	var grace time.Duration
	for _, o := range members {
		if !o.Kept() {
			grace = max(grace, o.Member.Grace)
		}
	}
	return max(1, min(grace, cmp.Or(e.request.MaxGrace, grace)).Minutes())
}

// sizeOf counts GPUs. Each pod counts a little too, so that one without GPUs is not thought to be free.
func sizeOf(members []*cluster.Occupant) float64 {
	return float64(thousandthsOf(members))/1000 + float64(len(members))/1e6
}

func thousandthsOf(members []*cluster.Occupant) (gpus int64) {
	for _, o := range members {
		gpus += o.Charge().Resources[quota.GPU]
	}
	return gpus
}

// appendForeign adds the pods of other schedulers that have a lower priority, or that a limited owner
// runs on borrowed GPUs. As under kube-scheduler, each goes alone, and however briefly it has run.
func (e evictor) appendForeign(all []*target, occupants []*cluster.Occupant) []*target {
	for i, o := range occupants {
		if o.Terms == nil {
			continue
		}
		if idle := e.idleTarget(*o.Terms, o); idle != nil {
			all = append(all, idle)
			continue
		}
		borrowed := e.borrows(occupants[i:i+1]) && !quota.IsSystemPriority(o.Terms.Priority) && e.request.Txn.Cluster.Ledger().Limited(o.Member.Owner)
		grounds := gang.LowerPriority
		if o.Terms.Priority >= e.request.Gang.Priority {
			grounds = gang.Borrowed
		}
		if borrowed || grounds == gang.LowerPriority {
			made := e.newTarget(wholeGang, grounds, *o.Terms, o)
			made.borrowed = borrowed
			all = append(all, made)
		}
	}
	return all
}

// mayHurry reports whether the gang would have grounds to evict an occupant that is leaving, if it ran.
func (e evictor) mayHurry(o *cluster.Occupant) bool {
	t := o.Terms
	// A floor holds against everybody else. The limits do not count what is leaving.
	for _, f := range e.request.Txn.Cluster.Ledger().Floors(o.Member.Owner) {
		if f.Used-o.Charge().Resources[quota.GPU] < f.GPUs && f.HoldsAgainst(e.request.Gang.Owner()) {
			return false
		}
	}
	if t.Priority < e.request.Gang.Priority || e.borrows([]*cluster.Occupant{o}) && !quota.IsSystemPriority(t.Priority) {
		return true
	}
	e.request.Timer.Set(t.Ends)
	overran := !t.Ends.IsZero() && !e.request.Timer.Now.Before(t.Ends)
	return t.Priority == e.request.Gang.Priority && (len(t.Extras) > 0 || e.policy.Starving && overran)
}

// borrows reports whether the gang may take some occupants' GPUs back for its guarantee. Whether their
// owner has any above their own floor is for limits to say.
func (e evictor) borrows(occupants []*cluster.Occupant) bool {
	floor := e.policy.Floor
	return floor.Exists() && !slices.ContainsFunc(occupants, func(o *cluster.Occupant) bool { return floor.Counts(o.Member.Owner) })
}

// appendTargets adds those of one gang, as far as there are grounds: the whole of it, and each of its
// extras and kept places.
func (e evictor) appendTargets(all []*target, occupants []*cluster.Occupant, t gang.Terms) []*target {
	ours, now, borrowed := e.request.Gang.Priority, e.request.Timer.Now, e.borrows(occupants)
	shielded := t.Priority > ours && !borrowed
	if shielded && !e.request.Txn.Cluster.Terms.AnyIdle() {
		return all
	}
	if safeUntil := t.Started.Add(e.policy.MinRuntime); now.Before(safeUntil) {
		e.request.Timer.Set(safeUntil)
		return all
	}
	add := func(kind int, grounds gang.Grounds, extra int, members ...*cluster.Occupant) {
		if grounds == gang.Borrowed && thousandthsOf(members) == 0 {
			return
		}
		made := e.newTarget(kind, grounds, t, members...)
		made.extra, made.borrowed = extra, borrowed && thousandthsOf(members) > 0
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
		o := e.request.Txn.Cluster.Roster.Get(id)
		if o == nil || o.Leaving {
			continue
		}
		if idle := e.idleTarget(t, o); idle != nil {
			idle.extra, all = i, append(all, idle)
		} else if !shielded {
			add(extraMember, gang.Extra, i, o)
		}
	}
	// One member of a minimum may well wait while the others work, so all of them must be idle.
	if idle := e.idleTarget(t, occupants...); idle != nil {
		return append(all, idle)
	}
	yieldsOnOverrun := t.Priority < ours || t.Priority == ours && e.policy.Starving
	if yieldsOnOverrun && t.Priority == ours {
		e.request.Timer.Set(t.Ends)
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
