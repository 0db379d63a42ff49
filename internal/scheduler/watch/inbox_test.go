package watch

import (
	"context"
	"fmt"
	"strconv"
	"testing"
	"testing/synctest"
	"time"

	"k8s.io/apimachinery/pkg/types"
)

// On synctest's clock, time passes only if the taker sleeps through a post.
func TestEveryPostIsTakenOnceInOrderAndAtOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const posters, posts = 8, 200
		in, began := NewInbox(), time.Now()
		for p := range posters {
			go func() {
				for i := range posts {
					in.PostOutcome(Outcome{Pod: types.UID(fmt.Sprint(p)), Node: strconv.Itoa(i)})
				}
			}()
		}
		next := map[types.UID]int{}
		for taken := 0; taken < posters*posts; {
			in.Wait(t.Context())
			if time.Since(began) > 0 {
				t.Fatalf("slept after %d of %d posts", taken, posters*posts)
			}
			news := in.Take()
			if news == nil {
				continue
			}
			for _, o := range news.Outcomes {
				if o.Node != strconv.Itoa(next[o.Pod]) {
					t.Errorf("poster %s: took post %s, want %d", o.Pod, o.Node, next[o.Pod])
				}
				next[o.Pod]++
				taken++
			}
		}
		if news := in.Take(); news != nil {
			t.Errorf("left over: %+v", news)
		}
	})
}

func TestWaitEndsAtTheFirstCause(t *testing.T) {
	const s = time.Second
	for name, c := range map[string]struct {
		// A zero stands for no time, no post and no end.
		times           []time.Duration
		post, end, want time.Duration
	}{
		"the earliest time":  {times: []time.Duration{9 * s, 0, 3 * s}, want: 3 * s},
		"a time in the past": {times: []time.Duration{-s, 3 * s}},
		"a post":             {times: []time.Duration{9 * s}, post: 2 * s, want: 2 * s},
		"the context's end":  {times: []time.Duration{0}, end: 4 * s, want: 4 * s},
	} {
		synctest.Test(t, func(t *testing.T) {
			in, began := NewInbox(), time.Now()
			ctx, cancel := context.WithCancel(t.Context())
			defer cancel()
			times := make([]time.Time, len(c.times))
			for i, d := range c.times {
				if d != 0 {
					times[i] = began.Add(d)
				}
			}
			if c.post != 0 {
				time.AfterFunc(c.post, func() { in.PostOutcome(Outcome{}) })
			}
			if c.end != 0 {
				time.AfterFunc(c.end, cancel)
			}
			in.Wait(ctx, times...)
			if got := time.Since(began); got != c.want {
				t.Errorf("%s: waited %v, want %v", name, got, c.want)
			}
		})
	}
}
