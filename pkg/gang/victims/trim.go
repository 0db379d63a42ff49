package victims

import (
	"cmp"
	"slices"

	"gangline.dev/gangline/pkg/gang"
	"gangline.dev/gangline/pkg/gang/cluster"
	"gangline.dev/gangline/pkg/gang/place"
)

const fewCandidates = 32

// trimAnywhere puts back the candidates that the gang can go round by moving to other nodes. Each
// takes a plan over the whole cluster, so a room that needs many is left as it is.
func (cl clearing) trimAnywhere(r *Room) {
	if len(r.candidates) < 2 || len(r.candidates) > fewCandidates {
		return
	}
	cl.set(true, r.candidates...)
	slices.SortFunc(r.candidates, dearestFirst)
	for _, c := range r.candidates {
		if cl.txn.Meter.Skip() {
			break
		}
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

// trim puts candidates back, in order, as long as the gang still fits on the nodes of a plan. It returns
// nil if the effort runs out before it is known which of the candidates on other nodes are in the way.
func (cl clearing) trim(aside []*candidate, plan *gang.Plan, needs *place.Needs) *Room {
	t := trimmer{clearing: cl, plan: plan, needs: needs, lead: needs.LoosestLead(cl.txn), rooms: map[*cluster.Node]int{}}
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
	if settled := t.putBack(far); !settled {
		return nil
	}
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
	rooms map[*cluster.Node]int
	room  int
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
// disagrees is it asked about each half of them, and so on. The result is false if the effort ran out
// first, which leaves candidates aside that the gang might do with.
func (t *trimmer) putBack(candidates []*candidate) (settled bool) {
	for _, c := range candidates {
		t.set(false, c)
		if !t.seemsToFit() {
			t.set(true, c)
		}
	}
	if !slices.ContainsFunc(candidates, func(c *candidate) bool { return !c.aside }) {
		return true
	}
	if plan, _ := t.clearing.fit(); plan != nil {
		t.plan = plan
		return true
	}
	for _, c := range candidates {
		t.set(true, c)
	}
	half := len(candidates) / 2
	return half == 0 || !t.clearing.txn.Meter.Skip() && t.putBack(candidates[:half]) && t.putBack(candidates[half:])
}
