package scheduler

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"

	"gangline.dev/gangline/internal/workload"
	"gangline.dev/gangline/pkg/apis/v1alpha1"
	"gangline.dev/gangline/pkg/gang"
	"gangline.dev/gangline/pkg/gang/lifecycle"
)

// This file says which running gangs may be moved, and as what they would come back.

// successor is the placeholder for the pod that would replace a running one, or nil if no place can be planned for that.
type successor struct {
	member *gang.Member
	// of is the member that it was made for.
	of *gang.Member
}

func successorID(pod *corev1.Pod) string { return lifecycle.PlaceholderID("after-" + string(pod.UID)) }

// noteWhole follows each step of a gang.
func (g *gangState) noteWhole(o *lifecycle.Observation) {
	g.moving.whole = g.life.RunsWhole(*o) && g.changes.spec.Rollout == nil && len(g.changes.spec.Surplus) == 0
}

// offerOf returns how a gang that has just been stepped would come back after a move, or nil if it may not be moved.
func (ms *moves) offerOf(g *gangState, o *lifecycle.Observation) *gang.Movable {
	if !g.moving.whole || !g.life.MayMove(*o) {
		return nil
	}
	pods := g.podsOf(o.Placed)
	members := make([]*gang.Member, len(pods))
	for i, p := range pods {
		members[i] = ms.successorOf(p)
		if members[i] == nil {
			return nil
		}
	}
	if ms.takesOthersAlong(g, pods) {
		return nil
	}
	again := o.Spec.Gang(g.key, g.name, members, len(members))
	again.UID = string(g.uid())
	return &gang.Movable{Gang: again, Moved: g.life.Comeback.Moved}
}

func (ms *moves) successorOf(p *podState) *gang.Member {
	if p.pod.Spec.NodeName == "" {
		// The watch has yet to show its bind.
		return nil
	}
	if p.successor.of == p.member {
		return p.successor.member
	}
	p.successor = successor{of: p.member}
	if pod := workload.Successor(p.pod); pod != nil {
		// No choice matches if a template of its claims has been deleted or replaced.
		if m := p.choiceThatItGot(ms.gangs.claims.placeholderOf(pod, p.part)); m != nil {
			m.ID, m.Otherwise = successorID(p.pod), nil
			p.successor.member = m
		}
	}
	return p.successor.member
}

// takesOthersAlong reports whether some of a gang's pods can be stopped only with their whole workload, and that
// has pods in another gang.
func (ms *moves) takesOthersAlong(g *gangState, pods []*podState) bool {
	if of := pods[0].part.Gang; !of.Alone() && of.Group == "" {
		return false
	}
	var fragile []types.UID
	for _, p := range pods {
		if controller := controllerOf(p); !slices.Contains(fragile, controller) && ms.gangs.stops.isVital(p) {
			fragile = append(fragile, controller)
		}
	}
	return len(fragile) > 0 && slices.ContainsFunc(ms.neighboursOf(g), func(pod *corev1.Pod) bool {
		owner := metav1.GetControllerOfNoCopy(pod)
		return pod.Spec.SchedulerName == v1alpha1.SchedulerName && owner != nil && slices.Contains(fragile, owner.UID)
	})
}

// neighboursOf returns the other pods in the namespace of a gang that has pods, but for those that are being deleted.
func (ms *moves) neighboursOf(g *gangState) []*corev1.Pod {
	// A cache does not fail.
	all, _ := ms.pods.Pods(g.oldestPod().pod.Namespace).List(labels.Everything())
	return slices.DeleteFunc(all, func(pod *corev1.Pod) bool { return g.pods[pod.UID] != nil || pod.DeletionTimestamp != nil })
}

// leftBehind implements filters.Profile.LeftBehind.
func (ms *moves) leftBehind(key string) (pods []*corev1.Pod, movable bool) {
	g := ms.gangs.byKey[key]
	if terms, _ := ms.gangs.cluster.Terms.Of(key); terms.Movable == nil || g == nil || len(g.pods) == 0 || len(g.waiting) > 0 {
		return nil, false
	}
	return slices.DeleteFunc(ms.neighboursOf(g), func(pod *corev1.Pod) bool { return pod.Spec.NodeName == "" }), true
}

// wouldComeBack reports whether a waiting gang would be movable if its pods said so.
func (ms *moves) wouldComeBack(g *gangState) bool { return ms.allComeBack(g, g.waiting) }

func (ms *moves) allComeBack(g *gangState, pods []*podState) bool {
	return g.spec.Recreates && !slices.ContainsFunc(pods, func(p *podState) bool {
		// The advice can do without a workload that is still loading.
		comesBack, _ := workload.ComesBack(p.pod, ms.gangs.readers.objects)
		return !comesBack
	})
}
