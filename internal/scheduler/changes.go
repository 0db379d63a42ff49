package scheduler

import (
	"time"

	corev1 "k8s.io/api/core/v1"

	"gangline.dev/gangline/internal/explain"
	"gangline.dev/gangline/internal/workload"
	"gangline.dev/gangline/pkg/gang/lifecycle"
)

const (
	// deletedWithin is how long a workload that was scaled down is trusted to delete its surplus. Some
	// never do, such as a RayCluster that leaves the choice to its autoscaler.
	deletedWithin = 30 * time.Second
	// replacedWithin is how long a StatefulSet has to replace its outdated waiting pods by itself.
	replacedWithin = 2 * time.Second
)

// changes follows what a gang's workload is doing to its pods: making, replacing or deleting them.
type changes struct {
	// spec is as of the last review. It is empty if the gang had no active pod.
	spec workload.Spec
	// surplus has the pods that the cluster takes to be leaving until surplusUntil. Counted is how
	// many the workload had too many at the last review.
	surplus      []*podState
	counted      int
	surplusUntil time.Time
	// replaceAt is when Gangline deletes the outdated pods, or zero if there are none.
	replaceAt time.Time
	// refused says which ResourceQuota refuses the missing pods, and gaveWay why the gang was suspended for that.
	refused, gaveWay string
}

// follow comes after each review of a gang.
func (c *changes) follow(all *gangs, g *gangState, o *lifecycle.Observation, now time.Time) {
	if o.Attempting || o.Loading {
		return
	}
	c.expectDeletions(all, g, now)
	c.replaceOutdated(all, g, now)
	all.resourceQuotas.note(all, g, now)
}

// expectDeletions has the surplus of a workload count as leaving anyway. If those pods were evicted
// as extras, the workload might delete others, and lose twice as many.
func (c *changes) expectDeletions(all *gangs, g *gangState, now time.Time) {
	if len(c.spec.Surplus) > c.counted {
		c.surplusUntil = now.Add(deletedWithin)
		all.reviewAt(g, c.surplusUntil)
	}
	c.counted = len(c.spec.Surplus)
	expected := now.Before(c.surplusUntil)
	for _, p := range c.surplus {
		if g.pods[p.pod.UID] == p && (!expected || !c.spec.Surplus.Has(p.pod.UID)) {
			all.cluster.Put(p.occupant())
		}
	}
	c.surplus = nil
	for uid := range c.spec.Surplus {
		if p := g.pods[uid]; expected && !p.leaving() {
			leaving := p.occupant()
			leaving.Leaving, leaving.Until = true, c.surplusUntil
			all.cluster.Put(leaving)
			c.surplus = append(c.surplus, p)
		}
	}
}

// replaceOutdated deletes the waiting pods that a StatefulSet means to replace, and cannot get to.
func (c *changes) replaceOutdated(all *gangs, g *gangState, now time.Time) {
	r := c.spec.Rollout
	switch {
	case r == nil || !r.Replaceable:
		c.replaceAt = time.Time{}
		return
	case now.Before(c.replaceAt):
		return
	case !c.replaceAt.IsZero():
		var outdated []*corev1.Pod
		for _, uid := range r.Outdated {
			outdated = append(outdated, g.pods[uid].pod)
		}
		all.reporter.Tell(g.object, corev1.EventTypeNormal, "Replacing", explain.Replacing(g.name, len(outdated)))
		go all.reporter.DeleteWaiting(all.ctx, outdated, replacedWithin)
	}
	c.replaceAt = now.Add(replacedWithin)
	all.reviewAt(g, c.replaceAt)
}

// withCause adds to the reason why a gang waits what a ResourceQuota or a rollout has to do with it.
func (c *changes) withCause(message string) string {
	switch r := c.spec.Rollout; {
	case c.refused != "":
		return explain.WithResourceQuota(message, c.refused)
	case r == nil || r.Replaceable:
		return message
	case len(r.Outdated) > 0:
		return explain.WithOutdated(message, r.Name, len(r.Outdated))
	default:
		return explain.WithRollout(message, r.Name, r.Allowed, r.Wanted, r.Old)
	}
}

// reviewAt has a gang reviewed at a later time.
func (all *gangs) reviewAt(g *gangState, at time.Time) {
	key := g.key
	all.alarms.set(at, func(time.Time) {
		if g := all.byKey[key]; g != nil {
			all.markStale(g)
		}
	})
}
