package scheduler

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"net/http"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/klog/v2"
	fwk "k8s.io/kube-scheduler/framework"

	"gangline.dev/gangline/internal/scheduler/drain"
	"gangline.dev/gangline/internal/scheduler/report"
	"gangline.dev/gangline/internal/scheduler/watch"
	"gangline.dev/gangline/pkg/apis/v1alpha1"
	"gangline.dev/gangline/pkg/devices"
)

const (
	// maxBinds bounds the binds in flight. More only cost memory.
	maxBinds    = 64
	rebindEvery = 500 * time.Millisecond
)

// Bind writes the node, the GPUs, the placement, the terms and what keeps autoscalers away in one request.
//
// A bind that got no answer may still have happened, or be about to. Giving its GPUs away could
// book them twice, so it is repeated until the API server says one way or the other.
func (p plugin) Bind(ctx context.Context, state fwk.CycleState, pod *corev1.Pod, node string) *fwk.Status {
	b := bindingIn(state)
	request := &corev1.Binding{
		ObjectMeta: metav1.ObjectMeta{Namespace: pod.Namespace, Name: pod.Name, UID: pod.UID, Annotations: b.annotations()},
		Target:     corev1.ObjectReference{Kind: "Node", Name: node},
	}
	defer takeTurn(b.attempt.turns, p.binds)()
	// A bind overwrites annotations, and the pod may have been edited while it waited for its volumes or its turn.
	latest := cmp.Or(report.Latest(p.pods, pod), pod)
	maps.Copy(request.Annotations, drain.Protection(latest, mayBeDrained(&b.promise)))
	unanswered := false
	err := wait.PollUntilContextCancel(ctx, rebindEvery, true, func(ctx context.Context) (bool, error) {
		ctx, cancel := context.WithTimeout(ctx, report.RequestTimeout)
		defer cancel()
		pods := p.binder.framework.ClientSet().CoreV1().Pods(pod.Namespace)
		err := pods.Bind(ctx, request, metav1.CreateOptions{})
		if err == nil {
			return true, nil
		}
		if !isVerdict(err) {
			unanswered = true
			klog.FromContext(ctx).Error(err, "A bind got no answer, and is repeated", "pod", pod.Namespace+"/"+pod.Name)
			return false, nil
		}
		if !unanswered && !apierrors.IsInternalError(err) {
			return true, err
		}
		switch now, getErr := pods.Get(ctx, pod.Name, metav1.GetOptions{}); {
		case getErr == nil && now.UID == pod.UID && now.Spec.NodeName == node:
			return true, nil
		case getErr == nil || apierrors.IsNotFound(getErr):
			return true, err
		}
		return false, nil
	})
	if err != nil {
		return fwk.AsStatus(err)
	}
	p.reporter.Bound(pod, b.placement)
	p.inbox.PostOutcome(watch.Outcome{Pod: pod.UID, Node: node})
	return nil
}

// takeTurn waits until a bind may be sent, and returns the function that ends its turn. An attempt
// has only a few binds in the common line, so that a small gang never waits for all of a giant's.
func takeTurn(ofAttempt, ofAll chan struct{}) (done func()) {
	ofAttempt <- struct{}{}
	ofAll <- struct{}{}
	return func() {
		<-ofAll
		<-ofAttempt
	}
}

// isVerdict reports whether the API server, or a webhook behind it, dealt with a request and said no.
func isVerdict(err error) bool {
	status, ok := errors.AsType[*apierrors.StatusError](err)
	if !ok {
		return false
	}
	code := status.Status().Code
	return code != http.StatusTooManyRequests && code <= http.StatusInternalServerError && !apierrors.IsServerTimeout(err)
}

func (b *binding) annotations() map[string]string {
	annotations := map[string]string{v1alpha1.AnnotationPlacement: b.placement, v1alpha1.AnnotationTerms: formatPromise(b.promise)}
	uuids := b.UUIDs
	if b.Member.Devices.Claim.Count(devices.Instance) > 0 {
		// The GPU that its MIG instances are on is not the pod's.
		uuids = nil
	}
	// A pod copied from another may bring that one's GPUs, which must not pass for its own.
	if _, brought := b.pod.Annotations[v1alpha1.AnnotationGPUs]; brought || len(uuids) > 0 {
		annotations[v1alpha1.AnnotationGPUs] = strings.Join(uuids, ",")
	}
	return annotations
}
