package scheduler

import (
	"slices"
	"time"
)

// alarms are things to do later on the scheduling goroutine, soonest first. They cannot be
// cancelled, so each checks that it still applies.
type alarms []alarm

type alarm struct {
	at time.Time
	do func(now time.Time)
}

func (a *alarms) set(at time.Time, do func(now time.Time)) {
	i, _ := slices.BinarySearchFunc(*a, at, func(x alarm, at time.Time) int { return x.at.Compare(at) })
	*a = slices.Insert(*a, i, alarm{at, do})
}

// first returns when the next alarm is due, or the zero time.
func (a *alarms) first() time.Time {
	if len(*a) == 0 {
		return time.Time{}
	}
	return (*a)[0].at
}

// ring does what is due, and reports whether anything was.
func (a *alarms) ring(now time.Time) (rang bool) {
	for len(*a) > 0 && !(*a)[0].at.After(now) {
		due := (*a)[0]
		(*a)[0], *a = alarm{}, (*a)[1:]
		due.do(now)
		rang = true
	}
	return rang
}
