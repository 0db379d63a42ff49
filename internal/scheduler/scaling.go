package scheduler

import (
	"maps"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"

	"gangline.dev/gangline/internal/request"
	"gangline.dev/gangline/internal/scheduler/filters"
	"gangline.dev/gangline/internal/workload"
	"gangline.dev/gangline/pkg/gang"
	"gangline.dev/gangline/pkg/gang/queue"
)

// A review of the whole line is followed by a rest, which grows with the waiting pods as its cost does,
// and is some fifty times that.
const scalingRest, scalingRestPerPod, longestScalingRest = 100 * time.Millisecond, 500 * time.Microsecond, 5 * time.Second

// scaling works out what the pods of the gangs in line tell autoscalers. It also sends those gangs' reasons,
// so that a reason and its marks take one write.
type scaling struct {
	gangs     *gangs
	calendar  *calendar
	growth    queue.Growth
	purchases purchases
	// explained has the gangs whose reasons are the queue's, each with whether its reason has yet to be sent.
	explained map[*gangState]bool
	// changed is true if anything has happened since the last review.
	changed    bool
	restsUntil time.Time
}

// marks are what a waiting gang's pods tell autoscalers.
type marks struct {
	queue.NodeNeed
	// nominated has the node of each pod that waits only for others to end.
	nominated map[types.UID]string
}

func (m marks) equal(other marks) bool {
	sameID := func(a, b *gang.Member) bool { return a.ID == b.ID }
	return m.OverQuota == other.OverQuota && slices.EqualFunc(m.Members, other.Members, sameID) && maps.Equal(m.nominated, other.nominated)
}

// needsNodes returns the waiting members that more nodes would start, or nil. Some may be placeholders for pods
// that are made later. It is nil too while the gang's cause is NoTopology: its nodes have come, and should stay.
func (g *gangState) needsNodes() []*gang.Member { return g.marks.Members }

// note has a gang's reason sent after the next review.
func (sc *scaling) note(g *gangState) { sc.explained[g], sc.changed = true, true }

// forget follows a gang's leaving the line.
func (sc *scaling) forget(g *gangState) {
	delete(sc.explained, g)
	g.marks = marks{}
	sc.purchases.withdraw(g)
}

// review brings the marks up to date if that is due, and returns when to ask again.
func (sc *scaling) review(now time.Time, round func() gang.Filters) time.Time {
	if !sc.changed || len(sc.explained) == 0 {
		return time.Time{}
	}
	if now.Before(sc.restsUntil) {
		return sc.restsUntil
	}
	needs := sc.growth.Needs(sc.gangs.queue, round(), func(g *gang.Gang) queue.Waiter { return sc.describe(g, now) })
	nominated, pods := sc.nominations(), 0
	for g, unsent := range sc.explained {
		pods += len(g.waiting)
		next := marks{NodeNeed: needs[g.key]}
		if g.why.cause.HasRoom() {
			next.nominated = nominated[g.key]
		}
		unsent = unsent || !next.equal(g.marks)
		g.marks, sc.explained[g] = next, false
		if unsent {
			sc.gangs.sendReason(g)
		}
	}
	sc.changed, sc.restsUntil = false, now.Add(min(scalingRest+time.Duration(pods)*scalingRestPerPod, longestScalingRest))
	return time.Time{}
}

func (sc *scaling) describe(inLine *gang.Gang, now time.Time) queue.Waiter {
	g, members := sc.gangs.byKey[inLine.Key], inLine.Waiting()
	lead := members[max(0, slices.IndexFunc(members, func(m *gang.Member) bool { return m.Devices.Count > 0 }))]
	pod := filters.PodOf(lead)
	w := queue.Waiter{Model: pod.Spec.NodeSelector[request.ModelLabel], GrowsOnDemand: workload.GrowsOnDemand(pod)}
	if _, explained := sc.explained[g]; explained {
		w.Cause = g.why.cause
	}
	stay := sc.gangs.cluster.StayOf(inLine, now)
	if stay == nil {
		return w
	}
	for _, e := range sc.calendar.byName {
		// A booking without a number of GPUs takes every node that it selects, also one that joins later.
		spec := &e.object.Spec
		if e.booking != nil && spec.GPUs == 0 && stay.RunsInto(e.booking) {
			w.Barred = w.Barred || labels.ValidatedSetSelector(spec.NodeSelector).Matches(labels.Set(pod.Spec.NodeSelector))
		}
	}
	return w
}

// nominations returns, by a gang's key, the nodes on which room is being made for its pods.
func (sc *scaling) nominations() map[string]map[types.UID]string {
	byGang := map[string]map[types.UID]string{}
	for h := range sc.gangs.cluster.Holds() {
		if h.Kind != gang.Eviction {
			continue
		}
		byGang[h.Gang] = map[types.UID]string{}
		for _, p := range h.Places {
			byGang[h.Gang][types.UID(p.Member.ID)] = p.Node
		}
	}
	return byGang
}
