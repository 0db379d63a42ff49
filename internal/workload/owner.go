package workload

import (
	"fmt"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
)

// owner is the controller of an object. The zero value stands for none.
type owner struct {
	Ref
	uid types.UID
}

func ownerOf(object metav1.Object) owner {
	ref := metav1.GetControllerOfNoCopy(object)
	if ref == nil {
		return owner{}
	}
	return owner{Ref{ref.APIVersion, ref.Kind, object.GetNamespace(), ref.Name}, ref.UID}
}

func (o owner) is(apiVersion, kind string) bool { return o.APIVersion == apiVersion && o.Kind == kind }

// get returns the very object that is meant, and never a namesake.
func (o owner) get(objects Objects) (*unstructured.Unstructured, error) {
	object, err := objects.Get(o.Ref)
	if err == nil && (object == nil || object.GetUID() != o.uid) {
		return nil, fmt.Errorf("its %s %s is not found", o.Kind, o.Name)
	}
	return object, err
}

// gang is the gang of all pods under the owner. The UID keeps a re-created owner's pods apart from
// those of its namesake.
func (o owner) gang(read func(Objects, Census) (layout, error)) Gang {
	return Gang{Key: string(o.uid), Name: o.Namespace + "/" + o.Name, layout: read}
}

// plainGang is gang for an owner that is the workload itself, and whose own fields say all.
func (o owner) plainGang(read func(*unstructured.Unstructured, Census) layout) Gang {
	return o.gang(func(objects Objects, c Census) (layout, error) {
		object, err := o.get(objects)
		if err != nil {
			return layout{}, err
		}
		l := read(object, c)
		l.object = reference(object)
		return l, halted(object)
	})
}

func (o owner) reference() corev1.ObjectReference {
	return corev1.ObjectReference{APIVersion: o.APIVersion, Kind: o.Kind, Namespace: o.Namespace, Name: o.Name, UID: o.uid}
}

// lineage is the owners of a pod. Operators make pods either themselves or through a Job.
type lineage struct {
	// parent is the pod's controller. Maker is the controller of that if it is a Job, and else the same.
	parent, maker owner
}

func lineageOf(pod *corev1.Pod, objects Objects) (lineage, error) {
	parent := ownerOf(pod)
	if !parent.is(batchAPI, "Job") {
		return lineage{parent, parent}, nil
	}
	object, err := parent.get(objects)
	if err != nil {
		return lineage{}, err
	}
	return lineage{parent, ownerOf(object)}, nil
}

func reference(o *unstructured.Unstructured) corev1.ObjectReference {
	return corev1.ObjectReference{APIVersion: o.GetAPIVersion(), Kind: o.GetKind(), Namespace: o.GetNamespace(), Name: o.GetName(), UID: o.GetUID()}
}

func refOf(o corev1.ObjectReference) Ref { return Ref{o.APIVersion, o.Kind, o.Namespace, o.Name} }
