package explain

import (
	"testing"
	"time"

	"gangline.dev/gangline/pkg/apis/v1alpha1"
	"gangline.dev/gangline/pkg/gang"
	"gangline.dev/gangline/pkg/quota"
)

func TestEvictions(t *testing.T) {
	by := &gang.Gang{Name: "a/urgent", UID: "3f2a1b9c-0000", Priority: 900, Groups: []gang.Group{{Waiting: []*gang.Member{{Owner: quota.User{Name: "ann"}}}}}}
	const preempted = "Preempted for gang a/urgent of ann: "
	check(t, []message{
		{Preempted("a/old", gang.LowerPriority, by), preempted + "its priority is 900, which is higher than that of gang a/old."},
		{Preempted("a/old", gang.Extra, by), preempted + "this pod is above the minimum of gang a/old, whose other pods keep running."},
		{Preempted("a/old", gang.Overrun, by), preempted + "gang a/old has run longer than its gangline.dev/max-runtime."},
		{Preempted("a/old", gang.Borrowed, by), preempted + "ann is within their guaranteed GPUs or their team's, and gang a/old ran on borrowed ones."},
		{
			Preempted("ab/old", gang.Borrowed, by),
			"Preempted for a gang of another namespace (3f2a1b9c): its owner is within their guaranteed GPUs or their team's, and gang ab/old ran on borrowed ones.",
		},
		{Victim("a/old", "77aa00ff-0000", by), "a/old"},
		{Victim("b/old", "77aa00ff-0000", by), "a gang of another namespace (77aa00ff)"},
		{PreemptedPod("a", by), "Preempted for gang a/urgent: its priority is 900, which is higher than that of this pod."},
		{PreemptedPod("b", by), "Preempted for a gang of another namespace (3f2a1b9c): its priority is 900, which is higher than that of this pod."},
		{ForeignPod("a", "web", by), "pod a/web"},
		{ForeignPod("b", "web", by), "pods of another scheduler"},
		{PlacesTaken("b/old", 1), "A gang of higher priority, or within its owner's guarantee, has taken 1 place that was kept for gang b/old."},
		{Preempting("a/urgent", 3, []string{"a/old", "a/older"}), "Evicted 3 pods to make room for gang a/urgent: a/old, a/older."},
		{
			Released("b/old", 3, 4, 5*time.Minute),
			"Released: gang b/old has had places for only 3 of the 4 pods that it needs for 5m0s, so it gives them up and queues again as a whole.",
		},
	})
}

func TestFaults(t *testing.T) {
	fault := func(reason string) v1alpha1.GPUFault {
		return v1alpha1.GPUFault{Index: 2, Reason: reason, Message: "details"}
	}
	check(t, []message{
		{Avoided(3, noon, noon.Add(-10*time.Minute), "no GPU"), "Avoided until Mar 1 12:00 UTC (within 10 minutes) because its kubelet rejected pods 3 times in a row; the last time: no GPU."},
		{GPUFault("n1", fault("XID"), false), "GPU 2 of n1 has failed (XID): details."},
		{GPUFault("n1", fault("Links"), true), "GPU 2 of n1 has lost NVLinks (Links): details. The pod's collectives may be slower than its placement says."},
		{GPUFault("n1", fault(v1alpha1.ReasonDriverUpgrade), false), "GPU 2 of n1 takes no new pods (DriverUpgrade): details."},
	})
}
