package v1alpha1

import (
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
)

func init() { kinds = append(kinds, &Gang{}, &GangList{}) }

// Gang is the record of a gang: its phase, why it waits, where it runs, and each start and stop.
// The scheduler writes it in the background, and keeps it for a while after the workload has gone.
// Pods of one workload that stand alone share one record.
//
// +kubebuilder:object:root=true
// +kubebuilder:resource:scope=Namespaced,categories=gangline
// +kubebuilder:selectablefield:JSONPath=`.status.phase`
// +kubebuilder:selectablefield:JSONPath=`.status.owner`
// +kubebuilder:selectablefield:JSONPath=`.status.workload.name`
// +kubebuilder:printcolumn:name="Phase",type=string,JSONPath=`.status.phase`
// +kubebuilder:printcolumn:name="Owner",type=string,JSONPath=`.status.owner`
// +kubebuilder:printcolumn:name="Size",type=string,JSONPath=`.status.size`
// +kubebuilder:printcolumn:name="Age",type=date,JSONPath=`.status.submitted`
// +kubebuilder:printcolumn:name="Reason",type=string,JSONPath=`.status.reason`
// +kubebuilder:printcolumn:name="Kind",type=string,JSONPath=`.status.workload.kind`,priority=1
// +kubebuilder:printcolumn:name="Stops",type=integer,JSONPath=`.status.stops`,priority=1
// +kubebuilder:printcolumn:name="GPU-Hours",type=number,JSONPath=`.status.gpuHours`,priority=1
// +kubebuilder:printcolumn:name="Message",type=string,JSONPath=`.status.message`,priority=1
type Gang struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	// +optional
	Status GangStatus `json:"status,omitzero"`
}

// GangPhase is where a gang is in its life.
//
// +kubebuilder:validation:Enum=Incomplete;Queued;Starting;Running;Degraded;Stopping;Succeeded;Failed
type GangPhase string

// The phases of a gang.
const (
	GangIncomplete GangPhase = "Incomplete"
	GangQueued     GangPhase = "Queued"
	GangStarting   GangPhase = "Starting"
	GangRunning    GangPhase = "Running"
	GangDegraded   GangPhase = "Degraded"
	GangStopping   GangPhase = "Stopping"
	GangSucceeded  GangPhase = "Succeeded"
	GangFailed     GangPhase = "Failed"
)

// Ended reports whether the phase is a last one.
func (p GangPhase) Ended() bool { return p == GangSucceeded || p == GangFailed }

// GangStatus is a gang's story so far. Its lists are cut to keep the object under 256 KiB; the counts
// are always whole.
type GangStatus struct {
	Phase GangPhase `json:"phase"`
	// Since is when the gang entered its phase.
	// +optional
	Since metav1.Time `json:"since,omitzero"`
	// Reason says in one word why the gang waits, is being stopped or has failed, or what it has been warned of.
	// +optional
	Reason string `json:"reason,omitempty"`
	// Message says the same in full. Its figures may be some minutes old.
	// +optional
	Message  string       `json:"message,omitempty"`
	Workload GangWorkload `json:"workload"`
	// Shared is true if the record is that of all the workload's pods that stand alone.
	// +optional
	Shared bool `json:"shared,omitempty"`
	// EndsWithPods is true if the record ends when its last pod does, and not when its workload does.
	// +optional
	EndsWithPods bool `json:"endsWithPods,omitempty"`
	// Owner is the account that is charged.
	// +optional
	Owner string `json:"owner,omitempty"`
	// +optional
	Priority int32 `json:"priority,omitempty"`
	// Submitted is when the gang's first pod was made.
	// +optional
	Submitted metav1.Time `json:"submitted,omitzero"`
	// Updated is when the record was last written.
	// +optional
	Updated metav1.Time `json:"updated,omitzero"`

	// Size gives Members in words.
	// +optional
	Size string `json:"size,omitempty"`
	// Members counts the pods that wait or run. Without any, it is the most that the gang had.
	// +optional
	Members GangMembers `json:"members,omitzero"`
	// Minimum is how many members must have a place at once.
	// +optional
	Minimum int32 `json:"minimum,omitempty"`
	// Placement says where the gang runs, by node, or where it last ran if it has no pods.
	// +optional
	Placement []GangPlace `json:"placement,omitempty"`
	// Nodes counts the nodes of the whole placement.
	// +optional
	Nodes int32 `json:"nodes,omitempty"`

	// HeldGPUs is how many GPUs the gang's pods hold. A share counts as its part of a GPU.
	// +optional
	HeldGPUs float64 `json:"heldGPUs,omitempty"`
	// GPUHours adds up what they have held, until Updated.
	// +optional
	GPUHours float64 `json:"gpuHours"`
	// +optional
	Starts int32 `json:"starts"`
	// +optional
	Stops int32 `json:"stops"`
	// History has the first few and the latest events, oldest first.
	// +optional
	History []GangEvent `json:"history,omitempty"`
	// OmittedEvents counts the events that were dropped from between those.
	// +optional
	OmittedEvents int32 `json:"omittedEvents,omitempty"`

	// Progress is what a new leader among the schedulers cannot learn from pods. It has one entry, or
	// in a shared record one for each pod that needs it.
	// +optional
	Progress []GangProgress `json:"progress,omitempty"`
}

