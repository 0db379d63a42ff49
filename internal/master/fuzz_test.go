package master

import (
	"bytes"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"
)

// The first argument of FuzzParsers says what the second is.
const (
	fuzzRequests = iota
	fuzzSnapshot
	fuzzRecords
	fuzzFile
	fuzzKinds
)

// mostFuzzedTasks keeps each run quick.
const mostFuzzedTasks = 2000

func fuzzedDataset() dataset {
	return dataset{Records: 20, ShardSize: 2, Epochs: 2, Seed: new(int64(1)), MaxFailures: 1}
}

// underWay has a task that is finished, one that is set aside, one that is leased, and a saver.
func underWay(t *testing.T) *bench {
	b := newBench(t, fuzzedDataset())
	first, second := b.next(), b.next()
	b.take("a", "request", 0)
	b.elect("a")
	b.must(errors.Join(b.finish(first.ID, first.Lease), b.fail(second.ID, second.Lease, "torn")))
	return b
}

// FuzzParsers feeds the master requests, snapshots, records and files. Whatever it accepts must leave a
// ledger whose counts add up, which a restart and a snapshot keep, and whose epoch can be finished.
func FuzzParsers(f *testing.F) {
	d := fuzzedDataset()
	digest := d.digest()
	f.Add(uint8(fuzzRequests), []byte(`0{"records":20,"shardSize":2,"epochs":2,"seed":1,"maxFailures":1,"startEpoch":2}
1{"trainer":"a","request":"r","epoch":2}
2{"lease":LEASE}
3{"lease":LEASE}
1{"trainer":"a"}
4{"lease":LEASE,"error":"torn"}
6{"trainer":"a"}
7{"lease":LEASE}
9{"id":"x","checkpoint":{"dataset":"`+digest+`","epoch":1,"finished":"AwA=","setAside":"BAA=","totalFinished":2,"totalSetAside":1}}`))
	f.Add(uint8(fuzzRequests), []byte("0{\"files\":[\"b\",\"a\"],\"leaseSeconds\":600}\n1{\"trainer\":\"a\"}\n5{\"lease\":LEASE}"))
	f.Add(uint8(fuzzSnapshot), []byte(`{"Epoch":1,"TotalFinished":2,"LastSetAside":[{"task":3,"epoch":1}],"LastRestore":"x"}`+"\n\x00\x02\x08\n\x03\x01\x06"))
	f.Add(uint8(fuzzRecords), []byte(`h0{"Epoch":1,"EpochBegan":1000000000000000,"NextLease":1000000000000009,"RecentlySetAside":[{"task":1,"epoch":1}]}
t2{"Failures":1}
l9{"Number":1000000000000008,"Trainer":"b","Request":"r"}`))
	f.Add(uint8(fuzzFile), []byte("\x00\x00\x00\x50\x10\x01\x00\x30\x0a\x01"))
	f.Add(uint8(fuzzFile), []byte("\x30\x00"))
	file, _ := busyFile(f)
	path := filepath.Join(f.TempDir(), "state.db")
	f.Fuzz(func(t *testing.T, kind uint8, data []byte) {
		switch kind % fuzzKinds {
		case fuzzRequests:
			sendRequests(t, data)
		case fuzzSnapshot:
			inheritSnapshot(t, data)
		case fuzzRecords:
			replaceRecords(t, data)
		case fuzzFile:
			patchFile(t, path, file, data)
		}
	})
}

// wantSound ends the ledger's epoch.
func (b *bench) wantSound() {
	b.t.Helper()
	if b.data == nil {
		return
	}
	b.restart()
	p := b.progress()
	if sum := p.Waiting + p.Leased + p.Finished + p.SetAside; !p.Done && sum != p.Tasks || p.Done && sum != 0 || p.TotalFinished < 0 || p.TotalSetAside < 0 {
		b.t.Fatalf("the progress is %+v", p)
	}
	next := heir(b.t, b.capture()())
	next.advance(b.now)
	b.must(next.declare(b.data, 1))
	if got := next.progress(); got.Epoch != p.Epoch || got.Finished != p.Finished || got.SetAside != p.SetAside || got.TotalFinished != p.TotalFinished {
		b.t.Fatalf("a snapshot of %+v gives %+v", p, got)
	}
	b.must(b.restore(b.checkpoint(), ""))
	for range p.Waiting + p.Leased {
		task := b.next()
		b.must(b.finish(task.ID, task.Lease))
	}
	if after := b.progress(); !after.Done && after.Epoch != p.Epoch+1 {
		b.t.Fatalf("finishing what %+v lacked gives %+v", p, after)
	}
	b.restart()
}

var fuzzedRoutes = []string{
	"PUT /v1/dataset", "POST /v1/leases", "POST /v1/tasks/ID/renew", "POST /v1/tasks/ID/finish", "POST /v1/tasks/ID/fail",
	"POST /v1/tasks/ID/release", "POST /v1/saver", "POST /v1/saver/renew", "POST /v1/saver/release", "POST /v1/restore",
}

