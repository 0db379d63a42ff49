package scheduler

import (
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	resourceclient "k8s.io/client-go/kubernetes/typed/resource/v1"

	"gangline.dev/gangline/internal/accounting"
	"gangline.dev/gangline/internal/claims"
	"gangline.dev/gangline/internal/scheduler/dra"
	"gangline.dev/gangline/internal/scheduler/nodes"
	"gangline.dev/gangline/internal/scheduler/report"
	"gangline.dev/gangline/pkg/gang"
	"gangline.dev/gangline/pkg/gang/cluster"
	"gangline.dev/gangline/pkg/quota"
)

const (
	// freedWithin is how long a claim's devices are expected to stay allocated after its pods have gone.
	freedWithin = 30 * time.Second
	// twiceFor is how long a pod may wait to start with a device that another pod was allocated too. If it
	// has not started by then, the node's driver has given the device to the other.
	twiceFor = 30 * time.Second
)

// allocations puts the devices of each allocated claim into the cluster once. They are part of a pod's place
// where the end of that pod, or of its gang, frees them. Otherwise the claim is an occupant by itself.
type allocations struct {
	pods    *pods
	catalog *dra.Catalog
	client  resourceclient.ResourceV1Interface
	// alone has the claims that are occupants, as they were when they were last looked at.
	alone map[types.NamespacedName]*resourcev1.ResourceClaim
	// former has the pods that the changed claims were for.
	former sets.Set[types.UID]
	// attempted has the claims that a plan is having allocated, until a pod is bound with them or they are freed.
	attempted sets.Set[types.NamespacedName]
	// freeing has the version of each claim that is being taken back.
	freeing map[types.NamespacedName]string
}

// holderOf returns the pod whose place has a claim's devices, or nil.
func (a *allocations) holderOf(claim *resourcev1.ResourceClaim) (holder *podState) {
	for _, uid := range dra.PodsOf(claim) {
		p := a.pods.byUID[uid]
		if p == nil || !p.uses(claim) || !a.counts(p) || holder != nil && (p.gang == nil || p.gang != holder.gang) {
			return nil
		}
		// Until it is bound, only one of the pods has the devices in its place, and that need not be the first.
		if holder == nil || holder.pod.Spec.NodeName == "" && p.pod.Spec.NodeName != "" {
			holder = p
		}
	}
	return holder
}

// uses reports whether a pod has a place, and has it with a claim that is reserved for it. Each attempt makes
// a new claim for a pod's plain requests, and a crash can leave an earlier one behind.
func (p *podState) uses(claim *resourcev1.ResourceClaim) bool {
	named := slices.Contains(p.claims.names, types.NamespacedName{Namespace: claim.Namespace, Name: claim.Name})
	if p.pod.Spec.NodeName == "" || named {
		return p.placed()
	}
	plain := p.pod.Status.ExtendedResourceClaimStatus
	return plain != nil && plain.ResourceClaimName == claim.Name
}

// counts reports whether a pod is an occupant: it uses Gangline or GPUs.
func (a *allocations) counts(p *podState) bool {
	if accounting.Counts(&p.pod.Spec) {
		return true
	}
	var all dra.Holding
	for name := range a.catalog.Claims.For(p.pod.UID) {
		a.hold(&all, a.catalog.Claims.Get(name.Namespace, name.Name))
	}
	return all.Thousandths+all.Plain > 0
}

func (a *allocations) hold(h *dra.Holding, claim *resourcev1.ResourceClaim) {
	a.catalog.Hold(h, claim, a.pods.gangs.nodes.Wired(claims.NodeOf(claim)))
}

func (a *allocations) heldBy(p *podState) (h dra.Holding) {
	for name := range a.catalog.Claims.For(p.pod.UID) {
		if claim := a.catalog.Claims.Get(name.Namespace, name.Name); claims.NodeOf(claim) != "" && a.holderOf(claim) == p {
			a.hold(&h, claim)
		}
	}
	return h
}

// unused reports whether a scheduler has allocated a claim, and no pod that has a node has reserved it.
func (a *allocations) unused(claim *resourcev1.ResourceClaim) bool {
	uses := func(c resourcev1.ResourceClaimConsumerReference) bool {
		p := a.pods.byUID[c.UID]
		_, gone := a.pods.lingering[p]
		return c.Resource != "pods" || p != nil && p.uses(claim) && !gone
	}
	// An allocation that was written by hand has neither mark.
	byScheduler := slices.Contains(claim.Finalizers, resourcev1.Finalizer) || claims.ForExtendedResource(claim)
	return claim.Status.Allocation != nil && byScheduler && !slices.ContainsFunc(claim.Status.ReservedFor, uses)
}

// leftOver reports whether a claim was allocated for pods of ours, in an attempt that has failed
// or that an earlier leader did not finish. Kubernetes would never free it.
func (a *allocations) leftOver(claim *resourcev1.ResourceClaim, users sets.Set[*podState]) bool {
	if !a.unused(claim) {
		return false
	}
	reserved := dra.PodsOf(claim)
	notOursToFree := func(uid types.UID) bool {
		p := a.pods.byUID[uid]
		return p == nil || p.gang == nil || p.uses(claim)
	}
	if slices.ContainsFunc(reserved, notOursToFree) {
		return false
	}
	attempted := a.attempted.Has(types.NamespacedName{Namespace: claim.Namespace, Name: claim.Name})
	return len(reserved) > 0 || (attempted || len(users) > 0) && !slices.ContainsFunc(users.UnsortedList(), (*podState).placed)
}

