package admit

import (
	"cmp"
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	authenticationv1 "k8s.io/api/authentication/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/json"

	"gangline.dev/gangline/internal/accounting"
	"gangline.dev/gangline/pkg/apis/v1alpha1"
	"gangline.dev/gangline/pkg/quota"
)

// workload is a row of the chart's workloads.yaml, which explains the fields. The chart makes the
// webhook's rules and this program's flags from that one table.
type workload struct {
	Group     string   `json:"group"`
	Kind      string   `json:"kind"`
	Resource  string   `json:"resource"`
	Templates []string `json:"templates"`
	Pods      []string `json:"pods"`
	Gang      bool     `json:"gang"`
	Later     bool     `json:"later"`
}

func (w *workload) isPod() bool { return w.Group == "" && w.Kind == "Pod" }

// object is what admission needs of a pod or a workload.
type object struct {
	meta metav1.ObjectMeta
	// templates holds a pod's own metadata and spec, or each of a workload's pod templates.
	templates []corev1.PodTemplateSpec
	// idle lists the templates whose own group has no replicas, such as one that Ray scales from zero.
	idle []int
	// opaque is the spec of a kind whose templates are kept elsewhere.
	opaque any
	// pods is how many pods of each template run at once.
	pods int
	// gang is true if they start together unless a template says otherwise.
	gang      bool
	suspended bool
	// companions is what a TrainingJob's other roles request.
	companions quota.Resources
	// problem is what is wrong with the spec.
	problem error
}

func (w *workload) read(raw []byte) (*object, error) {
	if w.isPod() {
		var pod corev1.PodTemplateSpec
		if err := json.Unmarshal(raw, &pod); err != nil {
			return nil, fmt.Errorf("reading the pod: %w", err)
		}
		return &object{meta: pod.ObjectMeta, templates: []corev1.PodTemplateSpec{pod}, pods: 1}, nil
	}
	var fields map[string]any
	if err := json.Unmarshal(raw, &fields); err != nil {
		return nil, fmt.Errorf("reading the %s: %w", w.Kind, err)
	}
	if w.isTrainingJob() {
		return readTrainingJob(fields)
	}
	o := &object{pods: 1, suspended: slices.Contains(append(at(fields, "spec.suspend"), at(fields, "spec.runPolicy.suspend")...), any(true))}
	// A StatefulSet is a gang only if it makes its pods all at once.
	o.gang = w.Gang || slices.Contains(at(fields, "spec.podManagementPolicy"), any(string(appsv1.ParallelPodManagement)))
	if err := convert(fields["metadata"], &o.meta); err != nil {
		return nil, fmt.Errorf("reading the %s's metadata: %w", w.Kind, err)
	}
	if len(w.Templates) == 0 {
		// Whoever suspends or resumes a job does not become its owner.
		spec, _ := fields["spec"].(map[string]any)
		delete(spec, "suspend")
		o.opaque = spec
	}
	for _, path := range w.Templates {
		o.addTemplates(fields, path)
	}
	for i, path := range w.Pods {
		for _, found := range at(fields, path) {
			// The first field sets the count, and the others cap it.
			if n, ok := found.(int64); ok && (i == 0 || n < int64(o.pods)) {
				o.pods = int(max(0, min(n, math.MaxInt32)))
			}
		}
	}
	return o, nil
}

func (o *object) addTemplates(fields map[string]any, path string) {
	groups, inGroup := []any{fields}, path
	list, rest, grouped := strings.Cut(path, ".*.")
	if grouped {
		groups, inGroup = at(fields, list+".*"), rest
	}
	for _, group := range groups {
		for _, found := range at(group, inGroup) {
			if grouped && slices.Contains(at(group, "replicas"), any(int64(0))) {
				o.idle = append(o.idle, len(o.templates))
			}
			o.templates = append(o.templates, o.readTemplate(found, path))
		}
	}
}

// readTemplate reads a pod template, which a CRD may have let through in any shape. No operator can
// make a pod from an unreadable one, so it asks for nothing. It is refused only if it names Gangline.
func (o *object) readTemplate(value any, path string) corev1.PodTemplateSpec {
	var template corev1.PodTemplateSpec
	err := convert(value, &template)
	if err == nil {
		return template
	}
	if !slices.Contains(at(value, "spec.schedulerName"), any(v1alpha1.SchedulerName)) {
		return corev1.PodTemplateSpec{}
	}
	o.problem = cmp.Or(o.problem, fmt.Errorf("%s is not a pod template: %w", path, err))
	return corev1.PodTemplateSpec{Spec: corev1.PodSpec{SchedulerName: v1alpha1.SchedulerName}}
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
	workload  *workload
	namespace string
	caller    authenticationv1.UserInfo
	// old is nil on create.
	object, old *object
}

// counts reports whether the object may make pods that use Gangline or GPUs.
func (s *submission) counts() bool {
	return len(s.workload.Templates) == 0 && !s.workload.isPod() ||
		slices.ContainsFunc(s.object.templates, func(t corev1.PodTemplateSpec) bool { return accounting.Counts(&t.Spec) })
}

// templateChanged reports whether an update changes the pods that are made from now on.
func (s *submission) templateChanged() bool {
	same := equality.Semantic.DeepEqual
	return !s.workload.isPod() && (!same(s.object.templates, s.old.templates) || !same(s.object.opaque, s.old.opaque))
}

// respecified reports whether an update changes what the object asks for.
func (s *submission) respecified() bool {
	return s.templateChanged() || s.object.pods != s.old.pods
}

// subject names the object in a message, like "Job train/bert".
func (s *submission) subject() string {
	return s.workload.Kind + " " + s.namespace + "/" + cmp.Or(s.object.meta.Name, s.object.meta.GenerateName)
}