// sendRequests takes lines of a route's digit and a body. LEASE stands for the latest lease.
func sendRequests(t *testing.T, data []byte) {
	b := &bench{ledger: newLedger(), t: t, file: map[string][]byte{}}
	// With no file, every commit is done already.
	m := &Master{ledger: b.ledger, largeBodies: make(chan struct{}, 1), next: &commit{done: make(chan struct{})}}
	close(m.next.done)
	handler, id := m.handler("token"), 0
	for line := range strings.Lines(string(data)) {
		method, path, _ := strings.Cut(fuzzedRoutes[int(line[0]-'0')%len(fuzzedRoutes)], " ")
		body := strings.ReplaceAll(line[1:], "LEASE", fmt.Sprint(b.NextLease-1))
		var d dataset
		if json.Unmarshal([]byte(strings.TrimPrefix(body, "\ufeff")), &d) == nil && d.normalize() == nil && d.tasks() > mostFuzzedTasks {
			return
		}
		request := httptest.NewRequest(method, strings.Replace(path, "ID", strconv.Itoa(id), 1), strings.NewReader(body))
		request.Header.Set("Authorization", "Bearer token")
		w := httptest.NewRecorder()
		handler.ServeHTTP(w, request)
		var answer struct {
			Task          *task
			Code, Message string
		}
		b.must(json.Unmarshal(w.Body.Bytes(), &answer))
		if w.Code >= http.StatusInternalServerError || (w.Code == http.StatusOK) != (answer.Code == "" && answer.Message == "") {
			t.Fatalf("%s got %d %s", line, w.Code, w.Body)
		}
		if answer.Task != nil {
			id = answer.Task.ID
		}
	}
	b.wantSound()
}

// inheritSnapshot takes a snapshot's three parts on a line each, and gives them the checksum that a
// fuzzer would never find. It also tries the data as a snapshot's whole text.
func inheritSnapshot(t *testing.T, data []byte) {
	d := fuzzedDataset()
	b := &bench{ledger: newLedger(), t: t, file: map[string][]byte{}}
	b.must(d.normalize())
	text := string(data)
	if parts := bytes.SplitN(data, []byte("\n"), 3); len(parts) == 3 {
		s := snapshot{Terms: d, Digest: d.digest(), finished: parts[1], setAside: parts[2]}
		s.Terms.Seed = new(*d.Seed)
		_ = json.Unmarshal(parts[0], &s) // Whatever part of it could be read will do.
		text = s.text()
	}
	var err error
	if b.inherited, err = readSnapshot(text); err != nil {
		return
	}
	b.advance(time.Unix(1e9, 0))
	if err := b.declare(&d, 1); err != nil && b.data != nil {
		t.Fatalf("the data set was adopted, and yet refused: %v", err)
	}
	b.wantSound()
}

// replaceRecords takes lines of a record's kind, a digit for its index, and its value.
func replaceRecords(t *testing.T, data []byte) {
	b := underWay(t)
	b.restart()
	for line := range bytes.SplitSeq(data, []byte("\n")) {
		var d dataset
		if len(line) < 2 || json.Unmarshal(line[2:], &d) == nil && d.normalize() == nil && d.tasks() > mostFuzzedTasks {
			return
		}
		b.file[string(key{line[0], int(line[1] - '0')}.bytes())] = line[2:]
	}
	var err error
	if b.ledger, err = b.reload(); err == nil {
		b.wantSound()
	}
}

// patchFile takes two bytes for how much to cut off the file, and then for each change two bytes of an
// offset and two to put there.
func patchFile(t *testing.T, path string, file, data []byte) {
	if len(data) < 2 {
		return
	}
	file = bytes.Clone(file[:len(file)-int(binary.BigEndian.Uint16(data))%len(file)])
	for data = data[2:]; len(data) >= 4; data = data[4:] {
		copy(file[int(binary.BigEndian.Uint16(data))%len(file):], data[2:4])
	}
	m := openDamaged(t, path, file)
	if m == nil {
		return
	}
	// Whatever was accepted must take changes to every record, and be accepted again.
	m.db.NoSync = true
	var err error
	if l := m.ledger; l.data != nil {
		err = l.restore(l.checkpoint(), "")
	}
	if err := errors.Join(err, m.flush(), m.db.Close()); err != nil {
		t.Fatal(err)
	}
	again, err := openQuietly(path)
	if err != nil {
		t.Fatal(err)
	}
	if err := again.db.Close(); err != nil || again.ledger.finished != m.ledger.finished {
		t.Fatalf("%d tasks were finished, and now %d are: %v", m.ledger.finished, again.ledger.finished, err)
	}
}