// settle makes a claim an occupant or not, and takes it back if it is left over.
func (a *allocations) settle(name types.NamespacedName, users sets.Set[*podState], now time.Time) {
	all, claim := a.pods.gangs, a.catalog.Claims.Get(name.Namespace, name.Name)
	leftOver := claim != nil && a.leftOver(claim, users)
	if !leftOver {
		delete(a.freeing, name)
	} else if a.freeing[name] != claim.ResourceVersion {
		a.freeing[name] = claim.ResourceVersion
		go dra.Free(all.ctx, a.client, claim)
	}
	for p := range users {
		if p.planned {
			a.attempted.Insert(name)
		} else if p.placed() {
			a.attempted.Delete(name)
		}
	}
	if claim == nil || leftOver {
		a.attempted.Delete(name)
	}
	isAlone := claim != nil && claims.NodeOf(claim) != "" && a.holderOf(claim) == nil
	if old := a.alone[name]; old != nil && (!isAlone || old.UID != claim.UID) {
		all.cluster.Remove(string(old.UID))
		delete(a.alone, name)
	}
	if isAlone {
		a.alone[name] = claim
		all.cluster.Put(a.occupant(claim, leftOver, now))
	}
	if claim != nil && claims.NodeOf(claim) != "" {
		a.lookForTwice(claims.NodeOf(claim), now)
	}
}

// occupant describes a claim that is not part of a pod's place. It is never evicted. It is charged to the
// owner of the first pod that runs with it.
func (a *allocations) occupant(claim *resourcev1.ResourceClaim, leftOver bool, now time.Time) cluster.Occupant {
	var h dra.Holding
	a.hold(&h, claim)
	node := claims.NodeOf(claim)
	pod := &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Namespace: claim.Namespace, UID: claim.UID, CreationTimestamp: claim.CreationTimestamp},
		Spec:       corev1.PodSpec{NodeName: node},
	}
	m := &gang.Member{ID: string(claim.UID), Pod: pod, Owner: quota.NamespaceUser(claim.Namespace)}
	h.Apply(m)
	o := cluster.Occupant{Place: gang.Place{Member: m, Node: node, UUIDs: h.UUIDs, Devices: h.Devices}, Uncharged: true}
	for _, uid := range dra.PodsOf(claim) {
		if p := a.pods.byUID[uid]; p != nil && p.pod.Spec.NodeName != "" && o.Uncharged {
			m.Owner, o.Uncharged = accounting.Owner(p.pod), false
		}
	}
	if leftOver {
		o.Leaving, o.Until = true, now.Add(freedWithin)
	}
	return o
}

// lookForTwice finds our pods on a node that share a device with another claim. Two schedulers can allocate
// one device at the same moment, since neither sees what the other is about to write.
func (a *allocations) lookForTwice(node string, now time.Time) {
	all := a.pods.gangs
	stuck := func(p *podState) bool {
		return p != nil && p.gang != nil && lacksDevices(p.pod) && !p.claims.twice && all.cluster.Oversold(p.id())
	}
	for name := range a.catalog.Claims.On(node) {
		if p := a.holderOf(a.catalog.Claims.Get(name.Namespace, name.Name)); stuck(p) {
			all.alarms.set(now.Add(twiceFor), func(time.Time) {
				if a.pods.byUID[p.pod.UID] == p && p.pod.Spec.NodeName != "" && stuck(p) {
					p.claims.twice = true
					all.markStale(p.gang)
				}
			})
		}
	}
}

// lacksDevices reports whether a pod's node may not have prepared its devices yet. It does so before all else.
func lacksDevices(pod *corev1.Pod) bool {
	ready := report.Condition(pod, corev1.PodReadyToStartContainers)
	return pod.Status.Phase == corev1.PodPending && (ready == nil || ready.Status != corev1.ConditionTrue)
}

// unplanned reports whether a pod's claims, once they are seen, have GPUs that its plan has not.
func (a *allocations) unplanned(one *binding) bool {
	var h dra.Holding
	for name := range a.catalog.Claims.For(one.pod.UID) {
		if one.joins[name.Name] == nil && !slices.Contains(one.state.claims.wish.Allocated, name.Name) {
			a.hold(&h, a.catalog.Claims.Get(name.Namespace, name.Name))
		}
	}
	other := func(uuid string) bool { return !slices.Contains(one.UUIDs, uuid) }
	return h.GPUs > one.Member.Devices.GPUs() || one.GPUs != 0 && slices.ContainsFunc(h.UUIDs, other)
}

// seen reports whether the watch shows the claims of a pod that has been through PreBind as reserved for it.
// It has then also shown each allocation that was written before those.
func (a *allocations) seen(one *binding) bool {
	reserved := a.catalog.Claims.For(one.pod.UID)
	want := len(sets.New(claims.NamesOf(one.pod)...))
	if one.byCount {
		want++
	}
	return len(reserved) >= want
}

// allocatedTwice returns the trouble of a pod that cannot start because another has one of its devices, or nil.
func (p *podState) allocatedTwice(now time.Time) *nodes.Trouble {
	if !p.claims.twice || !lacksDevices(p.pod) {
		return nil
	}
	return &nodes.Trouble{Node: p.pod.Spec.NodeName, Twice: true, GiveUpAt: now}
}
