// Package roles cleans up after jobs that are put together by hand: when the rest of a PodGroup has
// finished, it removes the roles that the group's annotation names. It knows nothing of TrainingJobs.
package roles

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"
	"unicode"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	toolscache "k8s.io/client-go/tools/cache"
	"k8s.io/client-go/tools/events"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
	"sigs.k8s.io/controller-runtime/pkg/source"
	podgroups "sigs.k8s.io/scheduler-plugins/apis/scheduling/v1alpha1"

	"gangline.dev/gangline/internal/accounting"
	"gangline.dev/gangline/internal/controller/watches"
	"gangline.dev/gangline/internal/explain"
	"gangline.dev/gangline/internal/request"
	"gangline.dev/gangline/pkg/apis/v1alpha1"
)

type reconciler struct {
	// client reads Jobs from the manager's cache, and pods is a cache of the pods that name a PodGroup.
	client     client.Client
	pods, live client.Reader
	groups     toolscache.Store
	events     events.EventRecorder
}

// AddTo has the leader of a manager clean up.
func AddTo(mgr ctrl.Manager) error {
	pods, podsErr := watches.Labelled(mgr, podgroups.PodGroupLabel)
	groups, groupsErr := watches.Custom(mgr, podgroups.SchemeGroupVersion.WithResource("podgroups"))
	if err := errors.Join(podsErr, groupsErr, batchv1.AddToScheme(mgr.GetScheme())); err != nil {
		return err
	}
	toGroup := handler.EnqueueRequestsFromMapFunc(func(_ context.Context, object client.Object) []reconcile.Request {
		labels := object.GetLabels()
		if job, ok := object.(*batchv1.Job); ok {
			labels = job.Spec.Template.Labels
		}
		if name := labels[podgroups.PodGroupLabel]; name != "" {
			return []reconcile.Request{{NamespacedName: types.NamespacedName{Namespace: object.GetNamespace(), Name: name}}}
		}
		return nil
	})
	return ctrl.NewControllerManagedBy(mgr).Named("cleanup-roles").
		WatchesRawSource(&source.Informer{Informer: groups, Handler: &handler.EnqueueRequestForObject{}}).
		WatchesRawSource(source.Kind[client.Object](pods, &corev1.Pod{}, toGroup)).
		Watches(&batchv1.Job{}, toGroup).
		Complete(&reconciler{
			client: mgr.GetClient(), pods: pods, live: mgr.GetAPIReader(), groups: groups.GetStore(), events: mgr.GetEventRecorder("gangline-controller"),
		})
}

// group is a PodGroup and the roles that it wants removed.
type group struct {
	client.Object
	roles []string
}

func (g group) has(labels map[string]string) bool {
	return labels[podgroups.PodGroupLabel] == g.GetName()
}

func (g group) removes(labels map[string]string) bool {
	return g.has(labels) && slices.Contains(g.roles, strings.ToLower(labels[v1alpha1.LabelRole]))
}

// Reconcile cleans up one PodGroup, if it is time.
func (r *reconciler) Reconcile(ctx context.Context, req reconcile.Request) (reconcile.Result, error) {
	item, exists, err := r.groups.GetByKey(req.String())
	if !exists {
		return reconcile.Result{}, err
	}
	g := group{Object: item.(client.Object)}
	g.roles = strings.FieldsFunc(strings.ToLower(g.GetAnnotations()[v1alpha1.AnnotationCleanupRoles]), func(r rune) bool {
		return r == ',' || r == ';' || unicode.IsSpace(r)
	})
	if len(g.roles) == 0 {
		return reconcile.Result{}, nil
	}
	if spent, _, err := survey(ctx, g, r.pods, r.client); len(spent) == 0 {
		return reconcile.Result{}, err
	}
	// The caches may lack a trainer that has only just been made.
	spent, owners, err := survey(ctx, g, r.live, r.live)
	for _, pod := range spent {
		failure := r.remove(ctx, g, pod, owners)
		if _, ok := errors.AsType[leftAlone](failure); ok {
			r.events.Eventf(g.Object, pod, corev1.EventTypeWarning, "RoleLeftAlone", "CleanUp", "%s", explain.RoleLeftAlone(pod.Name, failure))
		} else {
			err = errors.Join(err, client.IgnoreNotFound(failure))
		}
	}
	return reconcile.Result{}, err
}

