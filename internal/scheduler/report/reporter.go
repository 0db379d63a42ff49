// Package report carries the scheduler's decisions to the API server and to Prometheus: events, the
// conditions of waiting pods, the GangQueue and metrics. It writes in the background, so
// that scheduling never waits for it, and it decides nothing.
package report

import (
	"context"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/cache"
	"k8s.io/client-go/kubernetes"
	corelisters "k8s.io/client-go/listers/core/v1"
	"k8s.io/client-go/util/workqueue"
	"k8s.io/klog/v2"
)

const (
	// ScheduledReason is that of the event for a pod that has been bound.
	ScheduledReason = "Scheduled"
	// RequestTimeout bounds one request to the API server.
	RequestTimeout = 30 * time.Second

	reportWorkers = 4
	// mostTries is how often an event is tried before it is given up.
	mostTries = 10
)

// Message is a text for some pods and for the workloads that they belong to.
type Message struct {
	// Cause is equal for texts that differ only in their figures.
	Cause, Text string
	Pods        []*corev1.Pod
	Workload    corev1.ObjectReference
	// NeedNodes has the waiting pods that more nodes would start, and Nominated the nodes of those that wait for
	// others to end. Neither may change once the message has been handed over.
	NeedNodes map[types.UID]bool
	Nominated map[types.UID]string
}

// Reporter writes events and pod conditions. It is safe for concurrent use.
type Reporter struct {
	client kubernetes.Interface
	pods   corelisters.PodLister
	// work gives way to binds. Urgent has workers of its own, which never do.
	work, urgent tasks
	binds        *binds
	events       events
	// replaced has, by UID, the resource version of a waiting pod from before its reason was last written.
	replaced *cache.Expiring
}

type tasks = workqueue.TypedDelayingInterface[*task]

// task is a write, which is repeated if it fails.
type task struct {
	write func(context.Context) error
	made  time.Time
	// lasting is true if it is never given up.
	lasting bool
	// failures belongs to the worker that has the task.
	failures int
}

// NewReporter returns a reporter that writes nothing until it is started.
func NewReporter(client kubernetes.Interface, pods corelisters.PodLister) *Reporter {
	return &Reporter{
		client: client, pods: pods, binds: newBinds(), replaced: cache.NewExpiring(), events: events{unwritten: map[eventKey]*event{}},
		work: workqueue.NewTypedDelayingQueue[*task](), urgent: workqueue.NewTypedDelayingQueue[*task](),
	}
}

// Start has the reporter write until ctx ends.
func (r *Reporter) Start(ctx context.Context) {
	for _, queue := range []tasks{r.work, r.urgent} {
		context.AfterFunc(ctx, queue.ShutDown)
		for range reportWorkers {
			go r.serve(ctx, queue)
		}
	}
}

func (r *Reporter) serve(ctx context.Context, queue tasks) {
	for t, done := queue.Get(); !done; t, done = queue.Get() {
		if queue == r.work {
			r.binds.giveWay(t.made)
		}
		t.run(ctx, queue)
		queue.Done(t)
	}
}

// Bound tells a pod where it runs.
func (r *Reporter) Bound(pod *corev1.Pod, placement string) {
	r.binds.note()
	r.Tell(PodReference(pod), corev1.EventTypeNormal, ScheduledReason, placement)
}

// Announce records an event on the pods' workloads.
func (r *Reporter) Announce(m Message, kind, reason string) {
	for _, object := range m.workloads() {
		r.Tell(object, kind, reason, m.Text)
	}
}

// Persist makes a write, and repeats it until it succeeds.
func (r *Reporter) Persist(write func(context.Context) error) {
	r.work.Add(&task{made: time.Now(), lasting: true, write: func(ctx context.Context) error {
		ctx, cancel := context.WithTimeout(ctx, RequestTimeout)
		defer cancel()
		return write(ctx)
	}})
}

// onLastTry reports whether the task is given up if its write fails now.
func (t *task) onLastTry() bool { return !t.lasting && t.failures+1 >= mostTries }

func (t *task) run(ctx context.Context, from tasks) {
	err := t.write(ctx)
	if err == nil {
		t.failures = 0
		return
	}
	if t.onLastTry() {
		klog.FromContext(ctx).Error(err, "A report could not be written")
		return
	}
	t.failures++
	klog.FromContext(ctx).V(2).Info("A report could not be written, and is tried again", "err", err)
	from.AddAfter(t, min(settleFor<<min(t.failures-1, mostTries), slowestRewrite))
}

// workloads returns what users would run kubectl describe on: the workload and the pods' controllers.
func (m Message) workloads() (objects []corev1.ObjectReference) {
	const most = 8
	if m.Workload.UID != "" {
		objects = append(objects, m.Workload)
	}
	for _, pod := range m.Pods {
		owner := metav1.GetControllerOfNoCopy(pod)
		if owner != nil && len(objects) < most && !slices.ContainsFunc(objects, func(o corev1.ObjectReference) bool { return o.UID == owner.UID }) {
			objects = append(objects, corev1.ObjectReference{APIVersion: owner.APIVersion, Kind: owner.Kind, Namespace: pod.Namespace, Name: owner.Name, UID: owner.UID})
		}
	}
	return objects
}
