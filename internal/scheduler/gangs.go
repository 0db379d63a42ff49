package scheduler

import (
	"cmp"
	"errors"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"gangline.dev/gangline/internal/explain"
	"gangline.dev/gangline/internal/workload"
	"gangline.dev/gangline/pkg/gang"
)

// The causes of waiting that are found before a gang gets into the queue.
const (
	causeBlocked    = "Blocked"
	causeIncomplete = "Incomplete"
	causeRetrying   = "Retrying"
)

// gangState is all the pods of one gang.
type gangState struct {
	key, name       string
	pods, succeeded map[types.UID]*podState
	standIns        []*podState
	reader          reader

	// waiting, object and tenure are as of the last review.
	waiting []*podState
	object  corev1.ObjectReference
	tenure  gang.Terms
	why     reason
	// described is set once its minimum has been known.
	described bool
	// reholdUntil is how long it may try to get back the places that an earlier leader kept for it.
	reholdUntil time.Time
	shortfall   shortfall

	// attempt is the plan that is being carried out, until each of its pods is bound or has failed.
	attempt *attempt
	setback setback
}

// reason is why a gang waits.
type reason struct {
	cause, message string
	// claim is its own, if it has one.
	claim *gang.HoldSummary
}

func (s *scheduler) gangOf(id workload.Gang) *gangState {
	g := s.gangs[id.Key]
	if g == nil {
		g = &gangState{key: id.Key, name: id.Name, pods: map[types.UID]*podState{}, succeeded: map[types.UID]*podState{}}
		g.reader = reader{s: s, gang: g}
		s.gangs[id.Key] = g
	}
	return g
}

func (s *scheduler) markStale(g *gangState) { s.stale[g] = struct{}{} }

// reviewAt has a gang reviewed at a later time, if it still exists then.
func (s *scheduler) reviewAt(at time.Time, g *gangState) {
	key := g.key
	s.alarms.set(at, func(time.Time) {
		if g := s.gangs[key]; g != nil {
			s.markStale(g)
		}
	})
}

func (s *scheduler) reviewStale(now time.Time) {
	for g := range s.stale {
		delete(s.stale, g)
		s.line.changed = true
		if g.attempt != nil {
			// It is reviewed when the attempt ends.
			continue
		}
		if ready := s.review(g, now); ready != nil {
			s.queue.Set(ready)
			continue
		}
		s.queue.Delete(g.key)
		if len(g.waiting) == 0 {
			s.stopWaiting(g)
		}
		if len(g.pods)+len(g.succeeded) == 0 && s.gangs[g.key] == g {
			delete(s.gangs, g.key)
		}
	}
}

// roster is a gang's pods that are not being deleted, in the order of their ranks.
type roster struct{ all, placed, waiting, gated []*podState }

func (g *gangState) roster() roster {
	var r roster
	for uid, p := range g.pods {
		// The two watches may show a pod as running and as succeeded at once.
		if !p.leaving() && g.succeeded[uid] == nil {
			r.all = append(r.all, p)
		}
	}
	slices.SortFunc(r.all, byRank)
	for _, p := range r.all {
		switch {
		case p.placed():
			r.placed = append(r.placed, p)
		case len(p.pod.Spec.SchedulingGates) > 0:
			r.gated = append(r.gated, p)
		default:
			r.waiting = append(r.waiting, p)
		}
	}
	return r
}

func byRank(a, b *podState) int {
	if a.part.Rank != b.part.Rank {
		return cmp.Compare(a.part.Rank, b.part.Rank)
	}
	// By length before letters, so that worker-2 comes before worker-10.
	return cmp.Or(cmp.Compare(len(a.pod.Name), len(b.pod.Name)), strings.Compare(a.pod.Name, b.pod.Name))
}

// compareBools puts false first.
func compareBools(a, b bool) int {
	switch {
	case a == b:
		return 0
	case a:
		return 1
	}
	return -1
}

