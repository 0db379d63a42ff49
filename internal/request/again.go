package request

import (
	corev1 "k8s.io/api/core/v1"

	"gangline.dev/gangline/pkg/apis/v1alpha1"
)

// RunAgainValue returns what a pod's AnnotationRunAgain must be.
func RunAgainValue(pod *corev1.Pod) string { return string(pod.UID[:min(len(pod.UID), 8)]) }

// RunsAgain reports whether a person has marked a pod with AnnotationRunAgain.
func RunsAgain(pod *corev1.Pod) bool {
	value := pod.Annotations[v1alpha1.AnnotationRunAgain]
	return value != "" && value == RunAgainValue(pod)
}
