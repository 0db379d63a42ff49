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
	// Mutual reports whether the score of one of these members depends on where another of them is.
	Mutual(members []*Member) bool
	// Unready says which of a waiting member's volumes no node can have now, or returns "".
	Unready(m *Member) string
	// Confined returns the names of the only nodes that can reach a waiting member's volumes and
	// claimed devices in the tried state, or nil if no such bound is known. The caller must not change the set.
	Confined(m *Member) map[string]bool
	// Alike reports whether some entangled members of one shape can still take each other's places,
	// and none helps another to fit.
	Alike(members []*Member) bool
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

// Storage is the cause of waiting for a volume or a ResourceClaim, which the Detail of a Reason names.
const Storage Cause = "Storage"

// DisruptionBudget is how many more of some occupants may be evicted.
type DisruptionBudget struct {
	// Name is "namespace/name".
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

// Mutual implements Filters.
func (NoFilters) Mutual([]*Member) bool { return false }

// Unready implements Filters.
func (NoFilters) Unready(*Member) string { return "" }

// Confined implements Filters.
func (NoFilters) Confined(*Member) map[string]bool { return nil }

// Alike implements Filters.
func (NoFilters) Alike([]*Member) bool { return false }

// Add implements Filters.
func (NoFilters) Add(*Member, string) {}

// Remove implements Filters.
func (NoFilters) Remove(*Member, string) {}

// Impartial implements Filters.
func (NoFilters) Impartial() bool { return true }

// Budgets implements Filters.
func (NoFilters) Budgets(*Member) []DisruptionBudget { return nil }
