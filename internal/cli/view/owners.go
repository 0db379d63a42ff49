package view

import (
	"context"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"gangline.dev/gangline/internal/workload"
)

// Owners implements workload.Objects with one list for each kind and namespace.
type Owners struct {
	ctx     context.Context
	api     client.Reader
	objects map[workload.Ref]*unstructured.Unstructured
	// listed has the outcome of each list, by a Ref without a name.
	listed map[workload.Ref]error
}

// NewOwners takes the objects that the cluster does not have yet. They hide their namesakes there.
func NewOwners(ctx context.Context, api client.Reader, given ...*unstructured.Unstructured) *Owners {
	r := &Owners{ctx, api, map[workload.Ref]*unstructured.Unstructured{}, map[workload.Ref]error{}}
	for _, o := range given {
		r.add(o)
	}
	return r
}

func (r *Owners) add(o *unstructured.Unstructured) {
	ref := workload.Ref{APIVersion: o.GetAPIVersion(), Kind: o.GetKind(), Namespace: o.GetNamespace(), Name: o.GetName()}
	if r.objects[ref] == nil {
		r.objects[ref] = o
	}
}

// Get implements workload.Objects.
func (r *Owners) Get(ref workload.Ref) (*unstructured.Unstructured, error) {
	if o := r.objects[ref]; o != nil {
		return o, nil
	}
	kind := workload.Ref{APIVersion: ref.APIVersion, Kind: ref.Kind, Namespace: ref.Namespace}
	if _, done := r.listed[kind]; !done {
		list := &unstructured.UnstructuredList{Object: map[string]any{"apiVersion": ref.APIVersion, "kind": ref.Kind + "List"}}
		err := r.api.List(r.ctx, list, client.InNamespace(ref.Namespace))
		if meta.IsNoMatchError(err) || apierrors.IsNotFound(err) {
			err = nil
		}
		r.listed[kind] = err
		for i := range list.Items {
			r.add(&list.Items[i])
		}
	}
	return r.objects[ref], r.listed[kind]
}
