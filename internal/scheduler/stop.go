package scheduler

import (
	"maps"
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

// stops chooses the pods that go in a stop, and has the stopper end them.
type stops struct {
	gangs   *gangs
	stopper *stop.Stopper
	// maxGrace is the longest that a preempted pod may take to end.
	maxGrace time.Duration
	// unfinished has the pods that an earlier leader marked as victims.
	unfinished []*podState
}

// release stops a gang that has been below its minimum for too long.
func (s *stops) release(g *gangState, o lifecycle.Observation, now time.Time) {
	klog.FromContext(s.gangs.ctx).Info("Releasing a gang that is short of members", "gang", g.name, "placed", len(o.Placed), "minimum", o.Spec.Min)
	message := explain.Released(g.name, len(o.Placed), o.Spec.Min, s.gangs.settings.ReleaseAfter)
	s.stop(g, g.podsOf(o.Placed), lifecycle.Stop{Reason: report.Released, Message: message, At: now}, now)
}

// inherit notes a pod that an earlier leader marked as a victim. How to end it depends on the rest of
// its gang, so that is left to finishInherited.
func (s *stops) inherit(p *podState) {
	if report.EvictionOf(p.pod) != nil {
		s.unfinished = append(s.unfinished, p)
	}
}

// finishInherited goes on with the stops of an earlier leader, once every pod has found its gang.
func (s *stops) finishInherited(now time.Time) {
	if len(s.unfinished) == 0 {
		return
	}
	byGang := map[*gangState][]*podState{}
	for _, p := range s.unfinished {
		if p.gang == nil || p.gang.pods[p.pod.UID] != p || report.EvictionOf(p.pod) == nil {
			continue
		}
		if p.leaving() {
			why := stopOf(p)
			s.keepSoundPlace(p, why, now)
			if why.Moves {
				s.gangs.moves.recall(p.gang, why)
			}
		} else {
			byGang[p.gang] = append(byGang[p.gang], p)
		}
	}
	s.unfinished = nil
	for g, victims := range byGang {
		s.finish(g, victims, stopOf(victims[0]), now)
	}
}

// stopOf reads a stop from the condition that marks one of its victims.
func stopOf(victim *podState) lifecycle.Stop {
	c := report.EvictionOf(victim.pod)
	return newStop(c.Reason, c.Message, c.LastTransitionTime.Time)
}

// finish is stop, for a stop that an earlier leader began.
func (s *stops) finish(g *gangState, victims []*podState, why lifecycle.Stop, now time.Time) {
	if why.Cause == lifecycle.TimedOut || why.Moves {
		// The pods that were not marked yet have timed out, or move, with the others.
		victims = slices.DeleteFunc(slices.Collect(maps.Values(g.pods)), func(p *podState) bool { return p.leaving() || !p.placed() })
	}
	for _, p := range victims {
		s.keepSoundPlace(p, why, now)
	}
	s.stop(g, victims, why, now)
}

// keepSoundPlace keeps a victim's place if it is stopped for the hardware of other members, which only a restart does.
func (s *stops) keepSoundPlace(p *podState, why lifecycle.Stop, now time.Time) {
	p.keepsPlace = why.ForHardware && s.gangs.nodes.TroubleWith(p.pod, p.gpus, now) == nil
}

// stop ends some or all of a gang's pods, without failing their workload. They keep their places
// until they have ended. Victims may be ending already.
func (s *stops) stop(g *gangState, victims []*podState, why lifecycle.Stop, now time.Time) {
	s.stopUntil(g, victims, why, now, nil)
}

// stopUntil is stop, and keeps the gang's workloads suspended until a channel is closed or another
// leader takes over. The victims may be pods that wait. Those of a workload that cannot be suspended,
// for which workload.StoppingOf gives no Workload, are deleted.
func (s *stops) stopUntil(g *gangState, victims []*podState, why lifecycle.Stop, now time.Time, until <-chan struct{}) {
	g.news.Stopped = &why
	s.gangs.markStale(g)
	if len(victims) == 0 {
		return
	}
	for _, p := range victims {
		s.setLeaving(p, why.Reason, now)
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
	if kind := s.failsWithout(victims); kind != "" && len(placed) > 0 {
		// The gang's news points to why, and so says this too.
		why.Message = explain.StoppedWhole(why.Message, kind)
		for _, p := range placed {
			s.setLeaving(p, why.Reason, now)
		}
		victims, placed = slices.Concat(victims, placed), nil
	}
	r := stop.Request{Victims: g.message(why.Message, victims), Reason: why.Reason, Until: until}
	// The pods that stand alone beside this one would lose their turns with a suspension.
	r.Whole = len(placed) == 0 && !victims[0].part.Gang.Alone()
	for _, p := range waiting {
		if how := s.stoppingOf(p); r.Whole && how.Workload.UID != "" && (how.Deletion != workload.Harmless || until != nil) {
			s.setLeaving(p, why.Reason, now)
			r.Waiting = append(r.Waiting, p.pod)
		}
	}
	go s.stopper.Stop(s.gangs.ctx, r)
}

// evict deletes a pod of another scheduler, as kube-scheduler does its victims.
func (s *stops) evict(p *podState, reason, message string, now time.Time) {
	s.setLeaving(p, reason, now)
	go s.stopper.Evict(s.gangs.ctx, report.Message{Text: message, Pods: []*corev1.Pod{p.pod}}, reason)
}

// hurry cuts the grace period of a pod that somebody else has deleted.
func (s *stops) hurry(p *podState, message string, now time.Time) {
	p.hurriedBy = now.Add(s.maxGrace)
	s.gangs.cluster.Put(p.occupant())
	go s.stopper.Hurry(s.gangs.ctx, report.Message{Text: message, Pods: []*corev1.Pod{p.pod}})
}

// setLeaving has a pod count as ending before the watch shows that.
func (s *stops) setLeaving(p *podState, reason string, now time.Time) {
	p.evictedAt, p.goneBy = now, now.Add(stop.GraceOf(p.pod, reason, s.maxGrace))
	if p.pod.Spec.NodeName != "" {
		s.gangs.cluster.Put(p.occupant())
	}
}

// withoutVitalExtras keeps extras from being evicted by themselves if their workload would fail for
// it. Each such eviction would stop the whole gang, and two elastic gangs could do that in turns.
// An extra that was expendable when it was placed stays so, whatever is edited.
func (s *stops) withoutVitalExtras(g *gangState, terms gang.Terms) gang.Terms {
	terms.Extras = slices.DeleteFunc(slices.Clone(terms.Extras), func(id string) bool {
		p := g.pods[types.UID(id)]
		return p != nil && (p.promised() == nil || !p.promised().Expendable) && s.isVital(p)
	})
	return terms
}

func (s *stops) isVital(p *podState) bool { return s.stoppingOf(p).Deletion == workload.Fatal }

// failsWithout returns the kind of a workload that would fail if it lost just these pods, or "".
func (s *stops) failsWithout(pods []*podState) string {
	for _, p := range pods {
		if how := s.stoppingOf(p); how.Deletion == workload.Fatal {
			return how.Workload.Kind
		}
	}
	return ""
}

func (s *stops) stoppingOf(p *podState) workload.Stopping {
	// Only the owners of a pod that stands alone can still be loading, and the stopper waits for those.
	how, _ := workload.StoppingOf(p.pod, s.gangs.readers.objects)
	return how
}
