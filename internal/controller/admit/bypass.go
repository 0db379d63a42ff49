package admit

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"gomodules.xyz/jsonpatch/v2"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"gangline.dev/gangline/internal/request"
	"gangline.dev/gangline/pkg/apis/v1alpha1"
)

// bypass is what happens to a GPU pod that goes round Gangline.
type bypass string

const (
	bypassEnforce bypass = "enforce"
	bypassAllow   bypass = "allow"
	bypassRoute   bypass = "route"
	bypassRefuse  bypass = "refuse"
)

func parseBypass(value string) (bypass, error) {
	b := bypass(strings.ToLower(strings.TrimSpace(value)))
	if !slices.Contains([]bypass{bypassEnforce, bypassAllow, bypassRoute, bypassRefuse}, b) {
		return b, errors.New("use enforce, allow, route or refuse")
	}
	return b, nil
}

// AllowsBypass reports whether the administrator has chosen to let pods go round quotas.
func (s *Settings) AllowsBypass() bool { return s.bypass == bypassAllow }

// ignoresTaints lets a routed pod onto its node where nodeName would have.
var ignoresTaints = corev1.Toleration{Operator: corev1.TolerationOpExists, Effect: corev1.TaintEffectNoSchedule}

// scheduledElsewhere reports whether Gangline's scheduler never sees a pod.
func scheduledElsewhere(spec *corev1.PodSpec) bool {
	return spec.SchedulerName != v1alpha1.SchedulerName || spec.NodeName != ""
}

func (s *submission) goesRound(spec *corev1.PodSpec) bool {
	return scheduledElsewhere(spec) && s.usesGPUs(spec)
}

// inDoubt reports whether a pod goes round Gangline with a claim that cannot be read yet.
func (s *submission) inDoubt() bool {
	return s.kind.isPod() && s.anyTemplate(func(spec *corev1.PodSpec) bool { return scheduledElsewhere(spec) && s.claimed(spec).Unknown })
}

// forThirdScheduler reports whether a scheduler that is neither Kubernetes' nor Gangline places a pod.
func forThirdScheduler(spec *corev1.PodSpec) bool {
	return spec.NodeName == "" && !slices.Contains([]string{"", corev1.DefaultSchedulerName, v1alpha1.SchedulerName}, spec.SchedulerName)
}

// reachesScheduler reports whether Gangline will schedule a pod whoever owns it, of itself or by routing.
func (b bypass) reachesScheduler(spec *corev1.PodSpec) bool {
	return !scheduledElsewhere(spec) || b == bypassRoute && request.MayUseGPUs(spec)
}

// waitsForQuota reports whether a limited owner's pod waits until it fits.
func (b bypass) waitsForQuota(spec *corev1.PodSpec) bool {
	return b == bypassEnforce || b.reachesScheduler(spec)
}

// route applies the setting for GPU pods that go round Gangline, and marks the pod in annotations.
// Only pods are rewritten: a template stays as its author wrote it.
func (h *handler) route(s *submission, annotations map[string]string) ([]jsonpatch.Operation, error) {
	if h.bypass == bypassAllow || s.byKubelet() {
		return nil, nil
	}
	sure := s.anyTemplate(s.goesRound)
	if !sure && !s.inDoubt() {
		return nil, nil
	}
	if sure && h.bypass == bypassRefuse {
		return nil, fmt.Errorf("%s asks for GPUs, and in this cluster only Gangline hands them out: set schedulerName: %s, and choose nodes with a nodeSelector instead of nodeName",
			s.subject(), v1alpha1.SchedulerName)
	}
	if !s.kind.isPod() {
		return nil, nil
	}
	spec := &s.object.templates[0].Spec
	if sure && h.bypass == bypassRoute {
		return toGangline(spec), nil
	}
	owner := s.owner(annotations)
	limits, err := limitsOf(h.books, owner)
	if err != nil {
		return nil, err
	}
	// A time limit needs Gangline to place the pod, and the gate would do nothing for it.
	timed := sure && !forThirdScheduler(spec) && h.books.TimeLimits(owner).Any()
	if len(limits) == 0 && !timed {
		return nil, nil
	}
	annotations[v1alpha1.AnnotationRouted] = cmp.Or(spec.SchedulerName, corev1.DefaultSchedulerName)
	switch {
	// The gate leaves a pod to its own scheduler if its claims turn out to be for other devices.
	case spec.NodeName != "" || sure && !forThirdScheduler(spec):
		return toGangline(spec), nil
	case request.AtGate(spec):
		return nil, nil
	}
	return []jsonpatch.Operation{setSpec("schedulingGates", append(spec.SchedulingGates, corev1.PodSchedulingGate{Name: v1alpha1.GateQuota}))}, nil
}

// keepRoute puts back what route wrote, when a routed pod's manifest is applied again. The API server
// would refuse the update otherwise.
func keepRoute(s *submission, annotations map[string]string) (patches []jsonpatch.Operation) {
	named := s.old.meta.Annotations[v1alpha1.AnnotationRouted]
	if !s.kind.isPod() || named == "" {
		return nil
	}
	annotations[v1alpha1.AnnotationRouted] = named
	was, spec := &s.old.templates[0].Spec, &s.object.templates[0].Spec
	if spec.SchedulerName == named && was.SchedulerName != named {
		patches = append(patches, setSpec("schedulerName", was.SchedulerName))
	}
	if slices.Contains(was.Tolerations, ignoresTaints) && spec.NodeName != "" {
		patches = append(patches, setSpec("nodeName", was.NodeName), setSpec("affinity", was.Affinity))
		patches = append(patches, tolerate(spec)...)
	}
	return patches
}

func setSpec(field string, value any) jsonpatch.Operation {
	return jsonpatch.NewOperation("add", "/spec/"+field, value)
}

func toGangline(spec *corev1.PodSpec) []jsonpatch.Operation {
	patches := []jsonpatch.Operation{setSpec("schedulerName", v1alpha1.SchedulerName)}
	if spec.NodeName == "" {
		return patches
	}
	patches = append(patches, jsonpatch.NewOperation("remove", "/spec/nodeName", nil), setSpec("affinity", pinned(spec)))
	return append(patches, tolerate(spec)...)
}

func tolerate(spec *corev1.PodSpec) []jsonpatch.Operation {
	if slices.Contains(spec.Tolerations, ignoresTaints) {
		return nil
	}
	return []jsonpatch.Operation{setSpec("tolerations", append(spec.Tolerations, ignoresTaints))}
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
