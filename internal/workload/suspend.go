package workload

import (
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"gangline.dev/gangline/pkg/apis/v1alpha1"
)

// SuspendedLabel is on a workload, or on Kueue's Workload for it, while Gangline has it suspended.
const SuspendedLabel = "gangline.dev/suspended"

const (
	kueueGroup      = "kueue.x-k8s.io"
	kueueQueueLabel = kueueGroup + "/queue-name"
	kueueJobLabel   = kueueGroup + "/job-uid"
)

// Switch is the field that suspends the objects of one kind.
type Switch struct {
	APIVersion, Kind, Resource string
	Path                       []string
	// Suspends is the value that does so.
	Suspends bool
}

var (
	inSpec      = []string{"spec", "suspend"}
	inRunPolicy = []string{"spec", "runPolicy", "suspend"}
	// KueueSwitches are those of Kueue's Workload, newest first. Kueue would undo a suspension of a
	// job that it has admitted. It suspends the job itself while the job's Workload is not active.
	KueueSwitches = []Switch{
		{kueueGroup + "/v1beta2", "Workload", "workloads", []string{"spec", "active"}, false},
		{kueueGroup + "/v1beta1", "Workload", "workloads", []string{"spec", "active"}, false},
	}
	// Switches are those of the workloads that users submit.
	Switches = []Switch{
		{batchAPI, "Job", "jobs", inSpec, true},
		{jobSetAPI, "JobSet", "jobsets", inSpec, true},
		{trainJobAPI, "TrainJob", "trainjobs", inSpec, true},
		{trainingOperatorAPI, "PyTorchJob", "pytorchjobs", inRunPolicy, true},
		{trainingOperatorAPI, "PaddleJob", "paddlejobs", inRunPolicy, true},
		{trainingOperatorAPI, "TFJob", "tfjobs", inRunPolicy, true},
		{trainingOperatorAPI, "JAXJob", "jaxjobs", inRunPolicy, true},
		{trainingOperatorAPI, "XGBoostJob", "xgboostjobs", inRunPolicy, true},
		{trainingOperatorAPI, "MPIJob", "mpijobs", inRunPolicy, true},
		{kubeflowGroup + "/v2beta1", "MPIJob", "mpijobs", inRunPolicy, true},
		{rayAPI, "RayJob", "rayjobs", inSpec, true},
		{rayAPI, "RayCluster", "rayclusters", inSpec, true},
		{v1alpha1.GroupVersion.String(), "TrainingJob", "trainingjobs", inSpec, true},
	}
)

// SwitchOf returns the switch of a workload's kind, if it has one.
func SwitchOf(workload corev1.ObjectReference) (Switch, bool) {
	for _, s := range Switches {
		if s.APIVersion == workload.APIVersion && s.Kind == workload.Kind {
			return s, true
		}
	}
	return Switch{}, false
}

// GroupVersionResource is where the API server has the kind.
func (s Switch) GroupVersionResource() schema.GroupVersionResource {
	return schema.FromAPIVersionAndKind(s.APIVersion, s.Kind).GroupVersion().WithResource(s.Resource)
}

// IsSet reports whether an object of the kind is suspended.
func (s Switch) IsSet(object map[string]any) bool {
	return field[any](object, s.Path...) == any(s.Suspends)
}

// Needs returns the path of one more field that must be true while an object is suspended, or nil.
// KubeRay suspends only a RayJob whose cluster ends with it.
func (s Switch) Needs(object *unstructured.Unstructured) []string {
	if s.Kind == "RayJob" && !field[bool](object.Object, "spec", rayShutdown) {
		return []string{"spec", rayShutdown}
	}
	return nil
}

// Controls returns the workload that an object of the kind suspends: itself, or under Kueue its owner.
func (s Switch) Controls(object *unstructured.Unstructured) corev1.ObjectReference {
	if object.GroupVersionKind().Group == kueueGroup {
		return ownerOf(object).reference()
	}
	return reference(object)
}

// KueueWorkloadsOf returns a label selector for the Workloads that Kueue may keep for a job. It
// returns "" if the job is not submitted to Kueue.
func KueueWorkloadsOf(job *unstructured.Unstructured) string {
	if job.GetLabels()[kueueQueueLabel] == "" {
		return ""
	}
	return kueueJobLabel + "=" + string(job.GetUID())
}

// Over reports whether a workload, or Kueue's Workload for it, has ended or is being deleted.
func Over(object *unstructured.Unstructured) bool {
	for _, c := range items(object.Object, "status", "conditions") {
		if c["type"] == "Finished" && c["status"] == string(corev1.ConditionTrue) {
			return true
		}
	}
	return object.GetDeletionTimestamp() != nil || ending(object) != NotEnded
}
