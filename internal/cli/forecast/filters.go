package forecast

import (
	"cmp"
	"context"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/fields"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"gangline.dev/gangline/internal/accounting"
	"gangline.dev/gangline/internal/workload"
	"gangline.dev/gangline/pkg/gang"
	"gangline.dev/gangline/pkg/quota"
)

// usualPods is how many pods a node is taken to hold if it cannot be read: the kubelet's default.
const usualPods = 110

// podCount is the entry of a node's load that counts its pods.
const podCount = string(corev1.ResourcePods)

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
		next = pods.Continue
		if next == "" {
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
	load[node][podCount] += int64(n)
}

// filters applies the rules that need no more than a Sight. The scheduler's own are kube-scheduler's
// plugins, which this program cannot hold.
type filters struct {
	gang.NoFilters
	Sight
	demands map[string]*workload.Demand
	// closed and kept say why a node takes no pod at all, and none now.
	closed, kept map[string]string
	tried        map[string]quota.Resources
}

func (f *filters) Capacity(m *gang.Member, name string) (int, string) {
	node := f.Nodes[name]
	switch {
	case f.closed[name] != "":
		return 0, f.closed[name]
	case node == nil:
		return usualPods, ""
	}
	if lacking := f.demandOf(m).Lacks(node); lacking != "" {
		return 0, "Insufficient " + lacking
	}
	return f.demandOf(m).Capacity(node)
}

func (f *filters) Fits(m *gang.Member, name string) string {
	_, refusal := f.Capacity(m, name)
	if why := cmp.Or(f.kept[name], refusal); why != "" {
		return why
	}
	node, most := f.Nodes[name], int64(usualPods)
	if node != nil {
		most = node.Status.Allocatable.Pods().Value()
	}
	if f.Load[name][podCount]+f.tried[name][podCount] >= most {
		return "Too many pods"
	}
	if node == nil {
		return ""
	}
	if lacking := f.demandOf(m).Lacks(node, f.Load[name], f.tried[name]); lacking != "" {
		return "Insufficient " + lacking
	}
	return ""
}

func (f *filters) demandOf(m *gang.Member) *workload.Demand {
	if f.demands[m.Shape] == nil {
		f.demands[m.Shape] = workload.NewDemand(m.Pod.(*corev1.Pod), m.Charge)
	}
	return f.demands[m.Shape]
}

func (f *filters) Add(m *gang.Member, node string)    { addLoad(f.tried, node, m.Charge, 1) }
func (f *filters) Remove(m *gang.Member, node string) { addLoad(f.tried, node, m.Charge, -1) }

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
