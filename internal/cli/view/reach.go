package view

import (
	"context"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/client-go/util/workqueue"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

const (
	// mostTried bounds the cluster's namespaces that are tried for a caller who may list them.
	mostTried = 100
	// askedAtOnce bounds the requests in flight while namespaces are tried.
	askedAtOnce = 16
	pageSize    = 2000
)

// Reach says where to look for names. Kubernetes does not tell a caller in which namespaces they have
// rights, so one who may not list in all of them at once has to try some.
type Reach struct {
	// Namespaces are those that the caller is likely to have rights in.
	Namespaces []string
	// Only is set if no other namespace matters.
	Only bool
}

// scope is a source in one namespace, or in all for "".
type scope struct {
	source    Source
	namespace string
}

// scopes returns where the caller may list pods, and where records.
func (r Reach) scopes(ctx context.Context, api client.Reader) (found []scope) {
	var narrow []Source
	for _, source := range []Source{pods, records} {
		everywhere := scope{source: source}
		if !r.Only && everywhere.allowed(ctx, api) {
			found = append(found, everywhere)
		} else {
			narrow = append(narrow, source)
		}
	}
	if len(narrow) == 0 {
		return found
	}
	var tried []scope
	for _, namespace := range r.candidates(ctx, api) {
		for _, source := range narrow {
			tried = append(tried, scope{source, namespace})
		}
	}
	allowed := make([]bool, len(tried))
	workqueue.ParallelizeUntil(ctx, askedAtOnce, len(tried), func(i int) { allowed[i] = tried[i].allowed(ctx, api) })
	for i, s := range tried {
		if allowed[i] {
			found = append(found, s)
		}
	}
	return found
}

func (r Reach) candidates(ctx context.Context, api client.Reader) []string {
	names := sets.New(r.Namespaces...).Delete("")
	var all corev1.NamespaceList
	if !r.Only && api.List(ctx, &all, client.Limit(mostTried)) == nil {
		for i := range all.Items {
			names.Insert(all.Items[i].Name)
		}
	}
	return sets.List(names)
}

// allowed is also true if the cluster does not answer, so that the real list reports that.
func (s scope) allowed(ctx context.Context, api client.Reader) bool {
	_, list := s.source.empty()
	err := api.List(ctx, list, client.InNamespace(s.namespace), client.Limit(1))
	return !apierrors.IsForbidden(err) && !apierrors.IsNotFound(err) && !meta.IsNoMatchError(err)
}

// unfinished returns the field selector that leaves out the pods and the records that have ended.
func (s scope) unfinished() string {
	if s.source == pods || s.source == records {
		return "status.phase!=Succeeded,status.phase!=Failed"
	}
	return ""
}

// each lists the objects that match a field selector, page by page.
func (s scope) each(ctx context.Context, api client.Reader, selector string, take func(any)) error {
	for next := ""; ; {
		_, list := s.source.empty()
		options := &client.ListOptions{Namespace: s.namespace, Raw: &metav1.ListOptions{FieldSelector: selector}, Limit: pageSize, Continue: next}
		err := api.List(ctx, list, options)
		if err == nil {
			err = meta.EachListItemWithAlloc(list, func(o runtime.Object) error {
				take(o)
				return nil
			})
		}
		if err != nil {
			return fmt.Errorf("listing %s: %w", s.source, err)
		}
		next = list.GetContinue()
		if next == "" {
			return nil
		}
	}
}
