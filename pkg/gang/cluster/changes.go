package cluster

import (
	"slices"

	"gangline.dev/gangline/pkg/quota"
)

// changesKept is how many changes can be looked up at least.
const changesKept = 4096

// Changes counts the changes to a cluster, but not those of a Txn, and lists the latest. By them a
// queue can tell which gangs to plan again.
type Changes struct {
	// Openings counts those after which a gang that did not fit might. All includes them.
	Openings, All uint64
	// first is the mark of the oldest change that is listed.
	first  uint64
	listed []Change
}

// Change is a change to what one owner has or holds, on one node or on none.
type Change struct {
	Node  string
	Owner quota.User
	// Opens is true if a gang that needs that node, or that owner's quota, might fit now.
	Opens bool
}

// Note counts and lists a change.
func (c *Changes) Note(change Change) {
	c.All++
	if change.Opens {
		c.Openings++
	}
	if len(c.listed) == 2*changesKept {
		c.first, c.listed = c.first+changesKept, slices.Clone(c.listed[changesKept:])
	}
	c.listed = append(c.listed, change)
}

// Open counts an opening that could be of use to any gang.
func (c *Changes) Open() {
	c.Openings++
	c.All++
	c.first, c.listed = c.Mark()+1, nil
}

// Mark returns a point that Since can look back to.
func (c *Changes) Mark() uint64 { return c.first + uint64(len(c.listed)) }

// Since returns the changes after a mark. If they are not known, anything may have changed.
func (c *Changes) Since(mark uint64) (changes []Change, known bool) {
	if mark < c.first {
		return nil, false
	}
	return c.listed[mark-c.first:], true
}
