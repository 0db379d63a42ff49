package view

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/go-logr/logr"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/tools/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"gangline.dev/gangline/internal/accounting"
	"gangline.dev/gangline/pkg/topology"
)

const joinTimeout = 5 * time.Second

// Live follows some sources. It is safe for concurrent use.
type Live struct {
	api       client.Reader
	sources   []Source
	informers map[scope]cache.SharedInformer
	// named are the scopes that give names.
	named   []scope
	wirings topology.Wirings

	// mu guards the fields below.
	mu sync.Mutex
	// failures has the outcome of each scope's last request.
	failures map[scope]error
	version  uint64
	// changed is closed and replaced when the version rises.
	changed chan struct{}
	// byPod is that of the last join. It is replaced, never changed.
	byPod map[types.UID]string
}

// Watch follows the sources until the context ends, and joins the Queue to the names within a reach.
// It returns once each has been read or has failed; those that fail are tried again.
func Watch(ctx context.Context, api client.WithWatch, reach Reach, sources ...Source) (*Live, error) {
	l := &Live{api: api, sources: sources, informers: map[scope]cache.SharedInformer{}, failures: map[scope]error{}, version: 1, changed: make(chan struct{})}
	// Failures are shown as Problems, and not also logged over the user's screen.
	ctx = logr.NewContext(ctx, logr.Discard())
	if slices.Contains(sources, Queue) {
		l.named = reach.scopes(ctx, api)
	}
	scopes := slices.Clone(l.named)
	for _, source := range sources {
		scopes = append(scopes, scope{source: source})
	}
	for _, s := range scopes {
		object, _ := s.source.empty()
		informer := cache.NewSharedInformer(l.listWatch(api, s), object, 0)
		if err := errors.Join(informer.SetWatchErrorHandler(func(*cache.Reflector, error) {}), informer.SetTransform(slim)); err != nil {
			return nil, err
		}
		touch := func(o any) {
			pod, isPod := o.(*corev1.Pod)
			l.update(func() bool { return !isPod || accounting.Counts(&pod.Spec) })
		}
		handler := cache.ResourceEventHandlerFuncs{AddFunc: touch, DeleteFunc: touch, UpdateFunc: func(_, o any) { touch(o) }}
		if _, err := informer.AddEventHandler(handler); err != nil {
			return nil, err
		}
		l.informers[s] = informer
		go informer.RunWithContext(ctx)
	}
	return l, wait.PollUntilContextCancel(ctx, 20*time.Millisecond, true, func(context.Context) (bool, error) {
		l.mu.Lock()
		defer l.mu.Unlock()
		for s, informer := range l.informers {
			if !informer.HasSynced() && l.failures[s] == nil {
				return false, nil
			}
		}
		return true, nil
	})
}

// slim drops most of a pod that no queue would list, since an administrator's view holds every pod.
func slim(object any) (any, error) {
	pod, ok := object.(*corev1.Pod)
	if !ok {
		return object, nil
	}
	if !accounting.Counts(&pod.Spec) {
		return &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: pod.Namespace, Name: pod.Name, ResourceVersion: pod.ResourceVersion}}, nil
	}
	pod.ManagedFields = nil
	return pod, nil
}

func (l *Live) listWatch(api client.WithWatch, s scope) *cache.ListWatch {
	note := func(err error) {
		// These errors are no failures: the informer answers them by listing afresh.
		if apierrors.IsResourceExpired(err) || apierrors.IsInvalid(err) {
			return
		}
		l.update(func() bool {
			differs := err != nil || l.failures[s] != nil
			l.failures[s] = err
			return differs
		})
	}
	return &cache.ListWatch{
		ListWithContextFunc: func(ctx context.Context, o metav1.ListOptions) (runtime.Object, error) {
			_, list := s.source.empty()
			o.FieldSelector = s.unfinished()
			err := api.List(ctx, list, &client.ListOptions{Namespace: s.namespace, Raw: &o, Limit: o.Limit, Continue: o.Continue})
			note(err)
			return list, err
		},
		WatchFuncWithContext: func(ctx context.Context, o metav1.ListOptions) (watch.Interface, error) {
			_, list := s.source.empty()
			o.FieldSelector = s.unfinished()
			w, err := api.Watch(ctx, list, &client.ListOptions{Namespace: s.namespace, Raw: &o})
			// A caller who may list pods but not watch them has them listed again, ever more slowly.
			if !apierrors.IsForbidden(err) || !slices.Contains(l.named, s) {
				note(err)
			}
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
	s := newSnapshot(&l.wirings)
	s.Now = Now(l.api)
	l.mu.Lock()
	for _, source := range l.sources {
		s.take(source, l.informers[scope{source: source}].GetStore().List(), l.failures[scope{source: source}])
	}
	version, earlier := l.version, l.byPod
	l.mu.Unlock()

	names := newNames(l.named)
	for _, named := range l.named {
		for _, object := range l.informers[named].GetStore().List() {
			names.take(object)
		}
	}
	// The join may read workloads, also after a wait that has used up its context.
	reading, cancel := context.WithTimeout(context.WithoutCancel(ctx), joinTimeout)
	defer cancel()
	s.join(names, NewOwners(reading, l.api), earlier)
	l.mu.Lock()
	defer l.mu.Unlock()
	l.byPod = names.byPod
	return s, version
}
