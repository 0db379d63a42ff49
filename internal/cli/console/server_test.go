package console

import (
	"context"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

func TestOnlyTheConsolesOwnPageIsAnswered(t *testing.T) {
	routes := (&server{token: "right"}).routes()
	for _, tc := range []struct {
		name, request, host, origin, token string
		want                               int
	}{
		{"the page", "GET /", "127.0.0.1:80", "", "", http.StatusOK},
		{"through ssh -L", "GET /app.js", "localhost:9999", "", "", http.StatusOK},
		{"another name", "GET /", "console.example:80", "", "", http.StatusForbidden},
		{"no token", "GET /api/state", "127.0.0.1:80", "", "", http.StatusUnauthorized},
		{"an old token", "DELETE /api/quotas/a", "127.0.0.1:80", "", "wrong", http.StatusUnauthorized},
		{"another site", "POST /api/quotas", "127.0.0.1:80", "https://other.example", "right", http.StatusForbidden},
		{"another port", "POST /api/quotas", "127.0.0.1:80", "http://127.0.0.1:81", "right", http.StatusForbidden},
		{"its own page, with a bad body", "POST /api/quotas", "127.0.0.1:80", "http://127.0.0.1:80", "right", http.StatusBadRequest},
	} {
		method, path, _ := strings.Cut(tc.request, " ")
		r, w := httptest.NewRequest(method, path, strings.NewReader("{")), httptest.NewRecorder()
		r.Host = tc.host
		r.Header.Set("Origin", tc.origin)
		r.Header.Set("Authorization", "Bearer "+tc.token)
		routes.ServeHTTP(w, r)
		if w.Code != tc.want {
			t.Errorf("%s: got %d %.100s, want %d", tc.name, w.Code, w.Body, tc.want)
		}
	}
}

// refusing finds no quota to change, and yet has one of each name that is to be made.
type refusing struct{ client.Client }

func (refusing) Get(_ context.Context, key client.ObjectKey, _ client.Object, _ ...client.GetOption) error {
	return apierrors.NewNotFound(schema.GroupResource{}, key.Name)
}

func (refusing) Create(_ context.Context, o client.Object, _ ...client.CreateOption) error {
	return apierrors.NewAlreadyExists(schema.GroupResource{}, o.GetName())
}

func TestAFailedEditNamesItsQuota(t *testing.T) {
	routes := (&server{api: refusing{}, token: "right"}).routes()
	for _, tc := range []struct {
		method, path string
		status       int
		message      string
	}{
		{"POST", "/api/quotas?name=a", http.StatusConflict, `there is a quota \"a\" already`},
		{"PATCH", "/api/quotas/b", http.StatusNotFound, `there is no quota \"b\"`},
		{"DELETE", "/api/quotas/c", http.StatusNotFound, `there is no quota \"c\"`},
	} {
		r, w := httptest.NewRequest(tc.method, "http://localhost"+tc.path, strings.NewReader("{}")), httptest.NewRecorder()
		r.Header.Set("Authorization", "Bearer right")
		routes.ServeHTTP(w, r)
		if w.Code != tc.status || !strings.Contains(w.Body.String(), tc.message) {
			t.Errorf("%s: got %d %s, want %d %s", tc.method, w.Code, w.Body, tc.status, tc.message)
		}
	}
}
