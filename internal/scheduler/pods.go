package scheduler

import (
	"cmp"
	"maps"
	"time"

	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/cache"
	"k8s.io/apimachinery/pkg/util/sets"
	resourceclient "k8s.io/client-go/kubernetes/typed/resource/v1"
	kubecache "k8s.io/kubernetes/pkg/scheduler/backend/cache"

	"gangline.dev/gangline/internal/accounting"
	"gangline.dev/gangline/internal/explain"
	"gangline.dev/gangline/internal/request"
	"gangline.dev/gangline/internal/scheduler/dra"
	"gangline.dev/gangline/internal/scheduler/drain"
	"gangline.dev/gangline/internal/scheduler/nodes"
	"gangline.dev/gangline/internal/scheduler/report"
	"gangline.dev/gangline/internal/scheduler/watch"
	"gangline.dev/gangline/internal/workload"
	"gangline.dev/gangline/pkg/apis/v1alpha1"
	"gangline.dev/gangline/pkg/gang/estimate"
	"gangline.dev/gangline/pkg/gang/lifecycle"
)

const (
	// lingerFor is a backstop: kube-scheduler's cache is normally microseconds behind, and the pods of a gang end
	// within moments of each other.
	lingerFor = 5 * time.Second
	// endKnownWithin is how far the watch of finished pods may be behind that of the others.
	endKnownWithin = time.Minute
)

// pods sorts the pods into their gangs, and keeps the cluster's occupants in step with them.
type pods struct {
	gangs  *gangs
	binder *binder
	cache  kubecache.Cache
	claims *podClaims
	// protector is for the pods that were bound before this leader saw them, or are movable no more.
	protector *drain.Protector

	// byUID has the unfinished pods that use Gangline, GPUs or ResourceClaims, and succeeded Gangline's that ended well.
	byUID, succeeded map[types.UID]*podState
	// lingering has the pods that have gone, each with how long to wait for kube-scheduler's cache to agree.
	lingering map[*podState]time.Time
	// justGone has the gang's key for each bound pod that has gone, until it is known how the pod ended.
	justGone *cache.Expiring
}

func newPods(g *gangs, b *binder, catalog *dra.Catalog, client resourceclient.ResourceV1Interface) *pods {
	all := &pods{
		gangs: g, binder: b, byUID: map[types.UID]*podState{}, succeeded: map[types.UID]*podState{},
		lingering: map[*podState]time.Time{}, justGone: cache.NewExpiring(),
	}
	all.claims = &podClaims{pods: all, catalog: catalog, users: map[types.NamespacedName]sets.Set[*podState]{}, dirty: sets.New[types.NamespacedName]()}
	all.claims.allocations = &allocations{
		pods: all, catalog: catalog, client: client, former: sets.New[types.UID](), attempted: sets.New[types.NamespacedName](),
		alone: map[types.NamespacedName]*resourcev1.ResourceClaim{}, freeing: map[types.NamespacedName]string{},
	}
	g.claims = all.claims
	return all
}

func (all *pods) evicted(uid types.UID) bool {
	p := all.byUID[uid]
	return p != nil && !p.evictedAt.IsZero()
}

func (all *pods) absorb(n *watch.News, now time.Time) {
	for uid, pod := range n.Finished {
		all.gangs.records.finished(pod)
		if old := all.succeeded[uid]; old != nil {
			all.leaveGang(old)
			delete(all.succeeded, uid)
		}
		if pod != nil && pod.Status.Phase == corev1.PodSucceeded {
			all.setSucceeded(pod)
		} else if pod != nil {
			all.setFailed(pod, now)
		}
	}
	for uid, pod := range n.Pods {
		if pod != nil {
			all.set(pod, now)
		} else if p := all.byUID[uid]; p != nil {
			all.lingering[p] = now.Add(lingerFor)
		}
	}
	all.removeLingering(now)
}

func (all *pods) setSucceeded(pod *corev1.Pod) {
	p := &podState{pod: pod}
	all.succeeded[pod.UID] = p
	all.identify(p)
	p.gang.news.Succeeded = append(p.gang.news.Succeeded, lifecycle.PlaceholderID(p.id()))
}

