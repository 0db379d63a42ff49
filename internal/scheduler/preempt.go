package scheduler

import (
	"cmp"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/klog/v2"

	"gangline.dev/gangline/internal/explain"
	"gangline.dev/gangline/internal/scheduler/report"
	"gangline.dev/gangline/pkg/apis/v1alpha1"
	"gangline.dev/gangline/pkg/gang"
)

// stopReasons has the grounds on which a victim is not called preempted.
var stopReasons = map[gang.Grounds]string{gang.Idle: report.Reclaimed, gang.Moved: report.Moved, gang.Guest: report.GuestStopped}

// preempt stops the victims that the queue has chosen. Pods has those of other schedulers too.
func (all *gangs) preempt(p *gang.Preemption, pods map[types.UID]*podState, now time.Time) {
	newcomer, log := all.byKey[p.Gang.Key], klog.FromContext(all.ctx)
	var names, moved []string
	evicted, placesTaken := 0, map[*gangState]int{}
	for _, v := range p.Victims {
		if v.Grounds == gang.Terminating {
			slow := pods[types.UID(v.Members[0].ID)]
			log.Info("Cutting the grace period of a deleted pod", "for", p.Gang.Name, "pod", klog.KObj(slow.pod))
			all.stops.hurry(slow, explain.Hurried(slow.pod.Namespace, p.Gang, all.stops.maxGrace), now)
			names, evicted = append(names, explain.HurriedPod(slow.pod.Namespace, slow.pod.Name, p.Gang)), evicted+1
			continue
		}
		reason := cmp.Or(stopReasons[v.Grounds], report.Preempted)
		if v.Gang == "" {
			foreign := pods[types.UID(v.Members[0].ID)]
			log.Info("Preempting a pod of another scheduler", "for", p.Gang.Name, "pod", klog.KObj(foreign.pod))
			message := explain.PreemptedPod(foreign.pod.Namespace, p.Gang)
			switch v.Grounds {
			case gang.Borrowed:
				message = explain.PreemptedBorrower(foreign.pod.Namespace, p.Gang)
			case gang.Idle:
				message = explain.ReclaimedPod(foreign.pod.Namespace, p.Gang)
			}
			all.stops.evict(foreign, reason, message, now)
			names, evicted = append(names, explain.ForeignPod(foreign.pod.Namespace, foreign.pod.Name, p.Gang)), evicted+1
			continue
		}
		g := all.byKey[v.Gang]
		var victims []*podState
		for _, m := range v.Members {
			if pod := g.pods[types.UID(m.ID)]; pod != nil {
				victims = append(victims, pod)
			} else {
				g.news.Taken = append(g.news.Taken, m.ID)
			}
		}
		if v.Grounds == gang.Moved {
			log.Info("Moving", "for", p.Gang.Name, "gang", g.name, "members", len(v.Members))
			why := newStop(reason, explain.Moved(g.name, v.To, p.Gang), now)
			why.To = v.To
			all.stops.stop(g, victims, why, now)
			all.moves.expect(g, why)
			moved = append(moved, explain.Victim(g.name, string(g.uid()), p.Gang))
			continue
		}
		log.Info("Preempting", "for", p.Gang.Name, "gang", g.name, "members", len(v.Members), "grounds", v.Grounds)
		if len(victims) == 0 {
			placesTaken[g] += len(v.Members)
			continue
		}
		all.stops.stop(g, victims, newStop(reason, explain.Preempted(g.name, v.Grounds, p.Gang), now), now)
		all.records.preempted(g, victims, v.Grounds, p.Gang, now)
		names, evicted = append(names, explain.Victim(g.name, string(g.uid()), p.Gang)), evicted+len(victims)
	}
	for g, places := range placesTaken {
		all.markStale(g)
		all.reporter.Announce(g.message(explain.PlacesTaken(g.name, places), g.waiting), corev1.EventTypeWarning, "PlacesTaken")
	}
	if evicted+len(moved) > 0 {
		// The gang is not reviewed for this news: it stays in the queue as it is until its next attempt.
		newcomer.news.Preempted = true
	}
	if evicted > 0 {
		slices.Sort(names)
		text := explain.Preempting(newcomer.name, evicted, slices.Compact(names))
		all.reporter.Announce(newcomer.message(text, newcomer.waiting), corev1.EventTypeNormal, "Preempting")
	}
	if len(moved) > 0 {
		slices.Sort(moved)
		all.reporter.Announce(newcomer.message(explain.MovingOthers(newcomer.name, moved), newcomer.waiting), corev1.EventTypeNormal, string(gang.MovingOthers))
	}
}

// foreignTerms returns those on which a pod of another scheduler may be evicted, or nil. Deleting a
// static pod's mirror frees nothing, and a DaemonSet would put its pod straight back.
func foreignTerms(pod *corev1.Pod, priority int32) *gang.Terms {
	_, static := pod.Annotations[corev1.MirrorPodAnnotationKey]
	owner := metav1.GetControllerOfNoCopy(pod)
	if pod.Spec.SchedulerName == v1alpha1.SchedulerName || static || owner != nil && owner.Kind == "DaemonSet" {
		return nil
	}
	return &gang.Terms{Priority: priority, Started: boundAt(pod)}
}
