package workload

import (
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
)

// JobWaitsToEnd reports whether a terminating pod's Job has nothing left to do but wait for it. A Job
// replaces such a pod, but gets the condition Complete or Failed only once it has gone, and so does a
// JobSet above it. A JobSet that restarts waits likewise for the Jobs that it has deleted.
//
// It is false for a Job that promises at most one copy of each pod.
func JobWaitsToEnd(pod *corev1.Pod, objects Objects) bool {
	parent := ownerOf(pod)
	if !parent.is(batchAPI, "Job") {
		return false
	}
	job, err := parent.get(objects)
	if err != nil || outwaitsItsPods(job) {
		return false
	}
	return ending(job) != NotEnded || job.GetDeletionTimestamp() != nil
}

// outwaitsItsPods reports whether a Job replaces a deleted pod only when that has ended.
func outwaitsItsPods(job *unstructured.Unstructured) bool {
	return field[string](job.Object, "spec", "podReplacementPolicy") == string(batchv1.Failed)
}
