package scheduler

import (
	"time"

	"k8s.io/apimachinery/pkg/types"

	"gangline.dev/gangline/internal/accounting"
	"gangline.dev/gangline/internal/workload"
)

// watchEnd has a bound pod written off if it outstays its grace period, and reports whether it has been.
func (all *pods) watchEnd(p *podState, now time.Time) (writtenOff bool) {
	at := accounting.CountsUntil(p.pod)
	switch {
	case at.IsZero() || p.pod.Spec.NodeName == "":
	case !now.Before(at):
		all.writeOff(p)
	case !at.Equal(p.countsUntil):
		p.countsUntil = at
		all.gangs.alarms.set(at, all.lookAtEnd(p.pod.UID))
	}
	return p.writtenOff
}

func (all *pods) lookAtEnd(uid types.UID) func(time.Time) {
	return func(now time.Time) {
		if p := all.byUID[uid]; p != nil {
			all.watchEnd(p, now)
		}
	}
}

// writeOff treats a pod that may never end, as on a dead node, as gone from its gang and its owner's
// quota. It keeps its GPUs, since its containers may still run.
func (all *pods) writeOff(p *podState) {
	if p.writtenOff {
		return
	}
	p.writtenOff = true
	all.lose(p)
	p.gang, p.member = nil, workload.MemberOf(p.pod, workload.Member{})
	all.occupy(p)
}
