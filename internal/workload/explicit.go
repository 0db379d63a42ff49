package workload

import (
	"cmp"
	"maps"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"gangline.dev/gangline/internal/accounting"
	"gangline.dev/gangline/internal/request"
	"gangline.dev/gangline/pkg/gang"
	"gangline.dev/gangline/pkg/quota"
)

// join returns a pod's part in an explicit group. The group decides who belongs and how many must
// start; the pod's workload, if one is known, still gives its role, its rank and the later pods.
//
// Anyone may name a group, so each owner's pods in it are a gang of their own. Otherwise a pod could
// change the priority or the minimum of another's gang, or hide behind them.
func (g group) join(pod *corev1.Pod, inferred *Member) Member {
	name, owner := pod.Namespace+"/"+g.name, accounting.Owner(pod)
	if namespace := owner.Namespace(); namespace != "" {
		owner = quota.NamespaceUser(namespace)
	}
	group := g.by + "/" + name
	m := Member{Gang: Gang{Key: group + "/" + owner.Name, Group: group, Name: name, describe: g.describe}}
	if inferred != nil {
		m.Role, m.Rank, m.inferred = rolePrefix(inferred.Gang)+inferred.Role, inferred.Rank, inferred.Gang
		// Only a layout says from which rank a workload's segments count.
		m.hasRank = inferred.hasRank && inferred.Gang.layout != nil
	}
	return m
}

const roleSeparator = ":"

// rolePrefix keeps apart the roles of the workloads in one group.
func rolePrefix(inferred Gang) string { return inferred.Key + roleSeparator }

// supply is what the workloads of a group's active pods bring to it.
type supply struct {
	// pods is how many they run at once at their fullest, and left how many from now on.
	pods, left int
	// inOtherStages counts the pods that name the group but never run with these.
	inOtherStages int
	// elsewhere counts those that name it and go to another scheduler, or stand alone.
	elsewhere int
	// unowned counts the active pods of no known workload.
	unowned int
	later   []Later
	missing []Batch
	surplus sets.Set[types.UID]
	rollout *Rollout
	// training counts the workloads with pods that train, and skipped has the ranks of the last one's other pods.
	training int
	skipped  []gang.Ranks
}

func (g group) describe(objects Objects, c Census) (Spec, error) {
	spec, err := g.declared(objects, c)
	if err != nil {
		return Spec{}, err
	}
	size := cmp.Or(c.gangSize, spec.Min)
	if err := request.CheckGangSize(size); err != nil {
		return Spec{Object: spec.Object}, err
	}
	s, err := g.supply(objects, c, size)
	if err != nil {
		return Spec{Object: spec.Object}, err
	}
	// An operator may count its initializers and its trainers into one minimum, which neither can meet.
	size = min(size, max(s.pods, size-s.inOtherStages-s.elsewhere))
	switch {
	case s.pods >= size:
		// The workloads alone can fill the group, so their own counts say how much work is left.
		size = min(size, s.left+s.unowned)
	case len(c.Active) < size && s.inOtherStages == 0:
		size = max(0, size-succeededInThisRun(size, c))
	}
	spec.Min, spec.Later = size, s.later
	// Several workloads each count their ranks from 0.
	spec.Segments.Skipped, spec.Segments.Unranked = s.skipped, s.training > 1
	spec.Missing, spec.Surplus, spec.Rollout = firstOf(s.missing, size-len(c.Active)-len(s.later)), s.surplus, s.rollout
	return spec, nil
}

func (g group) supply(objects Objects, c Census, size int) (s supply, err error) {
	var gangs []Gang
	parts := map[string]*Census{}
	asInferred := func(p Pod) Pod {
		return Pod{Pod: p.Pod, Member: Member{Gang: p.inferred, Role: strings.TrimPrefix(strings.TrimPrefix(p.Role, p.inferred.Key), roleSeparator), Rank: p.Rank}}
	}
	for _, p := range c.Active {
		if p.inferred.layout == nil {
			s.unowned++
			continue
		}
		part := parts[p.inferred.Key]
		if part == nil {
			part = &Census{Binding: c.Binding, ClaimsGPUs: c.ClaimsGPUs}
			if len(parts) == 0 {
				// Most groups have one workload.
				part.Active = make([]Pod, 0, len(c.Active))
			}
			parts[p.inferred.Key], gangs = part, append(gangs, p.inferred)
		}
		part.Active = append(part.Active, asInferred(p))
	}
	for _, p := range c.Succeeded {
		if part := parts[p.inferred.Key]; part != nil {
			part.Succeeded = append(part.Succeeded, asInferred(p))
		}
	}
	for _, inferred := range gangs {
		l, err := inferred.layout(objects, *parts[inferred.Key])
		if err != nil {
			return s, err
		}
		if skipped, trains := l.roles.skipped(*parts[inferred.Key]); trains {
			s.training, s.skipped = s.training+1, skipped
		}
		present := byRole(parts[inferred.Key].Active)
		ours := l.joining(l.roles, parts[inferred.Key].Active, present, g)
		for _, r := range ours {
			s.pods, s.left = s.pods+r.pods, s.left+r.left()
		}
		others := l.joining(l.otherStages, parts[inferred.Key].Active, present, g)
		for _, r := range others {
			s.inOtherStages += r.pods
		}
		joined := slices.Concat(ours, others)
		for _, r := range slices.Concat(l.roles, l.otherStages) {
			if groupOfTemplate(r.template) == g && !slices.ContainsFunc(joined, func(j role) bool { return j.name == r.name }) {
				s.elsewhere += r.pods
			}
		}
		later, err := l.later(objects, c.Active[0].Namespace, ours, present, size-len(s.later))
		if err != nil {
			return s, err
		}
		missing, err := ours.missing(objects, parts[inferred.Key].Active, present)
		if err != nil {
			return s, err
		}
		s.missing, s.rollout = append(s.missing, missing...), cmp.Or(s.rollout, l.rollout)
		if surplus := l.roles.surplus(parts[inferred.Key].Active); s.surplus == nil {
			s.surplus = surplus
		} else {
			maps.Copy(s.surplus, surplus)
		}
		for i := range later {
			later[i].Role = rolePrefix(inferred) + later[i].Role
		}
		s.later = append(s.later, later...)
	}
	return s, nil
}

// succeededInThisRun counts the members that are done. A group outlives its jobs, so once enough
// have succeeded to make a whole run, those that ended before the active pods began do not count.
func succeededInThisRun(size int, c Census) int {
	if len(c.Succeeded) < size {
		return len(c.Succeeded)
	}
	owners := sets.New[types.UID]()
	began := c.Active[0].CreationTimestamp.Time
	for _, p := range c.Active {
		owners.Insert(ownerOf(p.Pod).uid)
		if p.CreationTimestamp.Time.Before(began) {
			began = p.CreationTimestamp.Time
		}
	}
	owners.Delete("")
	return len(slices.DeleteFunc(slices.Clone(c.Succeeded), func(p Pod) bool {
		return !owners.Has(ownerOf(p.Pod).uid) && !FinishedAt(p.Pod).After(began)
	}))
}

// FinishedAt returns when the last container of a pod that has ended did so.
func FinishedAt(pod *corev1.Pod) time.Time {
	at := pod.CreationTimestamp.Time
	for _, c := range pod.Status.ContainerStatuses {
		if end := c.State.Terminated; end != nil && end.FinishedAt.After(at) {
			at = end.FinishedAt.Time
		}
	}
	return at
}
