package master

import (
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"net/http"
	"os"
	"strconv"
	"strings"
	"time"
)

// The environment variables that ReadKeeping reads.
const (
	EnvKeeper    = "GANGLINE_MASTER_KEEPER"
	EnvFinalFile = "GANGLINE_MASTER_FINAL_SNAPSHOT_FILE"
	// envSnapshot is followed by a number from 0. Linux refuses a variable of 128 KiB.
	envSnapshot = "GANGLINE_MASTER_SNAPSHOT_"
	maxVariable = 100_000
)

const (
	// maxFinalFile is as much as a kubelet reads of a container's termination message.
	maxFinalFile = 4096
	// A master that stops waits for its keeper to store the final snapshot. It waits briefWait if the
	// snapshot is also in the final file, and otherwise most of a pod's default grace period.
	briefWait = 7 * time.Second
	longWait  = 25 * time.Second
)

// Keeping is a master's arrangement with a keeper, which reads its progress and stores its snapshots.
// The keeper has a token of its own, which allows nothing else. The zero value means no keeper.
type Keeping struct {
	// Keeper is the Fingerprint of the keeper's token.
	Keeper string
	// FinalFile is where a master that stops writes its final snapshot. The file must exist. Without
	// one, the master's state is taken to be safe, and it gives out no snapshots.
	FinalFile string
	// Snapshot is a predecessor's. It counts only if the master's own file holds no data set.
	Snapshot string
}

// ReadKeeping reads the variables of an environment.
func ReadKeeping(getenv func(string) string) Keeping {
	var snapshot strings.Builder
	for i := 0; getenv(envSnapshot+strconv.Itoa(i)) != ""; i++ {
		snapshot.WriteString(getenv(envSnapshot + strconv.Itoa(i)))
	}
	return Keeping{Keeper: getenv(EnvKeeper), FinalFile: getenv(EnvFinalFile), Snapshot: snapshot.String()}
}

// SetSnapshot calls set for each variable that passes a snapshot to ReadKeeping.
func SetSnapshot(snapshot string, set func(name, value string)) {
	for i := 0; snapshot != ""; i++ {
		n := min(len(snapshot), maxVariable)
		set(envSnapshot+strconv.Itoa(i), snapshot[:n])
		snapshot = snapshot[n:]
	}
}

// Fingerprint identifies a long random token, and may be shown to anyone.
func Fingerprint(token string) string {
	sum := sha256.Sum256([]byte(token))
	return hex.EncodeToString(sum[:])
}

// State is the answer to GET /v1/state.
type State struct {
	Progress Progress `json:"progress"`
	Snapshot string   `json:"snapshot,omitempty"`
	// Final is true once the master is stopping. It then waits for POST /v1/state/stored.
	Final bool `json:"final"`
}

var errStopping = errors.New("the master is stopping")

// state may be ahead of the file. That does no harm: what it counts as finished was reported so.
func (m *Master) state() (State, error) {
	m.mu.Lock()
	if m.ledger.data == nil {
		m.mu.Unlock()
		return State{}, errNotDeclared
	}
	state, snapshot := State{Progress: m.ledger.progress(), Final: m.stopping}, func() string { return "" }
	if m.keeping.FinalFile != "" {
		snapshot = m.ledger.capture()
	}
	m.mu.Unlock()
	state.Snapshot = snapshot()
	return state, nil
}

func (m *Master) addKeeperRoutes(mux *http.ServeMux) {
	add := func(pattern string, serve func() (any, error)) {
		mux.HandleFunc(pattern, func(w http.ResponseWriter, r *http.Request) {
			if Fingerprint(bearerToken(r)) != m.keeping.Keeper {
				w.Header().Set("WWW-Authenticate", "Bearer")
				answer(w, nil, refuse(http.StatusUnauthorized, "unauthorized", "this request is for gangline-controller alone"))
				return
			}
			result, err := serve()
			answer(w, result, err)
		})
	}
	add("GET /v1/state", func() (any, error) { return m.state() })
	add("POST /v1/state/stored", func() (any, error) {
		m.mu.Lock()
		defer m.mu.Unlock()
		if m.stopping {
			m.noteStored()
		}
		return nil, nil
	})
}

// handOver refuses the trainers from now on, so that the final snapshot has every task that was
// acknowledged, and returns when the keeper has that snapshot or has had its time.
func (m *Master) handOver() {
	if m.keeping.FinalFile == "" {
		return
	}
	began := time.Now()
	m.mu.Lock()
	m.stopping = true
	m.mu.Unlock()
	state, err := m.state()
	if err != nil {
		// Nothing was declared, so the keeper's snapshot is still the latest.
		return
	}
	wait := briefWait
	if err := writeFinal(m.keeping.FinalFile, state.Snapshot); err != nil {
		m.log.Warn("final snapshot not left in a file", "error", err)
		wait = longWait
	}
	select {
	case <-m.stored:
		m.log.Info("final snapshot stored")
	case <-time.After(wait - time.Since(began)):
		m.log.Warn("final snapshot not fetched in time")
	}
}

func writeFinal(path, snapshot string) error {
	if len(snapshot) > maxFinalFile {
		return fmt.Errorf("it has %d bytes, and %s takes %d", len(snapshot), path, maxFinalFile)
	}
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_TRUNC, 0)
	if err != nil {
		return err
	}
	_, err = file.WriteString(snapshot)
	return errors.Join(err, file.Close())
}
