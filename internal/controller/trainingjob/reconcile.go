package trainingjob

import (
	"cmp"
	"context"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"gangline.dev/gangline/pkg/apis/v1alpha1"
)

// A job whose parts cannot be made is tried again after firstRetry, then twice that, and so on.
const (
	firstRetry   = time.Second
	longestRetry = time.Minute
)

// Reconcile brings one job a step closer to what it should be.
func (r *reconciler) Reconcile(ctx context.Context, req reconcile.Request) (reconcile.Result, error) {
	p, err := r.step(ctx, req.NamespacedName)
	switch {
	case apierrors.IsConflict(err) || apierrors.IsNotFound(err):
		// The watch will report the change that conflicted, and that queues the job again.
		return reconcile.Result{}, nil
	case err != nil || p == nil || p.wake.IsZero():
		return reconcile.Result{}, err
	}
	return reconcile.Result{RequeueAfter: max(time.Until(p.wake), time.Millisecond)}, nil
}

func (r *reconciler) step(ctx context.Context, key client.ObjectKey) (*plan, error) {
	job, err := r.cachedJob(key)
	if job == nil || job.DeletionTimestamp != nil {
		// The garbage collector does the rest.
		r.memos.forget(key)
		return nil, err
	}
	p, _, err := r.plan(ctx, r.cache, job)
	if err != nil {
		return nil, err
	}
	if !p.changesRecord() && len(p.remove)+len(p.stop) == 0 && !r.shouldCreate(ctx, p) {
		if err := r.writeStatus(ctx, job, &p.status); err != nil {
			return nil, err
		}
		return p, r.retire(ctx, p)
	}

	// A cache that is behind would bring back the servers of a finished job, or count a pod twice.
	// So what cannot be taken back is decided again, on what the API server says now.
	job, err = r.liveJob(ctx, key)
	if err != nil || job.DeletionTimestamp != nil {
		return nil, err
	}
	p, others, err := r.plan(ctx, r.live, job)
	if err != nil {
		return nil, err
	}
	return p, r.carryOut(ctx, p, others)
}

// carryOut writes the status first, so that no pod goes before its outcome is on record.
func (r *reconciler) carryOut(ctx context.Context, p *plan, others []*corev1.Pod) error {
	if p.status.CompletionTime != nil && !p.job.finished() {
		if state := r.askMaster(ctx, p.pods[theMaster]); state != nil {
			p.status.Progress = progressOf(state.Progress)
		}
	}
	if err := r.writeStatus(ctx, p.job, &p.status); err != nil {
		return err
	}
	if err := cmp.Or(r.removePods(ctx, p.remove), r.stopPods(ctx, p.stop)); err != nil {
		return err
	}
	if !r.shouldCreate(ctx, p) {
		return r.retire(ctx, p)
	}
	o := r.createParts(ctx, p.job, p.create, others)
	var err error
	r.memos.update(p.job, func(m *memo) { m.noteAttempt(p.job, o, time.Now()) })
	p.wakeAt(r.memos.get(p.job).retryAt)
	if o != nil {
		err = r.rollBack(ctx, p.job)
	}
	p.noteCreation(o)
	return cmp.Or(r.writeStatus(ctx, p.job, &p.status), err)
}

// plan also returns the pods that have the job's label but are not its own.
func (r *reconciler) plan(ctx context.Context, from client.Reader, job *Job) (*plan, []*corev1.Pod, error) {
	own, others, err := listPods(ctx, from, job)
	if err != nil {
		return nil, nil, err
	}
	m := r.memos.get(job)
	p := decide(job, own, m.disrupted, time.Now())
	p.wakeAt(m.retryAt)
	return p, others, nil
}

func listPods(ctx context.Context, from client.Reader, job *Job) (own, others []*corev1.Pod, err error) {
	var list corev1.PodList
	err = from.List(ctx, &list, client.InNamespace(job.Namespace), client.MatchingLabels{v1alpha1.LabelJob: job.Name}, client.UnsafeDisableDeepCopy)
	for i := range list.Items {
		if pod := &list.Items[i]; owns(job, pod) {
			own = append(own, pod)
		} else {
			others = append(others, pod)
		}
	}
	return own, others, err
}

