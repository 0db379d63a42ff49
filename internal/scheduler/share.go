package scheduler

import (
	"strconv"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"

	"gangline.dev/gangline/internal/explain"
	"gangline.dev/gangline/internal/gputopology"
	"gangline.dev/gangline/pkg/apis/v1alpha1"
	"gangline.dev/gangline/pkg/gang/cluster"
)

// describeShares adds to a node with a GPUTopology how its GPUs may be shared. Their sizes are given
// even where they may not, since the shares that run are charged by them.
func (s *scheduler) describeShares(state *nodeState, spec *cluster.Node) {
	t, node := state.topology, state.node
	for _, gpu := range t.Spec.GPUs {
		spec.MemoryGiB = append(spec.MemoryGiB, gputopology.WholeGiB(gpu.MemoryMiB))
	}
	// Another device plugin would give a shared GPU to a pod that wants a whole one.
	offered := node.Status.Allocatable[v1alpha1.ResourceGPUMemory]
	if t.Status.Sharing == nil || offered.IsZero() || meta.IsStatusConditionTrue(t.Status.Conditions, v1alpha1.ConditionPluginConflict) {
		return
	}
	spec.MaxShares = int(t.Status.Sharing.MaxShares)
	label, labelled := node.Labels[v1alpha1.LabelMaxShares]
	if !labelled {
		return
	}
	most, err := strconv.ParseUint(label, 10, 31)
	if err != nil {
		if most = 0; state.badMaxShares == nil || *state.badMaxShares != label {
			state.badMaxShares = &label
			s.reporter.tell(corev1.ObjectReference{APIVersion: "v1", Kind: "Node", Name: node.Name, UID: node.UID},
				corev1.EventTypeWarning, "BadLabel", explain.BadMaxShares(label))
		}
	}
	spec.MaxShares = min(spec.MaxShares, int(most))
}
