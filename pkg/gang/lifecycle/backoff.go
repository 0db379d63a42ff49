package lifecycle

import (
	"maps"
	"math"
	"time"
)

const (
	firstRetry, slowestRetry = 100 * time.Millisecond, 30 * time.Second
	// avoidFor is how long a gang's plans keep clear of a choice that failed, and how long the gang
	// evicts nobody after the first eviction that did not let it start.
	avoidFor      = time.Minute
	mostDoublings = 5
)

// Backoff is what a gang remembers of the attempts that have failed since its last success.
type Backoff struct {
	failures int
	last     *Failure
	retryAt  time.Time
	// idled counts the attempts that kept GPUs idle while they waited for storage.
	idled int

	// evicted is true if the gang has preempted for its next attempt.
	evicted bool
	// wasted counts the attempts that failed although it had. After each, it leaves others alone for longer.
	wasted        int
	evictsAgainAt time.Time

	// avoided has the choices that failed. ResourceClaims cannot be tried out, so a plan may give a
	// node more pods than it has devices for. Nor can a plan know which nodes a provisioner turns down.
	avoided     map[choice]Failure
	avoidsUntil time.Time
}

// choice is a member on a node. Without a member, it is the number of members that the node took.
type choice struct{ member, node string }

func (b Backoff) after(a *Attempt, now time.Time) Backoff {
	f := a.Failure
	if f == nil {
		if len(placeholdersOf(a.Plan)) == len(a.Plan.Assignments) {
			// No pod was bound, so nothing shows that the failures are over.
			return b
		}
		return Backoff{}
	}
	b.retryAt = now.Add(time.Duration(min(float64(firstRetry)*math.Pow(1.5, float64(b.failures)), float64(slowestRetry))))
	b.failures, b.last = b.failures+1, f
	var rest time.Duration
	if f.Idled > 0 {
		// From the second such attempt on, other gangs get an ever larger part of the GPUs' time.
		rest = f.Idled<<min(b.idled, mostDoublings) - f.Idled
		b.retryAt, b.idled = b.retryAt.Add(rest), b.idled+1
	}
	if b.evicted {
		b.evictsAgainAt = now.Add(avoidFor << min(b.wasted, mostDoublings))
		b.evicted, b.wasted = false, b.wasted+1
	}
	// For any other member, the planner's next look at the filters finds what went wrong.
	if f.Unforeseeable && !a.Permitted {
		failed := choice{node: f.Node}
		if f.Beside == 0 {
			failed.member = f.Member.ID
		}
		avoided := map[choice]Failure{}
		if now.Before(b.avoidsUntil) {
			maps.Copy(avoided, b.avoided)
		}
		avoided[failed] = *f
		b.avoided, b.avoidsUntil = avoided, now.Add(rest+avoidFor)
	}
	return b
}

// Refusal says why a member should not join the given number of its gang on a node, or returns "".
func (b *Backoff) Refusal(member, node string, there int, now time.Time) string {
	if !now.Before(b.avoidsUntil) {
		return ""
	}
	if f, full := b.avoided[choice{node: node}]; full && there >= f.Beside {
		return f.Cause
	}
	return b.avoided[choice{member, node}].Cause
}
