package watch

import (
	"context"
	"errors"
	"time"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	resourcev1 "k8s.io/api/resource/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/informers"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/cache"
	"k8s.io/client-go/tools/pager"
	"k8s.io/klog/v2"

	"gangline.dev/gangline/internal/accounting"
	"gangline.dev/gangline/internal/people"
	"gangline.dev/gangline/pkg/apis/v1alpha1"
)

const (
	ourPods = "spec.schedulerName=" + v1alpha1.SchedulerName
	// kube-scheduler's own informer shows a finished pod as deleted, and not how it ended.
	ourFinishedPods = ourPods + ",status.phase!=Pending,status.phase!=Running,status.phase!=Unknown"
	ourBoundPods    = ourPods + ",spec.nodeName!=,status.phase!=Succeeded,status.phase!=Failed"
)

// Watches feeds the inbox with pods, nodes, roles and Gangline's own kinds.
type Watches struct {
	client kubernetes.Interface
	own    cache.Getter
	inbox  *Inbox
	pods   cache.SharedIndexInformer
	// finished is the one informer that kube-scheduler does not know of.
	finished cache.SharedIndexInformer
	// subscribe has a function for each informer that starts its news. A standby calls none, so
	// that nothing piles up in its inbox.
	subscribe []func() (cache.ResourceEventHandlerRegistration, error)
}

// New adds the watches to kube-scheduler's informers. Own is a client for Gangline's kinds.
func New(factory informers.SharedInformerFactory, client kubernetes.Interface, own cache.Getter, in *Inbox) (*Watches, error) {
	core := factory.Core().V1()
	finished := cache.NewListWatchFromClient(client.CoreV1().RESTClient(), "pods", metav1.NamespaceAll, fields.ParseSelectorOrDie(ourFinishedPods))
	w := &Watches{client: client, own: own, inbox: in, pods: core.Pods().Informer(), finished: cache.NewSharedIndexInformer(finished, &corev1.Pod{}, 0, nil)}
	follow(w, core.Nodes().Informer(), func(n *News, o metav1.Object, node *corev1.Node) { put(&n.Nodes, o.GetName(), node) })
	follow(w, w.pods, func(n *News, o metav1.Object, pod *corev1.Pod) {
		if accounting.MayCount(&o.(*corev1.Pod).Spec) {
			put(&n.Pods, o.GetUID(), pod)
		}
	})
	follow(w, w.finished, func(n *News, o metav1.Object, pod *corev1.Pod) { put(&n.Finished, o.GetUID(), pod) })
	follow(w, factory.Policy().V1().PodDisruptionBudgets().Informer(), func(n *News, _ metav1.Object, _ *policyv1.PodDisruptionBudget) { n.OthersChanged = true })
	for _, informer := range people.Informers(factory) {
		follow(w, informer, func(n *News, o, current metav1.Object) { put(&n.Access, people.KeyOf(o), current) })
	}

	// These fill with kube-scheduler's own caches, so that a standby has thousands of GPUTopologies at hand.
	custom := func(resource string, example, list runtime.Object) cache.SharedIndexInformer {
		return factory.InformerFor(example, func(kubernetes.Interface, time.Duration) cache.SharedIndexInformer {
			return cache.NewSharedIndexInformer(newListWatch(own, resource, list), example, 0, cache.Indexers{})
		})
	}
	topologies := custom("gputopologies", &v1alpha1.GPUTopology{}, &v1alpha1.GPUTopologyList{})
	follow(w, topologies, func(n *News, o metav1.Object, t *v1alpha1.GPUTopology) { put(&n.Topologies, o.GetName(), t) })
	follow(w, custom("userquotas", &v1alpha1.UserQuota{}, &v1alpha1.UserQuotaList{}), func(n *News, o metav1.Object, q *v1alpha1.UserQuota) { put(&n.Quotas, o.GetName(), q) })
	follow(w, custom("userusages", &v1alpha1.UserUsage{}, &v1alpha1.UserUsageList{}), func(n *News, o metav1.Object, _ *v1alpha1.UserUsage) {
		put(&n.Usages, o.GetName(), o.(*v1alpha1.UserUsage))
	})
	// kube-scheduler trims only its pods. A cluster has about as many of each of these as of pods or nodes.
	err := w.finished.SetTransform(trimFinished)
	for _, informer := range []cache.SharedIndexInformer{
		core.Nodes().Informer(), core.PersistentVolumeClaims().Informer(), core.PersistentVolumes().Informer(), topologies,
	} {
		err = errors.Join(err, informer.SetTransform(dropManagedFields))
	}
	return w, err
}

