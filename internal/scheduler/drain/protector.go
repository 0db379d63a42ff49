package drain

import (
	"context"
	"encoding/json"
	"time"

	"golang.org/x/time/rate"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	coreclient "k8s.io/client-go/kubernetes/typed/core/v1"
	corelisters "k8s.io/client-go/listers/core/v1"
	"k8s.io/client-go/util/workqueue"
	"k8s.io/klog/v2"
)

const (
	// patchesPerSecond spares the API server when an upgrade finds thousands of running pods.
	patchesPerSecond = 50
	patchTimeout     = 30 * time.Second
	// A patch that fails is repeated ever more slowly, from and up to these waits.
	firstRetry, slowestRetry = 100 * time.Millisecond, 10 * time.Minute
)

// Protector annotates pods that got their nodes without a protection. It is safe for concurrent use.
type Protector struct {
	client coreclient.PodsGetter
	pods   corelisters.PodLister
	work   workqueue.TypedRateLimitingInterface[target]
}

type target struct {
	namespace, name string
	uid             types.UID
	movable         bool
}

// NewProtector returns a protector that writes nothing until it runs.
func NewProtector(client coreclient.PodsGetter, pods corelisters.PodLister) *Protector {
	retries := workqueue.NewTypedItemExponentialFailureRateLimiter[target](firstRetry, slowestRetry)
	return &Protector{client: client, pods: pods, work: workqueue.NewTypedRateLimitingQueue(retries)}
}

// Protect has a pod given what it lacks of its Protection, in the background.
func (p *Protector) Protect(pod *corev1.Pod, movable bool) {
	if len(Protection(pod, movable)) > 0 {
		p.work.Add(target{pod.Namespace, pod.Name, pod.UID, movable})
	}
}

// Run writes until ctx ends.
func (p *Protector) Run(ctx context.Context) {
	context.AfterFunc(ctx, p.work.ShutDown)
	pace := rate.NewLimiter(patchesPerSecond, patchesPerSecond)
	for t, done := p.work.Get(); !done && pace.Wait(ctx) == nil; t, done = p.work.Get() {
		if err := p.patch(ctx, t); err != nil {
			klog.FromContext(ctx).V(2).Info("A pod could not be protected from autoscalers, and is tried again", "pod", t.namespace+"/"+t.name, "err", err)
			p.work.AddRateLimited(t)
		} else {
			p.work.Forget(t)
		}
		p.work.Done(t)
	}
}

func (p *Protector) patch(ctx context.Context, t target) error {
	// The lister's one error is that there is no such pod.
	pod, _ := p.pods.Pods(t.namespace).Get(t.name)
	if pod == nil || pod.UID != t.uid || pod.DeletionTimestamp != nil {
		return nil
	}
	lacking := Protection(pod, t.movable)
	if len(lacking) == 0 {
		return nil
	}
	// Strings always marshal. The resource version keeps this off an annotation that a user has just written.
	patch, _ := json.Marshal(map[string]any{"metadata": map[string]any{"resourceVersion": pod.ResourceVersion, "annotations": lacking}})
	ctx, cancel := context.WithTimeout(ctx, patchTimeout)
	defer cancel()
	_, err := p.client.Pods(t.namespace).Patch(ctx, t.name, types.MergePatchType, patch, metav1.PatchOptions{})
	return err
}
