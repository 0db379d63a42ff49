package v1alpha1

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
)

func init() { kinds = append(kinds, &GPUTopology{}, &GPUTopologyList{}) }

// AnnotationClearFaults on a GPUTopology asks the node's agent to forget the faults of some GPUs:
// indexes or UUIDs with commas between, or "all". The agent removes it.
const AnnotationClearFaults = "gangline.dev/clear-faults"

// ConditionDriverReady is false on a GPUTopology whose node has GPUs and no working driver.
const ConditionDriverReady = "DriverReady"

// ConditionHandoverReady is false on a GPUTopology whose node's containers would start without their
// GPUs. Its reason is that of the GPUs' faults, and its message names each cause and its repair.
const ConditionHandoverReady = "HandoverReady"

// ConditionPluginConflict is true on a GPUTopology while more than one device plugin claims the
// node's nvidia.com/gpu. Its message says how to mend that. While it is false, its message tells of
// any other plugin that serves the GPUs or is expected to.
const ConditionPluginConflict = "PluginConflict"

// The reasons of a false PluginConflict that last only until the agent has changed its mode, or what it waits for is back.
const (
	// ReasonSharesRunning keeps the agent managing beside another plugin.
	ReasonSharesRunning = "SharesRunning"
	// ReasonWaitingForPlugin keeps it observing without one.
	ReasonWaitingForPlugin = "WaitingForPlugin"
	// ReasonWaitingForDRADriver keeps it observing while NVIDIA's DRA driver is away.
	ReasonWaitingForDRADriver = "WaitingForDRADriver"
)

// The reasons of a PluginConflict on a node that NVIDIA's DRA driver serves.
const (
	// ReasonDRADriver goes with false: the driver alone offers the GPUs.
	ReasonDRADriver = "DRADriver"
	// ReasonPluginAndDRA goes with true: a device plugin offers them too.
	ReasonPluginAndDRA = "PluginAndDRA"
)

// AgentMode says who hands out a node's GPUs.
// +kubebuilder:validation:Enum=Manage;Observe
type AgentMode string

const (
	// AgentModeManage makes the agent the device plugin, so pods get exactly the planned GPUs.
	AgentModeManage AgentMode = "Manage"
	// AgentModeObserve leaves that to another device plugin or a DRA driver, and records what it handed out.
	AgentModeObserve AgentMode = "Observe"
)

// Enforcement is a means of holding a share to its memory.
// +kubebuilder:validation:Enum=Driver;HAMiCore;Watchdog
type Enforcement string

const (
	// EnforcementDriver is the NVIDIA driver's limit on the pod's cgroup.
	EnforcementDriver Enforcement = "Driver"
	// EnforcementHAMiCore is HAMi-core's library, loaded into the container's processes.
	EnforcementHAMiCore Enforcement = "HAMiCore"
	// EnforcementWatchdog evicts a pod that stays over its share. It backs the other two up as well.
	EnforcementWatchdog Enforcement = "Watchdog"
)

// The reasons of a GPUFault.
const (
	// ReasonXID is an error that the GPU raised and that no application explains.
	ReasonXID = "XID"
	// ReasonNeedsReset is an uncorrectable memory error, or the driver's request for a reset.
	ReasonNeedsReset = "NeedsReset"
	// ReasonLost is a GPU that does not answer.
	ReasonLost = "Lost"
	// ReasonMIG is a GPU in MIG mode.
	ReasonMIG = "MIG"
	// ReasonDisplay is the GPU that drives a DGX Station's screen.
	ReasonDisplay = "Display"
	// ReasonFabricNotReady is a GPU that has not joined its NVSwitch fabric.
	ReasonFabricNotReady = "FabricNotReady"
	// ReasonNoDriver is a GPU whose driver has stopped.
	ReasonNoDriver = "NoDriver"
	// ReasonNoCDISpec is a GPU that could not be described to the container runtime.
	ReasonNoCDISpec = "NoCDISpec"
	// ReasonNoDeviceFile is a GPU for which the host lacks a device file that CUDA needs.
	ReasonNoDeviceFile = "NoDeviceFile"
	// ReasonCDIDisabled is a GPU on a node whose container runtime says that it ignores CDI.
	ReasonCDIDisabled = "CDIDisabled"
	// ReasonHandoverFailed is a GPU on a node where a container started without its GPUs.
	ReasonHandoverFailed = "HandoverFailed"
	// ReasonDriverUpgrade is a GPU whose driver the GPU Operator is replacing.
	ReasonDriverUpgrade = "DriverUpgrade"
	// ReasonLinkDown is a usable GPU that has lost NVLinks.
	ReasonLinkDown = "LinkDown"
)

