package scheduler

import (
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"gangline.dev/gangline/internal/accounting"
	"gangline.dev/gangline/internal/explain"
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
	all.gangs.overdue.add(p)
	p.gang = nil
	p.member = all.claims.memberOf(p, workload.Member{})
	all.occupy(p)
}

// overdue has the pods that have been written off, by the UID of their controller.
type overdue map[types.UID][]*podState

func controllerOf(p *podState) types.UID {
	if owner := metav1.GetControllerOfNoCopy(p.pod); owner != nil {
		return owner.UID
	}
	return ""
}

func (o overdue) add(p *podState) {
	p.writtenOffFrom = controllerOf(p)
	if p.writtenOffFrom != "" {
		o[p.writtenOffFrom] = append(o[p.writtenOffFrom], p)
	}
}

func (o overdue) remove(p *podState) {
	if rest := slices.DeleteFunc(o[p.writtenOffFrom], func(other *podState) bool { return other == p }); len(rest) > 0 {
		o[p.writtenOffFrom] = rest
	} else {
		delete(o, p.writtenOffFrom)
	}
}

// blockage says which old pod keeps the controller of a gang's waiting pods from making the rest, or returns "".
func (all *gangs) blockage(g *gangState) string {
	for _, p := range all.overdue[controllerOf(g.waiting[0])] {
		if node := p.pod.Spec.NodeName; all.stops.stoppingOf(p).Stuck == workload.Blocks {
			return explain.StuckPod(p.pod.Namespace, p.pod.Name, node, all.nodes.Unreachable(node))
		}
	}
	return ""
}
