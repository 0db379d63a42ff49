package trainingjob

import (
	"cmp"
	"context"
	"slices"
	"sync"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"gangline.dev/gangline/internal/explain"
	"gangline.dev/gangline/pkg/apis/v1alpha1"
)

// atOnce is the most writes that one job has in flight.
const atOnce = 32

// obstacle is why a part of a job was not made.
type obstacle struct{ reason, message string }

// createParts makes the Service, the token and the members' pods, up to the first that fails.
func (r *reconciler) createParts(ctx context.Context, job *Job, members []member, others []*corev1.Pod) *obstacle {
	if job.Problem != nil && len(members) > 0 {
		return &obstacle{reasonInvalidSpec, explain.Clip(job.Problem.Error())}
	}
	for _, pod := range others {
		if ofNamesake(job, pod) {
			return &obstacle{reasonNamesake, explain.Namesake("Pod", pod.Name)}
		}
	}
	var k key
	if job.Spec.Master != nil {
		var err error
		if k, err = r.keys.get(ctx); err != nil {
			return &obstacle{reasonCreateFailed, explain.CannotCreate("Secret", job.secretName(), err)}
		}
	}
	if o := r.createFixtures(ctx, job, k); o != nil {
		return o
	}
	if slices.Contains(members, theMaster) {
		// The last master's final snapshot may have been stored between the reading of the job and of its pods.
		latest, err := r.liveJob(ctx, client.ObjectKeyFromObject(job))
		if err != nil {
			return &obstacle{reasonCreateFailed, explain.CannotCreate("Pod", job.podName(theMaster), err)}
		}
		if latest.UID == job.UID {
			job.Status.MasterSnapshot = latest.Status.MasterSnapshot
		}
	}
	return inBatches(members, func(m member) *obstacle { return r.createPart(ctx, job, "Pod", job.pod(m, r.settings, k)) })
}

// createFixtures makes the Service and the token. The Service is looked up first, because a full
// ResourceQuota would refuse it before its name is looked at.
func (r *reconciler) createFixtures(ctx context.Context, job *Job, k key) *obstacle {
	found, err := r.lookUp(ctx, job, "Service", job.Name)
	switch {
	case err == nil:
		if o := inTheWay(job, "Service", found); o != nil {
			return o
		}
		return r.createToken(ctx, job, k, found.UID)
	case !apierrors.IsNotFound(err):
		return &obstacle{reasonCreateFailed, explain.CannotCreate("Service", job.Name, err)}
	}
	if o := r.checkTokenName(ctx, job); o != nil {
		return o
	}
	service := job.service()
	if err := r.client.Create(ctx, service); err != nil {
		return &obstacle{reasonCreateFailed, explain.CannotCreate("Service", job.Name, err)}
	}
	return r.createToken(ctx, job, k, service.UID)
}

// inBatches calls f on ever more items at once, so that a mistake that they share costs one call.
// It stops at the first result that is not zero.
func inBatches[T any, R comparable](items []T, f func(T) R) (first R) {
	var zero R
	for size := 1; len(items) > 0 && first == zero; size = min(2*size, atOnce) {
		results := make([]R, min(size, len(items)))
		var all sync.WaitGroup
		for i := range results {
			all.Go(func() { results[i] = f(items[i]) })
		}
		all.Wait()
		first, items = cmp.Or(results...), items[len(results):]
	}
	return first
}

func ofNamesake(job *Job, object metav1.Object) bool {
	ref := metav1.GetControllerOfNoCopy(object)
	return ref != nil && ref.APIVersion == Kind.GroupVersion().String() && ref.Kind == Kind.Kind && ref.Name == job.Name && ref.UID != job.UID
}

// lookUp returns the metadata of whatever has a name now.
func (r *reconciler) lookUp(ctx context.Context, job *Job, kind, name string) (*metav1.PartialObjectMetadata, error) {
	found := &metav1.PartialObjectMetadata{TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: kind}}
	return found, r.live.Get(ctx, client.ObjectKey{Namespace: job.Namespace, Name: name}, found)
}

func (r *reconciler) createPart(ctx context.Context, job *Job, kind string, part client.Object) *obstacle {
	err := r.client.Create(ctx, part)
	if apierrors.IsAlreadyExists(err) {
		if found, err := r.lookUp(ctx, job, kind, part.GetName()); err == nil {
			return inTheWay(job, kind, found)
		}
	}
	if err != nil {
		return &obstacle{reasonCreateFailed, explain.CannotCreate(kind, part.GetName(), err)}
	}
	return nil
}

// inTheWay returns nil if an object is the job's own. Nothing else is ever adopted.
func inTheWay(job *Job, kind string, found metav1.Object) *obstacle {
	switch {
	case owns(job, found):
		return nil
	case ofNamesake(job, found):
		return &obstacle{reasonNamesake, explain.Namesake(kind, found.GetName())}
	}
	return &obstacle{reasonNameTaken, explain.NameTaken(kind, found.GetName())}
}

func owns(job *Job, object metav1.Object) bool {
	return metav1.IsControlledBy(object, job) && object.GetLabels()[v1alpha1.LabelJob] == job.Name
}

// rollBack removes what a job has made, unless some of it is at work. Ended pods stay for their logs.
func (r *reconciler) rollBack(ctx context.Context, job *Job) error {
	own, _, err := listPods(ctx, r.live, job)
	if err != nil {
		return err
	}
	var idle []*corev1.Pod
	for _, pod := range own {
		if placed(pod) {
			return nil
		}
		if waiting(pod) {
			idle = append(idle, pod)
		}
	}
	// The gang is not whole, so none of these is about to get a node.
	err = inBatches(idle, func(pod *corev1.Pod) error {
		return client.IgnoreNotFound(r.client.Delete(ctx, pod, client.Preconditions{UID: &pod.UID}))
	})
	return cmp.Or(err, r.removeFixtures(ctx, job))
}

func (r *reconciler) removePods(ctx context.Context, pods []*corev1.Pod) error {
	return inBatches(pods, func(pod *corev1.Pod) error {
		same := client.Preconditions{UID: &pod.UID}
		if waiting(pod) {
			// If it has got a node meanwhile, the job must be thought over again.
			same.ResourceVersion = &pod.ResourceVersion
		}
		return client.IgnoreNotFound(r.client.Delete(ctx, pod, same))
	})
}

// removeFixtures removes the Service. The garbage collector then removes the token.
func (r *reconciler) removeFixtures(ctx context.Context, job *Job) error {
	found, err := r.lookUp(ctx, job, "Service", job.Name)
	if err == nil && owns(job, found) {
		err = r.client.Delete(ctx, job.service(), client.Preconditions{UID: &found.UID})
	}
	return client.IgnoreNotFound(err)
}

// stopPods ends pods without deleting them, by giving each a deadline that has passed.
func (r *reconciler) stopPods(ctx context.Context, pods []*corev1.Pod) error {
	return inBatches(pods, func(pod *corev1.Pod) error {
		stopped := pod.DeepCopy()
		stopped.Spec.ActiveDeadlineSeconds = new(int64(1))
		return client.IgnoreNotFound(r.client.Patch(ctx, stopped, client.MergeFromWithOptions(pod, client.MergeFromWithOptimisticLock{})))
	})
}
