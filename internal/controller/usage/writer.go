package usage

import (
	"context"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/klog/v2"
	"sigs.k8s.io/controller-runtime/pkg/client"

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
)

// draft is what one pass has to write.
type draft struct {
	save, remove []*v1alpha1.UserUsage
	quotas       []*v1alpha1.UserQuota
}

// draft counts everything as of now. GPU time is counted from the stored object's AccountedUntil,
// and written together with the new AccountedUntil, on condition that the object has not changed. So
// a write that fails, is repeated or races with another leader's counts nothing twice.
func (b *Books) draft(now time.Time, maxAge time.Duration) draft {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.dropOverdue(now)
	b.changed = false
	tallies := b.tallies(now)
	due := map[string]bool{}
	for account, t := range tallies {
		if b.due(t, now, maxAge) {
			due[family(account)] = true
		}
	}
	d := draft{quotas: b.staleQuotas(tallies, now)}
	for account, t := range tallies {
		switch {
		case !due[family(account)]:
		case !t.blank():
			d.save = append(d.save, t.usage(now))
		case t.stored != nil:
			d.remove = append(d.remove, t.stored.DeepCopy())
		}
	}
	return d
}

func (b *Books) hasChanged() bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.changed
}

// writer publishes the books. The manager runs it on the leader only.
type writer struct {
	books  *Books
	client client.Client
}

// Start writes until ctx ends, and once more then.
func (w *writer) Start(ctx context.Context) error {
	ticker := time.NewTicker(busyPass)
	defer ticker.Stop()
	var last time.Time
	for {
		select {
		case <-ticker.C:
			if w.books.hasChanged() || time.Since(last) >= idlePass {
				last = time.Now()
				w.pass(ctx, writeEvery)
			}
		case <-ctx.Done():
			// A pod that is deleted while no replica runs leaves no trace, so count up to the last moment.
			final, cancel := context.WithTimeout(context.WithoutCancel(ctx), lastPassTimeout)
			w.pass(final, 0)
			cancel()
			return nil
		}
	}
}

// pass goes on after a write that fails; the next pass tries it again.
func (w *writer) pass(ctx context.Context, maxAge time.Duration) {
	if w.books.Ready() != nil {
		return
	}
	now := time.Now()
	d := w.books.draft(now, maxAge)
	report := func(err error, obj client.Object) {
		// These only mean that the cache is behind.
		if err != nil && !apierrors.IsConflict(err) && !apierrors.IsAlreadyExists(err) && !apierrors.IsNotFound(err) && ctx.Err() == nil {
			klog.FromContext(ctx).Error(err, "Cannot write usage", "object", obj.GetName())
		}
	}
	saved := true
	for _, u := range d.save {
		var err error
		if u.ResourceVersion == "" {
			err = w.client.Create(ctx, u)
		} else {
			err = w.client.Update(ctx, u)
		}
		report(err, u)
		saved = saved && err == nil
	}
	if saved {
		w.books.forget(now)
	}
	for _, u := range d.remove {
		report(w.client.Delete(ctx, u, client.Preconditions{ResourceVersion: &u.ResourceVersion}), u)
	}
	for _, q := range d.quotas {
		report(w.client.Status().Update(ctx, q), q)
	}
}
