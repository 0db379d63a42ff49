package usage

import (
	"context"
	"sync/atomic"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/klog/v2"

	"gangline.dev/gangline/internal/apiclient"
	"gangline.dev/gangline/pkg/apis/v1alpha1"
)

const (
	// busyPass is the least time between passes, which bounds the writes that a burst of pods causes.
	busyPass = time.Second
	// idlePass is the time between passes while nothing happens. It bounds how late a user's
	// GPU-hours are found to have run out, and a pod to be overdue.
	idlePass = 3 * time.Second
	// lastPassTimeout bounds the pass that a leader makes as it stops.
	lastPassTimeout = 3 * time.Second
	// writeTimeout keeps one request that hangs from stopping the passes.
	writeTimeout = 10 * time.Second

	// writeEvery is how often the leader writes GPU time while nothing else about a user changes.
	// The others wait until the leader has surely missed its time.
	writeEvery, standbyWriteEvery = 30 * time.Second, 30*time.Second + idlePass
	// leaderFirst is how long any other replica leaves a write to the leader: until its second pass.
	leaderFirst = 3 * busyPass / 2
	// eldersFirst is how long a replica that has just started leaves the time before its start to the
	// others. They may know of pods and UserUsages that have been deleted, and need up to three passes.
	eldersFirst = 5 * busyPass
)

// store is the API server.
type store interface {
	// save creates a UserUsage, or updates it if it has a version.
	save(context.Context, *v1alpha1.UserUsage) error
	remove(context.Context, *v1alpha1.UserUsage) error
	saveStatus(context.Context, *v1alpha1.UserQuota) error
}

// Writer publishes the books. Every replica runs one. The controller's leader writes at once, and
// any other replica writes the UserUsages that stay unwritten, so none has to know who else is alive.
type Writer struct {
	books   *Books
	store   store
	leading atomic.Bool

	// firstPass is when the books had read the cluster.
	firstPass, lastPass time.Time
	// unwritten has the families whose batch the last pass left to others or failed to write.
	unwritten map[string]unwritten
}

// unwritten is a batch that has been due since some time, and has built on the same figures all along.
type unwritten struct{ since, from time.Time }

// NewWriter returns a writer that does not lead, and writes nothing until it runs.
func NewWriter(books *Books, client *apiclient.Client) *Writer {
	return &Writer{books: books, store: apiStore{client}}
}

// Lead tells the writer that its replica is the controller's leader, for the rest of its life.
func (w *Writer) Lead() { w.leading.Store(true) }

// Run writes until ctx ends. The leader writes once more then.
func (w *Writer) Run(ctx context.Context) {
	ticker := time.NewTicker(busyPass)
	defer ticker.Stop()
	for {
		select {
		case <-ticker.C:
			w.tick(ctx, time.Now())
		case <-ctx.Done():
			if w.leading.Load() {
				// A pod that is deleted while no replica runs leaves no trace, so count up to the last moment.
				final, cancel := context.WithTimeout(context.WithoutCancel(ctx), lastPassTimeout)
				w.pass(final, time.Now(), pace{leading: true})
				cancel()
			}
			return
		}
	}
}

func (w *Writer) tick(ctx context.Context, now time.Time) {
	if !w.books.hasChanged() && len(w.unwritten) == 0 && now.Sub(w.lastPass) < idlePass {
		return
	}
	if w.leading.Load() {
		w.pass(ctx, now, pace{leading: true, maxAge: writeEvery})
	} else {
		w.pass(ctx, now, pace{maxAge: standbyWriteEvery})
	}
}

// pass goes on after a write that fails; the next pass tries it again.
func (w *Writer) pass(ctx context.Context, now time.Time, p pace) {
	if w.books.Ready() != nil {
		return
	}
	w.lastPass = now
	if w.firstPass.IsZero() {
		w.firstPass = now
	}
	d := w.books.draft(now, p)
	left := map[string]unwritten{}
	for name, writes := range d.batches {
		due, known := w.unwritten[name]
		if !known || !due.from.Equal(writes.from) {
			due = unwritten{since: now, from: writes.from}
		}
		if !w.hasTurn(due, now, p) || !w.write(ctx, writes) {
			left[name] = due
		}
	}
	w.unwritten = left
	for _, q := range d.quotas {
		attempt(ctx, w.store.saveStatus, q)
	}
}

// hasTurn reports whether this replica has waited long enough for others to write a batch.
func (w *Writer) hasTurn(due unwritten, now time.Time, p pace) bool {
	if due.from.Before(w.firstPass) && now.Sub(w.firstPass) < eldersFirst {
		return false
	}
	return p.leading || now.Sub(due.since) >= leaderFirst
}

func (w *Writer) write(ctx context.Context, writes *batch) (ok bool) {
	ok = true
	for _, u := range writes.save {
		ok = ok && attempt(ctx, w.store.save, u)
	}
	for _, u := range writes.remove {
		ok = ok && attempt(ctx, w.store.remove, u)
	}
	return ok
}

// attempt makes one write, and reports whether it succeeded.
func attempt[T metav1.Object](ctx context.Context, write func(context.Context, T) error, object T) bool {
	request, cancel := context.WithTimeout(ctx, writeTimeout)
	defer cancel()
	err := write(request, object)
	// These only mean that the cache is behind.
	if err != nil && !apierrors.IsConflict(err) && !apierrors.IsAlreadyExists(err) && !apierrors.IsNotFound(err) && ctx.Err() == nil {
		klog.FromContext(ctx).Error(err, "Cannot write usage", "object", object.GetName())
	}
	return err == nil
}

type apiStore struct{ client *apiclient.Client }

func (s apiStore) save(ctx context.Context, u *v1alpha1.UserUsage) (err error) {
	if u.ResourceVersion == "" {
		_, err = s.client.UserUsages().Create(ctx, u, metav1.CreateOptions{})
	} else {
		_, err = s.client.UserUsages().Update(ctx, u, metav1.UpdateOptions{})
	}
	return err
}

func (s apiStore) remove(ctx context.Context, u *v1alpha1.UserUsage) error {
	return s.client.UserUsages().Delete(ctx, u.Name, *metav1.NewRVDeletionPrecondition(u.ResourceVersion))
}

func (s apiStore) saveStatus(ctx context.Context, q *v1alpha1.UserQuota) error {
	_, err := s.client.UserQuotas().UpdateStatus(ctx, q, metav1.UpdateOptions{})
	return err
}
