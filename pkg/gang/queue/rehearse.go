package queue

import (
	"time"

	"gangline.dev/gangline/pkg/gang"
	"gangline.dev/gangline/pkg/gang/place"
)

// Rehearsal is what would come of one turn of a gang, short of a reservation.
type Rehearsal struct {
	// Plan is where the gang would start once its Victims have left, or nil.
	Plan    *gang.Plan
	Victims []gang.Victim
	// Wake is when a turn may come out otherwise though nothing has changed, or zero.
	Wake time.Time
	// GaveUp is true if a search was cut short, so it may have missed a plan.
	GaveUp bool
	Effort time.Duration
}

// Rehearse gives a gang in line a turn at some time, and carries nothing out.
func (c *Copy) Rehearse(key string, now time.Time, filters gang.Filters) Rehearsal {
	e := c.Queue.line.entries[key]
	if e.hold != nil {
		c.Cluster.RemoveHold(e.hold)
		defer c.Cluster.AddHold(e.hold)
	}
	t := newTurn(c.Queue, e, now, filters)
	defer t.end()
	var r Rehearsal
	plan, failure := place.Place(t.txn, place.Request{Gang: e.gang, Patient: t.patient})
	if plan == nil {
		room, chosen := roomMaker{t, t.requestAfter(failure)}.choose()
		if room != nil {
			plan, r.Victims = room.Plan(), chosen
		}
	}
	r.Plan, r.Wake, r.GaveUp, r.Effort = plan, t.timer.Wake, t.txn.Meter.Cut(), t.txn.Meter.Spent()
	return r
}

// Class returns a value that is equal for the gangs in line that fit or fail alike.
func (c *Copy) Class(key string) any { return c.Queue.line.entries[key].class }
