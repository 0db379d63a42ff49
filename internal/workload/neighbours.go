package workload

import (
	"cmp"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"gangline.dev/gangline/internal/request"
)

// This file says which pods of one gang cannot be neighbours, for a caller that has no kube-scheduler.

// HasHostPorts reports whether a pod takes a port of its node.
func HasHostPorts(spec *corev1.PodSpec) bool { return len(hostPorts(spec)) > 0 }

// PortsClash reports whether two pods need the same port of their node.
func PortsClash(a, b *corev1.PodSpec) bool {
	everywhere := func(ip string) bool { return ip == "" || ip == "0.0.0.0" }
	theirs := keptPorts(b)
	return slices.ContainsFunc(keptPorts(a), func(p corev1.ContainerPort) bool {
		return slices.ContainsFunc(theirs, func(q corev1.ContainerPort) bool {
			return p.HostPort == q.HostPort && cmp.Or(p.Protocol, corev1.ProtocolTCP) == cmp.Or(q.Protocol, corev1.ProtocolTCP) &&
				(p.HostIP == q.HostIP || everywhere(p.HostIP) || everywhere(q.HostIP))
		})
	})
}

// keptPorts returns the host ports of the containers that run for as long as the pod does.
func keptPorts(spec *corev1.PodSpec) (ports []corev1.ContainerPort) {
	for i := range spec.InitContainers {
		if c := &spec.InitContainers[i]; request.IsSidecar(c) {
			ports = append(ports, c.Ports...)
		}
	}
	for i := range spec.Containers {
		ports = append(ports, spec.Containers[i].Ports...)
	}
	return slices.DeleteFunc(ports, func(p corev1.ContainerPort) bool { return p.HostPort == 0 })
}

// ApartBy returns the node labels by which a pod may keep others away: those of its required
// anti-affinity, and the host's name if it has host ports.
func ApartBy(pod *corev1.Pod) (nodeLabels []string) {
	if HasHostPorts(&pod.Spec) {
		nodeLabels = append(nodeLabels, corev1.LabelHostname)
	}
	for _, term := range antiAffinity(pod) {
		nodeLabels = append(nodeLabels, term.TopologyKey)
	}
	return nodeLabels
}

// KeepApart reports whether the anti-affinity of either of two pods of one namespace is sure to keep
// them off nodes with the same value of a label.
func KeepApart(a, b *corev1.Pod, nodeLabel string) bool {
	return repels(a, b, nodeLabel) || repels(b, a, nodeLabel)
}

func repels(pod, other *corev1.Pod, nodeLabel string) bool {
	return slices.ContainsFunc(antiAffinity(pod), func(term corev1.PodAffinityTerm) bool {
		// A label that the template lacks may be one that the operator sets.
		mayDiffer := func(key string) bool { return pod.Labels[key] == "" || pod.Labels[key] != other.Labels[key] }
		if term.TopologyKey != nodeLabel || len(term.MismatchLabelKeys) > 0 || slices.ContainsFunc(term.MatchLabelKeys, mayDiffer) ||
			!CoversNamespace(term, pod.Namespace) {
			return false
		}
		selector, err := metav1.LabelSelectorAsSelector(term.LabelSelector)
		return err == nil && selector.Matches(labels.Set(other.Labels))
	})
}

// CoversNamespace reports whether a term surely applies to the pods of its own namespace.
func CoversNamespace(term corev1.PodAffinityTerm, own string) bool {
	if s := term.NamespaceSelector; s != nil {
		return len(s.MatchLabels)+len(s.MatchExpressions) == 0 || slices.Contains(term.Namespaces, own)
	}
	return len(term.Namespaces) == 0 || slices.Contains(term.Namespaces, own)
}

func antiAffinity(pod *corev1.Pod) []corev1.PodAffinityTerm {
	if a := pod.Spec.Affinity; a != nil && a.PodAntiAffinity != nil {
		return a.PodAntiAffinity.RequiredDuringSchedulingIgnoredDuringExecution
	}
	return nil
}
