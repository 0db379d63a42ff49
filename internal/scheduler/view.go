package scheduler

import (
	"cmp"
	"maps"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"gangline.dev/gangline/internal/explain"
	"gangline.dev/gangline/internal/scheduler/filters"
	"gangline.dev/gangline/internal/scheduler/nodes"
	"gangline.dev/gangline/internal/scheduler/report"
	"gangline.dev/gangline/pkg/apis/v1alpha1"
	"gangline.dev/gangline/pkg/gang"
	"gangline.dev/gangline/pkg/topology"
)

// busyDelay is how long the GangQueue may be put off while pods are being bound.
const busyDelay = 10 * time.Second

// view makes the content of the GangQueue, which names no namespace, workload or pod, and says when it is due.
type view struct {
	gangs     *gangs
	publisher *report.Publisher
	metrics   *report.Metrics

	changed   bool
	notBefore time.Time
	// dueSince is when it was first put off.
	dueSince time.Time
}

// publish hands the publisher a new view if one is due, or returns when to ask again.
func (v *view) publish(now time.Time, binding bool) time.Time {
	if !v.changed {
		return time.Time{}
	}
	if now.Before(v.notBefore) {
		return v.notBefore
	}
	v.dueSince = cmp.Or(v.dueSince, now)
	if at := v.dueSince.Add(busyDelay); binding && now.Before(at) {
		return at
	}
	status := &v1alpha1.GangQueueStatus{Levels: v.gangs.levels, Waiting: v.waitingGangs(), Running: v.runningGangs(), Nodes: v.gangs.nodes.Uses(now)}
	status.WaitingGangs, status.RunningGangs, status.GPUNodes = int32(len(status.Waiting)), int32(len(status.Running)), int32(len(status.Nodes))
	for i := range status.Nodes {
		status.GPUs, status.FreeGPUs = status.GPUs+status.Nodes[i].GPUs, status.FreeGPUs+status.Nodes[i].FreeGPUs
	}
	// The larger the view, the more each write costs the API server and everyone who watches.
	items := len(status.Waiting) + len(status.Running) + len(status.Nodes)
	v.changed, v.dueSince, v.notBefore = false, time.Time{}, now.Add(min(time.Second+time.Duration(items)*4*time.Millisecond, 30*time.Second))
	v.metrics.TakeCensus(status, func(node string) report.FreeGPUs {
		return report.FreeGPUs{Wiring: v.gangs.nodes.Wiring(node), GPUs: v.gangs.cluster.Free(node)}
	})
	v.publisher.Offer(status)
	return time.Time{}
}

// summary begins the description of a gang from one of its members. A pod of another scheduler has no gang.
func (v *view) summary(g *gangState, m *gang.Member) v1alpha1.GangSummary {
	pod := filters.PodOf(m)
	owner := explain.PublicUser(v.gangs.cluster.Ledger().Account(m.Owner))
	if g == nil {
		return v1alpha1.GangSummary{UID: pod.UID, PodUID: pod.UID, Owner: owner, Priority: v.gangs.priorities.of(pod, pod)}
	}
	return v1alpha1.GangSummary{UID: g.uid(), PodUID: g.podUID(), Kind: g.object.Kind, Owner: owner, Priority: v.gangs.priorities.of(pod, pod)}
}

// uid stands for the gang where its name may not be shown. It is the workload's if the gang has the
// workload's name or has no pods, since the gang's record has that UID too.
func (g *gangState) uid() types.UID {
	if o := g.object; o.UID != "" && (len(g.pods) == 0 || g.name == o.Namespace+"/"+o.Name) {
		return o.UID
	}
	return g.podUID()
}

func (g *gangState) podUID() types.UID {
	if len(g.pods) == 0 {
		return ""
	}
	return g.oldestPod().pod.UID
}

func count(sum *v1alpha1.GangSummary, m *gang.Member) {
	sum.Pods, sum.GPUs, sum.MemoryGiB = sum.Pods+1, sum.GPUs+int32(m.Devices.GPUs()), sum.MemoryGiB+int32(m.Devices.MemoryGiB)
}

