// Package place finds nodes and GPUs for a gang's waiting members, or says why there are none. It
// works in a cluster.Txn, and leaves that as it found it.
//
// It must not know of other waiting gangs, of priorities or of time: whom to stop, and how long to
// hold out for NVLink, is for its callers to say.
package place

import (
	"cmp"
	"slices"
	"sort"

	"gangline.dev/gangline/pkg/gang"
	"gangline.dev/gangline/pkg/gang/cluster"
)

// Request is a gang to place.
type Request struct {
	Gang *gang.Gang
	// Patient makes a gang that prefers NVLink hold out for it.
	Patient bool
	// Extras asks for as many members as fit, and not only for the minimum.
	Extras bool
}

// Place returns a plan, or else the failure of the fewest members that would have done.
func Place(txn *cluster.Txn, r Request) (*gang.Plan, *Failure) {
	if plan := inOwnBookings(txn, r); plan != nil {
		return plan, nil
	}
	plan, last := choose(txn, r)
	if plan != nil {
		return heedWishes(txn, last.needs, plan), nil
	}
	return nil, last
}

// Fit places a gang's minimum, and also returns what the members in the plan need.
func Fit(txn *cluster.Txn, g *gang.Gang, patient bool) (*gang.Plan, *Needs) {
	plan, last := choose(txn, Request{Gang: g, Patient: patient})
	return plan, last.needs
}

// Preview returns a plan with extras that heeds no hold, or the reason that there is none.
func Preview(c *cluster.Cluster, g *gang.Gang, filters gang.Filters, patient bool) (*gang.Plan, *gang.Reason) {
	if len(g.Waiting()) == 0 {
		return &gang.Plan{Gang: g}, nil
	}
	txn := c.Begin(filters)
	plan, failure := Place(txn, Request{Gang: g, Patient: patient, Extras: true})
	if plan != nil {
		return plan, nil
	}
	return nil, failure.Reason(txn)
}

// choose places the gang with the first of its choices of devices that fits. Without a plan, the Failure
// is that of the first choice that could ever fit.
func choose(txn *cluster.Txn, r Request) (plan *gang.Plan, last *Failure) {
	asked := r.Gang
	plan, last = chooseMembers(txn, r)
	for r.Gang = asked.Otherwise(); plan == nil && r.Gang != nil; r.Gang = r.Gang.Otherwise() {
		other, record := chooseMembers(txn, r)
		if other != nil {
			other.Gang = asked
			return other, record
		}
		if last.Hopeless(txn) && !record.Hopeless(txn) {
			last = record
		}
	}
	return plan, last
}

// chooseMembers decides which of the waiting members to place: all, the minimum, or as many as fit between
// the two. The Failure is the record of the try that gave the plan, or else of the last.
func chooseMembers(txn *cluster.Txn, r Request) (best *gang.Plan, last *Failure) {
	g, chosen := r.Gang, r.Gang.Minimum()
	waiting := make([][]*gang.Member, len(g.Groups))
	for i, group := range g.Groups {
		waiting[i] = group.Waiting
	}
	if r.Extras && count(chosen) < count(waiting) {
		best, last = try(txn, r, waiting)
		if best != nil {
			return best, last
		}
	}
	best, last = try(txn, r, chosen)
	if best == nil && count(chosen) < count(waiting) {
		waiting = smallestFirst(txn, g)
		for _, other := range otherMinimums(g, chosen, waiting) {
			if best == nil {
				chosen = other
				best, last = try(txn, r, chosen)
			}
		}
	}
	if best == nil || !r.Extras {
		return best, last
	}
	for i := range chosen {
		least, more := len(chosen[i]), slices.Clone(chosen)
		// All the waiting members together are known not to fit.
		most := min(len(waiting[i])-least, count(waiting)-count(chosen)-1)
		sort.Search(most, func(extras int) bool {
			more[i] = waiting[i][:least+extras+1]
			plan, record := try(txn, r, more)
			if plan != nil {
				best, last, chosen[i] = plan, record, more[i]
			}
			return plan == nil
		})
	}
	return best, last
}

func count(groups [][]*gang.Member) (n int) {
	for _, members := range groups {
		n += len(members)
	}
	return n
}

// smallestFirst returns each group's waiting members, by size where any of them will do for the minimum.
// Those whose volumes are not ready come last.
func smallestFirst(txn *cluster.Txn, g *gang.Gang) [][]*gang.Member {
	sorted := make([][]*gang.Member, len(g.Groups))
	for i, group := range g.Groups {
		sorted[i] = slices.Clone(group.Waiting)
		if !group.Ranked {
			slices.SortStableFunc(sorted[i], func(a, b *gang.Member) int { return cmp.Compare(a.Devices.GPUs(), b.Devices.GPUs()) })
			ready := slices.DeleteFunc(slices.Clone(sorted[i]), func(m *gang.Member) bool { return unready(txn, m) != "" })
			if len(ready) < len(sorted[i]) {
				sorted[i] = append(ready, except(sorted[i], ready)...)
			}
		}
	}
	return sorted
}

