package workload

import (
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
)

// HoldsUpItsJob reports whether a terminating pod keeps its Job from going on or from ending. A Job
// replaces such a pod, but gets the condition Complete or Failed only once it has gone, and so does a
// JobSet above it. A JobSet that restarts waits likewise for the Jobs that it has deleted. And a
// ResourceQuota counts the pod for up to five minutes past its grace period, against its replacement.
//
// It is false for a Job that promises at most one copy of each pod.
func HoldsUpItsJob(pod *corev1.Pod, objects Objects) bool {
	parent := ownerOf(pod)
	if !parent.is(batchAPI, "Job") {
		return false
	}
	job, err := parent.get(objects)
	if err != nil || outwaitsItsPods(job) {
		return false
	}
	return ending(job) != NotEnded || job.GetDeletionTimestamp() != nil || hasResourceQuota(objects, pod.Namespace)
}

func hasResourceQuota(objects Objects, namespace string) bool {
	lister, ok := objects.(Lister)
	if !ok {
		return false
	}
	// The caller asks again, so quotas that are still loading count as none.
	quotas, _ := lister.List(Ref{APIVersion: "v1", Kind: "ResourceQuota", Namespace: namespace})
	return len(quotas) > 0
}

// outwaitsItsPods reports whether a Job replaces a deleted pod only when that has ended.
func outwaitsItsPods(job *unstructured.Unstructured) bool {
	return field[string](job.Object, "spec", "podReplacementPolicy") == string(batchv1.Failed)
}
