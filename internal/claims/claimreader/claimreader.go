// Package claimreader reads the objects that pods' claims rest on from the API server, for one request or one
// command. It goes past every cache, since a template that was just replaced must not be judged as it was.
package claimreader

import (
	"context"
	"fmt"

	resourcev1 "k8s.io/api/resource/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// mostReads keeps a pod with very many claims from outlasting the time that a webhook has. Further objects
// count as unknown.
const mostReads = 64

// Reader implements claims.Objects. It reads each object once, and is not safe for concurrent use.
type Reader struct {
	ctx   context.Context
	api   client.Reader
	read  map[key]client.Object
	asked int
}

type key struct {
	kind string
	client.ObjectKey
}

// New returns a reader that has read nothing.
func New(ctx context.Context, api client.Reader) *Reader {
	return &Reader{ctx: ctx, api: api, read: map[key]client.Object{}}
}

func keyOf(o client.Object, namespace, name string) key {
	return key{fmt.Sprintf("%T", o), client.ObjectKey{Namespace: namespace, Name: name}}
}

// Assume has an object stand in for the one of its name.
func (r *Reader) Assume(o client.Object) { r.read[keyOf(o, o.GetNamespace(), o.GetName())] = o }

// Claim returns a claim, or nil if it cannot be read.
func (r *Reader) Claim(namespace, name string) *resourcev1.ResourceClaim {
	return get(r, namespace, name, &resourcev1.ResourceClaim{})
}

// Template returns a template, or nil if it cannot be read.
func (r *Reader) Template(namespace, name string) *resourcev1.ResourceClaimTemplate {
	return get(r, namespace, name, &resourcev1.ResourceClaimTemplate{})
}

// Class returns a class, or nil if it cannot be read.
func (r *Reader) Class(name string) *resourcev1.DeviceClass {
	return get(r, "", name, &resourcev1.DeviceClass{})
}

func get[T client.Object](r *Reader, namespace, name string, into T) T {
	k := keyOf(into, namespace, name)
	if _, tried := r.read[k]; !tried {
		r.read[k] = r.fetch(k.ObjectKey, into)
	}
	found, _ := r.read[k].(T)
	return found
}

func (r *Reader) fetch(name client.ObjectKey, into client.Object) client.Object {
	r.asked++
	if r.asked > mostReads || r.api.Get(r.ctx, name, into) != nil {
		return nil
	}
	return into
}
