package workload

import (
	"cmp"
	"crypto/sha1"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

const (
	// With the first annotation and not the second, JobSet refuses a Job's other pods until its
	// first has a node, and then sends them to that node's domain.
	jobSetExclusive    = "alpha.jobset.sigs.k8s.io/exclusive-topology"
	jobSetNodeSelector = "alpha.jobset.sigs.k8s.io/node-selector"
	jobSetKeyLabel     = "jobset.sigs.k8s.io/job-key"
)

// exclusiveTopology returns the node label of the domains that a JobSet's Jobs get to themselves, or "".
func exclusiveTopology(set, jobTemplate fields) string {
	of := func(object fields, key string) any { return field[any](object, "metadata", "annotations", key) }
	if of(set, jobSetNodeSelector) != nil || of(jobTemplate, jobSetNodeSelector) != nil {
		return ""
	}
	key, _ := cmp.Or(of(jobTemplate, jobSetExclusive), of(set, jobSetExclusive)).(string)
	return key
}

// firstPods returns the pod of index 0 of each Job, by the Job's key.
func firstPods(active []Pod) map[string]*corev1.Pod {
	firsts := map[string]*corev1.Pod{}
	for _, p := range active {
		if completionIndex(p.Pod) == 0 {
			firsts[p.Labels[jobSetKeyLabel]] = p.Pod
		}
	}
	return firsts
}

// inOwnDomains gives each later pod the rules that JobSet gives its Job's first: beside the pods of
// that Job, and away from those of all others. The rules differ between JobSet's releases, so they are
// copied from the first pod if it exists. The planner then also places the Job's pods as one shape.
func (e replicatedJob) inOwnDomains(set fields, firsts map[string]*corev1.Pod) func(*corev1.Pod, int) *corev1.Pod {
	prefix := field[string](set, "metadata", "namespace") + "/" + field[string](set, "metadata", "name") + "-" + e.name
	byJob := map[int]*corev1.Pod{}
	return func(template *corev1.Pod, i int) *corev1.Pod {
		job := i / max(1, e.width)
		if byJob[job] != nil {
			return byJob[job]
		}
		// This is the value that JobSet gives the label.
		key := fmt.Sprintf("%x", sha1.Sum(fmt.Appendf(nil, "%s-%d", prefix, job)))
		term := func(rules ...metav1.LabelSelectorRequirement) corev1.PodAffinityTerm {
			return corev1.PodAffinityTerm{LabelSelector: &metav1.LabelSelector{MatchExpressions: rules}, TopologyKey: e.exclusive, NamespaceSelector: &metav1.LabelSelector{}}
		}
		t := template.DeepCopy()
		byJob[job] = t
		if first := firsts[key]; first != nil {
			t.Labels, t.Spec.Affinity = first.Labels, first.Spec.Affinity.DeepCopy()
			return t
		}
		metav1.SetMetaDataLabel(&t.ObjectMeta, jobSetKeyLabel, key)
		a := cmp.Or(t.Spec.Affinity, &corev1.Affinity{})
		a.PodAffinity, a.PodAntiAffinity = cmp.Or(a.PodAffinity, &corev1.PodAffinity{}), cmp.Or(a.PodAntiAffinity, &corev1.PodAntiAffinity{})
		near, far := &a.PodAffinity.RequiredDuringSchedulingIgnoredDuringExecution, &a.PodAntiAffinity.RequiredDuringSchedulingIgnoredDuringExecution
		*near = append(*near, term(metav1.LabelSelectorRequirement{Key: jobSetKeyLabel, Operator: metav1.LabelSelectorOpIn, Values: []string{key}}))
		*far = append(*far, term(metav1.LabelSelectorRequirement{Key: jobSetKeyLabel, Operator: metav1.LabelSelectorOpExists},
			metav1.LabelSelectorRequirement{Key: jobSetKeyLabel, Operator: metav1.LabelSelectorOpNotIn, Values: []string{key}}))
		t.Spec.Affinity = a
		return t
	}
}
