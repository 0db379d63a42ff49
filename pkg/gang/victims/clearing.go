package victims

import (
	"cmp"
	"slices"
	"sort"

	"gangline.dev/gangline/pkg/gang"
	"gangline.dev/gangline/pkg/gang/cluster"
	"gangline.dev/gangline/pkg/gang/place"
)

const (
	// mostRechecks bounds the members that are placed again to put candidates back one at a time.
	mostRechecks  = 50_000
	fewCandidates = 32
)

// clearing looks for the candidates that must leave for a gang to fit.
type clearing struct {
	txn     *cluster.Txn
	gang    *gang.Gang
	patient bool
}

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
// with. It returns nil if all together are not enough.
func (cl clearing) along(order []*candidate) *Room {
	defer cl.set(false, order...)
	depth, plan, needs := cl.fewestOf(order)
	if plan == nil {
		return nil
	}
	// Putting the dearest candidate back first saves most, unless several cheap ones must go instead.
	taken := slices.SortedFunc(slices.Values(order[:depth]), dearestFirst)
	best := cl.trim(taken, plan, needs)
	if len(best.candidates) > 1 && len(best.candidates) < len(taken) {
		cl.set(true, taken...)
		slices.Reverse(taken)
		if other := cl.trim(taken, plan, needs); lossOf(other.candidates).compare(lossOf(best.candidates)) < 0 {
			best = other
		}
	}
	best.depth, best.Patient = depth, cl.patient
	cl.set(false, taken...)
	cl.trimAnywhere(best)
	return best
}

// fewestOf finds how many of the first candidates must go, by doubling and then halving, and leaves
// them aside. The plan is nil if all are too few.
func (cl clearing) fewestOf(order []*candidate) (depth int, plan *gang.Plan, needs *place.Needs) {
	tryAt := func(next int) {
		cl.set(false, order[min(next, depth):depth]...)
		cl.set(true, order[min(next, depth):next]...)
		depth = next
		plan, needs = cl.fit()
	}
	short := cl.surelyShort(order)
	if short == len(order) {
		return 0, nil, nil
	}
	tryAt(short + 1)
	for step := 1; plan == nil; step *= 2 {
		if depth == len(order) {
			return 0, nil, nil
		}
		short = depth
		tryAt(min(depth+step, len(order)))
	}
	fewest := short + 1 + sort.Search(depth-short-1, func(i int) bool {
		tryAt(short + 1 + i)
		return plan != nil
	})
	if fewest != depth {
		tryAt(fewest)
	}
	return depth, plan, needs
}

// surelyShort returns how many of the first candidates are too few by their count of GPUs alone.
func (cl clearing) surelyShort(order []*candidate) int {
	lacking := 0
	for i, minimum := range cl.gang.Minimum() {
		var sizes []int
		for _, m := range cl.gang.Groups[i].Waiting {
			sizes = append(sizes, m.Devices.GPUs())
		}
		slices.Sort(sizes)
		for _, gpus := range sizes[:len(minimum)] {
			lacking += gpus
		}
	}
	for _, n := range cl.txn.Nodes {
		lacking -= cl.txn.Stock(n).Count
	}
	for i, c := range order {
		for _, o := range c.occupants {
			lacking -= max(o.Member.Devices.GPUs(), o.GPUs().Len())
		}
		if lacking <= 0 {
			return i
		}
	}
	return len(order)
}

// trimAnywhere puts back the candidates that the gang can go round by moving to other nodes. Each
// takes a plan over the whole cluster, so a room that needs many is left as it is.
func (cl clearing) trimAnywhere(r *Room) {
	if len(r.candidates) < 2 || len(r.candidates) > fewCandidates {
		return
	}
	cl.set(true, r.candidates...)
	slices.SortFunc(r.candidates, dearestFirst)
	for _, c := range r.candidates {
		cl.set(false, c)
		if plan, _ := cl.fit(); plan != nil {
			r.plan = plan
		} else {
			cl.set(true, c)
		}
	}
	r.candidates = stillAside(r.candidates)
}

