package scheduler

import (
	"cmp"
	"time"
)

const (
	// busyDelay is how long the GangQueue may be put off while pods are being bound.
	busyDelay = 10 * time.Second
	// renewAhead is how long before it expires the GangQueue is due. That leaves time for busyDelay and the write.
	renewAhead = busyDelay + 5*time.Second
	// leastRest is how long a small GangQueue that does not change is left alone, beyond its pause.
	leastRest = 4 * time.Second
)

// viewPace says when the GangQueue is written: soon after a change, and always before it expires.
// Its readers can thus tell a quiet cluster from a scheduler that is down or hangs.
type viewPace struct {
	changed            bool
	notBefore, expires time.Time
	// dueSince is when it was first put off.
	dueSince time.Time
}

// due returns when the next view should be made.
func (p *viewPace) due(now time.Time, binding bool) time.Time {
	if renewAt := p.expires.Add(-renewAhead); !p.changed && now.Before(renewAt) {
		return renewAt
	}
	if now.Before(p.notBefore) {
		return p.notBefore
	}
	p.dueSince = cmp.Or(p.dueSince, now)
	if binding {
		return p.dueSince.Add(busyDelay)
	}
	return now
}

// published notes a view of so many items. The time at which it expires moves only when it must, since
// a view that is the same as the last is not written.
func (p *viewPace) published(now time.Time, items int) {
	// The larger the view, the more each write costs the API server and everyone who watches.
	pause := min(time.Second+time.Duration(items)*4*time.Millisecond, 30*time.Second)
	p.changed, p.dueSince, p.notBefore = false, time.Time{}, now.Add(pause)
	if needed := p.notBefore.Add(renewAhead); p.expires.Before(needed) {
		p.expires = needed.Add(max(pause, leastRest))
	}
}
