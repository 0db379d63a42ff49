package scheduler

import (
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	podutil "k8s.io/kubernetes/pkg/api/v1/pod"

	"gangline.dev/gangline/internal/workload"
	"gangline.dev/gangline/pkg/gang"
)

// setTenure tells the cluster on what terms a gang holds its places. With a minimum of 0 it is not
// known which members the gang could spare.
func (s *scheduler) setTenure(g *gangState, r roster, spec workload.Spec, now time.Time) {
	g.tenure = gang.Terms{Priority: spec.Priority, Started: now}
	if len(r.placed) == 0 {
		return
	}
	for _, p := range r.placed {
		if at := boundAt(p.pod); !at.IsZero() && at.Before(g.tenure.Started) {
			g.tenure.Started = at
		}
	}
	if spec.Runtime > 0 {
		// The time of a bind is rounded down to the second, which must not make a gang overrun.
		g.tenure.Ends = g.tenure.Started.Add(spec.Runtime + time.Second)
	}
	if !spec.Deadline.IsZero() && spec.Deadline.Before(g.tenure.Ends) {
		g.tenure.Ends = spec.Deadline
	}
	for i, p := range slices.Backward(r.placed) {
		if spec.Min > 0 && (spec.Extras == nil && i >= spec.Min || spec.Extras.Has(p.pod.UID)) {
			g.tenure.Extras = append(g.tenure.Extras, p.id())
		}
	}
	s.cluster.SetTerms(g.key, g.tenure)
}

// boundAt returns when a pod got its node, or zero if it has none yet.
func boundAt(pod *corev1.Pod) time.Time {
	if pod.Spec.NodeName == "" {
		return time.Time{}
	}
	if _, c := podutil.GetPodCondition(&pod.Status, corev1.PodScheduled); c != nil && c.Status == corev1.ConditionTrue {
		return c.LastTransitionTime.Time
	}
	return pod.CreationTimestamp.Time
}
