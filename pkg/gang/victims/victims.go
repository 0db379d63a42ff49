// Package victims finds the occupants that must go for a gang to fit: those to evict, to move or to
// wait for. It asks package place about each choice, so what it finds obeys the same rules.
//
// It returns holds and victims, and changes nothing. It must not know of the queue: which rights a
// gang has, and whether it should use them, is for the caller to say.
package victims

import (
	"cmp"
	"slices"
	"time"

	"gangline.dev/gangline/pkg/gang"
	"gangline.dev/gangline/pkg/gang/cluster"
	"gangline.dev/gangline/pkg/gang/place"
)

// StuckAfter is how long past its time an occupant that is leaving is still counted on to go.
const StuckAfter = 2 * time.Minute

// waitedFor is how long a gang waits for an occupant that is leaving by itself, before it would rather
// evict others. That is more than a victim gets by default, because the wait costs nobody's work.
const waitedFor = time.Hour

// Request is a gang that has failed to fit.
type Request struct {
	// Txn is the transaction that it failed in.
	Txn     *cluster.Txn
	Gang    *gang.Gang
	Failure *place.Failure
	// Least is that of the gang.
	Least *place.Least
	// Timer has the time, and is set to when the answer may change by itself.
	Timer *gang.Timer
	// Stalled has, by ID, the occupants that a reservation has waited for in vain. No new one waits for
	// them before the time given, unless their ends are known.
	Stalled map[string]time.Time
	// Settles lets a gang that prefers NVLink reserve GPUs without links, if those come free sooner.
	Settles bool
	// MaxGrace is the longest that a victim may take to end. Zero is no limit.
	MaxGrace time.Duration
}

// Room is a plan that holds once some occupants have left.
type Room struct {
	plan       *gang.Plan
	candidates []*candidate
	// depth is how far down its list of candidates the search had to go.
	depth int
	// Patient is true if the plan holds out for NVLink.
	Patient bool
}

// Hold returns a hold on the room, which awaits those occupants.
func (r *Room) Hold(txn *cluster.Txn, kind gang.HoldKind) *gang.Hold {
	h := txn.NewHold(kind, r.plan)
	h.Awaited = r.awaited()
	return h
}

// Plan returns the places that the gang would get.
func (r *Room) Plan() *gang.Plan { return r.plan }

func (r *Room) awaited() (ids []string) {
	for _, c := range r.candidates {
		for _, o := range c.occupants {
			ids = append(ids, o.Member.ID)
		}
	}
	return ids
}

// StillGood reports whether the gang can have what its hold keeps once the awaited occupants have left.
func (r Request) StillGood(h *gang.Hold) bool {
	defer r.Txn.RollBack(r.Txn.Mark())
	// An extra is named twice if its whole gang goes too, and is not found the second time.
	for _, id := range slices.Backward(h.Awaited) {
		if o := r.Txn.Cluster.Roster.Get(id); o != nil {
			r.Txn.Lift(o)
		}
	}
	if h.Quota != "" {
		needs := r.Failure.Needs()
		needs.Vacate(r.Txn)
		return needs.CheckQuota(r.Txn) == nil
	}
	return place.Confirm(r.Txn, r.Gang, h.Places)
}

// Stuck returns the occupants that a hold awaits and that can no longer be counted on to go. It
// sets the timer to when the next one will be.
func (r Request) Stuck(h *gang.Hold) (found []*cluster.Occupant) {
	for _, o := range r.Txn.Cluster.Roster.Find(h.Awaited) {
		r.Timer.Set(stuckAt(o))
		if r.isStuck(o) {
			found = append(found, o)
		}
	}
	return found
}

// stuckAt returns the zero time for an occupant that is not leaving, or has no time to leave by.
func stuckAt(o *cluster.Occupant) time.Time {
	if !o.Leaving || o.Until.IsZero() {
		return time.Time{}
	}
	return o.Until.Add(StuckAfter)
}

func (r Request) isStuck(o *cluster.Occupant) bool {
	at := stuckAt(o)
	return !at.IsZero() && !r.Timer.Now.Before(at)
}

// Lingers reports whether a hold awaits an occupant that will take too long to go, or that could go sooner.
func (r Request) Lingers(h *gang.Hold) bool {
	return slices.ContainsFunc(r.Txn.Cluster.Roster.Find(h.Awaited), func(o *cluster.Occupant) bool { return r.lingers(o) || r.couldHurry(o) })
}

// lingers is true of an occupant that somebody else has deleted with a grace period too long to wait for.
func (r Request) lingers(o *cluster.Occupant) bool {
	return r.hasLeft(o, max(r.MaxGrace, waitedFor))
}

// couldHurry is true of an occupant that would be gone sooner as a victim.
func (r Request) couldHurry(o *cluster.Occupant) bool {
	// A node without wiring has no agent to hold a pod to a shorter period.
	return o.Hurriable && o.Host().Wiring != nil && r.MaxGrace > 0 && r.hasLeft(o, r.MaxGrace)
}

// hasLeft reports whether an occupant is leaving with more than some time left, and sets the timer to
// when that changes. StuckAfter leaves a margin for clocks that differ.
func (r Request) hasLeft(o *cluster.Occupant, left time.Duration) bool {
	if !o.Leaving {
		return false
	}
	until := o.Until.Add(-left - StuckAfter)
	r.Timer.Set(until)
	return r.Timer.Now.Before(until)
}

// split sorts a gang's occupants into those that stay and those that are counted on to leave, and
// sets the timer to when one of those will be stuck.
func (r Request) split(occupants []*cluster.Occupant) (staying, leaving []*cluster.Occupant) {
	if !slices.ContainsFunc(occupants, func(o *cluster.Occupant) bool { return o.Leaving }) {
		return slices.Clone(occupants), nil
	}
	for _, o := range occupants {
		switch {
		case !o.Leaving:
			staying = append(staying, o)
		case !r.isStuck(o):
			r.Timer.Set(stuckAt(o))
			leaving = append(leaving, o)
		}
	}
	return staying, leaving
}

// candidate is occupants that would leave together: a gang, or one member that can go alone.
type candidate struct {
	occupants []*cluster.Occupant
	// id is the first occupant's, kept at hand because it breaks the many ties in a sort.
	id   string
	loss loss
	// wait is how long a reservation expects to wait for it.
	wait time.Duration
	// position is its index among all candidates, the first to be taken first.
	position int
	aside    bool
	// unshielded is true if disruption budgets do not protect it.
	unshielded bool
}

func newCandidate(occupants ...*cluster.Occupant) candidate {
	return candidate{occupants: occupants, id: occupants[0].Member.ID}
}

// loss is what it costs that some candidates leave, in the order in which the fields count.
type loss struct {
	major float64
	// ends is the latest time that must be waited for.
	ends        time.Time
	minor, work float64
}

func (l loss) plus(other loss, times float64) loss {
	if other.ends.After(l.ends) {
		l.ends = other.ends
	}
	return loss{l.major + other.major*times, l.ends, l.minor + other.minor*times, l.work + other.work*times}
}

func (l loss) compare(other loss) int {
	if l.major != other.major {
		return cmp.Compare(l.major, other.major)
	}
	return cmp.Or(l.ends.Compare(other.ends), cmp.Compare(l.minor, other.minor), cmp.Compare(l.work, other.work))
}

func lossOf(candidates []*candidate) (sum loss) {
	for _, c := range candidates {
		sum = sum.plus(c.loss, 1)
	}
	return sum
}