// GangWorkload names the object that a gang's pods come from. It may have been deleted since.
type GangWorkload struct {
	// +optional
	APIVersion string `json:"apiVersion,omitempty"`
	// +optional
	Kind string `json:"kind,omitempty"`
	Name string `json:"name"`
	// +optional
	UID types.UID `json:"uid,omitempty"`
}

// GangMembers counts pods and what they ask for.
type GangMembers struct {
	Pods int32 `json:"pods"`
	// +optional
	GPUs int32 `json:"gpus,omitempty"`
	// MemoryGiB adds up the pods' shares of GPUs.
	// +optional
	MemoryGiB int32 `json:"memoryGiB,omitempty"`
}

// GangPlace is what a gang has on one node.
type GangPlace struct {
	Node string `json:"node"`
	Pods int32  `json:"pods"`
	// GPUs has the indexes of the GPUs that they use or share, such as "0-3,6".
	// +optional
	GPUs string `json:"gpus,omitempty"`
}

// GangEventType says what happened to a gang.
type GangEventType string

// The types of event in a gang's history.
const (
	EventStarted   GangEventType = "Started"
	EventDegraded  GangEventType = "Degraded"
	EventRecovered GangEventType = "Recovered"
	// EventShrunk is the eviction of members above the minimum.
	EventShrunk  GangEventType = "Shrunk"
	EventStopped GangEventType = "Stopped"
	EventEnded   GangEventType = "Ended"
)

// GangEvent is one step in a gang's history.
type GangEvent struct {
	At metav1.Time `json:"at"`
	// Event is Started, Degraded, Recovered, Shrunk, Stopped or Ended.
	Event GangEventType `json:"event"`
	// +optional
	Reason string `json:"reason,omitempty"`
	// +optional
	Message string `json:"message,omitempty"`
}

// GangProgress is how far a gang has come in its waits, and what is being done for it or to it.
type GangProgress struct {
	// Key is the scheduler's name for the gang.
	Key string `json:"key"`
	// +optional
	Phase GangPhase `json:"phase,omitempty"`
	// Wait is set while the gang waits in line.
	// +optional
	Wait GangWait `json:"wait,omitzero"`
	// Shortfall says why the gang has places for fewer members than its minimum.
	// +optional
	Shortfall string `json:"shortfall,omitempty"`
	// ShortSince is when the time began after which such a gang is released.
	// +optional
	ShortSince metav1.Time `json:"shortSince,omitzero"`
	// Kept lists the places that are kept for members without a pod.
	// +optional
	Kept []KeptPlace `json:"kept,omitempty"`
	// Warned is when the gang was told that it is about to reach its time limit.
	// +optional
	Warned metav1.Time `json:"warned,omitzero"`
	// Stop is set from when the scheduler decides to stop the gang until its pods have ended.
	// +optional
	Stop GangStop `json:"stop,omitzero"`
	// Comeback is set once the scheduler has stopped the gang. It outlasts the gang's pods.
	// +optional
	Comeback GangComeback `json:"comeback,omitzero"`
}

