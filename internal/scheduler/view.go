package scheduler

import (
	"cmp"
	"maps"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"gangline.dev/gangline/internal/explain"
	"gangline.dev/gangline/internal/request"
	"gangline.dev/gangline/internal/scheduler/estimator"
	"gangline.dev/gangline/internal/scheduler/filters"
	"gangline.dev/gangline/internal/scheduler/nodes"
	"gangline.dev/gangline/internal/scheduler/report"
	"gangline.dev/gangline/pkg/apis/v1alpha1"
	"gangline.dev/gangline/pkg/gang"
	"gangline.dev/gangline/pkg/gang/lifecycle"
	"gangline.dev/gangline/pkg/quota"
	"gangline.dev/gangline/pkg/topology"
)

// poolBytes bounds what the GangQueue's pools take of it.
const poolBytes = 20 << 10

// view makes the content of the GangQueue, which names no namespace, workload or pod.
type view struct {
	gangs     *gangs
	filters   *filters.Profile
	publisher *report.Publisher
	metrics   *report.Metrics
	estimator *estimator.Estimator
	defrag    *defragView
	pace      viewPace
}

// publish hands the publisher a new view if one is due, and returns when to ask again.
func (v *view) publish(now time.Time, binding bool) time.Time {
	if at := v.pace.due(now, binding); now.Before(at) {
		return at
	}
	status := &v1alpha1.GangQueueStatus{Levels: v.gangs.levels, Running: v.runningGangs(), Nodes: v.gangs.nodes.Uses(now)}
	status.Waiting = v.waitingGangs(&pools{status: status, numbers: map[*gang.Pool]int32{}}, now)
	status.EstimatesAsOf, status.Defrag = v.estimator.AsOf(now), v.defrag.describe(now)
	status.Shares = describeShares(v.gangs.cluster.Ledger(), v.gangs.queue.Shares())
	status.WaitingGangs, status.RunningGangs, status.GPUNodes = int32(len(status.Waiting)), int32(len(status.Running)), int32(len(status.Nodes))
	hasKept := map[string]bool{}
	for i := range status.Running {
		g := &status.Running[i]
		if g.OnlyKept() {
			status.KeptGangs++
		}
		for _, place := range g.KeptPlaces {
			hasKept[place.Node] = true
			if g.Moving {
				takeFromFree(status.Nodes, place)
			}
		}
	}
	for i := range status.Nodes {
		n := &status.Nodes[i]
		status.GPUs += n.GPUs
		if n.Closed == "" {
			status.FreeGPUs += n.FreeGPUs
		}
		if !v.gangs.cluster.Nodes.Get(n.Name).Full() || hasKept[n.Name] {
			n.Left = v.filters.Left(n.Name)
		}
	}
	v.pace.published(now, len(status.Waiting)+len(status.Running)+len(status.Nodes))
	status.Expires = metav1.NewTime(v.pace.expires)
	v.metrics.TakeCensus(status, func(node string) report.FreeGPUs {
		return report.FreeGPUs{Wiring: v.gangs.nodes.Wiring(node), GPUs: v.gangs.cluster.Free(node)}
	})
	v.publisher.Offer(status)
	return v.pace.due(now, binding)
}

// pools adds to a view the pools of its waiting gangs.
type pools struct {
	status  *v1alpha1.GangQueueStatus
	numbers map[*gang.Pool]int32
}

// number returns a pool's number in the view, or 0 if the pool is not known or there is no room for it.
func (p *pools) number(pool *gang.Pool) int32 {
	each := len(p.status.Nodes)/6 + 20
	if pool == nil || pool.Nodes == nil || p.numbers[pool] > 0 || (len(p.numbers)+1)*each > poolBytes {
		return p.numbers[pool]
	}
	var listed v1alpha1.NodePool
	for i := range p.status.Nodes {
		if pool.Has(p.status.Nodes[i].Name) {
			listed.Add(i)
		}
	}
	p.status.Pools = append(p.status.Pools, listed)
	p.numbers[pool] = int32(len(p.status.Pools))
	return p.numbers[pool]
}

