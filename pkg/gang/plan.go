package gang

import (
	"time"

	"gangline.dev/gangline/pkg/quota"
	"gangline.dev/gangline/pkg/topology"
)

// Place is a node and GPUs for one member. Without UUIDs, the member has as many GPUs as it asks
// for, and nobody knows which.
type Place struct {
	Member *Member
	Node   string
	UUIDs  []string
	// Devices has the IDs of what its claims have beside whole GPUs.
	Devices []string
}

// Assignment is a place in a plan. GPUs and Quality are empty on a node whose wiring is not known.
type Assignment struct {
	Place
	GPUs    topology.Set
	Quality topology.Quality
	// Segment is nil for a member that is in none.
	Segment *Segment
	// NearCards counts the claimed network cards that share a PCIe root with a GPU of the member, and FarCards
	// the GPUs that got a card elsewhere.
	NearCards, FarCards int
}

// Plan is a place for at least as many of a gang's waiting members as it needs. The one exception is a
// gang whose room another scheduler keeps taking. It may get fewer, and is then half bound.
type Plan struct {
	Gang *Gang
	// Assignments are in the order in which the filters accepted them, which is the order in which
	// to carry them out: affinity and spread rules may hold in no other.
	Assignments []Assignment
	// Extent says how far the whole gang reaches, with the members that had a place before.
	Extent Extent
	// Rivals counts the nodes that could have taken a lone member, its own included. Counting stops
	// at a few, and MoreRivals then says so.
	Rivals     int
	MoreRivals bool
	// Hosts has the UIDs of the gangs whose reservations it takes as a guest. They may stop it at any time.
	Hosts []string
}

// Extent is the tightest scope that holds a gang.
type Extent struct {
	Members, Nodes int
	// Scope is WithinNode, WithinNVLink, the name of a level, or empty for the whole cluster. On one
	// node, WithinNVLink means one island.
	Scope string
	// Domain names the node, clique or network domain.
	Domain string
	// Spans counts the domains that the gang uses at the next scope in, which is SpansScope.
	Spans      int
	SpansScope string
}

// UsesClique reports whether the gang's nodes are in multi-node NVLink domains, and it has several.
func (e Extent) UsesClique() bool {
	return e.Nodes > 1 && (e.Scope == WithinNVLink || e.SpansScope == WithinNVLink)
}

// HoldKind says why places are held.
type HoldKind string

const (
	// Reservation is places and quota that a gang waits to come free. It is not charged, and some gangs may pass it.
	Reservation HoldKind = "Reservation"
	// Eviction is the room that a gang's victims are leaving, which only a higher priority may take, or
	// else the new places of a gang that is being moved.
	Eviction HoldKind = "Eviction"
	// Kept is the places of a running gang's missing members, each occupied by a placeholder.
	Kept HoldKind = "Kept"
)

// Hold is places kept for a gang. Unless it is a Reservation, its members are charged to their owners.
type Hold struct {
	Kind HoldKind
	// Gang, Name and UID are the Key, the Name and the UID of that gang.
	Gang, Name, UID string
	Priority        int32
	// Moves is true if other gangs are being moved out of its way. Moved is true if it is the new places of
	// such a gang, which nobody may take.
	Moves, Moved bool
	// Places are in the order of a plan.
	Places []Place
	// Quota is the kind of limit that a reservation waits for, if any. Such a reservation keeps only
	// quota, and other gangs may take its places.
	Quota quota.Kind
	// Awaited has the IDs of the occupants that are in the way, and Start is when all of them will
	// have left, or zero if that is not known.
	Awaited []string
	Start   time.Time
	// LastStatedEnd is the latest end that any of them has stated, or zero.
	LastStatedEnd time.Time
	// End is when the hold's maker gives it up, or zero. A reservation ends only if its Start is not known.
	End time.Time
	// Follows has the keys of the gangs whose holds were on the same nodes first. This hold left room
	// for them and may wait for more occupants than they do, so they need not leave room for it.
	Follows map[string]bool
}

// Preemption is the evictions that make room for a gang. The victims are marked as leaving, and
// their places are held for it.
type Preemption struct {
	Gang    *Gang
	Victims []Victim
}

// Victim is a whole gang, one of its extras or kept places, or a pod of another scheduler.
type Victim struct {
	// Gang is the key of the members' gang, or empty for a pod of another scheduler.
	Gang    string
	Members []*Member
	Grounds Grounds
	// To is the new places of a gang that is Moved.
	To *Hold
}

// Grounds say why a gang may be evicted for another.
type Grounds string

const (
	// Guest is a gang that started on the newcomer's reservation.
	Guest Grounds = "Guest"
	// Moved is a movable gang that has other places to go to.
	Moved Grounds = "Moved"
	// Idle is a gang, an extra or a pod of another scheduler whose GPUs have all been idle for too long.
	Idle Grounds = "Idle"
	// Overrun is a gang that has run longer than it said.
	Overrun Grounds = "Overrun"
	// Extra is a member above its gang's minimum.
	Extra Grounds = "Extra"
	// KeptPlace is a place that is kept for a gang of lower priority. No pod is in it.
	KeptPlace Grounds = "KeptPlace"
	// LowerPriority is a gang, or a pod of another scheduler, of lower priority than the newcomer's.
	LowerPriority Grounds = "LowerPriority"
	// Borrowed is a gang whose owner holds more than is guaranteed, while the newcomer's holds less.
	Borrowed Grounds = "Borrowed"
	// Terminating is a pod that has been deleted with more time than a victim gets, and that one of
	// the other grounds would apply to if it ran. Only its grace period is cut.
	Terminating Grounds = "Terminating"
)

// Timer collects the times at which a decision may change by itself.
type Timer struct {
	// Now is when the decision is made. Wake is the first such time after it, or zero.
	Now, Wake time.Time
}

// Set notes a time, unless it has come already.
func (t *Timer) Set(at time.Time) {
	if t.Now.Before(at) {
		t.Wake = Earlier(t.Wake, at)
	}
}

// Earlier returns the first of two times, of which a zero one stands for never.
func Earlier(a, b time.Time) time.Time {
	if a.IsZero() || !b.IsZero() && b.Before(a) {
		return b
	}
	return a
}
