package queue

import (
	"time"

	"gangline.dev/gangline/pkg/gang"
)

// urgency orders the turns that were put off.
type urgency uint8

const (
	laterTry urgency = iota
	laterSearch
	laterRenewal
	laterLong
	laterRefresh
	urgencies
)

// oneIn is in one of how many parts of the time the turns of each urgency may be taken. The first two
// follow from what users submit, and have no limit.
var oneIn = [urgencies]time.Duration{laterRenewal: 60, laterLong: 20, laterRefresh: 40}

func urgencyOf(c *class) urgency {
	switch e := c.entries[c.next]; {
	case e.tries.long || e.searches.long && c.owed.search != noSearch && c.owed.try == noTry:
		return laterLong
	case c.owed.try != noTry:
		return laterTry
	case c.owed.search == urgentSearch:
		return laterSearch
	case c.owed.search == renewalSearch:
		return laterRenewal
	}
	return laterRefresh
}

// later has the classes that were put off, by urgency and then oldest first.
type later struct {
	lists  [urgencies][]*class
	shares [urgencies]share
	// taken is the urgency of the class that was taken last.
	taken urgency
}

func (l *later) add(c *class) {
	if u := urgencyOf(c); !c.putOff[u] {
		c.putOff[u], l.lists[u] = true, append(l.lists[u], c)
	}
}

// take returns the most urgent class that is still owed a turn and may have it now, or nil.
func (l *later) take(now time.Time) *class {
	for u := range urgencies {
		for len(l.lists[u]) > 0 && l.shares[u].left(now) {
			c := l.lists[u][0]
			c.putOff[u], l.lists[u][0], l.lists[u] = false, nil, l.lists[u][1:]
			if !c.due && c.next < len(c.entries) {
				l.taken = u
				return c
			}
		}
	}
	return nil
}

func (l *later) spend(u urgency, effort time.Duration, now time.Time) {
	l.shares[u].spend(oneIn[u]*effort, now)
}

// next returns when a class may have a turn that cannot have one now, or zero.
func (l *later) next(now time.Time) (at time.Time) {
	for u, share := range l.shares {
		if len(l.lists[u]) > 0 && !share.left(now) {
			at = gang.Earlier(at, share.usedUntil)
		}
	}
	return at
}

// timeSaved is for how long a share of the time is saved up.
const timeSaved = time.Second

// share holds one kind of work to a part of the time, however much of it there is.
type share struct{ usedUntil time.Time }

func (s *share) left(now time.Time) bool { return !now.Before(s.usedUntil) }

// spend uses up the share of so much time.
func (s *share) spend(of time.Duration, now time.Time) {
	if earliest := now.Add(-timeSaved); s.usedUntil.Before(earliest) {
		s.usedUntil = earliest
	}
	s.usedUntil = s.usedUntil.Add(of)
}
