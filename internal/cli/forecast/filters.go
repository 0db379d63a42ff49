package forecast

import (
	"context"
	"fmt"
	"maps"
	"math"
	"slices"

	"github.com/go-logr/logr"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/fields"
	corev1helpers "k8s.io/component-helpers/scheduling/corev1"
	"k8s.io/component-helpers/scheduling/corev1/nodeaffinity"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"gangline.dev/gangline/internal/accounting"
	"gangline.dev/gangline/pkg/apis/v1alpha1"
	"gangline.dev/gangline/pkg/gang"
	"gangline.dev/gangline/pkg/quota"
)

// Sight is what a caller with wider rights can see beyond Gangline's own kinds. Each map is nil if
// the caller may not.
type Sight struct {
	Nodes map[string]*corev1.Node
	// Load is what the pods on each node request.
	Load map[string]quota.Resources
}

// Look reads as much as the caller may.
func Look(ctx context.Context, api client.Reader) (Sight, error) {
	var nodes corev1.NodeList
	if err := api.List(ctx, &nodes); err != nil {
		return Sight{}, unlessForbidden(err, "nodes")
	}
	s := Sight{Nodes: map[string]*corev1.Node{}}
	for i := range nodes.Items {
		s.Nodes[nodes.Items[i].Name] = &nodes.Items[i]
	}
	load := map[string]quota.Resources{}
	running := client.MatchingFieldsSelector{Selector: fields.ParseSelectorOrDie("spec.nodeName!=,status.phase!=Succeeded,status.phase!=Failed")}
	for next := ""; ; {
		var pods corev1.PodList
		if err := api.List(ctx, &pods, running, client.Limit(2000), client.Continue(next)); err != nil {
			return s, unlessForbidden(err, "pods")
		}
		for i := range pods.Items {
			addLoad(load, pods.Items[i].Spec.NodeName, accounting.Requests(&pods.Items[i]), 1)
		}
		if next = pods.Continue; next == "" {
			s.Load = load
			return s, nil
		}
	}
}

func unlessForbidden(err error, what string) error {
	if apierrors.IsForbidden(err) {
		return nil
	}
	return fmt.Errorf("listing %s: %w", what, err)
}

func addLoad(load map[string]quota.Resources, node string, requests quota.Resources, n int) {
	if load[node] == nil {
		load[node] = quota.Resources{}
	}
	load[node].Add(requests, n)
}

// filters applies the rules that need no more than a Sight. The scheduler's own are kube-scheduler's
// plugins, which this program cannot hold.
type filters struct {
	gang.NoFilters
	Sight
	job *Job
	// closed and kept say why a node takes no pod at all, and none now.
	closed, kept map[string]string
	tried        map[string]quota.Resources
}

var gpuToleration = corev1.Toleration{Key: v1alpha1.ResourceGPU, Operator: corev1.TolerationOpExists, Effect: corev1.TaintEffectNoSchedule}

func (f *filters) Capacity(m *gang.Member, node string) (int, string) { return f.room(m, node) }

func (f *filters) Fits(m *gang.Member, node string) string {
	if why := f.kept[node]; why != "" {
		return why
	}
	_, refusal := f.room(m, node, f.Load[node], f.tried[node])
	return refusal
}

func (f *filters) Add(m *gang.Member, node string)    { addLoad(f.tried, node, m.Charge, 1) }
func (f *filters) Remove(m *gang.Member, node string) { addLoad(f.tried, node, m.Charge, -1) }

// room counts the members that fit on a node beside some loads.
func (f *filters) room(m *gang.Member, name string, loads ...quota.Resources) (int, string) {
	node, pod := f.Nodes[name], f.job.pods[m.Shape]
	if why := f.closed[name]; why != "" {
		return 0, why
	}
	most := int64(math.MaxInt32)
	if node == nil || pod == nil {
		return int(most), ""
	}
	if matches, _ := nodeaffinity.GetRequiredNodeAffinity(pod).Match(node); !matches {
		return 0, "no match for the pod's node selector or affinity"
	}
	tolerations := pod.Spec.Tolerations
	if m.GPUs > 0 {
		// Clusters that taint their GPU nodes mostly have admission add this.
		tolerations = append(slices.Clip(tolerations), gpuToleration)
	}
	repels := func(t *corev1.Taint) bool { return t.Effect != corev1.TaintEffectPreferNoSchedule }
	if taint, found := corev1helpers.FindMatchingUntoleratedTaint(logr.Discard(), node.Spec.Taints, tolerations, repels, false); found {
		return 0, "untolerated taint " + taint.ToString()
	}
	for _, resource := range slices.Sorted(maps.Keys(m.Charge)) {
		// GPUs are the planner's own business.
		if resource == quota.GPU || resource == v1alpha1.ResourceGPUMemory || m.Charge[resource] == 0 {
			continue
		}
		left := accounting.Amount(resource, node.Status.Allocatable[corev1.ResourceName(resource)])
		for _, load := range loads {
			left -= load[resource]
		}
		if most = min(most, left/m.Charge[resource]); most <= 0 {
			return 0, "Insufficient " + resource
		}
	}
	return int(most), ""
}

// Unchecked lists what the scheduler will check of a job, and the forecast does not.
func (f *Forecast) Unchecked() []string {
	var all []string
	switch {
	case f.sight.Nodes == nil:
		all = append(all, "node selectors, node affinity, taints, and the nodes' CPUs and memory (you may not list nodes)")
	case f.sight.Load == nil:
		all = append(all, "the CPUs and memory that other pods use (you may not list the pods of all namespaces)")
	}
	return append(all, "pod affinity, spread, preferred affinities, host ports, volumes and resource claims",
		"admission, such as ResourceQuotas and defaults", "whether its priority lets it preempt, or its max-runtime lets it backfill")
}
