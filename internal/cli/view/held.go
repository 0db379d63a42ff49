package view

import (
	"context"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"gangline.dev/gangline/pkg/apis/v1alpha1"
)

func (s *Snapshot) holdsNamespaces() bool {
	return slices.ContainsFunc(s.Quotas, func(q *v1alpha1.UserQuota) bool { return len(q.Status.Namespaces) > 0 })
}

// FindNamespace lets Standing and Charge give the limits that a namespace has from the people who work
// in it, which the quotas publish under its UID. With "", which is a person's namespace, it does nothing.
func (s *Snapshot) FindNamespace(ctx context.Context, api client.Reader, name string) error {
	if name == "" || !s.holdsNamespaces() {
		return nil
	}
	var namespace corev1.Namespace
	if err := api.Get(ctx, client.ObjectKey{Name: name}, &namespace); err != nil {
		return client.IgnoreNotFound(err)
	}
	s.namespaces = map[types.UID]string{namespace.UID: name}
	return nil
}

// FindNamespaces is FindNamespace for all of them.
func (s *Snapshot) FindNamespaces(ctx context.Context, api client.Reader) error {
	if !s.holdsNamespaces() {
		return nil
	}
	var list corev1.NamespaceList
	if err := api.List(ctx, &list); err != nil {
		return err
	}
	s.namespaces = map[types.UID]string{}
	for i := range list.Items {
		s.namespaces[list.Items[i].UID] = list.Items[i].Name
	}
	return nil
}
