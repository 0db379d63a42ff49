package scheduler

import (
	"time"

	"gangline.dev/gangline/pkg/gang/lifecycle"
)

const (
	// restPerMember is some twenty times what a review costs for each member, so that reviews which can
	// wait take little of the loop's time.
	restPerMember = 40 * time.Microsecond
	// restsFrom is the size below which a gang is always reviewed at once.
	restsFrom = 256
)

// pacing spaces out the reviews of a large gang. Each reads all its pods, which come and go one by one.
type pacing struct {
	// restsUntil is when the next review is due, unless that cannot wait.
	restsUntil time.Time
	// changed is true if more has happened since the last review than that new pods wait.
	changed bool
	// putOff is true while a review waits for restsUntil.
	putOff bool
}

// restAfter returns until when a gang rests that has just been reviewed, or zero.
func restAfter(o *lifecycle.Observation, life *lifecycle.State, now time.Time) time.Time {
	members := len(o.Placed) + len(o.Waiting) + o.Gated + o.Leaving + len(o.Spec.Later) + len(life.Holds)
	if members < restsFrom || o.Loading {
		return time.Time{}
	}
	return now.Add(time.Duration(members) * restPerMember)
}

// markGrown is markStale for a gang that has a new waiting pod, which leaves its request in the queue sound.
func (all *gangs) markGrown(g *gangState) { all.stale[g] = struct{}{} }

// canRest reports whether the queue can go on deciding before a gang is reviewed. It cannot if the gang's
// request may have pods that are gone, or if places are to be kept or given up.
func (all *gangs) canRest(g *gangState, now time.Time) bool {
	if !now.Before(g.pacing.restsUntil) {
		return false
	}
	_, queued := all.queue.Wait(g.key)
	n := &g.news
	placesChange := len(g.gone)+len(n.Taken) > 0 || n.Began != nil || n.Ended != nil || n.Stopped != nil
	return !placesChange && (!queued || !g.pacing.changed)
}

// putOff has a stale gang reviewed when its rest is over.
func (all *gangs) putOff(g *gangState) {
	if g.pacing.putOff {
		return
	}
	g.pacing.putOff = true
	until := g.pacing.restsUntil
	all.alarms.set(until, func(time.Time) {
		if g.pacing.putOff && g.pacing.restsUntil.Equal(until) {
			all.markStale(g)
		}
	})
}

// awaitsReview reports whether something has happened to a gang since its last review.
func (all *gangs) awaitsReview(g *gangState) bool {
	_, stale := all.stale[g]
	return stale || g.pacing.putOff
}
