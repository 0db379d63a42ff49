package filters

import (
	"encoding/json"
	"slices"

	corev1 "k8s.io/api/core/v1"
	kubecache "k8s.io/kubernetes/pkg/scheduler/backend/cache"

	"gangline.dev/gangline/internal/workload"
	"gangline.dev/gangline/pkg/gang"
)

const (
	// mostShapes is how many shapes are remembered. Then all are forgotten, with the sets made for them.
	mostShapes = 50_000
	// mostListed bounds the nodes in all sets together, and so their memory. The planner is as right
	// without a set, and only slower.
	mostListed = 500_000
)

// nodeSets keeps the sets of nodes that outlast a round, in step with the nodes' labels and taints.
type nodeSets struct {
	// nodes is what the sets were made from. It is in step with the snapshot while fresh is true.
	nodes map[string]*corev1.Node
	fresh bool
	// byRules has a pool for each selector, affinity and tolerations, and byShape a quicker way to it.
	byRules map[string]pool
	byShape map[string]*gang.Pool
	byLabel map[string]*gang.Apart
	listed  int
	// avoided has the nodes with a taint that pods would rather keep away from.
	avoided map[string]bool
}

type pool struct {
	*gang.Pool
	demand *workload.Demand
}

func (p pool) update(name string, node *corev1.Node) {
	delete(p.Nodes, name)
	if node == nil {
		return
	}
	if members, _ := p.demand.Capacity(node); members > 0 {
		p.Nodes[name] = true
	}
}

func updateValue(rule *gang.Apart, name string, node *corev1.Node) {
	delete(rule.Values, name)
	if node == nil {
		return
	}
	if value, has := node.Labels[rule.Label]; has {
		rule.Values[name] = value
	}
}

// sync applies the changes of the snapshot's nodes to all sets.
func (s *nodeSets) sync(snapshot *kubecache.Snapshot) {
	if s.byShape == nil || len(s.byShape) > mostShapes {
		for _, p := range s.byRules {
			p.Nodes = nil
		}
		*s = nodeSets{byRules: map[string]pool{}, byShape: map[string]*gang.Pool{}, byLabel: map[string]*gang.Apart{}, avoided: map[string]bool{}}
	}
	if s.fresh {
		return
	}
	infos, _ := snapshot.List()
	old := s.nodes
	s.nodes, s.fresh = make(map[string]*corev1.Node, len(infos)), true
	for _, info := range infos {
		node := info.Node()
		s.nodes[node.Name] = node
		if old[node.Name] != node {
			s.update(node.Name, node)
		}
		delete(old, node.Name)
	}
	for name := range old {
		s.update(name, nil)
	}
}

func (s *nodeSets) update(name string, node *corev1.Node) {
	delete(s.avoided, name)
	if node != nil && slices.ContainsFunc(node.Spec.Taints, func(t corev1.Taint) bool { return t.Effect == corev1.TaintEffectPreferNoSchedule }) {
		s.avoided[name] = true
	}
	for _, p := range s.byRules {
		p.update(name, node)
	}
	for _, rule := range s.byLabel {
		updateValue(rule, name, node)
	}
}

func (s *nodeSets) poolOf(m *gang.Member) *gang.Pool {
	found, known := s.byShape[m.Shape]
	if !known {
		found = s.poolByRules(PodOf(m))
		s.byShape[m.Shape] = found
	}
	return found
}

func (s *nodeSets) poolByRules(pod *corev1.Pod) *gang.Pool {
	var required *corev1.NodeSelector
	if a := pod.Spec.Affinity; a != nil && a.NodeAffinity != nil {
		required = a.NodeAffinity.RequiredDuringSchedulingIgnoredDuringExecution
	}
	// Nothing in a pod's spec can fail to marshal.
	rules, _ := json.Marshal([]any{pod.Spec.NodeSelector, required, pod.Spec.Tolerations})
	p, known := s.byRules[string(rules)]
	if known || s.listed > mostListed {
		return p.Pool
	}
	p = pool{&gang.Pool{Nodes: map[string]bool{}}, workload.NewDemand(pod, nil)}
	for name, node := range s.nodes {
		p.update(name, node)
	}
	s.byRules[string(rules)], s.listed = p, s.listed+len(p.Nodes)
	return p.Pool
}

// apartBy returns the rule to keep apart by a label, or nil if there is no room for another.
func (s *nodeSets) apartBy(label string) *gang.Apart {
	if s.byLabel[label] == nil && s.listed <= mostListed {
		rule := &gang.Apart{Label: label, Values: map[string]string{}}
		for name, node := range s.nodes {
			updateValue(rule, name, node)
		}
		s.byLabel[label], s.listed = rule, s.listed+len(rule.Values)
	}
	return s.byLabel[label]
}
