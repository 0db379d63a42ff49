package watch

import (
	"context"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/cache"

	"gangline.dev/gangline/pkg/apis/v1alpha1"
)

// FollowGPUUsages feeds the inbox with them until ctx ends, and returns at once. Every node writes one up
// to twice a minute, so they are not watched unless something needs them.
func FollowGPUUsages(ctx context.Context, own cache.Getter, in *Inbox) error {
	informer := cache.NewSharedIndexInformer(newListWatch(own, "gpuusages", &v1alpha1.GPUUsageList{}), &v1alpha1.GPUUsage{}, 0, nil)
	if err := informer.SetTransform(dropManagedFields); err != nil {
		return err
	}
	w := &Watches{inbox: in}
	follow(w, informer, func(n *News, o metav1.Object, u *v1alpha1.GPUUsage) { put(&n.GPUUsages, o.GetName(), u) })
	go informer.RunWithContext(ctx)
	_, err := w.subscribe[0]()
	return err
}
