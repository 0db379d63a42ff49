package scheduler

import (
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	podutil "k8s.io/kubernetes/pkg/api/v1/pod"

	"gangline.dev/gangline/pkg/gang"
)

// budget is a PodDisruptionBudget as of one round.
type budget struct {
	gang.DisruptionBudget
	selector labels.Selector
}

// Budgets implements gang.Filters.
func (f *filters) Budgets(m *gang.Member) (drawn []gang.DisruptionBudget) {
	p := f.podOf(m)
	if f.standIns[p.pod.UID] != nil {
		return nil
	}
	budgets, known := f.budgets[p.pod.Namespace]
	if !known {
		// A lister's only error is for a selector.
		all, _ := f.watches.budgets.PodDisruptionBudgets(p.pod.Namespace).List(labels.Everything())
		for _, pdb := range all {
			if selector, err := metav1.LabelSelectorAsSelector(pdb.Spec.Selector); err == nil {
				budgets = append(budgets, budget{gang.DisruptionBudget{Name: string(pdb.UID), Allowed: f.allowedBy(pdb, selector)}, selector})
			}
		}
		put(&f.budgets, p.pod.Namespace, budgets)
	}
	for _, b := range budgets {
		if b.selector.Matches(labels.Set(p.pod.Labels)) {
			drawn = append(drawn, b.DisruptionBudget)
		}
	}
	return drawn
}

// allowedBy counts the healthy pods once more, because a budget's status lags behind evictions that
// have only just been decided.
func (f *filters) allowedBy(pdb *policyv1.PodDisruptionBudget, selector labels.Selector) int {
	if pdb.Status.ObservedGeneration < pdb.Generation {
		return 0
	}
	pods, _ := f.reporter.pods.Pods(pdb.Namespace).List(selector)
	spare := -int(pdb.Status.DesiredHealthy)
	for _, pod := range pods {
		if f.staysHealthy(pod) {
			spare++
		}
	}
	return min(spare, int(pdb.Status.DisruptionsAllowed))
}

func (s *scheduler) staysHealthy(pod *corev1.Pod) bool {
	p := s.pods[pod.UID]
	return pod.DeletionTimestamp == nil && podutil.IsPodReady(pod) && (p == nil || !p.leaving())
}
