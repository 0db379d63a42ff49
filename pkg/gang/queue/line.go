package queue

import (
	"cmp"
	"math"
	"slices"
	"strings"
	"time"

	"gangline.dev/gangline/pkg/gang"
	"gangline.dev/gangline/pkg/gang/cluster"
	"gangline.dev/gangline/pkg/gang/fair"
	"gangline.dev/gangline/pkg/gang/place"
)

// line keeps the waiting gangs in their classes, and the classes in order.
type line struct {
	cluster *cluster.Cluster
	entries map[string]*entry
	classes map[classKey]*class
	order   order
	timers  timers
	// growers counts the entries that are growing, and priorities those of each priority.
	growers    int
	priorities map[int32]int
}

func newLine(c *cluster.Cluster, shares *fair.Shares) line {
	return line{
		cluster: c, entries: map[string]*entry{}, classes: map[classKey]*class{}, priorities: map[int32]int{},
		order: order{cluster: c, shares: shares, byAccount: map[string]map[*class]struct{}{}},
	}
}

// add puts an entry in its class, and returns its index there.
func (l *line) add(e *entry) (at int) {
	g := e.gang
	key, placed := classKey{starting, "\x00" + g.Key}, l.cluster.Roster.Staying(g.Key)
	e.fulfilled, e.gpus, e.least = 0, 0, place.LeastOf(g)
	for _, members := range g.Minimum() {
		for _, m := range members {
			e.gpus += m.Devices.Count
		}
	}
	switch {
	case g.Need() == 0 && placed > 0:
		key.stage, e.fulfilled = growing, float64(placed)/float64(placed+len(g.Waiting()))
		l.growers++
	case g.Resuming:
		key.stage = resuming
	case placed == 0 && e.hold == nil && e.stuck == nil && e.wait.Lapses == 0:
		key.kind = cmp.Or(kindOf(g), key.kind)
	}
	c := l.classes[key]
	if c == nil {
		c = &class{key: key}
		l.classes[key] = c
	}
	at, _ = slices.BinarySearchFunc(c.entries, e, byAge)
	if at < c.next {
		c.next++
	}
	l.entries[g.Key], e.class, c.entries = e, c, slices.Insert(c.entries, at, e)
	l.priorities[g.Priority]++
	l.order.moved(c)
	return at
}

func (l *line) remove(e *entry) {
	delete(l.entries, e.gang.Key)
	c := e.class
	at, _ := slices.BinarySearchFunc(c.entries, e, byAge)
	c.entries = slices.Delete(c.entries, at, at+1)
	if at < c.next {
		c.next--
	}
	if len(c.entries) == 0 {
		delete(l.classes, c.key)
		l.timers.set(c, time.Time{})
	}
	if c.key.stage == growing {
		l.growers--
	}
	l.priorities[e.gang.Priority]--
	if l.priorities[e.gang.Priority] == 0 {
		delete(l.priorities, e.gang.Priority)
	}
	l.order.moved(c)
}

// separate moves an entry that has just got a hold to a class of its own, as already tried: it now
// sees other places than the rest of its class.
func (l *line) separate(e *entry) {
	old, wake := e.class, e.class.timer.at
	l.remove(e)
	l.add(e)
	e.class.next, e.class.last, e.class.want, e.class.optionalAt = 1, old.last, old.want, old.optionalAt
	l.timers.set(e.class, wake)
}

// lowest returns the least priority in line.
func (l *line) lowest() int32 {
	lowest := int32(math.MaxInt32)
	for priority := range l.priorities {
		lowest = min(lowest, priority)
	}
	return lowest
}

func (l *line) inOrder() []*gang.Gang {
	gangs, entries := make([]*gang.Gang, 0, len(l.entries)), make(map[*gang.Gang]*entry, len(l.entries))
	for _, e := range l.entries {
		gangs, entries[e.gang] = append(gangs, e.gang), e
	}
	return l.order.shares.Project(gangs, func(a, b *fair.Turn) int { return compareEntries(entries[a.Gang], entries[b.Gang], a.Rank, b.Rank) })
}

// compareEntries is the order of the line, given each owner's rank. Within a priority, a
// gang that has a hold has been first already, and stays so.
func compareEntries(a, b *entry, rankA, rankB fair.Rank) int {
	switch {
	case a.class.key.stage != b.class.key.stage:
		return cmp.Compare(a.class.key.stage, b.class.key.stage)
	case a.gang.Priority != b.gang.Priority:
		return cmp.Compare(b.gang.Priority, a.gang.Priority)
	case a.hold != nil && b.hold == nil:
		return -1
	case a.hold == nil && b.hold != nil:
		return 1
	case a.hold != nil && a.asked != b.asked:
		return cmp.Compare(a.asked, b.asked)
	case a.fulfilled != b.fulfilled:
		return cmp.Compare(a.fulfilled, b.fulfilled)
	}
	if c := rankA.Compare(rankB); c != 0 {
		return c
	}
	return byAge(a, b)
}

func byAge(a, b *entry) int {
	if c := a.gang.Since.Compare(b.gang.Since); c != 0 {
		return c
	}
	return strings.Compare(a.gang.Key, b.gang.Key)
}
