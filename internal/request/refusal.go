package request

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
)

// specRefusals are the reasons with which a sound kubelet turns down what a pod asks for.
var specRefusals = []string{
	"SysctlForbidden", "AppArmor", "PodOSNotSupported", "PodOSSelectorNodeLabelDoesNotMatch", "InitContainerRestartPolicyForbidden",
	"SupplementalGroupsPolicyNotSupported", "PodLevelResourcesNotSupported", "PodFeatureUnsupported", "SMTAlignmentError", "EmptyPodSharedPoolError",
}

// RefusedForItsSpec reports whether a kubelet rejected a pod because of the pod's own spec. That says
// nothing against the node, and a copy of the pod would fare the same.
func RefusedForItsSpec(pod *corev1.Pod) bool {
	return pod.Status.Phase == corev1.PodFailed && slices.Contains(specRefusals, pod.Status.Reason)
}
