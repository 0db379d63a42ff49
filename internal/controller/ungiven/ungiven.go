// Package ungiven evicts the pods that an agent reports for using GPUs which they were not given, if
// their owners are limited. The agents judge the evidence, and know nothing of quotas.
package ungiven

import (
	"context"
	"errors"
	"flag"
	"slices"

	"github.com/prometheus/client_golang/prometheus"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/tools/events"
	"k8s.io/utils/lru"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/event"
	ctrlmetrics "sigs.k8s.io/controller-runtime/pkg/metrics"
	"sigs.k8s.io/controller-runtime/pkg/predicate"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"gangline.dev/gangline/internal/accounting"
	"gangline.dev/gangline/internal/explain"
	"gangline.dev/gangline/internal/request"
	"gangline.dev/gangline/pkg/apis/v1alpha1"
	"gangline.dev/gangline/pkg/quota"
	"gangline.dev/gangline/pkg/topology"
)

const (
	// graceSeconds is short, since the pod goes on using the GPUs until it has ended. With none, the
	// pod would be gone from the API server before its processes had.
	graceSeconds = 5
	// mostRemembered bounds the memory that the owners of reported pods take.
	mostRemembered = 10000
)

// Settings are the command's flags.
type Settings struct{ sparedNamespaces []string }

// AddFlags declares the flags that fill s.
func (s *Settings) AddFlags(fs *flag.FlagSet) {
	fs.Func("spared-namespace", "a namespace whose pods are never evicted for using GPUs that they were not given; may be repeated", func(name string) error {
		s.sparedNamespaces = append(s.sparedNamespaces, name)
		return nil
	})
}

// Books tells who is limited.
type Books interface {
	Ready() error
	Allowances(quota.User) []quota.Allowance
}

type reconciler struct {
	settings Settings
	books    Books
	// client reads GPUUsages from the manager's cache, and live asks the API server.
	client    client.Client
	live      client.Reader
	events    events.EventRecorder
	evictions *prometheus.CounterVec
	// known has the ownership of reported pods by UID, so that a pod which may stay costs one request in all.
	known *lru.Cache
}

// ownership is what decides whether a reported pod may stay. It never changes.
type ownership struct {
	namespace string
	owner     quota.User
}

// AddTo has the leader of a manager evict.
func AddTo(mgr ctrl.Manager, settings Settings, books Books) error {
	r := &reconciler{
		settings: settings, books: books, client: mgr.GetClient(), live: mgr.GetAPIReader(),
		events: mgr.GetEventRecorder("gangline-controller"), known: lru.New(mostRemembered),
		evictions: prometheus.NewCounterVec(prometheus.CounterOpts{
			Name: "gangline_ungiven_gpu_evictions_total", Help: "Pods evicted for using GPUs that they were not given.",
		}, []string{"namespace"}),
	}
	if err := ctrlmetrics.Registry.Register(r.evictions); err != nil {
		return err
	}
	// An agent writes its report again for as long as a pod goes on. So only a write counts: what lies
	// there from before may be of any age.
	written := predicate.Funcs{
		CreateFunc: func(e event.CreateEvent) bool { return !e.IsInInitialList },
		UpdateFunc: predicate.ResourceVersionChangedPredicate{}.Update,
	}
	return ctrl.NewControllerManagedBy(mgr).Named("ungiven-gpus").For(&v1alpha1.GPUUsage{}, builder.WithPredicates(written)).Complete(r)
}

// Reconcile acts on one node's report.
func (r *reconciler) Reconcile(ctx context.Context, node reconcile.Request) (reconcile.Result, error) {
	var report v1alpha1.GPUUsage
	if err := r.client.Get(ctx, node.NamespacedName, &report); err != nil {
		return reconcile.Result{}, client.IgnoreNotFound(err)
	}
	if len(report.Status.Ungiven) == 0 {
		return reconcile.Result{}, nil
	}
	if err := r.books.Ready(); err != nil {
		return reconcile.Result{}, err
	}
	gpus := map[types.UID]topology.Set{}
	for _, use := range report.Status.Ungiven {
		if known, ok := r.known.Get(use.PodUID); !ok || r.mustGo(known.(ownership)) {
			gpus[use.PodUID] |= topology.SetOf(int(use.GPU))
		}
	}
	if len(gpus) == 0 {
		return reconcile.Result{}, nil
	}
	// An agent may write only its own node's report, and so has no other node's pods evicted.
	var pods corev1.PodList
	if err := r.live.List(ctx, &pods, client.MatchingFields{"spec.nodeName": node.Name}); err != nil {
		return reconcile.Result{}, err
	}
	var errs error
	for i := range pods.Items {
		pod := &pods.Items[i]
		if gpus[pod.UID] == 0 {
			continue
		}
		o := ownership{pod.Namespace, accounting.Owner(pod)}
		r.known.Add(pod.UID, o)
		if r.mustGo(o) {
			errs = errors.Join(errs, r.evict(ctx, pod, explain.EvictedForUngivenGPUs(node.Name, gpus[pod.UID], o.owner.Name)))
		}
	}
	return reconcile.Result{}, errs
}

func (r *reconciler) mustGo(o ownership) bool {
	return !slices.Contains(r.settings.sparedNamespaces, o.namespace) && len(r.books.Allowances(o.owner)) > 0
}

// evict deletes a pod, or cuts the grace period of one that its owner has deleted, which the agent then holds
// it to. The Eviction API would let a disruption budget shield the pod, and mark it as disrupted,
// which its Job may not count as a failure.
func (r *reconciler) evict(ctx context.Context, pod *corev1.Pod, why string) error {
	if left := pod.DeletionGracePeriodSeconds; request.Ended(pod) || left != nil && *left <= graceSeconds {
		return nil
	}
	err := r.client.Delete(ctx, pod, client.GracePeriodSeconds(graceSeconds), client.Preconditions(*metav1.NewUIDPreconditions(string(pod.UID))))
	switch {
	case apierrors.IsNotFound(err), apierrors.IsConflict(err):
		return nil
	case err != nil:
		return err
	}
	r.events.Eventf(pod, nil, corev1.EventTypeWarning, "EvictedForUngivenGPUs", "Evict", "%s", why)
	r.evictions.WithLabelValues(pod.Namespace).Inc()
	return nil
}
