package gang

import (
	"math"
	"time"
)

// Filters are the rules beyond GPUs that decide whether a member may run on a node. They follow
// the planner's tries through Add and Remove. A refusal is a short phrase, such as "Insufficient
// cpu", that is the same for all nodes which refuse for the same cause.
type Filters interface {
	// Fits returns "" if the node can take the member in the tried state.
	Fits(m *Member, node string) (refusal string)
	// Capacity returns how many such members the node could take if it were empty, and why if none.
	Capacity(m *Member, node string) (n int, refusal string)
	// Reopened is Capacity for a node that is cordoned or not ready, as if it were back in service. It also
	// says which of those the node is. For any other node it returns 0 and "".
	Reopened(m *Member, node string) (n int, closure string)
	// Pool returns some nodes outside of which members of this shape can never run, or nil for all.
	// Shapes with the same rules get the same pool. It takes no longer than a lookup.
	Pool(m *Member) *Pool
	// Room returns no less than how many such members the node's free CPUs and memory hold. It takes no
	// longer than a lookup.
	Room(m *Member, node string) int
	// Apart returns a rule by which some members of one shape keep away from each other, or nil.
	Apart(members []*Member) *Apart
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
	// Effort estimates the CPU time so far of the calls that looked at more than one node.
	Effort() time.Duration
}

// Pool is a set of nodes, which its maker keeps up to date until it sets Nodes to nil. Such a pool has
// every node, and so has a nil one.
type Pool struct{ Nodes map[string]bool }

// Has reports whether a node is in the pool.
func (p *Pool) Has(node string) bool { return p == nil || p.Nodes == nil || p.Nodes[node] }

// Apart is a rule that no two members run on nodes with the same value of a label.
type Apart struct {
	Label string
	// Values has the value of each node that has the label. The rule does not bind the other nodes.
	Values map[string]string
}

// Value returns a node's value, and whether the rule binds the node. A nil rule binds none.
func (a *Apart) Value(node string) (value string, binds bool) {
	if a != nil {
		value, binds = a.Values[node]
	}
	return value, binds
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

// Reopened implements Filters.
func (NoFilters) Reopened(*Member, string) (int, string) { return 0, "" }

// Pool implements Filters.
func (NoFilters) Pool(*Member) *Pool { return nil }

// Room implements Filters.
func (NoFilters) Room(*Member, string) int { return math.MaxInt32 }

// Apart implements Filters.
func (NoFilters) Apart([]*Member) *Apart { return nil }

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

// Effort implements Filters.
func (NoFilters) Effort() time.Duration { return 0 }
