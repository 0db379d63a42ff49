package trainingjob

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"gangline.dev/gangline/internal/request"
)

// The six predicates below take a nil pod too.

func leaving(pod *corev1.Pod) bool { return pod != nil && pod.DeletionTimestamp != nil }

// active reports whether a pod waits or runs, and is to go on.
func active(pod *corev1.Pod) bool { return pod != nil && !leaving(pod) && !request.Ended(pod) }

func placed(pod *corev1.Pod) bool { return active(pod) && pod.Spec.NodeName != "" }

func waiting(pod *corev1.Pod) bool { return active(pod) && pod.Spec.NodeName == "" }

func running(pod *corev1.Pod) bool { return active(pod) && pod.Status.Phase == corev1.PodRunning }

// endedItself reports whether a pod has ended in a phase by its own doing. One that was told to
// stop may exit with any code, 0 too.
func endedItself(pod *corev1.Pod, phase corev1.PodPhase) bool {
	return pod != nil && pod.Status.Phase == phase && !leaving(pod) && disruption(pod) == nil
}

func condition(pod *corev1.Pod, kind corev1.PodConditionType, status corev1.ConditionStatus) *corev1.PodCondition {
	for i := range pod.Status.Conditions {
		if c := &pod.Status.Conditions[i]; c.Type == kind && c.Status == status {
			return c
		}
	}
	return nil
}

// disruption returns the mark of a pod that was preempted, drained or lost with its node.
func disruption(pod *corev1.Pod) *corev1.PodCondition {
	if pod == nil || pod.Spec.NodeName == "" {
		return nil
	}
	return condition(pod, corev1.DisruptionTarget, corev1.ConditionTrue)
}

// disruptedAt is zero for a pod that was not disrupted.
func disruptedAt(pod *corev1.Pod) time.Time {
	if c := disruption(pod); c != nil {
		return c.LastTransitionTime.Time
	}
	return time.Time{}
}

// refusedByKubelet reports whether a failed pod was never let onto its node.
func refusedByKubelet(pod *corev1.Pod) bool {
	return strings.HasPrefix(pod.Status.Reason, "OutOf") ||
		slices.Contains([]string{"UnexpectedAdmissionError", "TopologyAffinityError", "NodeAffinity", "NodeShutdown"}, pod.Status.Reason)
}

func containerStatuses(pod *corev1.Pod) []corev1.ContainerStatus {
	return slices.Concat(pod.Status.ContainerStatuses, pod.Status.InitContainerStatuses)
}

// causeOfFailure is short, because the status has one for each trainer.
func causeOfFailure(pod *corev1.Pod) string {
	for _, c := range containerStatuses(pod) {
		if end := c.State.Terminated; end != nil && end.ExitCode != 0 {
			return describeExit(end.ExitCode, cmp.Or(pod.Status.Reason, end.Reason))
		}
	}
	return fmt.Sprintf("%.40s", cmp.Or(pod.Status.Reason, "no reason given"))
}

func describeExit(code int32, reason string) string {
	if reason == "" || reason == "Error" {
		return fmt.Sprintf("exit code %d", code)
	}
	return fmt.Sprintf("exit code %d, %.40s", code, reason)
}

// holdUp returns what the kubelet says of a container that cannot start, such as a missing image.
func holdUp(pod *corev1.Pod) []string {
	for _, c := range containerStatuses(pod) {
		if w := c.State.Waiting; w != nil && w.Message != "" {
			return []string{w.Reason + ":", w.Message}
		}
	}
	return nil
}

func later(a, b time.Time) time.Time {
	if b.After(a) {
		return b
	}
	return a
}
