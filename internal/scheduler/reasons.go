package scheduler

import (
	"time"

	"k8s.io/apimachinery/pkg/types"

	"gangline.dev/gangline/internal/explain"
	"gangline.dev/gangline/internal/scheduler/filters"
	"gangline.dev/gangline/internal/workload"
	"gangline.dev/gangline/pkg/gang"
	"gangline.dev/gangline/pkg/gang/lifecycle"
)

// rewordEvery is how often the distances of the times in reasons are brought up to date.
const rewordEvery = time.Minute

// reason is why a gang waits.
type reason struct {
	cause   gang.Cause
	message string
	// hold is the gang's own, if it has one.
	hold *gang.HoldSummary
	// timed is what the message was made from, if it gives a time with its distance.
	timed *gang.Reason
}

func (all *gangs) inWords(g *gangState, r *lifecycle.Reason) string {
	name := g.name
	switch r.Cause {
	case lifecycle.TooFewPods:
		if blockage := all.blockage(g); blockage != "" {
			return explain.IncompleteFor(name, r.Have, r.Need, blockage)
		}
		if g.group != "" && all.inGroup[g.group] > 1 && r.Gated == 0 {
			return explain.IncompleteFor(name, r.Have, r.Need, explain.OtherOwnersInGroup)
		}
		return explain.Incomplete(name, r.Have, r.Need, r.Gated)
	case lifecycle.TimedOut:
		return explain.AfterTimeOut(name, g.restrictingPod())
	case lifecycle.Retrying:
		return explain.Retrying(name, filters.PodOf(r.Failure.Member).Name, r.Failure.Node, r.Failure.Cause)
	}
	return explain.Blocked(name, r.Problem)
}

// explain passes on the queue's reason why a gang waits.
func (all *gangs) explain(key string, r *gang.Reason, now time.Time) {
	g := all.byKey[key]
	if r.Remedy != nil && r.Remedy.Movable && !all.moves.wouldComeBack(g) {
		r = new(*r)
		r.Remedy = nil
	}
	why := reason{cause: r.Cause, message: explain.Waiting(g.name, r, now)}
	if explain.HasTimes(r) {
		why.timed = r
		all.rewordLater(now)
	}
	if r.Cause == gang.OverQuota && len(g.waiting) > 0 && g.waiting[0].part.Gang.Alone() && workload.DeploymentOf(g.waiting[0].pod) != "" {
		// Following the Deployment itself would review each of its pods at every change of its status.
		why.message = explain.WithPossibleRollout(why.message)
	}
	if r.Cause != gang.Reserved {
		why.hold = r.Hold
	}
	g.setReason(why)
	all.scaling.note(g)
	all.records.explained(g, now)
}

// rewordLater has the reasons that give times worded again, for as long as there are any. On a quiet
// cluster nothing else would touch them, and "in 3 days" would stand for three days.
func (all *gangs) rewordLater(now time.Time) {
	if all.rewording {
		return
	}
	all.rewording = true
	all.alarms.set(now.Add(rewordEvery), func(now time.Time) {
		all.rewording = false
		for key, g := range all.byKey {
			if g.why.timed != nil && len(g.waiting) > 0 && !g.attempting {
				all.explain(key, g.why.timed, now)
			}
		}
	})
}

// wait tells the waiting pods of a gang that is not in line, and their workload, why they wait.
func (all *gangs) wait(g *gangState, why reason) {
	g.setReason(why)
	all.scaling.forget(g)
	all.sendReason(g)
}

func (g *gangState) setReason(why reason) {
	why.message = g.changes.withCause(why.message)
	if g.life.Comeback.Cause == lifecycle.Idle {
		why.message = explain.AfterIdle(why.message, g.restrictingPod())
	}
	g.why = why
}

// sendReason has a gang's reason and marks written.
func (all *gangs) sendReason(g *gangState) {
	m := g.message(g.why.message, g.waiting)
	m.Cause, m.Nominated = string(g.why.cause), g.marks.nominated
	if g.marks.OverQuota && g.why.cause.Never() {
		m.Text = explain.AlsoOverQuota(m.Text)
	}
	if requested := all.scaling.purchases.follow(g); requested {
		m.Text = explain.WithRequest(m.Text)
	} else if members := g.needsNodes(); len(members) > 0 {
		m.NeedNodes = make(map[types.UID]bool, len(members))
		for _, member := range members {
			m.NeedNodes[types.UID(member.ID)] = true
		}
	}
	all.reasons.Set(g.key, m)
}

func (all *gangs) stopWaiting(g *gangState) {
	g.why = reason{}
	all.scaling.forget(g)
	all.reasons.Forget(g.key)
}