// setFailed learns that a pod has failed, before or after it is seen to be gone.
func (all *pods) setFailed(pod *corev1.Pod, now time.Time) {
	var g *gangState
	if p := all.byUID[pod.UID]; p != nil {
		g = p.gang
	} else if key, ok := all.justGone.Get(pod.UID); ok {
		g = all.gangs.byKey[key.(string)]
		all.justGone.Delete(pod.UID)
	}
	rejected := nodes.WasRejected(pod)
	if g != nil {
		g.news.Failed, g.news.Rejected = true, g.news.Rejected || rejected
		// A deleted pod passes through Failed, which says nothing of its work.
		if pod.DeletionTimestamp == nil {
			g.recorded.failedPod = cmp.Or(g.recorded.failedPod, pod.Name)
		}
		all.gangs.markStale(g)
	}
	if !rejected {
		return
	}
	if avoidedUntil := all.gangs.nodes.Rejected(pod, now); !avoidedUntil.IsZero() {
		all.gangs.queue.Retry()
		all.gangs.alarms.set(avoidedUntil, func(time.Time) { all.gangs.queue.Retry() })
	}
}

func (all *pods) set(pod *corev1.Pod, now time.Time) {
	ours, bound := pod.Spec.SchedulerName == v1alpha1.SchedulerName, pod.Spec.NodeName != ""
	if !ours && !bound {
		return
	}
	p := all.byUID[pod.UID]
	if p == nil {
		p = &podState{created: watch.CreatedAt(pod)}
		all.byUID[pod.UID] = p
	}
	old := p.pod
	p.pod = pod
	if old == nil {
		p.priority = all.gangs.priorities.of(pod, pod)
	}
	if bound && p.planned {
		all.binder.settle(watch.Outcome{Pod: pod.UID, Node: pod.Spec.NodeName})
		p.planned = false
	}
	if all.watchEnd(p, now) {
		return
	}
	switch {
	case ours && (old == nil || !sameAsk(old, pod)):
		all.identify(p)
	case bound && (old == nil || !old.DeletionTimestamp.Equal(pod.DeletionTimestamp) || !maps.Equal(p.requests, accounting.Requests(pod))):
		p.member = all.claims.memberOf(p, p.part)
		all.occupy(p)
	default:
		// This lets go of the pod's older state.
		p.member.Pod = pod
	}
	if ours && bound && old == nil {
		all.gangs.stops.inherit(p)
	}
	if ours && bound && (old == nil || old.Annotations[v1alpha1.AnnotationMovable] != pod.Annotations[v1alpha1.AnnotationMovable]) {
		agrees := workload.Pod{Pod: pod, Member: p.part, Options: p.options}.AgreesToMove()
		all.protector.Protect(pod, agrees && mayBeDrained(promiseOn(pod)))
	}
	if pod.Status.Phase == corev1.PodRunning {
		all.gangs.nodes.Started(pod)
	}
}

// identify works out a pod's gang, and what it asks for.
func (all *pods) identify(p *podState) {
	p.reader.forget()
	p.reader = reader{all: all.gangs.readers, pod: p}
	part, err := workload.Identify(p.pod, &p.reader)
	arrives := p.gang == nil && p.pod.Spec.NodeName == "" && !request.Ended(p.pod)
	// A running pod stays in its gang when its owners go.
	if err == nil || p.gang == nil || !p.placed() {
		if p.gang != nil && p.gang.key != part.Gang.Key {
			all.unlist(p)
		}
		p.part = part
	}
	p.gang = all.gangs.ensure(p.part.Gang)
	if arrives {
		all.gangs.markGrown(p.gang)
	} else {
		all.gangs.markStale(p.gang)
	}
	if len(p.gang.pods) == 0 {
		p.gang.series = seriesOf(p)
	}
	if request.Ended(p.pod) {
		p.gang.succeeded[p.pod.UID] = p
		return
	}
	p.gang.pods[p.pod.UID] = p
	p.options, p.problem = workload.OptionsOf(p.pod, all.gangs.levels)
	if err != nil {
		p.problem = err
	}
	if m := p.member; m != nil && m.Pod == p.pod && m.Gang == p.part.Gang.Key && m.Role == p.part.Role && m.Rank == p.part.Rank {
		// Only its workload has changed, which has every pod of it identified again.
		return
	}
	p.member = all.claims.memberOf(p, p.part)
	if p.pod.Spec.NodeName != "" {
		all.occupy(p)
	}
}

// occupy records a bound pod's place.
func (all *pods) occupy(p *podState) {
	if !all.claims.allocations.counts(p) {
		all.gangs.cluster.Remove(p.id())
		return
	}
	p.gpus = p.claims.held.UUIDs
	// The agent names the GPUs of a shared claim for each of its pods, but they are in only one's place.
	if len(p.gpus) == 0 && (len(p.claims.names) == 0 || !all.gangs.nodes.ByClaim(p.pod.Spec.NodeName)) {
		p.gpus = all.gangs.nodes.GPUsOf(p.pod)
	}
	all.gangs.cluster.Put(p.occupant())
}

