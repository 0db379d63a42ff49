package workload

import (
	"cmp"
	"fmt"
	"strconv"

	corev1 "k8s.io/api/core/v1"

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
		return podGroupMinimum(objects, Ref{"scheduling.x-k8s.io/v1alpha1", "PodGroup", namespace, g.name}, missing, "minMember")
	case bySchedulingGroup:
		missing := fmt.Errorf("PodGroup %s of scheduling.k8s.io does not exist in namespace %s: create it, or leave spec.schedulingGroup out", g.name, namespace)
		return podGroupMinimum(objects, Ref{"scheduling.k8s.io/v1beta1", "PodGroup", namespace, g.name}, missing, "schedulingPolicy", "gang", "minCount")
	}
	return labelPairMinimum(c)
}

// podGroupMinimum reads a count of a PodGroup's spec. Without one, its pods need not start together.
func podGroupMinimum(objects Objects, ref Ref, missing error, count ...string) (Spec, error) {
	object, err := objects.Get(ref)
	if object == nil {
		return Spec{}, cmp.Or(err, missing)
	}
	return Spec{Min: number(field[fields](object.Object, "spec"), 1, count...), Object: reference(object)}, nil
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
