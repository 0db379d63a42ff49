package explain

import (
	"time"

	"k8s.io/apimachinery/pkg/util/duration"

	"gangline.dev/gangline/pkg/apis/v1alpha1"
	"gangline.dev/gangline/pkg/gang/estimate"
)

// NoEstimates is for a cluster in which nothing is known to end.
const NoEstimates = "Its start is not estimated, since no running job has a " + v1alpha1.AnnotationMaxRuntime + "."

// Starts gives a gang's estimate in a few words, or is empty if it has none.
func Starts(e *v1alpha1.StartEstimate, now time.Time) string {
	switch {
	case e == nil:
		return ""
	case e.Start == nil:
		return "unknown"
	case e.Bound == string(estimate.Earliest):
		return "after " + clockTime(e.Start.Time, now)
	case !e.Start.After(now):
		return "any moment"
	case e.Bound == string(estimate.Latest):
		return "by " + When(e.Start.Time, now)
	case e.Cause != "":
		return "perhaps " + When(e.Start.Time, now)
	}
	return When(e.Start.Time, now)
}

// Estimate gives a gang's estimate in sentences, or is empty if it has none.
func Estimate(e *v1alpha1.StartEstimate, now time.Time) string {
	if e == nil {
		return ""
	}
	var text string
	switch doubt := doubtAbout(estimate.Cause(e.Cause)); {
	case e.Start == nil:
		text = "When it will start is not known: " + doubt + "."
	case e.Bound == string(estimate.Earliest):
		text = "It should not start before " + clockTime(e.Start.Time, now) + ". How much later is not known: " + doubt + "."
	case !e.Start.After(now):
		text = "It should start at any moment."
	case e.Bound == string(estimate.Latest):
		text = "It should start by " + When(e.Start.Time, now) + " at the latest. It may be sooner: " + doubt + "."
	case e.Cause == string(estimate.Overtaken):
		text = "It may start only at " + When(e.Start.Time, now) + ": " + doubt + "."
	case e.Cause != "":
		text = "It may start at " + When(e.Start.Time, now) + ", or sooner or later: " + doubt + "."
	default:
		text = "It should start at " + When(e.Start.Time, now) + ", if jobs run for as long as they have said and no new one goes first."
	}
	if e.AsOf != nil {
		text += " That was worked out " + EstimateAge(e.AsOf.Time, now)
	}
	return text
}

// EstimateAge ends a sentence on estimates that are no longer current.
func EstimateAge(asOf, now time.Time) string {
	return duration.HumanDuration(max(0, now.Sub(asOf))) + " ago, and the cluster has changed since."
}

func doubtAbout(cause estimate.Cause) string {
	switch cause {
	case estimate.NoRunTime:
		return "some job on the nodes or the quota that it could use has no " + v1alpha1.AnnotationMaxRuntime + ", or has outrun it"
	case estimate.OwnRules:
		return "that depends on pod affinity, host ports, volumes or claims, which estimates leave out"
	case estimate.GPUHours:
		return "its owner's GPU-hours may be spent by then"
	case estimate.OthersUnknown:
		return "the start of a job that goes before it is not known"
	case estimate.Overtaken:
		return "its reservation is not expected to hold, since other work has a better right to those GPUs"
	case estimate.LongLine:
		return "the line is too long to be followed exactly so far"
	case estimate.NoRoom:
		return "it gets no room even when all jobs have reached their stated ends"
	}
	return string(cause)
}
