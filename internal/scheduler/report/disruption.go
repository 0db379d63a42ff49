package report

import (
	corev1 "k8s.io/api/core/v1"

	"gangline.dev/gangline/internal/accounting"
)

// The reasons of the DisruptionTarget condition on the pods that Gangline stops.
const (
	Preempted    = corev1.PodReasonPreemptionByScheduler
	Released     = accounting.ReasonReleased
	Recovered    = accounting.ReasonRecovered
	GaveWay      = "GaveWayByScheduler"
	Booked       = accounting.ReasonBooked
	TimedOut     = "TimedOutByScheduler"
	Reclaimed    = "ReclaimedByScheduler"
	Moved        = "MovedByScheduler"
	GuestStopped = "GuestStoppedByScheduler"
)

// EvictionEvents has the reason of the event that goes with each reason of the condition.
var EvictionEvents = map[string]string{
	Preempted:    "Preempted",
	Released:     "Released",
	Recovered:    "HardwareFailed",
	GaveWay:      "GaveWay",
	Booked:       "Booked",
	TimedOut:     "TimedOut",
	Reclaimed:    "Reclaimed",
	Moved:        "Moved",
	GuestStopped: "GuestStopped",
}

// EvictionOf returns the condition with which this or an earlier leader marked a victim, or nil.
func EvictionOf(pod *corev1.Pod) *corev1.PodCondition {
	if c := Condition(pod, corev1.DisruptionTarget); c != nil && c.Status == corev1.ConditionTrue && EvictionEvents[c.Reason] != "" {
		return c
	}
	return nil
}
