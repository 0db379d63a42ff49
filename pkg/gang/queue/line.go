package queue

import (
	"cmp"
	"container/heap"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"gangline.dev/gangline/pkg/gang"
	"gangline.dev/gangline/pkg/gang/cluster"
	"gangline.dev/gangline/pkg/quota"
)

// stage is the first thing that decides a gang's place in line.
type stage uint8

const (
	resuming stage = iota
	starting
	// growing is a gang that has its minimum, and extras that wait.
	growing
)

// entry is a waiting gang.
type entry struct {
	gang  *gang.Gang
	class *class
	wait  gang.Wait
	// hold is its reservation or the room after its eviction, if it has one.
	hold *gang.Hold
	// forLinks is true if that is an eviction which leaves linked GPUs to a gang that only prefers them.
	forLinks bool
	// guaranteed is true if that is an eviction which keeps its owner within their guarantee.
	guaranteed bool
	// raids counts how often a pod of another scheduler has taken some of the room after an eviction.
	raids int
	// reserved is the quota that its reservation keeps.
	reserved []quota.Charge
	// asked numbers the gangs in the order in which they first asked for a reservation. It is 0 until then.
	asked uint64
	// deferred is the reservation that it will make when its start is near, and deferredUntil when
	// that was first expected to be.
	deferred      *gang.HoldSummary
	deferredUntil time.Time
	// gpus counts the GPUs of its minimum.
	gpus int
	// inTheWay has the IDs of the occupants that have been in its reservation's way all along, and
	// lapsesAt is when that lapses unless one of them goes.
	inTheWay []string
	lapsesAt time.Time
	// stuck has the IDs of the victims that have outstayed their time, for which no others are taken.
	stuck []string
	// fulfilled is the part of a growing gang's members that have a place.
	fulfilled float64
	// unexplained is true while the entry is in the queue's list of that name.
	unexplained bool
}

func (e *entry) holds(kind gang.HoldKind) bool { return e.hold != nil && e.hold.Kind == kind }

// class is the waiting gangs that fit or fail alike, oldest first. An older gang has every right
// that a younger one has, so when one fails, those behind it need no try: a round costs what the
// classes cost, however many gangs wait.
type class struct {
	key     classKey
	entries []*entry
	// next is the first entry that has not been tried since the class last became due.
	next int
	due  bool
	// share is its owner's dominant share as of the current round.
	share float64
	// wake and refused are those of the turns since it last became due.
	wake    time.Time
	refused bool
	// outOfHours is true if the owner's GPU-hours were spent.
	outOfHours bool
	// budget names the disruption budget that kept the last of them that was tried from evicting.
	budget string
	// fruitless is the last search that gave none of them a reservation.
	fruitless fruitless
	// further spaces out the searches for a reservation beside many others.
	further backoff
	// reasons has what was found for an impatient and a patient gang, since the last refresh.
	reasons map[bool]*gang.Reason
}

type classKey struct {
	stage stage
	// kind describes the gangs, or has the key of a gang that no other can stand for.
	kind string
}

// line keeps the waiting gangs in their classes, and the classes that are due in order.
type line struct {
	cluster *cluster.Cluster
	entries map[string]*entry
	classes map[classKey]*class
	due     dueClasses
	// growers counts the entries that are growing.
	growers int
}

// add puts an entry in its class, to be tried.
func (l *line) add(e *entry) {
	g := e.gang
	key, placed := classKey{starting, "\x00" + g.Key}, l.cluster.Roster.Staying(g.Key)
	e.fulfilled, e.gpus = 0, 0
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
	at, _ := slices.BinarySearchFunc(c.entries, e, byAge)
	l.entries[g.Key], e.class, c.entries = e, c, slices.Insert(c.entries, at, e)
	l.makeDue(c, at)
}

// kindOf returns a text that is equal for gangs that fit or fail alike, or "" if that cannot be told.
func kindOf(g *gang.Gang) string {
	var b strings.Builder
	fmt.Fprintf(&b, "%d %d %d %t", g.NVLink, g.Priority, g.Runtime, g.NeverPreempts)
	for _, group := range g.Groups {
		fmt.Fprintf(&b, "; %d %d %q %t", len(group.Waiting), group.Need, group.Within, group.Ranked)
		for i, m := range group.Waiting {
			if m.Entangled || m.Replaces != "" {
				return ""
			}
			if i == 0 || !m.Alike(group.Waiting[i-1]) {
				fmt.Fprintf(&b, " %d %q %v %q %v", i, m.Shape, m.Devices, m.Owner, m.Charge)
			}
		}
	}
	return b.String()
}