func (v *view) waitingGangs() (all []v1alpha1.WaitingGang) {
	queued := map[string]bool{}
	for _, request := range v.gangs.queue.Line() {
		g := v.gangs.byKey[request.Key]
		if len(g.waiting) == 0 {
			continue
		}
		w := v.waitingGang(g)
		w.Position, w.Priority, w.Since = int32(len(all)+1), request.Priority, metav1.NewTime(request.Since)
		all, queued[g.key] = append(all, w), true
	}
	for key, g := range v.gangs.byKey {
		if !queued[key] && !g.attempting && len(g.waiting) > 0 {
			all = append(all, v.waitingGang(g))
		}
	}
	slices.SortFunc(all[len(queued):], func(a, b v1alpha1.WaitingGang) int { return bySince(a.GangSummary, b.GangSummary) })
	return all
}

func bySince(a, b v1alpha1.GangSummary) int {
	return cmp.Or(a.Since.Compare(b.Since.Time), cmp.Compare(a.UID, b.UID))
}

func (v *view) waitingGang(g *gangState) v1alpha1.WaitingGang {
	first := g.waiting[0]
	w := v1alpha1.WaitingGang{GangSummary: v.summary(g, first.member), Cause: string(g.why.cause)}
	// A waiting pod shows the gang's reason to whoever may read it.
	w.PodUID, w.Since = first.pod.UID, first.pod.CreationTimestamp
	for _, p := range g.waiting {
		count(&w.GangSummary, p.member)
	}
	if h := g.why.hold; h != nil {
		w.Reservation = &v1alpha1.Reservation{Nodes: h.Nodes, From: timeOrNil(h.From), Start: timeOrNil(h.Start), Preempted: h.Evicted}
	}
	return w
}

func timeOrNil(t time.Time) *metav1.Time {
	if t.IsZero() {
		return nil
	}
	return &metav1.Time{Time: t}
}

func (v *view) runningGangs() (all []v1alpha1.RunningGang) {
	type holding struct {
		gang   v1alpha1.RunningGang
		whole  map[string]topology.Set
		shares map[string][]v1alpha1.GPUShare
	}
	holdings := map[string]*holding{}
	for o, gpus := range v.gangs.cluster.Occupants() {
		key := cmp.Or(o.Member.Gang, o.Member.ID)
		h := holdings[key]
		if h == nil {
			h = &holding{gang: v.runningGang(o.Member), whole: map[string]topology.Set{}, shares: map[string][]v1alpha1.GPUShare{}}
			holdings[key] = h
		}
		count(&h.gang.GangSummary, o.Member)
		if o.Member.Devices.Class == gang.SharedGPU {
			for i := range gpus.All() {
				h.shares[o.Node] = append(h.shares[o.Node], v1alpha1.GPUShare{GPU: int32(i), MemoryGiB: int32(o.Member.Devices.MemoryGiB)})
			}
			gpus = 0
		}
		h.whole[o.Node] |= gpus
	}
	for _, h := range holdings {
		for _, node := range slices.Sorted(maps.Keys(h.whole)) {
			slices.SortFunc(h.shares[node], func(a, b v1alpha1.GPUShare) int { return int(cmp.Or(a.GPU-b.GPU, a.MemoryGiB-b.MemoryGiB)) })
			h.gang.Places = append(h.gang.Places, v1alpha1.Place{Node: node, GPUs: nodes.Indexes(h.whole[node]), Shares: h.shares[node]})
		}
		all = append(all, h.gang)
	}
	slices.SortFunc(all, func(a, b v1alpha1.RunningGang) int {
		return cmp.Or(cmp.Compare(b.GPUs, a.GPUs), bySince(a.GangSummary, b.GangSummary))
	})
	return all
}

func (v *view) runningGang(m *gang.Member) v1alpha1.RunningGang {
	g := v.gangs.byKey[m.Gang]
	r := v1alpha1.RunningGang{GangSummary: v.summary(g, m)}
	if g == nil {
		// One of Gangline's own has no gang once it has outstayed its grace period.
		pod := filters.PodOf(m)
		r.Foreign, r.Since = pod.Spec.SchedulerName != v1alpha1.SchedulerName, metav1.NewTime(boundAt(pod))
		return r
	}
	terms := g.life.Terms
	r.Priority, r.Since, r.Ends = terms.Priority, metav1.NewTime(terms.Started), timeOrNil(terms.Ends)
	return r
}
