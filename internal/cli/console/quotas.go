package console

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"net/http"
	"slices"
	"time"

	authorizationv1 "k8s.io/api/authorization/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"sigs.k8s.io/controller-runtime/pkg/client"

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
	// Field is the setting that was refused.
	Field string `json:"field,omitempty"`
	// Theirs has the values that an edit collided with, and Seen the state that a delete collided with.
	Theirs map[string]string `json:"theirs,omitempty"`
	Seen   *quotaedit.Seen   `json:"seen,omitempty"`
	// Stored is set if the edit was written all the same, and Unsure if it may have been.
	Stored bool `json:"stored,omitempty"`
	Unsure bool `json:"unsure,omitempty"`
}

// quotaOf returns the name of the quota that a request edits.
func quotaOf(r *http.Request) string { return cmp.Or(r.PathValue("name"), r.URL.Query().Get("name")) }

func failureOf(r *http.Request, err error) (int, failure) {
	f := failure{Message: err.Error()}
	if r.Method != http.MethodGet {
		f.Message = quotaedit.Explain(quotaOf(r), err)
	}
	if invalid, ok := errors.AsType[*quotaedit.Invalid](err); ok {
		f.Field = invalid.Field
		return http.StatusBadRequest, f
	}
	if collision, ok := errors.AsType[*quotaedit.Collision](err); ok {
		f.Theirs, f.Seen = collision.Theirs, collision.Now
		return http.StatusConflict, f
	}
	if errors.Is(err, quotaedit.ErrAltered) {
		f.Stored = true
		return http.StatusConflict, f
	}
	refusal, answered := errors.AsType[*apierrors.StatusError](err)
	if !answered {
		f.Message = "the cluster does not answer"
	}
	f.Unsure = !answered || refusal.ErrStatus.Code >= http.StatusInternalServerError
	// To the page, 401 means that its own token is wrong.
	if answered && refusal.ErrStatus.Code >= 400 && !apierrors.IsUnauthorized(err) {
		return int(refusal.ErrStatus.Code), f
	}
	return http.StatusBadGateway, f
}

// warnings hands the API server's warnings to the request of the page that caused them.
type warnings struct{}

// saved is the answer to an edit, and the key under which its context has it.
type saved struct {
	Warnings []string `json:"warnings"`
}

type savedKey struct{}

// HandleWarningHeaderWithContext implements rest.WarningHandlerWithContext.
func (warnings) HandleWarningHeaderWithContext(ctx context.Context, _ int, _, text string) {
	if s, ok := ctx.Value(savedKey{}).(*saved); ok && !slices.Contains(s.Warnings, text) {
		s.Warnings = append(s.Warnings, text)
	}
}

// edit answers a request by making the change that its body asks for.
func edit[T any](api client.Client, change func(context.Context, client.Client, string, *T) error) func(*http.Request) (any, error) {
	return func(r *http.Request) (any, error) {
		var body T
		decoder := json.NewDecoder(r.Body)
		decoder.DisallowUnknownFields()
		if err := decoder.Decode(&body); err != nil {
			return nil, &quotaedit.Invalid{Message: "the request cannot be read: " + err.Error()}
		}
		answer := &saved{Warnings: []string{}}
		ctx, cancel := context.WithTimeout(context.WithValue(r.Context(), savedKey{}, answer), patience)
		defer cancel()
		return answer, change(ctx, api, quotaOf(r), &body)
	}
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
