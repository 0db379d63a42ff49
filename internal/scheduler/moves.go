package scheduler

import (
	"cmp"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	corelisters "k8s.io/client-go/listers/core/v1"

	"gangline.dev/gangline/internal/workload"
	"gangline.dev/gangline/pkg/gang"
	"gangline.dev/gangline/pkg/gang/lifecycle"
)

// returnsWithin is how long the new places of a gang wait for its next pods once the old ones have gone.
const returnsWithin = 2 * time.Minute

// lookForReturn is how often the workload is looked at meanwhile. No review follows a gang without pods.
const lookForReturn = 2 * time.Second

// moves has the queue keep a moved gang's new places until its new pods have them, and no longer.
type moves struct {
	gangs *gangs
	pods  corelisters.PodLister
	// inherited has the new places that an earlier leader had recorded, until they are held again.
	inherited []*gang.Hold
	// podlessSince has, by its old key, since when each moved gang has had no pods.
	podlessSince map[string]time.Time
}

// moving is what a gang remembers of moves and guests.
type moving struct {
	// whole is true while nothing in the gang's state keeps it from being moved.
	whole bool
	// hasPlaces is true while its entry in the queue has taken over the places that it is moved to.
	hasPlaces bool
	// uid is the one with which it is in line. FormerUID is the same if the gang has another by now, and else empty.
	uid, formerUID string
}

// enter comes before a gang's request goes into the queue.
func (ms *moves) enter(g *gangState, request *gang.Gang) {
	m, all := &g.moving, ms.gangs
	// A gang's UID may be that of a pod, which can be replaced. Its guests must still know it.
	if present := string(g.uid()); m.uid == present || !ms.hasGuests(m.uid) {
		m.uid, m.formerUID = present, ""
	} else {
		m.formerUID = m.uid
	}
	request.UID = m.uid
	m.hasPlaces = m.hasPlaces || all.queue.Moves.Of(request.MovedFrom) != nil
}

// hasGuests reports whether any gang runs as a guest of one with this UID. A new leader may not have reviewed those yet.
func (ms *moves) hasGuests(uid string) bool {
	return uid != "" && (ms.gangs.cluster.Terms.AnyGuestOf(uid) || !ms.gangs.records.started)
}

// leave comes after a gang has been taken out of the queue. A controller may replace its new pods once more, and an
// attempt may fail, so the places go back to waiting for it.
func (ms *moves) leave(g *gangState, now time.Time) {
	to := g.life.Comeback.To
	if g.moving.hasPlaces && to != nil && now.Before(to.End) {
		ms.gangs.queue.Moves.Hold(to)
	}
	g.moving.hasPlaces = false
}

// follow comes after a step of a gang. To is the places that it was being moved to before, if any.
func (ms *moves) follow(g *gangState, to *gang.Hold, abandoned bool) {
	if to != nil && (abandoned || g.life.Comeback.To == nil) {
		ms.gangs.queue.Moves.End(to.Gang)
		g.life.Comeback.To = nil
	}
}

// awaitReturn gives up the new places, if any, of a gang that has no pods, unless it soon has. It does so at once
// when the workload, if that is known, has gone or ended.
func (ms *moves) awaitReturn(to *gang.Hold, object corev1.ObjectReference, now time.Time) {
	if to == nil {
		return
	}
	if ms.podlessSince == nil {
		ms.podlessSince = map[string]time.Time{}
	}
	all, key, since := ms.gangs, to.Gang, now
	ms.podlessSince[key] = since
	var look func(now time.Time)
	look = func(now time.Time) {
		if !ms.podlessSince[key].Equal(since) {
			return
		}
		awaited := all.byKey[key] == nil && all.queue.Moves.Of(key) != nil
		// A workload that cannot be read may still come back.
		state, _ := workload.Outcome(all.readers.objects, object)
		if until := since.Add(returnsWithin); awaited && state.Ending == workload.NotEnded && now.Before(until) {
			all.alarms.set(gang.Earlier(now.Add(lookForReturn), until), look)
			return
		}
		delete(ms.podlessSince, key)
		if awaited {
			all.queue.Moves.End(key)
		}
	}
	all.alarms.set(now.Add(lookForReturn), look)
}

// inherit notes new places from a record, which may be nil.
func (ms *moves) inherit(to *gang.Hold) {
	if to != nil {
		ms.inherited = append(ms.inherited, to)
	}
}

// expect lists the comeback of a gang that is being moved before its next review. Its new pods may be of another
// gang, which may be reviewed first.
func (ms *moves) expect(g *gangState, why lifecycle.Stop) {
	age := cmp.Or(g.life.Comeback.Age, g.oldestPod().created)
	ms.gangs.comebacks.note(g.series, g.key, lifecycle.Comeback{Age: age, Due: true, Moved: why.At, To: why.To})
}

// recall learns of a move from a pod that is ending for it, since the record may not have been written.
func (ms *moves) recall(g *gangState, why lifecycle.Stop) {
	if g.news.Stopped == nil && ms.gangs.records.inherited[g.key].Stop.Reason == "" {
		g.news.Stopped = &why
		ms.expect(g, why)
	}
}

// restore holds the inherited places again, once the nodes and pods are known and before any gang is reviewed.
func (ms *moves) restore(now time.Time) {
	all := ms.gangs
	for _, to := range ms.inherited {
		// The record may be behind. Once the old pods have gone, whoever is in the places has a right to them.
		taken := len(all.cluster.Roster.Find(to.Awaited)) == 0 && slices.ContainsFunc(to.Places, func(p gang.Place) bool { return !all.isVacant(p) })
		if taken || !now.Before(to.End) {
			continue
		}
		all.queue.Moves.Hold(to)
		if all.byKey[to.Gang] == nil {
			ms.awaitReturn(to, corev1.ObjectReference{}, now)
		}
	}
	ms.inherited = nil
}
