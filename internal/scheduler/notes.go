package scheduler

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"gangline.dev/gangline/internal/accounting"
	"gangline.dev/gangline/internal/explain"
	"gangline.dev/gangline/internal/scheduler/record"
	"gangline.dev/gangline/internal/scheduler/report"
	"gangline.dev/gangline/internal/workload"
	"gangline.dev/gangline/pkg/apis/v1alpha1"
	"gangline.dev/gangline/pkg/gang/lifecycle"
	"gangline.dev/gangline/pkg/quota"
)

// The ways in which a gang ends without having succeeded.
var (
	podsDeleted     = record.Ending{Phase: v1alpha1.GangFailed, Reason: "PodsDeleted", Message: "Its pods were deleted, and not by Gangline."}
	workloadDeleted = record.Ending{Phase: v1alpha1.GangFailed, Reason: "Deleted", Message: "Its workload was deleted."}
)

const reasonPodsFailed = "PodsFailed"

func podFailed(name string) record.Ending {
	return record.Ending{Phase: v1alpha1.GangFailed, Reason: reasonPodsFailed, Message: "Its pod " + name + " failed."}
}

var reasonPreempted = report.EvictionEvents[report.Preempted]

// outcomeIn returns the function that tells the recorder how a workload without pods has ended.
func outcomeIn(objects workload.Objects) record.Outcome {
	return func(namespace string, w v1alpha1.GangWorkload, pods record.Ending) record.Ending {
		// A workload that cannot be read now has not ended, and is asked for again.
		state, _ := workload.Outcome(objects, corev1.ObjectReference{APIVersion: w.APIVersion, Kind: w.Kind, Namespace: namespace, Name: w.Name, UID: w.UID})
		switch {
		case pods.Reason == reasonTimedOut && (state.Suspended || state.Ending == workload.Failed || state.Ending == workload.Deleted):
			return pods
		case state.Ending == workload.Succeeded:
			return record.Ending{Phase: v1alpha1.GangSucceeded, At: state.At}
		case state.Ending == workload.Failed:
			return record.Ending{Phase: v1alpha1.GangFailed, Reason: "WorkloadFailed", Message: cmp.Or(state.Why, "Its workload says that it has failed."), At: state.At}
		case state.Ending == workload.Deleted:
			// A workload may be cleared away the moment that it ends, so its pods know better.
			if pods.Phase == v1alpha1.GangSucceeded || pods.Reason == reasonPodsFailed || pods.Reason == record.ReasonVanished {
				return pods
			}
			return workloadDeleted
		case state.Suspended && pods.Reason == reasonGaveWay:
			return record.Ending{Message: pods.Message}
		case state.Suspended:
			return record.Ending{Message: "Its workload is suspended."}
		}
		return record.Ending{}
	}
}

// oldestPod returns the gang's oldest pod, one that has not ended if it can, or nil.
func (g *gangState) oldestPod() *podState {
	pods := g.pods
	if len(pods) == 0 {
		pods = g.succeeded
	}
	var oldest *podState
	for _, p := range pods {
		if oldest == nil || cmp.Or(p.created.Compare(oldest.created), cmp.Compare(p.pod.UID, oldest.pod.UID)) < 0 {
			oldest = p
		}
	}
	return oldest
}

// identifyRecord works out which record a gang belongs to, and reports whether it has one. A pod
// that stands alone only because its owners cannot be read has none.
func (all *gangs) identifyRecord(g *gangState) bool {
	s := &g.recorded.note.Subject
	if s.Key == "" {
		p := g.oldestPod()
		if p == nil {
			return false
		}
		_, name, _ := strings.Cut(g.name, "/")
		subject := record.Subject{Namespace: p.pod.Namespace, Name: name, Key: cmp.Or(p.part.Gang.Series, g.key), EndsWithPods: true}
		subject.Workload.Name = name
		if p.part.Gang.Alone() {
			subject = subjectOfLone(p.pod)
		}
		if subject.Shared && p.problem != nil {
			if _, err := workload.Identify(p.pod, all.readers.objects); err != nil {
				return false
			}
		}
		// A PodGroup or a Deployment is known by its name alone, which another user may take later.
		subject.Key += "/" + accounting.Owner(p.pod).Name
		*s = subject
	}
	if o := g.object; o.Name != "" && !s.Shared {
		// A gang with a name of its own is only a part of its workload, and a PodGroup never says that it has ended.
		s.EndsWithPods = o.Name != s.Name || o.Kind == "PodGroup" || o.Kind == "Pod"
		s.Workload = v1alpha1.GangWorkload{APIVersion: o.APIVersion, Kind: o.Kind, Name: o.Name, UID: o.UID}
	}
	return true
}

