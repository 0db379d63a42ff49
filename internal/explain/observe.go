package explain

import (
	"fmt"
	"strings"
	"time"

	"gangline.dev/gangline/pkg/apis/v1alpha1"
	"gangline.dev/gangline/pkg/topology"
)

// OnlyPlanned is a note on the placement of a pod whose node has another device plugin.
const OnlyPlanned = "another device plugin hands out this node's GPUs, and may choose others"

// Noting adds a clause to a placement.
func Noting(placement, note string) string {
	if note == "" {
		return placement
	}
	return Clip(strings.TrimSuffix(placement, ".") + "; " + note + ".")
}

// Received is the placement of a pod to which another device plugin gave other GPUs than planned.
func Received(node string, w *topology.Wiring, got, planned topology.Set) string {
	return sentences(node, Rated(got, w.Rate(got))+"; chosen by the node's device plugin in place of the planned", GPUs(planned)+".")
}

// WorseGPUs tells a pod that what it received is linked worse than what was planned.
func WorseGPUs(node string, w *topology.Wiring, got, planned topology.Set) string {
	return sentences("The device plugin on", node, "gave this pod", Rated(got, w.Rate(got))+". Planned were", Rated(planned, w.Rate(planned))+".",
		"Gangline chooses the exact GPUs only where its agent is the one device plugin.")
}

// PluginConflict says that several device plugins offer a node's GPUs. Sockets names those that are
// not the agent, which is one of the rivals unless it only observes.
func PluginConflict(sockets []string, observing bool) string {
	resource := fmt.Sprintf("%s (%s)", v1alpha1.ResourceGPU, clip(strings.Join(sockets, ", "), maxDetail))
	if observing {
		return sentences("Several device plugins claim", resource+", and the kubelet obeys whichever registered last. Remove all but one from this node.")
	}
	return sentences("Another device plugin claims", resource+", and the kubelet obeys whichever registered last, so pods may get other GPUs than planned.",
		"Remove it from this node (with the GPU Operator, label the node nvidia.com/gpu.deploy.device-plugin=false), or set agent.mode: auto.")
}

// OtherPlugin says which device plugins, named by socket or resource, hand out a node's GPUs.
func OtherPlugin(names []string) string {
	return fmt.Sprintf("Another device plugin hands out the GPUs (%s).", clip(strings.Join(names, ", "), maxDetail))
}

// SharesBeforePlugin says why the agent has not yet left a node to another device plugin.
func SharesBeforePlugin(names []string) string {
	return fmt.Sprintf("Another device plugin has started (%s), and would give away the GPUs that are shared. "+
		"The agent takes no new shares, and leaves the GPUs to that plugin when the last share has ended.", clip(strings.Join(names, ", "), maxDetail))
}

// WaitingForPlugin says why nothing hands out a node's GPUs.
func WaitingForPlugin(patience time.Duration) string {
	return fmt.Sprintf("Another device plugin is expected on this node. The agent hands out the GPUs itself once that plugin has been absent for %v.", patience)
}

// DRADriver says who hands out the GPUs of a node that NVIDIA's DRA driver serves.
const DRADriver = "NVIDIA's DRA driver hands out the GPUs."

// PluginAndDRA says that a node's GPUs are offered twice. Plugins names the device plugins that are not the agent.
func PluginAndDRA(plugins []string) string {
	if len(plugins) == 0 {
		return "NVIDIA's DRA driver offers the GPUs too, so two pods may get the same one. Remove it from this node, or set agent.mode: auto."
	}
	return fmt.Sprintf("NVIDIA's DRA driver and a device plugin (%s) both offer the GPUs, so two pods may get the same one. Remove one of them from this node.",
		clip(strings.Join(plugins, ", "), maxDetail))
}

// WaitingForDRADriver says why nothing hands out the GPUs of a node that NVIDIA's DRA driver is to serve.
func WaitingForDRADriver(patience time.Duration, takesOver bool) string {
	const away = "NVIDIA's DRA driver is expected on this node, and does not run."
	if !takesOver {
		return away
	}
	return sentences(away, fmt.Sprintf("The agent hands out the GPUs itself once the driver's pod has been gone for %v and no pod has a GPU through a claim.", patience))
}
