package master

import (
	"context"
	"io"
	"log/slog"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

type testServer struct {
	*Master
	url   string
	stop  func()
	ended chan error
}

func startServer(t *testing.T, keeping Keeping) *testServer {
	t.Helper()
	m, err := Open(filepath.Join(t.TempDir(), "state.db"), keeping, slog.New(slog.DiscardHandler))
	if err != nil {
		t.Fatal(err)
	}
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	s := &testServer{Master: m, url: "http://" + listener.Addr().String(), ended: make(chan error, 1)}
	ctx, stop := context.WithCancel(context.Background())
	s.stop = stop
	go func() { s.ended <- m.Serve(ctx, listener, "secret"); close(s.ended) }()
	t.Cleanup(func() {
		stop()
		if err := <-s.ended; err != nil {
			t.Error(err)
		}
	})
	return s
}

func (s *testServer) expect(t *testing.T, token, request string, body io.Reader, status int, part string) {
	t.Helper()
	method, path, _ := strings.Cut(request, " ")
	req, err := http.NewRequestWithContext(t.Context(), method, s.url+path, body)
	if err != nil {
		t.Fatal(err)
	}
	req.Header.Set("Authorization", "Bearer "+token)
	resp, err := http.DefaultClient.Do(req)
	if err != nil {
		t.Fatal(err)
	}
	defer func() { _ = resp.Body.Close() }()
	if got, _ := io.ReadAll(resp.Body); resp.StatusCode != status || !strings.Contains(string(got), part) {
		t.Errorf("%s: got %d %s, want %d with %q", request, resp.StatusCode, got, status, part)
	}
}

func TestRequestsInOrder(t *testing.T) {
	s := startServer(t, Keeping{})
	for _, c := range []struct {
		request, body string
		status        int
		part          string
	}{
		{"POST /v1/leases", `{"trainer": "a"}`, 409, "notDeclared"},
		{"GET /v1/progress", ``, 409, "notDeclared"},
		{"PUT /v1/dataset", ``, 400, "not the JSON object"},
		{"PUT /v1/dataset", `[]`, 400, "not the JSON object"},
		{"PUT /v1/dataset", `null`, 400, "either files or records"},
		{"PUT /v1/dataset", `{"records": 5, "files": ["a"]}`, 400, "either files or records"},
		{"PUT /v1/dataset", `{"records": 5}`, 400, "shardSize is 0"},
		{"PUT /v1/dataset", `{"records": -5, "shardSize": 1}`, 400, "records is -5"},
		{"PUT /v1/dataset", `{"records": "5"}`, 400, `"records cannot be string`},
		{"PUT /v1/dataset", `{"records": 5, "shard_size": 1}`, 400, "shard_size"},
		{"PUT /v1/dataset", `{"records": 9000000000000000, "shardSize": 1}`, 400, "use a shardSize of 1800000000 or more"},
		{"PUT /v1/dataset", `{"files": ["a", ""]}`, 400, "empty name"},
		{"PUT /v1/dataset", `{"files": ["a"], "epochs": -1}`, 400, "epochs is -1"},
		{"PUT /v1/dataset", `{"files": ["a"], "leaseSeconds": 1e30}`, 400, "leaseSeconds"},
		{"PUT /v1/dataset", `{"files": ["a"], "startEpoch": 3}`, 400, "startEpoch is 3"},
		{"PUT /v1/dataset", `{"files": ["a"]} {}`, 400, "more than one"},

		{"PUT /v1/dataset", `{"files": ["a", "b"]}`, 200, `"tasks":2`},
		{"POST /v1/leases", `{"trainer": "a"}`, 200, `"files":["a"]`},
		{"PUT /v1/dataset", `{"files": ["b", "a"], "epochs": 1, "shardSize": 1}`, 200, `"leased":1`},
		{"PUT /v1/dataset", "\uFEFF{\r\n\"Files\": [\"a\", \"b\"]}\r\n", 200, `"leased":1`},
		{"PUT /v1/dataset", `{"files": ["a", "c"]}`, 409, `file 1 is \"b\", not \"c\"`},
		{"PUT /v1/dataset", `{"files": ["a", "b"], "seed": 0}`, 409, "seed is none, not 0"},

		{"POST /v1/leases", `{}`, 400, "trainer must be"},
		{"POST /v1/leases", `{"trainer": "a", "epoch": -1}`, 400, "epoch cannot be"},
		{"POST /v1/leases", `{"trainer": "` + strings.Repeat("a", maxReport) + `"}`, 413, "65536 bytes"},
		{"POST /v1/tasks/1/finish", `{}`, 400, "lease is missing"},
		{"POST /v1/tasks/x/finish", `{"lease": 1}`, 400, "whole number"},
		{"POST /v1/tasks/2/finish", `{"lease": 1}`, 404, "0 to 1"},
		{"POST /v1/tasks/-1/renew", `{"lease": 1}`, 404, "0 to 1"},
		{"POST /v1/tasks/0/finish", `{"lease": 1}`, 409, "leaseLost"},
		{"POST /v1/saver/renew", `{"lease": 1}`, 409, "leaseLost"},
		{"POST /v1/restore", `{}`, 400, "checkpoint is missing"},
		{"POST /v1/restore", `{"checkpoint": {}}`, 409, "datasetDiffers"},
		{"GET /v1/leases", ``, 405, ""},
		{"GET /v2/progress", ``, 404, ""},
		{"GET /v1/progress", ``, 200, `"waiting":1,"leased":1,"finished":0`},
	} {
		s.expect(t, "secret", c.request, strings.NewReader(c.body), c.status, c.part)
	}
	// More long declarations than are read at one time.
	for range 3 {
		s.expect(t, "secret", "PUT /v1/dataset", strings.NewReader(`{"files": ["a", "b"]}`+strings.Repeat(" ", maxReport)), 200, `"leased":1`)
	}
	// A body of unknown length is cut off too.
	s.expect(t, "secret", "POST /v1/leases", io.MultiReader(strings.NewReader(strings.Repeat(" ", maxReport+1))), 413, "tooLarge")
}

func TestOnlyTheHealthCheckNeedsNoToken(t *testing.T) {
	s := startServer(t, Keeping{})
	s.expect(t, "", "GET /healthz", nil, 200, "")
	for _, token := range []string{"", "secre", "secret2"} {
		for _, request := range []string{"PUT /v1/dataset", "GET /v1/progress", "POST /v1/leases", "POST /v1/tasks/0/finish", "POST /v1/saver", "POST /v1/restore"} {
			s.expect(t, token, request, nil, 401, EnvToken)
		}
	}
}

func TestFailedWriteIsNotAcknowledged(t *testing.T) {
	s := startServer(t, Keeping{})
	if err := s.db.Close(); err != nil {
		t.Fatal(err)
	}
	s.expect(t, "secret", "PUT /v1/dataset", strings.NewReader(`{"files": ["a"]}`), 503, "unavailable")
	if err := <-s.ended; err == nil {
		t.Error("the master stopped without an error")
	}
}

func TestForeignFileIsLeftAlone(t *testing.T) {
	path, text := filepath.Join(t.TempDir(), "notes"), strings.Repeat("not a database\n", 1000)
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	if _, err := Open(path, Keeping{}, slog.New(slog.DiscardHandler)); err == nil || !strings.Contains(err.Error(), path) {
		t.Errorf("got the error %v", err)
	}
	if got, _ := os.ReadFile(path); string(got) != text {
		t.Error("the file was changed")
	}
}