// poolOf returns the pool of a gang's waiting pods with GPUs, or nil if they have several.
func (v *view) poolOf(g *gangState) (pool *gang.Pool) {
	shape := ""
	for _, p := range g.waiting {
		if p.member.Devices == (gang.Devices{}) || p.member.Shape == shape {
			continue
		}
		other := v.filters.PoolOf(p.member)
		if shape != "" && other != pool {
			return nil
		}
		pool, shape = other, p.member.Shape
	}
	return pool
}

// summary begins the description of a gang from one of its members. A pod of another scheduler has no gang.
func (v *view) summary(g *gangState, m *gang.Member) v1alpha1.GangSummary {
	pod := filters.PodOf(m)
	owner := explain.PublicUser(v.gangs.cluster.Ledger().Account(m.Owner))
	if g == nil {
		return v1alpha1.GangSummary{UID: pod.UID, PodUID: pod.UID, Owner: owner, Priority: v.gangs.priorities.of(pod, pod)}
	}
	sum := v1alpha1.GangSummary{UID: g.uid(), PodUID: g.podUID(), Kind: g.object.Kind, Owner: owner, Priority: v.gangs.priorities.of(pod, pod)}
	if p := g.pods[pod.UID]; p != nil && p.part.Gang.Alone() {
		if controller := metav1.GetControllerOfNoCopy(pod); controller != nil {
			sum.ArrayUID = controller.UID
		}
	}
	return sum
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
	if m.Devices.Count == 0 {
		sum.MemoryGiB += int32(request.InstanceGiB(m.Charge))
	}
}

func (v *view) waitingGangs(pools *pools, now time.Time) (all []v1alpha1.WaitingGang) {
	holds := map[string]*gang.Hold{}
	for h := range v.gangs.cluster.Holds() {
		holds[h.Gang] = h
	}
	queued, line := map[string]bool{}, v.gangs.queue.Line()
	v.estimator.Update(v.gangs.ctx, line, now)
	for _, inLine := range line {
		g := v.gangs.byKey[inLine.Key]
		if len(g.waiting) == 0 {
			continue
		}
		w := v.waitingGang(g)
		describeOwner(&w, inLine.Owner(), v.gangs.cluster.Ledger(), v.gangs.queue.Shares())
		w.Pool, w.Estimate = pools.number(v.poolOf(g)), v.estimator.Of(inLine, g.why.hold, now)
		if h := holds[g.key]; h != nil && h.Quota == "" && w.Reservation != nil {
			w.Reservation.Places, w.Reservation.TakesGuests = v.placesOf(h), v.gangs.queue.TakesGuests(h)
		}
		w.Position, w.Priority, w.Since = int32(len(all)+1), inLine.Priority, metav1.NewTime(inLine.Since)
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
		w.Reservation = &v1alpha1.Reservation{Nodes: h.Nodes, From: timeOrNil(h.From), Start: timeOrNil(h.Start), Preempted: h.Evicted, Moved: h.Moved}
	}
	return w
}

func timeOrNil(t time.Time) *metav1.Time {
	if t.IsZero() {
		return nil
	}
	return &metav1.Time{Time: t}
}

// holding adds up, by node, the GPUs of a gang's members.
type holding map[string]*v1alpha1.Place

func (h holding) add(node string, d gang.Devices, gpus topology.Set) {
	if h[node] == nil {
		h[node] = &v1alpha1.Place{Node: node}
	}
	place, indexes := h[node], nodes.Indexes(gpus)
	if d.Class == gang.SharedGPU {
		for _, i := range indexes {
			place.Shares = append(place.Shares, v1alpha1.GPUShare{GPU: i, MemoryGiB: int32(d.MemoryGiB)})
		}
		return
	}
	place.Unnamed += int32(max(0, d.GPUs()-len(indexes)))
	if len(indexes) > 0 {
		place.GPUs, place.ByPod = append(place.GPUs, indexes...), append(place.ByPod, indexes)
	}
}

