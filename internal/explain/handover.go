package explain

import (
	"fmt"
	"strings"

	"gangline.dev/gangline/pkg/apis/v1alpha1"
)

// CDIDisabled says why a node whose container runtime ignores CDI offers no GPU.
const CDIDisabled = "CDI is turned off in containerd, so containers would start without their GPUs. " +
	"Set enable_cdi = true in its CRI plugin's settings, and restart containerd."

// DriverUpgrade says why a node offers no GPU for a while.
const DriverUpgrade = "The GPU Operator is replacing the NVIDIA driver. The GPUs return by themselves when it is done."

// EvictedForUpgrade tells a pod with a share why it was deleted.
const EvictedForUpgrade = "Evicted because the GPU Operator is replacing this node's NVIDIA driver, which no pod may have open."

// NoDeviceFile says which of the device files that CUDA needs a host lacks.
func NoDeviceFile(missing []string) string {
	return fmt.Sprintf("The host has no %s, which CUDA needs. Run nvidia-smi and nvidia-modprobe -u -c=0 on the host, now and at each boot.",
		strings.Join(missing, " or "))
}

// NoCDISpec says why a GPU is missing from the CDI spec.
func NoCDISpec(cause error) string {
	return fmt.Sprintf("The GPU cannot be described to the container runtime: %.400s.", cause)
}

// HandoverFailed says why a node offers no GPU since a container started without its own.
func HandoverFailed(observing, byCDI bool) string {
	mend := "Make NVIDIA's runtime the container runtime's default, or use CDI (agent.handover)."
	switch {
	case observing:
		mend = "Check that the container runtime obeys the node's device plugin: through CDI, or through NVIDIA's runtime."
	case byCDI:
		mend = "Turn CDI on in the container runtime (containerd 1.7.2 or later, with enable_cdi = true)."
	}
	return sentences("A container started without its GPUs.", mend, "Then name these GPUs in the GPUTopology annotation", v1alpha1.AnnotationClearFaults+".")
}

// StartedWithoutGPUs tells a pod that one of its containers has no GPU.
func StartedWithoutGPUs(container, node string, ownDoing bool) string {
	help := "The container runtime did not add them: see kubectl describe gputopology " + node + ". Delete the pod to have it placed again."
	if ownDoing {
		help = "This node hands GPUs over through NVIDIA's runtime: give the pod that runtime's runtimeClassName if it is not the default, and do not set NVIDIA_VISIBLE_DEVICES."
	}
	return sentences("Container", container, "started on", node, "without its GPUs.", help)
}