func byAge(a, b *entry) int {
	return cmp.Or(a.gang.Since.Compare(b.gang.Since), strings.Compare(a.gang.Key, b.gang.Key))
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
	}
	if c.key.stage == growing {
		l.growers--
	}
}

// separate moves an entry that has just got a hold to a class of its own, as already tried: it now
// sees other places than the rest of its class.
func (l *line) separate(e *entry) {
	old := e.class
	l.remove(e)
	l.add(e)
	e.class.next, e.class.wake, e.class.refused, e.class.budget = 1, old.wake, old.refused, old.budget
	l.sortDue()
}

// makeDue has a class tried from one of its entries on.
func (l *line) makeDue(c *class, from int) {
	c.next = min(c.next, from)
	if from == 0 {
		c.wake, c.refused, c.outOfHours = time.Time{}, false, false
	}
	if !c.due {
		c.due, l.due = true, append(l.due, c)
	}
}

// sortDue drops the classes that have been tried to their end, and orders the rest by what their
// owners hold now.
func (l *line) sortDue() {
	for _, c := range l.due {
		c.due = c.next < len(c.entries)
		if c.due {
			c.share = l.shareOf(c.entries[0])
		}
	}
	l.due = slices.DeleteFunc(l.due, func(c *class) bool { return !c.due })
	heap.Init(&l.due)
}

// shareOf returns the dominant share of a gang's owner.
func (l *line) shareOf(e *entry) float64 {
	return l.cluster.Nodes.DominantShare(l.cluster.Ledger().Used(e.gang.Owner()))
}

// first returns the entry to try next, or nil.
func (l *line) first() *entry {
	if len(l.due) == 0 {
		return nil
	}
	return l.due[0].entries[l.due[0].next]
}

// advance restores the order after the first class has moved on to a later entry.
func (l *line) advance() {
	if c := l.due[0]; c.next < len(c.entries) {
		heap.Fix(&l.due, 0)
	} else {
		heap.Pop(&l.due)
		c.due = false
	}
}

func (l *line) inOrder() []*gang.Gang {
	ledger := l.cluster.Ledger()
	entries := slices.SortedFunc(maps.Values(l.entries), func(a, b *entry) int { return compareEntries(a, b, 0, 0) })
	used, shares := map[string]quota.Resources{}, make(map[*entry]float64, len(entries))
	for _, e := range entries {
		account := ledger.Account(e.gang.Owner())
		if used[account] == nil {
			used[account] = maps.Clone(ledger.Used(e.gang.Owner()))
		}
		shares[e] = l.cluster.Nodes.DominantShare(used[account])
		for _, m := range slices.Concat(e.gang.Minimum()...) {
			used[account].Add(m.Charge, 1)
		}
	}
	slices.SortFunc(entries, func(a, b *entry) int { return compareEntries(a, b, shares[a], shares[b]) })
	gangs := make([]*gang.Gang, len(entries))
	for i, e := range entries {
		gangs[i] = e.gang
	}
	return gangs
}

// compareEntries is the order of the line, given each owner's dominant share. Within a priority, a
// gang that has a hold has been first already, and stays so.
func compareEntries(a, b *entry, shareA, shareB float64) int {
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
	}
	return cmp.Or(cmp.Compare(a.fulfilled, b.fulfilled), cmp.Compare(shareA, shareB), byAge(a, b))
}

// dueClasses is a heap of classes by their next entries.
type dueClasses []*class

func (d dueClasses) Len() int      { return len(d) }
func (d dueClasses) Swap(i, j int) { d[i], d[j] = d[j], d[i] }
func (d *dueClasses) Push(c any)   { *d = append(*d, c.(*class)) }

func (d dueClasses) Less(i, j int) bool {
	return compareEntries(d[i].entries[d[i].next], d[j].entries[d[j].next], d[i].share, d[j].share) < 0
}

func (d *dueClasses) Pop() any {
	last := (*d)[len(*d)-1]
	*d = slices.Delete(*d, len(*d)-1, len(*d))
	return last
}
