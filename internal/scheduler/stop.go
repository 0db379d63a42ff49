package scheduler

import (
	"time"

	"k8s.io/klog/v2"

	"gangline.dev/gangline/internal/explain"
	"gangline.dev/gangline/internal/scheduler/report"
	"gangline.dev/gangline/pkg/gang/lifecycle"
)

// release stops a gang that has been below its minimum for too long.
func (all *gangs) release(g *gangState, o lifecycle.Observation, now time.Time) {
	klog.FromContext(all.ctx).Info("Releasing a gang that is short of members", "gang", g.name, "placed", len(o.Placed), "minimum", o.Spec.Min)
	message := explain.Released(g.name, len(o.Placed), o.Spec.Min, all.settings.ReleaseAfter)
	all.stop(g, g.podsOf(o.Placed), lifecycle.Stop{Reason: report.Released, Message: message, At: now}, now)
}

// finishStop deletes a pod that an earlier leader marked as a victim and did not get to delete.
func (all *gangs) finishStop(p *podState, now time.Time) {
	if c := report.EvictionOf(p.pod); c != nil && !p.leaving() {
		all.stop(p.gang, []*podState{p}, lifecycle.Stop{Reason: c.Reason, Message: c.Message, At: c.LastTransitionTime.Time}, now)
	}
}

// stop evicts some or all of a gang's pods. They keep their places until they have ended.
func (all *gangs) stop(g *gangState, victims []*podState, why lifecycle.Stop, now time.Time) {
	for _, p := range victims {
		p.evictedAt = now
		if p.pod.Spec.NodeName != "" {
			all.cluster.Put(p.occupant())
		}
	}
	g.news.Stopped = &why
	all.markStale(g)
	go all.reporter.Evict(all.ctx, g.message(why.Message, victims), why.Reason)
}
