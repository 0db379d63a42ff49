package gang

import "math"

// Filters are the rules beyond GPUs that decide whether a member may run on a node. They follow
// the planner's tries through Add and Remove. A refusal is a short phrase, such as "Insufficient
// cpu", that is the same for all nodes which refuse for the same cause.
type Filters interface {
	// Fits returns "" if the node can take the member in the tried state.
	Fits(m *Member, node string) (refusal string)
	// Capacity returns how many such members the node could take if it were empty, and why if none.
	Capacity(m *Member, node string) (n int, refusal string)
	// Score returns a figure for each node, higher where the member would rather be, or nil if all
	// are alike to it.
	Score(m *Member, nodes []string) []int64
	// Add puts a member on a node in the tried state. For a place in a hold, the planner adds a
	// copy of the member without devices, which keeps only its CPUs, ports and the like from others.
	Add(m *Member, node string)
	// Remove takes a member off a node in the tried state. Waiting members come off in the reverse
	// of the order in which they were added; occupants go and return in any order.
	Remove(m *Member, node string)
	// Impartial reports whether each refusal so far would have met any member of the same shape.
	Impartial() bool
	// Budgets returns the disruption budgets that evicting an occupant draws on.
	Budgets(m *Member) []DisruptionBudget
}

// DisruptionBudget is how many more of some occupants may be evicted.
type DisruptionBudget struct {
	Name    string
	Allowed int
}

// NoFilters lets every member run on every node.
type NoFilters struct{}

// Fits implements Filters.
func (NoFilters) Fits(*Member, string) string { return "" }

// Capacity implements Filters.
func (NoFilters) Capacity(*Member, string) (int, string) { return math.MaxInt32, "" }

// Score implements Filters.
func (NoFilters) Score(*Member, []string) []int64 { return nil }

// Add implements Filters.
func (NoFilters) Add(*Member, string) {}

// Remove implements Filters.
func (NoFilters) Remove(*Member, string) {}

// Impartial implements Filters.
func (NoFilters) Impartial() bool { return true }

// Budgets implements Filters.
func (NoFilters) Budgets(*Member) []DisruptionBudget { return nil }
