package view

import (
	"context"
	"sync"
	"time"

	"github.com/go-logr/logr"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/tools/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"gangline.dev/gangline/pkg/topology"
)

// Live follows some sources. It is safe for concurrent use.
type Live struct {
	sources   []Source
	informers map[Source]cache.SharedInformer
	wirings   topology.Wirings

	// mu guards the fields below.
	mu sync.Mutex
	// failures has the outcome of each source's last request.
	failures map[Source]error
	version  uint64
	// changed is closed and replaced when the version rises.
	changed chan struct{}
}

// Watch follows the sources until the context ends. It returns once each has been read or has
// failed; those that fail are tried again.
func Watch(ctx context.Context, api client.WithWatch, sources ...Source) (*Live, error) {
	l := &Live{sources: sources, informers: map[Source]cache.SharedInformer{}, failures: map[Source]error{}, version: 1, changed: make(chan struct{})}
	// Failures are shown as Problems, and not also logged over the user's screen.
	ctx = logr.NewContext(ctx, logr.Discard())
	for _, source := range sources {
		object, _ := source.empty()
		informer := cache.NewSharedInformer(l.listWatch(api, source), object, 0)
		if err := informer.SetWatchErrorHandler(func(*cache.Reflector, error) {}); err != nil {
			return nil, err
		}
		touch := func(any) { l.update(func() bool { return true }) }
		handler := cache.ResourceEventHandlerFuncs{AddFunc: touch, DeleteFunc: touch, UpdateFunc: func(_, o any) { touch(o) }}
		if _, err := informer.AddEventHandler(handler); err != nil {
			return nil, err
		}
		l.informers[source] = informer
		go informer.RunWithContext(ctx)
	}
	return l, wait.PollUntilContextCancel(ctx, 20*time.Millisecond, true, func(context.Context) (bool, error) {
		l.mu.Lock()
		defer l.mu.Unlock()
		for source, informer := range l.informers {
			if !informer.HasSynced() && l.failures[source] == nil {
				return false, nil
			}
		}
		return true, nil
	})
}

func (l *Live) listWatch(api client.WithWatch, source Source) *cache.ListWatch {
	note := func(err error) {
		// These errors are no failures: the informer answers them by listing afresh.
		if apierrors.IsResourceExpired(err) || apierrors.IsInvalid(err) {
			return
		}
		l.update(func() bool {
			differs := err != nil || l.failures[source] != nil
			l.failures[source] = err
			return differs
		})
	}
	return &cache.ListWatch{
		ListWithContextFunc: func(ctx context.Context, o metav1.ListOptions) (runtime.Object, error) {
			_, list := source.empty()
			err := api.List(ctx, list, &client.ListOptions{Raw: &o, Limit: o.Limit, Continue: o.Continue})
			note(err)
			return list, err
		},
		WatchFuncWithContext: func(ctx context.Context, o metav1.ListOptions) (watch.Interface, error) {
			_, list := source.empty()
			w, err := api.Watch(ctx, list, &client.ListOptions{Raw: &o})
			note(err)
			return w, err
		},
	}
}

// update runs change under the lock, and raises the version if it returns true.
func (l *Live) update(change func() bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if change() {
		l.version++
		close(l.changed)
		l.changed = make(chan struct{})
	}
}

// After waits until the version is not the given one, or the context ends, and then returns the
// latest snapshot with its version. Versions start at 1, so 0 never waits.
func (l *Live) After(ctx context.Context, version uint64) (*Snapshot, uint64) {
	l.mu.Lock()
	same, changed := l.version == version, l.changed
	l.mu.Unlock()
	if same {
		select {
		case <-changed:
		case <-ctx.Done():
		}
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	s := newSnapshot(&l.wirings)
	for _, source := range l.sources {
		s.take(source, l.informers[source].GetStore().List(), l.failures[source])
	}
	return s, l.version
}
