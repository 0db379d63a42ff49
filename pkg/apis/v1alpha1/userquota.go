package v1alpha1

import (
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

func init() { kinds = append(kinds, &UserQuota{}, &UserQuotaList{}) }

// UserQuota limits what people may hold, across all namespaces.
//
// +kubebuilder:object:root=true
// +kubebuilder:subresource:status
// +kubebuilder:resource:scope=Cluster,shortName=uq,categories=gangline
// +kubebuilder:printcolumn:name="Per-User",type=string,JSONPath=`.spec.perUser.nvidia\.com/gpu`,description="GPUs that each user may hold"
// +kubebuilder:printcolumn:name="Total",type=string,JSONPath=`.spec.total.nvidia\.com/gpu`,description="GPUs that all covered users may hold together"
// +kubebuilder:printcolumn:name="Used",type=string,JSONPath=`.status.used.nvidia\.com/gpu`,description="GPUs that covered users hold"
// +kubebuilder:printcolumn:name="Waiting",type=string,JSONPath=`.status.waiting.nvidia\.com/gpu`,description="GPUs that their waiting pods ask for"
// +kubebuilder:printcolumn:name="Users",type=string,JSONPath=`.status.summary`
// +kubebuilder:printcolumn:name="Parent",type=string,JSONPath=`.spec.parent`,priority=1
// +kubebuilder:printcolumn:name="Weight",type=number,JSONPath=`.spec.weight`,priority=1
// +kubebuilder:printcolumn:name="Problem",type=string,JSONPath=`.status.problem`,priority=1
// +kubebuilder:printcolumn:name="Guaranteed",type=integer,JSONPath=`.spec.guaranteedGPUs`,priority=1
// +kubebuilder:printcolumn:name="When-Exceeded",type=string,JSONPath=`.spec.whenExceeded`,priority=1
// +kubebuilder:printcolumn:name="Age",type=date,JSONPath=`.metadata.creationTimestamp`
type UserQuota struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	// +optional
	Spec UserQuotaSpec `json:"spec"`
	// +optional
	Status UserQuotaStatus `json:"status,omitzero"`
}

// UserQuotaSpec says whom a quota covers and what they may hold. For each of a user's own limits,
// a quota that names the user beats one that names a group; among equals the strictest wins.
type UserQuotaSpec struct {
	// Users lists user names as the API server knows them. "namespace:NAME" stands for the service
	// accounts of a namespace and for its pods that have no owner.
	// +kubebuilder:validation:MaxItems=10000
	// +kubebuilder:validation:items:MinLength=1
	// +optional
	Users []string `json:"users,omitempty"`
	// Groups covers each member of these groups.
	// +kubebuilder:validation:MaxItems=10000
	// +kubebuilder:validation:items:MinLength=1
	// +optional
	Groups []string `json:"groups,omitempty"`
	// Default makes the quota cover whoever no other quota covers.
	// +optional
	Default bool `json:"default,omitempty"`
	// PerUser limits the requests of each covered user's pods, such as nvidia.com/gpu, cpu and memory.
	// +kubebuilder:validation:Type=object
	// +kubebuilder:validation:MaxProperties=24
	// +kubebuilder:validation:XValidation:rule="self.all(k, type(self[k]) == int ? self[k] >= 0 : !self[k].startsWith('-') && isQuantity(self[k]))",message="each limit must be a quantity of zero or more, such as 8, 500m or 1Ti"
	// +optional
	PerUser corev1.ResourceList `json:"perUser,omitempty"`
	// Total limits all covered users together, with those of the teams below. Every total that covers a user applies.
	// +kubebuilder:validation:Type=object
	// +kubebuilder:validation:MaxProperties=24
	// +kubebuilder:validation:XValidation:rule="self.all(k, type(self[k]) == int ? self[k] >= 0 : !self[k].startsWith('-') && isQuantity(self[k]))",message="each limit must be a quantity of zero or more, such as 8, 500m or 1Ti"
	// +optional
	Total corev1.ResourceList `json:"total,omitempty"`
	// GPUModels limits each user's GPUs of a model. A name matches by whole words, in any case: A100
	// matches "NVIDIA A100-SXM4-80GB", and A10 does not.
	// +kubebuilder:validation:MaxProperties=64
	// +kubebuilder:validation:XValidation:rule="self.all(k, self[k] >= 0)",message="each limit must be zero or more"
	// +optional
	GPUModels map[string]int32 `json:"gpuModels,omitempty"`
	// GPUHours limits each user's GPU time. Once it is spent, new gangs wait until the period turns.
	// +optional
	GPUHours *GPUHours `json:"gpuHours,omitempty"`
	// GuaranteedGPUs is each user's floor. A user who is within it takes GPUs back from users who hold
	// more than theirs, whatever the priorities, and no preemption pushes a user below it.
	// +kubebuilder:validation:Minimum=0
	// +optional
	GuaranteedGPUs *int32 `json:"guaranteedGPUs,omitempty"`
	// Parent names the UserQuota of the team that this one is a part of. A parent, a weight or
	// totalGuaranteedGPUs makes a quota a team, and so does being the parent of another.
	// +kubebuilder:validation:MaxLength=253
	// +optional
	Parent string `json:"parent,omitempty"`
	// Weight is the team's share of the GPUs among the teams of the same parent. The default is 1.
	// +kubebuilder:validation:XValidation:rule="self >= 0.001 && self <= 1000000.0",message="must be from 0.001 to 1000000"
	// +optional
	Weight float64 `json:"weight,omitempty"`
	// TotalGuaranteedGPUs is the team's floor. While it is within it, its people take GPUs back from
	// those outside the team, and no preemption by those pushes it below it.
	// +kubebuilder:validation:Minimum=0
	// +optional
	TotalGuaranteedGPUs *int32 `json:"totalGuaranteedGPUs,omitempty"`
	// MaxRuntime is how long its users' jobs may run, such as 48h. It is also the run time of a job that
	// states none. 0s lifts the limit of a group or of a team above.
	// +kubebuilder:validation:MaxLength=32
	// +kubebuilder:validation:XValidation:rule="self.matches('^(0|([0-9]{1,6}([.][0-9]+)?h)?([0-9]{1,7}([.][0-9]+)?m)?([0-9]{1,9}s)?)$')",message="must be a length of time in hours, minutes and seconds, such as 90m or 48h. There is no unit for days: write 168h for 7 days"
	// +optional
	MaxRuntime string `json:"maxRuntime,omitempty"`
	// ReclaimIdleAfter is how long all GPUs of a pod may be idle, such as 2h, before it is evicted for a
	// gang that waits. 0s lifts the limit of a group or of a team above.
	// +kubebuilder:validation:MaxLength=32
	// +kubebuilder:validation:XValidation:rule="self.matches('^(0|([0-9]{1,6}([.][0-9]+)?h)?([0-9]{1,7}([.][0-9]+)?m)?([0-9]{1,9}s)?)$')",message="must be a length of time in hours, minutes and seconds, such as 90m or 48h. There is no unit for days: write 168h for 7 days"
	// +optional
	ReclaimIdleAfter string `json:"reclaimIdleAfter,omitempty"`
	// PriorityClasses lists the classes above the default priority that its users may name. If it is
	// absent they may name all but the system's, and if it is empty none.
	// +kubebuilder:validation:MaxItems=64
	// +kubebuilder:validation:items:MinLength=1
	// +kubebuilder:validation:items:MaxLength=253
	// +optional
	PriorityClasses []string `json:"priorityClasses,omitzero"`
	// WhenExceeded says what happens at submit to a job that does not fit now. The default is Queue.
	// +kubebuilder:default=Queue
	// +optional
	WhenExceeded WhenExceeded `json:"whenExceeded,omitempty"`
}

