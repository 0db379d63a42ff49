package workload

import (
	"fmt"
	"maps"
	"slices"

	"github.com/go-logr/logr"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
	corev1helpers "k8s.io/component-helpers/scheduling/corev1"
	"k8s.io/component-helpers/scheduling/corev1/nodeaffinity"

	"gangline.dev/gangline/internal/accounting"
	"gangline.dev/gangline/pkg/apis/v1alpha1"
	"gangline.dev/gangline/pkg/quota"
)

// Demand is what one shape of member asks of any node, whatever runs there. It repeats some of
// kube-scheduler's filters, because those do not say which taint or selector is in the way.
type Demand struct {
	affinity    nodeaffinity.RequiredNodeAffinity
	mismatch    string
	tolerations []corev1.Toleration
	charge      quota.Resources
	// resources names the charge's resources in order, without GPUs, which the planner counts.
	resources  []string
	onePerNode bool
}

// NewDemand takes a pod and its member's charge.
func NewDemand(pod *corev1.Pod, charge quota.Resources) *Demand {
	d := &Demand{
		affinity: nodeaffinity.GetRequiredNodeAffinity(pod), mismatch: "no match for the pod's node affinity",
		tolerations: pod.Spec.Tolerations, charge: charge, onePerNode: len(hostPorts(&pod.Spec)) > 0,
	}
	if len(pod.Spec.NodeSelector) > 0 {
		d.mismatch = "no match for the node selector " + labels.Set(pod.Spec.NodeSelector).String()
		if pod.Spec.Affinity != nil && pod.Spec.Affinity.NodeAffinity != nil {
			d.mismatch += " and node affinity"
		}
	}
	d.resources = slices.DeleteFunc(slices.Sorted(maps.Keys(charge)), func(name string) bool {
		return name == quota.GPU || name == v1alpha1.ResourceGPUMemory || charge[name] == 0
	})
	return d
}

// HasHostPorts reports whether other pods on a node may have the ports that a member needs.
func (d *Demand) HasHostPorts() bool { return d.onePerNode }

var cordon = []corev1.Taint{{Key: corev1.TaintNodeUnschedulable, Effect: corev1.TaintEffectNoSchedule}}

// Capacity returns how many such members an empty node could take, or 0 and the reason.
func (d *Demand) Capacity(node *corev1.Node) (int, string) {
	if matches, _ := d.affinity.Match(node); !matches {
		return 0, d.mismatch
	}
	if node.Spec.Unschedulable && d.untolerated(cordon) != "" {
		return 0, "cordoned"
	}
	if taint := d.untolerated(node.Spec.Taints); taint != "" {
		return 0, "untolerated taint " + taint
	}
	most := node.Status.Allocatable.Pods().Value()
	if most == 0 {
		return 0, "room for no pods"
	}
	if d.onePerNode {
		most = 1
	}
	for _, name := range d.resources {
		most = min(most, allocatable(node, name)/d.charge[name])
		if most == 0 {
			asked := accounting.Quantity(name, d.charge[name])
			return 0, fmt.Sprintf("less than the %s %s that one pod asks for", asked.String(), name)
		}
	}
	return int(most), ""
}

// Lacks returns a resource of which a node has too little left for one member beside some loads, or "".
func (d *Demand) Lacks(node *corev1.Node, loads ...quota.Resources) string {
	for _, name := range d.resources {
		left := allocatable(node, name)
		for _, load := range loads {
			left -= load[name]
		}
		if left < d.charge[name] {
			return name
		}
	}
	return ""
}

func allocatable(node *corev1.Node, name string) int64 {
	return accounting.Amount(name, node.Status.Allocatable[corev1.ResourceName(name)])
}

// untolerated returns the first of the taints that keeps the pod away, or "".
func (d *Demand) untolerated(taints []corev1.Taint) string {
	// The API server accepts the operators Lt and Gt only where their feature gate is on.
	const comparing = true
	repels := func(t *corev1.Taint) bool { return t.Effect != corev1.TaintEffectPreferNoSchedule }
	if taint, found := corev1helpers.FindMatchingUntoleratedTaint(logr.Discard(), taints, d.tolerations, repels, comparing); found {
		return taint.ToString()
	}
	return ""
}
