package victims

import (
	"slices"

	"gangline.dev/gangline/pkg/gang"
	"gangline.dev/gangline/pkg/gang/cluster"
	"gangline.dev/gangline/pkg/gang/place"
)

// clearing looks for the candidates that must leave for a gang to fit.
type clearing struct {
	txn     *cluster.Txn
	gang    *gang.Gang
	least   *place.Least
	patient bool
}

func (r Request) clearing(patient bool) clearing { return clearing{r.Txn, r.Gang, r.Least, patient} }

// set takes the occupants of candidates off their nodes, or puts them back.
func (cl clearing) set(aside bool, candidates ...*candidate) {
	for _, c := range candidates {
		switch {
		case aside && !c.aside:
			for _, o := range slices.Backward(c.occupants) {
				cl.txn.SetAside(o)
			}
		case !aside && c.aside:
			for _, o := range c.occupants {
				cl.txn.PutBack(o)
			}
		}
		c.aside = aside
	}
}

func (cl clearing) fit() (*gang.Plan, *place.Needs) { return place.Fit(cl.txn, cl.gang, cl.patient) }

// along sets candidates aside in order until the gang fits, and then puts back all that it can do
// with. It returns nil if all together are not enough, or if the effort runs out.
func (cl clearing) along(order []*candidate) *Room {
	defer cl.set(false, order...)
	depth, plan, needs := cl.fewestOf(order)
	if plan == nil {
		return nil
	}
	// Putting the dearest candidate back first saves most, unless several cheap ones must go instead.
	taken := slices.SortedFunc(slices.Values(order[:depth]), dearestFirst)
	best := cl.trim(taken, plan, needs)
	if best == nil {
		return nil
	}
	if len(best.candidates) > 1 && len(best.candidates) < len(taken) && !cl.txn.Meter.Skip() {
		cl.set(true, taken...)
		slices.Reverse(taken)
		if other := cl.trim(taken, plan, needs); other != nil && lossOf(other.candidates).compare(lossOf(best.candidates)) < 0 {
			best = other
		}
	}
	best.depth, best.Patient = depth, cl.patient
	cl.set(false, taken...)
	cl.trimAnywhere(best)
	return best
}

// fewestOf finds how many of the first candidates must go, by doubling and then halving, and leaves
// them aside. The plan is nil if all are too few. Once the effort is spent, it settles for too many.
func (cl clearing) fewestOf(order []*candidate) (depth int, plan *gang.Plan, needs *place.Needs) {
	tryAt := func(next int) {
		cl.set(false, order[min(next, depth):depth]...)
		cl.set(true, order[min(next, depth):next]...)
		depth = next
		plan, needs = cl.fit()
	}
	short := cl.surelyShort(order)
	if short == len(order) || !cl.txn.Meter.Overdraw() {
		return 0, nil, nil
	}
	tryAt(short + 1)
	for step := 1; plan == nil; step *= 2 {
		// The next step is as large as all before it, so the effort must leave room for undoing it.
		for _, c := range order[depth:min(depth+step, len(order))] {
			cl.txn.Meter.Spend(len(c.occupants), cluster.Move)
		}
		if depth == len(order) || !cl.txn.Meter.Overdraw() {
			return 0, nil, nil
		}
		if cl.txn.Meter.Skip() {
			step = len(order)
		}
		short = depth
		tryAt(min(depth+step, len(order)))
	}
	enough, best, bestNeeds := depth, plan, needs
	for short+1 < enough && !cl.txn.Meter.Skip() {
		tryAt((short + enough + 1) / 2)
		if plan == nil {
			short = depth
		} else {
			enough, best, bestNeeds = depth, plan, needs
		}
	}
	cl.set(true, order[min(depth, enough):enough]...)
	return enough, best, bestNeeds
}
