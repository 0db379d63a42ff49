package forecast

import (
	"fmt"
	"maps"
	"math"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"gangline.dev/gangline/internal/accounting"
	"gangline.dev/gangline/internal/request"
	"gangline.dev/gangline/internal/workload"
	"gangline.dev/gangline/pkg/quota"
)

// priorityOf returns the lowest priority of a draft's pods with GPUs, or of all if none has any.
func (f *Forecast) priorityOf(d *workload.Draft, classes quota.Classes) (priority int32, known bool) {
	batches := slices.DeleteFunc(slices.Clone(d.Batches), func(b workload.Batch) bool { return !request.UsesGPUs(&b.Pod.Spec) })
	if len(batches) == 0 {
		batches = d.Batches
	}
	byDefault := accounting.DefaultPriority(slices.Collect(maps.Values(f.sight.Classes)))
	priority = math.MaxInt32
	for _, b := range batches {
		class, value := b.Pod.Spec.PriorityClassName, byDefault
		if class != "" {
			value, known = f.valueOf(class)
			if !known {
				return 0, false
			}
		}
		priority = min(priority, accounting.Priority(classes, class, value, func() int32 { return byDefault }))
	}
	return priority, true
}

// readClasses notes whether a job's priority classes exist, and whether they let it preempt.
func (f *Forecast) readClasses(j *Job, d *workload.Draft) {
	never := func(policy *corev1.PreemptionPolicy) bool { return policy != nil && *policy == corev1.PreemptNever }
	for _, b := range d.Batches {
		name := b.Pod.Spec.PriorityClassName
		if c := f.sight.Classes[name]; never(b.Pod.Spec.PreemptionPolicy) || c != nil && never(c.PreemptionPolicy) {
			j.gang.NeverPreempts = true
		}
		switch {
		case name == "" || b.Pod.UID != "" || f.sight.Classes[name] != nil:
		case f.sight.Classes != nil:
			j.missingClass = name
		default:
			if _, named := f.valueOf(name); !named {
				j.doubts.add(doubtClass(name))
			}
		}
	}
}

// CheckClasses fails if the job's pods name a priority class that is known not to exist.
func (j *Job) CheckClasses() error {
	if j.missingClass == "" {
		return nil
	}
	return fmt.Errorf("there is no PriorityClass %.253q, so the API server refuses its pods. See kubectl get priorityclasses", j.missingClass)
}

// valueOf reads a priority class, or else a pod that names it.
func (f *Forecast) valueOf(class string) (value int32, known bool) {
	if c := f.sight.Classes[class]; c != nil {
		return c.Value, true
	}
	for _, pod := range f.snapshot.Names.Pods {
		if pod.Spec.PriorityClassName == class && pod.Spec.Priority != nil {
			return *pod.Spec.Priority, true
		}
	}
	return 0, false
}
