package lifecycle

import (
	"slices"
	"time"

	"gangline.dev/gangline/pkg/gang"
	"gangline.dev/gangline/pkg/quota"
)

// Observation is a gang as the caller sees it now.
type Observation struct {
	// Key and Name are those of gang.Gang.
	Key, Name string
	News      News
	// Attempting is true while a plan is being carried out, and Loading while the workload cannot be
	// read yet. In both cases the fields below are ignored.
	Attempting, Loading bool

	// Placed has the pods that have a place, and Waiting those that could be given one, each by rank.
	// Neither has pods that are ending.
	Placed, Waiting []Pod
	// Gated counts the pods that something else keeps from being scheduled, Leaving those that are
	// ending and still have a place, and Succeeded those that ended well.
	Gated, Leaving, Succeeded int
	// LeavingMade is when the oldest of the leaving pods was made.
	LeavingMade time.Time
	// FaultyLeaves is true if one of them is on failed hardware, and was not ended by a stop.
	FaultyLeaves bool
	// Abandoned is true if it has no pods, and its workload has ended or been deleted.
	Abandoned bool
	// Halted is true if it has no pods but those that are ending, and what made them is suspended or has ended.
	Halted bool
	Spec   Spec
	// Problem says why the waiting pods cannot be planned, if they cannot.
	Problem error
}

// Pod is a member that has a pod.
type Pod struct {
	Member *gang.Member
	// Bound is when it got its node, in whole seconds. It is zero until the bind has been seen.
	Created, Bound time.Time
	// Promise is what a placed pod was promised. Without one it has the terms that the gang asks for now.
	Promise *Promise
	// Extra is true if its role has enough members without it.
	Extra bool
	// Faulty is true if its node cannot be reached, or one of its GPUs has failed. GiveUpAt is when
	// to stop waiting for that hardware, or zero for never.
	Faulty   bool
	GiveUpAt time.Time
	// Rejoins is true if the other members can go on while this one is replaced.
	Rejoins bool
	// Wanted is true if a person has marked it to run again.
	Wanted bool
}

// Spec is what a gang's workload and pods ask for.
type Spec struct {
	// Min is how many members must have a place at once, Later included. It is 0 if that is not known.
	Min int
	// Ranked is true if the minimum is the members of the lowest ranks, and not just any.
	Ranked bool
	// ByRole is true if Pod.Extra says which members are extras. Otherwise those past Min are.
	ByRole bool
	// Later has a placeholder for each missing pod that will not be made until others run.
	Later []*gang.Member

	NVLink        gang.Policy
	Within        string
	Segments      gang.Segments
	Priority      int32
	NeverPreempts bool
	// Runtime counts from the gang's start. Deadline is the workload's own. Either may be zero.
	Runtime  time.Duration
	Deadline time.Time
	// Limits are those that its owner has now.
	Limits quota.TimeLimits
	// NeverEdited is true if the workload cannot have been scaled.
	NeverEdited bool
	// Recreates is true if something will make the gang's pods again after a stop. ReplacesLost is
	// true if the workload is also known to want back each member of its minimum that it loses.
	Recreates, ReplacesLost bool
	// Movable is true if all its pods say so, and a stop would cost their workload nothing else.
	Movable bool
}

// Gang returns the gang as it asks to start afresh, with members of which it needs so many.
func (s Spec) Gang(key, name string, members []*gang.Member, need int) *gang.Gang {
	return &gang.Gang{
		Key: key, Name: name, Groups: []gang.Group{{Waiting: members, Need: need, Ranked: s.Ranked, Within: s.Within, Segments: s.Segments}},
		NVLink: s.NVLink, Priority: s.Priority, Runtime: s.Limits.Runtime(s.Runtime), NeverPreempts: s.NeverPreempts, Movable: s.Movable,
	}
}

// News is what has happened to a gang since its last step.
type News struct {
	// Preempted is true if other gangs were evicted for it.
	Preempted bool
	// Began is a plan that the queue has made for it, and Ended an attempt that is over.
	Began *gang.Plan
	Ended *Attempt
	// Lost has the places of members whose pods have gone, each with a placeholder. A place without a
	// node cannot be kept.
	Lost []gang.Place
	// Succeeded has the IDs that the placeholders of members which ended well have, or would have.
	// How a pod ended may be learnt before or after it is seen to be gone.
	Succeeded []string
	// Failed is true if a pod failed, and Rejected if that is because its node refused it.
	Failed, Rejected bool
	// Taken has the IDs of the placeholders whose places went to another gang.
	Taken []string
	// Stopped is a stop of some or all of its pods, which this leader or an earlier one began.
	Stopped *Stop
}

// Attempt is a plan that was carried out.
type Attempt struct {
	Plan *gang.Plan
	// Permitted is true if the binds had begun, so that some pods may run even if one failed.
	Permitted bool
	// Failure is nil if every pod was bound.
	Failure *Failure
}

// Failure is the first thing that went wrong in an attempt.
type Failure struct {
	Member *gang.Member
	Node   string
	// Cause is a short phrase, like a filter's refusal.
	Cause string
	// Unforeseeable is true if a plan would make the same choice again: the member has ResourceClaims,
	// which a plan cannot try out, or the provisioner of its volume turned the node down.
	Unforeseeable bool
	// Beside counts the other members that the node had accepted.
	Beside int
	// Idled is how long the gang had held its places by then, waiting for volumes or ResourceClaims.
	Idled time.Duration
}

// short reports whether the gang has some places, and fewer than its minimum.
func (o Observation) short() bool { return len(o.Placed) > 0 && len(o.Placed) < o.Spec.Min }

// awaited reports whether a pod waits that is not an extra.
func (o Observation) awaited() bool {
	return slices.ContainsFunc(o.Waiting, func(p Pod) bool { return !p.Extra })
}

// waits reports whether the pod with an ID is among those that wait.
func (o Observation) waits(id string) bool {
	return slices.ContainsFunc(o.Waiting, func(p Pod) bool { return p.Member.ID == id })
}

// placedBy reports whether one of the placed pods had its node at some time.
func (o Observation) placedBy(at time.Time) bool {
	return slices.ContainsFunc(o.Placed, func(p Pod) bool { return !p.Bound.After(at) })
}

// isExtra reports whether the gang can do without a pod that has i others before it. Without a minimum
// that is not known.
func (o Observation) isExtra(i int, p Pod) bool {
	return o.Spec.Min > 0 && (p.Extra || !o.Spec.ByRole && i >= o.Spec.Min)
}
