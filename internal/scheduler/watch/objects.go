package watch

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/discovery"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/dynamic/dynamicinformer"
	"k8s.io/client-go/tools/cache"

	"gangline.dev/gangline/internal/workload"
)

// lookAgainEvery is how often a kind that is missing or forbidden is tried again.
const lookAgainEvery = 2 * time.Second

// Objects watches each kind of workload from the first time that it is asked for, so that an
// operator may be absent, or come and go, while the scheduler runs. It is safe for concurrent use.
type Objects struct {
	ctx       context.Context
	client    dynamic.Interface
	discovery discovery.ServerResourcesInterface
	inbox     *Inbox

	// mu guards kinds, which is keyed by a Ref without namespace and name.
	mu    sync.Mutex
	kinds map[workload.Ref]kindState
}

// kindState has neither a store nor an error if the cluster lacks the kind.
type kindState struct {
	store cache.Indexer
	err   error
}

// NewObjects returns objects whose watches last as long as ctx.
func NewObjects(ctx context.Context, client dynamic.Interface, finder discovery.ServerResourcesInterface, in *Inbox) *Objects {
	return &Objects{ctx: ctx, client: client, discovery: finder, inbox: in, kinds: map[workload.Ref]kindState{}}
}

// KindOf returns the Ref that stands for all objects of a kind.
func KindOf(ref workload.Ref) workload.Ref {
	return workload.Ref{APIVersion: ref.APIVersion, Kind: ref.Kind}
}

// Get implements workload.Objects.
func (o *Objects) Get(ref workload.Ref) (*unstructured.Unstructured, error) {
	state := o.stateOf(ref)
	if state.store == nil {
		return nil, state.err
	}
	item, _, err := state.store.GetByKey(cache.NewObjectName(ref.Namespace, ref.Name).String())
	object, _ := item.(*unstructured.Unstructured)
	return object, err
}

// List returns the objects of a kind in the namespace of ref, by name. They are shared.
func (o *Objects) List(ref workload.Ref) (objects []*unstructured.Unstructured, err error) {
	state := o.stateOf(ref)
	if state.store == nil {
		return nil, state.err
	}
	items, err := state.store.ByIndex(cache.NamespaceIndex, ref.Namespace)
	for _, item := range items {
		objects = append(objects, item.(*unstructured.Unstructured))
	}
	slices.SortFunc(objects, func(a, b *unstructured.Unstructured) int { return strings.Compare(a.GetName(), b.GetName()) })
	return objects, err
}

// stateOf begins to watch a kind that is new.
func (o *Objects) stateOf(ref workload.Ref) kindState {
	o.mu.Lock()
	defer o.mu.Unlock()
	state, known := o.kinds[KindOf(ref)]
	if !known {
		state.err = workload.ErrLoading
		o.kinds[KindOf(ref)] = state
		go wait.UntilWithContext(o.ctx, func(ctx context.Context) { o.watch(ctx, KindOf(ref)) }, lookAgainEvery)
	}
	return state
}

// Asked counts the kinds that Get has been asked for.
func (o *Objects) Asked() int {
	o.mu.Lock()
	defer o.mu.Unlock()
	return len(o.kinds)
}

func (o *Objects) set(kind workload.Ref, state kindState) {
	o.mu.Lock()
	old := o.kinds[kind]
	o.kinds[kind] = state
	o.mu.Unlock()
	if old.store != state.store || fmt.Sprint(old.err) != fmt.Sprint(state.err) {
		o.inbox.Post(func(n *News) { put(&n.Objects, kind, true) })
	}
}

// watch serves a kind until the cluster stops doing so.
func (o *Objects) watch(ctx context.Context, kind workload.Ref) {
	resource, err := o.resourceOf(kind)
	if err != nil || resource.Empty() {
		o.set(kind, kindState{err: err})
		return
	}
	ctx, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	byNamespace := cache.Indexers{cache.NamespaceIndex: cache.MetaNamespaceIndexFunc}
	informer := dynamicinformer.NewFilteredDynamicInformer(o.client, resource, metav1.NamespaceAll, 0, byNamespace, nil).Informer()
	// These fail only on an informer that has started.
	_ = informer.SetTransform(dropManagedFields)
	_ = informer.SetWatchErrorHandlerWithContext(func(_ context.Context, _ *cache.Reflector, err error) {
		if apierrors.IsNotFound(err) || apierrors.IsForbidden(err) {
			stop(err)
		}
	})
	_, _ = informer.AddEventHandler(cache.ResourceEventHandlerFuncs{
		AddFunc: func(object any) { o.changed(kind, object, true) },
		UpdateFunc: func(before, after any) {
			o.changed(kind, after, !SameMeta(before.(metav1.Object), after.(metav1.Object)))
		},
		DeleteFunc: func(object any) { o.changed(kind, lastState(object), true) },
	})
	go informer.RunWithContext(ctx)
	if cache.WaitFor(ctx, "", informer.HasSyncedChecker()) {
		o.set(kind, kindState{store: informer.GetIndexer()})
	}
	<-ctx.Done()
	if cause := context.Cause(ctx); apierrors.IsForbidden(cause) {
		o.set(kind, kindState{err: fmt.Errorf("the scheduler's role does not let it list and watch %s", resource.GroupResource())})
	} else {
		o.set(kind, kindState{})
	}
}

func (o *Objects) resourceOf(kind workload.Ref) (schema.GroupVersionResource, error) {
	var none schema.GroupVersionResource
	version, err := schema.ParseGroupVersion(kind.APIVersion)
	if err != nil {
		return none, err
	}
	list, err := o.discovery.ServerResourcesForGroupVersion(kind.APIVersion)
	if apierrors.IsNotFound(err) {
		return none, nil
	}
	if err != nil {
		return none, fmt.Errorf("looking up the kind %s: %w", kind.Kind, err)
	}
	for _, r := range list.APIResources {
		if r.Kind == kind.Kind && !strings.Contains(r.Name, "/") {
			return version.WithResource(r.Name), nil
		}
	}
	return none, nil
}

func (o *Objects) changed(ref workload.Ref, object any, beyondStatus bool) {
	meta := object.(metav1.Object)
	ref.Namespace, ref.Name = meta.GetNamespace(), meta.GetName()
	o.inbox.Post(func(n *News) { put(&n.Objects, ref, beyondStatus || n.Objects[ref]) })
}

// SameMeta reports whether two states of an object agree in all but their status. A change of the
// spec shows in the generation.
func SameMeta(a, b metav1.Object) bool {
	return a.GetUID() == b.GetUID() && a.GetGeneration() == b.GetGeneration() && a.GetDeletionTimestamp().Equal(b.GetDeletionTimestamp()) &&
		maps.Equal(a.GetLabels(), b.GetLabels()) && maps.Equal(a.GetAnnotations(), b.GetAnnotations()) &&
		equality.Semantic.DeepEqual(a.GetOwnerReferences(), b.GetOwnerReferences())
}
