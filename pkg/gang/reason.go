package gang

import (
	"time"

	"gangline.dev/gangline/pkg/quota"
)

// Cause is the kind of thing that keeps a gang waiting.
type Cause string

// The causes, each with the fields of Reason that it fills beside Demand.
const (
	// OverQuota: Quota.
	OverQuota Cause = "OverQuota"
	// NoEligibleNode means that filters refuse the members on every node, even empty: Refusals.
	NoEligibleNode Cause = "NoEligibleNode"
	// NeverFits means that the eligible nodes are too few or too small: Fit, Largest, Refusals.
	NeverFits Cause = "NeverFits"
	// NeverLinked means that the eligible nodes lack the links that the gang requires: Fit, Largest.
	NeverLinked Cause = "NeverLinked"
	// NeverWithin means that no domain of the required scope is large enough: Fit, Where.
	NeverWithin Cause = "NeverWithin"
	// NeverApart means that the members must be on nodes with different values of a label, and the
	// eligible nodes have too few values: Fit, and the label in Detail.
	NeverApart Cause = "NeverApart"
	// GPUsUnavailable means that the gang needs GPUs that are out of use: Fit, Where, Detail.
	GPUsUnavailable Cause = "GPUsUnavailable"
	// TooFewGPUs: Free, Refusals.
	TooFewGPUs Cause = "TooFewGPUs"
	// Fragmented means that enough GPUs are free, but on too many nodes: Fit, Free, Largest, Where.
	Fragmented Cause = "Fragmented"
	// Refused means that filters refuse the members where GPUs are free: Fit, Refusals.
	Refused Cause = "Refused"
	// NoLinkedSet: Fit, Free, Largest, Where, and Until if the gang will settle for less.
	NoLinkedSet Cause = "NoLinkedSet"
	// NoDomain means that no domain of the required scope has room now: Fit, Where.
	NoDomain Cause = "NoDomain"
	// NotApart is NeverApart for the nodes that have room now.
	NotApart Cause = "NotApart"
	// NotTogether means that the members fit, but not all at once: Free, and Detail from a filter.
	NotTogether Cause = "NotTogether"
	// NoShare means that no GPU has enough memory left: Fit, and Largest in GiB with Where.
	NoShare Cause = "NoShare"
	// Reserved means that the gang would fit, but for the places of another gang's Hold.
	Reserved Cause = "Reserved"
	// Preempting means that the gang waits for its victims to end: Hold.
	Preempting Cause = "Preempting"
)

// Reason says why a gang waits.
type Reason struct {
	Cause Cause
	// Demand is the members that do not fit: those of one shape, or all if no one shape is to blame.
	Demand []Demand
	// Within is the scope that the gang requires, if any.
	Within string
	// Fit is how many of the members fit.
	Fit int
	// Free counts the free GPUs on eligible nodes.
	Free int
	// Largest is the most GPUs that one member could have, or the most GiB if it asks for a share.
	Largest int
	// Where names the node or domain that comes closest.
	Where string
	// Detail is a node's fault or a filter's refusal.
	Detail string
	// Refusals lists why nodes were ruled out, the commonest first.
	Refusals []Refusal
	Quota    *quota.Refusal
	// Until is when the gang stops holding out for linked GPUs.
	Until time.Time
	// Hold is the gang's own, if it has one, unless the cause is Reserved.
	Hold *HoldSummary
	// Budget is the Name of a disruption budget without which the gang would evict others and start.
	Budget string
	// GaveUp is true if the last search for places or victims was cut short, so it may have missed some.
	GaveUp bool
}

// HoldSummary describes a waiting gang's reservation, or the room that evictions make for it.
type HoldSummary struct {
	// Gang and UID are the Name and the UID of that gang.
	Gang, UID string
	// Nodes is empty for a reservation that keeps only quota.
	Nodes []string
	// Awaited counts the occupants that have yet to leave.
	Awaited int
	// Start is when the last of them will have, or zero if that is not known.
	Start time.Time
	// From is set if the reservation keeps nothing from others yet, and says when it will.
	From time.Time
	// Evicted is true if they were evicted for it.
	Evicted bool
}

// Demand is a number of members of one size.
type Demand struct{ Members, GPUs, MemoryGiB int }

// Refusal is a filter's phrase and the number of nodes that it was given for.
type Refusal struct {
	Text  string
	Nodes int
}
