package filters

import (
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	podutil "k8s.io/kubernetes/pkg/api/v1/pod"

	"gangline.dev/gangline/pkg/gang"
	"gangline.dev/gangline/pkg/gang/lifecycle"
)

// disruptionBudget is a PodDisruptionBudget as of one round.
type disruptionBudget struct {
	gang.DisruptionBudget
	selector labels.Selector
}

// Budgets implements gang.Filters.
func (f *Round) Budgets(m *gang.Member) (drawn []gang.DisruptionBudget) {
	if lifecycle.IsPlaceholder(m) {
		return nil
	}
	pod := PodOf(m)
	if _, known := f.budgets[pod.Namespace]; !known {
		f.budgets[pod.Namespace] = f.profile.budgetsIn(pod.Namespace)
	}
	for _, b := range f.budgets[pod.Namespace] {
		if b.selector.Matches(labels.Set(pod.Labels)) {
			drawn = append(drawn, b.DisruptionBudget)
		}
	}
	return drawn
}

func (p *Profile) budgetsIn(namespace string) (budgets []disruptionBudget) {
	// A lister's only error is for a selector.
	all, _ := p.Informers.Policy().V1().PodDisruptionBudgets().Lister().PodDisruptionBudgets(namespace).List(labels.Everything())
	for _, pdb := range all {
		if selector, err := metav1.LabelSelectorAsSelector(pdb.Spec.Selector); err == nil {
			budgets = append(budgets, disruptionBudget{gang.DisruptionBudget{Name: namespace + "/" + pdb.Name, Allowed: p.allowedBy(pdb, selector)}, selector})
		}
	}
	return budgets
}

// allowedBy counts the healthy pods once more, because the status of a disruption budget lags behind
// evictions that have only just been decided.
func (p *Profile) allowedBy(pdb *policyv1.PodDisruptionBudget, selector labels.Selector) int {
	if pdb.Status.ObservedGeneration < pdb.Generation {
		return 0
	}
	pods, _ := p.Informers.Core().V1().Pods().Lister().Pods(pdb.Namespace).List(selector)
	healthy := 0
	for _, pod := range pods {
		if pod.DeletionTimestamp == nil && podutil.IsPodReady(pod) && !p.Evicted(pod.UID) {
			healthy++
		}
	}
	return min(healthy-int(pdb.Status.DesiredHealthy), int(pdb.Status.DisruptionsAllowed))
}
