package queue

import (
	"time"

	"gangline.dev/gangline/pkg/gang"
)

// After each piece of news, the classes that it concerns get so much in their places in line. What is
// left over is put off, so that gangs further back, and the next news, do not wait for it.
const (
	triesInLine, searchesInLine = 10 * time.Millisecond, 5 * time.Millisecond
	// optionalInLine counts optional searches: so many for gangs with a hold, and so many for others.
	optionalInLine = 4
	// spareShare is in one of how many parts of the time searches are made in line.
	spareShare = 60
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
	// refreshSearch and renewalSearch are each held to a share of the time. The latter is for a
	// reservation that something has happened to.
	refreshSearch
	renewalSearch
	urgentSearch
)

// owed is what is to be done for a class.
type owed struct {
	try    tryOwed
	search searchOwed
	// since is the mark after which the openings of tryOpened came.
	since uint64
}

// agenda decides which class has the next turn, and whether that includes a search.
type agenda struct {
	order  *order
	screen *screen
	timers *timers
	// triesLeft, searchesLeft and optionalLeft are what remains since the last news.
	triesLeft, searchesLeft time.Duration
	optionalLeft            struct{ holders, others int }
	// spare is the time for searches that are made in line, or only to find a better reservation.
	spare share
	later later
	// resumed is the class that was last taken up from there.
	resumed *class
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

// grant is a turn that a gang may have.
type grant struct {
	entry *entry
	// search is true if the turn includes one, and resumed if it had been put off.
	search, resumed bool
}

// next returns the first turn in line, which has no entry if there is none. Growers is asked before a
// gang that only grows gets one.
func (a *agenda) next(now time.Time, filters gang.Filters, growers func() bool) grant {
	for c := a.order.firstDue(); c != nil; c = a.order.firstDue() {
		if c.next == len(c.entries) {
			a.settle(c)
			continue
		}
		if c.key.stage == growing && !growers() {
			break
		}
		if g := a.grant(c, now, filters); g.entry != nil {
			return g
		}
	}
	return grant{}
}

// grant gives the next gang of a class a turn, or else puts the class off or settles it.
func (a *agenda) grant(c *class, now time.Time, filters gang.Filters) grant {
	e, resumed := c.entries[c.next], a.resumed == c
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
	search := c.owed.search != noSearch && (resumed || a.searchesLeft > 0 && !e.searches.long && a.spare.left(now))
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
		return grant{e, search, true}
	case e.tries.long:
		a.putOff(c)
	case search || c.owed.try == mustTry || c.owed.try != noTry && (a.triesLeft > 0 || e.hold != nil):
		return grant{e, search, false}
	default:
		a.putOff(c)
	}
	return grant{}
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
	a.later.add(c)
}

// resume makes the most urgent class that was put off due, and reports whether any may have a turn now.
func (a *agenda) resume(now time.Time) bool {
	a.resumed = a.later.take(now)
	if a.resumed != nil {
		a.owe(a.resumed, a.resumed.next, owed{})
	}
	return a.resumed != nil
}

// busy reports whether any class might start or evict now.
func (a *agenda) busy() bool {
	if c := a.order.firstDue(); c != nil && c.key.stage != growing {
		return true
	}
	return len(a.later.lists[laterTry])+len(a.later.lists[laterSearch]) > 0
}
