package v1alpha1

import metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

// Defrag is what moving gangs would open, if no other gang starts or ends.
type Defrag struct {
	// AsOf is set if jobs or nodes have changed since this was worked out, and says when that was.
	// +optional
	AsOf *metav1.Time `json:"asOf,omitempty"`
	// Gangs has the waiting gangs that moves would start, and the others that wait for scattered GPUs.
	// +optional
	Gangs []DefragGang `json:"gangs,omitempty"`
	// Unexamined counts the further gangs that wait for scattered GPUs.
	// +optional
	Unexamined int32 `json:"unexamined,omitempty"`
	// Pools is given while no gang waits for scattered GPUs.
	// +optional
	Pools []DefragPool `json:"pools,omitempty"`
}

// DefragGang is what moves would do for a waiting gang.
type DefragGang struct {
	GangSummary `json:",inline"`
	// Cause is why it waits.
	// +optional
	Cause string `json:"cause,omitempty"`
	// Alike counts the gangs behind it that ask for the same, and have the same outcome.
	// +optional
	Alike         int32 `json:"alike,omitempty"`
	DefragOutcome `json:",inline"`
}

// DefragOutcome is the moves that would open some room, or why there are none.
type DefragOutcome struct {
	// Outcome is Moves, UnderWay, IfMovable, Budget, NotNeeded, NeverPreempts, None or Unknown.
	Outcome string `json:"outcome"`
	// At is when the moves are due, or when the gang starts without any. It is absent for now.
	// +optional
	At *metav1.Time `json:"at,omitempty"`
	// Latest is true if it may be sooner.
	// +optional
	Latest bool `json:"latest,omitempty"`
	// Opens is the room.
	// +optional
	Opens []Place `json:"opens,omitempty"`
	// +optional
	Moves []DefragMove `json:"moves,omitempty"`
	// MoreMoves counts those that are not listed.
	// +optional
	MoreMoves int32 `json:"moreMoves,omitempty"`
	// Unchecked is true if one of the gangs has rules that were left out: pod affinity, spread, host ports,
	// claims, or volumes that only some nodes reach.
	// +optional
	Unchecked bool `json:"unchecked,omitempty"`
}

// DefragMove is a running gang that would go elsewhere.
type DefragMove struct {
	GangSummary `json:",inline"`
	// Movable is false for a gang that would have to be made so.
	Movable bool    `json:"movable"`
	From    []Place `json:"from"`
	// To is absent for a gang that runs on the waiting gang's reservation, and would only be stopped.
	// +optional
	To []Place `json:"to,omitempty"`
}

// DefragPool is the open nodes that have one number of GPUs of one model.
type DefragPool struct {
	// +optional
	Model string `json:"model,omitempty"`
	// NodeGPUs is that number.
	NodeGPUs int32 `json:"nodeGPUs"`
	Nodes    int32 `json:"nodes"`
	// FreeNodes counts those that nothing holds GPUs of.
	FreeNodes int32 `json:"freeNodes"`
	// LargestLinked is the largest linked set that a gang could have on the others now.
	LargestLinked int32 `json:"largestLinked"`
	// Openings has the most that moves would open on one of the others, and then any more that they would if
	// all gangs were movable.
	// +optional
	Openings []DefragOutcome `json:"openings,omitempty"`
}
