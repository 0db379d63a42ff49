package gang

import (
	"slices"
	"time"

	"gangline.dev/gangline/pkg/quota"
)

// Cause is the kind of thing that keeps a gang waiting.
type Cause string

// The causes, each with the fields of Reason that it fills beside Demand.
const (
	// OverQuota: Quota.
	OverQuota Cause = "OverQuota"
	// NoEligibleNode means that filters refuse the members on every node, even empty, or that no node has GPUs: Refusals.
	NoEligibleNode Cause = "NoEligibleNode"
	// NeverFits means that the eligible nodes are too few or too small: Fit, Largest, Refusals, BeyondGPUs, Together.
	NeverFits Cause = "NeverFits"
	// NeverLinked means that the eligible nodes lack the links that the gang requires: Fit, Largest.
	NeverLinked Cause = "NeverLinked"
	// NeverWithin means that no domain of the required scope is large enough: Fit, Where.
	NeverWithin Cause = "NeverWithin"
	// NeverApart means that the members must be on nodes with different values of a label, and the
	// eligible nodes have too few values: Fit, and the label in Detail.
	NeverApart Cause = "NeverApart"
	// NeverInSegments means that the domains hold too few of the segments: Fit, Segments.
	NeverInSegments Cause = "NeverInSegments"
	// GPUsUnavailable means that the gang needs GPUs that are out of use: Fit, Where, Detail.
	GPUsUnavailable Cause = "GPUsUnavailable"
	// NodesClosed means that the gang needs nodes that are cordoned or not ready: Fit, Refusals, and those of
	// GPUsUnavailable if it needs such GPUs too.
	NodesClosed Cause = "NodesClosed"
	// TooFewGPUs: Fit, Free, Lacking, Refusals.
	TooFewGPUs Cause = "TooFewGPUs"
	// Fragmented means that enough GPUs are free, but on too many nodes: Fit, Free, Lacking, Largest, Where.
	Fragmented Cause = "Fragmented"
	// Refused means that filters refuse the members where GPUs are free: Fit, Refusals.
	Refused Cause = "Refused"
	// NoLinkedSet: Fit, Free, Largest, Where, and Until if the gang will settle for less.
	NoLinkedSet Cause = "NoLinkedSet"
	// NoDomain means that no domain of the required scope has room now: Fit, Where.
	NoDomain Cause = "NoDomain"
	// NotApart is NeverApart for the nodes that have room now.
	NotApart Cause = "NotApart"
	// TooFewSegments is NeverInSegments for the room that there is now. Where is the domain of a segment
	// whose waiting members cannot join the others.
	TooFewSegments Cause = "TooFewSegments"
	// NotTogether means that the members fit, but not all at once: Free, Lacking, and Detail from a filter.
	NotTogether Cause = "NotTogether"
	// NoShare means that no GPU has enough memory left: Fit, and Largest in GiB with Where.
	NoShare Cause = "NoShare"
	// Reserved means that the gang would fit, but for the places of another gang's Hold.
	Reserved Cause = "Reserved"
	// Preempting means that the gang waits for its victims to end: Hold.
	Preempting Cause = "Preempting"
	// NoTopology means that the gang would fit with new nodes whose wiring is not known yet: Awaited.
	NoTopology Cause = "NoTopology"
	// MovingOthers means that the gang waits for the pods of gangs that are moved out of its way: Hold.
	MovingOthers Cause = "MovingOthers"
	// Moving means that the gang is moved, and waits for the old pods of that move: Hold.
	Moving Cause = "Moving"
)

// Never reports whether only a change to the gang or to the cluster's nodes can remove the cause.
func (c Cause) Never() bool {
	return c == NoEligibleNode || c == NeverFits || c == NeverLinked || c == NeverWithin || c == NeverApart || c == NeverInSegments
}

