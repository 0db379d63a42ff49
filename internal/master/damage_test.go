package master

import (
	"bytes"
	"errors"
	"log/slog"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"
)

func openQuietly(path string) (*Master, error) {
	return Open(path, Keeping{}, slog.New(slog.DiscardHandler))
}

// work does one random thing to a master's ledger.
func work(l *ledger, random *rand.Rand, held *[]*task) {
	if random.IntN(2) == 0 || len(*held) == 0 {
		if answer := l.take("trainer", "", 0); answer.Task != nil {
			*held = append(*held, answer.Task)
		}
		return
	}
	at := random.IntN(len(*held))
	task := (*held)[at]
	*held = append((*held)[:at], (*held)[at+1:]...)
	if random.IntN(4) == 0 {
		_ = l.fail(task.ID, task.Lease, "torn")
	} else {
		_ = l.finish(task.ID, task.Lease)
	}
}

// busyFile returns a state file whose records take several pages, and the progress in it.
func busyFile(t testing.TB) ([]byte, Progress) {
	t.Helper()
	path := filepath.Join(t.TempDir(), "state.db")
	m, err := openQuietly(path)
	if err != nil {
		t.Fatal(err)
	}
	l, random := m.ledger, rand.New(rand.NewPCG(1, 1))
	l.advance(time.Now())
	d := dataset{Records: 500, ShardSize: 1, Epochs: 2, MaxFailures: 1, LeaseSeconds: maxLeaseSeconds}
	err = errors.Join(d.normalize(), l.declare(&d, 1))
	var held []*task
	for range 200 {
		work(l, random, &held)
	}
	for range 60 {
		l.take("trainer", "", 0)
	}
	err = errors.Join(err, m.flush(), m.db.Close())
	data, readErr := os.ReadFile(path)
	if err := errors.Join(err, readErr); err != nil {
		t.Fatal(err)
	}
	return data, l.progress()
}

// openDamaged returns the master of a file, or nil if that was refused in the right way.
func openDamaged(t *testing.T, path string, data []byte) *Master {
	t.Helper()
	if err := os.WriteFile(path, data, 0o600); err != nil {
		t.Fatal(err)
	}
	m, err := openQuietly(path)
	if err == nil {
		return m
	}
	if !strings.Contains(err.Error(), "the state file "+path+" is damaged") || !strings.Contains(err.Error(), "move it away") {
		t.Errorf("the error is: %v", err)
	}
	if after, err := os.ReadFile(path); err != nil || !bytes.Equal(after, data) {
		t.Errorf("the file was changed, or %v", err)
	}
	return nil
}

func TestATruncatedFileIsRefusedOrWhole(t *testing.T) {
	data, want := busyFile(t)
	path, refused := filepath.Join(t.TempDir(), "state.db"), 0
	for size := 1; size < len(data); size += 1023 {
		m := openDamaged(t, path, data[:size])
		if m == nil {
			refused++
			continue
		}
		if got := m.ledger.progress(); got.Finished != want.Finished || got.Leased != want.Leased || m.db.Close() != nil {
			t.Errorf("cut off after %d bytes, it has the progress %+v", size, got)
		}
	}
	if refused < 16 {
		t.Errorf("only %d lengths were refused", refused)
	}
}

func TestDamagedPagesAreRefused(t *testing.T) {
	data, _ := busyFile(t)
	path, size := filepath.Join(t.TempDir(), "state.db"), os.Getpagesize()
	everyPage := func(at int, with ...byte) []byte {
		damaged := bytes.Clone(data)
		for page := firstPage * size; page < len(data); page += size {
			copy(damaged[page+at:], with)
		}
		return damaged
	}
	for name, damaged := range map[string][]byte{
		"zeros":              everyPage(0, make([]byte, size)...),
		"an unknown kind":    everyPage(8, 0x40),
		"too many entries":   everyPage(10, 0xff, 0xff),
		"no entries":         everyPage(10, 0, 0),
		"a long overflow":    everyPage(12, 0xff, 0xff, 0xff, 0x7f),
		"keys far away":      everyPage(20, 0xff, 0xff, 0xff, 0x7f),
		"another file":       []byte(strings.Repeat("epoch 3 done\n", 4000)),
		"another bucket":     bytes.ReplaceAll(data, progressBucket, []byte("progress.v2")),
		"an epoch too many":  bytes.ReplaceAll(data, []byte(`{"Epoch":1`), []byte(`{"Epoch":7`)),
		"a head with no end": bytes.ReplaceAll(data, []byte(`"Saver":null`), []byte(`"Saver":{"a"`)),
	} {
		if m := openDamaged(t, path, damaged); m != nil {
			t.Errorf("%s: it was opened, and closing gives %v", name, m.db.Close())
		}
	}
}

func TestRecordsThatContradictEachOtherAreRefused(t *testing.T) {
	for name, damage := range map[string]func(*bench){
		"no head":                      func(b *bench) { delete(b.file, string(key{kind: keyHead}.bytes())) },
		"a lease from the future":      func(b *bench) { b.leases[1].Number = b.NextLease; b.touch(keyLease, 1) },
		"a lease of a finished task":   func(b *bench) { b.markFinished(1, b.EpochBegan) },
		"a task finished in future":    func(b *bench) { b.markFinished(2, b.NextLease) },
		"an unknown task set aside":    func(b *bench) { b.RecentlySetAside = []SetAside{{Task: 99, Epoch: 1}}; b.touch(keyHead, 0) },
		"an epoch with nothing to end": func(b *bench) { b.endLease(1); b.markFinished(1, b.EpochBegan); b.markFinished(2, b.EpochBegan) },
	} {
		b := newBench(t, dataset{Records: 3, ShardSize: 1})
		first := b.next()
		b.next()
		b.must(b.finish(first.ID, first.Lease))
		b.restart()
		damage(b)
		if _, err := b.reload(); err == nil {
			t.Errorf("%s: it was read", name)
		}
	}
}

// The check of the pages must accept whatever bbolt writes, as its trees grow and shrink.
func TestEveryFileThatAMasterWritesPassesTheCheck(t *testing.T) {
	path, random := filepath.Join(t.TempDir(), "state.db"), rand.New(rand.NewPCG(2, 2))
	d := dataset{Records: 20_000, ShardSize: 1, Epochs: 9, MaxFailures: 2, LeaseSeconds: maxLeaseSeconds}
	var held []*task
	for round := range 24 {
		m, err := openQuietly(path)
		if err != nil {
			t.Fatalf("round %d: %v", round, err)
		}
		m.db.NoSync = true
		m.ledger.advance(time.Now())
		err = errors.Join(d.normalize(), m.ledger.declare(&d, 1))
		for i := 0; round%8 == 0 && i < 8000; i++ {
			if answer := m.ledger.take("trainer", "", 0); answer.Task != nil {
				held = append(held, answer.Task)
			}
		}
		for range 5 {
			for range 600 {
				work(m.ledger, random, &held)
			}
			err = errors.Join(err, m.flush())
		}
		if err := errors.Join(err, m.db.Close()); err != nil {
			t.Fatal(err)
		}
	}
}