// FollowClaims adds the watches of ResourceClaims and their templates.
func (w *Watches) FollowClaims(factory informers.SharedInformerFactory) error {
	claims, templates := factory.Resource().V1().ResourceClaims().Informer(), factory.Resource().V1().ResourceClaimTemplates().Informer()
	follow(w, claims, func(n *News, o metav1.Object, claim *resourcev1.ResourceClaim) {
		put(&n.Claims, types.NamespacedName{Namespace: o.GetNamespace(), Name: o.GetName()}, claim)
		n.OthersChanged = true
	})
	follow(w, templates, func(n *News, o metav1.Object, _ *resourcev1.ResourceClaimTemplate) {
		put(&n.Templates, o.GetNamespace(), true)
	})
	return errors.Join(claims.SetTransform(dropManagedFields), templates.SetTransform(dropManagedFields))
}

// dropManagedFields drops the record of who wrote which field, which is often half of an object.
// An update without that record leaves the server's as it is.
func dropManagedFields(object any) (any, error) {
	if meta, ok := object.(metav1.Object); ok {
		meta.SetManagedFields(nil)
	}
	return object, nil
}

// trimFinished keeps of a finished pod what says whose it was and how it ended.
func trimFinished(object any) (any, error) {
	if pod, ok := object.(*corev1.Pod); ok {
		pod.ManagedFields = nil
		pod.Spec = corev1.PodSpec{SchedulerName: pod.Spec.SchedulerName, NodeName: pod.Spec.NodeName, SchedulingGroup: pod.Spec.SchedulingGroup}
	}
	return object, nil
}

// follow posts an informer's changes. Note gets the object that changed, and its new state or nil.
func follow[T metav1.Object](w *Watches, informer cache.SharedIndexInformer, note func(*News, metav1.Object, T)) {
	w.subscribe = append(w.subscribe, subscription(w, informer, note))
}

// subscription returns the function that starts the news of follow.
func subscription[T metav1.Object](w *Watches, informer cache.SharedIndexInformer, note func(*News, metav1.Object, T)) func() (cache.ResourceEventHandlerRegistration, error) {
	var gone T
	changed := func(object any) { w.inbox.Post(func(n *News) { note(n, object.(T), object.(T)) }) }
	deleted := func(object any) { w.inbox.Post(func(n *News) { note(n, lastState(object).(T), gone) }) }
	return func() (cache.ResourceEventHandlerRegistration, error) {
		return informer.AddEventHandler(cache.ResourceEventHandlerFuncs{
			AddFunc: changed,
			UpdateFunc: func(before, after any) {
				// An object that was made again under its name while the watch was down.
				if before.(T).GetUID() != after.(T).GetUID() {
					deleted(before)
				}
				changed(after)
			},
			DeleteFunc: deleted,
		})
	}
}

func lastState(object any) any {
	if unknown, ok := object.(cache.DeletedFinalStateUnknown); ok {
		return unknown.Obj
	}
	return object
}

// CatchUp returns once the inbox has the whole cluster, with all that an earlier leader bound.
func (w *Watches) CatchUp(ctx context.Context) {
	log := klog.FromContext(ctx)
	go w.finished.RunWithContext(ctx)
	// The poll ends only with the process.
	_ = wait.PollUntilContextCancel(ctx, 200*time.Millisecond, true, func(ctx context.Context) (bool, error) {
		unseen, err := w.unseenBinds(ctx)
		if err != nil || unseen > 0 {
			log.Info("Waiting for the watch of pods to catch up before scheduling", "unseenBinds", unseen, "err", err)
		}
		return err == nil && unseen == 0, nil
	})
	var synced []cache.DoneChecker
	for _, subscribe := range w.subscribe {
		// Subscribing fails only if the informer has stopped, with the process.
		if registration, err := subscribe(); err == nil {
			synced = append(synced, registration.HasSyncedChecker())
		}
	}
	w.followBookings(ctx)
	cache.WaitFor(ctx, "", synced...)
}

// unseenBinds counts the pods that the API server knows to be bound and the informer does not.
func (w *Watches) unseenBinds(ctx context.Context) (unseen int, err error) {
	seen := func(name string, uid types.UID) bool {
		cached, _, _ := w.pods.GetStore().GetByKey(name)
		pod, _ := cached.(*corev1.Pod)
		return pod != nil && pod.UID == uid && pod.Spec.NodeName != ""
	}
	list := pager.New(func(ctx context.Context, o metav1.ListOptions) (runtime.Object, error) {
		return w.client.CoreV1().Pods(metav1.NamespaceAll).List(ctx, o)
	})
	err = list.EachListItem(ctx, metav1.ListOptions{FieldSelector: ourBoundPods}, func(object runtime.Object) error {
		if pod := object.(*corev1.Pod); !seen(pod.Namespace+"/"+pod.Name, pod.UID) {
			unseen++
		}
		return nil
	})
	return unseen, err
}