// survey returns the pods whose work is over, and the owners of the finished rest of the group.
func survey(ctx context.Context, g group, podReader, jobReader client.Reader) (spent []*corev1.Pod, owners []string, err error) {
	var pods corev1.PodList
	var jobs batchv1.JobList
	here := client.InNamespace(g.GetNamespace())
	if err := errors.Join(
		podReader.List(ctx, &pods, here, client.MatchingLabels{podgroups.PodGroupLabel: g.GetName()}, client.UnsafeDisableDeepCopy),
		jobReader.List(ctx, &jobs, here, client.UnsafeDisableDeepCopy),
	); err != nil {
		return nil, nil, err
	}
	spent, owners = g.spent(pods.Items, jobs.Items)
	return spent, owners, nil
}

func (g group) spent(pods []corev1.Pod, jobs []batchv1.Job) (spent []*corev1.Pod, owners []string) {
	var ends []time.Time
	// Only a Job knows whether its failed pods will be replaced, and it may have deleted them.
	for i := range jobs {
		if job := &jobs[i]; g.has(job.Spec.Template.Labels) && !g.removes(job.Spec.Template.Labels) {
			ends, owners = append(ends, jobEnd(job)), append(owners, ownerOf(job))
		}
	}
	for i := range pods {
		switch pod := &pods[i]; {
		case g.removes(pod.Labels):
			spent = append(spent, pod)
		case !ofJob(pod):
			ends, owners = append(ends, podEnd(pod)), append(owners, ownerOf(pod))
		}
	}
	if len(ends) == 0 || slices.ContainsFunc(ends, time.Time.IsZero) {
		return nil, nil
	}
	// One PodGroup may serve several runs. A pod that was created after this run ended is for the next.
	end := slices.MaxFunc(ends, time.Time.Compare)
	return slices.DeleteFunc(spent, func(pod *corev1.Pod) bool {
		return pod.CreationTimestamp.After(end) || pod.DeletionTimestamp != nil || request.Ended(pod)
	}), owners
}

func ofJob(pod *corev1.Pod) bool {
	ref := metav1.GetControllerOfNoCopy(pod)
	return ref != nil && ref.APIVersion == batchv1.SchemeGroupVersion.String() && ref.Kind == "Job"
}

// jobEnd is zero for a Job that has not finished.
func jobEnd(job *batchv1.Job) time.Time {
	for _, c := range job.Status.Conditions {
		if (c.Type == batchv1.JobComplete || c.Type == batchv1.JobFailed) && c.Status == corev1.ConditionTrue {
			return c.LastTransitionTime.Time
		}
	}
	return time.Time{}
}

// podEnd is zero for a pod that has not finished its work. That includes a pod that was evicted or
// deleted, and a failed pod that its controller will replace.
func podEnd(pod *corev1.Pod) time.Time {
	if !request.Ended(pod) || pod.DeletionTimestamp != nil || pod.Status.Phase == corev1.PodFailed && metav1.GetControllerOfNoCopy(pod) != nil {
		return time.Time{}
	}
	end := pod.CreationTimestamp.Time
	for _, c := range pod.Status.Conditions {
		if c.Type == corev1.DisruptionTarget && c.Status == corev1.ConditionTrue {
			return time.Time{}
		}
		if c.LastTransitionTime.After(end) {
			end = c.LastTransitionTime.Time
		}
	}
	return end
}

func ownerOf(object metav1.Object) string { return accounting.Owner(object).Name }

// leftAlone is a reason not to touch a pod, which trying again will not change.
type leftAlone struct{ error }

func leave(format string, args ...any) error { return leftAlone{fmt.Errorf(format, args...)} }
