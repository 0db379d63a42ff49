package workload

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
)

// Conditions is what a workload that is still to be submitted says of its start, outside its pod templates.
type Conditions struct {
	// SuspendedBy names the field that keeps the workload from making pods, if one does.
	SuspendedBy string
	// UnderKueue is true if Kueue decides when it makes them. Kueue also ends a suspension.
	UnderKueue bool
	// Exclusive is true if its operator gives the pods affinities that their templates lack.
	Exclusive bool
	// Runtime is the longest that it may be active, or 0.
	Runtime time.Duration
}

// ConditionsOf takes an object of any kind.
func ConditionsOf(o *unstructured.Unstructured) Conditions {
	c := Conditions{UnderKueue: o.GetLabels()[kueueQueueLabel] != ""}
	for _, path := range [][]string{inSpec, inRunPolicy, {"spec", "jobTemplate", "spec", "suspend"}, {"spec", "paused"}} {
		if field[bool](o.Object, path...) && !c.UnderKueue {
			c.SuspendedBy = strings.Join(path, ".")
		}
	}
	c.Exclusive = field[any](o.Object, "metadata", "annotations", lwsExclusive) != nil ||
		slices.ContainsFunc(replicatedJobs(o.Object), func(e replicatedJob) bool { return e.exclusive != "" })
	spec := field[fields](o.Object, "spec")
	const deadline = "activeDeadlineSeconds"
	c.Runtime = duration(int64(cmp.Or(number(spec, 0, deadline), number(spec, 0, "runPolicy", deadline), number(spec, 0, "jobTemplate", "spec", deadline))))
	return c
}