// GPUTopology describes the GPUs of the node that it is named after, and how they are wired. The
// node's agent is its one writer. It has no status subresource, so that wiring and health always
// change in one write.
//
// +kubebuilder:object:root=true
// +kubebuilder:resource:scope=Cluster,shortName=gputopo,categories=gangline
// +kubebuilder:printcolumn:name="Model",type=string,JSONPath=`.status.model`
// +kubebuilder:printcolumn:name="GPUs",type=integer,JSONPath=`.status.gpus`
// +kubebuilder:printcolumn:name="Healthy",type=integer,JSONPath=`.status.healthy`
// +kubebuilder:printcolumn:name="Fabric",type=string,JSONPath=`.status.fabric`
// +kubebuilder:printcolumn:name="Clique",type=string,JSONPath=`.spec.clique`,priority=1
// +kubebuilder:printcolumn:name="Mode",type=string,JSONPath=`.status.mode`,priority=1
// +kubebuilder:printcolumn:name="Enforcement",type=string,JSONPath=`.status.sharing.enforcement`,priority=1
// +kubebuilder:printcolumn:name="Age",type=date,JSONPath=`.metadata.creationTimestamp`
type GPUTopology struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	Spec GPUTopologySpec `json:"spec"`
	// +optional
	Status GPUTopologyStatus `json:"status,omitzero"`
}

// GPUTopologySpec is a machine's wiring as it works now: a link that is down is not counted.
type GPUTopologySpec struct {
	// GPUs lists every GPU in the order of its index, usable or not.
	// +kubebuilder:validation:MaxItems=64
	// +optional
	GPUs []GPU `json:"gpus,omitempty"`
	// NICs names the RDMA network cards, in the order of each GPU's nics row.
	// +kubebuilder:validation:MaxItems=256
	// +optional
	NICs []string `json:"nics,omitempty"`
	// LinkGBps is what one NVLink carries in each direction, in GB/s.
	// +kubebuilder:validation:Minimum=0
	// +optional
	LinkGBps int32 `json:"linkGBps,omitempty"`
	// Clique names the multi-node NVLink domain that the machine belongs to, if any.
	// +optional
	Clique string `json:"clique,omitempty"`
}

// GPU is one GPU and its row of the wiring matrix.
type GPU struct {
	// Index is the GPU's position in the list, and its number in nvidia-smi.
	// +kubebuilder:validation:Minimum=0
	// +kubebuilder:validation:Maximum=63
	Index int32 `json:"index"`
	// UUID is the name under which the GPU is offered to the kubelet.
	// +optional
	UUID string `json:"uuid,omitempty"`
	// +optional
	Model string `json:"model,omitempty"`
	// MemoryMiB leaves out what the driver keeps for itself, where the driver tells.
	// +optional
	MemoryMiB int64 `json:"memoryMiB,omitempty"`
	// NUMANode is absent when the machine does not tell.
	// +optional
	NUMANode *int32 `json:"numaNode,omitempty"`
	// SwitchLinks counts the GPU's working NVLinks that end at an NVSwitch.
	// +kubebuilder:validation:Minimum=0
	// +optional
	SwitchLinks int32 `json:"switchLinks,omitempty"`
	// Links has a word for each GPU, as in nvidia-smi topo -m: X for itself, NV2 for two NVLinks,
	// otherwise the PCIe path (PIX, PXB, PHB, NODE or SYS). Between two GPUs that have switchLinks,
	// the count is that of the links through the switch.
	Links string `json:"links"`
	// PCIe has the PCIe path to each GPU, also where Links shows NVLinks instead. When it is absent,
	// those paths are inferred from the NUMA nodes.
	// +optional
	PCIe string `json:"pcie,omitempty"`
	// NICs has the PCIe path to each network card.
	// +optional
	NICs string `json:"nics,omitempty"`
}

