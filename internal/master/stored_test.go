package master

import (
	"bytes"
	"compress/gzip"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"
)

// The file, the checkpoint and the snapshot below were taken of this data set in epoch 2, with b and
// c finished, a set aside and f leased.
func storedDataset() dataset {
	return dataset{Files: []string{"a", "b", "c", "d", "e", "f"}, Epochs: 3, Seed: new(int64(7)), MaxFailures: 1}
}

func (b *bench) wantStoredProgress() {
	b.t.Helper()
	var waiting []string
	for len(b.queue) > 0 {
		waiting = append(waiting, b.next().Files...)
	}
	slices.Sort(waiting)
	p := b.progress()
	if got := fmt.Sprint(p.Epoch, p.Finished, p.SetAside, p.TotalFinished, p.TotalSetAside, waiting); got != "2 2 1 8 1 [d e f]" {
		b.t.Errorf("the progress is %+v, and %v wait", p, waiting)
	}
}

func TestFileOfVersion010OpensWhole(t *testing.T) {
	b := &bench{t: t}
	packed, err := os.ReadFile("testdata/state-0.1.0.db.gz")
	b.must(err)
	r, err := gzip.NewReader(bytes.NewReader(packed))
	b.must(err)
	data, err := io.ReadAll(r)
	path := filepath.Join(t.TempDir(), "state.db")
	b.must(errors.Join(err, os.WriteFile(path, data, 0o600)))

	// A file with a data set wins over any snapshot.
	other := newBench(t, storedDataset()).capture()()
	m, err := Open(path, Keeping{Snapshot: other}, slog.New(slog.DiscardHandler))
	b.must(err)
	b.must(m.db.Close())
	b.ledger = m.ledger
	d := storedDataset()
	b.must(errors.Join(d.normalize(), b.declare(&d, 1), b.release(5, 1798723063506505), b.renewSaver(1798723063506506)))
	if got := fmt.Sprint(b.RecentlySetAside); got != "[{0 2 0 1 a torn}]" {
		t.Errorf("%s were set aside", got)
	}
	b.wantStoredProgress()
}

func TestCheckpointOfVersion010IsRestoredWhole(t *testing.T) {
	const text = `{"dataset": "8449089da37df17943817b9b9e75534c", "epoch": 2, "finished": "Bg==", "setAside": "AQ==", "totalFinished": 8, "totalSetAside": 1}`
	b := newBench(t, storedDataset())
	var c checkpoint
	b.must(errors.Join(json.Unmarshal([]byte(text), &c), b.restore(&c, "")))
	b.wantStoredProgress()
}

// A snapshot outlasts an upgrade in a suspended job. It depends on the order in which a seed shuffles.
func TestStoredSnapshotOpensWhole(t *testing.T) {
	const text = "snapshot.v1:BMDBToNAEAbgxEf5z3NgCxWYWxPtqSfpzXiYslPZSFmyMyZGwkP4xn5/TxuuWh4G3mCTlDikXwUHgq55nAxcE0w1glvCrGI66JiXaODnivCQn7Ok+buogcNOeEmfag5G1zR91fVR6jbeQ9s3dRfaW3/rtT0e62YE4XXN4wQ+EK7ZZT6nJdmkEdwRrtllHtRPlqKCA+Ei5oP6yVJU8PsGF/sCVwRd8ziBDwRzKQ6uCLpEcCDcUzE/p1nBEBC0lFzA8FwW7B+Ei5i/qXkuCgb2fwAAAP//AAQA+/8DAAIEAAAA//8ABAD7/wMCAQMAAAD//wEAAP//pKzSzA=="
	b, d := heir(t, text), storedDataset()
	b.advance(time.Unix(1e9, 0))
	b.must(errors.Join(d.normalize(), b.declare(&d, 1)))
	b.wantStoredProgress()
}
