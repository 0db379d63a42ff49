package nodes

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
)

// hostnames knows which nodes have the same hostname label.
type hostnames struct {
	nodes map[string][]string
	// repeats counts the nodes beyond the first of each hostname.
	repeats int
}

func hostnameOf(object *corev1.Node) string {
	if object == nil {
		return ""
	}
	return object.Labels[corev1.LabelHostname]
}

// move follows a change of a node's hostname, which is empty if it has none.
func (h *hostnames) move(node, from, to string) {
	if from == to {
		return
	}
	if rest := without(h.nodes[from], node); len(rest) > 0 {
		h.nodes[from] = rest
		h.repeats--
	} else {
		delete(h.nodes, from)
	}
	if to == "" {
		return
	}
	if len(h.nodes[to]) > 0 {
		h.repeats++
	}
	h.nodes[to] = append(h.nodes[to], node)
}

func without(nodes []string, node string) []string {
	return slices.DeleteFunc(slices.Clone(nodes), func(name string) bool { return name == node })
}

// HasTwins reports whether any two nodes have the same hostname label.
func (s *Set) HasTwins() bool { return s.hostnames.repeats > 0 }

// Twins returns the other nodes that have a node's hostname label.
func (s *Set) Twins(name string) []string {
	n := s.byName[name]
	if n == nil || !s.HasTwins() {
		return nil
	}
	return without(s.hostnames.nodes[hostnameOf(n.object)], name)
}
