package scheduler

import (
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/klog/v2"

	"gangline.dev/gangline/internal/explain"
	"gangline.dev/gangline/internal/scheduler/report"
	"gangline.dev/gangline/pkg/gang"
	"gangline.dev/gangline/pkg/gang/lifecycle"
)

// preempt stops the victims that the queue has chosen.
func (all *gangs) preempt(p *gang.Preemption, now time.Time) {
	var names []string
	evicted := 0
	for _, v := range p.Victims {
		g := all.byKey[v.Gang]
		var victims []*podState
		for _, m := range v.Members {
			if pod := g.pods[types.UID(m.ID)]; pod != nil {
				victims = append(victims, pod)
			} else {
				g.news.Taken = append(g.news.Taken, m.ID)
			}
		}
		klog.FromContext(all.ctx).Info("Preempting", "for", p.Gang.Name, "gang", g.name, "members", len(v.Members), "grounds", v.Grounds)
		all.stop(g, victims, lifecycle.Stop{Reason: report.Preempted, Message: explain.Preempted(g.name, v.Grounds, p.Gang), At: now}, now)
		all.records.preempted(g, victims, v.Grounds, p.Gang, now)
		names, evicted = append(names, g.name), evicted+len(victims)
	}
	// The gang is not reviewed for this news: it stays in the queue as it is until its next attempt.
	g := all.byKey[p.Gang.Key]
	g.news.Preempted = true
	slices.Sort(names)
	all.reporter.Announce(g.message(explain.Preempting(g.name, evicted, slices.Compact(names)), g.waiting), corev1.EventTypeNormal, "Preempting")
}
