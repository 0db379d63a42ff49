package view

import (
	"context"
	"errors"
	"maps"
	"slices"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/tools/pager"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"gangline.dev/gangline/internal/accounting"
)

const (
	// retryAfter is the least time from one list of a scope to the next.
	retryAfter = time.Second
	// watchFor is how long a watch lasts. One that has died unnoticed is thus soon replaced.
	watchFor = 30 * time.Second
	// longestStart is how long refusals are doubted where the API server never says that it is ready.
	longestStart = time.Minute
)

var (
	errSlow     = errors.New("its API server is slow to answer")
	errStarting = errors.New("its API server is starting")
)

// follower keeps a copy of one scope's objects, and knows whether the copy is current. An informer
// does not tell that, and waits up to a minute before it tries again.
type follower struct {
	scope
	api *connection
	// changed is called after each change that a reader would see.
	changed func()

	// mu guards the fields below.
	mu sync.Mutex
	// objects is nil until the scope has been read, and while it is refused.
	objects map[client.ObjectKey]any
	failure error
	// askedAt is when the request that is under way began, if one is.
	askedAt time.Time
}

// state returns the objects as they were last seen, and why they may not be current. Read is false if
// there is no copy, in which case a list that is empty says nothing.
func (f *follower) state() (objects []any, read bool, err error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	read, err = f.objects != nil, f.failure
	if err == nil && read && !f.askedAt.IsZero() && time.Since(f.askedAt) > longestSilence {
		err = errSlow
	}
	return slices.Collect(maps.Values(f.objects)), read, err
}

func (f *follower) locked(change func()) {
	f.mu.Lock()
	defer f.mu.Unlock()
	change()
}

// run lists and watches until the context ends. Each round runs under the context that session gives.
func (f *follower) run(ctx context.Context, session func() context.Context) {
	var doubted doubt
	for ctx.Err() == nil {
		round, began, pause := session(), time.Now(), retryAfter
		ready := doubted.open() && f.api.ready(round)
		version, err := f.list(round)
		if err == nil {
			doubted = doubt{armed: true}
			// A caller who may list but not watch has the scope listed again, and the less often the larger it is.
			if took := time.Since(began); apierrors.IsForbidden(f.watch(round, version)) {
				pause = max(pause, min(5*took, watchFor))
			}
		}
		switch {
		case ctx.Err() != nil:
		case round.Err() != nil:
			f.fail(doubted.judge(context.Cause(round), ready))
		case err != nil:
			f.fail(doubted.judge(err, ready))
		}
		sleep(ctx, time.Until(began.Add(pause)))
	}
}

func sleep(ctx context.Context, d time.Duration) {
	select {
	case <-ctx.Done():
	case <-time.After(d):
	}
}

func (f *follower) fail(err error) {
	differs := false
	f.locked(func() {
		differs = f.failure == nil || problemOf(f.source, f.failure) != problemOf(f.source, err)
		f.failure = err
		if isRefusal(err) {
			f.objects = nil
		}
	})
	if differs {
		f.changed()
	}
}

// asking notes that a request is under way, until the function that it returns is called.
func (f *follower) asking() (done func()) {
	f.locked(func() { f.askedAt = time.Now() })
	return func() { f.locked(func() { f.askedAt = time.Time{} }) }
}

// list replaces the copy, and returns the version to watch from.
func (f *follower) list(ctx context.Context) (version string, err error) {
	defer f.asking()()
	pages := pager.New(func(ctx context.Context, o metav1.ListOptions) (runtime.Object, error) {
		_, list := f.source.empty()
		err := f.api.List(ctx, list, &client.ListOptions{Namespace: f.namespace, Raw: &o, Limit: o.Limit, Continue: o.Continue})
		version = list.GetResourceVersion()
		return list, err
	})
	pages.PageSize, pages.PageBufferSize = pageSize, 1
	objects := map[client.ObjectKey]any{}
	err = pages.EachListItemWithAlloc(ctx, metav1.ListOptions{FieldSelector: f.unfinished()}, func(item runtime.Object) error {
		if o := item.(client.Object); matters(o) {
			o.SetManagedFields(nil)
			objects[client.ObjectKeyFromObject(o)] = o
		}
		return nil
	})
	if err != nil {
		return "", err
	}
	f.locked(func() { f.objects, f.failure = objects, nil })
	f.changed()
	return version, nil
}

// matters is false for a pod that no queue would list, since an administrator's view gets every pod.
func matters(o client.Object) bool {
	pod, isPod := o.(*corev1.Pod)
	return !isPod || accounting.MayCount(&pod.Spec)
}

// watch keeps the copy current for as long as it can. Whatever ends it, the next list tells what is wrong.
func (f *follower) watch(ctx context.Context, version string) (err error) {
	for err == nil {
		began := time.Now()
		version, err = f.watchOnce(ctx, version)
		if time.Since(began) < retryAfter {
			break
		}
	}
	return err
}

func (f *follower) watchOnce(ctx context.Context, version string) (string, error) {
	ctx, cancel := context.WithTimeout(ctx, watchFor+longestSilence)
	defer cancel()
	_, list := f.source.empty()
	options := &metav1.ListOptions{FieldSelector: f.unfinished(), ResourceVersion: version, AllowWatchBookmarks: true, TimeoutSeconds: new(int64(watchFor.Seconds()))}
	answered := f.asking()
	events, err := f.api.Watch(ctx, list, &client.ListOptions{Namespace: f.namespace, Raw: options})
	answered()
	if err != nil {
		return "", err
	}
	defer events.Stop()
	for event := range events.ResultChan() {
		o, ok := event.Object.(client.Object)
		if !ok {
			return "", apierrors.FromObject(event.Object)
		}
		version = o.GetResourceVersion()
		if event.Type == watch.Bookmark || !matters(o) {
			continue
		}
		o.SetManagedFields(nil)
		f.locked(func() {
			if event.Type == watch.Deleted {
				delete(f.objects, client.ObjectKeyFromObject(o))
			} else {
				f.objects[client.ObjectKeyFromObject(o)] = o
			}
		})
		f.changed()
	}
	return version, ctx.Err()
}

// isRefusal reports whether an error is an answer of the API server that trying again would not change.
func isRefusal(err error) bool {
	return apierrors.IsForbidden(err) || apierrors.IsUnauthorized(err) || apierrors.IsNotFound(err) || meta.IsNoMatchError(err)
}

// doubt tells true refusals from those of an API server that is starting, which refuses everybody until
// it has loaded its roles and kinds.
type doubt struct {
	// armed is set if the last outcome was no true refusal. The very first outcome is believed, as kubectl would.
	armed bool
	// since is when the refusals in doubt began.
	since time.Time
}

// open reports whether a refusal is in doubt, so that the server should be asked whether it is ready.
func (d *doubt) open() bool { return !d.since.IsZero() }

// judge takes the outcome of a list, and whether the server was ready before it. It returns the error to show.
func (d *doubt) judge(err error, ready bool) error {
	switch {
	case !isRefusal(err):
		*d = doubt{armed: true}
		return err
	case !d.armed || ready || d.open() && time.Since(d.since) > longestStart:
		*d = doubt{}
		return err
	case !d.open():
		d.since = time.Now()
	}
	return errStarting
}
