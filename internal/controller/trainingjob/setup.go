package trainingjob

import (
	"context"
	"errors"
	"flag"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	toolscache "k8s.io/client-go/tools/cache"
	"k8s.io/client-go/tools/events"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/predicate"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
	"sigs.k8s.io/controller-runtime/pkg/source"

	"gangline.dev/gangline/internal/controller/watches"
	"gangline.dev/gangline/pkg/apis/v1alpha1"
)

const (
	workers = 8
	// masterWorkers mostly wait, for masters that are out of reach.
	masterWorkers = 32
)

// Settings are the controller's flags.
type Settings struct{ masterImage, masterPullPolicy string }

// AddFlags declares the flags that fill s.
func (s *Settings) AddFlags(fs *flag.FlagSet) {
	fs.StringVar(&s.masterImage, "master-image", "gangline", "the `image` that has gangline-master, for TrainingJobs")
	fs.StringVar(&s.masterPullPolicy, "master-image-pull-policy", string(corev1.PullIfNotPresent), "that image's pull `policy`")
}

type reconciler struct {
	settings Settings
	// client is for writing. The cache has the pods and Services that carry a job's label.
	client      client.Client
	cache, live client.Reader
	jobs        toolscache.Store
	events      events.EventRecorder
	memos       memos
	keys        *keys
}

// AddTo has the leader of a manager run TrainingJobs. The namespace is the controller's own.
func AddTo(mgr ctrl.Manager, namespace string, s Settings) error {
	parts, partsErr := watches.Labelled(mgr, v1alpha1.LabelJob)
	jobs, jobsErr := watches.Custom(mgr, v1alpha1.GroupVersion.WithResource("trainingjobs"))
	if err := errors.Join(partsErr, jobsErr); err != nil {
		return err
	}
	r := &reconciler{
		settings: s, client: mgr.GetClient(), cache: parts, live: mgr.GetAPIReader(), jobs: jobs.GetStore(),
		events: mgr.GetEventRecorder("gangline-controller"), memos: memos{all: map[types.NamespacedName]memo{}},
		keys: &keys{client: mgr.GetClient(), live: mgr.GetAPIReader(), namespace: namespace},
	}
	toJob := handler.EnqueueRequestsFromMapFunc(r.partChanged)
	// followProgress queues its job again on a timer. Its own write of the status must not queue it sooner.
	respecified := []predicate.Predicate{predicate.GenerationChangedPredicate{}}
	return errors.Join(
		ctrl.NewControllerManagedBy(mgr).Named("trainingjob").WithOptions(controller.Options{MaxConcurrentReconciles: workers}).
			WatchesRawSource(&source.Informer{Informer: jobs, Handler: &handler.EnqueueRequestForObject{}}).
			WatchesRawSource(source.Kind[client.Object](parts, &corev1.Pod{}, toJob)).
			WatchesRawSource(source.Kind[client.Object](parts, &corev1.Service{}, toJob)).
			Complete(r),
		ctrl.NewControllerManagedBy(mgr).Named("trainingjob-progress").WithOptions(controller.Options{MaxConcurrentReconciles: masterWorkers}).
			WatchesRawSource(&source.Informer{Informer: jobs, Handler: &handler.EnqueueRequestForObject{}, Predicates: respecified}).
			Complete(reconcile.Func(r.followProgress)),
		ctrl.NewControllerManagedBy(mgr).Named("trainingjob-handover").WithOptions(controller.Options{MaxConcurrentReconciles: masterWorkers}).
			WatchesRawSource(source.Kind[client.Object](parts, &corev1.Pod{}, &handler.EnqueueRequestForObject{}, predicate.NewPredicateFuncs(handsOver))).
			Complete(reconcile.Func(r.handOver)),
	)
}

// partChanged goes by the label and not by the owner, so that a namesake's pods wake a job too.
func (r *reconciler) partChanged(_ context.Context, part client.Object) []reconcile.Request {
	if pod, ok := part.(*corev1.Pod); ok && disruption(pod) != nil {
		if ref := metav1.GetControllerOfNoCopy(pod); ref != nil && ref.Kind == Kind.Kind {
			job := &metav1.ObjectMeta{Namespace: pod.Namespace, Name: ref.Name, UID: ref.UID}
			r.memos.update(job, func(m *memo) { m.disrupted = later(m.disrupted, disruptedAt(pod)) })
		}
	}
	return []reconcile.Request{{NamespacedName: types.NamespacedName{Namespace: part.GetNamespace(), Name: part.GetLabels()[v1alpha1.LabelJob]}}}
}
