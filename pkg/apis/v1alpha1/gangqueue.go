package v1alpha1

import (
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
)

func init() { kinds = append(kinds, &GangQueue{}, &GangQueueList{}) }

// GangQueueName is the name of the one GangQueue.
const GangQueueName = "gangline"

// GangQueue is the line of waiting gangs, and what they wait behind. The leading scheduler is its
// one writer and never reads it. It is rewritten at most once a second, and less often when large.
// Every user may read it, so it gives gangs by UID and names no namespace, workload or pod.
//
// +kubebuilder:object:root=true
// +kubebuilder:resource:scope=Cluster,shortName=gq,categories=gangline
// +kubebuilder:printcolumn:name="Waiting",type=integer,JSONPath=`.status.waitingGangs`
// +kubebuilder:printcolumn:name="Running",type=integer,JSONPath=`.status.runningGangs`
// +kubebuilder:printcolumn:name="Free-GPUs",type=integer,JSONPath=`.status.freeGPUs`
// +kubebuilder:printcolumn:name="Updated",type=date,JSONPath=`.status.updated`
type GangQueue struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	// +optional
	Status GangQueueStatus `json:"status,omitzero"`
}

// GangQueueStatus is the scheduler's view at one moment. Its lists are cut to keep the object under
// 1 MiB; the counts are always whole.
type GangQueueStatus struct {
	// Updated is when the view was written.
	// +optional
	Updated metav1.Time `json:"updated,omitzero"`
	// Expires is when a scheduler that works will have written it again, even if nothing has changed.
	// After that time the view is out of date, and no gang is being started.
	// +optional
	Expires metav1.Time `json:"expires,omitzero"`
	// +optional
	WaitingGangs int32 `json:"waitingGangs"`
	// +optional
	RunningGangs int32 `json:"runningGangs"`
	// KeptGangs counts those of the RunningGangs that have only kept places, and no pod on a node.
	// +optional
	KeptGangs int32 `json:"keptGangs,omitempty"`
	// GPUNodes counts the nodes that have GPUs.
	// +optional
	GPUNodes int32 `json:"gpuNodes"`
	// GPUs counts those that the nodes offer, and FreeGPUs those of them that nothing runs on and
	// whose node is not closed.
	// +optional
	GPUs int32 `json:"gpus"`
	// +optional
	FreeGPUs int32 `json:"freeGPUs"`
	// Waiting lists the gangs in line, in order, and then those that cannot be planned yet.
	// +optional
	Waiting []WaitingGang `json:"waiting,omitempty"`
	// EstimatesAsOf is set if jobs or nodes have changed since the estimates of the waiting gangs were made, and
	// says when that was.
	// +optional
	EstimatesAsOf *metav1.Time `json:"estimatesAsOf,omitempty"`
	// Running lists the gangs that have places, and the GPU pods of other schedulers, largest first.
	// +optional
	Running []RunningGang `json:"running,omitempty"`
	// Levels names the levels of the network, nearest first.
	// +optional
	Levels []string `json:"levels,omitempty"`
	// Nodes lists the nodes that have GPUs, by name.
	// +optional
	Nodes []NodeUse `json:"nodes,omitempty"`
	// Pools has the sets of nodes that waiting gangs may use.
	// +optional
	Pools []NodePool `json:"pools,omitempty"`
	// Shares is what the order of the line goes by.
	// +optional
	Shares FairShares `json:"shares,omitzero"`
	// Defrag is absent until it has been worked out.
	// +optional
	Defrag *Defrag `json:"defrag,omitempty"`
}

// NodePool is the nodes that some node selector, node affinity and tolerations allow.
type NodePool struct {
	// Nodes has a bit for each of the GangQueue's nodes, in their order, from the lowest bit of the first byte.
	// +optional
	Nodes []byte `json:"nodes,omitempty"`
}

// Add puts the node with this index into the pool.
func (p *NodePool) Add(node int) {
	for len(p.Nodes) <= node/8 {
		p.Nodes = append(p.Nodes, 0)
	}
	p.Nodes[node/8] |= 1 << (node % 8)
}

// Has reports whether the node with this index is in the pool.
func (p *NodePool) Has(node int) bool {
	return node/8 < len(p.Nodes) && p.Nodes[node/8]&(1<<(node%8)) != 0
}

