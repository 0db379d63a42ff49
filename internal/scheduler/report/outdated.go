package report

import (
	"context"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/klog/v2"
)

// DeleteWaiting deletes as many pods as it can in some time, and none that has changed since it was
// seen, as by getting a node. The caller asks again for those that are left.
func (r *Reporter) DeleteWaiting(ctx context.Context, pods []*corev1.Pod, within time.Duration) {
	until := time.Now().Add(within)
	ctx, cancel := context.WithTimeout(ctx, within+RequestTimeout)
	defer cancel()
	for _, pod := range pods {
		unchanged := &metav1.Preconditions{UID: &pod.UID, ResourceVersion: &pod.ResourceVersion}
		err := r.client.CoreV1().Pods(pod.Namespace).Delete(ctx, pod.Name, metav1.DeleteOptions{Preconditions: unchanged})
		if err != nil && !apierrors.IsNotFound(err) && !apierrors.IsConflict(err) {
			klog.FromContext(ctx).Error(err, "An outdated pod could not be deleted", "pod", klog.KObj(pod))
		}
		if time.Now().After(until) {
			return
		}
	}
}
