package workload

import (
	"slices"
	"strings"
)

// hasLayout reports whether the pod comes from a workload whose roles an adapter reads.
func (m Member) hasLayout() bool { return m.Gang.layout != nil || m.inferred.layout != nil }

// Rejoins reports whether the other members go on while this one is replaced. The ranks of a Job or
// a Kubeflow job meet once, at their start. Ray and a TrainingJob take in new members at any time,
// and the controller of any other kind is left to decide what a lost pod means for the rest.
func (m Member) Rejoins() bool { return !m.hasLayout() || strings.Contains(m.Role, rayWorkers) }

// replacesLost reports whether the gang's workloads are known to make a new pod for each that they lose.
func replacesLost(spec Spec, c Census) bool {
	return spec.Ranked || !slices.ContainsFunc(c.Active, func(p Pod) bool { return !p.hasLayout() })
}
