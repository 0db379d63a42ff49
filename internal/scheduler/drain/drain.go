// Package drain keeps cluster-autoscaler and Karpenter from draining the nodes of running pods. It
// knows their annotations, and nothing of gangs.
package drain

import (
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"gangline.dev/gangline/internal/request"
)

const (
	// SafeToEvict is cluster-autoscaler's annotation. It leaves a node alone while a pod on it says "false".
	SafeToEvict = "cluster-autoscaler.kubernetes.io/safe-to-evict"
	// DoNotDisrupt is Karpenter's. It leaves a node alone while a pod on it says "true".
	DoNotDisrupt = "karpenter.sh/do-not-disrupt"
)

// Protection returns the annotations that a pod lacks in order to keep its node, and never one that it has.
// What its author told one autoscaler holds for the other too, and outranks whether its gang is movable.
func Protection(pod *corev1.Pod, movable bool) map[string]string {
	if request.Routed(pod.Annotations) {
		return nil
	}
	safe, hasSafe := pod.Annotations[SafeToEvict]
	stay, hasStay := pod.Annotations[DoNotDisrupt]
	switch owner := metav1.GetControllerOfNoCopy(pod); {
	case safe == "true" || stay == "false":
		return nil
	case safe == "false" || stay == "true":
	case movable:
		return nil
	case owner != nil && owner.Kind == "DaemonSet":
		// It is on every node, so none could ever go.
		return nil
	}
	lacking := map[string]string{}
	if !hasSafe {
		lacking[SafeToEvict] = "false"
	}
	if !hasStay {
		lacking[DoNotDisrupt] = "true"
	}
	return lacking
}
