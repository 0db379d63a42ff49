package master

import (
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
)

// bench is a ledger whose file is a map.
type bench struct {
	*ledger
	t    *testing.T
	file map[string][]byte
}

func newBench(t *testing.T, d dataset) *bench {
	t.Helper()
	b := &bench{ledger: newLedger(), t: t, file: map[string][]byte{}}
	b.advance(time.Unix(1e9, 0))
	b.must(errors.Join(d.normalize(), b.declare(&d, 1)))
	return b
}

func (b *bench) must(err error) {
	b.t.Helper()
	if err != nil {
		b.t.Fatal(err)
	}
}

func (b *bench) refused(code string, err error) {
	b.t.Helper()
	if r, ok := errors.AsType[*refusal](err); !ok || r.Code != code {
		b.t.Fatalf("got %v, want the refusal %s", err, code)
	}
}

func (b *bench) pass(d time.Duration) { b.advance(b.now.Add(d)) }

func (b *bench) next() *task {
	b.t.Helper()
	answer := b.take("a", "", 0)
	if answer.Task == nil {
		b.t.Fatalf("got %q, want a task", answer.State)
	}
	return answer.Task
}

// reload writes what has changed, and reads the file.
func (b *bench) reload() (*ledger, error) {
	records, _ := b.drain()
	for _, r := range records {
		b.file[string(r.key)] = r.value
		if r.value == nil {
			delete(b.file, string(r.key))
		}
	}
	return load(func(visit func(key, value []byte) error) (err error) {
		for _, name := range slices.Sorted(maps.Keys(b.file)) {
			err = errors.Join(err, visit([]byte(name), b.file[name]))
		}
		return err
	}, b.now)
}

func (b *bench) restart() {
	b.t.Helper()
	before := b.progress()
	var err error
	b.ledger, err = b.reload()
	b.must(err)
	if diff := cmp.Diff(before, b.progress()); diff != "" {
		b.t.Fatalf("a restart changed the progress:\n%s", diff)
	}
}

func TestShardsCoverTheData(t *testing.T) {
	b := newBench(t, dataset{Files: []string{"c", "a", "b", "a"}, ShardSize: 2})
	if first, second := b.next(), b.next(); fmt.Sprint(first.Files, second.Files) != "[a b] [c]" {
		t.Errorf("got the files %v and %v", first.Files, second.Files)
	}
	b = newBench(t, dataset{Records: 25, ShardSize: 10})
	for _, want := range [][2]int64{{0, 10}, {10, 20}, {20, 25}} {
		if got := b.next(); [2]int64{got.Start, got.End} != want {
			t.Errorf("got records %d to %d, want %v", got.Start, got.End, want)
		}
	}
	if got := b.take("a", "", 0).State; got != stateWait {
		t.Errorf("with every task leased, got %q", got)
	}
}

func TestSeedShufflesEachEpochRepeatably(t *testing.T) {
	d := dataset{Records: 100, ShardSize: 1, Seed: new(int64(0))}
	first := d.order(1)
	if slices.IsSorted(first) || slices.Equal(first, d.order(2)) || !slices.Equal(first, d.order(1)) {
		t.Errorf("epoch 1 has the order %v, and epoch 2 %v", first, d.order(2))
	}
}

func TestLateReportsChangeNothing(t *testing.T) {
	b := newBench(t, dataset{Records: 1, ShardSize: 1, Epochs: 2})
	late := b.next()
	b.pass(59 * time.Second)
	b.must(b.renew(0, late.Lease))
	b.pass(59 * time.Second)
	if b.progress().Leased != 1 {
		t.Fatal("a renewed lease expired")
	}
	b.pass(time.Second)
	checkFenced := func() {
		t.Helper()
		before := b.progress()
		for _, err := range []error{b.finish(0, late.Lease), b.fail(0, late.Lease, ""), b.renew(0, late.Lease), b.release(0, late.Lease)} {
			b.refused("leaseLost", err)
		}
		if diff := cmp.Diff(before, b.progress()); diff != "" {
			t.Fatal(diff)
		}
	}
	checkFenced()
	second := b.next()
	checkFenced()
	b.must(b.finish(0, second.Lease))
	b.next()
	checkFenced()

	b.must(b.finish(0, second.Lease))
	if p := b.progress(); p.Epoch != 2 || p.Leased != 1 || p.TotalFinished != 1 {
		t.Errorf("a repeated report from epoch 1 left %+v", p)
	}
	if got := b.take("a", "", 1).State; got != stateEpochOver {
		t.Errorf("asking for epoch 1 gave %q", got)
	}
}

func TestRepeatedRequestGetsTheSameTask(t *testing.T) {
	b := newBench(t, dataset{Records: 5, ShardSize: 1})
	first := b.take("a", "r1", 0)
	b.restart()
	if diff := cmp.Diff(first, b.take("a", "r1", 0)); diff != "" {
		t.Error(diff)
	}
	if b.take("b", "r1", 0).Task.ID == first.Task.ID {
		t.Error("another trainer got the same task")
	}
}

