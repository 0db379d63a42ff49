package v1alpha1

import (
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
)

func init() { kinds = append(kinds, &TrainingJob{}, &TrainingJobList{}) }

// Labels of a TrainingJob's pods.
const (
	// LabelJob is the TrainingJob's name.
	LabelJob = "gangline.dev/job"
	// LabelRole is one of the roles below, or any word on the pods of a hand-made PodGroup.
	LabelRole = "gangline.dev/role"
	// LabelIndex numbers the pods of one role from 0.
	LabelIndex = "gangline.dev/index"
)

// The roles in a TrainingJob.
const (
	RoleTrainer         = "trainer"
	RoleParameterServer = "parameter-server"
	RoleMaster          = "master"
)

// AnnotationCleanupRoles lists the roles of a PodGroup to remove once its other pods have finished.
const AnnotationCleanupRoles = "gangline.dev/cleanup-roles"

// FinalizerSnapshot keeps the ended pod of a master without a volume until its final snapshot is stored.
const FinalizerSnapshot = "gangline.dev/master-snapshot"

// TrainingJob runs trainers, parameter servers and a data master as one gang, and cleans up after them.
//
// +kubebuilder:object:root=true
// +kubebuilder:subresource:status
// +kubebuilder:resource:shortName=tj,categories=gangline;all
// +kubebuilder:validation:XValidation:rule="self.metadata.name.matches('^[a-z]([-a-z0-9]{0,48}[a-z0-9])?$')",message="the name becomes part of host names: use up to 50 lower-case letters, digits and hyphens, and begin with a letter"
// +kubebuilder:printcolumn:name="Phase",type=string,JSONPath=`.status.phase`
// +kubebuilder:printcolumn:name="Trainers",type=integer,JSONPath=`.status.trainers.running`,description="Trainers that are running"
// +kubebuilder:printcolumn:name="Progress",type=string,JSONPath=`.status.progress.summary`
// +kubebuilder:printcolumn:name="Reason",type=string,JSONPath=`.status.reason`
// +kubebuilder:printcolumn:name="Age",type=date,JSONPath=`.metadata.creationTimestamp`
// +kubebuilder:printcolumn:name="Message",type=string,JSONPath=`.status.message`,priority=1
type TrainingJob struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	Spec TrainingJobSpec `json:"spec"`
	// +optional
	Status TrainingJobStatus `json:"status,omitzero"`
}

// TrainingJobSpec says what a job runs. Roles, replicas and ports are in every pod's environment,
// and so cannot change.
//
// +kubebuilder:validation:XValidation:rule="has(self.parameterServer) == has(oldSelf.parameterServer) && has(self.master) == has(oldSelf.master)",message="parameterServer and master cannot be added or removed"
type TrainingJobSpec struct {
	Trainer TrainerSpec `json:"trainer"`
	// +optional
	ParameterServer *ParameterServerSpec `json:"parameterServer,omitempty"`
	// Master, even when empty, runs gangline-master to hand out the data.
	// +optional
	Master *MasterSpec `json:"master,omitempty"`
	// BackoffLimit is how many times each trainer is replaced before it has failed for good.
	// +kubebuilder:validation:Minimum=0
	// +kubebuilder:default=3
	// +optional
	BackoffLimit *int32 `json:"backoffLimit,omitempty"`
	// FailurePercent fails the job when this share of the trainers that have started has failed for good.
	// +kubebuilder:validation:Minimum=1
	// +kubebuilder:validation:Maximum=100
	// +kubebuilder:default=50
	// +optional
	FailurePercent int32 `json:"failurePercent,omitempty"`
	// Suspend removes the job's pods until it is false again. Trainers that have finished stay so.
	// +optional
	Suspend bool `json:"suspend,omitempty"`
	// TTLSecondsAfterFinished deletes the job, with its pods, this long after it succeeds or fails.
	// +kubebuilder:validation:Minimum=0
	// +optional
	TTLSecondsAfterFinished *int32 `json:"ttlSecondsAfterFinished,omitempty"`
}

