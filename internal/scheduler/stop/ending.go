package stop

import (
	"cmp"
	"context"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/wait"

	"gangline.dev/gangline/internal/explain"
	"gangline.dev/gangline/internal/scheduler/report"
	"gangline.dev/gangline/internal/workload"
)

// overdueAfter is how long after its grace period a pod counts as one that will never end.
const overdueAfter = 2 * time.Minute

// The reasons of the events that say what holds a stop up.
const (
	reasonNotSuspended = "SuspendFailed"
	reasonNotResumed   = "ResumeFailed"
	reasonStuck        = "BlockedByPod"
)

// see has a part's pods end, and returns when none is left that is worth waiting for. Object is the
// gang's workload, which may be empty.
func (s *Stopper) see(ctx context.Context, p *part, object corev1.ObjectReference) {
	// heedBy is how long the operator has to delete the pods. It is zero once that is over.
	heedBy := time.Now().Add(patience)
	if !p.suspended {
		s.pods.delete(ctx, p.victims, nil)
		p.others, heedBy = nil, time.Time{}
	}
	victims, handled := sets.New[types.UID](), sets.New[types.UID]()
	for _, pod := range p.victims {
		victims.Insert(pod.UID)
	}
	delay := wait.Backoff{Duration: 100 * time.Millisecond, Factor: 1.1, Steps: 100, Cap: time.Second}.DelayFunc()
	for ; ctx.Err() == nil; sleep(ctx, delay()) {
		left, err := s.pods.left(ctx, p)
		if err != nil {
			logRetry(ctx, err, "Listing the pods of "+p.workload.Namespace+"/"+p.workload.Name)
			continue
		}
		if !heedBy.IsZero() && time.Now().After(heedBy) {
			heedBy = time.Time{}
			unheeded := slices.DeleteFunc(slices.Clone(left), func(pod *corev1.Pod) bool { return pod.DeletionTimestamp != nil || !victims.Has(pod.UID) })
			if len(unheeded) > 0 {
				s.events.Tell(p.workload, corev1.EventTypeWarning, reasonNotSuspended, explain.NotSuspended("the workload has been suspended for "+patience.String()+", and they are still there"))
				s.pods.delete(ctx, unheeded, nil)
			}
		}
		waits := false
		for _, pod := range left {
			unreachable := s.pods.unreachable(pod)
			switch {
			case pod.DeletionTimestamp == nil:
				// A victim that has been deleted may not show that yet.
				waits = waits || !heedBy.IsZero() || victims.Has(pod.UID) && report.Latest(s.pods.cache, pod) != nil
			case !unreachable && time.Since(pod.DeletionTimestamp.Time) < overdueAfter:
				waits = true
			default:
				how := s.pods.stopping(ctx, pod)
				if !handled.Has(pod.UID) {
					handled.Insert(pod.UID)
					s.handleStuck(ctx, pod, how.Stuck, unreachable, cmp.Or(how.Workload, object))
				}
				// Such a job cannot start without the pod's name. If it were resumed now, it would
				// fail as soon as the node came back and reported the pod's end.
				waits = waits || p.suspended && how.Deletion == workload.Fatal
			}
		}
		if !waits {
			if p.suspended && workload.PodsToOutwait(p.workload) != "" {
				// The operator watches pods and jobs apart, and must learn of the pods' end first.
				sleep(ctx, 500*time.Millisecond)
			}
			return
		}
	}
}

// handleStuck clears a deleted pod that does not end out of its workload's way, or says how to.
func (s *Stopper) handleStuck(ctx context.Context, pod *corev1.Pod, stuck workload.Stuck, unreachable bool, object corev1.ObjectReference) {
	switch {
	case stuck == workload.Replaced:
	case stuck == workload.Removable && unreachable:
		s.pods.delete(ctx, []*corev1.Pod{pod}, new(int64(0)))
	default:
		text := explain.StuckPod(pod.Namespace, pod.Name, pod.Spec.NodeName, unreachable)
		s.events.Announce(report.Message{Text: text, Pods: []*corev1.Pod{pod}, Workload: object}, corev1.EventTypeWarning, reasonStuck)
	}
}
