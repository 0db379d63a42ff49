package simulation

import (
	"slices"
	"time"

	"gangline.dev/gangline/pkg/gang"
	"gangline.dev/gangline/pkg/gang/lifecycle"
)

// slowestBind is the longest that an attempt takes, which is when a volume has to be provisioned.
const slowestBind = 20 * time.Second

// attempt carries a plan out, as binder.go of internal/scheduler and the framework do.
type attempt struct {
	gang   *gangState
	result lifecycle.Attempt
	// open has the pods whose outcome is not known yet, and reserved those that passed their scheduling cycle.
	open, reserved []*pod
}

func (g *gangState) begin(plan *gang.Plan) {
	l := g.leader
	a := &attempt{gang: g, result: lifecycle.Attempt{Plan: plan}}
	g.attempt, g.news.Began = a, plan
	l.touch(g.job)
	for _, assigned := range plan.Assignments {
		g.dropPlaceholder(assigned.Member.Replaces)
	}
	cycles := newFilters(l.w, l.places())
	for _, assigned := range plan.Assignments {
		if p := g.job.pod(assigned.Member.ID); p != nil {
			l.planned[p], a.open = assigned.Place, append(a.open, p)
		} else {
			g.placeholders = append(g.placeholders, assigned.Place)
		}
	}
	for _, p := range a.open {
		if refusal := a.cycle(p, cycles); refusal != "" {
			a.abort(p, refusal)
			return
		}
	}
	a.result.Permitted = true
	for _, p := range a.open {
		delay := apiDelay
		if p.role.volume {
			delay = slowestBind
		}
		l.after(l.w.dice.between(0, delay), func() { a.bind(p) })
	}
	a.endIfSettled()
	l.w.faults.interrupt()
}

// cycle is a pod's scheduling cycle, which sees the volumes of the members before it.
func (a *attempt) cycle(p *pod, f *filters) (refusal string) {
	w, place := p.w, a.gang.leader.planned[p]
	refusal = f.Fits(p.member, place.Node)
	switch {
	case refusal != "":
		w.history.fail(p.job.key, "has a plan that the filters refuse on %s: %s", place.Node, refusal)
	case w.faults.strikes(40):
		w.history.note(p.job.key, refusedBeforePermit, p.member.ID)
		refusal = "a plugin refused it"
	default:
		f.assume(place)
		a.reserved = append(a.reserved, p)
	}
	return refusal
}

// abort frees the places of the plan. The pods that wait in Permit give theirs up a moment later.
func (a *attempt) abort(failed *pod, cause string) {
	for _, assigned := range a.result.Plan.Assignments {
		if lifecycle.IsPlaceholder(assigned.Member) {
			a.gang.dropPlaceholder(assigned.Member.ID)
		}
	}
	a.settle(failed, cause)
	for _, p := range slices.Clone(a.open) {
		if slices.Contains(a.reserved, p) {
			a.gang.leader.after(time.Millisecond, func() { a.settle(p, cause) })
		} else {
			a.settle(p, cause)
		}
	}
}

func (a *attempt) bind(p *pod) {
	w, place := p.w, a.gang.leader.planned[p]
	switch {
	case p.gone:
	case w.node(place.Node) == nil:
		a.settle(p, "the node is gone")
	case w.faults.strikes(25):
		w.history.note(p.job.key, refusedAfterPermit, p.member.ID)
		a.settle(p, "the API server refused the bind")
	default:
		p.bind(w.node(place.Node), place.UUIDs)
		a.settle(p, "")
	}
}

// settle records how a pod fared, unless that is known already.
func (a *attempt) settle(p *pod, failure string) {
	l, at := a.gang.leader, slices.Index(a.open, p)
	if at < 0 {
		return
	}
	a.open = slices.Delete(a.open, at, at+1)
	if failure != "" && a.result.Failure == nil {
		f := &lifecycle.Failure{Member: p.member, Node: l.planned[p].Node, Cause: failure}
		for _, assigned := range a.result.Plan.Assignments {
			other := p.job.pod(assigned.Member.ID)
			if other != p && assigned.Node == f.Node && slices.Contains(a.reserved, other) {
				f.Beside++
			}
		}
		a.result.Failure = f
	}
	if failure != "" {
		delete(l.planned, p)
		l.cluster.Remove(p.member.ID)
	}
	a.endIfSettled()
}

func (a *attempt) endIfSettled() {
	if g := a.gang; len(a.open) == 0 {
		g.attempt, g.news.Ended = nil, &a.result
		g.leader.touch(g.job)
	}
}
