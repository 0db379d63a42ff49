package master

import (
	"context"
	"crypto/subtle"
	"encoding/json"
	"errors"
	"io"
	"net"
	"net/http"
	"strconv"
	"strings"
	"time"

	"golang.org/x/text/encoding/unicode"
)

// The largest request bodies, in bytes.
const (
	maxDeclaration = 128 << 20
	maxCheckpoint  = 4 << 20
	maxReport      = 64 << 10
)

// The environment variables through which a job's pods find their master.
const (
	EnvURL   = "GANGLINE_MASTER_URL"
	EnvToken = "GANGLINE_MASTER_TOKEN"
)

const shutdownWait = 5 * time.Second

// Serve answers those who hold the token, until ctx ends or the file cannot be written. It closes
// the listener and the file.
func (m *Master) Serve(ctx context.Context, listener net.Listener, token string) error {
	server := &http.Server{
		Handler: m.handler(token), MaxHeaderBytes: 16 << 10,
		ReadHeaderTimeout: 10 * time.Second, ReadTimeout: 5 * time.Minute, IdleTimeout: 5 * time.Minute,
	}
	working, stop := context.WithCancel(ctx)
	defer stop()
	// Commits go on until the last request has its answer.
	committing, stopCommitting := context.WithCancel(context.Background())
	defer stopCommitting()
	served, committed := make(chan error, 1), make(chan error, 1)
	go func() { served <- server.Serve(listener); stop() }()
	go func() { committed <- m.run(committing); stop() }()
	<-working.Done()
	if ctx.Err() != nil {
		m.handOver()
	}

	grace, cancel := context.WithTimeout(context.Background(), shutdownWait)
	defer cancel()
	if err := server.Shutdown(grace); err != nil {
		_ = server.Close() // Clients try again.
	}
	stopCommitting()
	err := <-served
	if errors.Is(err, http.ErrServerClosed) {
		err = nil
	}
	return errors.Join(err, <-committed)
}

// A route reads a request and returns what to do with the ledger.
type route func(*http.Request) (func(*ledger) (any, error), error)

func (m *Master) handler(token string) http.Handler {
	mux := http.NewServeMux()
	mux.HandleFunc("GET /healthz", func(w http.ResponseWriter, _ *http.Request) { answer(w, nil, nil) })
	m.addKeeperRoutes(mux)
	add := func(pattern string, limit int64, read route) {
		mux.HandleFunc(pattern, func(w http.ResponseWriter, r *http.Request) {
			result, err := m.serve(w, r, token, limit, read)
			answer(w, result, err)
		})
	}
	add("PUT /v1/dataset", maxDeclaration, declareRoute)
	add("GET /v1/progress", 0, declared(progressRoute))
	add("POST /v1/leases", maxReport, declared(leaseRoute))
	add("POST /v1/tasks/{id}/renew", maxReport, declared(taskRoute(func(l *ledger, id int, r report) error { return l.renew(id, r.Lease) })))
	add("POST /v1/tasks/{id}/finish", maxReport, declared(taskRoute(func(l *ledger, id int, r report) error { return l.finish(id, r.Lease) })))
	add("POST /v1/tasks/{id}/fail", maxReport, declared(taskRoute(func(l *ledger, id int, r report) error { return l.fail(id, r.Lease, r.Error) })))
	add("POST /v1/tasks/{id}/release", maxReport, declared(taskRoute(func(l *ledger, id int, r report) error { return l.release(id, r.Lease) })))
	add("POST /v1/saver", maxReport, declared(electRoute))
	add("POST /v1/saver/renew", maxReport, declared(saverRoute((*ledger).renewSaver)))
	add("POST /v1/saver/release", maxReport, declared(saverRoute((*ledger).releaseSaver)))
	add("POST /v1/restore", maxCheckpoint, declared(restoreRoute))
	return mux
}

func (m *Master) serve(w http.ResponseWriter, r *http.Request, token string, limit int64, read route) (any, error) {
	if subtle.ConstantTimeCompare([]byte(bearerToken(r)), []byte(token)) != 1 {
		w.Header().Set("WWW-Authenticate", "Bearer")
		return nil, refuse(http.StatusUnauthorized, "unauthorized", "send the job's token as Authorization: Bearer $%s", EnvToken)
	}
	if r.ContentLength > limit {
		return nil, tooLarge(limit)
	}
	if limit > maxCheckpoint && (r.ContentLength < 0 || r.ContentLength > maxReport) {
		// Every trainer declares when the job starts, and their lists of files must not all be in memory.
		select {
		case m.largeBodies <- struct{}{}:
			defer func() { <-m.largeBodies }()
		case <-r.Context().Done():
			return nil, r.Context().Err()
		}
	}
	r.Body = http.MaxBytesReader(w, r.Body, limit)
	change, err := read(r)
	if err != nil {
		return nil, err
	}
	return m.do(change)
}

func bearerToken(r *http.Request) string {
	if scheme, token, _ := strings.Cut(r.Header.Get("Authorization"), " "); strings.EqualFold(scheme, "Bearer") {
		return token
	}
	return ""
}

func tooLarge(limit int64) error {
	return refuse(http.StatusRequestEntityTooLarge, "tooLarge", "the body is larger than the %d bytes that this request may have", limit)
}

