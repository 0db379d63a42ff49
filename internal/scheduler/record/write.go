package record

import (
	"context"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/klog/v2"

	"gangline.dev/gangline/internal/apiclient"
	"gangline.dev/gangline/pkg/apis/v1alpha1"
)

const (
	// A write that keeps failing is repeated ever more slowly, down to this.
	slowestRetry = 5 * time.Minute
	// loggedFailure is the one failure in a row that is logged.
	loggedFailure = 5
	// busyFor is how long work is put off when a request for its record is in flight.
	busyFor = 50 * time.Millisecond
)

// work serves a lane until its queue is shut down.
func (r *Recorder) work(ctx context.Context, l lane) {
	queue := r.lanes.queues[l]
	for e, done := queue.Get(); !done; e, done = queue.Get() {
		r.serve(ctx, l, e)
		queue.Done(e)
	}
}

// serve gives an entry its turn in a lane, unless another lane has done the work meanwhile.
func (r *Recorder) serve(ctx context.Context, l lane, e *entry) {
	var due time.Time
	r.edit(func() { due = e.due[l] })
	if due.IsZero() {
		return
	}
	if early := time.Until(due); early > 0 {
		r.lanes.queues[l].AddAfter(e, early)
		return
	}
	if err := r.lanes.await(ctx, l, due); err != nil {
		return
	}
	var request func(context.Context) error
	r.edit(func() { request = r.begin(l, e, time.Now()) })
	if request == nil {
		return
	}
	limited, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	err := request(limited)
	var failures int
	r.edit(func() {
		r.finish(l, e, err, time.Now())
		failures = e.failures
	})
	if err != nil && failures == loggedFailure {
		klog.FromContext(ctx).Error(err, "A gang's record keeps failing to be written or deleted", "record", e.id)
	}
}

// begin returns the request that an entry's turn calls for, or nil. The book is locked.
func (r *Recorder) begin(l lane, e *entry, now time.Time) func(context.Context) error {
	switch {
	case e.due[l].IsZero():
		return nil
	case l == laneOutcome:
		e.due[l] = time.Time{}
		r.book.look(e, r.outcome, now)
		return nil
	case e.busy:
		r.lanes.queues[l].AddAfter(e, busyFor)
		return nil
	case l == laneExpiry:
		e.busy, e.due[l] = true, time.Time{}
		return func(ctx context.Context) error {
			return r.client(e.id.Namespace).Delete(ctx, e.id.Name, metav1.DeleteOptions{})
		}
	}
	// One write serves all the lanes that write.
	clear(e.due[:laneExpiry])
	e.busy, e.exists = true, true
	story, known, status := e.story, e.known, e.story.render(now)
	return func(ctx context.Context) error {
		if known {
			if err := r.patch(ctx, e.id, status); !apierrors.IsNotFound(err) {
				return err
			}
		}
		return r.create(ctx, e, story, status)
	}
}

func (r *Recorder) patch(ctx context.Context, id types.NamespacedName, status v1alpha1.GangStatus) error {
	patch, err := apiclient.StatusPatch(status)
	if err != nil {
		return err
	}
	_, err = r.client(id.Namespace).Patch(ctx, id.Name, types.JSONPatchType, patch, metav1.PatchOptions{})
	return err
}

// create makes a record. If one of its name exists, the story goes on from that one's.
func (r *Recorder) create(ctx context.Context, e *entry, s *story, status v1alpha1.GangStatus) error {
	client := r.client(e.id.Namespace)
	object := &v1alpha1.Gang{ObjectMeta: metav1.ObjectMeta{Namespace: e.id.Namespace, Name: e.id.Name}, Status: status}
	if _, err := client.Create(ctx, object, metav1.CreateOptions{}); !apierrors.IsAlreadyExists(err) {
		return err
	}
	stored, err := client.Get(ctx, e.id.Name, metav1.GetOptions{})
	if err != nil {
		return err
	}
	r.edit(func() {
		s.follow(stored.Status)
		status = s.render(time.Now())
	})
	return r.patch(ctx, e.id, status)
}

// finish plans what follows a request. The book is locked.
func (r *Recorder) finish(l lane, e *entry, err error, now time.Time) {
	e.busy = false
	// The namespace is gone or going, or its quota or a policy forbids the record.
	refused := apierrors.IsForbidden(err) || apierrors.IsNotFound(err) || apierrors.IsInvalid(err)
	switch {
	case l == laneExpiry && e.story != nil, l != laneExpiry && e.story == nil:
		// The gang came back while its record was being deleted, or the record expired while it was being written.
	case err != nil && (!refused || e.story != nil && e.ended == nil):
		next := laneRetry
		if l == laneExpiry {
			next = laneExpiry
		}
		r.book.plan(e, next, now.Add(min(paces[laneRetry].delay<<min(e.failures, 10), slowestRetry)))
		e.failures++
	case l == laneExpiry:
		delete(r.book.entries, e.id)
	case e.ended != nil && !e.planned():
		e.story, e.failures = nil, 0
	default:
		e.known, e.failures = err == nil, 0
		if e.story.status.HeldGPUs > 0 {
			r.book.plan(e, laneHours, now.Add(refreshEvery))
		}
	}
}
