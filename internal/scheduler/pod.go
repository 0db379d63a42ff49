package scheduler

import (
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/types"

	"gangline.dev/gangline/internal/request"
	"gangline.dev/gangline/internal/scheduler/nodes"
	"gangline.dev/gangline/internal/scheduler/watch"
	"gangline.dev/gangline/internal/workload"
	"gangline.dev/gangline/pkg/gang"
	"gangline.dev/gangline/pkg/gang/cluster"
	"gangline.dev/gangline/pkg/gang/lifecycle"
	"gangline.dev/gangline/pkg/quota"
)

// podState is a pod, and what has been worked out from it.
type podState struct {
	pod     *corev1.Pod
	created time.Time
	// part is its part in gang, which is nil for a pod of another scheduler.
	part   workload.Member
	gang   *gangState
	reader reader
	// options are read from its annotations. Problem says why it cannot be planned, if it cannot.
	options request.Options
	problem error
	member  *gang.Member
	// requests is its member's charge without what it claims.
	requests quota.Resources
	claims   claimState
	// priority is what it has a right to. ToldOfPriority is true once it knows that this is less than it names.
	priority       int32
	toldOfPriority bool
	// promise is the terms on which it has its place.
	promise   *lifecycle.Promise
	successor successor
	// planned is true from when a plan gives it a place until the watch shows it bound.
	planned bool
	// gpus has the UUIDs of its GPUs once it is bound.
	gpus []string
	// evictedAt is when it was chosen as a victim, which the watch shows only later. GoneBy is the
	// end of the grace period that it is then given.
	evictedAt, goneBy time.Time
	// hurriedBy is the latest that its grace period ends, once that has been cut for another gang.
	hurriedBy time.Time
	// trouble is what was wrong with its hardware at its gang's last review. KeepsPlace is true if it is
	// ended for a restart of its gang, whose new pods get its place.
	trouble    *nodes.Trouble
	keepsPlace bool
	// idleWarning is what it has been told of its idle GPUs, while that holds.
	idleWarning string
	// countsUntil is when it is written off if it has not ended, once it is being deleted.
	countsUntil time.Time
	// writtenOffFrom is the controller that it had when that happened.
	writtenOff     bool
	writtenOffFrom types.UID
}

func (p *podState) id() string    { return string(p.pod.UID) }
func (p *podState) leaving() bool { return p.pod.DeletionTimestamp != nil || !p.evictedAt.IsZero() }
func (p *podState) placed() bool  { return p.pod.Spec.NodeName != "" || p.planned }

// heldBack reports whether a waiting pod cannot be planned yet, because of a scheduling gate or a claim.
func (p *podState) heldBack() bool {
	return len(p.pod.Spec.SchedulingGates) > 0 || p.claims.wish.Unready != ""
}

// partOfGang is empty for a pod that is in no gang, or no longer.
func (p *podState) partOfGang() workload.Member {
	if p.gang == nil {
		return workload.Member{}
	}
	return p.part
}

// occupant describes a bound pod to the cluster.
func (p *podState) occupant() cluster.Occupant {
	o := cluster.Occupant{
		Place:   gang.Place{Member: p.member, Node: p.pod.Spec.NodeName, UUIDs: p.gpus, Devices: p.claims.held.Devices},
		Leaving: p.leaving(), Until: p.goneBy, Uncharged: p.writtenOff, Terms: foreignTerms(p.pod, p.priority),
	}
	if p.pod.DeletionTimestamp != nil {
		o.Until = gang.Earlier(p.pod.DeletionTimestamp.Time, p.hurriedBy)
		claimsGPUs := len(p.claims.held.UUIDs) > 0 && request.PassesThroughGangline(p.pod)
		if !p.writtenOff && (claimsGPUs || request.HeldToGrace(p.pod)) {
			o.Hurriable, o.Terms = true, p.ownTerms()
		}
	}
	return o
}

// sameAsk reports whether an update left all that planning looks at as it was.
func sameAsk(a, b *corev1.Pod) bool {
	return a.Spec.NodeName == b.Spec.NodeName && watch.SameMeta(a, b) && len(a.Spec.SchedulingGates) == len(b.Spec.SchedulingGates) &&
		equality.Semantic.DeepEqual(a.Status.ResourceClaimStatuses, b.Status.ResourceClaimStatuses)
}
