package scheduler

import (
	"k8s.io/apimachinery/pkg/api/meta"

	"gangline.dev/gangline/internal/explain"
	"gangline.dev/gangline/pkg/apis/v1alpha1"
	"gangline.dev/gangline/pkg/gang"
)

// nodeNote says what a placement depends on that only the node knows, or is empty.
func (s *scheduler) nodeNote(p *podState, a gang.Assignment) string {
	n := s.nodes[a.Node]
	if n == nil || n.topology == nil || a.GPUs == 0 {
		return ""
	}
	status := &n.topology.Status
	if a.Member.Devices.MemoryGiB > 0 {
		return explain.Enforced(status.Sharing, p.options.ComputePercent)
	}
	if status.Mode == v1alpha1.AgentModeObserve || meta.IsStatusConditionTrue(status.Conditions, v1alpha1.ConditionPluginConflict) {
		return explain.OnlyPlanned
	}
	return ""
}