// review returns the gang as the queue should see it, or nil if it has nothing to plan. Then it
// tells the waiting pods why.
func (s *scheduler) review(g *gangState, now time.Time) *gang.Gang {
	g.reader.forget()
	r := g.roster()
	g.waiting = r.waiting
	if len(r.all) == 0 {
		s.pruneStandIns(g, 0, now)
		s.endShortfall(g)
		return nil
	}
	spec, err := g.describe(r, s.levels)
	if errors.Is(err, workload.ErrLoading) || errors.Is(r.all[0].problem, workload.ErrLoading) {
		return nil
	}
	g.object = spec.Object
	neededFirst := func(a, b *podState) int { return compareBools(spec.Extras.Has(a.pod.UID), spec.Extras.Has(b.pod.UID)) }
	slices.SortStableFunc(r.waiting, neededFirst)
	s.setTenure(g, r, spec, now)
	if len(r.placed) == 0 {
		// A gang that has lost all its members queues like any other.
		for _, kept := range g.shortfall.lost {
			s.dropStandIn(kept)
		}
	}
	s.pruneStandIns(g, spec.Min-len(r.placed), now)
	if !g.described && len(r.placed) > 0 && len(spec.Later) > 0 {
		g.reholdUntil = now.Add(s.settings.HoldFor.Duration)
		s.reviewAt(g.reholdUntil, g)
	}
	if s.releaseIfStuck(g, r, spec, now) || len(r.waiting) == 0 && !now.Before(g.reholdUntil) {
		return nil
	}
	if err != nil {
		s.wait(g, causeBlocked, explain.Blocked(g.name, err))
		return nil
	}

	members, kept := g.claimStandIns(r.waiting)
	missing := spec.Min - len(r.placed) - len(r.waiting) - kept
	later := s.standInsFor(g, spec.Later, missing, r.all[0])
	if len(r.waiting)+len(later) == 0 {
		return nil
	}
	if missing > len(later) {
		s.wait(g, causeIncomplete, explain.Incomplete(g.name, spec.Min-missing+len(later), spec.Min, len(r.gated)))
		return nil
	}
	if now.Before(g.setback.retryAt) {
		s.wait(g, causeRetrying, g.setback.message)
		return nil
	}
	if len(later) > 0 {
		for _, p := range later {
			members = append(members, p.member)
		}
		slices.SortStableFunc(members, func(m, n *gang.Member) int {
			a, b := s.podOf(m), s.podOf(n)
			return cmp.Or(neededFirst(a, b), cmp.Compare(a.part.Rank, b.part.Rank))
		})
	}
	ready := &gang.Gang{
		Key: g.key, Name: g.name, NVLink: spec.NVLink,
		Groups:   []gang.Group{{Waiting: members, Need: max(0, spec.Min-len(r.placed)-kept), Ranked: spec.Ranked, Within: spec.Within}},
		Priority: spec.Priority, NeverPreempts: spec.NeverPreempts || len(r.waiting) == 0 || now.Before(g.setback.evictsAgainAt), Runtime: spec.Runtime,
		Resuming: g.shortfall.broken() || g.shortfall.inherited,
	}
	g.replacementsFirst(&ready.Groups[0])
	if ready.Since = now; len(r.waiting) > 0 {
		ready.Since = readySince(r.waiting, ready.Need())
	}
	return ready
}

// readySince returns when the gang first had the waiting pods that it needs.
func readySince(waiting []*podState, need int) time.Time {
	created := make([]time.Time, len(waiting))
	for i, p := range waiting {
		created[i] = p.created
	}
	slices.SortFunc(created, time.Time.Compare)
	return created[min(max(need, 1), len(created))-1]
}

// describe returns what the gang's pods wish for and what its workload needs.
func (g *gangState) describe(r roster, levels []string) (workload.Spec, error) {
	census := workload.Census{Levels: levels, Binding: sets.New[types.UID]()}
	for _, p := range r.all {
		if p.seat != nil {
			census.Binding.Insert(p.pod.UID)
		}
		census.Active = append(census.Active, workload.Pod{Pod: p.pod, Member: p.part, Options: p.options})
	}
	for _, p := range g.succeeded {
		census.Succeeded = append(census.Succeeded, workload.Pod{Pod: p.pod, Member: p.part})
	}
	spec, err := r.all[0].part.Gang.Describe(&g.reader, census)
	for _, p := range r.waiting {
		if p.problem != nil {
			return spec, p.problem
		}
	}
	return spec, err
}

func (s *scheduler) podOf(m *gang.Member) *podState {
	return cmp.Or(s.pods[types.UID(m.ID)], s.standIns[types.UID(m.ID)])
}

// wait tells a gang's waiting pods, and their workload, why they wait.
func (s *scheduler) wait(g *gangState, cause, message string) {
	g.why = reason{cause: cause, message: message}
	s.reporter.wait(g.key, g.report(cause, message))
}

func (s *scheduler) stopWaiting(g *gangState) {
	g.why = reason{}
	s.reporter.forget(g.key)
}

// report addresses a message to a gang's waiting pods.
func (g *gangState) report(cause, message string) report {
	pods := make([]*corev1.Pod, len(g.waiting))
	for i, p := range g.waiting {
		pods[i] = p.pod
	}
	return report{cause: cause, message: message, pods: pods, workload: g.object}
}