// TrainerSpec describes the pods that the job exists for.
//
// +kubebuilder:validation:XValidation:rule="!has(self.maxReplicas) || self.maxReplicas >= self.minReplicas",message="maxReplicas must be at least minReplicas"
// +kubebuilder:validation:XValidation:rule="self.minReplicas == oldSelf.minReplicas && self.?maxReplicas == oldSelf.?maxReplicas && self.port == oldSelf.port",message="minReplicas, maxReplicas and port cannot change"
type TrainerSpec struct {
	// MinReplicas is how many trainers start together.
	// +kubebuilder:validation:Minimum=1
	// +kubebuilder:validation:Maximum=4096
	MinReplicas int32 `json:"minReplicas"`
	// MaxReplicas above MinReplicas makes the job elastic: it grows into idle GPUs, and gives them back.
	// +kubebuilder:validation:Maximum=4096
	// +optional
	MaxReplicas int32 `json:"maxReplicas,omitempty"`
	// GrowDelaySeconds is how long an elastic job waits, after it lost a pod to preemption, before it grows.
	// +kubebuilder:validation:Minimum=0
	// +kubebuilder:default=60
	// +optional
	GrowDelaySeconds *int32 `json:"growDelaySeconds,omitempty"`
	// Port is where the trainers meet.
	// +kubebuilder:validation:Minimum=1
	// +kubebuilder:validation:Maximum=65535
	// +kubebuilder:default=29500
	// +optional
	Port int32 `json:"port,omitempty"`
	// Template is a pod template. Gangline sets its schedulerName, restartPolicy, hostname and subdomain.
	// +kubebuilder:validation:Schemaless
	// +kubebuilder:validation:Type=object
	// +kubebuilder:pruning:PreserveUnknownFields
	Template corev1.PodTemplateSpec `json:"template"`
}

// ParameterServerSpec describes servers that run for as long as the trainers do.
//
// +kubebuilder:validation:XValidation:rule="self.replicas == oldSelf.replicas && self.port == oldSelf.port",message="replicas and port cannot change"
type ParameterServerSpec struct {
	// +kubebuilder:validation:Minimum=1
	// +kubebuilder:validation:Maximum=1024
	Replicas int32 `json:"replicas"`
	// Port is where each server listens.
	// +kubebuilder:validation:Minimum=1
	// +kubebuilder:validation:Maximum=65535
	// +kubebuilder:default=7164
	// +optional
	Port int32 `json:"port,omitempty"`
	// Template is a pod template. Gangline sets its schedulerName, restartPolicy, hostname and subdomain.
	// +kubebuilder:validation:Schemaless
	// +kubebuilder:validation:Type=object
	// +kubebuilder:pruning:PreserveUnknownFields
	Template corev1.PodTemplateSpec `json:"template"`
}

// MasterSpec describes the master's pod. It has the trainers' priority class and image pull secrets.
//
// +kubebuilder:validation:XValidation:rule="self.port == oldSelf.port",message="port cannot change"
type MasterSpec struct {
	// VolumeClaimName names a PersistentVolumeClaim for the master's state. Without one, a new master
	// goes on from status.masterSnapshot.
	// +optional
	VolumeClaimName string `json:"volumeClaimName,omitempty"`
	// Port is where the master listens.
	// +kubebuilder:validation:Minimum=1024
	// +kubebuilder:validation:Maximum=65535
	// +kubebuilder:default=7400
	// +optional
	Port int32 `json:"port,omitempty"`
	// Resources defaults to requests of 100m CPU and 128Mi of memory.
	// +optional
	Resources *corev1.ResourceRequirements `json:"resources,omitempty"`
	// +optional
	NodeSelector map[string]string `json:"nodeSelector,omitempty"`
	// Tolerations defaults to the trainers'.
	// +optional
	Tolerations []corev1.Toleration `json:"tolerations,omitempty"`
	// SecurityContext sets the master's user and groups, which must be able to write to its claim. Without
	// it they are 65532. An empty one leaves them to the cluster.
	// +optional
	SecurityContext *corev1.PodSecurityContext `json:"securityContext,omitempty"`
}

// TrainingJobPhase sums up a job.
//
// +kubebuilder:validation:Enum=Pending;Running;Succeeded;Failed
type TrainingJobPhase string

