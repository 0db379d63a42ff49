package stop

import (
	"testing"

	"gangline.dev/gangline/internal/scheduler/report"
	"gangline.dev/gangline/internal/workload"
)

func TestWorkloadThatHasTimedOutIsNotResumed(t *testing.T) {
	timeOut := func(c *cluster, j job) { c.begin(Request{Victims: j.Message, Reason: report.TimedOut, Whole: true}) }
	wantDeadline := func(c *cluster, seconds float64) {
		c.t.Helper()
		object, _ := c.Get(workload.Ref{APIVersion: "batch/v1", Kind: "Job", Namespace: namespace, Name: "x"})
		if got := workload.ConditionsOf(object).Runtime.Seconds(); got != seconds {
			c.t.Errorf("the Job's deadline is %v s, want %v", got, seconds)
		}
	}
	inCluster(t, "a Job is failed", func(_ *testing.T, c *cluster) {
		j := c.addJob("Job", nil, "sound", "sound")
		timeOut(c, j)
		c.want(j, "active rr")
		wantDeadline(c, 1)
	})
	inCluster(t, "but keeps a deadline of its own", func(_ *testing.T, c *cluster) {
		j := c.addJob("Job", map[string]any{"activeDeadlineSeconds": int64(999)}, "sound")
		timeOut(c, j)
		c.remove("x-0")
		c.want(j, "suspended by its user -")
		wantDeadline(c, 999)
	})
	inCluster(t, "another kind stays suspended", func(_ *testing.T, c *cluster) {
		j := c.addJob("PyTorchJob", nil, "sound", "sound")
		timeOut(c, j)
		c.remove("x-0", "x-1")
		c.want(j, "suspended by its user --")
	})
	inCluster(t, "one pod of a sweep goes alone", func(_ *testing.T, c *cluster) {
		j := c.addJob("Job", nil, "sound", "")
		c.begin(Request{Victims: report.Message{Pods: j.Pods[:1]}, Reason: report.TimedOut})
		c.want(j, "active tr")
		wantDeadline(c, 0)
	})
	inCluster(t, "and the last takes its Job along", func(_ *testing.T, c *cluster) {
		c.begin(Request{Victims: c.addJob("Job", nil, "sound").Message, Reason: report.TimedOut})
		wantDeadline(c, 1)
	})
}
