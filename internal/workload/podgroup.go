package workload

import (
	"cmp"
	"fmt"
	"strconv"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"gangline.dev/gangline/internal/request"
)

// The kinds of PodGroup: scheduler-plugins' and Kubernetes' own.
const (
	podGroupAPI        = "scheduling.x-k8s.io/v1alpha1"
	schedulingGroupAPI = "scheduling.k8s.io/v1beta1"
)

// The ways to name a group, of which the first that a pod uses counts.
const (
	byPodGroup        = "podgroup"
	bySchedulingGroup = "schedulinggroup"
	byLabelPair       = "labels"
)

// group is a gang that its pods name. The zero value stands for none.
type group struct{ by, name string }

func firstGroup(podGroup, schedulingGroup, labelPair string) group {
	for _, g := range []group{{byPodGroup, podGroup}, {bySchedulingGroup, schedulingGroup}, {byLabelPair, labelPair}} {
		if g.name != "" {
			return g
		}
	}
	return group{}
}

func groupOf(pod *corev1.Pod) group {
	native := ""
	if g := pod.Spec.SchedulingGroup; g != nil && g.PodGroupName != nil {
		native = *g.PodGroupName
	}
	return firstGroup(pod.Labels[request.PodGroupLabel], native, pod.Labels[request.PairNameLabel])
}

func groupOfTemplate(template fields) group {
	labels := field[fields](template, "metadata", "labels")
	return firstGroup(field[string](labels, request.PodGroupLabel),
		field[string](template, "spec", "schedulingGroup", "podGroupName"), field[string](labels, request.PairNameLabel))
}

// declared returns the minimum that the group states, and the object that states it.
func (g group) declared(objects Objects, c Census) (Spec, error) {
	namespace := c.Active[0].Namespace
	switch g.by {
	case byPodGroup:
		missing := fmt.Errorf("PodGroup %s does not exist in namespace %s: create it, or remove the pods' label %s", g.name, namespace, request.PodGroupLabel)
		return podGroupMinimum(objects, Ref{podGroupAPI, "PodGroup", namespace, g.name}, missing)
	case bySchedulingGroup:
		missing := fmt.Errorf("PodGroup %s of scheduling.k8s.io does not exist in namespace %s: create it, or leave spec.schedulingGroup out", g.name, namespace)
		return podGroupMinimum(objects, Ref{schedulingGroupAPI, "PodGroup", namespace, g.name}, missing)
	}
	return labelPairMinimum(c)
}

func podGroupMinimum(objects Objects, ref Ref, missing error) (Spec, error) {
	object, err := objects.Get(ref)
	if object == nil {
		return Spec{}, cmp.Or(err, missing)
	}
	return Spec{Min: MinimumOf(object), Object: reference(object)}, nil
}

// MinimumOf returns the count that a PodGroup of either kind states. Without one, its pods need not start together.
func MinimumOf(podGroup *unstructured.Unstructured) int {
	spec := field[fields](podGroup.Object, "spec")
	return number(spec, number(spec, 1, "schedulingPolicy", "gang", "minCount"), "minMember")
}

// Joins reports whether a pod's gang takes its minimum from a PodGroup of the pod's namespace.
func Joins(pod *corev1.Pod, podGroup *unstructured.Unstructured) bool {
	by := bySchedulingGroup
	if podGroup.GetAPIVersion() == podGroupAPI {
		by = byPodGroup
	}
	options, _ := request.Parse(pod.Annotations, nil)
	return groupOf(pod) == group{by, podGroup.GetName()} && options.GangSize == 0
}

// labelPairMinimum takes the largest that any pod states.
func labelPairMinimum(c Census) (Spec, error) {
	size := 0
	for _, p := range c.Active {
		label, ok := p.Labels[request.PairMinimumLabel]
		n, err := strconv.Atoi(label)
		if ok && (err != nil || n < 1) {
			return Spec{}, fmt.Errorf("label %s is %q: use a whole number from 1 to %d", request.PairMinimumLabel, label, request.MaxGangSize)
		}
		size = max(size, n)
	}
	if cmp.Or(size, c.gangSize) == 0 {
		return Spec{}, fmt.Errorf("its pods have the label %s but not %s: add that, with the number of pods that must start together",
			request.PairNameLabel, request.PairMinimumLabel)
	}
	return Spec{Min: size}, nil
}
