package filters

import (
	"fmt"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/types"
	fwk "k8s.io/kube-scheduler/framework"

	"gangline.dev/gangline/internal/accounting"
	"gangline.dev/gangline/internal/workload"
	"gangline.dev/gangline/pkg/gang"
	"gangline.dev/gangline/pkg/quota"
)

// Frozen is the estimate.Rules for the nodes as they were at one time. Another goroutine may use it. It
// goes by labels, taints and resources, and runs none of kube-scheduler's plugins.
type Frozen struct {
	gang.NoFilters
	nodes   map[string]*frozenNode
	sets    nodeSets
	demands demands
	// listers answers from the informers, which any goroutine may read.
	listers *Round
	// antiAffinity has the rules by which pods keep others away. The first call of Know drops the repeats.
	antiAffinity []fwk.AffinityTerm
	known        map[madeAlike]bool
}

type frozenNode struct {
	object *corev1.Node
	// refusal is the scheduler's own, of every member.
	refusal string
	pods    int64
	load    quota.Resources
	// has is what the node offers of CPUs, memory and pods.
	has struct{ cpu, memory, pods int64 }
}

// madeAlike stands for the members of a gang that have one template.
type madeAlike struct{ gang, role, shape string }

// Freeze returns rules for the snapshot as it is now. Avoided says why a node gets no pod, or returns "".
func (p *Profile) Freeze(avoided func(node string) string) *Frozen {
	infos, _ := p.Snapshot.List()
	listers := &Profile{Informers: p.Informers, Storage: p.Storage, Evicted: func(types.UID) bool { return false }}
	f := &Frozen{
		nodes: make(map[string]*frozenNode, len(infos)), demands: demands{}, listers: &Round{profile: listers, budgets: map[string][]disruptionBudget{}},
		sets: nodeSets{nodes: make(map[string]*corev1.Node, len(infos)), byRules: map[string]pool{}, byShape: map[string]*gang.Pool{}},
	}
	for _, info := range infos {
		node, has := info.Node(), info.GetAllocatable()
		n := &frozenNode{object: node, refusal: avoided(node.Name), pods: int64(len(info.GetPods())), load: loadOf(info.GetRequested())}
		n.has.cpu, n.has.memory, n.has.pods = has.GetMilliCPU(), has.GetMemory(), int64(has.GetAllowedPodNumber())
		f.nodes[node.Name], f.sets.nodes[node.Name] = n, node
		for _, pod := range info.GetPodsWithRequiredAntiAffinity() {
			f.antiAffinity = append(f.antiAffinity, pod.GetRequiredAntiAffinityTerms()...)
		}
	}
	return f
}

func loadOf(requested fwk.Resource) quota.Resources {
	load := quota.Resources{
		string(corev1.ResourceCPU): requested.GetMilliCPU(), string(corev1.ResourceMemory): requested.GetMemory(),
		string(corev1.ResourceEphemeralStorage): requested.GetEphemeralStorage(),
	}
	for name, amount := range requested.GetScalarResources() {
		load[string(name)] = accounting.Amount(string(name), *resource.NewQuantity(amount, resource.DecimalSI))
	}
	return load
}

// Fits implements gang.Filters.
func (f *Frozen) Fits(m *gang.Member, node string) string {
	if members, refusal := f.Capacity(m, node); members == 0 {
		return refusal
	}
	switch n := f.nodes[node]; {
	case n.refusal != "":
		return n.refusal
	case n.pods >= n.has.pods || f.demands.of(m).Lacks(n.object, n.load) != "":
		return "too little is left"
	}
	return ""
}

// Capacity implements gang.Filters.
func (f *Frozen) Capacity(m *gang.Member, node string) (int, string) {
	if f.nodes[node] == nil {
		return 0, unknownNode
	}
	return f.demands.of(m).Capacity(f.nodes[node].object)
}

// Pool implements gang.Filters.
func (f *Frozen) Pool(m *gang.Member) *gang.Pool { return f.sets.poolOf(m) }

// Room implements gang.Filters.
func (f *Frozen) Room(m *gang.Member, node string) int {
	n := f.nodes[node]
	if n == nil {
		return 0
	}
	return roomIn(m, n.has.pods-n.pods, n.has.cpu-n.load[string(corev1.ResourceCPU)], n.has.memory-n.load[string(corev1.ResourceMemory)])
}

// Add implements gang.Filters.
func (f *Frozen) Add(m *gang.Member, node string) { f.nodes[node].count(m, 1) }

// Remove implements gang.Filters.
func (f *Frozen) Remove(m *gang.Member, node string) { f.nodes[node].count(m, -1) }

func (n *frozenNode) count(m *gang.Member, times int) {
	if n != nil {
		n.pods += int64(times)
		n.load.Add(m.Charge, times)
	}
}

// Budgets implements gang.Filters.
func (f *Frozen) Budgets(m *gang.Member) []gang.DisruptionBudget { return f.listers.Budgets(m) }

// Know implements estimate.Rules.
func (f *Frozen) Know(m *gang.Member) bool {
	pod := PodOf(m)
	if m.Entangled && (workload.DependsOnPods(&pod.Spec) || len(pod.Spec.ResourceClaims) > 0 || !f.listers.profile.Storage.ReachedFromAnywhere(pod)) {
		return false
	}
	if f.known == nil {
		f.known, f.antiAffinity = map[madeAlike]bool{}, distinctTerms(f.antiAffinity)
	}
	key := madeAlike{m.Gang, m.Role, m.Shape}
	known, asked := f.known[key]
	if !asked {
		known = !f.demands.of(m).HasHostPorts() && !slices.ContainsFunc(f.antiAffinity, func(term fwk.AffinityTerm) bool { return term.Matches(pod, nil) })
		f.known[key] = known
	}
	return known
}

func distinctTerms(terms []fwk.AffinityTerm) []fwk.AffinityTerm {
	byText := map[string]fwk.AffinityTerm{}
	for _, term := range terms {
		// The selectors of nothing and of everything have the same text.
		text := fmt.Sprint(term.Selector, term.Selector.Empty(), term.NamespaceSelector, term.NamespaceSelector.Empty(), slices.Sorted(maps.Keys(term.Namespaces)))
		byText[text] = term
	}
	return slices.Collect(maps.Values(byText))
}

// Renew implements estimate.Rules. A member that was made from a bound pod has no shape.
func (f *Frozen) Renew(m *gang.Member) {
	if m.Shape != "" {
		return
	}
	pod := *PodOf(m)
	pod.Spec.NodeName = ""
	unbound := workload.MemberOf(&pod, workload.Member{})
	m.Shape, m.Entangled = unbound.Shape, m.Entangled || unbound.Entangled
}
