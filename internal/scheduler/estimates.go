package scheduler

import (
	"cmp"
	"time"

	"gangline.dev/gangline/internal/scheduler/estimator"
	"gangline.dev/gangline/internal/scheduler/watch"
	"gangline.dev/gangline/pkg/gang/estimate"
	"gangline.dev/gangline/pkg/gang/lifecycle"
)

// newEstimator returns one whose results are news, so that the next view has them.
func newEstimator(s *scheduler) *estimator.Estimator {
	return estimator.New(estimator.Sources{
		Cluster: s.gangs.cluster, Queue: s.queue,
		Freeze: func(now time.Time) (estimate.Rules, map[string]estimate.Rerun) {
			return s.filters.Freeze(func(node string) string { return s.nodes.Avoided(node, now) }), rerunsOf(s.gangs.byKey)
		},
		Finished: func() { s.inbox.Post(func(*watch.News) {}) },
	})
}

// rerunsOf says how each gang would come back that something makes new pods for after a stop.
func rerunsOf(gangs map[string]*gangState) map[string]estimate.Rerun {
	reruns := make(map[string]estimate.Rerun, len(gangs))
	for key, g := range gangs {
		spec, stop := &g.spec, cmp.Or(g.life.Stop, &lifecycle.Stop{})
		if !spec.Recreates || len(g.pods) == 0 || stop.Cause == lifecycle.TimedOut {
			continue
		}
		r := estimate.Rerun{Stopped: g.life.Stop != nil, Moved: g.life.Comeback.Moved, Gang: *spec.Gang(key, g.name, nil, spec.Min)}
		r.Gang.UID, r.Gang.Since = string(g.uid()), cmp.Or(g.life.Comeback.Age, g.oldestPod().created)
		if stop.Cause == lifecycle.Idle {
			r.AfterIdle(stop.At)
		}
		reruns[key] = r
	}
	return reruns
}
