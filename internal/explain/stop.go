package explain

import "fmt"

// StoppedWhole is added to the reason for which some of a gang's pods were to be stopped.
func StoppedWhole(why, kind string) string {
	return sentences(why, fmt.Sprintf("This %s would fail if it lost only some pods, so all of them are stopped, and it queues again.", kind))
}

// NotSuspended tells a workload why its pods are deleted instead.
func NotSuspended(cause string) string {
	return sentences("Gangline deletes the pods itself, which their operator may count as a failure:", period(clip(cause, maxDetail)))
}

// NotResumed tells a workload why it is still suspended.
func NotResumed(cause string) string {
	return sentences("Gangline suspended this workload to stop its pods, and keeps trying to resume it:", period(clip(cause, maxDetail)))
}

// StuckPod tells a workload which deleted pod keeps it from starting again, and how to clear that.
func StuckPod(namespace, pod, node string, unreachable bool) string {
	why := "is still there long after its grace period on node " + node + "."
	if unreachable {
		why = "cannot end, because node " + node + " is unreachable."
	}
	return sentences("Pod", pod, why, "The workload allows only one copy of it, so it cannot start again until the pod has gone.",
		"Once you are sure that the pod no longer runs, remove it: kubectl delete pod", pod, "--namespace", namespace, "--force")
}
