package workload

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/json"
	"sigs.k8s.io/yaml"

	"gangline.dev/gangline/internal/request"
)

// templates are the pod templates that an object's YAML may name.
var templates = strings.NewReplacer(
	"$ours", `{spec: {schedulerName: gangline, containers: [{name: main}]}}`,
	"$other", `{spec: {containers: [{name: main}]}}`,
	"$gpus", `{spec: {containers: [{name: main, resources: {limits: {nvidia.com/gpu: 1}}}]}}`,
	"$grouped", `{metadata: {labels: {scheduling.x-k8s.io/pod-group: group}}, spec: {schedulerName: gangline}}`,
	"$foreign", `{metadata: {labels: {scheduling.x-k8s.io/pod-group: group}}}`,
	"$alone", `{metadata: {annotations: {gangline.dev/gang-size: "1"}}, spec: {schedulerName: gangline}}`,
)

// object makes an object whose UID is its kind and name. The body is YAML, without the outer braces.
func object(apiVersion, kind, name, body string) *unstructured.Unstructured {
	o := &unstructured.Unstructured{}
	text, err := yaml.YAMLToJSON([]byte("{" + templates.Replace(body) + "}"))
	if err == nil {
		err = json.Unmarshal(text, &o.Object)
	}
	if err != nil {
		panic(fmt.Sprintf("%s %s: %v", kind, name, err))
	}
	o.SetAPIVersion(apiVersion)
	o.SetKind(kind)
	o.SetNamespace("ns")
	o.SetName(name)
	o.SetUID(types.UID(kind + "/" + name))
	return o
}

func under[T metav1.Object](parent *unstructured.Unstructured, child T) T {
	if parent != nil {
		child.SetOwnerReferences([]metav1.OwnerReference{*metav1.NewControllerRef(parent, parent.GroupVersionKind())})
	}
	return child
}

// pod takes marks of the form "key=value" for a label and "@key=value" for an annotation.
func pod(parent *unstructured.Unstructured, name string, marks ...string) *corev1.Pod {
	p := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: "ns", Name: name, UID: types.UID("Pod/" + name)}}
	for _, mark := range marks {
		key, value, _ := strings.Cut(mark, "=")
		if annotation, ok := strings.CutPrefix(key, "@"); ok {
			metav1.SetMetaDataAnnotation(&p.ObjectMeta, annotation, value)
		} else {
			metav1.SetMetaDataLabel(&p.ObjectMeta, key, value)
		}
	}
	return under(parent, p)
}

func bound(p *corev1.Pod) *corev1.Pod {
	p.Spec.NodeName = "node"
	return p
}

func succeeded(p *corev1.Pod) *corev1.Pod {
	p.Status.Phase = corev1.PodSucceeded
	return p
}

type (
	store []*unstructured.Unstructured
	pods  = []*corev1.Pod
)

func (s store) Get(ref Ref) (*unstructured.Unstructured, error) {
	for _, o := range s {
		if ref == (Ref{o.GetAPIVersion(), o.GetKind(), o.GetNamespace(), o.GetName()}) {
			return o, nil
		}
	}
	return nil, nil
}

type scenario struct {
	name    string
	objects store
	pods    pods
	// want has a line for each gang, as sumUp writes them.
	want string
}

func run(t *testing.T, scenarios []scenario) {
	t.Helper()
	for _, s := range scenarios {
		t.Run(s.name, func(t *testing.T) {
			if diff := cmp.Diff(s.want, sumUp(s.objects, s.pods)); diff != "" {
				t.Errorf("-want +got:\n%s", diff)
			}
		})
	}
}

// sumUp does with pods what the scheduler does. A gang reads "NAME needs MIN:" and its members by
// rank, where +ROLE is a pod still to be made.
func sumUp(objects Objects, all pods) string {
	var lines, keys []string
	gangs := map[string]*Census{}
	for _, p := range all {
		m, err := Identify(p, objects)
		if err != nil {
			lines = append(lines, p.Name+": "+err.Error())
			continue
		}
		c := gangs[m.Gang.Key]
		if c == nil {
			c = &Census{}
			gangs[m.Gang.Key], keys = c, append(keys, m.Gang.Key)
		}
		if p.Status.Phase == corev1.PodSucceeded {
			c.Succeeded = append(c.Succeeded, Pod{Pod: p, Member: m})
			continue
		}
		options, _ := request.Parse(p.Annotations, nil)
		c.Active = append(c.Active, Pod{p, m, options})
	}
	for _, key := range keys {
		if c := gangs[key]; len(c.Active) > 0 {
			lines = append(lines, sumUpGang(objects, *c))
		}
	}
	return strings.Join(lines, "\n")
}

func sumUpGang(objects Objects, c Census) string {
	gang := c.Active[0].Gang
	line := strings.TrimPrefix(gang.Name, "ns/")
	spec, err := gang.Describe(objects, c)
	if err != nil {
		return line + ": " + err.Error()
	}
	var members []Later
	for _, p := range c.Active {
		members = append(members, Later{Role: p.Name, Rank: p.Rank})
	}
	for _, l := range spec.Later {
		members = append(members, Later{Role: "+" + l.Role[strings.LastIndex(l.Role, ":")+1:], Rank: l.Rank})
	}
	slices.SortStableFunc(members, func(a, b Later) int { return a.Rank - b.Rank })
	line += fmt.Sprintf(" needs %d:", spec.Min)
	for _, m := range members {
		line += " " + m.Role
	}
	return line
}
