package filters

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/klog/v2"
	fwk "k8s.io/kube-scheduler/framework"

	"gangline.dev/gangline/internal/workload"
	"gangline.dev/gangline/pkg/gang"
)

// Score implements gang.Filters. Scoring every node costs more than all the rest of a plan, so it is
// left out where no preference could tell the nodes apart.
func (f *Round) Score(m *gang.Member, nodes []string) []int64 {
	pod := PodOf(m)
	if f.preferences == nil {
		all, _ := f.profile.Snapshot.List()
		f.preferences = new(slices.ContainsFunc(all, hasPreferences))
	}
	if !*f.preferences && !workload.HasPreferences(&pod.Spec) {
		return nil
	}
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

// hasPreferences reports whether a node would rather be avoided, or has a pod with wishes about its neighbours.
func hasPreferences(n fwk.NodeInfo) bool {
	return slices.ContainsFunc(n.Node().Spec.Taints, func(t corev1.Taint) bool { return t.Effect == corev1.TaintEffectPreferNoSchedule }) ||
		slices.ContainsFunc(n.GetPodsWithAffinity(), func(p fwk.PodInfo) bool {
			return len(p.GetPreferredAffinityTerms())+len(p.GetPreferredAntiAffinityTerms()) > 0
		})
}