// otherMinimums lists what else would do when the first members do not fit, so that a large member
// does not keep small ones waiting: the smallest members, or for a gang that grows, one of any group.
func otherMinimums(g *gang.Gang, first, sorted [][]*gang.Member) (others [][][]*gang.Member) {
	smallest, differs := make([][]*gang.Member, len(first)), false
	for i := range first {
		smallest[i] = sorted[i][:len(first[i])]
		differs = differs || !slices.Equal(smallest[i], first[i])
		if g.Need() == 0 && len(first[i]) == 0 && len(sorted[i]) > 0 {
			one := make([][]*gang.Member, len(first))
			one[i] = sorted[i][:1]
			others = append(others, one)
		}
	}
	if differs {
		others = slices.Insert(others, 0, smallest)
	}
	return others
}

// try places exactly these members of each group, all or none: in their kept places if those are
// still good, or else within quota wherever they fit best.
func try(txn *cluster.Txn, r Request, members [][]*gang.Member) (*gang.Plan, *Failure) {
	defer txn.RollBack(txn.Mark())
	needs := newNeeds(txn, r.Gang, members, r.Patient)
	record, check := &Failure{needs: needs}, newChecker(txn, needs)
	vacated, start := needs.Vacate(txn), txn.Mark()
	if vacated == len(needs.members) && takeOver(check, needs) {
		return result(txn, needs, start), record
	}
	txn.RollBack(start)
	record.overQuota = needs.CheckQuota(txn)
	if record.overQuota != nil || unready(txn, needs.members...) != "" {
		return nil, record
	}
	// An early group's choice can shut out a later one, so a group that fails is tried again first.
	for range needs.groups {
		failed, rivals := placeGroups(check, needs.groups)
		if failed < 0 {
			plan := result(txn, needs, start)
			plan.Rivals, plan.MoreRivals = rivals, rivals >= rivalsCounted
			return plan, record
		}
		txn.RollBack(start)
		if failed == 0 {
			break
		}
		g := needs.groups[failed]
		needs.groups = slices.Insert(slices.Delete(needs.groups, failed, failed+1), 0, g)
	}
	// The diagnosis needs the fewest links that each group accepts. The one that failed asks for those already.
	for _, g := range needs.groups[1:] {
		survey{txn, g}.settleForWiring()
		survey{txn, g}.loosen()
	}
	record.refusal, record.placed, record.overShare = check.refusal, check.furthest-start, check.overShare
	return nil, record
}

// placeGroups returns the index of the first group that does not fit, or -1.
func placeGroups(check *checker, groups []*group) (failed, rivals int) {
	for i, g := range groups {
		s, start := newSearch(check, g), check.txn.Mark()
		if !s.run() {
			return i, 0
		}
		repack(check.txn, g, start)
		if len(groups) == 1 {
			rivals = s.rivals
		}
	}
	return -1, rivals
}

// takeOver puts each member exactly where its place was kept, until one such place is no longer as
// good. That includes one outside the scope, which a pod leaves that ends after its gang has moved.
func takeOver(check *checker, needs *Needs) bool {
	for _, m := range needs.members {
		kept := check.txn.Vacated(m)
		overQuota := asksMore(m, kept.Member) && check.txn.Cluster.Ledger().Check(m.Owner, m.Charge) != nil
		if m.Devices.GPUs() != kept.Member.Devices.GPUs() || overQuota || !check.addAgain(m, kept.Host(), kept.GPUs()) {
			return false
		}
	}
	return !slices.ContainsFunc(needs.groups, func(g *group) bool { return g.strays(check.txn) || g.splitsSegment(check.txn) })
}

// repack chooses each node's whole GPUs once more for all its new members together, now that it is
// known who they are and that the group spans nodes. Segments that were fitted into islands stay there.
func repack(txn *cluster.Txn, g *group, start int) {
	if g.home(txn).single(cluster.NodeLevel) {
		return
	}
	byNode := map[*cluster.Node][]*cluster.Occupant{}
	for _, o := range txn.Added(start) {
		if o.GPUs() != 0 && o.Member.Devices.Class == gang.WholeGPU && !g.segments.inIslands(o.Host()) {
			byNode[o.Host()] = append(byNode[o.Host()], o)
		}
	}
	for n, here := range byNode {
		if slices.ContainsFunc(here, func(o *cluster.Occupant) bool {
			return o.Member.Devices.Claim != nil && !o.Member.Devices.Claim.Plain()
		}) {
			// Their other devices were chosen for the GPUs that they have.
			continue
		}
		stock, asks := txn.Stock(n), make([]cluster.Ask, len(here))
		for i, o := range here {
			stock.Free |= o.GPUs()
			asks[i] = g.shapeOf(o.Member).ask
			asks[i].NearNIC = true
		}
		for i, gpus := range stock.Pack(gang.WholeGPU, asks).Sets {
			txn.Reassign(here[i], gpus)
		}
	}
}

// result turns the places that were tried since a mark into a plan.
func result(txn *cluster.Txn, needs *Needs, start int) *gang.Plan {
	plan := &gang.Plan{Gang: needs.gang, Extent: extent(txn, needs), Assignments: make([]gang.Assignment, 0, len(needs.members))}
	for _, o := range txn.Added(start) {
		a := gang.Assignment{Place: o.Place, GPUs: o.GPUs(), Segment: needs.segmentOn(txn, o.Member, o.Host())}
		if a.GPUs != 0 {
			a.UUIDs, a.Quality = o.Host().UUIDsOf(a.GPUs), o.Host().Wiring.Rate(a.GPUs)
		}
		a.NearCards, a.FarCards = o.Cards()
		plan.Assignments = append(plan.Assignments, a)
	}
	return plan
}
