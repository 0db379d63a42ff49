package scheduler

import (
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/klog/v2"

	"gangline.dev/gangline/internal/explain"
	"gangline.dev/gangline/internal/scheduler/report"
	"gangline.dev/gangline/internal/scheduler/watch"
	"gangline.dev/gangline/pkg/apis/v1alpha1"
	"gangline.dev/gangline/pkg/gang"
	"gangline.dev/gangline/pkg/gang/lifecycle"
	"gangline.dev/gangline/pkg/quota"
)

const (
	// usageHoldsFor is how long a GPUUsage is believed. A live agent renews it within five minutes.
	usageHoldsFor = 6 * time.Minute
	// mostAhead is how far an agent's clock may be ahead of the scheduler's.
	mostAhead = time.Minute
	// warnAgainAfter keeps a warning in sight, since Kubernetes drops an event after an hour.
	warnAgainAfter = 45 * time.Minute
)

// idlePods warns the pods whose GPUs have been idle for too long, and then lets the queue evict them. It
// stores nothing, so a new leader warns them again and gives them the whole notice.
type idlePods struct {
	gangs *gangs
	pods  map[types.UID]*podState
	// follow starts the watch of GPUUsages. It is nil once it has.
	follow func() error
	byNode map[string]*idleNode
}

// idleNode is what a node last reported, and its idle pods that have a limit.
type idleNode struct {
	usage v1alpha1.GPUUsageStatus
	pods  map[*podState]idlePod
	// wakeAt is when it is judged again.
	wakeAt time.Time
}

type idlePod struct {
	idleness lifecycle.Idleness
	// told is when it was last warned.
	told time.Time
}

// absorb comes after the news of pods and quotas has been taken in.
func (all *idlePods) absorb(n *watch.News, limitsChanged bool, now time.Time) {
	for _, q := range n.Quotas {
		if all.follow != nil && q != nil && q.Spec.ReclaimIdleAfter != "" {
			if err := all.follow(); err != nil {
				klog.FromContext(all.gangs.ctx).Error(err, "GPUUsages cannot be watched, so no idle GPUs are reclaimed")
			}
			all.follow = nil
		}
	}
	for name, u := range n.GPUUsages {
		node := all.byNode[name]
		if node == nil {
			node = &idleNode{}
			all.byNode[name] = node
		}
		if u == nil {
			node.usage = v1alpha1.GPUUsageStatus{}
			delete(all.byNode, name)
		} else {
			node.usage = u.Status
		}
		all.judge(name, node, now)
	}
	if limitsChanged {
		for name, node := range all.byNode {
			all.judge(name, node, now)
		}
	}
}

// judge brings the pods of a node up to date, and sets an alarm for when that changes by itself.
func (all *idlePods) judge(name string, node *idleNode, now time.Time) {
	before, timer := node.pods, gang.Timer{Now: now}
	node.pods = map[*podState]idlePod{}
	measured := node.usage.MeasuredAt.Time
	staleAt := measured.Add(usageHoldsFor)
	known := now.Before(staleAt) && measured.Before(now.Add(mostAhead))
	for _, use := range node.usage.Containers {
		p := all.pods[use.PodUID]
		if _, judged := node.pods[p]; judged || !known || p == nil || p.pod.Spec.NodeName != name || !mayBeReclaimed(p) {
			continue
		}
		limit, since := all.gangs.limits.of(p).ReclaimIdleAfter, idleSince(node.usage.Containers, use.PodUID, p.member.Devices)
		if limit.Length == 0 || since.IsZero() {
			continue
		}
		node.pods[p] = all.step(p, before[p], since, limit, now)
		timer.Set(node.pods[p].idleness.Next)
		timer.Set(staleAt)
	}
	for p := range before {
		if _, idle := node.pods[p]; !idle {
			all.set(p, "", false)
		}
	}
	if at := timer.Wake; !at.IsZero() && (!now.Before(node.wakeAt) || at.Before(node.wakeAt)) {
		node.wakeAt = at
		all.gangs.alarms.set(at, func(now time.Time) { all.judge(name, node, now) })
	}
}

// mayBeReclaimed is false for another scheduler's pod that has a controller. That scheduler knows of no
// holds, and could put the replacement on the same GPUs.
func mayBeReclaimed(p *podState) bool {
	ours := p.pod.Spec.SchedulerName == v1alpha1.SchedulerName
	return !p.leaving() && !quota.IsSystemPriority(p.priority) && (ours || controllerOf(p) == "" && foreignTerms(p.pod, p.priority) != nil)
}

// idleSince returns when the last of a pod's GPUs fell idle. It is zero if one is at work, or has no reading.
func idleSince(all []v1alpha1.ContainerGPUUsage, pod types.UID, has gang.Devices) (since time.Time) {
	gpus := map[int32]bool{}
	for _, use := range all {
		if use.PodUID == pod {
			gpus[use.GPU] = true
		}
	}
	if has.Count == 0 || len(gpus) < has.Count {
		return time.Time{}
	}
	for _, use := range all {
		// Other pods on a whole GPU share its claim, and would lose it too.
		if use.PodUID != pod && (has.Class != gang.WholeGPU || !gpus[use.GPU]) {
			continue
		}
		if use.IdleSince == nil {
			return time.Time{}
		}
		if use.IdleSince.After(since) {
			since = use.IdleSince.Time
		}
	}
	return since
}

// step warns an idle pod if that is due, and returns its next state.
func (all *idlePods) step(p *podState, was idlePod, since time.Time, limit quota.TimeLimit, now time.Time) idlePod {
	is := idlePod{was.idleness.After(since, limit, now), was.told}
	if is.idleness.Warned.IsZero() {
		all.set(p, "", false)
		return is
	}
	g := p.gang
	withOthers := g != nil && len(g.pods) > 1 && !slices.Contains(g.life.Terms.Extras, p.id())
	text := explain.IdleGPUs(p.pod.Name, limit, since, is.idleness.Next, withOthers)
	if is.told.Before(is.idleness.Warned) || now.Sub(is.told) >= warnAgainAfter {
		is.told = now
		all.gangs.reporter.Tell(report.PodReference(p.pod), corev1.EventTypeWarning, explain.ReasonIdleGPUs, text)
		if g != nil {
			all.gangs.reporter.Announce(g.message(text, []*podState{p}), corev1.EventTypeWarning, explain.ReasonIdleGPUs)
		}
	}
	all.set(p, text, is.idleness.Reclaimable(now))
	return is
}

// set passes a pod's warning on to its record, and tells the queue whether it may be evicted.
func (all *idlePods) set(p *podState, warning string, reclaimable bool) {
	if warning != p.idleWarning && p.gang != nil && p.gang.pods[p.pod.UID] == p {
		all.gangs.markStale(p.gang)
	}
	p.idleWarning = warning
	terms := &all.gangs.cluster.Terms
	if reclaimable && !terms.Idle(p.id()) {
		all.gangs.queue.Retry()
	}
	terms.SetIdle(p.id(), reclaimable)
}
