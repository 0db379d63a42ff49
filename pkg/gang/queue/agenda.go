package queue

import (
	"slices"
	"time"

	"gangline.dev/gangline/pkg/gang"
)

// After each piece of news, the classes that it concerns get so much in their places in line. What is
// left over is put off, so that gangs further back, and the next news, do not wait for it.
const (
	triesInLine, searchesInLine = 10 * time.Millisecond, 5 * time.Millisecond
	// optionalInLine counts optional searches: so many for gangs with a hold, and so many for others.
	optionalInLine = 4
)

// tryOwed says why a class might start now.
type tryOwed uint8

const (
	noTry tryOwed = iota
	// tryOpened follows openings on some nodes, and tryAnywhere a change that could help on any.
	tryOpened
	tryAnywhere
	// mustTry is for a gang that is new or has changed. It is not screened.
	mustTry
)

// searchOwed says how badly a class needs to look for victims or a reservation.
type searchOwed uint8

const (
	noSearch searchOwed = iota
	// optionalSearch is made only in line. Otherwise the next refresh does as well.
	optionalSearch
	refreshSearch
	urgentSearch
)

// owed is what is to be done for a class.
type owed struct {
	try    tryOwed
	search searchOwed
	// since is the mark after which the openings of tryOpened came.
	since uint64
}

// urgency orders the work that was put off.
type urgency uint8

const (
	putOffTry urgency = iota
	putOffSearch
	putOffRefresh
	putOffLong
	urgencies
)

// agenda decides which class has the next turn, and whether that includes a search.
type agenda struct {
	order  *order
	screen *screen
	timers *timers
	// triesLeft, searchesLeft and optionalLeft are what remains since the last news.
	triesLeft, searchesLeft time.Duration
	optionalLeft            struct{ holders, others int }
	spare, sweep            share
	// later has the classes that were put off, oldest first. Resumed is the one that was last taken up.
	later   [urgencies][]*class
	resumed *class
	// inLine is true if the last turn was not one that had been put off.
	inLine bool
}

// renew follows news.
func (a *agenda) renew() {
	a.triesLeft, a.searchesLeft = triesInLine, searchesInLine
	a.optionalLeft.holders, a.optionalLeft.others = optionalInLine, optionalInLine
}

// owe makes a class due from one of its entries on.
func (a *agenda) owe(c *class, from int, more owed) {
	if c.owed.try == noTry {
		c.owed.since = more.since
	}
	c.owed.try, c.owed.search = max(c.owed.try, more.try), max(c.owed.search, more.search)
	c.next, c.due = min(c.next, from), true
	a.order.becameDue(c)
}

func (a *agenda) wakeAt(c *class, at time.Time) {
	a.timers.set(c, gang.Earlier(c.timer.at, at))
}

// next returns the first gang in line that gets a turn, or nil. Growers is asked before a gang that
// only grows is returned.
func (a *agenda) next(now time.Time, filters gang.Filters, growers func() bool) (e *entry, search bool) {
	for c := a.order.firstDue(); c != nil; c = a.order.firstDue() {
		if c.next == len(c.entries) {
			a.settle(c)
			continue
		}
		if c.key.stage == growing && !growers() {
			break
		}
		if granted, search := a.grant(c, now, filters); granted {
			return c.entries[c.next], search
		}
	}
	return nil, false
}

// grant gives the next gang of a class a turn, or else puts the class off or settles it.
func (a *agenda) grant(c *class, now time.Time, filters gang.Filters) (granted, search bool) {
	e, resumed := c.entries[c.next], a.resumed == c
	a.inLine = !resumed
	if resumed {
		a.resumed = nil
	}
	if c.owed.search == optionalSearch && !a.takeOptional(e, now) {
		c.owed.search = noSearch
	}
	if c.owed.search != noSearch && now.Before(e.searches.restsUntil) {
		c.owed.search = noSearch
		a.wakeAt(c, e.searches.restsUntil)
	}
	search = c.owed.search != noSearch && (resumed || a.searchesLeft > 0 && !e.searches.long && a.spare.left(now))
	if !search && c.owed.try != mustTry && c.owed.try != noTry && !a.screen.passes(e, now, filters) {
		c.owed.try = noTry
	}
	switch {
	case c.owed.try == noTry && c.owed.search == noSearch:
		a.settle(c)
	case now.Before(e.tries.restsUntil):
		a.wakeAt(c, e.tries.restsUntil)
		a.settle(c)
	case resumed:
		return true, search
	case e.tries.long:
		a.putOff(c)
	case search || c.owed.try == mustTry || c.owed.try != noTry && (a.triesLeft > 0 || e.hold != nil):
		return true, search
	default:
		a.putOff(c)
	}
	return false, false
}

// takeOptional uses up an optional search, if the gang may have one.
func (a *agenda) takeOptional(e *entry, now time.Time) bool {
	left := &a.optionalLeft.others
	if e.hold != nil {
		left = &a.optionalLeft.holders
	}
	if *left == 0 || a.searchesLeft <= 0 || e.tries.long || e.searches.long || now.Before(e.class.optionalAt) || !a.spare.left(now) {
		return false
	}
	*left--
	return true
}

// settle notes that a class is owed nothing.
func (a *agenda) settle(c *class) { c.owed, c.next, c.due = owed{}, len(c.entries), false }

// putOff leaves what a class is owed for when no class is due.
func (a *agenda) putOff(c *class) {
	c.due = false
	if u := urgencyOf(c); !c.putOff[u] {
		c.putOff[u], a.later[u] = true, append(a.later[u], c)
	}
}

func urgencyOf(c *class) urgency {
	switch e := c.entries[c.next]; {
	case c.owed.try != noTry:
		return putOffTry
	case c.owed.search == urgentSearch:
		return putOffSearch
	case e.searches.long || e.tries.long:
		return putOffLong
	}
	return putOffRefresh
}

// resume makes the most urgent class that was put off due, and reports whether there was any.
func (a *agenda) resume(now time.Time) bool {
	for u := range urgencies {
		if u >= putOffRefresh && !a.sweep.left(now) {
			break
		}
		for len(a.later[u]) > 0 {
			c := a.later[u][0]
			c.putOff[u], a.later[u][0], a.later[u] = false, nil, a.later[u][1:]
			if !c.due && c.next < len(c.entries) {
				a.resumed = c
				a.owe(c, c.next, owed{})
				return true
			}
		}
	}
	return false
}

// busy reports whether any class is due, or has been put off with an urgency up to this one.
func (a *agenda) busy(upTo urgency) bool {
	if c := a.order.firstDue(); c != nil && c.key.stage != growing {
		return true
	}
	return slices.ContainsFunc(a.later[:upTo+1], func(classes []*class) bool { return len(classes) > 0 })
}
