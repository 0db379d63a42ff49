package accounting

import (
	"time"

	corev1 "k8s.io/api/core/v1"

	"gangline.dev/gangline/internal/request"
	"gangline.dev/gangline/pkg/apis/v1alpha1"
)

// The reasons of the condition DisruptionTarget with which Gangline stops a pod for a fault, or for a GPUReservation.
const (
	ReasonReleased  = "ReleasedByScheduler"
	ReasonRecovered = "RecoveredByScheduler"
	ReasonBooked    = "BookedByScheduler"
)

// isFault has the reasons of DisruptionTarget that cost a pod its time. It is false where the GPUs were
// wanted for something else. A pod that is stopped for its own run time or idleness has lost nothing, and
// nor has a movable one that is moved or stopped as a guest: it has said that it resumes from a checkpoint.
var isFault = map[string]bool{
	corev1.PodReasonPreemptionByScheduler: false,
	ReasonBooked:                          false,
	"EvictionByEvictionAPI":               false,
	v1alpha1.ReasonDriverUpgrade:          false,

	ReasonReleased:                       true,
	ReasonRecovered:                      true,
	corev1.PodReasonTerminationByKubelet: true,
	"DeletionByTaintManager":             true,
	"DeletionByDeviceTaintManager":       true,
	"DeletionByPodGC":                    true,
}

// markedWithin is how long after a pod's end or deletion its mark may be dated, and still be the cause.
// A kubelet marks a pod once it has ended, and clocks differ.
const markedWithin = time.Minute

// Stop is a preemption or a fault that ends a pod. The zero value is neither.
type Stop struct {
	// At is when the pod was told to stop.
	At    time.Time
	Fault bool
}

// StopOf reads a pod's condition DisruptionTarget. A pod that had ended or been deleted before it got
// the condition has no Stop.
func StopOf(pod *corev1.Pod) Stop {
	for _, c := range pod.Status.Conditions {
		fault, costly := isFault[c.Reason]
		if c.Type != corev1.DisruptionTarget || c.Status != corev1.ConditionTrue || !costly {
			continue
		}
		if at := c.LastTransitionTime.Time; !wasOver(pod, at.Add(-markedWithin)) {
			return Stop{At: at, Fault: fault}
		}
	}
	return Stop{}
}

// wasOver reports whether a pod had been deleted, or all its containers had finished, before a time.
func wasOver(pod *corev1.Pod, at time.Time) bool {
	if end, grace := pod.DeletionTimestamp, pod.DeletionGracePeriodSeconds; end != nil && grace != nil && end.Unix()-*grace < at.Unix() {
		return true
	}
	for _, c := range pod.Status.ContainerStatuses {
		if t := c.State.Terminated; t == nil || t.FinishedAt.IsZero() || !t.FinishedAt.Time.Before(at) {
			return false
		}
	}
	return request.Ended(pod) && len(pod.Status.ContainerStatuses) > 0
}
