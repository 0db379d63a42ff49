package forecast

import (
	"slices"

	corev1 "k8s.io/api/core/v1"

	"gangline.dev/gangline/internal/workload"
	"gangline.dev/gangline/pkg/gang"
)

// domain is the nodes that have one value of a label.
type domain struct{ label, value string }

// neighbours keeps a job's own pods apart, as their host ports and required anti-affinity demand. It
// knows nothing of other jobs' pods.
type neighbours struct {
	key   string
	nodes map[string]*corev1.Node
	// labels are those by which any of the pods keeps others away. It is empty if none does.
	labels []string
	// placed counts the job's members in each domain, by their pod.
	placed map[domain]map[*corev1.Pod]int
	rules  map[string]*gang.Apart
}

func newNeighbours(j *Job, nodes map[string]*corev1.Node) *neighbours {
	return &neighbours{key: j.gang.Key, nodes: nodes, labels: j.apartBy, placed: map[domain]map[*corev1.Pod]int{}, rules: map[string]*gang.Apart{}}
}

// domainOf is false if the node lacks the label, or if that cannot be seen. Each node is a host of its own.
func (n *neighbours) domainOf(name, label string) (domain, bool) {
	if label == corev1.LabelHostname {
		return domain{label, name}, true
	}
	node := n.nodes[name]
	if node == nil {
		return domain{}, false
	}
	value, has := node.Labels[label]
	return domain{label, value}, has
}

func (n *neighbours) count(m *gang.Member, node string, change int) {
	if m.Gang != n.key {
		return
	}
	for _, label := range n.labels {
		d, known := n.domainOf(node, label)
		if !known {
			continue
		}
		if n.placed[d] == nil {
			n.placed[d] = map[*corev1.Pod]int{}
		}
		n.placed[d][podOf(m)] += change
		if n.placed[d][podOf(m)] == 0 {
			delete(n.placed[d], podOf(m))
		}
	}
}

func (n *neighbours) refusal(m *gang.Member, node string) string {
	for _, label := range n.labels {
		d, _ := n.domainOf(node, label)
		for other := range n.placed[d] {
			if label == corev1.LabelHostname && workload.PortsClash(&podOf(m).Spec, &other.Spec) {
				return "another of its pods has the same host port"
			}
			if workload.KeepApart(podOf(m), other, label) {
				return "its anti-affinity keeps it from another of its pods"
			}
		}
	}
	return ""
}

// apart returns a rule by which the first member keeps away from each of the others, or nil.
func (n *neighbours) apart(members []*gang.Member, listed map[string]listedNode) (rule *gang.Apart) {
	for _, label := range n.labels {
		seen := label == corev1.LabelHostname || n.nodes != nil
		// Any other label keeps pods at least as far apart as the host's name does.
		if seen && (rule == nil || rule.Label == corev1.LabelHostname) && countApart(members, label) == len(members) {
			rule = n.ruleOf(label, listed)
		}
	}
	return rule
}

func (n *neighbours) ruleOf(label string, listed map[string]listedNode) *gang.Apart {
	if n.rules[label] != nil {
		return n.rules[label]
	}
	rule := &gang.Apart{Label: label, Values: map[string]string{}}
	add := func(name string) {
		if d, known := n.domainOf(name, label); known {
			rule.Values[name] = d.value
		}
	}
	for name := range listed {
		add(name)
	}
	for name := range n.nodes {
		add(name)
	}
	n.rules[label] = rule
	return rule
}

// alike reports whether the first member keeps away from all the members or from none, by each label.
func (n *neighbours) alike(members []*gang.Member) bool {
	return !slices.ContainsFunc(n.labels, func(label string) bool {
		apart := countApart(members, label)
		return apart > 0 && apart < len(members)
	})
}

// countApart counts the members that a pod like the first keeps away from.
func countApart(members []*gang.Member, label string) (count int) {
	var last *corev1.Pod
	apart := false
	for _, m := range members {
		if podOf(m) != last {
			last, apart = podOf(m), workload.KeepApart(podOf(members[0]), podOf(m), label)
		}
		if apart {
			count++
		}
	}
	return count
}
