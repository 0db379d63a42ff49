package master

import (
	"errors"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
)

// heir returns a ledger with no file, which has been given a snapshot through its environment.
func heir(t *testing.T, text string) *bench {
	t.Helper()
	env := map[string]string{}
	SetSnapshot(text, func(name, value string) { env[name] = value })
	b := &bench{ledger: newLedger(), t: t, file: map[string][]byte{}}
	var err error
	b.inherited, err = readSnapshot(ReadKeeping(func(name string) string { return env[name] }).Snapshot)
	b.must(err)
	return b
}

// move replaces the master by one that has only its snapshot, and returns the snapshot's size.
func (b *bench) move() int {
	b.t.Helper()
	text := b.capture()()
	next := heir(b.t, text)
	next.advance(b.now.Add(time.Second))
	b.must(next.declare(b.data, 1))
	*b = *next
	return len(text)
}

func TestNoTaskIsLostOrRepeatedHoweverOftenTheMasterMoves(t *testing.T) {
	for seed := range int64(20) {
		r := rand.New(rand.NewPCG(uint64(seed), 0))
		d := dataset{Records: 1 + r.Int64N(200), ShardSize: 1, Epochs: 3, MaxFailures: 1}
		if seed%2 == 0 {
			d.Seed = &seed
		}
		b := newBench(t, d)
		ended, held := map[[2]int]bool{}, []*task(nil)
		for !b.done() {
			switch n := r.IntN(100); {
			case n < 3:
				want := b.progress()
				want.Waiting, want.Leased = want.Waiting+want.Leased, 0
				want.RecentlySetAside = want.RecentlySetAside[max(0, len(want.RecentlySetAside)-1):]
				b.move()
				if diff := cmp.Diff(want, b.progress()); diff != "" {
					t.Fatalf("seed %d: a move changed the progress:\n%s", seed, diff)
				}
				for _, void := range held {
					b.refused("leaseLost", b.finish(void.ID, void.Lease))
				}
				held = nil
			case n < 5:
				b.restart()
			case n < 55 && len(b.queue) > 0:
				next := b.next()
				if ended[[2]int{next.Epoch, next.ID}] {
					t.Fatalf("seed %d: task %d was handed out again in epoch %d", seed, next.ID, next.Epoch)
				}
				held = append(held, next)
			case len(held) > 0:
				i := r.IntN(len(held))
				if n < 95 {
					b.must(b.finish(held[i].ID, held[i].Lease))
				} else {
					b.must(b.fail(held[i].ID, held[i].Lease, "torn"))
				}
				ended[[2]int{held[i].Epoch, held[i].ID}] = true
				held = slices.Delete(held, i, i+1)
			}
		}
		b.move()
		if p := b.progress(); !p.Done || len(ended) != 3*p.Tasks || p.TotalFinished+p.TotalSetAside != int64(len(ended)) {
			t.Fatalf("seed %d: %d tasks ended, and the progress is %+v", seed, len(ended), p)
		}
	}
}

func TestSnapshotsOfTheLargestDataSet(t *testing.T) {
	t.Parallel()
	b := newBench(t, dataset{Records: maxTasks, ShardSize: 1, Seed: new(int64(1))})
	r := rand.New(rand.NewPCG(1, 2))
	// Half of the epoch is done, but for about 1,000 tasks among the latest.
	for i, id := range b.order[:maxTasks/2] {
		if i < maxTasks/2-100_000 || r.IntN(100) > 0 {
			b.finishedBy[id] = b.EpochBegan
		}
	}
	if size := len(b.capture()()); size > maxFinalFile {
		t.Errorf("with 1,000 tasks open the snapshot has %d bytes", size)
	}

	// The worst case has no pattern at all. Its finished tasks are kept, and those set aside wait again.
	for id := range b.finishedBy {
		b.finishedBy[id] = b.EpochBegan * r.Uint64N(2)
		if !b.isFinished(id) && r.IntN(20) == 0 {
			b.troubles[id] = trouble{Failures: b.data.MaxFailures}
			b.setAside++
			b.TotalSetAside++
		}
	}
	want := b.checkpoint().Finished
	if size := b.move(); size > MaxSnapshot || !slices.Equal(want, b.checkpoint().Finished) || b.setAside != 0 || b.TotalSetAside != 0 {
		t.Errorf("a snapshot of %d bytes gave other finished tasks, or the progress %+v", size, b.progress())
	}
}

func TestHeirTakesOnlyTheSameDeclaration(t *testing.T) {
	b := newBench(t, dataset{Files: []string{"a", "b"}, Epochs: 3})
	first := b.next()
	b.must(errors.Join(b.finish(first.ID, first.Lease), b.restore(b.checkpoint(), "once")))
	text := b.capture()()
	for want, other := range map[string]dataset{
		"its files are not these": {Files: []string{"a", "c"}, Epochs: 3},
		"epochs is 3, not 2":      {Files: []string{"a", "b"}, Epochs: 2},
	} {
		next := heir(t, text)
		next.advance(b.now)
		b.must(other.normalize())
		if err := next.declare(&other, 1); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got the error %v, want %q", err, want)
		}
		if b.must(next.declare(b.data, 1)); next.finished != 1 || next.LastRestore != "once" {
			t.Errorf("after a refusal the progress is %+v, and the last restore %q", next.progress(), next.LastRestore)
		}
	}

	// A trainer that has outlived the master has seen a later epoch.
	next := heir(t, text)
	next.advance(b.now)
	b.must(next.declare(b.data, 3))
	if p := next.progress(); p.Epoch != 3 || p.Waiting != 2 {
		t.Errorf("the progress is %+v", p)
	}
}

func TestOnlyWholeSnapshotsAreFound(t *testing.T) {
	text := newBench(t, dataset{Records: 9, ShardSize: 1}).capture()()
	if FindSnapshot(text) != text || FindSnapshot("the runtime's message: "+text) != text {
		t.Error("a whole snapshot was not found")
	}
	for i := range len(text) {
		if FindSnapshot(text[:i]) != "" || FindSnapshot(text[i+1:]) != "" {
			t.Errorf("a snapshot that was cut at %d was found", i)
		}
		if _, err := readSnapshot(text[:i]); err == nil {
			t.Errorf("a snapshot that was cut at %d was read", i)
		}
	}
}
