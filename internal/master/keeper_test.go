package master

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"
)

func TestKeeperAndTrainersHaveTheirOwnRequests(t *testing.T) {
	s := startServer(t, Keeping{Keeper: Fingerprint("keeper")})
	s.expect(t, "keeper", "GET /v1/state", nil, 409, "notDeclared")
	s.expect(t, "keeper", "PUT /v1/dataset", strings.NewReader(`{"files": ["a"]}`), 401, "")
	s.expect(t, "secret", "PUT /v1/dataset", strings.NewReader(`{"files": ["a"]}`), 200, "")
	// A master with a volume has no snapshot.
	s.expect(t, "keeper", "GET /v1/state", nil, 200, `"recentlySetAside":[]},"final":false`)
	for _, token := range []string{"", "secret", Fingerprint("keeper")} {
		s.expect(t, token, "GET /v1/state", nil, 401, "")
		s.expect(t, token, "POST /v1/state/stored", nil, 401, "")
	}
	startServer(t, Keeping{}).expect(t, "", "GET /v1/state", nil, 401, "")
}

func TestStoppingMasterAcknowledgesNothingAfterItsFinalSnapshot(t *testing.T) {
	file := filepath.Join(t.TempDir(), "final")
	b := &bench{t: t}
	b.must(os.WriteFile(file, nil, 0o600))
	s := startServer(t, Keeping{Keeper: Fingerprint("keeper"), FinalFile: file})
	s.expect(t, "secret", "PUT /v1/dataset", strings.NewReader(`{"files": ["a", "b"]}`), 200, "")
	finish := func(id, status int) {
		s.mu.Lock()
		body := fmt.Sprintf(`{"lease": %d}`, s.ledger.leases[id].Number)
		s.mu.Unlock()
		s.expect(t, "secret", fmt.Sprintf("POST /v1/tasks/%d/finish", id), strings.NewReader(body), status, "")
	}
	for range 2 {
		s.expect(t, "secret", "POST /v1/leases", strings.NewReader(`{"trainer": "a"}`), 200, "")
	}
	finish(0, 200)
	// This is too early to count.
	s.expect(t, "keeper", "POST /v1/state/stored", nil, 200, "")

	s.stop()
	var final []byte
	for deadline := time.Now().Add(time.Minute); FindSnapshot(string(final)) == ""; time.Sleep(time.Millisecond) {
		if final, _ = os.ReadFile(file); time.Now().After(deadline) {
			t.Fatalf("the final file has %q", final)
		}
	}
	finish(1, 503)
	s.expect(t, "keeper", "GET /v1/state", nil, 200, `"snapshot":"`+string(final)+`","final":true`)
	s.expect(t, "keeper", "POST /v1/state/stored", nil, 200, "")
	b.must(<-s.ended)

	next := startServer(t, Keeping{Snapshot: string(final)})
	next.expect(t, "secret", "PUT /v1/dataset", strings.NewReader(`{"files": ["a", "b"]}`), 200, `"waiting":1,"leased":0,"finished":1`)
	next.expect(t, "secret", "POST /v1/leases", strings.NewReader(`{"trainer": "a"}`), 200, `"files":["b"]`)
	damaged := startServer(t, Keeping{Snapshot: string(final[:40])})
	damaged.expect(t, "secret", "PUT /v1/dataset", strings.NewReader(`{"files": ["a", "b"]}`), 200, `"waiting":2`)
}
