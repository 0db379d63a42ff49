package queue

import (
	"fmt"
	"strings"
	"time"

	"gangline.dev/gangline/pkg/gang"
	"gangline.dev/gangline/pkg/gang/place"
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
	// forFloor is true if that is an eviction whose room a floor protects.
	forFloor bool
	// raids counts how often a pod of another scheduler has taken some of the room after an eviction.
	raids int
	// reserved is the quota that its reservation keeps.
	reserved []quota.Charge
	// asked numbers the gangs in the order in which they first asked for a reservation. It is 0 until then.
	asked uint64
	// outOfTurn is true once it may reserve although other teams are ahead of its own.
	outOfTurn bool
	// deferred is the reservation that it will make when its start is near, and deferredUntil when
	// that was first expected to be.
	deferred      *gang.HoldSummary
	deferredUntil time.Time
	// gpus counts the GPUs of its minimum.
	gpus  int
	least place.Least
	// tries and searches pace its tries to start, and its searches for victims or a reservation.
	tries, searches pace
	// inTheWay has the IDs of the occupants that have been in its reservation's way all along, and
	// lapsesAt is when that lapses unless one of them goes.
	inTheWay []string
	lapsesAt time.Time
	// stuck has the IDs of the victims that have outstayed their time, for which no others are taken.
	stuck []string
	// fulfilled is the part of a growing gang's members that have a place.
	fulfilled float64
	// reasonMissing and reasonOld say in which lists of unexplained entries it waits.
	reasonMissing, reasonOld bool
}

func (e *entry) holds(kind gang.HoldKind) bool { return e.hold != nil && e.hold.Kind == kind }

// class is the waiting gangs that fit or fail alike, oldest first. An older gang has every right
// that a younger one has, so when one fails, those behind it need no try.
type class struct {
	key     classKey
	entries []*entry
	// owed is what is still to be done for the entries from next on. Due is true while that is not put off.
	owed  owed
	next  int
	due   bool
	timer timer
	last  outcome
	rank  rank
	want  want
	// futile is true if its last search found that no waiting would give it room, whatever other teams reserve.
	futile bool
	// optionalAt is when it may have its next optional search.
	optionalAt time.Time
	// putOff marks the lists of the agenda that it is in.
	putOff [urgencies]bool

	// fruitless is the last search that gave none of them a reservation.
	fruitless fruitless
	// further spaces out the searches for a reservation beside many others.
	further backoff
	// reasons has what was found for an impatient and a patient gang, since the last refresh.
	reasons map[bool]*gang.Reason
}

// outcome is what the failure of a class rested on, and so which changes could help it.
type outcome struct {
	// overQuota is true if no node can help. HeedsQuota is true if its owner's usage matters in any way.
	overQuota, heedsQuota bool
	// outOfHours is true if the owner's GPU-hours were spent.
	outOfHours bool
	// refused is true if the filters had a part in it.
	refused bool
	// budget names the disruption budget that kept the gang from evicting.
	budget string
	// effort is what it took to find out that the gang cannot start.
	effort time.Duration
}

type classKey struct {
	stage stage
	// kind describes the gangs, or has the key of a gang that no other can stand for.
	kind string
}

// kindOf returns a text that is equal for gangs that fit or fail alike, or "" if that cannot be told.
func kindOf(g *gang.Gang) string {
	var b strings.Builder
	fmt.Fprintf(&b, "%d %d %d %t %t %t", g.NVLink, g.Priority, g.Runtime, g.NeverPreempts, g.NeverReserves, g.Movable)
	for _, group := range g.Groups {
		fmt.Fprintf(&b, "; %d %d %q %t", len(group.Waiting), group.Need, group.Within, group.Ranked)
		segments := &group.Segments
		if segments.Size > 0 {
			fmt.Fprintf(&b, " %d %q %t", segments.Size, segments.Within, segments.Unranked)
		}
		for i, m := range group.Waiting {
			if m.Entangled || m.Replaces != "" {
				return ""
			}
			if segments.Size > 0 && (i == 0 || m.Role != group.Waiting[i-1].Role || segments.Of(m.Rank) != segments.Of(group.Waiting[i-1].Rank)) {
				fmt.Fprintf(&b, " %d/%q/%d", i, m.Role, segments.Of(m.Rank))
			}
			if i == 0 || !m.Alike(group.Waiting[i-1]) {
				fmt.Fprintf(&b, " %d %q %v %q %v", i, m.Shape, m.Devices, m.Owner, m.Charge)
			}
		}
	}
	return b.String()
}
