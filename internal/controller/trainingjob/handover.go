package trainingjob

import (
	"context"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"gangline.dev/gangline/internal/master"
	"gangline.dev/gangline/internal/request"
	"gangline.dev/gangline/pkg/apis/v1alpha1"
)

const (
	askStoppingEvery = 500 * time.Millisecond
	masterContainer  = "master"
)

// handsOver reports whether a pod is that of a master without a volume, and has been deleted.
func handsOver(pod client.Object) bool {
	return pod.GetDeletionTimestamp() != nil && slices.Contains(pod.GetFinalizers(), v1alpha1.FinalizerSnapshot)
}

// handOver stores the final snapshot of a master whose pod was deleted, and then lets the pod go.
// The successor has the same name, so it cannot be made before that.
func (r *reconciler) handOver(ctx context.Context, req reconcile.Request) (reconcile.Result, error) {
	var pod corev1.Pod
	if err := r.cache.Get(ctx, req.NamespacedName, &pod); err != nil || !handsOver(&pod) {
		return reconcile.Result{}, client.IgnoreNotFound(err)
	}
	// A pod has no grace period left if it never had a node, or was deleted by force or with its node.
	over := request.Ended(&pod) || ptr.Deref(pod.DeletionGracePeriodSeconds, 0) == 0
	err := r.storeLatest(ctx, &pod)
	if err == nil && over {
		released := pod.DeepCopy()
		controllerutil.RemoveFinalizer(released, v1alpha1.FinalizerSnapshot)
		err = r.client.Patch(ctx, released, client.MergeFromWithOptions(&pod, client.MergeFromWithOptimisticLock{}))
	}
	// Past its grace period a master no longer runs, and the watch will report the pod's end.
	if apierrors.IsConflict(err) || err == nil && !over && time.Now().Before(pod.DeletionTimestamp.Time) {
		return reconcile.Result{RequeueAfter: askStoppingEvery}, nil
	}
	return reconcile.Result{}, client.IgnoreNotFound(err)
}

// storeLatest stores the snapshot that a master has left in its pod's status, or else asks it for one.
func (r *reconciler) storeLatest(ctx context.Context, pod *corev1.Pod) error {
	job, err := r.unfinishedJobOf(ctx, pod)
	if err != nil {
		return err
	}
	snapshot := finalSnapshot(pod)
	if snapshot == "" {
		return r.collect(ctx, job, pod)
	}
	if job == nil {
		return nil
	}
	status := job.Status.DeepCopy()
	status.MasterSnapshot = snapshot
	return r.writeStatus(ctx, job, status)
}

// unfinishedJobOf returns nil if a pod's job has finished or is gone.
func (r *reconciler) unfinishedJobOf(ctx context.Context, pod *corev1.Pod) (*Job, error) {
	owner := metav1.GetControllerOfNoCopy(pod)
	if owner == nil {
		return nil, nil
	}
	job, err := r.liveJob(ctx, client.ObjectKey{Namespace: pod.Namespace, Name: owner.Name})
	if err != nil || !owns(job, pod) || job.finished() || job.DeletionTimestamp != nil {
		return nil, client.IgnoreNotFound(err)
	}
	return job, nil
}

// finalSnapshot returns the snapshot in the termination message of a master's container, where it may
// follow a message of the runtime's. That of an earlier run of the container is out of date.
func finalSnapshot(pod *corev1.Pod) string {
	for _, c := range pod.Status.ContainerStatuses {
		if end := c.State.Terminated; c.Name == masterContainer && end != nil {
			return master.FindSnapshot(end.Message)
		}
	}
	return ""
}
