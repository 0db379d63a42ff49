package admit

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	authenticationv1 "k8s.io/api/authentication/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/json"

	"gangline.dev/gangline/internal/accounting"
	"gangline.dev/gangline/internal/claims"
	"gangline.dev/gangline/internal/controller/trainingjob"
	"gangline.dev/gangline/internal/request"
	"gangline.dev/gangline/internal/workload"
	"gangline.dev/gangline/pkg/apis/v1alpha1"
	"gangline.dev/gangline/pkg/quota"
)

// kind is a row of the chart's workloads.yaml, which explains the fields. The chart makes the
// webhook's rules and this program's flags from that one table.
type kind struct {
	Group     string   `json:"group"`
	Kind      string   `json:"kind"`
	Resource  string   `json:"resource"`
	Templates []string `json:"templates"`
	Later     bool     `json:"later"`
}

func (k *kind) isPod() bool { return k.Group == "" && k.Kind == "Pod" }

// object is what admission needs of a pod or a workload.
type object struct {
	meta metav1.ObjectMeta
	// templates holds a pod's own metadata and spec, or each of a workload's pod templates.
	templates []corev1.PodTemplateSpec
	// source is the whole of a workload, and nil for a pod.
	source *unstructured.Unstructured
	// opaque is the spec of a kind whose templates are kept elsewhere.
	opaque    any
	suspended bool
	// problem is what is wrong with the spec.
	problem error
}

func (k *kind) read(raw []byte) (*object, error) {
	if k.isPod() {
		var pod corev1.PodTemplateSpec
		if err := json.Unmarshal(raw, &pod); err != nil {
			return nil, fmt.Errorf("reading the pod: %w", err)
		}
		return &object{meta: pod.ObjectMeta, templates: []corev1.PodTemplateSpec{pod}}, nil
	}
	var fields map[string]any
	if err := json.Unmarshal(raw, &fields); err != nil {
		return nil, fmt.Errorf("reading the %s: %w", k.Kind, err)
	}
	source := &unstructured.Unstructured{Object: fields}
	o := &object{source: source, suspended: workload.Suspended(source)}
	if err := convert(fields["metadata"], &o.meta); err != nil {
		return nil, fmt.Errorf("reading the %s's metadata: %w", k.Kind, err)
	}
	if k.Group == trainingjob.Kind.Group && k.Kind == trainingjob.Kind.Kind {
		job, err := trainingjob.Read(source)
		if err != nil {
			return nil, err
		}
		o.templates, o.problem = job.Templates(), job.Problem
		return o, nil
	}
	if len(k.Templates) == 0 {
		// Whoever suspends or resumes a job does not become its owner.
		spec, _ := fields["spec"].(map[string]any)
		delete(spec, "suspend")
		o.opaque = spec
	}
	for _, path := range k.Templates {
		for _, found := range at(fields, path) {
			template, problem := readTemplate(found, path)
			o.templates, o.problem = append(o.templates, template), cmp.Or(o.problem, problem)
		}
	}
	return o, nil
}

// readTemplate reads a pod template, which a CRD may have let through in any shape. No operator can
// make a pod from an unreadable one, so it asks for nothing. It is refused only if it names Gangline.
func readTemplate(value any, path string) (template corev1.PodTemplateSpec, problem error) {
	err := convert(value, &template)
	switch {
	case err == nil:
		return template, nil
	case !slices.Contains(at(value, "spec.schedulerName"), any(v1alpha1.SchedulerName)):
		return corev1.PodTemplateSpec{}, nil
	}
	return corev1.PodTemplateSpec{Spec: corev1.PodSpec{SchedulerName: v1alpha1.SchedulerName}}, fmt.Errorf("%s is not a pod template: %w", path, err)
}

func convert(value, into any) error {
	fields, _ := value.(map[string]any)
	return runtime.DefaultUnstructuredConverter.FromUnstructured(fields, into)
}

// at returns the values under a dotted path, in which * stands for every item of a list or a map.
func at(value any, path string) []any {
	if value == nil {
		return nil
	}
	if path == "" {
		return []any{value}
	}
	step, rest, _ := strings.Cut(path, ".")
	fields, _ := value.(map[string]any)
	if step != "*" {
		return at(fields[step], rest)
	}
	items, _ := value.([]any)
	for _, key := range slices.Sorted(maps.Keys(fields)) {
		items = append(items, fields[key])
	}
	var found []any
	for _, item := range items {
		found = append(found, at(item, rest)...)
	}
	return found
}

// submission is one request to create or update an object.
type submission struct {
	kind      *kind
	namespace string
	caller    authenticationv1.UserInfo
	capacity  capacity
	// old is nil on create.
	object, old *object
	claims      claims.Objects
}

// counts reports whether the object may make pods that use Gangline or GPUs, given or taken, whatever they claim.
func (s *submission) counts() bool {
	return len(s.kind.Templates) == 0 && !s.kind.isPod() ||
		s.anyTemplate(func(spec *corev1.PodSpec) bool { return accounting.Counts(spec) || len(request.ChoosingGPUs(spec)) > 0 })
}

func (s *submission) anyTemplate(test func(*corev1.PodSpec) bool) bool {
	return slices.ContainsFunc(s.object.templates, func(t corev1.PodTemplateSpec) bool { return test(&t.Spec) })
}

// templateChanged reports whether an update changes the pods that are made from now on.
func (s *submission) templateChanged() bool {
	same := equality.Semantic.DeepEqual
	return !s.kind.isPod() && (!same(s.object.templates, s.old.templates) || !same(s.object.opaque, s.old.opaque))
}

// byOperator reports whether a controller that we do not know makes this for a job of its own.
func (s *submission) byOperator() bool {
	return metav1.GetControllerOfNoCopy(&s.object.meta) != nil && quota.User{Name: s.caller.Username}.Namespace() != ""
}

// subject names the object in a message, like "Job train/bert".
func (s *submission) subject() string {
	return s.kind.Kind + " " + s.namespace + "/" + cmp.Or(s.object.meta.Name, s.object.meta.GenerateName)
}
