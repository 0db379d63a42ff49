package scheduler

import (
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/sets"

	"gangline.dev/gangline/internal/scheduler/watch"
	"gangline.dev/gangline/internal/workload"
)

// readers knows which pods and gangs were worked out from each workload object.
type readers struct {
	objects *watch.Objects
	byRef   map[workload.Ref]sets.Set[*reader]
	// heardOf has the kinds whose watches have reported.
	heardOf sets.Set[workload.Ref]
}

// reader is the workload.Objects of one pod or one gang. It notes what is read through it.
type reader struct {
	all  *readers
	pod  *podState
	gang *gangState
	refs []workload.Ref
}

func newReaders(objects *watch.Objects) *readers {
	return &readers{objects: objects, byRef: map[workload.Ref]sets.Set[*reader]{}, heardOf: sets.New[workload.Ref]()}
}

func (r *reader) Get(ref workload.Ref) (*unstructured.Unstructured, error) {
	if r.all.byRef[ref] == nil {
		r.all.byRef[ref] = sets.New[*reader]()
	}
	r.all.byRef[ref].Insert(r)
	r.refs = append(r.refs, ref)
	return r.all.objects.Get(ref)
}

// forget drops what the reader has read.
func (r *reader) forget() {
	for _, ref := range r.refs {
		r.all.byRef[ref].Delete(r)
		if len(r.all.byRef[ref]) == 0 {
			delete(r.all.byRef, ref)
		}
	}
	r.refs = nil
}

// loaded reports whether every kind that was asked for has been heard of.
func (all *readers) loaded() bool { return len(all.heardOf) == all.objects.Asked() }

// affectedBy returns what rests on the objects that changed, which are as in watch.News. A pod's
// part in its gang does not rest on any status.
func (all *readers) affectedBy(changed map[workload.Ref]bool) (pods sets.Set[*podState], gangs sets.Set[*gangState]) {
	pods, gangs = sets.New[*podState](), sets.New[*gangState]()
	add := func(ref workload.Ref, beyondStatus bool) {
		for r := range all.byRef[ref] {
			if r.gang != nil {
				gangs.Insert(r.gang)
			} else if beyondStatus {
				pods.Insert(r.pod)
			}
		}
	}
	for object, beyondStatus := range changed {
		if object.Name != "" {
			add(object, beyondStatus)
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