// A job goes back to Pending when it is preempted or suspended. The last two phases are final.
const (
	TrainingJobPending   TrainingJobPhase = "Pending"
	TrainingJobRunning   TrainingJobPhase = "Running"
	TrainingJobSucceeded TrainingJobPhase = "Succeeded"
	TrainingJobFailed    TrainingJobPhase = "Failed"
)

// The types of a TrainingJob's conditions.
const (
	// ConditionCreated is false while a part of the job cannot be made.
	ConditionCreated = "Created"
	// ConditionScheduled is true while each pod of the job's minimum has a node.
	ConditionScheduled = "Scheduled"
	ConditionSuspended = "Suspended"
	ConditionComplete  = "Complete"
	ConditionFailed    = "Failed"
)

// TrainingJobStatus is written by Gangline alone. It is also the controller's memory.
type TrainingJobStatus struct {
	// +optional
	Phase TrainingJobPhase `json:"phase,omitempty"`
	// Reason is one word for Message.
	// +optional
	Reason string `json:"reason,omitempty"`
	// Message says why the job is in its phase. For a job that waits, it is the scheduler's reason.
	// +optional
	Message string `json:"message,omitempty"`
	// +listType=map
	// +listMapKey=type
	// +optional
	Conditions []metav1.Condition `json:"conditions,omitempty"`
	// StartTime is when the job first ran.
	// +optional
	StartTime *metav1.Time `json:"startTime,omitempty"`
	// CompletionTime is when it succeeded or failed.
	// +optional
	CompletionTime *metav1.Time `json:"completionTime,omitempty"`
	// LastDisruptionTime is when a pod was last preempted or evicted.
	// +optional
	LastDisruptionTime *metav1.Time `json:"lastDisruptionTime,omitempty"`
	// +optional
	Trainers TrainerCounts `json:"trainers"`
	// SucceededTrainers lists the indexes of the trainers that ended well.
	// +optional
	SucceededTrainers []int32 `json:"succeededTrainers,omitempty"`
	// Failures has an entry for each trainer that has ever failed.
	// +optional
	Failures []TrainerFailure `json:"failures,omitempty"`
	// Progress is the master's latest word.
	// +optional
	Progress *TrainingProgress `json:"progress,omitempty"`
	// MasterSnapshot has the epoch and the finished tasks of a master without a volume, for its successor.
	// +optional
	MasterSnapshot string `json:"masterSnapshot,omitempty"`
	// TokenSecret names the Secret with the master's token, once the job has had all its parts.
	// +optional
	TokenSecret string `json:"tokenSecret,omitempty"`
}

// TrainerCounts counts a job's trainers.
type TrainerCounts struct {
	// Pending trainers have a pod that is not running yet.
	Pending   int32 `json:"pending"`
	Running   int32 `json:"running"`
	Succeeded int32 `json:"succeeded"`
	// Failed trainers have failed for good.
	Failed int32 `json:"failed"`
}

// TrainerFailure counts one trainer's failures, and describes the last.
type TrainerFailure struct {
	Index int32 `json:"index"`
	Count int32 `json:"count"`
	// Final is true if the trainer has failed for good.
	// +optional
	Final   bool        `json:"final,omitempty"`
	PodUID  types.UID   `json:"podUID"`
	Time    metav1.Time `json:"time"`
	Message string      `json:"message"`
}

// TrainingProgress is how far the trainers are through their data.
type TrainingProgress struct {
	// Summary is for kubectl get.
	Summary string `json:"summary"`
	// Epoch counts from 1.
	Epoch  int32 `json:"epoch"`
	Epochs int32 `json:"epochs"`
	// TasksPerEpoch times Epochs is what Finished and SetAside add up to in the end.
	TasksPerEpoch int32 `json:"tasksPerEpoch"`
	Finished      int64 `json:"finished"`
	// SetAside counts the tasks that failed too often.
	SetAside int64 `json:"setAside"`
	// LastSetAside describes the latest of them.
	// +optional
	LastSetAside string `json:"lastSetAside,omitempty"`
}

// TrainingJobList is a list of TrainingJobs.
//
// +kubebuilder:object:root=true
type TrainingJobList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`

	Items []TrainingJob `json:"items"`
}