// changesRecord reports whether the plan changes a part of the status that later plans build on.
func (p *plan) changesRecord() bool {
	was, is := &p.job.Status, &p.status
	return !was.CompletionTime.Equal(is.CompletionTime) || len(was.SucceededTrainers) != len(is.SucceededTrainers) ||
		!equality.Semantic.DeepEqual(was.Failures, is.Failures)
}

func (r *reconciler) hasService(ctx context.Context, job *Job) bool {
	var service corev1.Service
	return r.cache.Get(ctx, client.ObjectKeyFromObject(job), &service) == nil && owns(job, &service)
}

// shouldCreate reports whether a part is missing, and it is time to try.
func (r *reconciler) shouldCreate(ctx context.Context, p *plan) bool {
	if p.status.CompletionTime != nil || p.job.Spec.Suspend ||
		len(p.create) == 0 && !p.lacksToken() && meta.IsStatusConditionTrue(p.status.Conditions, v1alpha1.ConditionCreated) && r.hasService(ctx, p.job) {
		return false
	}
	m := r.memos.get(p.job)
	return m.generation != p.job.Generation || p.reached(m.retryAt)
}

// retire removes a finished job's Service and token, and the job itself when its time is up.
func (r *reconciler) retire(ctx context.Context, p *plan) error {
	job := p.job
	if !job.finished() {
		return nil
	}
	if r.hasService(ctx, job) {
		if err := r.removeFixtures(ctx, job); err != nil {
			return err
		}
	}
	ttl := job.Spec.TTLSecondsAfterFinished
	if ttl == nil || job.Status.CompletionTime == nil {
		return nil
	}
	expiry := job.Status.CompletionTime.Add(time.Duration(*ttl) * time.Second)
	p.wakeAt(expiry)
	if !p.reached(expiry) {
		return nil
	}
	// The version guards against a time to live that has just been raised.
	return r.client.Delete(ctx, job.source.DeepCopy(), client.PropagationPolicy(metav1.DeletePropagationBackground),
		client.Preconditions{UID: &job.UID, ResourceVersion: new(job.source.GetResourceVersion())})
}

// cachedJob returns nil for a job that does not exist.
func (r *reconciler) cachedJob(key client.ObjectKey) (*Job, error) {
	item, exists, err := r.jobs.GetByKey(key.String())
	if !exists {
		return nil, err
	}
	return Read(item.(*unstructured.Unstructured))
}

func (r *reconciler) liveJob(ctx context.Context, key client.ObjectKey) (*Job, error) {
	source := &unstructured.Unstructured{}
	source.SetGroupVersionKind(Kind)
	if err := r.live.Get(ctx, key, source); err != nil {
		return nil, err
	}
	return Read(source)
}

// writeStatus fails with a conflict if the job has changed since it was read. It updates job.
func (r *reconciler) writeStatus(ctx context.Context, job *Job, status *v1alpha1.TrainingJobStatus) (err error) {
	if equality.Semantic.DeepEqual(&job.Status, status) {
		return nil
	}
	next := job.source.DeepCopy()
	next.Object["status"], err = runtime.DefaultUnstructuredConverter.ToUnstructured(status)
	if err != nil {
		return err
	}
	if err := r.client.Status().Update(ctx, next); err != nil {
		return err
	}
	r.announce(next, &job.Status, status)
	job.source, job.Status = next, *status.DeepCopy()
	return nil
}

// announce makes an event of each change that a user should find in kubectl describe later on.
// The scheduler announces its own reasons.
func (r *reconciler) announce(job runtime.Object, was, is *v1alpha1.TrainingJobStatus) {
	if was.Reason == is.Reason && was.Message == is.Message {
		return
	}
	switch is.Reason {
	case reasonSucceeded, reasonSuspended, reasonNamesake:
		r.events.Eventf(job, nil, corev1.EventTypeNormal, is.Reason, "Reconcile", "%s", is.Message)
	case reasonFailed, reasonBackOff, reasonCrashLoop, reasonInvalidSpec, reasonNameTaken, reasonCreateFailed:
		r.events.Eventf(job, nil, corev1.EventTypeWarning, is.Reason, "Reconcile", "%s", is.Message)
	}
}