// GPUTopologyStatus says which GPUs can be used.
type GPUTopologyStatus struct {
	// Model is the model of the GPUs, or the models of a mixed machine.
	// +optional
	Model string `json:"model,omitempty"`
	// GPUs counts all GPUs.
	// +optional
	GPUs int32 `json:"gpus"`
	// Healthy counts the GPUs that are not unavailable.
	// +optional
	Healthy int32 `json:"healthy"`
	// Fabric is the kind of wiring: NVSwitch, Mesh, Pairs or PCIe.
	// +optional
	Fabric string `json:"fabric,omitempty"`
	// Mode is what the node's agent does now.
	// +optional
	Mode AgentMode `json:"mode,omitempty"`
	// Sharing is absent when the agent offers no shares of GPUs.
	// +optional
	Sharing *GPUSharing `json:"sharing,omitempty"`
	// Unavailable lists the GPUs that no new pod may get.
	// +optional
	Unavailable []GPUFault `json:"unavailable,omitempty"`
	// Degraded lists usable GPUs that have lost NVLinks.
	// +optional
	Degraded []GPUFault `json:"degraded,omitempty"`
	// Holders lists the pods that hold GPUs which Gangline's scheduler did not assign. In the mode
	// Observe, that is every pod with GPUs.
	// +optional
	Holders []GPUHolder `json:"holders,omitempty"`
	// +listType=map
	// +listMapKey=type
	// +optional
	Conditions []metav1.Condition `json:"conditions,omitempty"`
}

// GPUSharing says on what terms a node's GPUs can be shared.
type GPUSharing struct {
	// MaxShares is the most pods on one GPU. The Node's label gangline.dev/max-shares can lower it.
	// +kubebuilder:validation:Minimum=1
	MaxShares int32 `json:"maxShares"`
	// Enforcement is the best means that the node has of holding a share to its memory.
	Enforcement Enforcement `json:"enforcement"`
	// CapsCompute is true if the node obeys gangline.dev/gpu-compute-percent.
	// +optional
	CapsCompute bool `json:"capsCompute,omitempty"`
}

// GPUFault says what is wrong with one GPU.
type GPUFault struct {
	Index int32 `json:"index"`
	// +optional
	UUID string `json:"uuid,omitempty"`
	// Reason is one word, such as XID, Lost, MIG, FabricNotReady or LinkDown.
	Reason string `json:"reason"`
	// +optional
	Message string `json:"message,omitempty"`
}

// EndsWork reports whether the work on the GPU is lost. Other faults only keep new pods off it.
func (f GPUFault) EndsWork() bool {
	return f.Reason == ReasonXID || f.Reason == ReasonNeedsReset || f.Reason == ReasonLost
}

// GPUHolder is a pod and the GPUs that the kubelet gave it. Every user may read it, so it has no name.
type GPUHolder struct {
	// UID is the pod's. It is absent when the pod has no object in the API server.
	// +optional
	UID types.UID `json:"uid,omitempty"`
	// GPUs lists UUIDs.
	GPUs []string `json:"gpus"`
}

// GPUTopologyList is a list of GPUTopology objects.
//
// +kubebuilder:object:root=true
type GPUTopologyList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`
	Items           []GPUTopology `json:"items"`
}
