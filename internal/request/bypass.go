package request

import (
	"slices"

	corev1 "k8s.io/api/core/v1"

	"gangline.dev/gangline/pkg/apis/v1alpha1"
)

// VisibleDevices is the variable by which NVIDIA's container runtime gives a container any GPUs,
// whatever it was allocated.
const VisibleDevices = "NVIDIA_VISIBLE_DEVICES"

// namesDevices reports whether an environment sets VisibleDevices to anything but the values that hide all GPUs.
func namesDevices(env []corev1.EnvVar) bool {
	return slices.ContainsFunc(env, func(e corev1.EnvVar) bool {
		return e.Name == VisibleDevices && (e.ValueFrom != nil || !slices.Contains([]string{"", "void", "none"}, e.Value))
	})
}

// ChoosingGPUs returns the names of a pod's containers that choose GPUs for themselves.
func ChoosingGPUs(spec *corev1.PodSpec) (names []string) {
	for _, c := range slices.Concat(spec.InitContainers, spec.Containers) {
		if namesDevices(c.Env) {
			names = append(names, c.Name)
		}
	}
	for _, c := range spec.EphemeralContainers {
		if namesDevices(c.Env) {
			names = append(names, c.Name)
		}
	}
	return names
}

// Routed reports whether a pod with these annotations named another scheduler, and has to do with
// Gangline only for its owner's quota.
func Routed(annotations map[string]string) bool {
	named := annotations[v1alpha1.AnnotationRouted]
	return named != "" && named != v1alpha1.SchedulerName
}

// AtGate reports whether a pod is behind Gangline's scheduling gate.
func AtGate(spec *corev1.PodSpec) bool {
	return slices.Contains(spec.SchedulingGates, corev1.PodSchedulingGate{Name: v1alpha1.GateQuota})
}

// PassedGate reports whether a pod was let through that gate, and has no node yet. Its own scheduler
// may give it one at any moment, so it counts against the quota.
func PassedGate(pod *corev1.Pod) bool {
	return pod.Annotations[v1alpha1.AnnotationRouted] != "" && pod.Spec.SchedulerName != v1alpha1.SchedulerName &&
		pod.Spec.NodeName == "" && pod.DeletionTimestamp == nil && !AtGate(&pod.Spec)
}

// HeldToGrace reports whether the agent ends a pod once its time is up by the API server, even if
// its kubelet began to stop it with a longer grace period. Those are the GPU pods that pass through Gangline.
func HeldToGrace(pod *corev1.Pod) bool {
	return UsesGPUs(&pod.Spec) && PassesThroughGangline(pod)
}

// PassesThroughGangline reports whether Gangline schedules a pod, or holds it at its gate for another scheduler.
func PassesThroughGangline(pod *corev1.Pod) bool {
	return pod.Spec.SchedulerName == v1alpha1.SchedulerName || pod.Annotations[v1alpha1.AnnotationRouted] != ""
}
