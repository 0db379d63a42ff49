package admit

import (
	"encoding/json"
	"strings"

	"gomodules.xyz/jsonpatch/v2"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
)

// ignoreDisruptions keeps evictions from using up a new Job's backoffLimit, where the Job can take a
// podFailurePolicy and has none.
func (h *handler) ignoreDisruptions(s *submission, raw []byte) []jsonpatch.Operation {
	if !h.failurePolicy || s.old != nil || s.kind.Group != batchv1.GroupName || s.kind.Kind != "Job" {
		return nil
	}
	var job batchv1.Job
	if err := json.Unmarshal(raw, &job); err != nil {
		return nil
	}
	pod := &job.Spec.Template.Spec
	if job.Spec.PodFailurePolicy != nil || pod.RestartPolicy != corev1.RestartPolicyNever || !h.reachesScheduler(pod) {
		return nil
	}
	// A failure policy needs the replacement policy Failed. The other value has been filled in as a
	// default by now, and only kubectl's record tells whether the user asked for it.
	if strings.Contains(job.Annotations[corev1.LastAppliedConfigAnnotation], `"podReplacementPolicy":"`+string(batchv1.TerminatingOrFailed)) {
		return nil
	}
	return []jsonpatch.Operation{
		jsonpatch.NewOperation("add", "/spec/podReplacementPolicy", batchv1.Failed),
		jsonpatch.NewOperation("add", "/spec/podFailurePolicy", batchv1.PodFailurePolicy{Rules: []batchv1.PodFailurePolicyRule{{
			Action:          batchv1.PodFailurePolicyActionIgnore,
			OnPodConditions: []batchv1.PodFailurePolicyOnPodConditionsPattern{{Type: corev1.DisruptionTarget, Status: corev1.ConditionTrue}},
		}}}),
	}
}
