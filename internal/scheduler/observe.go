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

	"gangline.dev/gangline/internal/request"
	"gangline.dev/gangline/internal/scheduler/report"
	"gangline.dev/gangline/internal/workload"
	"gangline.dev/gangline/pkg/gang"
	"gangline.dev/gangline/pkg/gang/lifecycle"
	"gangline.dev/gangline/pkg/quota"
)

// observe describes a gang to its life cycle, and hands over its news. During an attempt it does no
// more than that, since every bind is a change.
func (all *gangs) observe(g *gangState, now time.Time) lifecycle.Observation {
	o := lifecycle.Observation{Key: g.key, Name: g.name, News: g.news, Attempting: g.attempting, Succeeded: len(g.succeeded)}
	if !o.Attempting {
		all.observePods(g, &o, now)
	}
	// No place is kept for a gang that has no other, so a gang that ends needs no placeholders.
	for _, p := range g.gone {
		if o.Attempting || len(o.Placed) > 0 || p.keepsPlace {
			o.News.Lost = append(o.News.Lost, all.placeLeftBy(p))
		}
	}
	g.news, g.gone = lifecycle.News{}, nil
	return o
}

// placeLeftBy returns the place of a pod that has gone. One on a node that cannot be reached is not kept.
func (all *gangs) placeLeftBy(p *podState) gang.Place {
	place := gang.Place{Member: all.claims.placeholderOf(workload.Placeholder(p.pod, p.pod), p.part)}
	place.Member = cmp.Or(p.choiceThatItGot(place.Member), place.Member)
	place.Member.ID = lifecycle.PlaceholderID(p.id())
	if !all.nodes.Unreachable(p.pod.Spec.NodeName) {
		place.Node, place.UUIDs, place.Devices = p.pod.Spec.NodeName, p.gpus, p.claims.held.Devices
	}
	return place
}

// choiceThatItGot returns a bound pod's placeholder with the one of its claims' choices that the pod has, or nil.
func (p *podState) choiceThatItGot(m *gang.Member) *gang.Member {
	for m != nil && m.Charge[quota.GPU] != p.member.Charge[quota.GPU] {
		m = m.Next()
	}
	return m
}

func (all *gangs) observePods(g *gangState, o *lifecycle.Observation, now time.Time) {
	g.reader.forget()
	g.waiting, g.unready, g.changes.spec = nil, nil, workload.Spec{}
	active, placed := make([]*podState, 0, len(g.pods)), 0
	for uid, p := range g.pods {
		switch {
		case g.succeeded[uid] != nil:
			// The two watches may show a pod as running and as succeeded at once.
		case !p.leaving():
			active = append(active, p)
			if p.placed() {
				placed++
			}
		case p.placed():
			o.Leaving++
			o.FaultyLeaves = o.FaultyLeaves || p.trouble != nil && p.evictedAt.IsZero()
			o.LeavingMade = gang.Earlier(o.LeavingMade, p.created)
		}
	}
	if len(active) == 0 {
		g.later, o.Halted = nil, all.limits.halted(g)
		if g.life.Comeback.Due {
			// A workload that cannot be read may still come back.
			state, _ := workload.Outcome(&g.reader, g.object)
			o.Abandoned = state.Ending != workload.NotEnded
		}
		return
	}
	sortByRank(active)
	follows, tooShared := all.claims.shareOut(active)
	o.Placed, o.Waiting = slices.Grow(o.Placed, placed), slices.Grow(o.Waiting, len(active)-placed)
	g.waiting = slices.Grow(g.waiting, len(active)-placed)
	spec, err := active[0].part.Gang.Describe(&g.reader, g.census(active, all))
	for _, p := range active {
		seen := lifecycle.Pod{Member: p.member, Created: p.created, Bound: boundAt(p.pod), Extra: spec.Extras.Has(p.pod.UID)}
		switch {
		case p.placed():
			if p.pod.Spec.NodeName != "" {
				p.trouble = cmp.Or(all.nodes.TroubleWith(p.pod, p.gpus, now), p.allocatedTwice(now))
			}
			if p.trouble != nil {
				seen.Faulty, seen.GiveUpAt, seen.Rejoins = true, p.trouble.GiveUpAt, workload.Rejoins(p.pod, p.part)
			}
			seen.Promise = p.promised()
			o.Placed = append(o.Placed, seen)
		case len(p.pod.Spec.SchedulingGates) > 0:
			o.Gated++
		case p.heldBack():
			o.Gated++
			g.waiting, g.unready = append(g.waiting, p), cmp.Or(g.unready, p)
		default:
			seen.Wanted = request.RunsAgain(p.pod)
			o.Waiting, g.waiting, o.Problem = append(o.Waiting, seen), append(g.waiting, p), cmp.Or(o.Problem, p.problem, p.claims.problem)
		}
	}
	o.Problem = cmp.Or(o.Problem, err, tooShared)
	o.Loading = errors.Is(o.Problem, workload.ErrLoading) || errors.Is(active[0].problem, workload.ErrLoading)
	if o.Loading {
		return
	}
	g.object, g.changes.spec, g.limited.limits = spec.Object, spec, all.limits.of(active[0])
	o.Spec = lifecycle.Spec{
		Min: spec.Min, Ranked: spec.Ranked || follows, ByRole: spec.Extras != nil, Later: g.later.renew(active[0].part.Gang, spec.Later, all.claims.placeholderOf),
		NVLink: spec.NVLink, Within: spec.Within, Segments: spec.Segments, Priority: spec.Priority, NeverPreempts: spec.NeverPreempts,
		Runtime: spec.Runtime, Deadline: spec.Deadline, Limits: g.limited.limits, NeverEdited: spec.NeverEdited,
		Recreates: spec.Recreates, ReplacesLost: spec.ReplacesLost, Movable: spec.Movable,
	}
}

