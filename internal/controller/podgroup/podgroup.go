// Package podgroup keeps the status of the scheduler-plugins PodGroups whose pods use Gangline.
// Nothing in Gangline reads that status, and the package knows nothing of how pods are placed.
package podgroup

import (
	"context"
	"encoding/json"
	"errors"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	coreinformers "k8s.io/client-go/informers/core/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/cache"
	"k8s.io/client-go/util/workqueue"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	podgroups "sigs.k8s.io/scheduler-plugins/apis/scheduling/v1alpha1"

	"gangline.dev/gangline/internal/controller/watches"
)

const (
	// fieldManager marks a status as Gangline's, which still shows when the group's pods are gone.
	fieldManager = "gangline-controller"
	// gatherFor lets one write cover the pods of a gang, which change together.
	gatherFor = 500 * time.Millisecond
	byGroup   = "group"
)

// reconciler has a pod informer of its own, which keeps only a few fields of each pod.
type reconciler struct {
	client       client.Client
	live         client.Reader
	pods, groups cache.SharedIndexInformer
	queue        workqueue.TypedRateLimitingInterface[cache.ObjectName]
}

// AddTo has the leader of a manager keep the status.
func AddTo(mgr ctrl.Manager) error {
	typed, typedErr := kubernetes.NewForConfigAndClient(mgr.GetConfig(), mgr.GetHTTPClient())
	groups, watchErr := watches.Custom(mgr, podgroups.SchemeGroupVersion.WithResource("podgroups"))
	if err := errors.Join(typedErr, watchErr, podgroups.AddToScheme(mgr.GetScheme())); err != nil {
		return err
	}
	indexers := cache.Indexers{byGroup: func(pod any) ([]string, error) { return []string{groupOf(pod).String()}, nil }}
	r := &reconciler{
		client: mgr.GetClient(), live: mgr.GetAPIReader(), groups: groups,
		pods: coreinformers.NewFilteredPodInformer(typed, metav1.NamespaceAll, 0, indexers, func(o *metav1.ListOptions) {
			o.LabelSelector = podgroups.PodGroupLabel
		}),
		queue: workqueue.NewTypedRateLimitingQueue(workqueue.DefaultTypedControllerRateLimiter[cache.ObjectName]()),
	}
	podChanged := func(pod any) { r.queue.AddAfter(groupOf(pod), gatherFor) }
	_, podsErr := r.pods.AddEventHandler(cache.ResourceEventHandlerFuncs{
		AddFunc: podChanged, DeleteFunc: podChanged,
		UpdateFunc: func(before, after any) { podChanged(before); podChanged(after) },
	})
	_, groupsErr := r.groups.AddEventHandler(cache.ResourceEventHandlerFuncs{
		AddFunc: func(group any) { r.queue.Add(cache.MetaObjectToName(group.(metav1.Object))) },
		UpdateFunc: func(before, after any) {
			// scheduler-plugins' controller writes to every group. If each answered the other's
			// writes, a difference of opinion would never end.
			if a, b := before.(metav1.Object), after.(metav1.Object); a.GetGeneration() != b.GetGeneration() || a.GetUID() != b.GetUID() {
				r.queue.Add(cache.MetaObjectToName(b))
			}
		},
	})
	return errors.Join(podsErr, groupsErr, r.pods.SetTransform(slim), mgr.Add(r))
}

func groupOf(object any) cache.ObjectName {
	if gone, ok := object.(cache.DeletedFinalStateUnknown); ok {
		object = gone.Obj
	}
	pod := object.(*corev1.Pod)
	return cache.NewObjectName(pod.Namespace, pod.Labels[podgroups.PodGroupLabel])
}

// slim keeps of a pod what its group's status depends on.
func slim(object any) (any, error) {
	pod, ok := object.(*corev1.Pod)
	if !ok {
		return object, nil
	}
	return &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{
			Namespace: pod.Namespace, Name: pod.Name, ResourceVersion: pod.ResourceVersion, DeletionTimestamp: pod.DeletionTimestamp,
			Labels: map[string]string{podgroups.PodGroupLabel: pod.Labels[podgroups.PodGroupLabel]},
		},
		Spec:   corev1.PodSpec{SchedulerName: pod.Spec.SchedulerName, NodeName: pod.Spec.NodeName},
		Status: corev1.PodStatus{Phase: pod.Status.Phase},
	}, nil
}

// Start implements manager.Runnable.
func (r *reconciler) Start(ctx context.Context) error {
	context.AfterFunc(ctx, r.queue.ShutDown)
	go r.pods.RunWithContext(ctx)
	if !cache.WaitForCacheSync(ctx.Done(), r.pods.HasSynced) {
		return nil
	}
	for {
		name, quit := r.queue.Get()
		if quit || ctx.Err() != nil {
			return nil
		}
		if err := client.IgnoreNotFound(r.reconcile(ctx, name)); err != nil {
			ctrl.Log.Error(err, "A PodGroup's status is not written yet", "podGroup", name)
			r.queue.AddRateLimited(name)
		} else {
			r.queue.Forget(name)
		}
		r.queue.Done(name)
	}
}

func (r *reconciler) reconcile(ctx context.Context, name cache.ObjectName) error {
	pods, err := r.pods.GetIndexer().ByIndex(byGroup, name.String())
	if err != nil {
		return err
	}
	var c census
	for _, pod := range pods {
		c.add(pod.(*corev1.Pod))
	}
	if _, exists, _ := r.groups.GetStore().GetByKey(name.String()); !exists || !c.ours && c.waiting+c.starting+c.running > 0 {
		return nil
	}
	// The cache may not show the last write yet.
	var group podgroups.PodGroup
	if err := r.live.Get(ctx, name.AsNamespacedName(), &group); err != nil {
		return err
	}
	if !c.ours && !slices.ContainsFunc(group.ManagedFields, func(f metav1.ManagedFieldsEntry) bool { return f.Manager == fieldManager }) {
		return nil
	}
	status := c.status(&group)
	if status == group.Status {
		return nil
	}
	// A map, because the API's type leaves out a count that falls to zero.
	patch, err := json.Marshal(map[string]any{"status": map[string]any{
		"phase": status.Phase, "running": status.Running, "succeeded": status.Succeeded, "failed": status.Failed,
	}})
	if err != nil {
		return err
	}
	return r.client.Status().Patch(ctx, &group, client.RawPatch(types.MergePatchType, patch), client.FieldOwner(fieldManager))
}
