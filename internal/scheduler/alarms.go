package scheduler

import (
	"container/heap"
	"time"
)

// alarms are things to do later on the scheduling goroutine, in a heap with the soonest first. They cannot
// be cancelled, so each checks that it still applies. That of a time limit may stay for weeks.
type alarms []alarm

type alarm struct {
	at time.Time
	do func(now time.Time)
}

func (a *alarms) set(at time.Time, do func(now time.Time)) { heap.Push(a, alarm{at, do}) }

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
		heap.Pop(a).(alarm).do(now)
		rang = true
	}
	return rang
}

func (a *alarms) Len() int           { return len(*a) }
func (a *alarms) Less(i, j int) bool { return (*a)[i].at.Before((*a)[j].at) }
func (a *alarms) Swap(i, j int)      { (*a)[i], (*a)[j] = (*a)[j], (*a)[i] }
func (a *alarms) Push(x any)         { *a = append(*a, x.(alarm)) }

func (a *alarms) Pop() any {
	end := len(*a) - 1
	last := (*a)[end]
	(*a)[end], *a = alarm{}, (*a)[:end]
	return last
}
