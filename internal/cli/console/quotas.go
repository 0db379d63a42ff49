package console

import (
	"context"
	"encoding/json"
	"errors"
	"net/http"
	"slices"
	"time"

	authorizationv1 "k8s.io/api/authorization/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"gangline.dev/gangline/internal/cli/quotaedit"
	"gangline.dev/gangline/internal/cli/view"
	"gangline.dev/gangline/pkg/apis/v1alpha1"
)

const (
	// maxBody is above the most that the API server stores in one object.
	maxBody = 4 << 20
	// patience is how long the API server may take over a request of the page.
	patience = 30 * time.Second
)

// failure is the body of an answer that is not 200.
type failure struct {
	Message string `json:"message"`
	// Field is the setting that was refused, and Theirs has the values that an edit collided with.
	Field  string            `json:"field,omitempty"`
	Theirs map[string]string `json:"theirs,omitempty"`
}

// editError is the failure of an edit to the named quota.
type editError struct {
	name string
	err  error
}

func (e *editError) Error() string { return quotaedit.Explain(e.name, e.err) }
func (e *editError) Unwrap() error { return e.err }

func failureOf(err error) (int, failure) {
	f := failure{Message: err.Error()}
	if invalid, ok := errors.AsType[*quotaedit.Invalid](err); ok {
		f.Field = invalid.Field
		return http.StatusBadRequest, f
	}
	if collision, ok := errors.AsType[*quotaedit.Collision](err); ok {
		f.Theirs = collision.Theirs
		return http.StatusConflict, f
	}
	// To the page, 401 means that its own token is wrong.
	if refusal, ok := errors.AsType[*apierrors.StatusError](err); ok && refusal.ErrStatus.Code >= 400 && !apierrors.IsUnauthorized(err) {
		return int(refusal.ErrStatus.Code), f
	}
	return http.StatusBadGateway, f
}

// Warnings hands the API server's warnings to the request of the page that caused them.
type Warnings struct{}

// saved is the answer to an edit, and the key under which its context has it.
type saved struct {
	Warnings []string `json:"warnings"`
}

type savedKey struct{}

// HandleWarningHeaderWithContext implements rest.WarningHandlerWithContext.
func (Warnings) HandleWarningHeaderWithContext(ctx context.Context, _ int, _, text string) {
	if s, ok := ctx.Value(savedKey{}).(*saved); ok && !slices.Contains(s.Warnings, text) {
		s.Warnings = append(s.Warnings, text)
	}
}

// edit reads a request's body, and makes the change that it asks for.
func edit[T any](r *http.Request, name string, change func(context.Context, *T) error) (any, error) {
	var body T
	decoder := json.NewDecoder(r.Body)
	decoder.DisallowUnknownFields()
	if err := decoder.Decode(&body); err != nil {
		return nil, &quotaedit.Invalid{Message: "the request cannot be read: " + err.Error()}
	}
	answer := &saved{Warnings: []string{}}
	ctx, cancel := context.WithTimeout(context.WithValue(r.Context(), savedKey{}, answer), patience)
	defer cancel()
	if err := change(ctx, &body); err != nil {
		return nil, &editError{name, err}
	}
	return answer, nil
}

func (s *server) createQuota(r *http.Request) (any, error) {
	name := r.URL.Query().Get("name")
	return edit(r, name, func(ctx context.Context, e *quotaedit.Edit) error { return quotaedit.Create(ctx, s.api, name, e) })
}

func (s *server) updateQuota(r *http.Request) (any, error) {
	name := r.PathValue("name")
	return edit(r, name, func(ctx context.Context, e *quotaedit.Edit) error { return quotaedit.Update(ctx, s.api, name, e) })
}

func (s *server) deleteQuota(r *http.Request) (any, error) {
	name := r.PathValue("name")
	return edit(r, name, func(ctx context.Context, seen *quotaedit.Seen) error { return quotaedit.Delete(ctx, s.api, name, seen) })
}

// rights says what the user may do to a quota, or to all of them, so that the page offers only that.
func (s *server) rights(r *http.Request) (any, error) {
	ctx, cancel := context.WithTimeout(r.Context(), patience)
	defer cancel()
	allowed := map[string]bool{}
	for _, verb := range []string{"create", "update", "delete"} {
		review := &authorizationv1.SelfSubjectAccessReview{}
		review.Spec.ResourceAttributes = &authorizationv1.ResourceAttributes{
			Group: v1alpha1.GroupVersion.Group, Resource: string(view.Quotas), Verb: verb, Name: r.URL.Query().Get("quota"),
		}
		if err := s.api.Create(ctx, review); err != nil {
			return nil, err
		}
		allowed[verb] = review.Status.Allowed
	}
	return allowed, nil
}
