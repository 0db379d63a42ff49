package explain

import (
	"fmt"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"gangline.dev/gangline/internal/request"
	"gangline.dev/gangline/pkg/apis/v1alpha1"
	"gangline.dev/gangline/pkg/quota"
)

// The reasons of the warnings that come before a stop, in events and in records.
const (
	ReasonTimeLimitNear = "TimeLimitNear"
	ReasonIdleGPUs      = "IdleGPUs"
)

// Length writes a length of time as an admin would: "48h", "1h30m".
func Length(d time.Duration) string {
	return strings.NewReplacer("h0m0s", "h", "m0s", "m").Replace(d.String())
}

// minute rounds a time down, since it is a deadline.
func minute(t time.Time) string { return t.UTC().Format("Jan 2 15:04 UTC") }

func limitOf(field string, limit quota.TimeLimit) string {
	return fmt.Sprintf("the %s of %s in UserQuota %s", field, Length(limit.Length), limit.Quota)
}

// Expires tells a running gang when it will be ended.
func Expires(name string, limit quota.TimeLimit, at time.Time) string {
	return sentences("Gang", name, "will be ended for good on", minute(at)+", under", limitOf("maxRuntime", limit)+".", "Save its work before then.")
}

// TimedOut tells a gang why it is ended.
func TimedOut(name string, limit quota.TimeLimit) string {
	return sentences("Timed out: gang", name, "has reached", limitOf("maxRuntime", limit)+".", "It does not start again by itself.")
}

// AfterTimeOut says why the new pods of a gang that has timed out wait. Pod is the one to mark in order to end
// that, or nil while the old ones are still ending.
func AfterTimeOut(name string, pod *corev1.Pod) string {
	why := sentences("Timed out: the pods of gang", name, "replace some that were ended at their owner's maxRuntime, so they do not start.")
	if pod == nil {
		return why
	}
	return sentences(why, "To run it again:", runAgain(pod))
}

// AfterIdle adds to the reason of a waiting gang that it was evicted for idle GPUs. Pod is as for AfterTimeOut.
func AfterIdle(reason string, pod *corev1.Pod) string {
	if pod == nil {
		return reason
	}
	return sentences(reason, "Its earlier pods were evicted for idle GPUs, so it takes only GPUs that are free. To lift that:", runAgain(pod))
}

// runAgain does not advise deleting the pod, which a Job would count as a failure.
func runAgain(pod *corev1.Pod) string {
	return fmt.Sprintf("kubectl annotate pod %s --namespace %s %s=%s", pod.Name, pod.Namespace, v1alpha1.AnnotationRunAgain, request.RunAgainValue(pod))
}

// IdleGPUs warns a pod that it may be evicted from some time on. WithOthers is true if it goes only with its gang.
func IdleGPUs(pod string, limit quota.TimeLimit, since, from time.Time, withOthers bool) string {
	condition := "if they are still idle"
	if withOthers {
		condition = "if all GPUs of its gang are idle"
	}
	return sentences("The GPUs of pod", pod, "have been idle since", minute(since)+", which is longer than", limitOf("reclaimIdleAfter", limit)+".",
		"From", minute(from), "it may be evicted for a gang that waits,", condition+".")
}

// RuntimeRefused says at submit that a job states more time than its owner may have.
func RuntimeRefused(subject string, stated time.Duration, limit quota.TimeLimit) string {
	return sentences(subject, "has a", v1alpha1.AnnotationMaxRuntime, "of", Length(stated)+", but it would be ended at", limitOf("maxRuntime", limit)+".",
		"State no more than that, and go on from a checkpoint in another job.")
}

// DeadlineTooLate says at submit that a job's own deadline will not be reached.
func DeadlineTooLate(deadline time.Duration, limit quota.TimeLimit) string {
	return sentences("Its activeDeadlineSeconds allow", Length(deadline)+", but it is ended at", limitOf("maxRuntime", limit)+".")
}

// UnreadableLimit says that a field of a stored quota has no effect.
func UnreadableLimit(name, field, value string) string {
	return fmt.Sprintf("The %s of UserQuota %s is %.32q, which is no length of time such as 168h, so it limits nothing", field, name, value)
}