// GangSummary tells a gang from others and gives its size.
type GangSummary struct {
	// UID is that of the gang's workload. For a gang that is not a whole workload, it is that of its oldest pod.
	// +optional
	UID types.UID `json:"uid,omitempty"`
	// PodUID is that of one of its pods, if it has any.
	// +optional
	PodUID types.UID `json:"podUID,omitempty"`
	// ArrayUID is that of the controller of a pod that is a gang by itself. The pods of a sweep share it.
	// +optional
	ArrayUID types.UID `json:"arrayUID,omitempty"`
	// Namespace is never stored. kubectl gangline fills it in for a caller who may read the gang.
	// +optional
	Namespace string `json:"namespace,omitempty"`
	// Name is never stored, and is filled in like Namespace.
	// +optional
	Name string `json:"name,omitempty"`
	// Kind is that of the workload, if one is known.
	// +optional
	Kind string `json:"kind,omitempty"`
	// Owner is the account that is charged. A service account or a namespace names a namespace, so
	// those are never stored, and are filled in like Namespace.
	// +optional
	Owner string `json:"owner,omitempty"`
	// +optional
	Priority int32 `json:"priority,omitempty"`
	// Pods and GPUs count the members that wait, or those that have places.
	Pods int32 `json:"pods"`
	// +optional
	GPUs int32 `json:"gpus,omitempty"`
	// MemoryGiB adds up the members' shares of GPUs.
	// +optional
	MemoryGiB int32 `json:"memoryGiB,omitempty"`
	// Since is when the gang began to wait, or to run.
	// +optional
	Since metav1.Time `json:"since,omitzero"`
}

// WaitingGang is a gang that has members without a place.
type WaitingGang struct {
	GangSummary `json:",inline"`
	// Position is its place in line, from 1. A gang that cannot be planned yet has none.
	// +optional
	Position int32 `json:"position,omitempty"`
	// Team names the team that its owner is charged to.
	// +optional
	Team string `json:"team,omitempty"`
	// OwnerHas is what counts against its owner in the order of the line.
	// +optional
	OwnerHas Had `json:"ownerHas,omitzero"`
	// Cause is one word, such as TooFewGPUs, NoLinkedSet, OverQuota, Reserved or Incomplete.
	// +optional
	Cause string `json:"cause,omitempty"`
	// Message is the reason that its pods show. It is never stored, and is filled in like Namespace.
	// +optional
	Message string `json:"message,omitempty"`
	// +optional
	Reservation *Reservation `json:"reservation,omitempty"`
	// Estimate is absent while none has been made, and where no job states a run time.
	// +optional
	Estimate *StartEstimate `json:"estimate,omitempty"`
	// Pool is the number, from 1, of the pool that its pods with GPUs may use. It is absent if they
	// differ in that, or if there are too many pools to list.
	// +optional
	Pool int32 `json:"pool,omitempty"`
}

// StartEstimate is when a gang starts if every job runs for as long as it has said, and none arrives.
type StartEstimate struct {
	// Start is absent if it is not known.
	// +optional
	Start *metav1.Time `json:"start,omitempty"`
	// Bound is Latest or Earliest if Start is only that.
	// +optional
	Bound string `json:"bound,omitempty"`
	// Cause is one word for why Start is absent, a bound or in doubt, such as NoRunTime or LongLine.
	// +optional
	Cause string `json:"cause,omitempty"`
	// AsOf is never stored. kubectl gangline fills it in from the GangQueue's estimatesAsOf.
	// +optional
	AsOf *metav1.Time `json:"asOf,omitempty"`
}

// Reservation is the places and the quota that are kept for a waiting gang.
type Reservation struct {
	// Nodes is empty while the gang waits for quota, and only that is kept.
	// +optional
	Nodes []string `json:"nodes,omitempty"`
	// Places has the GPUs that are kept on those nodes, unless From is set. Other gangs may use the rest.
	// +optional
	Places []Place `json:"places,omitempty"`
	// From is set if the start is so far off that nothing is kept yet, and says when that begins.
	// +optional
	From *metav1.Time `json:"from,omitempty"`
	// Start is when they will be free, if all that runs on them has said when it ends.
	// +optional
	Start *metav1.Time `json:"start,omitempty"`
	// TakesGuests is true while a movable gang may start on them.
	// +optional
	TakesGuests bool `json:"takesGuests,omitempty"`
	// Preempted is true if their occupants were evicted for the gang.
	// +optional
	Preempted bool `json:"preempted,omitempty"`
	// Moved is true if they are the new places of a gang that is being moved, which no other may take.
	// +optional
	Moved bool `json:"moved,omitempty"`
}

