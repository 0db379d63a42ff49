package scheduler

import (
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	fwk "k8s.io/kube-scheduler/framework"

	"gangline.dev/gangline/internal/scheduler/filters"
)

// gpuDriver is NVIDIA's DRA driver for GPUs, and its class for whole ones. Its driver for IMEX
// channels has another name.
const gpuDriver = "gpu.nvidia.com"

// gpuClaimOf names a ResourceClaim through which a pod asks for GPUs, if it has one.
func gpuClaimOf(dra fwk.SharedDRAManager, pod *corev1.Pod) string {
	if dra == nil {
		return ""
	}
	isGPU := func(name string) bool {
		class, err := dra.DeviceClasses().Get(name)
		return name == gpuDriver || err == nil && slices.ContainsFunc(class.Spec.Selectors, func(s resourcev1.DeviceSelector) bool {
			return s.CEL != nil && strings.Contains(s.CEL.Expression, gpuDriver)
		})
	}
	for _, name := range filters.ResourceClaimsOf(pod) {
		claim, err := dra.ResourceClaims().Get(pod.Namespace, name)
		if err == nil && slices.ContainsFunc(claim.Spec.Devices.Requests, func(r resourcev1.DeviceRequest) bool {
			return r.Exactly != nil && isGPU(r.Exactly.DeviceClassName) ||
				slices.ContainsFunc(r.FirstAvailable, func(r resourcev1.DeviceSubRequest) bool { return isGPU(r.DeviceClassName) })
		}) {
			return name
		}
	}
	return ""
}
