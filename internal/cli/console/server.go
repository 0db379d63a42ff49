// Package console serves Gangline's web page to one person, on their own machine and with their own
// credentials. It decides no permission, and keeps nothing that the API server does not have.
package console

import (
	"context"
	"crypto/rand"
	"crypto/subtle"
	"embed"
	"encoding/json"
	"fmt"
	"io/fs"
	"net"
	"net/http"
	"net/url"
	"path"
	"time"

	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"gangline.dev/gangline/internal/cli/quotaedit"
	"gangline.dev/gangline/internal/cli/view"
	"gangline.dev/gangline/pkg/quota"
)

//go:embed assets
var assets embed.FS

// On Windows, Go takes content types from the registry, which often has a wrong one for scripts.
var contentTypes = map[string]string{".js": "text/javascript; charset=utf-8", ".css": "text/css; charset=utf-8", ".svg": "image/svg+xml"}

// With Trusted Types and no policy, the browser refuses to turn any string into markup.
const contentPolicy = "default-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'"

type server struct {
	api   client.Client
	live  *view.Live
	me    quota.User
	token string
	// cluster names the kubeconfig's context.
	cluster string
	// reach begins with the namespace that the command was started in.
	reach      view.Reach
	subjects   subjects
	namespaces namespaces
}

// Serve serves the console on a loopback port, or on any free one for 0, until the context ends. It
// calls ready with the address to open.
func Serve(ctx context.Context, config *rest.Config, reach view.Reach, cluster string, port uint16, ready func(address, user string)) error {
	config = rest.CopyConfig(config)
	config.WarningHandlerWithContext = warnings{}
	api, err := view.NewClient(config)
	if err != nil {
		return err
	}
	me, err := view.WhoAmI(ctx, api)
	if err != nil {
		return err
	}
	live, err := view.Watch(ctx, api, reach, view.WithBookings...)
	if err != nil {
		return err
	}
	listener, err := net.Listen("tcp", fmt.Sprintf("127.0.0.1:%d", port))
	if err != nil {
		return err
	}
	s := &server{api: api, live: live, me: me, token: rand.Text(), cluster: cluster, reach: reach}
	web := &http.Server{Handler: s.routes(), ReadHeaderTimeout: 10 * time.Second}
	// After a tunnel was cut, the browser would try each of its idle connections in turn, and wait for each.
	web.SetKeepAlivesEnabled(false)
	defer context.AfterFunc(ctx, func() { _ = web.Close() })()
	// A browser sends no fragment, so the token is in no log and no Referer.
	ready(fmt.Sprintf("http://%s/#token=%s", listener.Addr(), s.token), me.Name)
	if err := web.Serve(listener); ctx.Err() == nil {
		return err
	}
	return nil
}

func (s *server) routes() http.Handler {
	// The folder is embedded, so it exists.
	files, _ := fs.Sub(assets, "assets")
	mux := http.NewServeMux()
	mux.HandleFunc("GET /", func(w http.ResponseWriter, r *http.Request) {
		if kind, ok := contentTypes[path.Ext(r.URL.Path)]; ok {
			w.Header().Set("Content-Type", kind)
		}
		http.FileServerFS(files).ServeHTTP(w, r)
	})
	for pattern, answer := range map[string]func(*http.Request) (any, error){
		"GET /api/state":            s.state,
		"GET /api/usage":            s.usage,
		"GET /api/rights":           s.rights,
		"GET /api/subjects":         s.search,
		"POST /api/quotas":          edit(s.api, quotaedit.Create),
		"PATCH /api/quotas/{name}":  edit(s.api, quotaedit.Update),
		"DELETE /api/quotas/{name}": edit(s.api, quotaedit.Delete),
	} {
		mux.Handle(pattern, s.withToken(answer))
	}
	return sameSite(mux)
}

// sameSite keeps out other sites' pages, also those whose name has been pointed at loopback. Any port
// will do in Host, so that the console works through ssh -L.
func sameSite(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Security-Policy", contentPolicy)
		w.Header().Set("X-Content-Type-Options", "nosniff")
		w.Header().Set("Referrer-Policy", "same-origin")
		w.Header().Set("Cache-Control", "no-store")
		host, origin := (&url.URL{Host: r.Host}).Hostname(), r.Header.Get("Origin")
		switch {
		case host != "127.0.0.1" && host != "localhost" && host != "::1":
			reply(w, http.StatusForbidden, failure{Message: "the console answers only at 127.0.0.1 or localhost"})
		case origin != "" && origin != "http://"+r.Host:
			reply(w, http.StatusForbidden, failure{Message: "the console answers only its own page"})
		default:
			next.ServeHTTP(w, r)
		}
	})
}

func (s *server) withToken(answer func(*http.Request) (any, error)) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if subtle.ConstantTimeCompare([]byte(r.Header.Get("Authorization")), []byte("Bearer "+s.token)) != 1 {
			reply(w, http.StatusUnauthorized, failure{Message: "open the whole link that kubectl gangline console printed"})
			return
		}
		r.Body = http.MaxBytesReader(w, r.Body, maxBody)
		value, err := answer(r)
		status := http.StatusOK
		if err != nil {
			status, value = failureOf(r, err)
		}
		reply(w, status, value)
	})
}

func reply(w http.ResponseWriter, status int, value any) {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	// This fails only if the page has gone.
	_ = json.NewEncoder(w).Encode(value)
}
