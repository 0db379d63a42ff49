package view

import (
	"strings"

	"gangline.dev/gangline/internal/explain"
	"gangline.dev/gangline/pkg/apis/v1alpha1"
	"gangline.dev/gangline/pkg/topology"
)

// Holding is what a running gang holds on one node, in words.
type Holding struct {
	Node string `json:"node"`
	// GPUs is such as "GPUs 0-3" or "10 GiB of GPU 2".
	GPUs string `json:"gpus"`
	// Links rates the GPUs of each pod by themselves, since NCCL normally uses NVLink only inside a pod.
	// Where several pods have GPUs on the node, it has a part for each, with "; " between them.
	Links string `json:"links,omitempty"`
}

// Holdings describes a running gang's places. Nodes is from ByName.
func Holdings(g *v1alpha1.RunningGang, nodes map[string]*Node) []Holding {
	holdings := make([]Holding, len(g.Places))
	for i, place := range g.Places {
		holdings[i] = Holding{Node: place.Node, GPUs: heldAt(place)}
		if n := nodes[place.Node]; n != nil && n.Wiring != nil {
			holdings[i].Links = linksAt(place, n.Wiring)
		}
	}
	return holdings
}

func heldAt(place v1alpha1.Place) string {
	named := explain.Holding(SetOf(place.GPUs), place.Shares)
	if place.Unnamed == 0 {
		return named
	}
	counted := explain.Counted(int(place.Unnamed), "GPU") + " by count"
	if len(place.GPUs)+len(place.Shares) == 0 {
		return counted
	}
	return named + ", " + counted
}

func linksAt(place v1alpha1.Place, wiring *topology.Wiring) string {
	if len(place.ByPod) == 0 {
		return explain.Links(wiring.Rate(SetOf(place.GPUs)))
	}
	var parts []string
	for _, gpus := range place.ByPod {
		if set := SetOf(gpus); set.Len() > 1 {
			parts = append(parts, "the pod on "+explain.GPUs(set)+": "+explain.Links(wiring.Rate(set)))
		}
	}
	return strings.Join(parts, "; ")
}

// ByName indexes nodes.
func ByName(nodes []Node) map[string]*Node {
	byName := make(map[string]*Node, len(nodes))
	for i := range nodes {
		byName[nodes[i].Name] = &nodes[i]
	}
	return byName
}
