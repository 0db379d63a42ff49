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
	// unrecorded has the jobs that have been short since a leader came that had no current record.
	unrecorded map[*job]bool
}

type keptPlace struct{ id, where string }

func keptPlaceOf(p gang.Place) keptPlace {
	return keptPlace{p.Member.ID, p.Node + strings.Join(p.UUIDs, "")}
}

func newHeldClocks() heldClocks {
	return heldClocks{
		kept: map[keptPlace]time.Time{}, emptied: map[*gang.Hold]time.Time{},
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
	for _, j := range w.jobs {
		short := isShort(w.leader, j)
		track(c.running, j, w.leader.cluster.Roster.Staying(j.key) > 0, w.now)
		shortFor := track(c.short, j, short, w.now)
		if !short {
			delete(c.unrecorded, j)
			delete(c.due, j)
			continue
		}
		excuse, limit := c.excuse(w, j), w.forLifecycle.ReleaseAfter+slack
		if excuse != "" && shortFor > limit {
			w.history.counts[excuse]++
		}
		if dueFor := track(c.due, j, excuse == "", w.now); dueFor > limit {
			w.history.fail(j.key, "has held places below its minimum for %s", dueFor)
		}
	}
}

// excuse names the policy by which a gang that is short is not released, or returns "".
func (c *heldClocks) excuse(w *world, j *job) string {
	l := w.leader
	replacementWaits := slices.ContainsFunc(j.roles, func(r *role) bool { return j.lacks(r, l.active) < j.lacks(r, l.settled) })
	switch {
	case !replacementWaits:
		// Policy: the time until a release runs only while a needed pod waits. So the others keep
		// their GPUs for as long as the controller backs off, and for ever if it makes no such pod.
		return excuseNoPodWaits
	case j.count(func(p *pod) bool { return !l.active(p) && l.placed(p) }) > 0:
		// Policy: a member counts as lost only once its pod has gone, which on a dead node is never.
		return excuseStillTerminating
	case c.unrecorded[j] && !j.wishes.NeverEdited:
		// Without a record, the gang of an edited workload looks like one that is being scaled up.
		return excuseNoRecord
	}
	return ""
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
			if keptFor := track(c.kept, keptPlaceOf(p), true, w.now); keptFor > w.forLifecycle.HoldFor+slack {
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
