package scheduler

import (
	"context"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"gangline.dev/gangline/internal/explain"
	"gangline.dev/gangline/internal/scheduler/nodes"
	"gangline.dev/gangline/internal/scheduler/report"
	"gangline.dev/gangline/internal/workload"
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
	claims       *podClaims
	placeholders *placeholders
	reporter     *report.Reporter
	reasons      *report.Reasons
	scaling      *scaling
	records      *records
	priorities   priorities
	limits       timeLimits
	stops        stops
	comebacks    comebacks
	moves        moves
	overdue      overdue
	// resourceQuotas has the gangs that lack pods, by namespace.
	resourceQuotas resourceQuotas

	byKey map[string]*gangState
	// inGroup counts the gangs of each explicit group, which has one for each owner.
	inGroup map[string]int
	// stale has the gangs that something has happened to since they were last reviewed.
	stale map[*gangState]struct{}
	// rewording is true while an alarm is set to word the reasons that give times again.
	rewording bool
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
	limited limited
	moving  moving

	// news and gone are for the next review. Gone has the pods that left a place without having succeeded.
	news lifecycle.News
	gone []*podState
	// attempting is true from a plan until each of its pods is bound or has failed.
	attempting bool

	// waiting, object and wakeAt are as of the last review.
	waiting []*podState
	// spec is as of the last review that found pods which were not leaving.
	spec lifecycle.Spec
	// unready is the first pod that does not count because of a claim, if there is one.
	unready *podState
	object  corev1.ObjectReference
	wakeAt  time.Time
	why     reason
	marks   marks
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
	// A change to its workload must not have it reviewed beside the gang that takes its key.
	g.reader.forget()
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
	before := g.life.Comeback
	g.life = life
	g.noteWhole(&o)
	all.placeholders.keep(g.key, life.Holds)
	all.wake(g, do.Wake)
	if o.Attempting {
		return o
	}
	if !o.Loading {
		if len(o.Placed)+len(o.Waiting) > 0 {
			g.spec = o.Spec
		}
		g.fixTerms(o.Placed)
		all.priorities.tell(all.reporter, g)
	}
	all.noteComeback(g, before.Due)
	all.moves.follow(g, before.To, o.Abandoned)
	if len(o.Placed)+len(life.Holds) > 0 && life.HasTerms() {
		terms := all.stops.withoutVitalExtras(g, life.Terms)
		terms.Movable = all.moves.offerOf(g, &o)
		all.cluster.SetTerms(g.key, terms)
	}
	if do.Recover == nil {
		all.tellOfTrouble(g, o, now)
	}
	if do.Warn {
		all.limits.warn(g, g.podsOf(o.Placed))
	}
	if do.Request != nil {
		all.moves.enter(g, do.Request)
		all.queue.Set(do.Request)
		return o
	}
	all.queue.Delete(g.key)
	all.scaling.forget(g)
	all.moves.leave(g, now)
	switch {
	case do.Expire:
		all.limits.expire(g, g.podsOf(o.Placed), now)
	case do.Release:
		all.stops.release(g, o, now)
	case do.Finish != nil:
		all.stops.finish(g, g.podsOf(o.Placed), *do.Finish, now)
	case do.Recover != nil:
		all.recover(g, o, do.Recover, now)
	case len(g.waiting) == 0:
		all.stopWaiting(g)
	case g.unready != nil && (do.Reason == nil || do.Reason.Cause == lifecycle.TooFewPods):
		all.wait(g, reason{cause: lifecycle.TooFewPods, message: explain.ClaimUnready(g.name, g.unready.pod.Name, g.unready.claims.wish.Unready)})
	case do.Reason != nil:
		all.wait(g, reason{cause: do.Reason.Cause, message: all.inWords(g, do.Reason)})
	}
	if len(g.pods)+len(g.succeeded)+len(life.Holds) == 0 {
		all.forget(g)
		all.moves.awaitReturn(g.life.Comeback.To, g.object, now)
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

// message addresses a text to some of a gang's pods.
func (g *gangState) message(text string, to []*podState) report.Message {
	pods := make([]*corev1.Pod, len(to))
	for i, p := range to {
		pods[i] = p.pod
	}
	return report.Message{Text: text, Pods: pods, Workload: g.object}
}