func (h holding) places() (all []v1alpha1.Place) {
	for _, node := range slices.Sorted(maps.Keys(h)) {
		place := *h[node]
		slices.Sort(place.GPUs)
		slices.SortFunc(place.ByPod, slices.Compare)
		slices.SortFunc(place.Shares, func(a, b v1alpha1.GPUShare) int { return int(cmp.Or(a.GPU-b.GPU, a.MemoryGiB-b.MemoryGiB)) })
		if len(place.ByPod) == 1 {
			place.ByPod = nil
		}
		all = append(all, place)
	}
	return all
}

func (v *view) placesOf(h *gang.Hold) []v1alpha1.Place {
	held := holding{}
	for _, p := range h.Places {
		held.add(p.Node, p.Member.Devices, v.gangs.cluster.Nodes.Get(p.Node).SetOf(p.UUIDs))
	}
	return held.places()
}

func (v *view) runningGangs() (all []v1alpha1.RunningGang) {
	indexes := map[string]int{}
	var holdings []holding
	kept, hosts := map[int]holding{}, sets.New[string]()
	for h := range v.gangs.cluster.Holds() {
		hosts.Insert(h.UID)
	}
	for o, gpus := range v.withNewPlaces(v.gangs.cluster.Occupants()) {
		if o.Member.Gang == "" && o.Member.Devices.Count == 0 && gpus == 0 && o.Member.Charge[quota.GPU] == 0 {
			// This is a claim on devices other than GPUs.
			continue
		}
		key := cmp.Or(o.Member.Gang, o.Member.ID)
		at, seen := indexes[key]
		if !seen {
			at, indexes[key] = len(all), len(all)
			all, holdings = append(all, v.runningGang(o.Member, hosts)), append(holdings, holding{})
		}
		count(&all[at].GangSummary, o.Member)
		holdings[at].add(o.Node, o.Member.Devices, gpus)
		if lifecycle.IsPlaceholder(o.Member) {
			if kept[at] == nil {
				kept[at] = holding{}
			}
			all[at].Kept++
			kept[at].add(o.Node, o.Member.Devices, gpus)
		}
	}
	for i := range all {
		all[i].Places = holdings[i].places()
	}
	for i, h := range kept {
		all[i].KeptPlaces = h.places()
	}
	slices.SortFunc(all, func(a, b v1alpha1.RunningGang) int {
		return cmp.Or(cmp.Compare(b.GPUs, a.GPUs), bySince(a.GangSummary, b.GangSummary))
	})
	return all
}

// runningGang begins the description of a member's gang. Hosts has the UIDs of the gangs that have holds.
func (v *view) runningGang(m *gang.Member, hosts sets.Set[string]) v1alpha1.RunningGang {
	g := v.gangs.byKey[m.Gang]
	r := v1alpha1.RunningGang{GangSummary: v.summary(g, m)}
	to := v.gangs.queue.Moves.Of(m.Gang)
	r.Moving = to != nil
	if g == nil && r.Moving {
		r.UID, r.Priority, r.Since = types.UID(to.UID), to.Priority, metav1.NewTime(v.gangs.moves.podlessSince[to.Gang])
		return r
	}
	if g == nil {
		// One of Gangline's own has no gang once it has outstayed its grace period.
		pod := filters.PodOf(m)
		r.Foreign, r.Since = pod.Spec.SchedulerName != v1alpha1.SchedulerName, metav1.NewTime(boundAt(pod))
		return r
	}
	terms := g.life.Terms
	r.Degraded, r.Guest = g.life.Phase == lifecycle.Degraded, slices.ContainsFunc(terms.Hosts, hosts.Has)
	r.Priority, r.Since, r.Ends = terms.Priority, metav1.NewTime(terms.Started), timeOrNil(terms.Ends)
	return r
}
