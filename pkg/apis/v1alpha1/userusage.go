package v1alpha1

import (
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

func init() { kinds = append(kinds, &UserUsage{}, &UserUsageList{}) }

// UserUsage records what one user holds and the GPU time that they have spent. The controller
// writes it, and the scheduler does while the controller is down. If it is deleted, it returns with its
// hours. It has no status subresource, so that it is made with its first figures in one write.
//
// +kubebuilder:object:root=true
// +kubebuilder:resource:scope=Cluster,categories=gangline
// +kubebuilder:printcolumn:name="User",type=string,JSONPath=`.spec.user`
// +kubebuilder:printcolumn:name="GPUs",type=string,JSONPath=`.status.used.nvidia\.com/gpu`
// +kubebuilder:printcolumn:name="Waiting",type=string,JSONPath=`.status.waiting.nvidia\.com/gpu`
// +kubebuilder:printcolumn:name="GPU-Hours",type=string,JSONPath=`.status.summary`
type UserUsage struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	Spec UserUsageSpec `json:"spec"`
	// +optional
	Status UserUsageStatus `json:"status,omitzero"`
}

// UserUsageSpec says whose usage this is.
type UserUsageSpec struct {
	// User is who is charged: a person, "namespace:NAME", or a service account that a quota names.
	User string `json:"user"`
}

// UserUsageStatus holds the figures.
type UserUsageStatus struct {
	// Used is what the user's bound, unended pods request.
	// +optional
	Used corev1.ResourceList `json:"used,omitempty"`
	// GPUModels splits the GPUs in Used by model.
	// +optional
	GPUModels map[string]resource.Quantity `json:"gpuModels,omitempty"`
	// Waiting is what the user's unscheduled pods ask for, whatever they wait for.
	// +optional
	Waiting corev1.ResourceList `json:"waiting,omitempty"`
	// +optional
	WaitingPods int32 `json:"waitingPods,omitempty"`
	// AccountedUntil is the time up to which GPU time has been counted. Nothing before it is
	// counted again.
	// +optional
	AccountedUntil metav1.Time `json:"accountedUntil,omitzero"`
	// GPUSeconds is the GPU time of the periods that AccountedUntil lies in. Budgets go by it.
	// +optional
	GPUSeconds GPUSeconds `json:"gpuSeconds,omitzero"`
	// History has the GPU time up to AccountedUntil, for reports and for the order of the line.
	// +optional
	History UsageHistory `json:"history,omitzero"`
	// Groups is absent for a namespace or a service account.
	// +optional
	Groups *KnownGroups `json:"groups,omitempty"`
	// Summary gives GPUSeconds in hours, for people.
	// +optional
	Summary string `json:"summary,omitempty"`
}

// GPUSeconds is GPU time by calendar period in UTC.
type GPUSeconds struct {
	// +optional
	Day resource.Quantity `json:"day"`
	// +optional
	Week resource.Quantity `json:"week"`
	// +optional
	Month resource.Quantity `json:"month"`
}

// UserUsageList is a list of UserUsage objects.
//
// +kubebuilder:object:root=true
type UserUsageList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`
	Items           []UserUsage `json:"items"`
}
