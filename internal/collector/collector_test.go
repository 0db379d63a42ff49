package collector

import "testing"

func TestMemoryLimitKeepsToTheTargetUntilThatWouldThrash(t *testing.T) {
	const mib = 1 << 20
	for name, c := range map[string]struct{ target, live, want int64 }{
		"a small cluster":         {512 * mib, 100 * mib, 416 * mib},
		"one that just fits":      {512 * mib, 250 * mib, 416 * mib},
		"one that is too large":   {512 * mib, 1000 * mib, 1540 * mib},
		"a target below the code": {64 * mib, 10 * mib, 82 * mib},
	} {
		if got := memoryLimit(c.target, c.live, 40*mib); got != c.want {
			t.Errorf("%s: the limit is %d MiB, want %d", name, got/mib, c.want/mib)
		}
	}
}
