package simulation

import (
	"maps"
	"slices"
	"strings"
	"time"

	"gangline.dev/gangline/pkg/gang"
	"gangline.dev/gangline/pkg/gang/victims"
)

// slack is how late a deadline may be met: a gang is left alone during an attempt, and nothing
// happens between two leaders.
const slack = slowestBind + takeover + time.Second

// heldClocks checks that no GPU stays held for a gang below its minimum past the stated time. It
// keeps its own times, from the pods and the cluster, and does not read the life cycle's.
type heldClocks struct {
	// kept has since when each place has been kept, and emptied since when each eviction has awaited nobody.
	kept    map[keptPlace]time.Time
	emptied map[*gang.Hold]time.Time
	// running has since when a job has had any place, short since when too few, and due since when
	// it has had too few without an excuse.
	running, short, due map[*job]time.Time
	// failed has since when each pod has been on hardware that is given up.
	failed map[*pod]time.Time
	// unrecorded has the jobs that have been short since a leader came that had no current record.
	unrecorded map[*job]bool
}

type keptPlace struct{ id, where string }

func keptPlaceOf(p gang.Place) keptPlace {
	return keptPlace{p.Member.ID, p.Node + strings.Join(p.UUIDs, "")}
}

func newHeldClocks() heldClocks {
	return heldClocks{
		kept: map[keptPlace]time.Time{}, emptied: map[*gang.Hold]time.Time{}, failed: map[*pod]time.Time{},
		running: map[*job]time.Time{}, short: map[*job]time.Time{}, due: map[*job]time.Time{}, unrecorded: map[*job]bool{},
	}
}

// track keeps the time since which something has been true, and returns for how long it has.
func track[K comparable](since map[K]time.Time, key K, isTrue bool, now time.Time) time.Duration {
	if !isTrue {
		delete(since, key)
		return 0
	}
	if since[key].IsZero() {
		since[key] = now
	}
	return now.Sub(since[key])
}

// isShort goes by the bound pods, since an attempt that fails does not end a shortfall.
func isShort(l *leader, j *job) bool { return j.count(l.settled) > 0 && !j.hasMinimum(l.settled) }

// newLeader starts the times again if the leader cannot know them.
func (c *heldClocks) newLeader(w *world, hasCurrentRecords bool) {
	for _, j := range w.jobs {
		// The gang may have become short with no leader to see it.
		if !hasCurrentRecords || c.short[j].IsZero() {
			c.unrecorded[j] = true
		}
	}
	if !hasCurrentRecords {
		clear(c.kept)
		clear(c.due)
	}
}

func (c *heldClocks) check(w *world) {
	c.checkKeptPlaces(w)
	c.checkEvictionHolds(w)
	checkNobodyStaysOnFailedHardware(w, c.failed)
	for _, j := range w.jobs {
		short := isShort(w.leader, j)
		track(c.running, j, w.leader.cluster.Roster.Staying(j.key) > 0, w.now)
		shortFor := track(c.short, j, short, w.now)
		if !short {
			delete(c.unrecorded, j)
			delete(c.due, j)
			continue
		}
		// A replacement may come at the last moment, and then gets its own time to find a place.
		waits := w.forLifecycle
		excuse, limit := c.excuse(w, j), max(waits.HoldFor, waits.ReleaseAfter)+waits.ReleaseAfter+slack
		if excuse != "" && shortFor > limit {
			w.history.counts[excuse]++
		}
		// A member is lost when its pod has ended, or has been written off soon after its grace period.
		ending := j.count(func(p *pod) bool { return !w.leader.active(p) && w.leader.placed(p) && !w.leader.isOverdue(p) }) > 0
		if dueFor := track(c.due, j, excuse == "" && !ending, w.now); dueFor > limit {
			w.history.fail(j.key, "has held places below its minimum for %s", dueFor)
		}
	}
}

