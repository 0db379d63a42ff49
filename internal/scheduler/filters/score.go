package filters

import (
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/klog/v2"
	fwk "k8s.io/kube-scheduler/framework"

	"gangline.dev/gangline/internal/workload"
	"gangline.dev/gangline/pkg/gang"
	"gangline.dev/gangline/pkg/gang/cluster"
)

// Score implements gang.Filters. Scoring every node costs more than all the rest of a plan, so it is
// left out where no preference could tell the nodes apart.
func (f *Round) Score(m *gang.Member, nodes []string) []int64 {
	pod := PodOf(m)
	if f.preferences == nil {
		withAffinity, _ := f.profile.Snapshot.HavePodsWithAffinityList()
		f.preferences = new(len(f.profile.sets.avoided) > 0 || slices.ContainsFunc(withAffinity, hasWishes))
	}
	if !*f.preferences && !workload.HasPreferences(&pod.Spec) {
		return nil
	}
	f.effort += time.Duration(len(nodes)) * cluster.Question
	c := f.cycleOf(m)
	infos := make([]fwk.NodeInfo, 0, len(nodes))
	for _, name := range nodes {
		if info, err := f.profile.Snapshot.Get(name); err == nil {
			infos = append(infos, info)
		}
	}
	if c.refusal != "" || len(infos) < len(nodes) {
		return nil
	}
	if status := f.profile.Framework.RunPreScorePlugins(f.ctx, c.state, pod, infos); !status.IsSuccess() {
		return nil
	}
	results, status := f.profile.Framework.RunScorePlugins(f.ctx, c.state, pod, infos)
	if !status.IsSuccess() {
		klog.FromContext(f.ctx).Error(status.AsError(), "Scoring failed, so preferences are ignored", "pod", klog.KObj(pod))
		return nil
	}
	scores := make([]int64, len(results))
	for i, r := range results {
		scores[i] = r.TotalScore
	}
	return scores
}

// hasWishes reports whether a node has a pod with wishes about its neighbours.
func hasWishes(n fwk.NodeInfo) bool {
	return slices.ContainsFunc(n.GetPodsWithAffinity(), wishesForNeighbours)
}

func wishesForNeighbours(p fwk.PodInfo) bool {
	return len(p.GetPreferredAffinityTerms())+len(p.GetPreferredAntiAffinityTerms()) > 0
}

// Mutual implements gang.Filters.
func (f *Round) Mutual(members []*gang.Member) bool {
	type template struct{ role, shape string }
	var seen map[template]bool
	for _, m := range members {
		pod := PodOf(m)
		if !workload.HasPreferences(&pod.Spec) || seen[template{m.Role, m.Shape}] {
			continue
		}
		if seen == nil {
			seen = map[template]bool{}
		}
		seen[template{m.Role, m.Shape}] = true
		for _, selector := range preferredNeighbours(&pod.Spec) {
			// The API server has checked the selector, and one that fails to parse matches nothing.
			parsed, err := metav1.LabelSelectorAsSelector(selector)
			meant := func(other *gang.Member) bool { return other != m && parsed.Matches(labels.Set(PodOf(other).Labels)) }
			if err == nil && slices.ContainsFunc(members, meant) {
				return true
			}
		}
	}
	return false
}

// preferredNeighbours returns the selectors of the pods that a pod would rather be near, or away from.
func preferredNeighbours(spec *corev1.PodSpec) (selectors []*metav1.LabelSelector) {
	var terms []corev1.WeightedPodAffinityTerm
	if a := spec.Affinity; a != nil && a.PodAffinity != nil {
		terms = append(terms, a.PodAffinity.PreferredDuringSchedulingIgnoredDuringExecution...)
	}
	if a := spec.Affinity; a != nil && a.PodAntiAffinity != nil {
		terms = append(terms, a.PodAntiAffinity.PreferredDuringSchedulingIgnoredDuringExecution...)
	}
	for _, term := range terms {
		selectors = append(selectors, term.PodAffinityTerm.LabelSelector)
	}
	for _, c := range spec.TopologySpreadConstraints {
		if c.WhenUnsatisfiable == corev1.ScheduleAnyway {
			selectors = append(selectors, c.LabelSelector)
		}
	}
	return selectors
}