// sortByRank compares copies of the keys, since the pods of a large gang do not fit the CPU's cache.
func sortByRank(pods []*podState) {
	type keyed struct {
		rank int
		name string
		pod  *podState
	}
	keys := make([]keyed, len(pods))
	for i, p := range pods {
		keys[i] = keyed{p.part.Rank, p.pod.Name, p}
	}
	slices.SortFunc(keys, func(a, b keyed) int {
		if a.rank != b.rank {
			return cmp.Compare(a.rank, b.rank)
		}
		// By length before letters, so that worker-2 comes before worker-10.
		return cmp.Or(cmp.Compare(len(a.name), len(b.name)), strings.Compare(a.name, b.name))
	})
	for i, k := range keys {
		pods[i] = k.pod
	}
}

func (g *gangState) census(active []*podState, all *gangs) workload.Census {
	c := workload.Census{Levels: all.levels, PriorityOf: all.priorities.of, ClaimsGPUs: all.claims.catalog.ClaimsGPUs, Binding: sets.New[types.UID]()}
	c.Active, c.Succeeded = make([]workload.Pod, 0, len(active)), make([]workload.Pod, 0, len(g.succeeded))
	for _, p := range active {
		if p.planned {
			c.Binding.Insert(p.pod.UID)
		}
		c.Active = append(c.Active, workload.Pod{Pod: p.pod, Member: p.part, Options: p.options})
	}
	for _, p := range g.succeeded {
		c.Succeeded = append(c.Succeeded, workload.Pod{Pod: p.pod, Member: p.part})
	}
	return c
}

// podsOf returns the pods behind an observation's.
func (g *gangState) podsOf(seen []lifecycle.Pod) (pods []*podState) {
	pods = slices.Grow(pods, len(seen))
	for _, p := range seen {
		pods = append(pods, g.pods[types.UID(p.Member.ID)])
	}
	return pods
}

// boundAt returns when a pod got its node, or zero if it has none yet.
func boundAt(pod *corev1.Pod) time.Time {
	if pod.Spec.NodeName == "" {
		return time.Time{}
	}
	if c := report.Condition(pod, corev1.PodScheduled); c != nil && c.Status == corev1.ConditionTrue {
		return c.LastTransitionTime.Time
	}
	return pod.CreationTimestamp.Time
}