// excuse names the policy by which a gang that is short is not released, or returns "".
func (c *heldClocks) excuse(w *world, j *job) string {
	l := w.leader
	neededPodWaits := slices.ContainsFunc(j.roles, func(r *role) bool { return j.lacks(r, l.active) < j.lacks(r, l.settled) })
	firstStageIsWhole := !slices.ContainsFunc(j.roles, func(r *role) bool { return !r.staged && j.lacks(r, l.settled) > 0 })
	switch {
	case !neededPodWaits && j.controller.bare:
		// Nothing would make the other pods again, so they are left to go on.
		return excuseBare
	case !neededPodWaits && firstStageIsWhole:
		// The first stage has work of its own, and its workload says when the second begins.
		return excuseFirstStage
	case c.unrecorded[j] && !j.wishes.NeverEdited:
		// Without a record, the gang of an edited workload looks like one that is being scaled up.
		return excuseNoRecord
	}
	return ""
}

// checkNobodyStaysOnFailedHardware fails if a pod that would be made again is left on hardware that is given up.
func checkNobodyStaysOnFailedHardware(w *world, since map[*pod]time.Time) {
	for _, j := range w.jobs {
		for _, p := range j.pods {
			faulty, giveUpAt := p.trouble()
			stays := faulty && !w.now.Before(giveUpAt) && w.leader.active(p) && !j.controller.bare
			if track(since, p, stays, w.now) > slack {
				w.history.fail(j.key, "has %s left on failed hardware", p.member.ID)
			}
		}
	}
}

// notePlan starts the times of a gang's kept places again if it starts anew.
func (c *heldClocks) notePlan(w *world, plan *gang.Plan) {
	if w.job(plan.Gang.Key).count(w.leader.staying) == 0 {
		for _, a := range plan.Assignments {
			delete(c.kept, keptPlaceOf(a.Place))
		}
	}
}

func (c *heldClocks) checkKeptPlaces(w *world) {
	l := w.leader
	maps.DeleteFunc(c.kept, func(p keptPlace, _ time.Time) bool { return l.cluster.Roster.Get(p.id) == nil })
	for key, g := range l.gangs {
		for _, p := range g.placeholders {
			// Each release may double the time for which the places of a later stage are kept.
			doublings := 0
			if strings.Contains(p.Member.ID, "/") {
				doublings = min(g.job.releases, 4)
			}
			// A restarting gang's places are kept from when the last of its old pods has ended.
			oldPodsEnd := g.life.Comeback.Due && g.job.count(func(p *pod) bool { return !l.active(p) && !l.isOverdue(p) }) > 0
			if keptFor := track(c.kept, keptPlaceOf(p), !oldPodsEnd, w.now); keptFor > w.forLifecycle.HoldFor<<doublings+slack {
				w.history.fail(key, "has had a place kept for %s for %s", p.Member.ID, keptFor)
			}
		}
	}
}

// checkEvictionHolds fails if room is kept for a gang whose victims have gone, or will not go.
func (c *heldClocks) checkEvictionHolds(w *world) {
	state := w.leader.cluster
	for h := range state.Holds() {
		if h.Kind != gang.Eviction {
			continue
		}
		awaited := state.Roster.Find(h.Awaited)
		if track(c.emptied, h, len(awaited) == 0, w.now) > time.Second {
			w.history.fail(h.Gang, "holds the room of victims that have gone")
		}
		for _, o := range awaited {
			if !o.Until.IsZero() && w.now.Sub(o.Until) > victims.StuckAfter+time.Second {
				w.history.fail(h.Gang, "still holds room for the end of %s", o.Member.ID)
			}
		}
	}
}

// checkRelease fails if a gang is released before its time.
func (c *heldClocks) checkRelease(w *world, j *job) {
	shortFor := track(c.short, j, isShort(w.leader, j), w.now)
	if c.unrecorded[j] {
		// A stale record may not show that the gang was whole in between.
		shortFor = c.runningFor(w, j)
	}
	if shortFor+slack < w.forLifecycle.ReleaseAfter {
		w.history.fail(j.key, "is released after %s below its minimum", shortFor)
	}
}

func (c *heldClocks) runningFor(w *world, j *job) time.Duration {
	longest := track(c.running, j, true, w.now)
	// A pod runs on if the leader that chose it as a victim died before it had written so.
	for _, p := range j.pods {
		if p.node != nil && w.leader.active(p) {
			longest = max(longest, w.now.Sub(p.bound))
		}
	}
	return longest
}
