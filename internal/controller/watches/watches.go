// Package watches gives controllers two kinds of cache that the manager lacks: one that is limited
// by a label, and one whose CRD may be missing. It knows nothing of what they are used for.
package watches

import (
	"context"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/dynamic/dynamicinformer"
	toolscache "k8s.io/client-go/tools/cache"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/manager"
)

// Labelled returns a cache of only those objects that match a label selector.
func Labelled(mgr manager.Manager, selector string) (cache.Cache, error) {
	parsed, err := labels.Parse(selector)
	if err != nil {
		return nil, err
	}
	c, err := cache.New(mgr.GetConfig(), cache.Options{
		HTTPClient: mgr.GetHTTPClient(), Scheme: mgr.GetScheme(), Mapper: mgr.GetRESTMapper(),
		DefaultLabelSelector: parsed, DefaultTransform: cache.TransformStripManagedFields(),
	})
	if err != nil {
		return nil, err
	}
	return c, mgr.Add(c)
}

// Custom returns an informer of unstructured objects, which the leader runs. It waits for a
// missing CRD. The manager's cache would end the process instead, and the webhooks with it.
func Custom(mgr manager.Manager, resource schema.GroupVersionResource) (toolscache.SharedIndexInformer, error) {
	client, err := dynamic.NewForConfigAndClient(mgr.GetConfig(), mgr.GetHTTPClient())
	if err != nil {
		return nil, err
	}
	informer := dynamicinformer.NewFilteredDynamicInformer(client, resource, metav1.NamespaceAll, 0, nil, nil).Informer()
	if err := informer.SetTransform(cache.TransformStripManagedFields()); err != nil {
		return nil, err
	}
	return informer, mgr.Add(manager.RunnableFunc(func(ctx context.Context) error {
		informer.RunWithContext(ctx)
		return nil
	}))
}
