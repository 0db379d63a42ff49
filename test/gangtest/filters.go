package gangtest

import (
	"math"
	"strings"

	"gangline.dev/gangline/pkg/gang"
)

// Fits implements gang.Filters.
func (w *World) Fits(m *gang.Member, node string) string {
	if refusal := w.rulesOut(m, node); refusal != "" {
		return refusal
	}
	if w.Taken[node]+w.tried[node]+m.Charge["cpu"] > NodeCPUs {
		return "Insufficient cpu"
	}
	return ""
}

// Capacity implements gang.Filters.
func (w *World) Capacity(m *gang.Member, node string) (int, string) {
	if refusal := w.rulesOut(m, node); refusal != "" {
		return 0, refusal
	}
	return int(NodeCPUs / max(1, m.Charge["cpu"])), "too few CPUs"
}

// Reopened implements gang.Filters.
func (w *World) Reopened(m *gang.Member, node string) (int, string) {
	if !w.Cordoned[node] {
		return 0, ""
	}
	w.Cordoned[node] = false
	members, _ := w.Capacity(m, node)
	w.Cordoned[node] = true
	return members, "cordoned"
}

// Pool implements gang.Filters.
func (w *World) Pool(m *gang.Member) *gang.Pool {
	selected, selects := m.Pod.([]string)
	if !selects {
		return nil
	}
	if w.pools[m.Shape] == nil {
		key := strings.Join(selected, " ")
		if w.pools[key] == nil {
			w.pools[key] = &gang.Pool{Nodes: map[string]bool{}}
			for _, node := range selected {
				w.pools[key].Nodes[node] = true
			}
		}
		w.pools[m.Shape] = w.pools[key]
	}
	return w.pools[m.Shape]
}

// Room implements gang.Filters.
func (w *World) Room(m *gang.Member, node string) int {
	if m.Charge["cpu"] == 0 {
		return math.MaxInt32
	}
	return int((NodeCPUs - w.Taken[node] - w.tried[node]) / m.Charge["cpu"])
}

func (w *World) rulesOut(m *gang.Member, node string) (refusal string) {
	if w.Cordoned[node] {
		return "cordoned"
	}
	if w.Tainted[node] {
		return "tainted"
	}
	if !w.Pool(m).Has(node) {
		return "not selected"
	}
	return ""
}

// Add implements gang.Filters.
func (w *World) Add(m *gang.Member, node string) { w.tried[node] += m.Charge["cpu"] }

// Remove implements gang.Filters.
func (w *World) Remove(m *gang.Member, node string) { w.tried[node] -= m.Charge["cpu"] }

// Budgets implements gang.Filters.
func (w *World) Budgets(m *gang.Member) []gang.DisruptionBudget {
	if b, ok := w.Guarded[m.Gang]; ok {
		return []gang.DisruptionBudget{b}
	}
	return nil
}
