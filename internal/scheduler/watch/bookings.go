package watch

import (
	"context"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/tools/cache"
	"k8s.io/klog/v2"

	"gangline.dev/gangline/pkg/apis/v1alpha1"
)

// followBookings returns once the inbox has the bookings, or the server has refused to list them. Helm does not
// upgrade CRDs, so this one may come later. The scheduler works without it, and the informer keeps trying.
func (w *Watches) followBookings(ctx context.Context) {
	informer := cache.NewSharedIndexInformer(newListWatch(w.own, "gpureservations", &v1alpha1.GPUReservationList{}), &v1alpha1.GPUReservation{}, 0, nil)
	untilRefused, refused := context.WithCancel(ctx)
	defer refused()
	// This fails only for an informer that has started.
	_ = informer.SetWatchErrorHandlerWithContext(func(ctx context.Context, r *cache.Reflector, err error) {
		if !apierrors.IsNotFound(err) && !apierrors.IsForbidden(err) {
			cache.DefaultWatchErrorHandler(ctx, r, err)
			return
		}
		klog.FromContext(ctx).Info("No bookings are heeded until GPUReservations can be listed: apply the chart's CRDs and roles", "err", err)
		refused()
	})
	registration, err := subscription(w, informer, func(n *News, o metav1.Object, r *v1alpha1.GPUReservation) { put(&n.Bookings, o.GetName(), r) })()
	if err != nil {
		return
	}
	go informer.RunWithContext(ctx)
	// The poll ends at a refusal, and with the process.
	_ = wait.PollUntilContextCancel(untilRefused, 10*time.Millisecond, true, func(context.Context) (bool, error) { return registration.HasSynced(), nil })
}
