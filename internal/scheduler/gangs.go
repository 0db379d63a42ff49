package scheduler

import (
	"context"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"gangline.dev/gangline/internal/explain"
	"gangline.dev/gangline/internal/scheduler/filters"
	"gangline.dev/gangline/internal/scheduler/nodes"
	"gangline.dev/gangline/internal/scheduler/report"
	"gangline.dev/gangline/internal/workload"
	"gangline.dev/gangline/pkg/gang"
	"gangline.dev/gangline/pkg/gang/cluster"
	"gangline.dev/gangline/pkg/gang/lifecycle"
	"gangline.dev/gangline/pkg/gang/queue"
)

// gangs takes each gang through its life cycle: it observes the gang, steps it, and does what the
// step says.
type gangs struct {
	ctx      context.Context
	settings lifecycle.Settings
	levels   []string

	cluster      *cluster.Cluster
	queue        *queue.Queue
	nodes        *nodes.Set
	alarms       *alarms
	readers      *readers
	placeholders *placeholders
	reporter     *report.Reporter
	reasons      *report.Reasons
	records      *records
	priorities   priorities
	stops        stops
	comebacks    comebacks
	overdue      overdue
	// resourceQuotas has the gangs that lack pods, by namespace.
	resourceQuotas resourceQuotas

	byKey map[string]*gangState
	// inGroup counts the gangs of each explicit group, which has one for each owner.
	inGroup map[string]int
	// stale has the gangs that something has happened to since they were last reviewed.
	stale map[*gangState]struct{}
}

// gangState is one gang, for as long as it has pods or kept places.
type gangState struct {
	key, name, group string
	pods, succeeded  map[types.UID]*podState
	reader           reader
	life             lifecycle.State
	recorded         recorded
	changes          changes
	// series is what it has in common with a gang that may follow it, and is empty once one has.
	series  string
	trouble trouble
	later   laterMembers
	pacing  pacing

	// news and gone are for the next review. Gone has the pods that left a place without having succeeded.
	news lifecycle.News
	gone []*podState
	// attempting is true from a plan until each of its pods is bound or has failed.
	attempting bool

	// waiting, object and wakeAt are as of the last review.
	waiting []*podState
	object  corev1.ObjectReference
	wakeAt  time.Time
	why     reason
}

// reason is why a gang waits.
type reason struct {
	cause   gang.Cause
	message string
	// hold is the gang's own, if it has one.
	hold *gang.HoldSummary
}

// ensure returns a gang's state, which it makes if the gang is new.
func (all *gangs) ensure(id workload.Gang) *gangState {
	g := all.byKey[id.Key]
	if g == nil {
		g = &gangState{key: id.Key, name: id.Name, group: id.Group, pods: map[types.UID]*podState{}, succeeded: map[types.UID]*podState{}}
		g.reader = reader{all: all.readers, gang: g}
		all.byKey[id.Key] = g
		all.inGroup[g.group]++
	}
	return g
}

func (all *gangs) forget(g *gangState) {
	if all.byKey[g.key] != g {
		return
	}
	delete(all.byKey, g.key)
	all.inGroup[g.group]--
	if all.inGroup[g.group] == 0 {
		delete(all.inGroup, g.group)
	}
}

func (all *gangs) markStale(g *gangState) {
	all.stale[g] = struct{}{}
	g.pacing.changed = true
}

// reviewStale reviews gangs until none is stale, and reports whether it reviewed any.
func (all *gangs) reviewStale(now time.Time) (reviewed bool) {
	for len(all.stale) > 0 {
		for g := range all.stale {
			delete(all.stale, g)
			if all.canRest(g, now) {
				all.putOff(g)
				continue
			}
			reviewed, g.pacing = true, pacing{}
			all.records.resume(g, now)
			all.succeed(g)
			gone := g.gone
			o := all.review(g, now)
			g.changes.follow(all, g, &o, now)
			all.records.reviewed(g, &o, gone, now)
			g.pacing.restsUntil = restAfter(&o, &g.life, now)
		}
	}
	return reviewed
}

// review steps a gang, does what the step says, and returns what it observed.
func (all *gangs) review(g *gangState, now time.Time) lifecycle.Observation {
	o := all.observe(g, now)
	life, do := lifecycle.Step(all.settings, g.life, o, now)
	g.life = life
	all.placeholders.keep(g.key, life.Holds)
	all.wake(g, do.Wake)
	if o.Attempting {
		return o
	}
	if !o.Loading {
		g.fixTerms(o.Placed)
		all.priorities.tell(all.reporter, g)
	}
	all.comebacks.note(g.series, g.key, life.Comeback)
	if len(o.Placed)+len(life.Holds) > 0 && life.HasTerms() {
		all.cluster.SetTerms(g.key, all.stops.withoutVitalExtras(g, life.Terms))
	}
	if do.Recover == nil {
		all.tellOfTrouble(g, o)
	}
	if do.Request != nil {
		do.Request.UID = string(g.uid())
		all.queue.Set(do.Request)
		return o
	}
	all.queue.Delete(g.key)
	switch {
	case do.Release:
		all.stops.release(g, o, now)
	case do.Finish != nil:
		all.stops.finish(g, g.podsOf(o.Placed), *do.Finish, now)
	case do.Recover != nil:
		all.recover(g, o, do.Recover, now)
	case len(g.waiting) == 0:
		all.stopWaiting(g)
	case do.Reason != nil:
		all.wait(g, reason{cause: do.Reason.Cause, message: all.inWords(g, do.Reason)})
	}
	if len(g.pods)+len(g.succeeded)+len(life.Holds) == 0 {
		all.forget(g)
	}
	return o
}

// wake has a gang reviewed at a later time, unless that is zero.
func (all *gangs) wake(g *gangState, at time.Time) {
	if at.IsZero() || at.Equal(g.wakeAt) {
		return
	}
	g.wakeAt = at
	all.reviewAt(g, at)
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
	case lifecycle.Retrying:
		return explain.Retrying(name, filters.PodOf(r.Failure.Member).Name, r.Failure.Node, r.Failure.Cause)
	}
	return explain.Blocked(name, r.Problem)
}

// explain passes on the queue's reason why a gang waits.
func (all *gangs) explain(key string, r *gang.Reason, now time.Time) {
	g := all.byKey[key]
	why := reason{cause: r.Cause, message: explain.Waiting(g.name, r, now)}
	if r.Cause == gang.OverQuota && len(g.waiting) > 0 && g.waiting[0].part.Gang.Alone() && workload.DeploymentOf(g.waiting[0].pod) != "" {
		// Following the Deployment itself would review each of its pods at every change of its status.
		why.message = explain.WithPossibleRollout(why.message)
	}
	if r.Cause != gang.Reserved {
		why.hold = r.Hold
	}
	all.wait(g, why)
	all.records.explained(g, now)
}

// wait tells a gang's waiting pods, and their workload, why they wait.
func (all *gangs) wait(g *gangState, why reason) {
	why.message = g.changes.withCause(why.message)
	g.why = why
	m := g.message(why.message, g.waiting)
	m.Cause = string(why.cause)
	all.reasons.Set(g.key, m)
}

func (all *gangs) stopWaiting(g *gangState) {
	g.why = reason{}
	all.reasons.Forget(g.key)
}

// message addresses a text to some of a gang's pods.
func (g *gangState) message(text string, to []*podState) report.Message {
	pods := make([]*corev1.Pod, len(to))
	for i, p := range to {
		pods[i] = p.pod
	}
	return report.Message{Text: text, Pods: pods, Workload: g.object}
}