func TestFailingTaskIsSetAsideAndTheEpochEnds(t *testing.T) {
	b := newBench(t, dataset{Files: []string{"bad", "good"}, Epochs: 2, MaxFailures: 2})
	bad, good := b.next(), b.next()
	b.must(errors.Join(b.finish(good.ID, good.Lease), b.release(bad.ID, bad.Lease)))
	b.next()
	b.pass(time.Minute)
	b.restart()
	b.must(b.fail(bad.ID, b.next().Lease, "torn"))
	want := Progress{
		Epoch: 2, Epochs: 2, Tasks: 2, Waiting: 2, TotalFinished: 1, TotalSetAside: 1,
		RecentlySetAside: []SetAside{{Epoch: 1, End: 1, FirstFile: "bad", Error: "torn"}},
	}
	if diff := cmp.Diff(want, b.progress()); diff != "" {
		t.Error(diff)
	}
}

func TestOneSaverAtATime(t *testing.T) {
	b := newBench(t, dataset{Records: 1, ShardSize: 1})
	first := b.elect("a")
	b.restart()
	b.pass(59 * time.Second)
	b.must(b.renewSaver(first.Lease))
	b.pass(59 * time.Second)
	if e := b.elect("b"); !first.Elected || e.Elected || e.Saver != "a" {
		t.Fatalf("a got %+v and b got %+v", first, e)
	}
	b.pass(time.Second)
	second := b.elect("b")
	b.refused("leaseLost", b.renewSaver(first.Lease))
	b.refused("leaseLost", b.releaseSaver(first.Lease))
	b.must(b.releaseSaver(second.Lease))
	if !b.elect("c").Elected {
		t.Error("nobody saves, and c was not elected")
	}
}

func TestRestoreGoesBackOnce(t *testing.T) {
	b := newBench(t, dataset{Records: 3, ShardSize: 1, MaxFailures: 1})
	b.must(errors.Join(b.finish(0, b.next().Lease), b.fail(1, b.next().Lease, "torn")))
	want := b.progress()
	undone := b.next()
	saved := b.elect("a").Checkpoint
	b.must(b.finish(undone.ID, undone.Lease))

	b.must(b.restore(saved, "run-2"))
	b.restart()
	if diff := cmp.Diff(want, b.progress()); diff != "" {
		t.Fatal(diff)
	}
	b.refused("leaseLost", b.finish(undone.ID, undone.Lease))
	again := b.next()
	b.must(b.restore(saved, "run-2"))
	b.must(b.finish(again.ID, again.Lease))

	longer := newBench(t, dataset{Records: 3, ShardSize: 1, Epochs: 2})
	b.must(longer.restore(b.checkpoint(), ""))
	if p := longer.progress(); p.Epoch != 2 || p.Waiting != 3 {
		t.Errorf("continuing for one more epoch gave %+v", p)
	}
	b.refused("datasetDiffers", newBench(t, dataset{Records: 4, ShardSize: 1}).restore(saved, ""))
	saved.Finished = nil
	b.refused("invalid", b.restore(saved, ""))
}

// Trainers act at random with every lease that they ever held, while time passes and the master
// restarts. The model is a plain table of who holds what.
func TestEachTaskEndsOnceAnEpoch(t *testing.T) {
	for seed := range uint64(100) {
		r := rand.New(rand.NewPCG(seed, 0))
		tasks, maxFailures := 1+r.IntN(70), 1+r.IntN(3)
		b := newBench(t, dataset{Records: int64(tasks), ShardSize: 1, Epochs: 3, MaxFailures: maxFailures, Seed: new(int64(seed))})
		type slot struct{ epoch, id int }
		var issued []*task
		live, finished, failures := map[*task]bool{}, map[slot]int{}, map[slot]int{}
		for !b.done() {
			switch action := r.IntN(100); {
			case action < 40 || len(issued) == 0:
				if got := b.take("a", "", 0).Task; got != nil {
					issued, live[got] = append(issued, got), true
				}
			case action < 96:
				held := issued[max(0, len(issued)-1-int(r.ExpFloat64()*4))]
				var err error
				count := finished
				if action < 85 {
					err = b.finish(held.ID, held.Lease)
				} else {
					err, count = b.fail(held.ID, held.Lease, ""), failures
				}
				if live[held] {
					b.must(err)
					count[slot{held.Epoch, held.ID}]++
					delete(live, held)
				}
			case action < 98:
				b.pass(time.Minute)
				for held := range live {
					failures[slot{held.Epoch, held.ID}]++
				}
				clear(live)
			default:
				b.restart()
			}
		}
		for i := range 3 * tasks {
			s := slot{1 + i/tasks, i % tasks}
			if finished[s]+failures[s]/maxFailures != 1 || failures[s] > maxFailures {
				t.Fatalf("seed %d: %+v finished %d times and failed %d times", seed, s, finished[s], failures[s])
			}
		}
		if p := b.progress(); int(p.TotalFinished) != len(finished) || int(p.TotalSetAside) != 3*tasks-len(finished) {
			t.Fatalf("seed %d: %d finished, but the progress is %+v", seed, len(finished), p)
		}
	}
}

func TestEpochsBeforeTheStartCountAsFinished(t *testing.T) {
	first := newBench(t, dataset{Records: 4, ShardSize: 1, Epochs: 3})
	l := newLedger()
	first.must(l.declare(first.data, 3))
	if got := l.progress().TotalFinished; got != 8 {
		t.Errorf("%d tasks count as finished, want 8", got)
	}
}
