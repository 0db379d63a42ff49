package e2e

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	v1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"
	coreinformers "k8s.io/client-go/informers/core/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/cache"
	"k8s.io/client-go/util/workqueue"

	"gangline.dev/gangline/test/sandbox/control"
)

// podWatcher follows every pod for the length of a test. It keeps the ledger of GPU owners, and
// does a kubelet's work for the bare nodes.
type podWatcher struct {
	ctx    context.Context
	cancel context.CancelFunc
	done   sync.WaitGroup
	kube   kubernetes.Interface
	store  cache.Store
	queue  workqueue.TypedDelayingInterface[string]
	ledger ledger
	// bare has the names of the bare nodes.
	bare sync.Map
	// timers has when each pod on a bare node was first seen running, and first seen deleted.
	timers sync.Map
	// mayMissEvents is set once the API server has been disturbed. A watch that has to list again
	// sees changes out of order.
	mayMissEvents atomic.Bool
}

func watchPods(c *cluster) *podWatcher {
	informer := coreinformers.NewPodInformer(c.kube, metav1.NamespaceAll, 0, nil)
	w := &podWatcher{kube: c.kube, store: informer.GetStore(), queue: workqueue.NewTypedDelayingQueue[string]()}
	w.ctx, w.cancel = context.WithCancel(c.ctx)
	changed := func(object any) {
		pod := object.(*v1.Pod)
		w.ledger.observe(pod, hasEnded(pod))
		if _, bare := w.bare.Load(pod.Spec.NodeName); bare {
			w.queue.Add(cache.MetaObjectToName(pod).String())
		}
	}
	_, err := informer.AddEventHandler(cache.ResourceEventHandlerFuncs{
		AddFunc:    changed,
		UpdateFunc: func(_, object any) { changed(object) },
		DeleteFunc: func(object any) {
			if last, ok := object.(cache.DeletedFinalStateUnknown); ok {
				object = last.Obj
			}
			w.ledger.observe(object.(*v1.Pod), true)
		},
	})
	c.must(err)
	w.done.Go(func() { informer.RunWithContext(w.ctx) })
	w.done.Go(func() { wait.NonSlidingUntilWithContext(w.ctx, w.heartbeat, 20*time.Second) })
	for range 8 {
		w.done.Go(w.work)
	}
	c.eventually("pods are watched", func() error {
		if !informer.HasSynced() {
			return fmt.Errorf("no list yet")
		}
		return nil
	})
	return w
}

func (w *podWatcher) stop() {
	w.cancel()
	w.queue.ShutDown()
	w.done.Wait()
}

// current returns the pods last seen, by name. It works while the API server is down.
func (w *podWatcher) current() []*v1.Pod {
	var pods []*v1.Pod
	for _, object := range w.store.List() {
		pods = append(pods, object.(*v1.Pod))
	}
	slices.SortFunc(pods, func(a, b *v1.Pod) int {
		return cmp.Or(cmp.Compare(a.Namespace, b.Namespace), cmp.Compare(a.Name, b.Name))
	})
	return pods
}

// heartbeat keeps the node controller from marking bare nodes unreachable.
func (w *podWatcher) heartbeat(ctx context.Context) {
	patch := fmt.Appendf(nil, `{"status":{"conditions":[{"type":"Ready","lastHeartbeatTime":%q}]}}`, time.Now().Format(time.RFC3339))
	var names []string
	for name := range w.bare.Range {
		names = append(names, name.(string))
	}
	// One after another, a thousand beats can take a loaded machine longer than the controller waits.
	workqueue.ParallelizeUntil(ctx, 16, len(names), func(i int) {
		// The next beat makes up for one that fails.
		_, _ = w.kube.CoreV1().Nodes().PatchStatus(ctx, names[i], patch)
	})
}

func (w *podWatcher) work() {
	for {
		key, quit := w.queue.Get()
		if quit {
			return
		}
		if object, exists, _ := w.store.GetByKey(key); exists {
			again, err := w.playKubelet(object.(*v1.Pod))
			// After these two errors, the change that caused them brings the pod back.
			if err != nil && !apierrors.IsNotFound(err) && !apierrors.IsConflict(err) {
				again = 200 * time.Millisecond
			}
			if again > 0 {
				w.queue.AddAfter(key, again)
			}
		}
		w.queue.Done(key)
	}
}

// playKubelet takes a pod on a bare node one step on, or says how soon there will be one to take.
func (w *podWatcher) playKubelet(pod *v1.Pod) (time.Duration, error) {
	behavior, err := control.ReadBehavior(pod.Annotations)
	if err != nil {
		return 0, err
	}
	left := func(timer string, length time.Duration) time.Duration {
		began, _ := w.timers.LoadOrStore(timer+string(pod.UID), time.Now())
		return length - time.Since(began.(time.Time))
	}
	switch deleted := pod.DeletionTimestamp != nil; {
	case hasEnded(pod) && deleted:
		return 0, w.kube.CoreV1().Pods(pod.Namespace).Delete(w.ctx, pod.Name, metav1.DeleteOptions{
			GracePeriodSeconds: new(int64(0)), Preconditions: &metav1.Preconditions{UID: &pod.UID},
		})
	case hasEnded(pod):
		return 0, nil
	case deleted:
		grace := time.Duration(*pod.DeletionGracePeriodSeconds) * time.Second
		if d := left("terminate", min(behavior.TerminateFor, grace)); d > 0 {
			return d, nil
		}
		return 0, w.setPhase(pod, v1.PodFailed, pod.ResourceVersion)
	case pod.Labels[labelUnprepared] != "":
		return 0, nil
	case pod.Status.Phase == v1.PodPending:
		return 0, w.setPhase(pod, v1.PodRunning, pod.ResourceVersion)
	case !behavior.Exits:
		return 0, nil
	}
	if d := left("run", behavior.RunFor); d > 0 {
		return d, nil
	}
	if behavior.ExitCode != 0 {
		return 0, w.setPhase(pod, v1.PodFailed, pod.ResourceVersion)
	}
	return 0, w.setPhase(pod, v1.PodSucceeded, pod.ResourceVersion)
}

// setPhase writes a pod's phase, if the pod is still at the version given, if any.
func (w *podWatcher) setPhase(pod *v1.Pod, phase v1.PodPhase, version string) error {
	now := metav1.Now()
	status := v1.PodStatus{Phase: phase, Conditions: []v1.PodCondition{{Type: v1.PodReady, Status: v1.ConditionFalse, LastTransitionTime: now}}}
	if phase == v1.PodRunning {
		status.StartTime, status.Conditions[0].Status = &now, v1.ConditionTrue
	}
	patch, err := json.Marshal(map[string]any{"metadata": metav1.ObjectMeta{ResourceVersion: version}, "status": status})
	if err != nil {
		return err
	}
	_, err = w.kube.CoreV1().Pods(pod.Namespace).Patch(w.ctx, pod.Name, types.StrategicMergePatchType, patch, metav1.PatchOptions{}, "status")
	return err
}
