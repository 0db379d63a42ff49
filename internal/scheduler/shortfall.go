package scheduler

import (
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"gangline.dev/gangline/internal/explain"
	"gangline.dev/gangline/internal/workload"
	"gangline.dev/gangline/pkg/gang"
	"gangline.dev/gangline/pkg/gang/cluster"
)

// shortfall is what is known of why a gang has some places, and fewer than its minimum. A gang may
// also be short because it is being scaled up or starts its next wave, and must then be left to run.
type shortfall struct {
	// lost has the members that ended without having succeeded, each with the stand-in for its place.
	lost map[types.UID]*podState
	// halfBound is true if the members never all got to run.
	halfBound bool
	// unborn is true while a gang that starts in stages has not had all of them.
	unborn bool
	// inherited is true if the gang was short when this leader first saw it, and unchanged if its
	// workload has never been scaled, so that it must have lost a member.
	inherited, unchanged bool

	since, alarm time.Time
}

func (f *shortfall) broken() bool { return len(f.lost) > 0 || f.halfBound || f.unborn || f.unchanged }

// lose keeps the place of a member that has gone, for the pod that will replace it. Whether it has
// succeeded may not be known yet.
func (s *scheduler) lose(p *podState, now time.Time) {
	g := p.gang
	if g == nil || p.pod.Spec.NodeName == "" || !p.evictedAt.IsZero() || s.succeeded[p.pod.UID] != nil || !g.hasPlaces() {
		return
	}
	kept := s.addStandIn(g, p.pod, p.part, p.pod)
	s.cluster.Put(cluster.Occupant{Place: gang.Place{Member: kept.member, Node: p.pod.Spec.NodeName, UUIDs: s.gpusOf(p)}})
	s.placeStandIn(kept, p.pod.Spec.NodeName, now)
	put(&g.shortfall.lost, p.pod.UID, kept)
	s.losses[p.pod.UID] = g
}

func (g *gangState) hasPlaces() bool {
	for _, p := range g.pods {
		if p.placed() && !p.leaving() {
			return true
		}
	}
	return false
}

// noteEnd learns how a pod ended, before or after it is seen to be gone.
func (s *scheduler) noteEnd(pod *corev1.Pod) {
	g := s.losses[pod.UID]
	if p := s.pods[pod.UID]; p != nil {
		g = p.gang
	}
	if g == nil {
		return
	}
	s.markStale(g)
	if kept := g.shortfall.lost[pod.UID]; kept != nil && pod.Status.Phase == corev1.PodSucceeded {
		s.dropStandIn(kept)
		s.forgetLoss(g, pod.UID)
	}
	g.shortfall.halfBound = g.shortfall.halfBound || wasRejected(pod)
}

func (s *scheduler) forgetLoss(g *gangState, uid types.UID) {
	delete(g.shortfall.lost, uid)
	delete(s.losses, uid)
}

// noteAttempt learns from an attempt that has ended. The next review forgets what no longer matters.
func (s *scheduler) noteAttempt(a *attempt) {
	g, f := a.gang, &a.gang.shortfall
	if a.failed {
		f.halfBound = f.halfBound || a.permitted && len(a.seats) > 1
		return
	}
	f.unborn = f.unborn || len(a.later) > 0
	replaced := map[string]bool{}
	for _, st := range a.seats {
		replaced[st.Member.Replaces] = true
	}
	for uid, kept := range f.lost {
		if replaced[kept.id()] {
			s.forgetLoss(g, uid)
		}
	}
}

// replacementsFirst leaves out the pods of a next wave while members can take back kept places.
// Those must not wait for room that the running pods do not need.
func (g *gangState) replacementsFirst(ready *gang.Group) {
	returning := slices.DeleteFunc(slices.Clone(ready.Waiting), func(m *gang.Member) bool { return m.Replaces == "" })
	if len(g.succeeded) > 0 && len(returning) > 0 {
		ready.Waiting, ready.Need = returning, min(ready.Need, len(returning))
	}
}

func (s *scheduler) endShortfall(g *gangState) {
	for uid := range g.shortfall.lost {
		s.forgetLoss(g, uid)
	}
	g.shortfall = shortfall{}
}

// releaseIfStuck evicts a broken gang that has not been completed in time, and reports whether it did.
func (s *scheduler) releaseIfStuck(g *gangState, r roster, spec workload.Spec, now time.Time) bool {
	f, first, minimum := &g.shortfall, !g.described, spec.Min
	if g.described = true; len(r.placed) == 0 || len(r.placed) >= minimum {
		s.endShortfall(g)
		return false
	}
	if first {
		if s.resumeEviction(g, r, now) {
			return true
		}
		g.inherit(r, spec)
	}
	// If nothing replaces a member that had run, its workload has chosen to go on without it.
	after := s.settings.ReleaseAfter.Duration
	awaited := slices.ContainsFunc(r.waiting, func(p *podState) bool { return !spec.Extras.Has(p.pod.UID) })
	if after == 0 || !f.broken() || !awaited && !f.halfBound {
		f.since = time.Time{}
		return false
	}
	if f.since.IsZero() {
		f.since = now
	}
	if at := f.since.Add(after); now.Before(at) {
		if !f.alarm.Equal(at) {
			f.alarm = at
			s.reviewAt(at, g)
		}
		return false
	}
	s.log.Info("Releasing a gang that is short of members", "gang", g.name, "placed", len(r.placed), "minimum", minimum)
	s.evict(g, slices.Concat(r.placed, g.standIns), reasonReleased, explain.Released(g.name, len(r.placed), minimum, after), now)
	return true
}

// inherit works out from the pods alone why a gang was short before this leader came.
func (g *gangState) inherit(r roster, spec workload.Spec) {
	f := &g.shortfall
	if len(g.succeeded) > 0 {
		return
	}
	f.inherited, f.unchanged = true, spec.NeverEdited
	lastBind := boundAt(slices.MaxFunc(r.placed, func(a, b *podState) int { return boundAt(a.pod).Compare(boundAt(b.pod)) }).pod)
	f.halfBound = slices.ContainsFunc(r.waiting, func(p *podState) bool { return !p.pod.CreationTimestamp.After(lastBind) })
}
