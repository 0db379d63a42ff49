package explain

import (
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"gangline.dev/gangline/pkg/quota"
)

func TestTimeLimits(t *testing.T) {
	limit := quota.TimeLimit{Length: 90 * time.Minute, Quota: "lab"}
	check(t, []message{
		{Expires("ml/a", limit, noon), "Gang ml/a will be ended for good on Mar 1 12:00 UTC, under the maxRuntime of 1h30m in UserQuota lab. Save its work before then."},
		{AfterTimeOut("ml/a", &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: "ml", Name: "a-0", UID: "3f2a1b9c-0000"}}), "Timed out: the pods of gang ml/a replace some that were ended at their owner's maxRuntime, so they do not start. " +
			"To run it again: kubectl annotate pod a-0 --namespace ml gangline.dev/run-again=3f2a1b9c"},
		{IdleGPUs("a-0", limit, noon, noon.Add(2*time.Hour), true), "The GPUs of pod a-0 have been idle since Mar 1 12:00 UTC, which is longer than the reclaimIdleAfter " +
			"of 1h30m in UserQuota lab. From Mar 1 14:00 UTC it may be evicted for a gang that waits, if all GPUs of its gang are idle."},
	})
}
