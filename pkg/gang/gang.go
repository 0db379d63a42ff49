// Package gang decides which gang starts next, and on which nodes and GPUs.
//
// A Cluster holds the nodes and what occupies them. Plan tries a gang on it and rolls the try back.
// A Queue puts the waiting gangs in order and plans them in turn. For one that does not fit, it asks
// the same planner which occupants would have to go, and then evicts those or reserves their places.
//
// The package does no I/O, reads no clock and knows nothing of pods: the time comes in as an
// argument, and Kubernetes' own rules come in as Filters. Nothing here is safe for concurrent use.
package gang

import (
	"math"
	"time"

	"gangline.dev/gangline/pkg/quota"
)

// Policy says how much a gang insists on NVLink between the GPUs of each member.
type Policy uint8

const (
	// Preferred waits a while for linked GPUs if the eligible nodes could ever give them.
	Preferred Policy = iota
	// Required waits until each member's GPUs are linked.
	Required
	// Any takes the best GPUs that are free now.
	Any
)

// The scopes that a gang can be kept within, beside the levels of the network.
const (
	// WithinNVLink is one NVLink island inside a node, or one multi-node clique.
	WithinNVLink = "nvlink"
	// WithinNode is one node.
	WithinNode = "node"
)

// Gang is the part of a job that waits for a place. Its members that have one are in the Cluster.
type Gang struct {
	// Key tells the gang from all others, and Name is for people.
	Key, Name string
	// Waiting lists the members without a place, in the order of their ranks.
	Waiting []*Member
	// Need is how many of Waiting must get a place together. The others start if there is room.
	Need int
	// Ranked says that those must be the first of Waiting.
	Ranked bool

	NVLink Policy
	// Within is WithinNVLink, WithinNode, the name of a network level, or empty.
	Within   string
	Priority int32
	// Since is when the gang began to wait.
	Since time.Time
	// Runtime is the longest that the gang will run, or 0 if that is not known.
	Runtime time.Duration
	// Resuming marks a gang whose running members can do nothing without these. It goes before all
	// others, and past any reservation, which may well be waiting for it to end.
	Resuming      bool
	NeverPreempts bool
}

// need is how many members start together: a gang that has its minimum grows by one at least.
func (g *Gang) need() int { return min(max(g.Need, 1), len(g.Waiting)) }

// Member is one pod of a gang, or one that is still to be made. It must not change once it is in a
// Gang or a Cluster.
type Member struct {
	// ID tells the member from all others.
	ID string
	// Gang is the Key of its gang. It is empty for a pod of another scheduler.
	Gang string
	// Role is equal for the members of one template, and Rank orders the members of the gang.
	Role string
	Rank int
	// Pod is what the caller made the member from, for its Filters. The planner never looks at it.
	Pod any
	// GPUs counts whole GPUs. A member that has none may ask for MemoryGiB of one instead.
	GPUs, MemoryGiB int
	// Shape is equal for members that ask the same of a node.
	Shape string
	// Entangled marks a member whose fit may depend on more than its shape and the node's load: on
	// where other pods are, or on its own volumes.
	Entangled bool
	// Replaces is the ID of an occupant that keeps a place for this member, and ends when the member
	// gets that place or another.
	Replaces string

	Owner quota.User
	// Charge is what the member counts against its owner's quota. For MemoryGiB, the cluster adds
	// the fraction of whichever GPU it gets.
	Charge quota.Resources
}

func (m *Member) usesGPUs() bool { return m.GPUs > 0 || m.MemoryGiB > 0 }

// shape is equal for members that can take each other's places.
type shape struct {
	name      string
	gpus, gib int
}

func (m *Member) shape() shape { return shape{m.Shape, m.GPUs, m.MemoryGiB} }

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
	// Add puts a member on a node in the tried state. To keep only its CPUs, ports and the like from
	// others, the planner adds a copy of a waiting member that asks for no GPU.
	Add(m *Member, node string)
	// Remove takes a member off a node in the tried state. Waiting members come off in the reverse
	// of the order in which they were added; occupants go and return in any order.
	Remove(m *Member, node string)
	// Impartial reports whether each refusal so far would have met any member of the same shape.
	Impartial() bool
	// Budgets returns the disruption budgets that evicting an occupant draws on.
	Budgets(m *Member) []Budget
}

// Budget is how many more of some occupants may be evicted.
type Budget struct {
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
func (NoFilters) Budgets(*Member) []Budget { return nil }
