package nodes

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"

	"gangline.dev/gangline/internal/accounting"
	"gangline.dev/gangline/internal/explain"
	"gangline.dev/gangline/internal/gputopology"
	"gangline.dev/gangline/internal/request"
	"gangline.dev/gangline/pkg/apis/v1alpha1"
	"gangline.dev/gangline/pkg/gang"
	"gangline.dev/gangline/pkg/gang/cluster"
	"gangline.dev/gangline/pkg/topology"
)

// describe returns the node as the planner sees it.
func (n *node) describe(settings Settings, tell Teller) cluster.Node {
	labels, offered := n.object.Labels, n.object.Status.Allocatable
	gpus := offered[v1alpha1.ResourceGPU]
	spec := cluster.Node{
		Name: n.object.Name, Allocatable: int(gpus.Value()), Model: labels[request.ModelLabel], Clique: firstLabel(labels, settings.CliqueLabels),
		Resources: accounting.Resources(corev1.ResourceList{corev1.ResourceCPU: *offered.Cpu(), corev1.ResourceMemory: *offered.Memory()}),
	}
	for _, keys := range settings.LevelLabels {
		spec.Domains = append(spec.Domains, firstLabel(labels, keys))
	}
	if n.wiring == nil {
		return spec
	}
	t := n.topology
	spec.Wiring, spec.Clique, spec.Model = n.wiring, cmp.Or(t.Spec.Clique, spec.Clique), cmp.Or(t.Status.Model, t.Spec.GPUs[0].Model, spec.Model)
	spec.MaxShares = n.maxShares(tell)
	// A pod without an object, such as a static one, is known only by what it holds.
	var unaccounted []string
	for _, h := range t.Status.Holders {
		if h.UID == "" {
			unaccounted = append(unaccounted, h.GPUs...)
		}
	}
	for i, gpu := range t.Spec.GPUs {
		// The sizes are given even where GPUs may not be shared, since the shares that run are charged by them.
		spec.UUIDs, spec.MemoryGiB = append(spec.UUIDs, gpu.UUID), append(spec.MemoryGiB, gputopology.WholeGiB(gpu.MemoryMiB))
		if gpu.UUID == "" || slices.Contains(unaccounted, gpu.UUID) {
			spec.Unavailable |= topology.SetOf(i)
		}
	}
	for _, fault := range t.Status.Unavailable {
		if fault.Index >= 0 && int(fault.Index) < len(spec.UUIDs) {
			spec.Unavailable |= topology.SetOf(int(fault.Index))
		}
	}
	spec.Fault = fmt.Sprintf("the kubelet offers %d of its %d GPUs", spec.Allocatable, len(spec.UUIDs))
	if faults := t.Status.Unavailable; len(faults) > 0 {
		spec.Fault = fmt.Sprintf("%d of %d GPUs cannot be used; GPU %d (%s): %s",
			len(faults), len(spec.UUIDs), faults[0].Index, faults[0].Reason, cmp.Or(faults[0].Message, "no details"))
	}
	return spec
}

// maxShares returns how many pods may share one GPU of a node that has a GPUTopology.
func (n *node) maxShares(tell Teller) int {
	sharing, offered := n.topology.Status.Sharing, n.object.Status.Allocatable[v1alpha1.ResourceGPUMemory]
	// Another device plugin would give a shared GPU to a pod that wants a whole one.
	if sharing == nil || offered.IsZero() || n.hasOtherPlugin() {
		return 0
	}
	label, labelled := n.object.Labels[v1alpha1.LabelMaxShares]
	if !labelled {
		return int(sharing.MaxShares)
	}
	most, err := strconv.ParseUint(label, 10, 31)
	if err == nil {
		return min(int(sharing.MaxShares), int(most))
	}
	if n.badMaxShares == nil || *n.badMaxShares != label {
		n.badMaxShares = &label
		tell(n.reference(), corev1.EventTypeWarning, "BadLabel", explain.BadMaxShares(label))
	}
	return 0
}

func (n *node) hasOtherPlugin() bool {
	return meta.IsStatusConditionTrue(n.topology.Status.Conditions, v1alpha1.ConditionPluginConflict)
}

// Note says what a placement depends on that only the node knows, or is empty.
func (s *Set) Note(a gang.Assignment, computePercent int) string {
	n := s.byName[a.Node]
	switch {
	case n == nil || n.topology == nil || a.GPUs == 0 || s.ByClaim(a.Node):
	case a.Member.Devices.Class == gang.SharedGPU:
		return explain.Enforced(n.topology.Status.Sharing, computePercent)
	case n.topology.Status.Mode == v1alpha1.AgentModeObserve || n.hasOtherPlugin():
		return explain.OnlyPlanned
	}
	return ""
}

func firstLabel(labels map[string]string, keys []string) string {
	for _, key := range keys {
		if value := labels[key]; value != "" {
			return value
		}
	}
	return ""
}