// GangComeback is what a gang keeps when the scheduler stops it.
type GangComeback struct {
	// Age is the gang's age in line from before its first stop, in the form of GangWait's Since.
	// +optional
	// +kubebuilder:validation:Format=date-time
	Age string `json:"age,omitempty"`
	// Series is set until the gang has places again. The next gang of that series takes its turn.
	// +optional
	Series string `json:"series,omitempty"`
	// First is true if the gang goes first in line, because it has lost hardware.
	// +optional
	First bool `json:"first,omitempty"`
	// Cause is TimedOut if the gang was ended at its time limit, and its new pods do not start. It is
	// Idle if the gang was evicted for idle GPUs, and its new pods evict nobody.
	// +optional
	Cause string `json:"cause,omitempty"`
	// Pod is the UID of the new pod whose deletion ends that.
	// +optional
	Pod string `json:"pod,omitempty"`
	// Moved is when the gang was last moved.
	// +optional
	Moved metav1.Time `json:"moved,omitzero"`
	// Move is set from a move until the gang has places again.
	// +optional
	Move *GangMove `json:"move,omitempty"`
}

// GangMove is the new places that are kept for a gang that is being moved.
type GangMove struct {
	// Key, Name and UID are those that the gang had when it was stopped.
	Key  string `json:"key"`
	Name string `json:"name"`
	UID  string `json:"uid"`
	// +optional
	Priority int32 `json:"priority,omitempty"`
	// Owner has the annotations that say who is charged for the places.
	// +optional
	Owner  map[string]string `json:"owner,omitempty"`
	Places []MovePlace       `json:"places"`
	// Awaited has the UIDs of the pods that must end before the gang starts again.
	// +optional
	Awaited []string `json:"awaited,omitempty"`
	// Until is when the places are given up.
	Until metav1.Time `json:"until"`
}

// MovePlace is the new place of one pod.
type MovePlace struct {
	// +optional
	Role string `json:"role,omitempty"`
	// +optional
	Rank int32  `json:"rank,omitempty"`
	Node string `json:"node"`
	// GPUs counts its whole GPUs, whether it requests or claims them.
	// +optional
	GPUs int32 `json:"gpus,omitempty"`
	// UUIDs are those of its GPUs.
	// +optional
	UUIDs []string `json:"uuids,omitempty"`
	// Devices has what its claims get beside whole GPUs.
	// +optional
	Devices []string `json:"devices,omitempty"`
	// Requests is what the pod asks for.
	// +optional
	Requests corev1.ResourceList `json:"requests,omitempty"`
}

// GangWait has the clocks of a waiting gang.
type GangWait struct {
	// Since is the gang's age in line. It has nanoseconds, which order the gangs of one second.
	// +optional
	// +kubebuilder:validation:Format=date-time
	Since string `json:"since,omitempty"`
	// CrowdedOut is true once the gang was found not to fit even on GPUs without links.
	// +optional
	CrowdedOut bool `json:"crowdedOut,omitempty"`
	// NVLinkSince is when the gang first turned down GPUs without links.
	// +optional
	NVLinkSince metav1.Time `json:"nvlinkSince,omitzero"`
	// Lapses counts the gang's reservations that ran out.
	// +optional
	Lapses int32 `json:"lapses,omitempty"`
	// RestsUntil is when it may reserve again.
	// +optional
	RestsUntil metav1.Time `json:"restsUntil,omitzero"`
	// Host is the UID by which its guests know the gang, if the gang has another by now.
	// +optional
	Host string `json:"host,omitempty"`
}

// KeptPlace is a place that is kept for a member without a pod.
type KeptPlace struct {
	// ID is the scheduler's name for the member.
	ID string `json:"id"`
	// Lost is true if the member has had a pod, and false if its first is still to be made.
	// +optional
	Lost bool `json:"lost,omitempty"`
	// +optional
	Role string `json:"role,omitempty"`
	// +optional
	Rank int32  `json:"rank,omitempty"`
	Node string `json:"node"`
	// UUIDs are those of its GPUs.
	// +optional
	UUIDs []string `json:"uuids,omitempty"`
	// Requests is what the member's pod asks for.
	// +optional
	Requests corev1.ResourceList `json:"requests,omitempty"`
	// Until is when the place is given up.
	Until metav1.Time `json:"until"`
}

// GangStop is why the scheduler stops a gang.
type GangStop struct {
	At     metav1.Time `json:"at"`
	Reason string      `json:"reason"`
	// +optional
	Message string `json:"message,omitempty"`
}

// GangList is a list of Gang objects.
//
// +kubebuilder:object:root=true
type GangList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`
	Items           []Gang `json:"items"`
}
