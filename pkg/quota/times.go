package quota

import (
	"cmp"
	"time"
)

// TimeLimit is a length of time and the quota that sets it. A Length of zero is no limit.
type TimeLimit struct {
	Length time.Duration
	Quota  string
}

// TimeLimits are how long a user's jobs may run, and how long their GPUs may stand idle.
type TimeLimits struct{ MaxRuntime, ReclaimIdleAfter TimeLimit }

// Any reports whether there is a limit of either kind.
func (t TimeLimits) Any() bool { return t.MaxRuntime.Length > 0 || t.ReclaimIdleAfter.Length > 0 }

// Runtime returns the run time that a job is planned with, given the one that it states. MaxRuntime is
// the default and the ceiling. Zero is not known, in both.
func (t TimeLimits) Runtime(stated time.Duration) time.Duration {
	if stated == 0 || t.Ends(stated) {
		return t.MaxRuntime.Length
	}
	return stated
}

// Ends reports whether a job that would run for so long is ended first. Only MaxRuntime ends one. A shorter
// time of its own does not, or it would be safer to state none.
func (t TimeLimits) Ends(length time.Duration) bool {
	return t.MaxRuntime.Length > 0 && length > t.MaxRuntime.Length
}

// Notice is how long before anything is done about the limit a warning comes: a quarter of it, and at
// most the hour for which Kubernetes keeps an event.
func (t TimeLimit) Notice() time.Duration { return min(t.Length/4, time.Hour) }

// TimeLimits settles each of u's as their own limits are. One that no covering quota sets comes from
// the nearest team above them that does.
func (l *Ledger) TimeLimits(u User) TimeLimits { return l.holder(u).times }

func timeLimitsOf(covering [][]*Quota) TimeLimits {
	return TimeLimits{
		MaxRuntime:       timeLimitOf(covering, func(q *Quota) *time.Duration { return q.MaxRuntime }),
		ReclaimIdleAfter: timeLimitOf(covering, func(q *Quota) *time.Duration { return q.ReclaimIdleAfter }),
	}
}

func timeLimitOf(covering [][]*Quota, field func(*Quota) *time.Duration) TimeLimit {
	own := func(q *Quota) *Quota { return q }
	nearest := func(q *Quota) *Quota {
		for above := range q.above() {
			if field(above) != nil {
				return above
			}
		}
		return q
	}
	for _, source := range []func(*Quota) *Quota{own, nearest} {
		for _, quotas := range covering {
			var strictest TimeLimit
			for _, q := range quotas {
				q = source(q)
				if d := field(q); d != nil && (strictest.Quota == "" || *d > 0 && (strictest.Length == 0 || *d < strictest.Length)) {
					strictest = TimeLimit{*d, q.Name}
				}
			}
			if strictest.Quota != "" {
				return strictest
			}
		}
	}
	return TimeLimit{}
}

// orLonger returns the longer of each limit. One that is not set does not lift the other.
func (t TimeLimits) orLonger(other TimeLimits) TimeLimits {
	longer := func(a, b TimeLimit) TimeLimit {
		if cmp.Or(cmp.Compare(a.Length, b.Length), cmp.Compare(b.Quota, a.Quota)) < 0 {
			return b
		}
		return a
	}
	return TimeLimits{longer(t.MaxRuntime, other.MaxRuntime), longer(t.ReclaimIdleAfter, other.ReclaimIdleAfter)}
}