func answer(w http.ResponseWriter, result any, err error) {
	w.Header().Set("Content-Type", "application/json")
	if err != nil {
		r, ok := errors.AsType[*refusal](err)
		if !ok {
			r = &refusal{status: http.StatusServiceUnavailable, Code: "unavailable", Message: err.Error()}
		}
		w.WriteHeader(r.status)
		result = r
	} else if result == nil {
		result = struct{}{}
	}
	_ = json.NewEncoder(w).Encode(result) // A client that has gone asks again.
}

// decode reads a body that is one JSON object with no unknown field.
func decode(r *http.Request, into any) error {
	// Windows tools begin a file with a byte order mark.
	decoder := json.NewDecoder(unicode.UTF8BOM.NewDecoder().Reader(r.Body))
	decoder.DisallowUnknownFields()
	err := decoder.Decode(into)
	if err == nil {
		_, err = decoder.Token()
		switch err {
		case io.EOF:
			return nil
		case nil:
			return invalid("the body has more than one JSON value")
		}
	}
	if large, ok := errors.AsType[*http.MaxBytesError](err); ok {
		return tooLarge(large.Limit)
	}
	if wrong, ok := errors.AsType[*json.UnmarshalTypeError](err); ok && wrong.Field != "" {
		return invalid("%s cannot be %s", wrong.Field[strings.LastIndex(wrong.Field, ".")+1:], clip(wrong.Value))
	}
	return invalid("the body is not the JSON object that this request takes: %s", clip(err.Error()))
}

// declared makes a route refuse until there is a data set.
func declared(read route) route {
	return func(r *http.Request) (func(*ledger) (any, error), error) {
		change, err := read(r)
		return func(l *ledger) (any, error) {
			if l.data == nil {
				return nil, errNotDeclared
			}
			return change(l)
		}, err
	}
}

func declareRoute(r *http.Request) (func(*ledger) (any, error), error) {
	body := struct {
		dataset
		StartEpoch int `json:"startEpoch"`
	}{StartEpoch: 1}
	if err := decode(r, &body); err != nil {
		return nil, err
	}
	return func(l *ledger) (any, error) {
		if err := l.declare(&body.dataset, body.StartEpoch); err != nil {
			return nil, err
		}
		return l.progress(), nil
	}, body.normalize()
}

func progressRoute(*http.Request) (func(*ledger) (any, error), error) {
	return func(l *ledger) (any, error) { return l.progress(), nil }, nil
}

func checkName(field, value string, required bool) error {
	if len(value) > maxText || required && value == "" {
		return invalid("%s must be text of 1 to %d bytes", field, maxText)
	}
	return nil
}

func leaseRoute(r *http.Request) (func(*ledger) (any, error), error) {
	var body struct {
		Trainer string `json:"trainer"`
		Request string `json:"request"`
		Epoch   uint32 `json:"epoch"`
	}
	if err := decode(r, &body); err != nil {
		return nil, err
	}
	return func(l *ledger) (any, error) { return l.take(body.Trainer, body.Request, int(body.Epoch)), nil },
		errors.Join(checkName("trainer", body.Trainer, true), checkName("request", body.Request, false))
}

// report is what the holder of a lease sends.
type report struct {
	Lease uint64 `json:"lease"`
	Error string `json:"error"`
}

func readReport(r *http.Request) (body report, err error) {
	err = decode(r, &body)
	if err == nil && body.Lease == 0 {
		err = invalid("lease is missing: send the number that came with the lease")
	}
	return body, err
}

func taskRoute(change func(*ledger, int, report) error) route {
	return func(r *http.Request) (func(*ledger) (any, error), error) {
		id, err := strconv.Atoi(r.PathValue("id"))
		if err != nil {
			return nil, invalid("the task's id is %q: use a whole number", clip(r.PathValue("id")))
		}
		body, err := readReport(r)
		return func(l *ledger) (any, error) { return nil, change(l, id, body) }, err
	}
}

func electRoute(r *http.Request) (func(*ledger) (any, error), error) {
	var body struct {
		Trainer string `json:"trainer"`
	}
	if err := decode(r, &body); err != nil {
		return nil, err
	}
	return func(l *ledger) (any, error) { return l.elect(body.Trainer), nil }, checkName("trainer", body.Trainer, true)
}

func saverRoute(change func(*ledger, uint64) error) route {
	return func(r *http.Request) (func(*ledger) (any, error), error) {
		body, err := readReport(r)
		return func(l *ledger) (any, error) { return nil, change(l, body.Lease) }, err
	}
}

func restoreRoute(r *http.Request) (func(*ledger) (any, error), error) {
	var body struct {
		Checkpoint *checkpoint `json:"checkpoint"`
		ID         string      `json:"id"`
	}
	if err := decode(r, &body); err != nil {
		return nil, err
	}
	if body.Checkpoint == nil {
		return nil, invalid("checkpoint is missing")
	}
	return func(l *ledger) (any, error) {
		if err := l.restore(body.Checkpoint, body.ID); err != nil {
			return nil, err
		}
		return l.progress(), nil
	}, checkName("id", body.ID, false)
}
