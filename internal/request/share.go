package request

import (
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"gangline.dev/gangline/pkg/apis/v1alpha1"
)

// maxShareGiB is far more than a GPU has, and less than any share that is counted in MiB by mistake.
const maxShareGiB = 1023

// ContainerMemoryGiB returns the share of a GPU that one container asks for.
func ContainerMemoryGiB(c *corev1.Container) int {
	return max(0, count(quantityOf(c, v1alpha1.ResourceGPUMemory)))
}

// MemoryGiB returns a pod's share: the most memory that its containers, which are all on one GPU,
// hold at one time. A pod that asks for whole GPUs has none.
func MemoryGiB(spec *corev1.PodSpec) int {
	if GPUs(spec) > 0 {
		return 0
	}
	return peak(spec, ContainerMemoryGiB)
}

// UsesGPUs reports whether a pod's containers ask for whole GPUs, a share of one or MIG instances.
func UsesGPUs(spec *corev1.PodSpec) bool {
	return GPUs(spec) > 0 || MemoryGiB(spec) > 0 || Instances(spec) > 0
}

// MayUseGPUs is UsesGPUs for a caller that cannot read ResourceClaims, any of which may be for GPUs.
func MayUseGPUs(spec *corev1.PodSpec) bool { return len(spec.ResourceClaims) > 0 || UsesGPUs(spec) }

// CheckShare returns an error with the fix in it if a pod asks for a share that no cluster could give.
func CheckShare(spec *corev1.PodSpec) error {
	if peak(spec, ContainerMemoryGiB) == 0 {
		return nil
	}
	if GPUs(spec) > 0 {
		return fmt.Errorf("it asks for both %s and %s, and a pod gets either whole GPUs or a share of one: remove %[1]s for a share, or %[2]s for whole GPUs",
			v1alpha1.ResourceGPU, v1alpha1.ResourceGPUMemory)
	}
	for _, c := range slices.Concat(spec.InitContainers, spec.Containers) {
		q := quantityOf(&c, v1alpha1.ResourceGPUMemory)
		if ContainerMemoryGiB(&c) > maxShareGiB || q.MilliValue()%1000 != 0 {
			return fmt.Errorf("container %s asks for %s: %.32s, but that resource counts whole GiB and takes no unit: write %d",
				c.Name, v1alpha1.ResourceGPUMemory, q.String(), meantGiB(q))
		}
	}
	return nil
}

// meantGiB guesses the unit of a quantity that cannot be GiB: bytes, MiB, or a fraction.
func meantGiB(q resource.Quantity) int64 {
	const example = 10
	if q.AsApproximateFloat64() > maxShareGiB<<30 {
		return example
	}
	n, unit := q.Value(), int64(1)
	if n >= 1<<20 {
		unit = 1 << 30
	} else if n > maxShareGiB {
		unit = 1 << 10
	}
	return (n + unit - 1) / unit
}
