package simulation

import (
	"slices"
	"sort"
	"time"
)

// clock is the time, and what is going to happen.
type clock struct {
	now time.Time
	// events are in order of time, and of their making where the times are equal.
	events []event
}

type event struct {
	at time.Time
	do func()
}

func (c *clock) after(d time.Duration, do func()) {
	at := c.now.Add(max(d, 0))
	i := sort.Search(len(c.events), func(i int) bool { return c.events[i].at.After(at) })
	c.events = slices.Insert(c.events, i, event{at, do})
}

// next returns the time of the first event, or zero.
func (c *clock) next() time.Time {
	if len(c.events) == 0 {
		return time.Time{}
	}
	return c.events[0].at
}

// advance moves on to a time that is not after the first event, and runs the events of that time.
func (c *clock) advance(to time.Time) {
	if to.After(c.now) {
		c.now = to
	}
	for len(c.events) > 0 && !c.events[0].at.After(c.now) {
		first := c.events[0]
		c.events = c.events[1:]
		first.do()
	}
}
