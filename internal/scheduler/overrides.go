package scheduler

import (
	"cmp"
	"context"
	"errors"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/tools/events"
	"k8s.io/klog/v2"
	fwk "k8s.io/kube-scheduler/framework"
	kubescheduler "k8s.io/kubernetes/pkg/scheduler"
	kubequeue "k8s.io/kubernetes/pkg/scheduler/backend/queue"
	"k8s.io/kubernetes/pkg/scheduler/framework"

	"gangline.dev/gangline/internal/explain"
	"gangline.dev/gangline/internal/scheduler/report"
	"gangline.dev/gangline/internal/scheduler/watch"
)

// This file has the parts of kube-scheduler that Gangline replaces.

// gangProfile is the framework as kube-scheduler's cycles see it.
type gangProfile struct {
	framework.Framework
	inbox *watch.Inbox
	// allocating has a token for each pod whose claims are being written.
	allocating chan struct{}
}

// RunPreBindPlugins ends at the barrier of the pod's attempt. A plugin of its own could wait there
// too, but could not cut the other plugins short when a sibling fails.
func (p gangProfile) RunPreBindPlugins(ctx context.Context, state fwk.CycleState, pod *corev1.Pod, node string) *fwk.Status {
	one := bindingIn(state)
	preBind := func(ctx context.Context) *fwk.Status {
		done := one.awaitTurnToAllocate(p.allocating)
		status := p.Framework.RunPreBindPlugins(ctx, state, pod, node)
		done()
		if !status.IsSuccess() {
			return status
		}
		return fwk.AsStatus(one.join(ctx, p.Framework))
	}
	if one.attempt.barrier == nil {
		return preBind(ctx)
	}
	return one.attempt.barrier.pass(ctx, one, p.inbox, preBind)
}

// EventRecorder drops kube-scheduler's event for a bound pod. Bind records one in its place that has
// the placement, since kubectl describe cuts the annotation short.
func (p gangProfile) EventRecorder() events.EventRecorderLogger {
	return quietRecorder{p.Framework.EventRecorder()}
}

type quietRecorder struct{ events.EventRecorderLogger }

func (r quietRecorder) WithLogger(logger klog.Logger) events.EventRecorderLogger {
	return quietRecorder{r.EventRecorderLogger.WithLogger(logger)}
}

func (r quietRecorder) Eventf(regarding, related runtime.Object, kind, reason, action, note string, args ...any) {
	if reason != report.ScheduledReason {
		r.EventRecorderLogger.Eventf(regarding, related, kind, reason, action, note, args...)
	}
}

// idleQueue takes the place of kube-scheduler's queue, and holds no pods. kube-scheduler tells its
// queue of every change that any of its filters cares about, once its own cache has that change, which
// makes this the one right moment to wake the gangs that a filter refused.
type idleQueue struct {
	kubequeue.SchedulingQueue
	inbox *watch.Inbox
}

func (idleQueue) Add(context.Context, *corev1.Pod)                 {}
func (idleQueue) Update(context.Context, *corev1.Pod, *corev1.Pod) {}
func (idleQueue) Delete(klog.Logger, *corev1.Pod)                  {}

func (q idleQueue) MoveAllToActiveOrBackoffQueue(_ klog.Logger, event fwk.ClusterEvent, _, _ any, _ kubequeue.PreEnqueueCheck) {
	if event.ActionType == fwk.Update && (event.Resource == fwk.AssignedPod || event.Resource == fwk.Pod) {
		// This is a pod update in which nothing changed that a filter looks at.
		return
	}
	q.inbox.Post(func(n *watch.News) {
		n.NodesChanged = n.NodesChanged || event.Resource == fwk.Node
		n.SlicesChanged = n.SlicesChanged || event.Resource == fwk.ResourceSlice
		n.ClassesChanged = n.ClassesChanged || event.Resource == fwk.DeviceClass
		n.OthersChanged = true
	})
}

// postFailures returns the framework's failure handler. That runs on any goroutine, after the
// framework has forgotten the pod's place.
func postFailures(inbox *watch.Inbox) kubescheduler.FailureHandlerFn {
	return func(_ context.Context, _ framework.Framework, info *framework.QueuedPodInfo, status *fwk.Status, _ *fwk.NominatingInfo, _ time.Time) {
		failure := status.Message()
		if fit, ok := errors.AsType[*framework.FitError](status.AsError()); ok {
			failure = cmp.Or(fit.Diagnosis.PreFilterMsg, failure)
			fit.Diagnosis.NodeToStatus.ForEachExplicitNode(func(_ string, refusal *fwk.Status) { failure = refusal.Message() })
		}
		inbox.PostOutcome(watch.Outcome{Pod: info.Pod.UID, Failure: explain.FilterAnswer(failure)})
	}
}
