package report

import (
	"sync/atomic"
	"time"

	"golang.org/x/time/rate"
)

const (
	// steadyBinds is how many binds a second are no burst.
	steadyBinds = 50
	// While the binds of a burst follow each other within bindGap, reports give way to them, each for up to giveWayFor.
	bindGap, giveWayFor = 100 * time.Millisecond, 30 * time.Second
	// quietAfter is how long after the last bind the API server is taken to have time for every report.
	quietAfter = 2 * time.Second
)

// binds follows how fast pods are being bound. It is safe for concurrent use.
type binds struct {
	steady            *rate.Limiter
	last, lastInBurst atomic.Pointer[time.Time]
}

func newBinds() *binds { return &binds{steady: rate.NewLimiter(steadyBinds, steadyBinds)} }

func (b *binds) note() {
	now := new(time.Now())
	b.last.Store(now)
	if !b.steady.Allow() {
		b.lastInBurst.Store(now)
	}
}

// quiet reports whether no pod has been bound lately.
func (b *binds) quiet() bool {
	last := b.last.Load()
	return last == nil || time.Since(*last) >= quietAfter
}

// giveWay puts off a write that has been due since some time. It leaves the API server to the binds
// during a burst, in which reports would double its work.
func (b *binds) giveWay(due time.Time) {
	for last := b.lastInBurst.Load(); last != nil && time.Since(*last) < bindGap && time.Since(due) < giveWayFor; last = b.lastInBurst.Load() {
		time.Sleep(bindGap)
	}
}
