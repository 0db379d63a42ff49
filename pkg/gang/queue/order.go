package queue

import (
	"slices"
	"time"

	"gangline.dev/gangline/pkg/gang/cluster"
	"gangline.dev/gangline/pkg/gang/fair"
)

// order keeps the classes sorted between rounds. Without teams, a change moves only the classes of
// one owner, so a round does not have to sort the line.
type order struct {
	cluster *cluster.Cluster
	shares  *fair.Shares
	// classes is in order but for those that are pending, which may also be missing or have ended.
	classes, pending []*class
	byAccount        map[string]map[*class]struct{}
	// cursor is no later than the first class that is due.
	cursor int
	// teamsMoved is true if the classes that are not pending may be out of order too.
	teamsMoved bool
}

// rank is what a class is sorted by, with what its owner held at the time.
type rank struct {
	// by is its next entry, or its last if all have been tried.
	by       *entry
	account  string
	share    fair.Rank
	hasFloor bool
	pending  bool
}

// moved notes that a class may belong elsewhere.
func (o *order) moved(c *class) {
	if !c.rank.pending {
		c.rank.pending, o.pending = true, append(o.pending, c)
	}
}

// follow keeps the order in step with the time and with what owners hold. If the changes are not known,
// anything may have changed.
func (o *order) follow(changes []cluster.Change, known bool, now time.Time) {
	everyone := o.shares.Advance(now) || !known
	if !known {
		o.shares.NoteAll(now)
	}
	for i, change := range changes {
		if i > 0 && change.Owner.Equal(changes[i-1].Owner) {
			continue
		}
		o.shares.Note(change.Owner, now)
		for c := range o.byAccount[o.cluster.Ledger().Account(change.Owner)] {
			o.moved(c)
		}
	}
	o.teamsMoved = len(changes) > 0 && o.shares.Weigh() || o.teamsMoved
	if everyone {
		for _, c := range o.classes {
			o.moved(c)
		}
	}
}

// becameDue notes that a class is to be tried from its next entry on.
func (o *order) becameDue(c *class) {
	o.cursor = 0
	if len(c.entries) > 1 && c.rank.by != c.entries[c.next] {
		o.moved(c)
	}
}

// all returns the classes in order. The list holds until the next call.
func (o *order) all() []*class {
	if len(o.pending) == 0 && !o.teamsMoved {
		return o.classes
	}
	stay := slices.DeleteFunc(o.classes, func(c *class) bool { return c.rank.pending })
	for _, c := range o.pending {
		o.rerank(c)
	}
	moved := slices.DeleteFunc(o.pending, func(c *class) bool { return len(c.entries) == 0 })
	compare := func(a, b *class) int { return compareEntries(a.rank.by, b.rank.by, a.rank.share, b.rank.share) }
	slices.SortFunc(moved, compare)
	if o.teamsMoved {
		slices.SortFunc(stay, compare)
	}
	// Merging from the back shifts each class that stays only once.
	o.classes = slices.Grow(stay, len(moved))[:len(stay)+len(moved)]
	end := len(stay)
	for i, c := range slices.Backward(moved) {
		at, _ := slices.BinarySearchFunc(o.classes[:end], c, compare)
		copy(o.classes[at+i+1:], o.classes[at:end])
		o.classes[at+i], end = c, at
	}
	clear(o.pending)
	o.pending, o.cursor, o.teamsMoved = o.pending[:0], 0, false
	return o.classes
}

func (o *order) rerank(c *class) {
	old := c.rank.account
	delete(o.byAccount[old], c)
	c.rank = rank{}
	if len(c.entries) > 0 {
		by := c.entries[min(c.next, len(c.entries)-1)]
		owner := by.gang.Owner()
		account := o.cluster.Ledger().Account(owner)
		c.rank = rank{by: by, account: account, share: o.shares.Rank(owner), hasFloor: len(o.cluster.Ledger().Floors(owner)) > 0}
		if o.byAccount[account] == nil {
			o.byAccount[account] = map[*class]struct{}{}
		}
		o.byAccount[account][c] = struct{}{}
	}
	if len(o.byAccount[old]) == 0 {
		delete(o.byAccount, old)
	}
}

// firstDue returns the first class that is due, or nil.
func (o *order) firstDue() *class {
	classes := o.all()
	for ; o.cursor < len(classes); o.cursor++ {
		if c := classes[o.cursor]; c.due {
			return c
		}
	}
	return nil
}
