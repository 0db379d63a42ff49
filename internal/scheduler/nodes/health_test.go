package nodes

import (
	"testing"

	corev1 "k8s.io/api/core/v1"
)

func TestAnAvoidedNodeNamesNothingOfTheRejectedPod(t *testing.T) {
	const reason = "UnexpectedAdmissionError"
	for message, want := range map[string]string{
		"no healthy devices":                          "no healthy devices",
		"the label is wrong":                          "the label is wrong",
		"pod lab/gpt-0 cannot start: no GPU is left":  reason,
		"no CPUs for gpt-0_lab(3f2a1b9c)":             reason,
		"not enough memory for container pretrainer.": reason,
	} {
		pod := &corev1.Pod{Status: corev1.PodStatus{Reason: reason, Message: rejectedPrefix + ": " + message}}
		pod.Namespace, pod.Name, pod.Spec.Containers = "lab", "gpt-0", []corev1.Container{{Name: "pretrainer"}}
		if got := publicRejection(pod); got != want {
			t.Errorf("%q is shown as %q, want %q", message, got, want)
		}
	}
}
