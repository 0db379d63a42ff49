package queue

import (
	"time"

	"gangline.dev/gangline/pkg/gang/cluster"
)

const (
	// quickTry and quickSearch are the effort that a gang gets in its place in line. One that needs more
	// is put off until no other gang is due, and then gets cluster.Thorough.
	quickTry, quickSearch = 20 * time.Millisecond, 50 * time.Millisecond
	// restFactor is how many times as long as a long failure took the gang rests. The rest doubles with
	// each further one, up to restDoublings times.
	restFactor, restDoublings = 25, 4
)

// pace keeps one kind of work for a gang from holding up the others, however long it takes.
type pace struct {
	// long is true once a quick allowance has not been enough.
	long bool
	// gaveUp is true if the last failure was of a search that had been cut short.
	gaveUp     bool
	failures   int
	restsUntil time.Time
}

func (p *pace) allowance(quick time.Duration) cluster.Allowance {
	if p.long {
		return cluster.Thorough
	}
	return cluster.Allowance{Effort: quick}
}

// failed notes work that came to nothing.
func (p *pace) failed(meter *cluster.Meter, quick time.Duration, now time.Time) {
	p.gaveUp = meter.Cut() && !meter.Stopped()
	switch spent := meter.Spent(); {
	case meter.Stopped():
		p.long = true
	case spent > quick:
		p.long, p.restsUntil = true, now.Add(spent*restFactor<<min(p.failures, restDoublings))
		p.failures++
	default:
		p.long = false
	}
}
