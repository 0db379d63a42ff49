package lifecycle

import (
	"testing"
	"time"
)

func TestAGangThatKeepsIdlingGPUsRestsEverLonger(t *testing.T) {
	var b Backoff
	idle := &Attempt{Plan: plan("w0"), Failure: &Failure{Member: member("w0"), Node: "node", Cause: "no", Idled: 2 * minute, Unforeseeable: true}}
	for i, want := range []time.Duration{0, 2, 6, 14, 30, 62, 62} {
		b = b.after(idle, start)
		if got := b.retryAt.Sub(start).Truncate(minute); got != want*minute {
			t.Errorf("after %d such attempts it rests for %s, want %s", i+1, got, want*minute)
		}
		if b.Refusal("w0", "node", 0, b.retryAt) == "" {
			t.Errorf("after %d such attempts it has forgotten the node by its next", i+1)
		}
	}
	b = b.after(&Attempt{Plan: plan("w0"), Permitted: true}, start).after(idle, start)
	if got := b.retryAt.Sub(start); got > second {
		t.Errorf("after a start, its next failure makes it rest for %s", got)
	}
}