// subjectOfLone returns the record of a pod that stands alone: its controller's, or else its own.
func subjectOfLone(pod *corev1.Pod) record.Subject {
	w := v1alpha1.GangWorkload{APIVersion: "v1", Kind: "Pod", Name: pod.Name, UID: pod.UID}
	owner := metav1.GetControllerOfNoCopy(pod)
	if owner != nil {
		w = v1alpha1.GangWorkload{APIVersion: owner.APIVersion, Kind: owner.Kind, Name: owner.Name, UID: owner.UID}
	}
	// A Deployment names each of its ReplicaSets after itself and the hash of the template.
	if name, found := strings.CutSuffix(w.Name, "-"+pod.Labels[appsv1.DefaultDeploymentUniqueLabelKey]); found && w.Kind == "ReplicaSet" {
		w = v1alpha1.GangWorkload{APIVersion: w.APIVersion, Kind: "Deployment", Name: name}
	}
	return record.Subject{
		Namespace: pod.Namespace, Name: w.Name, Key: w.Kind + "/" + string(w.UID), Workload: w,
		Shared: owner != nil, EndsWithPods: w.APIVersion != "batch/v1" || w.Kind != "Job",
	}
}

// fillNote brings the note of a gang that has pods up to date.
func (all *gangs) fillNote(g *gangState, o *lifecycle.Observation, now time.Time) {
	n := &g.recorded.note
	n.Phase, n.Progress = v1alpha1.GangPhase(g.life.Phase), all.progressOf(g)
	n.Members, n.Submitted, n.Places, n.HeldGPUs, n.Started = v1alpha1.GangMembers{}, now, nil, 0, now
	active := len(o.Placed)+len(o.Waiting)+o.Gated > 0
	if active {
		n.Priority = g.life.Terms.Priority
		// The minimum falls as pods succeed, which is no change to the job.
		if len(g.succeeded) == 0 || int32(o.Spec.Min) > n.Minimum {
			n.Minimum = int32(o.Spec.Min)
		}
	}
	oldest := g.oldestPod()
	for _, p := range g.pods {
		if d := p.member.Devices; !active || !p.leaving() {
			n.Members.Pods++
			n.Members.GPUs += int32(d.GPUs())
			n.Members.MemoryGiB += int32(d.MemoryGiB)
		}
		if at := boundAt(p.pod); !at.IsZero() && at.Before(n.Started) && (len(o.Placed) == 0 || !p.leaving()) {
			n.Started = at
		}
	}
	n.Submitted, n.Owner = oldest.created, all.cluster.Ledger().Account(oldest.member.Owner)
	n.Places = slices.Grow(n.Places, len(o.Placed))
	for _, occupant := range all.cluster.Roster.Of(g.key) {
		if !lifecycle.IsPlaceholder(occupant.Member) {
			n.Places = append(n.Places, record.Place{Node: occupant.Node, GPUs: occupant.GPUs()})
			n.HeldGPUs += float64(occupant.Charge().Resources[quota.GPU]) / 1000
		}
	}
	if len(o.Placed) == 0 && n.Phase != v1alpha1.GangStopping {
		n.Placed = ""
	}

	switch g.life.Phase {
	case lifecycle.Stopping:
		n.Reason, n.Message = g.whyStopping()
	case lifecycle.Degraded:
		n.Reason, n.Message = g.trouble.reason, g.trouble.message
		if n.Reason == "" {
			n.Reason = string(g.life.Shortfall.Why())
			n.Message = fmt.Sprintf("Gang %s has places for only %d of the %s that it needs.", g.name, len(o.Placed), explain.Counted(o.Spec.Min, "pod"))
		}
	default:
		n.Reason, n.Message = string(g.why.cause), g.why.message
		if n.Reason == "" {
			n.Reason, n.Message = g.outlook()
		}
	}
}

// reasonWhileBinding returns what is left of a gang's reason once its waiting pods have a plan.
func (g *gangState) reasonWhileBinding() (reason, message string) {
	if n := &g.recorded.note; n.Phase == v1alpha1.GangDegraded {
		return n.Reason, n.Message
	}
	return "", ""
}

// whyStopping says why a gang's placed pods are ending.
func (g *gangState) whyStopping() (reason, message string) {
	switch stop := g.life.Stop; {
	case stop == nil && g.recorded.failedPod != "":
		return reasonPodsFailed, podFailed(g.recorded.failedPod).Message
	case stop == nil:
		return podsDeleted.Reason, podsDeleted.Message
	case stop.Reason == report.Preempted:
		return reasonPreempted, cmp.Or(g.recorded.preempted, "Preempted for another gang.")
	default:
		return report.EvictionEvents[stop.Reason], stop.Message
	}
}

// ending says how the last pods of a gang ended, as far as its life cycle knows.
func (g *gangState) ending() record.Ending {
	switch n := &g.recorded.note; {
	case g.changes.gaveWay != "":
		return record.Ending{Phase: v1alpha1.GangFailed, Reason: reasonGaveWay, Message: g.changes.gaveWay}
	case n.Phase == v1alpha1.GangStopping:
		return record.Ending{Phase: v1alpha1.GangFailed, Reason: n.Reason, Message: n.Message}
	case g.life.Phase == lifecycle.Succeeded:
		how := record.Ending{Phase: v1alpha1.GangSucceeded}
		for _, p := range g.succeeded {
			if at := workload.FinishedAt(p.pod); at.After(how.At) {
				how.At = at
			}
		}
		return how
	case g.recorded.failedPod != "":
		return podFailed(g.recorded.failedPod)
	}
	return record.Ending{Phase: v1alpha1.GangFailed, Reason: podsDeleted.Reason, Message: podsDeleted.Message, Guess: true}
}
