package admit

import (
	"errors"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"gangline.dev/gangline/internal/explain"
	"gangline.dev/gangline/internal/request"
	"gangline.dev/gangline/internal/workload"
	"gangline.dev/gangline/pkg/quota"
)

// checkRuntime refuses a job that says it needs more than its owner's maxRuntime, since it would be ended
// before it is done. A later activeDeadlineSeconds may be only a safeguard, and gets a warning.
func (h *handler) checkRuntime(s *submission, limits quota.TimeLimits) (warnings []string, err error) {
	held := func(spec *corev1.PodSpec) bool {
		return h.bypass.reachesScheduler(spec) || h.bypass == bypassEnforce && s.usesGPUs(spec) && !forThirdScheduler(spec)
	}
	if limits.MaxRuntime.Length == 0 || !s.anyTemplate(held) {
		return nil, nil
	}
	stated := s.object.statedRuntime()
	if limits.Ends(stated) {
		refusal := explain.RuntimeRefused(s.subject(), stated, limits.MaxRuntime)
		if s.old == nil || s.old.statedRuntime() < stated {
			return nil, errors.New(refusal)
		}
		// A job from before the limit may still be edited.
		return []string{refusal}, nil
	}
	if deadline := s.object.deadline(); stated == 0 && limits.Ends(deadline) {
		return []string{explain.DeadlineTooLate(deadline, limits.MaxRuntime)}, nil
	}
	return nil, nil
}

// statedRuntime returns the longest max-runtime of the object's templates, or 0.
func (o *object) statedRuntime() (longest time.Duration) {
	for i := range o.templates {
		// A wrong annotation is refused elsewhere.
		options, _ := request.Parse(o.templates[i].Annotations, nil)
		longest = max(longest, options.MaxRuntime)
	}
	return longest
}

// deadline returns the shortest activeDeadlineSeconds of the object and its templates, or 0.
func (o *object) deadline() time.Duration {
	var all []time.Duration
	if o.source != nil {
		all = append(all, workload.ConditionsOf(o.source).Runtime)
	}
	for i := range o.templates {
		all = append(all, workload.Deadline(&o.templates[i].Spec))
	}
	all = slices.DeleteFunc(all, func(d time.Duration) bool { return d <= 0 })
	if len(all) == 0 {
		return 0
	}
	return slices.Min(all)
}
