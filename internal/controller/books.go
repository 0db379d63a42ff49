package controller

import (
	"context"
	"errors"

	"k8s.io/client-go/informers"
	"k8s.io/client-go/kubernetes"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	ctrlmetrics "sigs.k8s.io/controller-runtime/pkg/metrics"

	"gangline.dev/gangline/internal/apiclient"
	"gangline.dev/gangline/internal/usage"
	"gangline.dev/gangline/pkg/apis/v1alpha1"
)

// keepBooks returns books that follow the cluster once the manager starts, and adds their writer to it.
func keepBooks(ctx context.Context, mgr ctrl.Manager, namespace string, withClaims bool) (*usage.Books, error) {
	clientset, clientsetErr := kubernetes.NewForConfigAndClient(mgr.GetConfig(), mgr.GetHTTPClient())
	own, ownErr := apiclient.New(mgr.GetConfig())
	quotas, quotasErr := mgr.GetCache().GetInformer(ctx, &v1alpha1.UserQuota{})
	usages, usagesErr := mgr.GetCache().GetInformer(ctx, &v1alpha1.UserUsage{})
	topologies, topologiesErr := mgr.GetCache().GetInformer(ctx, &v1alpha1.GPUTopology{})
	reports, reportsErr := mgr.GetCache().GetInformer(ctx, &v1alpha1.GPUUsage{})
	if err := errors.Join(clientsetErr, ownErr, quotasErr, usagesErr, topologiesErr, reportsErr); err != nil {
		return nil, err
	}
	factory := informers.NewSharedInformerFactoryWithOptions(clientset, 0, informers.WithTransform(cache.TransformStripManagedFields()))
	if withClaims {
		if err := factory.Resource().V1().ResourceClaims().Informer().SetTransform(usage.SlimClaim); err != nil {
			return nil, err
		}
	}
	books, err := usage.New(usage.Sources{Client: clientset, Factory: factory, Claims: withClaims, Quotas: quotas, Usages: usages, Topologies: topologies, Reports: reports})
	if err != nil {
		return nil, err
	}
	writer := usage.NewWriter(books, own)
	onLeader := manager.RunnableFunc(func(ctx context.Context) error {
		writer.Lead()
		go usage.NewNameKeeper(books, clientset.CoreV1().ConfigMaps(namespace)).Run(ctx)
		return ctrlmetrics.Registry.Register(books.Metrics())
	})
	startFactory := everyReplica(func(ctx context.Context) { factory.Start(ctx.Done()) })
	return books, errors.Join(mgr.Add(startFactory), mgr.Add(everyReplica(books.WatchPods)), mgr.Add(everyReplica(writer.Run)), mgr.Add(onLeader))
}

// everyReplica runs without waiting to be the leader.
type everyReplica func(context.Context)

func (everyReplica) NeedLeaderElection() bool { return false }

func (run everyReplica) Start(ctx context.Context) error {
	run(ctx)
	return nil
}
