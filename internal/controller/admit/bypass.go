package admit

import (
	"cmp"
	"fmt"
	"slices"

	"gomodules.xyz/jsonpatch/v2"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"gangline.dev/gangline/internal/request"
	"gangline.dev/gangline/pkg/apis/v1alpha1"
)

// scheduledElsewhere reports whether Gangline's scheduler never sees a pod.
func scheduledElsewhere(spec *corev1.PodSpec) bool {
	return spec.SchedulerName != v1alpha1.SchedulerName || spec.NodeName != ""
}

// reachesScheduler reports whether Gangline will schedule a pod, of itself or by routing.
func (h *handler) reachesScheduler(spec *corev1.PodSpec) bool {
	return !scheduledElsewhere(spec) || h.bypass == bypassRoute && request.UsesGPUs(spec)
}

// route applies the setting for GPU pods that go round Gangline. Only pods are rewritten: a
// template stays as its author wrote it.
func (h *handler) route(s *submission) ([]jsonpatch.Operation, error) {
	// A kubelet's mirror pod only reports a static pod, which runs whatever we say.
	if h.bypass == bypassAllow || slices.Contains(s.caller.Groups, "system:nodes") {
		return nil, nil
	}
	for i := range s.object.templates {
		spec := &s.object.templates[i].Spec
		switch {
		case !scheduledElsewhere(spec) || !request.UsesGPUs(spec):
		case h.bypass == bypassRefuse:
			return nil, fmt.Errorf("%s asks for GPUs, and in this cluster only Gangline hands them out: set schedulerName: %s, and choose nodes with a nodeSelector instead of nodeName",
				s.subject(), v1alpha1.SchedulerName)
		case s.kind.isPod():
			patches := []jsonpatch.Operation{jsonpatch.NewOperation("add", "/spec/schedulerName", v1alpha1.SchedulerName)}
			if spec.NodeName != "" {
				patches = append(patches, jsonpatch.NewOperation("remove", "/spec/nodeName", nil), jsonpatch.NewOperation("add", "/spec/affinity", pinned(spec)))
			}
			return patches, nil
		}
	}
	return nil, nil
}

// pinned returns a pod's affinity, narrowed to the node that it names.
func pinned(spec *corev1.PodSpec) *corev1.Affinity {
	affinity := cmp.Or(spec.Affinity.DeepCopy(), &corev1.Affinity{})
	affinity.NodeAffinity = cmp.Or(affinity.NodeAffinity, &corev1.NodeAffinity{})
	required := cmp.Or(affinity.NodeAffinity.RequiredDuringSchedulingIgnoredDuringExecution, &corev1.NodeSelector{NodeSelectorTerms: []corev1.NodeSelectorTerm{{}}})
	affinity.NodeAffinity.RequiredDuringSchedulingIgnoredDuringExecution = required
	// Terms are alternatives, so each must name the node.
	for i := range required.NodeSelectorTerms {
		term := &required.NodeSelectorTerms[i]
		term.MatchFields = append(term.MatchFields, corev1.NodeSelectorRequirement{
			Key: metav1.ObjectNameField, Operator: corev1.NodeSelectorOpIn, Values: []string{spec.NodeName},
		})
	}
	return affinity
}
