package workload

import (
	"fmt"
	"strings"
	"time"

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

// State is what a workload's own status says of it.
type State struct {
	Ending    Ending
	Suspended bool
	// Why and At are from the condition with which it ended, if it has one.
	Why string
	At  time.Time
}

// Outcome says whether and how the workload in a Spec's Object has ended. Its pods may still be going.
// An empty reference has not ended.
func Outcome(objects Objects, workload corev1.ObjectReference) (State, error) {
	if workload.Name == "" {
		return State{}, nil
	}
	object, err := objects.Get(refOf(workload))
	switch {
	case err != nil:
		return State{}, err
	case object == nil || object.GetUID() != workload.UID:
		return State{Ending: Deleted}, nil
	}
	state := State{Ending: ending(object), Suspended: Suspended(object)}
	for _, c := range items(field[fields](object.Object, "status"), "conditions") {
		if state.Ending != NotEnded && endingOf(c) == state.Ending {
			state.Why = strings.Trim(field[string](c, "reason")+": "+field[string](c, "message"), ": ")
			state.At, _ = time.Parse(time.RFC3339, field[string](c, "lastTransitionTime"))
		}
	}
	return state, nil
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
		if e := endingOf(c); e != NotEnded && end != Succeeded {
			end = e
		}
	}
	return end
}

func endingOf(condition fields) Ending {
	if condition["status"] != string(corev1.ConditionTrue) {
		return NotEnded
	}
	return endings[field[string](condition, "type")]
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
