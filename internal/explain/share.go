package explain

import (
	"fmt"
	"time"

	"gangline.dev/gangline/pkg/apis/v1alpha1"
	"gangline.dev/gangline/pkg/topology"
)

// Share names a part of a GPU: "node-1 GPU 3, a share of 10 GiB".
func Share(node string, gpu topology.Set, gib int) string {
	return fmt.Sprintf("%s %s, a share of %d GiB", node, GPUs(gpu), gib)
}

// Enforced is a note on a share's placement that says how it is held to its limits. ComputePercent
// is 0 if the pod asks for no cap.
func Enforced(terms *v1alpha1.GPUSharing, computePercent int) string {
	if terms == nil {
		return ""
	}
	note := "a watchdog evicts the pod if it stays over its share"
	switch terms.Enforcement {
	case v1alpha1.EnforcementDriver:
		note = "the driver enforces the share"
	case v1alpha1.EnforcementHAMiCore:
		note = "HAMi-core enforces the share"
	}
	switch {
	case computePercent == 0:
		return note
	case terms.CapsCompute:
		return fmt.Sprintf("%s, and compute is capped at %d%%", note, computePercent)
	}
	return note + ", and compute is not capped, since the node has no HAMi-core"
}

// OverShare tells a pod why it was evicted.
func OverShare(usedMiB int64, allowedGiB int, grace time.Duration) string {
	return fmt.Sprintf("Evicted for staying over its share of GPU memory for %v: it used %d MiB, and is allowed %d MiB. "+
		"Set %s to %d or more, or use less. The CUDA context of each process counts too.",
		grace, usedMiB, allowedGiB<<10, v1alpha1.ResourceGPUMemory, (usedMiB+1023)>>10)
}

// ShareTooLarge warns of a share that no present GPU could hold.
func ShareTooLarge(gib, largest int) string {
	return fmt.Sprintf("It asks for %d GiB of one GPU, and the largest GPU has %d GiB, so it waits until larger ones join. Or set %s to %[2]d or less, or ask for whole GPUs with %[4]s.",
		gib, largest, v1alpha1.ResourceGPUMemory, v1alpha1.ResourceGPU)
}

// ShareNeedsGangline refuses a share for a pod that Gangline does not place.
const ShareNeedsGangline = "only Gangline hands out " + v1alpha1.ResourceGPUMemory + ": set schedulerName: " + v1alpha1.SchedulerName +
	", and choose nodes with a nodeSelector instead of nodeName"

// ComputeWithoutShare warns of an annotation that does nothing.
const ComputeWithoutShare = v1alpha1.AnnotationGPUComputePercent + " has no effect on a pod that does not ask for " + v1alpha1.ResourceGPUMemory + "."

// BadMaxShares tells a Node that its label cannot be read.
func BadMaxShares(value string) string {
	return fmt.Sprintf("The label %s is %q, so the node gets no new shares of GPUs. Use a whole number, 0 to turn sharing off, or remove it.",
		v1alpha1.LabelMaxShares, value)
}
