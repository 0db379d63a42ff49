package provision

import (
	"strconv"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"

	"gangline.dev/gangline/internal/preflight"
)

// Every request and template that Gangline makes has this label. It touches no other.
const managedBy, manager = "app.kubernetes.io/managed-by", "gangline-scheduler"

func (o *Order) metaOf(name string) metav1.ObjectMeta {
	return metav1.ObjectMeta{
		Namespace: o.id.Namespace, Name: name, Labels: map[string]string{managedBy: manager},
		OwnerReferences: []metav1.OwnerReference{{APIVersion: o.owner.APIVersion, Kind: o.owner.Kind, Name: o.owner.Name, UID: o.owner.UID}},
	}
}

func (o *Order) templateName(set int) string { return o.id.Name + "-" + strconv.Itoa(set) }

// requestOf returns the name of the request that a template was made for.
func requestOf(template string) string { return template[:max(strings.LastIndex(template, "-"), 0)] }

// template keeps of a set's pod only what decides where it fits.
func (o *Order) template(set int) *corev1.PodTemplate {
	pod := o.sets[set].like
	from := &pod.Spec
	spec := corev1.PodSpec{
		InitContainers: bare(from.InitContainers), Containers: bare(from.Containers), Resources: from.Resources, Overhead: from.Overhead,
		NodeSelector: from.NodeSelector, Affinity: from.Affinity, Tolerations: from.Tolerations, TopologySpreadConstraints: from.TopologySpreadConstraints,
		PriorityClassName: from.PriorityClassName, Priority: from.Priority, RuntimeClassName: from.RuntimeClassName, HostNetwork: from.HostNetwork,
	}
	for _, v := range from.Volumes {
		// An ephemeral volume's claim goes by the name of its pod, so a made-up pod would never find one.
		if v.PersistentVolumeClaim != nil {
			spec.Volumes = append(spec.Volumes, v)
		}
	}
	return &corev1.PodTemplate{
		ObjectMeta: o.metaOf(o.templateName(set)),
		Template:   corev1.PodTemplateSpec{ObjectMeta: metav1.ObjectMeta{Labels: pod.Labels}, Spec: spec},
	}
}

func bare(containers []corev1.Container) (kept []corev1.Container) {
	for _, c := range containers {
		kept = append(kept, corev1.Container{Name: c.Name, Image: c.Image, Resources: c.Resources, Ports: c.Ports, RestartPolicy: c.RestartPolicy})
	}
	return kept
}

func (o *Order) request(s Settings) *unstructured.Unstructured {
	var sets []any
	for i, set := range o.sets {
		sets = append(sets, map[string]any{"count": int64(set.count), "podTemplateRef": map[string]any{"name": o.templateName(i)}})
	}
	parameters := map[string]any{}
	for key, value := range s.Parameters {
		parameters[key] = value
	}
	r := &unstructured.Unstructured{Object: map[string]any{
		"apiVersion": preflight.ProvisioningRequests.GroupVersion().String(), "kind": "ProvisioningRequest",
		"spec": map[string]any{"provisioningClassName": s.Class, "parameters": parameters, "podSets": sets},
	}}
	m := o.metaOf(o.id.Name)
	r.SetNamespace(m.Namespace)
	r.SetName(m.Name)
	r.SetLabels(m.Labels)
	r.SetOwnerReferences(m.OwnerReferences)
	return r
}

// answer is what an autoscaler has said to a request.
type answer struct {
	// given is false while it has said nothing at all.
	given bool
	// ended is the condition after which the request brings no more nodes, if there is one.
	ended *metav1.Condition
	// provisioned is when it found or ordered the nodes, or zero.
	provisioned time.Time
	// notYet says why it has not, if it has tried. It tries again by itself.
	notYet *metav1.Condition
}

func answerTo(r *unstructured.Unstructured) (a answer) {
	var read struct {
		Status struct {
			Conditions []metav1.Condition `json:"conditions"`
		} `json:"status"`
	}
	// A status of another form is no answer.
	_ = runtime.DefaultUnstructuredConverter.FromUnstructured(r.Object, &read)
	conditions := read.Status.Conditions
	a.given = len(conditions) > 0
	for _, kind := range []string{"BookingExpired", "CapacityRevoked", "Failed"} {
		if meta.IsStatusConditionTrue(conditions, kind) {
			a.ended = meta.FindStatusCondition(conditions, kind)
		}
	}
	if c := meta.FindStatusCondition(conditions, "Provisioned"); c != nil && c.Status == metav1.ConditionTrue {
		a.provisioned = c.LastTransitionTime.Time
	} else {
		a.notYet = c
	}
	return a
}

// foundNoCapacity tells a request that is stuck from one that has its place in a cloud's own queue.
func (a answer) foundNoCapacity() bool {
	return a.notYet != nil && a.notYet.Reason == "CapacityIsNotFound"
}
