package trainingjob

import (
	"cmp"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"gangline.dev/gangline/internal/explain"
	"gangline.dev/gangline/internal/request"
	"gangline.dev/gangline/pkg/apis/v1alpha1"
)

// The words in status.reason and in the conditions.
const (
	reasonInvalidSpec  = "InvalidSpec"
	reasonNameTaken    = "NameTaken"
	reasonNamesake     = "WaitingForNamesake"
	reasonCreateFailed = "CreateFailed"
	reasonCreating     = "Creating"
	reasonQueued       = "Queued"
	reasonStarting     = "Starting"
	reasonBackOff      = "BackOff"
	reasonCrashLoop    = "CrashLoop"
	reasonDisrupted    = "Disrupted"
	reasonSuspended    = "Suspended"
	reasonResumed      = "Resumed"
	reasonSucceeded    = "TrainersSucceeded"
	reasonFailed       = "TrainersFailed"
)

func (p *plan) setCondition(kind string, holds bool, reason, message string) {
	status := metav1.ConditionFalse
	if holds {
		status = metav1.ConditionTrue
	}
	meta.SetStatusCondition(&p.status.Conditions, metav1.Condition{
		Type: kind, Status: status, Reason: reason, Message: message, ObservedGeneration: p.job.Generation, LastTransitionTime: *p.stamp(),
	})
}

func (p *plan) end(phase v1alpha1.TrainingJobPhase, kind, reason, message string) {
	p.status.Phase, p.status.Reason, p.status.Message = phase, reason, message
	p.status.StartTime, p.status.CompletionTime = cmp.Or(p.status.StartTime, p.stamp()), p.stamp()
	p.status.MasterSnapshot = ""
	p.setCondition(kind, true, reason, message)
}

func (p *plan) succeed(failed int) {
	p.end(v1alpha1.TrainingJobSucceeded, v1alpha1.ConditionComplete, reasonSucceeded, explain.TrainersSucceeded(len(p.succeeded), failed))
}

func (p *plan) fail(failed []v1alpha1.TrainerFailure, started int) {
	f := failed[0]
	p.end(v1alpha1.TrainingJobFailed, v1alpha1.ConditionFailed, reasonFailed, explain.TrainersFailed(
		len(failed), started, int(p.job.Spec.FailurePercent), p.job.podName(member{v1alpha1.RoleTrainer, int(f.Index)}), f.Message, int(f.Count)))
}

func (p *plan) describeSuspended() {
	p.status.Phase, p.status.Reason, p.status.Message = v1alpha1.TrainingJobPending, reasonSuspended, "Set spec.suspend to false to queue the job again."
	p.setCondition(v1alpha1.ConditionSuspended, true, reasonSuspended, p.status.Message)
	p.setCondition(v1alpha1.ConditionScheduled, false, reasonSuspended, "")
}

// describe gives a job that is under way its phase, and the most telling reason for it.
func (p *plan) describe() {
	if meta.IsStatusConditionTrue(p.status.Conditions, v1alpha1.ConditionSuspended) {
		p.setCondition(v1alpha1.ConditionSuspended, false, reasonResumed, "")
	}
	needed, trains := p.needed(), false
	for m, pod := range p.pods {
		trains = trains || m.isTrainer() && running(pod)
	}
	absent := slices.DeleteFunc(slices.Clone(needed), func(m member) bool { return running(p.pods[m]) })
	if trains && (len(absent) == 0 || p.status.Phase == v1alpha1.TrainingJobRunning) {
		p.status.Phase, p.status.StartTime = v1alpha1.TrainingJobRunning, cmp.Or(p.status.StartTime, p.stamp())
	} else {
		p.status.Phase = v1alpha1.TrainingJobPending
	}

	// The reasons are in rising order of importance. Pods that queue, for one, wait in vain while another is missing.
	telling := []string{"", reasonStarting, reasonQueued, reasonCreating, reasonDisrupted, reasonBackOff}
	p.status.Reason, p.status.Message = "", ""
	for _, m := range absent {
		reason, message := p.whyAbsent(m)
		if slices.Index(telling, reason) > slices.Index(telling, p.status.Reason) || reason == p.status.Reason && p.status.Message == "" {
			p.status.Reason, p.status.Message = reason, message
		}
	}
	// Trainers fail or hang for want of their master or a server, so its crashes explain theirs.
	if message := p.crashing(needed...); message != "" {
		p.status.Reason, p.status.Message = reasonCrashLoop, message
	}
	if c := meta.FindStatusCondition(p.status.Conditions, v1alpha1.ConditionCreated); c != nil && c.Status == metav1.ConditionFalse {
		p.status.Reason, p.status.Message = c.Reason, c.Message
	}
	if slices.ContainsFunc(needed, func(m member) bool { return !placed(p.pods[m]) }) {
		p.setCondition(v1alpha1.ConditionScheduled, false, p.status.Reason, p.status.Message)
	} else {
		p.setCondition(v1alpha1.ConditionScheduled, true, v1alpha1.ConditionScheduled, "")
	}
}

// whyAbsent says why a needed member is not running.
func (p *plan) whyAbsent(m member) (reason, message string) {
	switch pod, f := p.pods[m], p.failures[m.index]; {
	case pod == nil:
		return reasonCreating, ""
	case waiting(pod):
		return reasonQueued, ptr.Deref(condition(pod, corev1.PodScheduled, corev1.ConditionFalse), corev1.PodCondition{}).Message
	case active(pod):
		return reasonStarting, explain.Starting(pod.Name, holdUp(pod)...)
	case m.isTrainer() && f.PodUID == pod.UID:
		return reasonBackOff, explain.TrainerBackOff(pod.Name, f.Message, int(f.Count), int(ptr.Deref(p.job.Spec.BackoffLimit, 0)))
	case request.RefusedForItsSpec(pod):
		return reasonBackOff, explain.RefusedByNode(pod.Name, pod.Status.Message, longestBackOff)
	default:
		return reasonDisrupted, explain.Requeued(pod.Name, cmp.Or(ptr.Deref(disruption(pod), corev1.PodCondition{}).Message, pod.Status.Message))
	}
}

// noteCreation records how making the job's parts went.
func (p *plan) noteCreation(o *obstacle) {
	if o == nil {
		p.setCondition(v1alpha1.ConditionCreated, true, v1alpha1.ConditionCreated, "")
	} else {
		p.setCondition(v1alpha1.ConditionCreated, false, o.reason, o.message)
	}
	p.describe()
}

func (p *plan) count() {
	counts := v1alpha1.TrainerCounts{Succeeded: int32(len(p.succeeded))}
	for _, f := range p.failures {
		if f.Final {
			counts.Failed++
		}
	}
	for m, pod := range p.pods {
		if m.isTrainer() && running(pod) {
			counts.Running++
		} else if m.isTrainer() && active(pod) {
			counts.Pending++
		}
	}
	p.status.Trainers = counts
}
