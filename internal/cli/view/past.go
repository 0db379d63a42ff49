package view

import (
	"context"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"gangline.dev/gangline/internal/accounting"
	"gangline.dev/gangline/pkg/apis/v1alpha1"
)

// EachEnded passes on the records of the gangs that have ended in a namespace, or in all for "".
func EachEnded(ctx context.Context, api client.Reader, namespace string, take func(*v1alpha1.Gang)) error {
	for _, phase := range []v1alpha1.GangPhase{v1alpha1.GangSucceeded, v1alpha1.GangFailed} {
		if err := (scope{records, namespace}).each(ctx, api, "status.phase="+string(phase), func(o any) { take(o.(*v1alpha1.Gang)) }); err != nil {
			return err
		}
	}
	return nil
}

// NamespaceNames returns by UID the names of the namespaces that the caller may read. Those that have been
// deleted are among them if the caller may read the ConfigMap in which the controller keeps them.
func NamespaceNames(ctx context.Context, api client.Reader, reach Reach) (map[types.UID]string, error) {
	names := map[types.UID]string{}
	kept, err := keptNames(ctx, api)
	if isFailure(err) {
		return nil, fmt.Errorf("reading the names of deleted namespaces: %w", err)
	}
	for uid, name := range kept {
		names[types.UID(uid)] = name
	}
	var all corev1.NamespaceList
	err = api.List(ctx, &all)
	if apierrors.IsForbidden(err) {
		for _, name := range reach.Namespaces {
			var one corev1.Namespace
			err = api.Get(ctx, client.ObjectKey{Name: name}, &one)
			if isFailure(err) {
				break
			}
			all.Items = append(all.Items, one)
		}
	}
	if isFailure(err) {
		return nil, fmt.Errorf("reading the namespaces: %w", err)
	}
	for i := range all.Items {
		names[all.Items[i].UID] = all.Items[i].Name
	}
	return names, nil
}

// isFailure is false if an object is only missing, or not the caller's to read.
func isFailure(err error) bool {
	return err != nil && !apierrors.IsForbidden(err) && !apierrors.IsNotFound(err)
}

// keptNames looks only in the namespace that the controller's binding names. Users can make a ConfigMap of the same name in theirs.
func keptNames(ctx context.Context, api client.Reader) (map[string]string, error) {
	var bindings rbacv1.ClusterRoleBindingList
	err := api.List(ctx, &bindings, client.MatchingFields{"metadata.name": "gangline-controller"})
	if err != nil || len(bindings.Items) == 0 || len(bindings.Items[0].Subjects) == 0 {
		return nil, err
	}
	var kept corev1.ConfigMap
	err = api.Get(ctx, client.ObjectKey{Namespace: bindings.Items[0].Subjects[0].Namespace, Name: accounting.NamespaceNames}, &kept)
	return kept.Data, err
}
