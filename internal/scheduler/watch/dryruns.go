package watch

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/dynamic"
	"k8s.io/klog/v2"

	"gangline.dev/gangline/internal/workload"
)

const (
	dryRunKind = "DryRun"
	// dryRunsAtOnce bounds the requests in flight.
	dryRunsAtOnce = 16
	// dryRunWithin is how long a dry run may take, with its wait for a turn, before it counts as refused.
	dryRunWithin = 5 * time.Second
	// dryRunEvery is how often an answer is renewed, since admission's rules may change while a gang waits.
	dryRunEvery = 2 * time.Minute
)

// DryRuns asks the API server in the background what it would make of pods. Each new answer is news of
// an object. It is safe for concurrent use.
type DryRuns struct {
	ctx    context.Context
	client dynamic.Interface
	inbox  *Inbox
	turns  chan struct{}

	// mu guards byRef, and the answers in it.
	mu    sync.Mutex
	byRef map[workload.Ref]*dryRun
}

type dryRun struct {
	stop     context.CancelFunc
	answered bool
	// admitted is the last pod that the server accepted, or nil.
	admitted *corev1.Pod
}

// NewDryRuns returns dry runs that share the objects' client, inbox and life.
func (o *Objects) NewDryRuns() *DryRuns {
	return &DryRuns{ctx: o.ctx, client: o.client, inbox: o.inbox, turns: make(chan struct{}, dryRunsAtOnce), byRef: map[workload.Ref]*dryRun{}}
}

// DryRunOf names the dry run of a pod for one asker.
func DryRunOf(asker string, pod *corev1.Pod) workload.Ref {
	// Nothing in a pod can fail to marshal.
	text, _ := json.Marshal([]any{asker, pod})
	sum := sha256.Sum256(text)
	return workload.Ref{Kind: dryRunKind, Namespace: pod.Namespace, Name: hex.EncodeToString(sum[:16])}
}

// IsDryRun reports whether a Ref is from DryRunOf.
func IsDryRun(ref workload.Ref) bool { return KindOf(ref) == workload.Ref{Kind: dryRunKind} }

// Get answers as workload.Admitter's DryRun does. The answer is kept up to date until Forget.
func (d *DryRuns) Get(ref workload.Ref, pod *corev1.Pod) (*corev1.Pod, error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	run := d.byRef[ref]
	if run == nil {
		ctx, stop := context.WithCancel(d.ctx)
		run = &dryRun{stop: stop}
		d.byRef[ref] = run
		go d.keepFresh(ctx, ref, run, pod.DeepCopy())
	}
	if !run.answered {
		return nil, workload.ErrLoading
	}
	return run.admitted, nil
}

// Forget drops a dry run.
func (d *DryRuns) Forget(ref workload.Ref) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if run := d.byRef[ref]; run != nil {
		run.stop()
		delete(d.byRef, ref)
	}
}

func (d *DryRuns) keepFresh(ctx context.Context, ref workload.Ref, run *dryRun, pod *corev1.Pod) {
	for ctx.Err() == nil {
		admitted, err := d.ask(ctx, pod)
		d.mu.Lock()
		first := !run.answered
		differs := admitted != nil && !equality.Semantic.DeepEqual(admitted, run.admitted)
		if first || differs {
			run.answered, run.admitted = true, admitted
		}
		d.mu.Unlock()
		if first && err != nil && ctx.Err() == nil {
			klog.FromContext(ctx).Info("Planning later pods from their template, since a dry run failed", "namespace", pod.Namespace, "err", err)
		}
		if first || differs {
			d.inbox.Post(func(n *News) { put(&n.Objects, ref, true) })
		}
		select {
		case <-time.After(dryRunEvery):
		case <-ctx.Done():
		}
	}
}

func (d *DryRuns) ask(ctx context.Context, pod *corev1.Pod) (*corev1.Pod, error) {
	ctx, cancel := context.WithTimeout(ctx, dryRunWithin)
	defer cancel()
	select {
	case d.turns <- struct{}{}:
		defer func() { <-d.turns }()
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	content, err := runtime.DefaultUnstructuredConverter.ToUnstructured(pod)
	if err != nil {
		return nil, err
	}
	object := &unstructured.Unstructured{Object: content}
	object.SetGroupVersionKind(corev1.SchemeGroupVersion.WithKind("Pod"))
	pods := d.client.Resource(corev1.SchemeGroupVersion.WithResource("pods")).Namespace(pod.Namespace)
	object, err = pods.Create(ctx, object, metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}})
	if err != nil {
		return nil, err
	}
	admitted := &corev1.Pod{}
	if err := runtime.DefaultUnstructuredConverter.FromUnstructured(object.Object, admitted); err != nil {
		return nil, err
	}
	return withoutChance(admitted), nil
}

// withoutChance leaves out what differs between two dry runs of one pod, such as the name of its
// token's volume. A placeholder has no volumes.
func withoutChance(pod *corev1.Pod) *corev1.Pod {
	kept := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Labels: pod.Labels, Annotations: pod.Annotations}, Spec: pod.Spec}
	kept.Spec.Volumes = nil
	for _, containers := range [][]corev1.Container{kept.Spec.InitContainers, kept.Spec.Containers} {
		for i := range containers {
			containers[i].VolumeMounts = nil
		}
	}
	return kept
}