func dearestFirst(a, b *candidate) int { return cmp.Compare(b.position, a.position) }

func stillAside(candidates []*candidate) []*candidate {
	return slices.DeleteFunc(slices.Clone(candidates), func(c *candidate) bool { return !c.aside })
}

// trim puts candidates back, in order, as long as the gang still fits on the nodes of a plan.
func (cl clearing) trim(aside []*candidate, plan *gang.Plan, needs *place.Needs) *Room {
	t := trimmer{clearing: cl, plan: plan, needs: needs, lead: needs.LoosestLead(cl.txn), rooms: map[*cluster.Node]int{}, rechecksLeft: mostRechecks}
	for _, a := range plan.Assignments {
		t.rooms[cl.txn.Cluster.Nodes.Get(a.Node)] = 0
	}
	everywhere := cl.txn.Nodes
	defer func() { cl.txn.Nodes = everywhere }()
	cl.txn.Nodes = slices.DeleteFunc(slices.Clone(everywhere), t.isElsewhere)
	t.recount(cl.txn.Nodes)

	// Candidates on other nodes matter only through quota and rules between pods.
	var near, far []*candidate
	for _, c := range aside {
		if len(t.nodesOf(c)) > 0 {
			near = append(near, c)
		} else {
			far = append(far, c)
		}
	}
	t.putBack(far)
	t.putBack(near)
	return &Room{plan: t.plan, candidates: stillAside(aside)}
}

// trimmer is the state of one trim.
type trimmer struct {
	clearing clearing
	// plan holds with the candidates that are aside now.
	plan  *gang.Plan
	needs *place.Needs
	lead  place.Lead
	// rooms has how many of the leading members each planned node holds, and room their sum.
	rooms              map[*cluster.Node]int
	room, rechecksLeft int
}

func (t *trimmer) isElsewhere(n *cluster.Node) bool {
	_, planned := t.rooms[n]
	return !planned
}

func (t *trimmer) nodesOf(c *candidate) (nodes []*cluster.Node) {
	for _, o := range c.occupants {
		if !t.isElsewhere(o.Host()) {
			nodes = append(nodes, o.Host())
		}
	}
	return nodes
}

func (t *trimmer) recount(nodes []*cluster.Node) {
	for _, n := range nodes {
		room := t.lead.Room(t.clearing.txn, n)
		t.room, t.rooms[n] = t.room+room-t.rooms[n], room
	}
}

func (t *trimmer) set(aside bool, c *candidate) {
	t.clearing.set(aside, c)
	t.recount(t.nodesOf(c))
}

// seemsToFit goes by GPUs and quota alone, which is cheap and nearly always right.
func (t *trimmer) seemsToFit() bool {
	return t.room >= t.lead.Members && t.needs.CheckQuota(t.clearing.txn) == nil
}

// putBack returns all the candidates with which the gang seems to fit. Only if the planner then
// disagrees is it asked about each candidate.
func (t *trimmer) putBack(candidates []*candidate) {
	for _, c := range candidates {
		t.set(false, c)
		if !t.seemsToFit() {
			t.set(true, c)
		}
	}
	if !slices.ContainsFunc(candidates, func(c *candidate) bool { return !c.aside }) {
		return
	}
	if plan, _ := t.clearing.fit(); plan != nil {
		t.plan = plan
		return
	}
	for _, c := range candidates {
		t.set(true, c)
	}
	for _, c := range candidates {
		t.set(false, c)
		if plan := t.recheck(); plan != nil {
			t.plan = plan
		} else {
			t.set(true, c)
		}
	}
}

// recheck asks the planner for a plan, unless the gang seems not to fit or the rechecks are used up.
func (t *trimmer) recheck() (plan *gang.Plan) {
	if !t.seemsToFit() {
		return nil
	}
	t.rechecksLeft -= len(t.plan.Assignments)
	if t.rechecksLeft >= 0 {
		plan, _ = t.clearing.fit()
	}
	return plan
}
