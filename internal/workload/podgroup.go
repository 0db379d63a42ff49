package workload

import (
	"cmp"
	"fmt"
	"strconv"

	corev1 "k8s.io/api/core/v1"
	podgroups "sigs.k8s.io/scheduler-plugins/apis/scheduling/v1alpha1"

	"gangline.dev/gangline/internal/request"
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
	return firstGroup(pod.Labels[podgroups.PodGroupLabel], native, pod.Labels[request.PairNameLabel])
}

func groupOfTemplate(template fields) group {
	labels := field[fields](template, "metadata", "labels")
	return firstGroup(field[string](labels, podgroups.PodGroupLabel),
		field[string](template, "spec", "schedulingGroup", "podGroupName"), field[string](labels, request.PairNameLabel))
}

// declared returns the minimum that the group states, and the object that states it.
func (g group) declared(objects Objects, c Census) (Spec, error) {
	namespace := c.Active[0].Namespace
	switch g.by {
	case byPodGroup:
		return podGroupMinimum(objects, namespace, g.name)
	case bySchedulingGroup:
		return schedulingGroupMinimum(objects, namespace, g.name)
	}
	return labelPairMinimum(c)
}

func podGroupMinimum(objects Objects, namespace, name string) (Spec, error) {
	object, err := objects.Get(Ref{podgroups.SchemeGroupVersion.String(), "PodGroup", namespace, name})
	if err != nil {
		return Spec{}, err
	}
	if object == nil {
		return Spec{}, fmt.Errorf("PodGroup %s does not exist in namespace %s: create it, or remove the pods' label %s",
			name, namespace, podgroups.PodGroupLabel)
	}
	return Spec{Min: number(object.Object, 1, "spec", "minMember"), Object: reference(object)}, nil
}

func schedulingGroupMinimum(objects Objects, namespace, name string) (Spec, error) {
	for _, version := range []string{"scheduling.k8s.io/v1beta1", "scheduling.k8s.io/v1alpha3", "scheduling.k8s.io/v1alpha2"} {
		object, err := objects.Get(Ref{version, "PodGroup", namespace, name})
		if err != nil {
			return Spec{}, err
		}
		if object != nil {
			// The policy "basic" has no count: its pods need not start together.
			return Spec{Min: number(object.Object, 1, "spec", "schedulingPolicy", "gang", "minCount"), Object: reference(object)}, nil
		}
	}
	return Spec{}, fmt.Errorf("PodGroup %s of scheduling.k8s.io does not exist in namespace %s: create it, or leave spec.schedulingGroup out",
		name, namespace)
}

// labelPairMinimum takes the largest that any pod states.
func labelPairMinimum(c Census) (Spec, error) {
	size := 0
	for _, p := range c.Active {
		label, ok := p.Labels[request.PairMinimumLabel]
		n, err := strconv.Atoi(label)
		if ok && (err != nil || n < 1 || n > request.MaxGangSize) {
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