// LacksNodes reports whether more nodes of the right kind would remove the cause. It may hide another that they would not.
func (c Cause) LacksNodes() bool {
	switch c {
	case GPUsUnavailable, NodesClosed, TooFewGPUs, Fragmented, Refused, NoLinkedSet, NoDomain, NotApart, TooFewSegments, NotTogether, NoShare, Reserved, Booked:
		return true
	}
	return c.Never()
}

// HasRoom reports whether the gang's places are held for it, and it waits only for pods to end.
func (c Cause) HasRoom() bool { return c == Preempting || c == MovingOthers || c == Moving }

// Reason says why a gang waits.
type Reason struct {
	Cause Cause
	// Demand is all the members that must start together.
	Demand []Demand
	// Ask is the devices of those among them that do not fit, if some of one shape are to blame.
	Ask Devices
	// Within is the scope that the gang requires, if any.
	Within   string
	Segments SegmentFit
	// Fit is how many of the members fit.
	Fit int
	// Free counts the free GPUs on eligible nodes.
	Free int
	// Lacking is the fewest further GPUs that must come free. It may take more than that.
	Lacking int
	// BeyondGPUs is true if the nodes have enough GPUs, and too little of something else.
	BeyondGPUs bool
	// Together is true if the members of each shape fit by themselves. Largest is then not known.
	Together bool
	// Largest is the most GPUs that one member could have, or the most GiB if it asks for a share.
	Largest int
	// Where names the node or domain that comes closest.
	Where string
	// Awaited names the new nodes that the gang would use.
	Awaited []string
	// Detail is a node's fault or a filter's refusal.
	Detail string
	// Refusals lists why nodes were ruled out, the commonest first.
	Refusals []Refusal
	Quota    *quota.Refusal
	// Until is when the gang stops holding out for linked GPUs.
	Until time.Time
	// Hold is the gang's own, if it has one, unless the cause is Reserved.
	Hold *HoldSummary
	// Booking is one that keeps the gang off some nodes or GPUs. Runtime is the gang's, if the cause is Booked.
	Booking *Booking
	Runtime time.Duration
	// Budget is the Name of a disruption budget without which the gang would evict others and start.
	Budget string
	// GaveUp is true if the last search for places or victims was cut short, so it may have missed some.
	GaveUp bool
	// Remedy is a change with which the planner has found places for the gang now, or nil.
	Remedy *Remedy
}

// Remedy is a change to a waiting gang. Fields that are zero change nothing.
type Remedy struct {
	// AnyLinks gives the gang the policy Any, and NoScope takes away the scope of each group.
	AnyLinks, NoScope bool
	// NoSegments takes away the segments of each group.
	NoSegments bool
	// Members cuts a gang of one group down to so many.
	Members int
	// EndsBy gives it a run time that is over by then.
	EndsBy time.Time
	// Movable lets it be a guest.
	Movable bool
}

// Apply returns the gang as it would be with the change.
func (r *Remedy) Apply(g *Gang, now time.Time) *Gang {
	changed := *g
	changed.Groups = slices.Clone(g.Groups)
	changed.Movable = g.Movable || r.Movable
	if r.AnyLinks {
		changed.NVLink = Any
	}
	for i := range changed.Groups {
		if r.NoScope {
			changed.Groups[i].Within = ""
		}
		if r.NoSegments {
			changed.Groups[i].Segments = Segments{}
		}
	}
	if r.Members > 0 {
		only := &changed.Groups[0]
		only.Waiting, only.Need = only.Waiting[:r.Members], r.Members
	}
	if !r.EndsBy.IsZero() {
		changed.Runtime = r.EndsBy.Sub(now)
	}
	return &changed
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
	// Evicted is true if they were stopped for it. Moves and Moved are those of its Hold.
	Evicted, Moves, Moved bool
}

// Demand is a number of members of one size.
type Demand struct{ Members, GPUs, MemoryGiB int }

// Refusal is a filter's phrase and the number of nodes that it was given for.
type Refusal struct {
	Text  string
	Nodes int
}
