package queue

import (
	"container/heap"
	"time"
)

// timers is a heap of the classes for which a decision may change by itself, the soonest first.
type timers []*class

// timer is a class's place in that heap. At is zero while it has none.
type timer struct {
	at    time.Time
	index int
}

// set replaces a class's timer. The zero time takes it away.
func (ts *timers) set(c *class, at time.Time) {
	if at.Equal(c.timer.at) {
		return
	}
	if !c.timer.at.IsZero() {
		heap.Remove(ts, c.timer.index)
	}
	c.timer.at = at
	if !at.IsZero() {
		heap.Push(ts, c)
	}
}

// first returns the soonest time, or zero.
func (ts *timers) first() time.Time {
	if len(*ts) == 0 {
		return time.Time{}
	}
	return (*ts)[0].timer.at
}

// take returns a class whose time has come, and takes its timer away. It returns nil if there is none.
func (ts *timers) take(now time.Time) *class {
	if at := ts.first(); at.IsZero() || now.Before(at) {
		return nil
	}
	c := (*ts)[0]
	ts.set(c, time.Time{})
	return c
}

func (ts *timers) Len() int           { return len(*ts) }
func (ts *timers) Less(i, j int) bool { return (*ts)[i].timer.at.Before((*ts)[j].timer.at) }

func (ts *timers) Swap(i, j int) {
	all := *ts
	all[i], all[j] = all[j], all[i]
	all[i].timer.index, all[j].timer.index = i, j
}

func (ts *timers) Push(c any) {
	c.(*class).timer.index = len(*ts)
	*ts = append(*ts, c.(*class))
}

func (ts *timers) Pop() any {
	all := *ts
	last := all[len(all)-1]
	all[len(all)-1], *ts = nil, all[:len(all)-1]
	return last
}
