package victims

import (
	"slices"

	"gangline.dev/gangline/pkg/gang/cluster"
	"gangline.dev/gangline/pkg/quota"
)

// This file tells by counting alone that some candidates are too few. That takes a hundredth of the time
// that it takes to ask the planner, and it is the outcome of most searches in a long line.

// surelyShort returns how many of the first candidates free too few GPUs in the right places.
func (cl clearing) surelyShort(order []*candidate) int {
	txn, least := cl.txn, cl.least
	if least.GPUs == 0 {
		return 0
	}
	pool, tally := least.Pool(txn.Filters), least.Tally(txn)
	txn.Meter.Spend(len(txn.Nodes), cluster.Glance)
	for _, n := range txn.Nodes {
		if n.Stock().Count >= least.GPUs && pool.Has(n.Name) {
			tally.Add(n, txn.Stock(n).Count/least.GPUs)
		}
	}
	freed, counted := map[*cluster.Node]int{}, map[*cluster.Occupant]bool{}
	for i, c := range order {
		for _, o := range c.occupants {
			n := o.Host()
			if counted[o] || !n.Known() || !pool.Has(n.Name) {
				continue
			}
			txn.Meter.Spend(4, cluster.Glance)
			had := txn.Stock(n).Count + freed[n]
			gpus := cl.freedBy(o)
			counted[o], freed[n] = true, freed[n]+gpus
			tally.Add(n, (had+gpus)/least.GPUs-had/least.GPUs)
		}
		if tally.Enough() {
			return i
		}
	}
	return len(order)
}

// freedBy returns no less than how many GPUs the gang gains on an occupant's node when that has gone.
func (cl clearing) freedBy(o *cluster.Occupant) int {
	held, _ := cl.txn.Rights.Held(o.Host())
	return max(o.Member.Devices.Count, o.GPUs().Len()) - (o.GPUs() & held & o.Host().Usable()).Len()
}

// staysOverQuota reports whether the gang would be over its limit even if all these targets had gone.
func (e evictor) staysOverQuota(targets []*target) bool {
	ledger, lifted := e.request.Txn.Cluster.Ledger(), map[*cluster.Occupant]bool{}
	for _, t := range targets {
		for _, o := range t.candidate.occupants {
			if !lifted[o] {
				lifted[o] = true
				ledger.Remove(o.Charge())
				defer ledger.Add(o.Charge())
			}
		}
	}
	e.request.Txn.Meter.Spend(2*len(lifted), cluster.Weighing)
	return e.request.Failure.Needs().CheckQuota(e.request.Txn) != nil
}

// tooFewTargets reports whether all that the gang may evict would leave it short of quota or of GPUs.
func (e evictor) tooFewTargets() bool {
	cl := e.request.clearing(false)
	if cl.least.Members == 0 {
		return false
	}
	if _, over := e.request.Failure.OverQuota(); over && cl.least.Uniform && e.staysOverQuota(e.targets(e.request.drawOnQuota())) {
		return true
	}
	pool := cl.least.Pool(e.request.Txn.Filters)
	inPool := func(occupants []*cluster.Occupant) bool {
		return slices.ContainsFunc(occupants, func(o *cluster.Occupant) bool { return pool.Has(o.Node) })
	}
	if cl.least.GPUs == 0 {
		return false
	}
	// The empty candidate stands for evicting nobody in the pool, which may be enough.
	candidates := append(weigh(e.targets(inPool)), &candidate{})
	return cl.surelyShort(candidates) == len(candidates)
}

// drawOnQuota returns a test of whether any of some occupants counts against a limit of the gang's owners.
func (r Request) drawOnQuota() func([]*cluster.Occupant) bool {
	type answer struct {
		groups []string
		draws  bool
	}
	answers := map[string]answer{}
	draws := func(o *cluster.Occupant) bool {
		owner := o.Member.Owner
		a, known := answers[owner.Name]
		if !known || !slices.Equal(a.groups, owner.Groups) {
			competes := func(c quota.Charge) bool { return r.Txn.Cluster.Ledger().Compete(c.User, owner) }
			a = answer{owner.Groups, slices.ContainsFunc(r.Failure.Needs().Charges(), competes)}
			answers[owner.Name] = a
		}
		return a.draws
	}
	return func(occupants []*cluster.Occupant) bool { return slices.ContainsFunc(occupants, draws) }
}

// likelyFirst holds each candidate back until those before it have freed enough GPUs for a member on
// one of its nodes, unless it has quota that the gang lacks. Until then it could be in the way only
// through rules between pods, and setting thousands aside for nothing is most of the cost of a search.
func (r Request) likelyFirst(order []*candidate) []*candidate {
	needs, drawOnQuota := r.Failure.Needs(), r.drawOnQuota()
	_, overQuota := r.Failure.OverQuota()
	type node struct {
		lacks    int
		heldBack []*candidate
	}
	nodes, listed := map[*cluster.Node]*node{}, make(map[*candidate]bool, len(order))
	sorted := make([]*candidate, 0, len(order))
	list := func(candidates ...*candidate) {
		for _, c := range candidates {
			if !listed[c] {
				listed[c], sorted = true, append(sorted, c)
			}
		}
	}
	for _, c := range order {
		r.Txn.Meter.Spend(len(c.occupants), cluster.Weighing)
		for _, o := range c.occupants {
			gpus, mayUse := needs.FewestGPUsOn(o.Host())
			if !mayUse {
				continue
			}
			n := nodes[o.Host()]
			if n == nil {
				n = &node{lacks: gpus - r.Txn.Stock(o.Host()).Count}
				nodes[o.Host()] = n
			}
			n.lacks, n.heldBack = n.lacks-r.clearing(false).freedBy(o), append(n.heldBack, c)
			if n.lacks <= 0 {
				list(n.heldBack...)
				n.heldBack = nil
			}
		}
		if (overQuota || needs.PricedByGPU()) && drawOnQuota(c.occupants) {
			list(c)
		}
	}
	list(order...)
	return sorted
}
