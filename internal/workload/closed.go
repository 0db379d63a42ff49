package workload

import (
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
)

// Reopened is Capacity for a node that is out of service, as if it were back. It also says in which way
// the node is out of service. For any other node it returns 0 and "".
func (d *Demand) Reopened(node *corev1.Node) (members int, closure string) {
	at := slices.IndexFunc(node.Spec.Taints, marksOutage)
	switch {
	case node.Spec.Unschedulable:
		closure = "cordoned"
	case at >= 0:
		_, condition, _ := strings.Cut(node.Spec.Taints[at].Key, "/")
		closure = strings.ReplaceAll(condition, "-", " ")
	default:
		return 0, ""
	}
	back := *node
	back.Spec.Unschedulable, back.Spec.Taints = false, slices.DeleteFunc(slices.Clone(node.Spec.Taints), marksOutage)
	members, _ = d.Capacity(&back)
	return members, closure
}

// marksOutage reports whether a taint is one of those that Kubernetes puts on a node for its condition,
// such as not-ready or disk-pressure, and takes off again.
func marksOutage(t corev1.Taint) bool {
	return strings.HasPrefix(t.Key, "node.kubernetes.io/") || strings.HasPrefix(t.Key, "node.cloudprovider.kubernetes.io/")
}
