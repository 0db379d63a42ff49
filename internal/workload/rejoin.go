package workload

import (
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
)

// hasLayout reports whether the pod comes from a workload whose roles an adapter reads.
func (m Member) hasLayout() bool { return m.Gang.layout != nil || m.inferred.layout != nil }

// Rejoins reports whether the other members go on while this one is replaced. The ranks of a Job or
// a Kubeflow job meet once, at their start. Ray, a TrainingJob and a Deployment take in new members at
// any time, and a controller that no adapter knows is left to decide what a lost pod means for the rest.
func Rejoins(pod *corev1.Pod, m Member) bool {
	return !m.hasLayout() || ownerOf(pod).is(appsAPI, "ReplicaSet") || strings.Contains(m.Role, rayWorkers)
}

// replacesLost reports whether the gang's workloads are known to make a new pod for each that they lose.
func replacesLost(spec Spec, c Census) bool {
	return spec.Ranked || !slices.ContainsFunc(c.Active, func(p Pod) bool { return !p.hasLayout() })
}
