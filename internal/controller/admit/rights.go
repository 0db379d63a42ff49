package admit

import (
	"context"
	"errors"
	"fmt"
	"time"

	authenticationv1 "k8s.io/api/authentication/v1"
	authorizationv1 "k8s.io/api/authorization/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/cache"
)

const (
	// maxAnswers bounds the cache. A controller needs a few answers, whatever the number of its jobs.
	maxAnswers = 4096
	// A denial is kept for less time, so that an operator whose role has just been bound is soon known.
	keepAllowed, keepDenied = time.Minute, 5 * time.Second
	// reviewTimeout leaves time to refuse in words before the API server gives up on the webhook.
	reviewTimeout = 3 * time.Second
)

// reviewer is the API server's authorizer.
type reviewer interface {
	Create(context.Context, *authorizationv1.SubjectAccessReview, metav1.CreateOptions) (*authorizationv1.SubjectAccessReview, error)
}

// rights asks what callers may do, and remembers the answers. It is safe for concurrent use.
type rights struct {
	api     reviewer
	answers *cache.LRUExpireCache
}

func newRights(api reviewer, clock cache.Clock) *rights {
	return &rights{api: api, answers: cache.NewLRUExpireCacheWithClock(maxAnswers, clock)}
}

// mayCreate reports whether a caller may create a kind in a namespace, or with "" in all of them.
func (r *rights) mayCreate(ctx context.Context, caller authenticationv1.UserInfo, k *kind, namespace string) (bool, error) {
	return r.may(ctx, caller, authorizationv1.ResourceAttributes{Verb: "create", Group: k.Group, Resource: k.Resource, Namespace: namespace})
}

// mayWriteStatus is mayCreate for the kind's status. Some operators only ever patch it.
func (r *rights) mayWriteStatus(ctx context.Context, caller authenticationv1.UserInfo, k *kind, namespace string) (bool, error) {
	for _, verb := range []string{"update", "patch"} {
		action := authorizationv1.ResourceAttributes{Verb: verb, Group: k.Group, Resource: k.Resource, Subresource: "status", Namespace: namespace}
		if allowed, err := r.may(ctx, caller, action); allowed || err != nil {
			return allowed, err
		}
	}
	return false, nil
}

// runsNodes tells administrators and node operators, whom a default quota covers too, from users.
func (r *rights) runsNodes(ctx context.Context, caller authenticationv1.UserInfo) (bool, error) {
	return r.may(ctx, caller, authorizationv1.ResourceAttributes{Verb: "patch", Resource: "nodes"})
}

// may returns an error if the authorizer gave no answer. That is never taken for a denial, which
// would make an operator the owner of the job that it edits.
func (r *rights) may(ctx context.Context, caller authenticationv1.UserInfo, action authorizationv1.ResourceAttributes) (bool, error) {
	type question struct {
		user, groups string
		action       authorizationv1.ResourceAttributes
	}
	key := question{caller.Username, fmt.Sprintf("%q", caller.Groups), action}
	if allowed, ok := r.answers.Get(key); ok {
		return allowed.(bool), nil
	}
	ctx, cancel := context.WithTimeout(ctx, reviewTimeout)
	defer cancel()
	review, err := r.api.Create(ctx, &authorizationv1.SubjectAccessReview{
		Spec: authorizationv1.SubjectAccessReviewSpec{User: caller.Username, Groups: caller.Groups, ResourceAttributes: &action},
	}, metav1.CreateOptions{})
	if err == nil && !review.Status.Allowed && !review.Status.Denied && review.Status.EvaluationError != "" {
		err = errors.New(review.Status.EvaluationError)
	}
	if err != nil {
		return false, fmt.Errorf("asking what its submitter may do: %w", err)
	}
	keep := keepDenied
	if review.Status.Allowed {
		keep = keepAllowed
	}
	r.answers.Add(key, review.Status.Allowed, keep)
	return review.Status.Allowed, nil
}
