// Package request reads what a pod asks of Gangline: its GPUs and its annotations. The scheduler,
// the agent and the webhook all read pods through it, so that they agree. It does no I/O.
package request

import (
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"gangline.dev/gangline/pkg/apis/v1alpha1"
)

// ContainerGPUs returns the whole GPUs that one container asks for.
func ContainerGPUs(c *corev1.Container) int {
	return count(quantityOf(c, v1alpha1.ResourceGPU)) + count(quantityOf(c, corev1.ResourceName(gpusOfClass)))
}

func quantityOf(c *corev1.Container, name corev1.ResourceName) resource.Quantity {
	// A template may give the limit alone; the API server copies it to the request only in a pod.
	if q, ok := c.Resources.Limits[name]; ok {
		return q
	}
	return c.Resources.Requests[name]
}

// IsSidecar reports whether an init container keeps running beside the pod's other containers.
func IsSidecar(c *corev1.Container) bool {
	return c.RestartPolicy != nil && *c.RestartPolicy == corev1.ContainerRestartPolicyAlways
}

// GPUs returns the most whole GPUs that a pod's containers hold at one time.
func GPUs(spec *corev1.PodSpec) int { return peak(spec, ContainerGPUs) }

func peak(spec *corev1.PodSpec, of func(*corev1.Container) int) int {
	running, most := 0, 0
	for i := range spec.InitContainers {
		c := &spec.InitContainers[i]
		n := of(c)
		most = max(most, running+n)
		if IsSidecar(c) {
			running += n
		}
	}
	for i := range spec.Containers {
		running += of(&spec.Containers[i])
	}
	return max(most, running)
}

// Assigned returns the UUIDs that Gangline recorded for a bound pod. On a pod of another scheduler
// the annotation is at best a copy from some other pod, so it is ignored.
func Assigned(pod *corev1.Pod) []string {
	if pod.Spec.SchedulerName != v1alpha1.SchedulerName || pod.Spec.NodeName == "" {
		return nil
	}
	return strings.FieldsFunc(pod.Annotations[v1alpha1.AnnotationGPUs], func(r rune) bool { return r == ',' || r == ' ' })
}

// Ended reports whether a pod has finished. One that is being deleted has not, until it says so.
func Ended(pod *corev1.Pod) bool {
	return pod.Status.Phase == corev1.PodSucceeded || pod.Status.Phase == corev1.PodFailed
}
