package scheduler

import (
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/sets"

	"gangline.dev/gangline/internal/scheduler/watch"
	"gangline.dev/gangline/internal/workload"
)

// readers knows which pods and gangs were worked out from each workload object.
type readers struct {
	objects *watch.Objects
	dryRuns *watch.DryRuns
	byRef   map[workload.Ref]sets.Set[*reader]
	// heardOf has the kinds whose watches have reported.
	heardOf sets.Set[workload.Ref]
	// awaited has the dry runs that gangs with places wait for, and unread those that may be of no more use.
	awaited, unread sets.Set[workload.Ref]
}

// everyName stands in a Ref for all objects of its kind in its namespace.
const everyName = "*"

// reader is the workload.Objects and workload.Admitter of one pod or one gang. It notes what is read
// through it.
type reader struct {
	all  *readers
	pod  *podState
	gang *gangState
	// changed, in a reader of neither, is called when something that it has read changes.
	changed func()
	refs    []workload.Ref
}

func newReaders(objects *watch.Objects) *readers {
	return &readers{
		objects: objects, dryRuns: objects.NewDryRuns(), byRef: map[workload.Ref]sets.Set[*reader]{},
		heardOf: sets.New[workload.Ref](), awaited: sets.New[workload.Ref](), unread: sets.New[workload.Ref](),
	}
}

func (r *reader) Get(ref workload.Ref) (*unstructured.Unstructured, error) {
	r.note(ref)
	return r.all.objects.Get(ref)
}

func (r *reader) List(ref workload.Ref) ([]*unstructured.Unstructured, error) {
	ref.Name = everyName
	r.note(ref)
	return r.all.objects.List(ref)
}

// DryRun keeps each gang's answers apart, so that a new gang sees the admission rules of its own time.
func (r *reader) DryRun(pod *corev1.Pod) (*corev1.Pod, error) {
	ref := watch.DryRunOf(r.gang.key, pod)
	r.note(ref)
	admitted, err := r.all.dryRuns.Get(ref, pod)
	if err != nil && r.gang.hasBoundPod() {
		r.all.awaited.Insert(ref)
	}
	return admitted, err
}

func (g *gangState) hasBoundPod() bool {
	for _, p := range g.pods {
		if p.pod.Spec.NodeName != "" {
			return true
		}
	}
	return false
}

func (r *reader) note(ref workload.Ref) {
	if r.all.byRef[ref] == nil {
		r.all.byRef[ref] = sets.New[*reader]()
	}
	r.all.byRef[ref].Insert(r)
	r.refs = append(r.refs, ref)
}

// forget drops what the reader has read.
func (r *reader) forget() {
	for _, ref := range r.refs {
		r.all.byRef[ref].Delete(r)
		if len(r.all.byRef[ref]) == 0 {
			delete(r.all.byRef, ref)
		}
		if watch.IsDryRun(ref) {
			r.all.unread.Insert(ref)
		}
	}
	r.refs = nil
}

// loaded reports whether every kind that was asked for has been heard of, and every gang that has
// started knows what its later pods need.
func (all *readers) loaded() bool {
	return len(all.heardOf) == all.objects.Asked() && len(all.awaited) == 0
}

// dropUnread ends the dry runs that no review has asked for again.
func (all *readers) dropUnread() {
	for ref := range all.unread {
		if all.byRef[ref] == nil {
			all.dryRuns.Forget(ref)
			all.awaited.Delete(ref)
		}
	}
	clear(all.unread)
}

// affectedBy returns what rests on the objects that changed, which are as in watch.News. A pod's
// part in its gang does not rest on any status.
func (all *readers) affectedBy(changed map[workload.Ref]bool) (pods sets.Set[*podState], gangs sets.Set[*gangState]) {
	all.dropUnread()
	pods, gangs = sets.New[*podState](), sets.New[*gangState]()
	add := func(ref workload.Ref, beyondStatus bool) {
		for r := range all.byRef[ref] {
			switch {
			case r.changed != nil:
				r.changed()
			case r.gang != nil:
				gangs.Insert(r.gang)
			case beyondStatus:
				pods.Insert(r.pod)
			}
		}
	}
	for object, beyondStatus := range changed {
		if object.Name != "" {
			add(object, beyondStatus)
			add(workload.Ref{APIVersion: object.APIVersion, Kind: object.Kind, Namespace: object.Namespace, Name: everyName}, beyondStatus)
			all.awaited.Delete(object)
			continue
		}
		all.heardOf.Insert(object)
		for ref := range all.byRef {
			if watch.KindOf(ref) == object {
				add(ref, true)
			}
		}
	}
	return pods, gangs
}