// RunningGang is a gang that has places.
type RunningGang struct {
	GangSummary `json:",inline"`
	// Foreign marks a pod that another scheduler placed.
	// +optional
	Foreign bool `json:"foreign,omitempty"`
	// Degraded marks a gang that is below its minimum, or has a member on failed hardware.
	// +optional
	Degraded bool `json:"degraded,omitempty"`
	// Guest marks a gang that runs on the reservation of one that waits, and is stopped when that needs the room.
	// +optional
	Guest bool `json:"guest,omitempty"`
	// Moving marks a gang that is being moved. Its kept places are the new ones.
	// +optional
	Moving bool `json:"moving,omitempty"`
	// Ends is when the gang has said that it will have ended.
	// +optional
	Ends   *metav1.Time `json:"ends,omitempty"`
	Places []Place      `json:"places"`
	// Kept counts those of its Pods that are only places, kept for members that have no pod on a node.
	// +optional
	Kept int32 `json:"kept,omitempty"`
	// KeptPlaces is their part of Places.
	// +optional
	KeptPlaces []Place `json:"keptPlaces,omitempty"`
}

// OnlyKept reports whether all the gang's places are only kept for it, so that none of its pods runs.
func (g *RunningGang) OnlyKept() bool { return g.Kept > 0 && g.Kept == g.Pods }

// Place is what a gang holds on one node.
type Place struct {
	Node string `json:"node"`
	// GPUs has the indexes of its whole GPUs.
	// +optional
	GPUs []int32 `json:"gpus,omitempty"`
	// ByPod splits GPUs among the gang's pods, where several of them have GPUs on this node.
	// +optional
	ByPod [][]int32 `json:"byPod,omitempty"`
	// Unnamed counts its further whole GPUs, whose indexes are not known.
	// +optional
	Unnamed int32 `json:"unnamed,omitempty"`
	// +optional
	Shares []GPUShare `json:"shares,omitempty"`
}

// GPUShare is part of one GPU.
type GPUShare struct {
	GPU       int32 `json:"gpu"`
	MemoryGiB int32 `json:"memoryGiB"`
}

// The values of NodeUse.Delivery.
const (
	DeliveryClaims        = "Claims"
	DeliveryClaimsOrCount = "ClaimsOrCount"
)

// NodeUse is a node's place in the network, and the GPUs that it has left.
type NodeUse struct {
	Name string `json:"name"`
	// GPUs is how many the node offers, and FreeGPUs how many of those nothing runs on.
	// +optional
	GPUs int32 `json:"gpus,omitempty"`
	// +optional
	FreeGPUs int32 `json:"freeGPUs,omitempty"`
	// Free has their indexes, where the node has a GPUTopology.
	// +optional
	Free []int32 `json:"free,omitempty"`
	// Delivery is how pods ask for its GPUs where DRA serves them: Claims, or ClaimsOrCount if they may also
	// ask for a number of nvidia.com/gpu. It is empty where a device plugin serves them.
	// +optional
	Delivery string `json:"delivery,omitempty"`
	// Split has the GPUs that are offered only as MIG instances.
	// +optional
	Split []int32 `json:"split,omitempty"`
	// TaintedGPUs has those that a device taint takes out of use, and Unoffered those that its ResourceSlices lack.
	// +optional
	TaintedGPUs []int32 `json:"taintedGPUs,omitempty"`
	// +optional
	Unoffered []int32 `json:"unoffered,omitempty"`
	// MaxShares is how many pods may share one of its GPUs, or 0 if none may.
	// +optional
	MaxShares int32 `json:"maxShares,omitempty"`
	// +optional
	Clique string `json:"clique,omitempty"`
	// Domains names its domain at each of the levels, up to the last that is known.
	// +optional
	Domains []string `json:"domains,omitempty"`
	// Closed says why no pod is sent there now: Cordoned, NotReady or Avoided.
	// +optional
	Closed string `json:"closed,omitempty"`
	// Tainted is true if a taint keeps out the pods that tolerate only nvidia.com/gpu.
	// +optional
	Tainted bool `json:"tainted,omitempty"`
	// Left is the CPUs, memory and pods that the node has room for. It is given while a GPU is free, shared or only kept.
	// +optional
	Left corev1.ResourceList `json:"left,omitempty"`
}

// GangQueueList is a list of GangQueue objects.
//
// +kubebuilder:object:root=true
type GangQueueList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`
	Items           []GangQueue `json:"items"`
}
