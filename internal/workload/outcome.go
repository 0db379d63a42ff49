package workload

import (
	"fmt"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
)

// Ending is how a workload has ended.
type Ending int

// A suspended workload has not ended, and nor has one of a kind that never does, such as a PodGroup.
const (
	NotEnded Ending = iota
	Succeeded
	Failed
	Deleted
)

// Outcome says how the workload in a Spec's Object has ended, by its own status. Its pods may still
// be going. An empty reference has not ended.
func Outcome(objects Objects, workload corev1.ObjectReference) (Ending, error) {
	if workload.Name == "" {
		return NotEnded, nil
	}
	object, err := objects.Get(refOf(workload))
	switch {
	case err != nil:
		return NotEnded, err
	case object == nil || object.GetUID() != workload.UID:
		return Deleted, nil
	}
	return ending(object), nil
}

// endings has the types of the conditions with which workloads end, and the like states of a JobSet or a RayJob.
var endings = map[string]Ending{
	"Complete": Succeeded, "Completed": Succeeded, "Succeeded": Succeeded, "SuccessCriteriaMet": Succeeded,
	"Failed": Failed, "FailureTarget": Failed, "ValidationFailed": Failed,
}

func ending(o *unstructured.Unstructured) Ending {
	status, kind := field[fields](o.Object, "status"), o.GroupVersionKind().GroupKind()
	if kind.Kind == "RayJob" {
		end := endings[field[string](status, "jobDeploymentStatus")]
		if end == Succeeded && status["jobStatus"] != "SUCCEEDED" {
			return Failed
		}
		return end
	}
	// An MPIJob has the condition Failed after an eviction, and goes on.
	if kind.Group == kubeflowGroup && status["completionTime"] == nil {
		return NotEnded
	}
	end := endings[field[string](status, "terminalState")]
	for _, c := range items(status, "conditions") {
		if e := endings[field[string](c, "type")]; e != NotEnded && end != Succeeded && c["status"] == string(corev1.ConditionTrue) {
			end = e
		}
	}
	return end
}

// halted says why a workload's pods must not start, if they must not. Its operator is about to
// delete them, and until then they would take GPUs for nothing.
func halted(o *unstructured.Unstructured) error {
	switch {
	case o.GetDeletionTimestamp() != nil:
		return fmt.Errorf("its %s %s is being deleted", o.GetKind(), o.GetName())
	// A RayJob's cluster may be kept after the job has ended.
	case ending(o) != NotEnded && o.GetKind() != "RayJob":
		return fmt.Errorf("its %s %s has ended", o.GetKind(), o.GetName())
	case Suspended(o):
		return fmt.Errorf("its %s %s is suspended", o.GetKind(), o.GetName())
	}
	return nil
}

// Suspended reports whether a workload has been told to have no pods for now.
func Suspended(o *unstructured.Unstructured) bool {
	return field[bool](o.Object, "spec", "suspend") || field[bool](o.Object, "spec", "runPolicy", "suspend")
}
