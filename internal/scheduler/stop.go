package scheduler

import (
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/klog/v2"

	"gangline.dev/gangline/internal/explain"
	"gangline.dev/gangline/internal/scheduler/report"
	"gangline.dev/gangline/internal/scheduler/stop"
	"gangline.dev/gangline/internal/workload"
	"gangline.dev/gangline/pkg/gang"
	"gangline.dev/gangline/pkg/gang/lifecycle"
)

// stops is what the gangs need to end pods.
type stops struct {
	stopper *stop.Stopper
	// unfinished has the pods that an earlier leader marked as victims and did not get to end.
	unfinished []*podState
}

// release stops a gang that has been below its minimum for too long.
func (all *gangs) release(g *gangState, o lifecycle.Observation, now time.Time) {
	klog.FromContext(all.ctx).Info("Releasing a gang that is short of members", "gang", g.name, "placed", len(o.Placed), "minimum", o.Spec.Min)
	message := explain.Released(g.name, len(o.Placed), o.Spec.Min, all.settings.ReleaseAfter)
	all.stop(g, g.podsOf(o.Placed), lifecycle.Stop{Reason: report.Released, Message: message, At: now}, now)
}

// finishStop notes a pod that an earlier leader marked as a victim. How to end it depends on the rest
// of its gang, so that is left to finishStops.
func (all *gangs) finishStop(p *podState, _ time.Time) {
	if report.EvictionOf(p.pod) != nil && !p.leaving() {
		all.stops.unfinished = append(all.stops.unfinished, p)
	}
}

// finishStops goes on with the stops of an earlier leader, once every pod has found its gang.
func (all *gangs) finishStops(now time.Time) {
	if len(all.stops.unfinished) == 0 {
		return
	}
	byGang := map[*gangState][]*podState{}
	for _, p := range all.stops.unfinished {
		if p.gang != nil && p.gang.pods[p.pod.UID] == p && report.EvictionOf(p.pod) != nil {
			byGang[p.gang] = append(byGang[p.gang], p)
		}
	}
	all.stops.unfinished = nil
	for g, victims := range byGang {
		c := report.EvictionOf(victims[0].pod)
		all.stop(g, victims, lifecycle.Stop{Reason: c.Reason, Message: c.Message, At: c.LastTransitionTime.Time}, now)
	}
}

// stop ends some or all of a gang's pods, without failing their workload. They keep their places
// until they have ended. Victims may be ending already.
func (all *gangs) stop(g *gangState, victims []*podState, why lifecycle.Stop, now time.Time) {
	all.stopUntil(g, victims, why, now, nil)
}

// stopUntil is stop, and keeps the gang's workloads suspended until a channel is closed or another
// leader takes over. The victims may be pods that wait. Those of a workload that cannot be suspended,
// for which workload.StoppingOf gives no Workload, are deleted.
func (all *gangs) stopUntil(g *gangState, victims []*podState, why lifecycle.Stop, now time.Time, until <-chan struct{}) {
	g.news.Stopped = &why
	all.markStale(g)
	if len(victims) == 0 {
		return
	}
	for _, p := range victims {
		all.setLeaving(p, now)
	}
	var placed, waiting []*podState
	for _, p := range g.pods {
		switch {
		case p.leaving():
		case p.placed():
			placed = append(placed, p)
		default:
			waiting = append(waiting, p)
		}
	}
	if kind := all.failsWithout(victims); kind != "" && len(placed) > 0 {
		// The gang's news points to why, and so says this too.
		why.Message = explain.StoppedWhole(why.Message, kind)
		for _, p := range placed {
			all.setLeaving(p, now)
		}
		victims, placed = slices.Concat(victims, placed), nil
	}
	r := stop.Request{Victims: g.message(why.Message, victims), Reason: why.Reason, Until: until}
	// The pods that stand alone beside this one would lose their turns with a suspension.
	r.Whole = len(placed) == 0 && !victims[0].part.Gang.Alone()
	for _, p := range waiting {
		if how := all.stoppingOf(p); r.Whole && how.Workload.UID != "" && (how.Deletion != workload.Harmless || until != nil) {
			all.setLeaving(p, now)
			r.Waiting = append(r.Waiting, p.pod)
		}
	}
	go all.stops.stopper.Stop(all.ctx, r)
}

// evict deletes a pod of another scheduler, as kube-scheduler does its victims.
func (all *gangs) evict(p *podState, message string, now time.Time) {
	all.setLeaving(p, now)
	go all.stops.stopper.Evict(all.ctx, report.Message{Text: message, Pods: []*corev1.Pod{p.pod}}, report.Preempted)
}

// setLeaving has a pod count as ending before the watch shows that.
func (all *gangs) setLeaving(p *podState, now time.Time) {
	p.evictedAt = now
	if p.pod.Spec.NodeName != "" {
		all.cluster.Put(p.occupant())
	}
}

// withoutVitalExtras keeps extras from being evicted by themselves if their workload would fail for
// it. Each such eviction would stop the whole gang, and two elastic gangs could do that in turns.
func (all *gangs) withoutVitalExtras(g *gangState, terms gang.Terms) gang.Terms {
	terms.Extras = slices.DeleteFunc(slices.Clone(terms.Extras), func(id string) bool {
		p := g.pods[types.UID(id)]
		return p != nil && all.stoppingOf(p).Deletion == workload.Fatal
	})
	return terms
}

// failsWithout returns the kind of a workload that would fail if it lost just these pods, or "".
func (all *gangs) failsWithout(pods []*podState) string {
	for _, p := range pods {
		if how := all.stoppingOf(p); how.Deletion == workload.Fatal {
			return how.Workload.Kind
		}
	}
	return ""
}

func (all *gangs) stoppingOf(p *podState) workload.Stopping {
	// Only the owners of a pod that stands alone can still be loading, and the stopper waits for those.
	how, _ := workload.StoppingOf(p.pod, all.readers.objects)
	return how
}
