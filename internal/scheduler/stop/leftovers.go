package stop

import (
	"context"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/utils/ptr"

	"gangline.dev/gangline/internal/accounting"
	"gangline.dev/gangline/internal/scheduler/report"
	"gangline.dev/gangline/internal/workload"
	"gangline.dev/gangline/pkg/apis/v1alpha1"
)

// lookForLeftoversEvery bounds how long a Job's end waits for a pod on a dead node.
const lookForLeftoversEvery = 2 * time.Second

// ClearLeftovers force-deletes the pods that were given up on dead nodes, each once it holds up
// its Job. Until then such a pod stands for containers that may still use their
// GPUs. It returns when ctx ends.
func (s *Stopper) ClearLeftovers(ctx context.Context) {
	for ; ctx.Err() == nil; sleep(ctx, lookForLeftoversEvery) {
		// A cache does not fail.
		all, _ := s.pods.cache.List(labels.Everything())
		for _, pod := range all {
			if s.pods.isLeftover(pod) && workload.HoldsUpItsJob(pod, s.pods.objects) {
				s.pods.clear(ctx, pod)
			}
		}
	}
}

// isLeftover does not ask who disrupted the pod: after some minutes Kubernetes writes its own reason over Gangline's.
func (p *pods) isLeftover(pod *corev1.Pod) bool {
	if pod.DeletionTimestamp == nil || pod.Spec.SchedulerName != v1alpha1.SchedulerName {
		return false
	}
	// A forced delete first zeroes the grace period, and then removes the pod. It may have been cut
	// short in between, so only a finalizer shows that another is of no use.
	if ptr.Deref(pod.DeletionGracePeriodSeconds, 0) == 0 && len(pod.Finalizers) > 0 {
		return false
	}
	c := report.Condition(pod, corev1.DisruptionTarget)
	return c != nil && c.Status == corev1.ConditionTrue && time.Now().After(accounting.CountsUntil(pod)) && p.unreachable(pod)
}

// clear tries once, so that a pod which may not be deleted holds up no other.
func (p *pods) clear(ctx context.Context, pod *corev1.Pod) {
	bounded, cancel := context.WithTimeout(ctx, report.RequestTimeout)
	defer cancel()
	options := metav1.DeleteOptions{GracePeriodSeconds: new(int64(0)), Preconditions: &metav1.Preconditions{UID: &pod.UID}}
	if err := ignoreNotFound(p.client.Pods(pod.Namespace).Delete(bounded, pod.Name, options)); err != nil {
		logRetry(ctx, err, "Deleting pod "+pod.Namespace+"/"+pod.Name)
	}
}
