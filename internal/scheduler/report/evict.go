package report

import (
	"context"
	"errors"
	"time"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/klog/v2"
)

// The reasons of the DisruptionTarget condition on the pods that Gangline evicts.
const (
	Preempted = corev1.PodReasonPreemptionByScheduler
	Released  = "ReleasedByScheduler"
)

const evictWorkers = 16

// EvictionEvents has the reason of the event that goes with each reason of the condition.
var EvictionEvents = map[string]string{Preempted: "Preempted", Released: "Released"}

// EvictionOf returns the condition with which this or an earlier leader marked a victim, or nil.
func EvictionOf(pod *corev1.Pod) *corev1.PodCondition {
	if c := Condition(pod, corev1.DisruptionTarget); c != nil && c.Status == corev1.ConditionTrue && EvictionEvents[c.Reason] != "" {
		return c
	}
	return nil
}

// Evict returns when the pods are deleted. It marks all of them before it deletes any, so that a
// successor can finish what a crash cuts short. The Eviction API is of no use here: it could take
// half a gang and refuse the rest.
func (r *Reporter) Evict(ctx context.Context, m Message, reason string) {
	condition := corev1.PodCondition{Type: corev1.DisruptionTarget, Status: corev1.ConditionTrue, Reason: reason, Message: m.Text, LastTransitionTime: metav1.Now()}
	r.forEach(ctx, m.Pods, func(ctx context.Context, pod *corev1.Pod) error {
		return r.setCondition(ctx, pod, map[string]any{"uid": pod.UID}, condition)
	})
	for _, pod := range m.Pods {
		r.Tell(PodReference(pod), corev1.EventTypeWarning, EvictionEvents[reason], m.Text)
	}
	r.Announce(m, corev1.EventTypeWarning, EvictionEvents[reason])
	r.forEach(ctx, m.Pods, func(ctx context.Context, pod *corev1.Pod) error {
		return r.client.CoreV1().Pods(pod.Namespace).Delete(ctx, pod.Name, metav1.DeleteOptions{Preconditions: &metav1.Preconditions{UID: &pod.UID}})
	})
}

// forEach repeats a write to each pod until it succeeds or the pod is gone.
func (r *Reporter) forEach(ctx context.Context, pods []*corev1.Pod, write func(context.Context, *corev1.Pod) error) {
	var all errgroup.Group
	all.SetLimit(evictWorkers)
	for _, pod := range pods {
		all.Go(func() error {
			delay := wait.Backoff{Duration: 100 * time.Millisecond, Factor: 2, Steps: 10, Cap: 5 * time.Second}.DelayFunc()
			return delay.Until(ctx, true, true, func(ctx context.Context) (bool, error) {
				ctx, cancel := context.WithTimeout(ctx, RequestTimeout)
				defer cancel()
				err := write(ctx, pod)
				if err == nil || apierrors.IsNotFound(err) || r.latest(pod) == nil {
					return true, nil
				}
				klog.FromContext(ctx).Error(err, "An eviction failed, and is repeated", "pod", klog.KObj(pod))
				return false, nil
			})
		})
	}
	if err := all.Wait(); err != nil && !errors.Is(err, context.Canceled) {
		klog.FromContext(ctx).Error(err, "An eviction was given up")
	}
}