// removeLingering frees places no sooner than kube-scheduler's cache does. Its filters would refuse
// such a place to the first gang in the queue, which might then evict others for nothing. Likewise, the
// devices of a claim are free only when Kubernetes has taken the allocation back.
func (all *pods) removeLingering(now time.Time) {
	justBegun, ending := false, map[*gangState]bool{}
	for p, until := range all.lingering {
		if _, known := ending[p.gang]; !known {
			ending[p.gang] = all.endsPodByPod(p.gang, now)
		}
		if (ending[p.gang] || all.stillHeld(p)) && p.pod.Spec.NodeName != "" && now.Before(until) {
			justBegun = justBegun || until.Equal(now.Add(lingerFor))
			continue
		}
		delete(all.lingering, p)
		all.remove(p)
	}
	if justBegun {
		all.gangs.alarms.set(now.Add(lingerFor), all.removeLingering)
	}
}

func (all *pods) stillHeld(p *podState) bool {
	_, err := all.cache.GetPod(p.pod)
	return err == nil || len(all.claims.catalog.Claims.For(p.pod.UID)) > 0
}

// endsPodByPod reports whether a gang, which may be nil, is at its stated end and has pods that have yet to go. Its
// places then come free together. Otherwise the order in which its pods happen to end would decide who starts next.
func (all *pods) endsPodByPod(g *gangState, now time.Time) bool {
	if g == nil {
		return false
	}
	if terms, _ := all.gangs.cluster.Terms.Of(g.key); terms.Ends.Sub(now).Abs() > estimate.Tolerance {
		return false
	}
	for _, p := range g.pods {
		if _, gone := all.lingering[p]; p.placed() && (!gone || all.stillHeld(p)) {
			return true
		}
	}
	return false
}

func (all *pods) remove(p *podState) {
	all.binder.settle(watch.Outcome{Pod: p.pod.UID, Failure: "it was deleted"})
	all.gangs.cluster.Remove(p.id())
	all.lose(p)
	all.gangs.overdue.remove(p)
	all.claims.forget(p)
	delete(all.byUID, p.pod.UID)
}

// lose takes a pod out of its gang, which may keep its place.
func (all *pods) lose(p *podState) {
	all.leaveGang(p)
	uid := p.pod.UID
	// Whether it has succeeded may not be known yet.
	lost := p.evictedAt.IsZero() && all.succeeded[uid] == nil
	if p.gang != nil && p.pod.Spec.NodeName != "" && (lost || p.keepsPlace) {
		p.gang.gone = append(p.gang.gone, p)
		all.justGone.Set(uid, p.gang.key, endKnownWithin)
	}
}

func (all *pods) leaveGang(p *podState) {
	p.reader.forget()
	if p.gang != nil {
		all.unlist(p)
	}
}

func (all *pods) unlist(p *podState) {
	if request.Ended(p.pod) {
		delete(p.gang.succeeded, p.pod.UID)
	} else {
		delete(p.gang.pods, p.pod.UID)
	}
	all.gangs.markStale(p.gang)
}

// absorbNodes passes on to the pods what has happened to their nodes and GPUs.
func (all *pods) absorbNodes(changes nodes.Changes, now time.Time) {
	for _, uid := range changes.Holders {
		if p := all.byUID[uid]; p != nil && p.pod.Spec.NodeName != "" {
			all.occupy(p)
			if p.gang != nil && all.gangs.nodes.TroubleWith(p.pod, p.gpus, now) != nil {
				all.gangs.markStale(p.gang)
			}
		}
	}
	if len(changes.Faults)+len(changes.Troubled) == 0 {
		return
	}
	for o, gpus := range all.gangs.cluster.Occupants() {
		p := all.byUID[types.UID(o.Member.ID)]
		if p == nil || p.pod.Spec.NodeName == "" {
			continue
		}
		if changes.Troubled[o.Node] && p.gang != nil {
			all.gangs.markStale(p.gang)
		}
		for _, f := range changes.Faults[o.Node] {
			reason := "GPUFailed"
			if f.Usable {
				reason = "NVLinkDegraded"
			}
			if gpus.Has(int(f.Index)) {
				all.gangs.reporter.Tell(report.PodReference(p.pod), corev1.EventTypeWarning, reason, explain.GPUFault(o.Node, f.GPUFault, f.Usable))
			}
		}
	}
}

// absorbObjects works out again whatever rests on a workload that changed.
func (all *pods) absorbObjects(changed map[workload.Ref]bool) {
	pods, gangs := all.gangs.readers.affectedBy(changed)
	for p := range pods {
		all.identify(p)
	}
	for g := range gangs {
		all.gangs.markStale(g)
	}
}
