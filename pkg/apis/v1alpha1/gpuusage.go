package v1alpha1

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
)

func init() { kinds = append(kinds, &GPUUsage{}, &GPUUsageList{}) }

// GPUUsage says how much the containers on the node that it is named after use their GPUs. The
// node's agent is its one writer. The controller evicts by it, and the scheduler finds idle GPUs in it.
// Every user may read it, so it names no namespace, pod or container.
//
// +kubebuilder:object:root=true
// +kubebuilder:resource:scope=Cluster,path=gpuusages
// +kubebuilder:printcolumn:name="Measured",type=date,JSONPath=`.status.measuredAt`
type GPUUsage struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	// +optional
	Status GPUUsageStatus `json:"status,omitzero"`
}

// GPUUsageStatus is one measurement of a node.
type GPUUsageStatus struct {
	// MeasuredAt is renewed every five minutes at least, while any container holds a GPU.
	// +optional
	MeasuredAt metav1.Time `json:"measuredAt,omitzero"`
	// Containers has an entry for each GPU of each container.
	// +optional
	Containers []ContainerGPUUsage `json:"containers,omitempty"`
	// Ungiven has an entry for each GPU that a pod's processes use although the pod was not given it.
	// The controller evicts such a pod if its owner is limited.
	// +optional
	Ungiven []UngivenGPUUsage `json:"ungiven,omitempty"`
}

// UngivenGPUUsage is one pod's use of one GPU that it was not given.
type UngivenGPUUsage struct {
	// Namespace and Pod are for the agent's metrics. They are never stored.
	Namespace string `json:"-"`
	Pod       string `json:"-"`
	// PodUID is that of the pod.
	PodUID types.UID `json:"podUID"`
	// GPU is the GPU's index.
	// +kubebuilder:validation:Minimum=0
	GPU int32 `json:"gpu"`
	// UsedMiB is what the driver counts for the pod's processes on that GPU.
	UsedMiB int64 `json:"usedMiB"`
}

// ContainerGPUUsage is one container's use of one GPU.
type ContainerGPUUsage struct {
	// Namespace, Pod and Container are for the agent's metrics. They are never stored.
	Namespace string `json:"-"`
	Pod       string `json:"-"`
	Container string `json:"-"`
	// PodUID is that of the container's pod.
	// +optional
	PodUID types.UID `json:"podUID,omitempty"`
	// User is the pod's owner. It is absent for a service account or a namespace, since those name a namespace.
	// +optional
	User string `json:"user,omitempty"`
	// GPU is the GPU's index.
	GPU int32 `json:"gpu"`
	// Shared is true for a share, and false for a whole GPU.
	// +optional
	Shared bool `json:"shared,omitempty"`
	// RequestedMiB is the share, or all the memory of a whole GPU.
	RequestedMiB int64 `json:"requestedMiB"`
	// UsedMiB is what the driver counts for the container's processes, their CUDA contexts included.
	UsedMiB int64 `json:"usedMiB"`
	// UtilizationPercent is the part of the time in which the container's kernels ran. It is absent
	// when the driver does not tell.
	// +optional
	UtilizationPercent *int32 `json:"utilizationPercent,omitempty"`
	// IdleSince is when the agent began to see no kernel run. It is absent while kernels run.
	// +optional
	IdleSince *metav1.Time `json:"idleSince,omitempty"`
}

// GPUUsageList is a list of GPUUsage objects.
//
// +kubebuilder:object:root=true
type GPUUsageList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`
	Items           []GPUUsage `json:"items"`
}
