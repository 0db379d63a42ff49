package doctor

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"k8s.io/apimachinery/pkg/api/meta"

	"gangline.dev/gangline/internal/gputopology"
	"gangline.dev/gangline/pkg/apis/v1alpha1"
)

// gpuFaults has a finding for each fault, which names all of the node's GPUs that have it.
func gpuFaults(n gpuNode) (found []Finding) {
	if n.topology == nil {
		return nil
	}
	status := &n.topology.Status
	var kinds []v1alpha1.GPUFault
	indexes := map[v1alpha1.GPUFault][]string{}
	for _, fault := range slices.Concat(status.Unavailable, status.Degraded) {
		if fault.Reason == v1alpha1.ReasonDisplay || n.splitByDRA(fault) || n.driverFault() != nil {
			// A display GPU was never meant for jobs, and nodeFaults reports a missing driver.
			continue
		}
		kind := v1alpha1.GPUFault{Reason: fault.Reason, Message: fault.Message}
		if indexes[kind] == nil {
			kinds = append(kinds, kind)
		}
		indexes[kind] = append(indexes[kind], strconv.Itoa(int(fault.Index)))
	}
	for _, kind := range kinds {
		subject, gpus := "GPU %s has", strings.Join(indexes[kind], ",")
		if len(indexes[kind]) > 1 {
			subject = "GPUs %s have"
		}
		finding := warning(fmt.Sprintf(subject+" the fault %s: %s", gpus, kind.Reason, kind.Message), mendOf(kind.Reason, n.Name, gpus))
		if status.Healthy == 0 && n.usableByDRA() == 0 && !gputopology.SetAside(kind.Reason) {
			finding.Status = Failed
		}
		found = append(found, finding)
	}
	// A GPU lists only one of its faults. The condition's message also names the others.
	if handover := meta.FindStatusCondition(status.Conditions, v1alpha1.ConditionHandoverReady); handover != nil && gputopology.IsBad(*handover) {
		hidden := handover.Message
		for _, kind := range kinds {
			hidden = strings.Replace(hidden, kind.Message, "", 1)
		}
		hidden = strings.TrimSpace(hidden)
		if hidden != "" {
			found = append(found, warning("GPUs that are out have a further fault: "+hidden, ""))
		}
	}
	return found
}

// mendOf says what ends a fault of some GPUs. Clearing would put a broken GPU back to work, so it is
// advised only where nothing but a reboot would do instead, and only for the GPUs concerned.
func mendOf(reason, node, gpus string) string {
	switch reason {
	case v1alpha1.ReasonHandoverFailed:
		return fmt.Sprintf("repair the container runtime, and only then run kubectl annotate gputopology %s %s=%s", node, v1alpha1.AnnotationClearFaults, gpus)
	case v1alpha1.ReasonLost:
		return "drain and reboot " + node + ". The fault ends when the GPU answers again"
	case v1alpha1.ReasonFabricNotReady:
		return "see that the fabric manager runs on " + node + ". The fault ends when the GPU has joined the fabric"
	}
	switch gputopology.EndingOf(reason) {
	case gputopology.ByClearing:
		return "drain " + node + ", and reset the GPU or reboot the node, which ends the fault. If it comes back, the GPU needs a repair"
	case gputopology.ByWaiting:
		return "wait: the fault ends by itself"
	case gputopology.NoFault:
		return "nothing, if that is meant"
	}
	return "repair that, and the fault ends by itself"
}
