package view

import (
	"gangline.dev/gangline/internal/explain"
	"gangline.dev/gangline/pkg/apis/v1alpha1"
)

// Holding is what a running gang holds on one node, in words.
type Holding struct {
	Node string `json:"node"`
	// GPUs is such as "GPUs 0-3" or "10 GiB of GPU 2".
	GPUs string `json:"gpus"`
	// Links is given only for a gang of one pod a node, since NCCL normally uses NVLink only inside a pod.
	Links string `json:"links,omitempty"`
}

// Holdings describes a running gang's places. Nodes is from ByName.
func Holdings(g *v1alpha1.RunningGang, nodes map[string]*Node) []Holding {
	holdings := make([]Holding, len(g.Places))
	for i, place := range g.Places {
		holdings[i] = Holding{Node: place.Node, GPUs: explain.Holding(SetOf(place.GPUs), place.Shares)}
		switch n := nodes[place.Node]; {
		case n == nil:
		case n.Wiring == nil && g.GPUs > 0:
			holdings[i].GPUs = "GPUs by count"
		case n.Wiring != nil && int(g.Pods) == len(g.Places):
			holdings[i].Links = explain.Links(n.Wiring.Rate(SetOf(place.GPUs)))
		}
	}
	return holdings
}

// ByName indexes nodes.
func ByName(nodes []Node) map[string]*Node {
	byName := make(map[string]*Node, len(nodes))
	for i := range nodes {
		byName[nodes[i].Name] = &nodes[i]
	}
	return byName
}
