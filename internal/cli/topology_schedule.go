package cli

import (
	"fmt"
	"math"
	"strconv"
	"strings"

	"gangline.dev/gangline/pkg/topology"
)

func scheduleLines(s *topology.Schedule) []string {
	if len(s.Trees) == 0 {
		return []string{"", "There is no schedule: it needs two or more GPUs that NVLink connects."}
	}
	var rings, trees [][]string
	for _, r := range s.Rings {
		text := ""
		for _, gpu := range r.Order {
			text += strconv.Itoa(gpu) + " > "
		}
		text += strconv.Itoa(r.Order[0])
		if r.Switched {
			text += "  through the NVSwitch"
		}
		rings = append(rings, []string{fmt.Sprintf("%d x", r.Count), text})
	}
	total := 0.0
	for _, t := range s.Trees {
		edges := make([]string, len(t.Edges))
		for i, e := range t.Edges {
			edges[i] = strings.ReplaceAll(fmt.Sprintf("%d>%d", e[0], e[1]), strconv.Itoa(topology.Switch), "switch")
		}
		trees, total = append(trees, []string{asFraction(t.Weight) + " x", strings.Join(edges, " ")}), total+t.Weight
	}
	lines := []string{"", "No ring passes through all these GPUs."}
	if len(rings) > 0 {
		lines = append([]string{"", "Rings, each on one direction of one link a hop:"}, aligned("  ", rings)...)
	}
	lines = append(lines, "", fmt.Sprintf("Spanning trees (parent>child), weighted in links, %s in all:", asFraction(total)))
	return append(lines, aligned("  ", trees)...)
}

// asFraction writes a weight exactly, so that the printed ones add up.
func asFraction(x float64) string {
	for under := 1.0; under <= 1000; under++ {
		if over := math.Round(x * under); math.Abs(over-x*under) < 1e-7 {
			return strings.TrimSuffix(fmt.Sprintf("%.0f/%.0f", over, under), "/1")
		}
	}
	return strconv.FormatFloat(x, 'f', 9, 64)
}
