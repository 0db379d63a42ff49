package scheduler

import (
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/klog/v2"

	"gangline.dev/gangline/internal/explain"
	"gangline.dev/gangline/internal/scheduler/report"
	"gangline.dev/gangline/internal/workload"
	"gangline.dev/gangline/pkg/gang"
	"gangline.dev/gangline/pkg/gang/lifecycle"
	"gangline.dev/gangline/pkg/quota"
)

// stopCauses has what the life cycle calls those reasons of a stop that restrict a gang's new pods.
var stopCauses = map[string]gang.Cause{report.TimedOut: lifecycle.TimedOut, report.Reclaimed: lifecycle.Idle}

var reasonTimedOut = report.EvictionEvents[report.TimedOut]

// newStop returns a stop with one of the reasons in package report.
func newStop(reason, message string, at time.Time) lifecycle.Stop {
	return lifecycle.Stop{Reason: reason, Message: message, At: at, ForHardware: reason == report.Recovered, Cause: stopCauses[reason], Moves: reason == report.Moved}
}

// timeLimits says which limits a pod has, and carries out what the life cycle decides about maxRuntime.
type timeLimits struct {
	gangs *gangs
	// systemNamespaces have the cluster's own pods, which no limit binds.
	systemNamespaces []string
}

// limited is what a gang remembers for its time limits.
type limited struct {
	// limits were its owner's at its last review.
	limits quota.TimeLimits
	// controller made the pods that have timed out, if it is of a kind that can be suspended.
	controller corev1.ObjectReference
}

func (t timeLimits) of(p *podState) quota.TimeLimits {
	if slices.Contains(t.systemNamespaces, p.pod.Namespace) {
		return quota.TimeLimits{}
	}
	return t.gangs.cluster.Ledger().TimeLimits(p.member.Owner)
}

// reconsider follows a change of the quotas.
func (t timeLimits) reconsider() {
	all := t.gangs
	for _, g := range all.byKey {
		if len(g.pods) > 0 && t.of(g.oldestPod()).MaxRuntime != g.limited.limits.MaxRuntime {
			all.markStale(g)
		}
	}
}

// halted reports whether a gang has timed out, and what made its pods is suspended or has ended.
func (timeLimits) halted(g *gangState) bool {
	timedOut := func(stop *lifecycle.Stop) bool { return stop != nil && stop.Cause == lifecycle.TimedOut }
	if !timedOut(g.news.Stopped) && !timedOut(g.life.Stop) && g.life.Comeback.Cause != lifecycle.TimedOut {
		return false
	}
	if p := g.oldestPod(); p != nil {
		if owner := metav1.GetControllerOfNoCopy(p.pod); owner != nil {
			g.limited.controller = corev1.ObjectReference{APIVersion: owner.APIVersion, Kind: owner.Kind, Namespace: p.pod.Namespace, Name: owner.Name, UID: owner.UID}
		}
	}
	if _, suspends := workload.SwitchOf(g.limited.controller); !suspends {
		return false
	}
	// A workload that cannot be read has the gang reviewed when it can.
	state, _ := workload.Outcome(&g.reader, g.limited.controller)
	return state.Suspended || state.Ending != workload.NotEnded
}

// warn tells a gang's running pods, and their workload, that their end is near.
func (t timeLimits) warn(g *gangState, placed []*podState) {
	text := explain.Expires(g.name, g.life.Expiry.Limit, g.life.Expiry.At)
	t.gangs.reporter.Announce(g.message(text, placed), corev1.EventTypeWarning, explain.ReasonTimeLimitNear)
	for _, p := range placed {
		t.gangs.reporter.Tell(report.PodReference(p.pod), corev1.EventTypeWarning, explain.ReasonTimeLimitNear, text)
	}
}

// expire ends a gang for good.
func (t timeLimits) expire(g *gangState, placed []*podState, now time.Time) {
	limit := g.life.Expiry.Limit
	klog.FromContext(t.gangs.ctx).Info("Ending a gang at its time limit", "gang", g.name, "limit", limit.Length, "quota", limit.Quota)
	t.gangs.stops.stop(g, placed, newStop(report.TimedOut, explain.TimedOut(g.name, limit), now), now)
}

// outlook returns what the record of a running gang says of its limits: a warning, or else when it will be ended.
func (g *gangState) outlook() (reason, message string) {
	e := g.life.Expiry
	if !e.At.IsZero() {
		message = explain.Expires(g.name, e.Limit, e.At)
	}
	if !e.Warned.IsZero() {
		return explain.ReasonTimeLimitNear, message
	}
	for _, p := range g.pods {
		if p.idleWarning != "" && !p.leaving() && (reason == "" || p.idleWarning < message) {
			reason, message = explain.ReasonIdleGPUs, p.idleWarning
		}
	}
	return reason, message
}

// restrictingPod returns the waiting pod through which a person lifts what a gang's last stop has taken from it, or
// nil if there is none yet.
func (g *gangState) restrictingPod() *corev1.Pod {
	if p := g.pods[types.UID(g.life.Comeback.Pod)]; p != nil {
		return p.pod
	}
	return nil
}
