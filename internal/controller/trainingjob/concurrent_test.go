package trainingjob

import (
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
)

// The pod watch and the reconciler's workers write to one job's memo, while other jobs come and go.
func TestMemosLoseNoUpdate(t *testing.T) {
	const writers, updates = 4, 200
	s := memos{all: map[types.NamespacedName]memo{}}
	job := &metav1.ObjectMeta{Name: "job", UID: "job"}
	var all sync.WaitGroup
	all.Go(func() {
		var last time.Duration
		for range updates {
			got := s.get(job).delay
			if got < last {
				t.Errorf("read %d after %d", got, last)
			}
			last = got
		}
	})
	for w := range writers {
		other := &metav1.ObjectMeta{Name: fmt.Sprint(w), UID: types.UID(fmt.Sprint(w))}
		all.Go(func() {
			for i := range updates {
				s.update(job, func(m *memo) { m.delay++ })
				if got := s.get(job).delay; got <= time.Duration(i) {
					t.Errorf("read %d after %d updates of its own", got, i+1)
				}
				s.update(other, func(m *memo) { m.delay++ })
				s.forget(keyOf(other))
			}
		})
	}
	all.Wait()
	if got := s.get(job).delay; got != writers*updates || len(s.all) != 1 {
		t.Errorf("%d updates and %d memos are kept, want %d and 1", got, len(s.all), writers*updates)
	}
}

func TestBatchesEndWithTheOneThatFails(t *testing.T) {
	items := make([]int, 200)
	for i := range items {
		items[i] = i + 1
	}
	// The batches end at items 1, 3, 7, 15, 31, 63, 95 and so on.
	for _, c := range []struct {
		failing     []int
		want, calls int
	}{{nil, 0, 200}, {[]int{1}, 1, 1}, {[]int{9, 14, 16}, 9, 15}, {[]int{64}, 64, 95}} {
		var calls atomic.Int32
		got := inBatches(items, func(item int) int {
			calls.Add(1)
			if slices.Contains(c.failing, item) {
				return item
			}
			return 0
		})
		if got != c.want || int(calls.Load()) != c.calls {
			t.Errorf("with %v failing: %d after %d calls, want %d after %d", c.failing, got, calls.Load(), c.want, c.calls)
		}
	}
}