// GPUHours is a budget of GPU time.
type GPUHours struct {
	// Limit is in GPU-hours: 4 GPUs held for 30 minutes are 2.
	// +kubebuilder:validation:Minimum=0
	// +kubebuilder:validation:Maximum=1000000000000
	Limit float64 `json:"limit"`
	// Per is a calendar period in UTC. A week begins on Monday.
	// +kubebuilder:validation:Enum=Day;Week;Month
	Per string `json:"per"`
}

// WhenExceeded is what happens at submit to a job that does not fit its quota now.
//
// +kubebuilder:validation:Enum=Queue;Reject
type WhenExceeded string

// The values of WhenExceeded.
const (
	// WhenExceededQueue accepts the job with a warning, and it waits.
	WhenExceededQueue WhenExceeded = "Queue"
	// WhenExceededReject refuses the job.
	WhenExceededReject WhenExceeded = "Reject"
)

// UserQuotaStatus reports what the covered users hold. It is for people: the scheduler counts pods
// for itself.
type UserQuotaStatus struct {
	// +optional
	ObservedGeneration int64 `json:"observedGeneration,omitempty"`
	// Used is what counts against the total.
	// +optional
	Used corev1.ResourceList `json:"used,omitempty"`
	// Waiting is what the covered users' unscheduled pods ask for, whatever they wait for.
	// +optional
	Waiting corev1.ResourceList `json:"waiting,omitempty"`
	// Summary gives the GPUs of the busiest users in one line.
	// +optional
	Summary string `json:"summary,omitempty"`
	// Problem says what is wrong with a team: that its floor cannot be met, or its parent cannot be used.
	// +optional
	Problem string `json:"problem,omitempty"`
	// Users lists up to 200 covered users, the busiest first.
	// +optional
	Users []CoveredUser `json:"users,omitempty"`
	// MoreUsers counts those left out of the list.
	// +optional
	MoreUsers int32 `json:"moreUsers,omitempty"`
	// Namespaces lists up to 5,000 that are held to limits of this quota, though it does not cover them.
	// +optional
	Namespaces []HeldNamespaces `json:"namespaces,omitempty"`
}

// CoveredUser is one user's standing.
type CoveredUser struct {
	User string `json:"user"`
	// Team names the team that the user is charged to, which may be another quota's.
	// +optional
	Team string `json:"team,omitempty"`
	// Limits lists the user's own limits, whichever quota sets them.
	// +optional
	Limits []LimitUse `json:"limits,omitempty"`
	// +optional
	Used corev1.ResourceList `json:"used,omitempty"`
	// +optional
	Waiting corev1.ResourceList `json:"waiting,omitempty"`
	// +optional
	WaitingPods int32 `json:"waitingPods,omitempty"`
}

// LimitUse is one limit and how much of it is in use.
type LimitUse struct {
	// Name says what is limited, such as "nvidia.com/gpu", "H100 GPUs" or "GPU-hours this month".
	Name  string `json:"name"`
	Limit string `json:"limit"`
	Used  string `json:"used"`
	// Quota names the UserQuota that sets the limit.
	Quota string `json:"quota"`
}

// UserQuotaList is a list of UserQuota objects.
//
// +kubebuilder:object:root=true
type UserQuotaList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`
	Items           []UserQuota `json:"items"`
}
