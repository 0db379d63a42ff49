package console

import (
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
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
		if routes.ServeHTTP(w, r); w.Code != tc.want {
			t.Errorf("%s: got %d %.100s, want %d", tc.name, w.Code, w.Body, tc.want)
		}
	}
}
