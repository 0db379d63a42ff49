package filters

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"gangline.dev/gangline/internal/workload"
	"gangline.dev/gangline/pkg/gang"
)

// This file has what lets the planner count, where it would otherwise ask about node after node. None
// of it admits a member: every place still passes Fits.

// Pool implements gang.Filters.
func (f *Round) Pool(m *gang.Member) *gang.Pool { return f.profile.sets.poolOf(m) }

// Room implements gang.Filters.
func (f *Round) Room(m *gang.Member, node string) int {
	info, err := f.profile.Snapshot.Get(node)
	if err != nil {
		return 0
	}
	has, used := info.GetAllocatable(), info.GetRequested()
	return roomIn(m, int64(has.GetAllowedPodNumber()-len(info.GetPods())), has.GetMilliCPU()-used.GetMilliCPU(), has.GetMemory()-used.GetMemory())
}

// roomIn returns how many such members fit into what is left of a node.
func roomIn(m *gang.Member, pods, cpu, memory int64) int {
	room := pods
	if each := m.Charge[string(corev1.ResourceCPU)]; each > 0 {
		room = min(room, cpu/each)
	}
	if each := m.Charge[string(corev1.ResourceMemory)]; each > 0 {
		room = min(room, memory/each)
	}
	return int(max(0, room))
}

// Apart implements gang.Filters. Of several rules it takes one that is wider than a node, if there is any.
func (f *Round) Apart(members []*gang.Member) (rule *gang.Apart) {
	pod := PodOf(members[0])
	for _, term := range requiredAntiAffinity(pod) {
		if (rule == nil || rule.Label == corev1.LabelHostname) && workload.CoversNamespace(term, pod.Namespace) && matching(term, members) == len(members) {
			rule = f.profile.sets.apartBy(term.TopologyKey)
		}
	}
	return rule
}

// Alike implements gang.Filters.
func (f *Round) Alike(members []*gang.Member) bool {
	first := PodOf(members[0])
	if wantsNeighbours(&first.Spec) {
		return false
	}
	for _, term := range requiredAntiAffinity(first) {
		if n := matching(term, members); n > 0 && n < len(members) {
			return false
		}
	}
	pods := make([]*corev1.Pod, len(members))
	for i, m := range members {
		pods[i] = PodOf(m)
		if len(pods[i].Spec.ResourceClaims) > 0 || workload.HasVolumeClaims(&pods[i].Spec) != workload.HasVolumeClaims(&first.Spec) {
			return false
		}
	}
	storage := f.storageOf(members[0])
	return storage == nil || storage.Alike(pods)
}

// wantsNeighbours reports whether a pod may fit on a node only once another pod has been placed.
func wantsNeighbours(spec *corev1.PodSpec) bool {
	if a := spec.Affinity; a != nil && a.PodAffinity != nil && len(a.PodAffinity.RequiredDuringSchedulingIgnoredDuringExecution) > 0 {
		return true
	}
	return slices.ContainsFunc(spec.TopologySpreadConstraints, func(c corev1.TopologySpreadConstraint) bool {
		return c.WhenUnsatisfiable == corev1.DoNotSchedule
	})
}

func requiredAntiAffinity(pod *corev1.Pod) []corev1.PodAffinityTerm {
	if a := pod.Spec.Affinity; a != nil && a.PodAntiAffinity != nil {
		return a.PodAntiAffinity.RequiredDuringSchedulingIgnoredDuringExecution
	}
	return nil
}

// matching counts the members whose labels a term selects.
func matching(term corev1.PodAffinityTerm, members []*gang.Member) (n int) {
	// The API server has checked the selector, and one that fails to parse matches nothing.
	selector, err := metav1.LabelSelectorAsSelector(term.LabelSelector)
	for _, m := range members {
		if err == nil && selector.Matches(labels.Set(PodOf(m).Labels)) {
			n++
		}
	}
	return n
}
