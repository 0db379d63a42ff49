package workload

import (
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"gangline.dev/gangline/internal/accounting"
	"gangline.dev/gangline/internal/request"
	"gangline.dev/gangline/pkg/apis/v1alpha1"
)

// PodOf returns the pod that a template makes, with those of the API server's defaults that change
// what it asks of a node. Kubernetes' own code for them is in k8s.io/kubernetes.
func PodOf(template *corev1.PodTemplateSpec) *corev1.Pod {
	t := template.DeepCopy()
	pod := &corev1.Pod{ObjectMeta: t.ObjectMeta, Spec: t.Spec}
	for _, containers := range [][]corev1.Container{pod.Spec.InitContainers, pod.Spec.Containers} {
		for i := range containers {
			c := &containers[i]
			for name, limit := range c.Resources.Limits {
				requestUnlessSet(&c.Resources, name, limit)
			}
			for j, port := range c.Ports {
				if pod.Spec.HostNetwork && port.HostPort == 0 {
					c.Ports[j].HostPort = port.ContainerPort
				}
			}
		}
	}
	// A limit of the whole pod becomes its request too, where no container requests the resource.
	if whole := pod.Spec.Resources; whole != nil {
		requested := accounting.Requests(pod)
		for name, limit := range whole.Limits {
			if requested[string(name)] == 0 {
				requestUnlessSet(whole, name, limit)
			}
		}
	}
	return pod
}

func requestUnlessSet(r *corev1.ResourceRequirements, name corev1.ResourceName, amount resource.Quantity) {
	if r.Requests == nil {
		r.Requests = corev1.ResourceList{}
	}
	if _, ok := r.Requests[name]; !ok {
		r.Requests[name] = amount
	}
}

// readTemplate is PodOf for a template in an unstructured object.
func readTemplate(template fields) (*corev1.Pod, error) {
	typed := &corev1.PodTemplateSpec{}
	if err := runtime.DefaultUnstructuredConverter.FromUnstructured(template, typed); err != nil {
		return nil, err
	}
	return PodOf(typed), nil
}

// Placeholder returns a pod that keeps a place, with its CPUs, ports and quota, for a pod such as
// like. It has the namespace and the owner of owned, and no name or UID. It has no volumes
// either: those may not exist yet, and one for a single pod must stay free for the real pod. Of its
// ResourceClaims it keeps those that each pod gets anew from a template.
func Placeholder(like, owned *corev1.Pod) *corev1.Pod {
	pod := &corev1.Pod{Spec: like.Spec, ObjectMeta: metav1.ObjectMeta{
		Namespace: owned.Namespace, Labels: maps.Clone(like.Labels), Annotations: accounting.Stamp(accounting.Owner(owned)),
	}}
	pod.Spec.NodeName, pod.Spec.Volumes, pod.Spec.ResourceClaims = "", nil, nil
	for _, claim := range like.Spec.ResourceClaims {
		if claim.ResourceClaimTemplateName != nil {
			pod.Spec.ResourceClaims = append(pod.Spec.ResourceClaims, claim)
		}
	}
	return pod
}

// toPlaceholders turns the pods of later, which were read from templates, into placeholders. The
// sibling is a pod of the gang that exists, and shows what admission adds where no dry run has.
func toPlaceholders(later []Later, sibling *corev1.Pod) {
	made := map[*corev1.Pod]*corev1.Pod{}
	for i, l := range later {
		if made[l.Pod] == nil {
			if !l.admitted {
				addAdmittedTolerations(&l.Pod.Spec, &sibling.Spec)
			}
			mergeLabelKeys(l.Pod)
			made[l.Pod] = Placeholder(l.Pod, sibling)
		}
		later[i].Pod = made[l.Pod]
	}
}

// addAdmittedTolerations gives a template's spec the tolerations that admission will give its pod.
func addAdmittedTolerations(spec, sibling *corev1.PodSpec) {
	add := func(t corev1.Toleration) {
		if !slices.ContainsFunc(spec.Tolerations, func(has corev1.Toleration) bool { return has.MatchToleration(&t) }) {
			spec.Tolerations = append(spec.Tolerations, t)
		}
	}
	for _, t := range sibling.Tolerations {
		if t.TolerationSeconds != nil && (t.Key == corev1.TaintNodeNotReady || t.Key == corev1.TaintNodeUnreachable) {
			add(t)
		}
	}
	// Only a sibling with GPUs shows whether ExtendedResourceToleration is on. In doubt, the gang may start.
	gpus := corev1.Toleration{Key: string(v1alpha1.ResourceGPU), Operator: corev1.TolerationOpExists, Effect: corev1.TaintEffectNoSchedule}
	if request.GPUs(spec) > 0 && (request.GPUs(sibling) == 0 || slices.Contains(sibling.Tolerations, gpus)) {
		add(gpus)
	}
	// That plugin passes over claims, but a cluster's own webhook may do its work for them.
	if len(spec.ResourceClaims) > 0 && len(sibling.ResourceClaims) > 0 && slices.Contains(sibling.Tolerations, gpus) {
		add(gpus)
	}
}

// mergeLabelKeys writes a template's matchLabelKeys and mismatchLabelKeys into its selectors, as the
// API server will, unless it has. A rule on a label that only the operator will set is left out of the plan.
func mergeLabelKeys(pod *corev1.Pod) {
	merge := func(term corev1.PodAffinityTerm, keys []string, operator metav1.LabelSelectorOperator) (known bool) {
		for _, key := range keys {
			value, has := pod.Labels[key]
			if !has || term.LabelSelector == nil {
				return false
			}
			rules, rule := &term.LabelSelector.MatchExpressions, metav1.LabelSelectorRequirement{Key: key, Operator: operator, Values: []string{value}}
			if !slices.ContainsFunc(*rules, func(has metav1.LabelSelectorRequirement) bool { return equality.Semantic.DeepEqual(has, rule) }) {
				*rules = append(*rules, rule)
			}
		}
		return true
	}
	mergeAll := func(terms *[]corev1.PodAffinityTerm) {
		*terms = slices.DeleteFunc(*terms, func(t corev1.PodAffinityTerm) bool {
			return !merge(t, t.MatchLabelKeys, metav1.LabelSelectorOpIn) || !merge(t, t.MismatchLabelKeys, metav1.LabelSelectorOpNotIn)
		})
	}
	if a := pod.Spec.Affinity; a != nil && a.PodAffinity != nil {
		mergeAll(&a.PodAffinity.RequiredDuringSchedulingIgnoredDuringExecution)
	}
	if a := pod.Spec.Affinity; a != nil && a.PodAntiAffinity != nil {
		mergeAll(&a.PodAntiAffinity.RequiredDuringSchedulingIgnoredDuringExecution)
	}
}
