package lifecycle

import (
	"time"

	"gangline.dev/gangline/pkg/quota"
)

// Idleness is how far a pod whose GPUs are all idle has come on the way to losing them.
type Idleness struct {
	// Since is when the last of them fell idle. Warned is when the pod was first told, or zero.
	Since, Warned time.Time
	// Next is when it is warned, or after that when it may be evicted.
	Next time.Time
}

// After returns the idleness of a pod whose GPUs have been idle since some time, under a limit that is set.
func (i Idleness) After(since time.Time, limit quota.TimeLimit, now time.Time) Idleness {
	if due := since.Add(limit.Length); now.Before(due) {
		return Idleness{Since: since, Next: due}
	}
	if i.Warned.IsZero() || !i.Since.Equal(since) {
		return Idleness{Since: since, Warned: now, Next: now.Add(limit.Notice())}
	}
	return i
}

// Reclaimable reports whether the pod has had its notice.
func (i Idleness) Reclaimable(now time.Time) bool { return !i.Warned.IsZero() && !now.Before(i.Next) }
