package scheduler

import (
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/klog/v2"

	"gangline.dev/gangline/internal/explain"
	"gangline.dev/gangline/internal/scheduler/report"
	"gangline.dev/gangline/pkg/gang/lifecycle"
)

// The reasons of a gang that is degraded by its hardware.
const (
	reasonUnreachable = "Unreachable"
	reasonGPUFailed   = "GPUFailed"
)

// trouble is what a gang was last told of its hardware. It is zero while that is sound.
type trouble struct{ reason, message string }

// describeHardware names what has failed under the first of some pods.
func describeHardware(faulty []*podState) (reason string, h explain.Hardware) {
	t := faulty[0].trouble
	h = explain.Hardware{Pod: faulty[0].pod.Name, Node: t.Node, GPU: t.GPU, Deleted: t.Deleted, Twice: t.Twice, Others: len(faulty) - 1}
	if t.GPU != nil || t.Twice {
		return reasonGPUFailed, h
	}
	return reasonUnreachable, h
}

// recover ends the pods on hardware that has failed, or the whole gang, so that new pods take over.
func (all *gangs) recover(g *gangState, o lifecycle.Observation, r *lifecycle.Recovery, now time.Time) {
	victims := g.podsOf(r.Failed)
	reason, hardware := describeHardware(victims)
	message := explain.Replaced(g.name, hardware)
	restart := r.Restart || all.stops.failsWithout(victims) != ""
	if restart {
		victims, message = g.podsOf(o.Placed), explain.Restarted(g.name, hardware)
		for _, p := range victims {
			p.keepsPlace = p.trouble == nil
		}
	}
	klog.FromContext(all.ctx).Info("Recovering a gang from failed hardware", "gang", g.name, "node", hardware.Node, "cause", reason, "restart", restart)
	if !restart && g.trouble.reason != "" {
		// The record has told of the fault already, and no stop will tell of this.
		all.records.recorder.Shrunk(g.key, reason, message, now)
	}
	g.trouble = trouble{reason, message}
	all.stops.stop(g, victims, lifecycle.Stop{Reason: report.Recovered, Message: message, At: now, ForHardware: true}, now)
}

// tellOfTrouble tells a gang that stays on its hardware what is wrong with that, if it is news.
func (all *gangs) tellOfTrouble(g *gangState, o lifecycle.Observation, now time.Time) {
	var faulty []*podState
	for i := range o.Placed {
		if o.Placed[i].Faulty {
			faulty = append(faulty, g.podsOf(o.Placed[i:i+1])...)
		}
	}
	if len(faulty) == 0 {
		if !o.FaultyLeaves {
			g.trouble = trouble{}
		}
		return
	}
	reason, hardware := describeHardware(faulty)
	news := trouble{reason: reason}
	switch first := faulty[0].trouble; {
	case first.Widespread:
		news.message = explain.WidespreadOutage(g.name, hardware)
	case !o.Spec.Recreates:
		news.message = explain.NothingRecreates(g.name, hardware)
	default:
		news.message = explain.AwaitingNode(g.name, hardware, first.GiveUpAt, now)
	}
	if news != g.trouble {
		g.trouble = news
		all.reporter.Announce(g.message(news.message, faulty), corev1.EventTypeWarning, "Degraded")
		all.reporter.Tell(report.PodReference(faulty[0].pod), corev1.EventTypeWarning, "Degraded", news.message)
	}
}
