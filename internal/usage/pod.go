package usage

import (
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"gangline.dev/gangline/internal/accounting"
	"gangline.dev/gangline/internal/claims"
	"gangline.dev/gangline/internal/request"
	"gangline.dev/gangline/pkg/quota"
)

// pod is the little that is kept of a pod, so that watching a whole cluster takes little memory.
// It never changes.
type pod struct {
	metav1.ObjectMeta
	// counts is false for a pod that quotas cannot apply to. All below is then unset.
	counts   bool
	owner    quota.User
	requests quota.Resources
	// claims is nil for a pod without ResourceClaims.
	claims *podClaims
	// memoryGiB is its share, and gpu the UUID of the GPU that the share is on.
	memoryGiB int
	gpu       string
	// node is empty while the pod waits.
	node  string
	ended bool
	// passedGate is set while another scheduler may give it a node at any moment.
	passedGate bool
	bound      time.Time
	// start is when the pod began to count as it does now, and end the latest time in its status. exact is set if that
	// status has the time at which a container finished.
	start, end time.Time
	exact      bool
	// countsUntil is zero unless the pod is being deleted.
	countsUntil time.Time
	stop        accounting.Stop
}

// slim is the informer's transform.
func slim(obj any) (any, error) {
	if full, ok := obj.(*corev1.Pod); ok {
		return slimmed(full), nil
	}
	return obj, nil
}

func slimmed(full *corev1.Pod) *pod {
	p := &pod{ObjectMeta: metav1.ObjectMeta{
		Namespace: full.Namespace, Name: full.Name, UID: full.UID,
		ResourceVersion: full.ResourceVersion, CreationTimestamp: full.CreationTimestamp,
	}}
	if !accounting.MayCount(&full.Spec) {
		return p
	}
	p.counts, p.owner, p.requests = true, accounting.Owner(full), accounting.Requests(full)
	if len(full.Spec.ResourceClaims) > 0 {
		p.claims = &podClaims{refs: claims.RefsOf(full), own: p.requests, countsAnyway: accounting.Counts(&full.Spec)}
	}
	p.node, p.ended = full.Spec.NodeName, request.Ended(full)
	p.passedGate = request.PassedGate(full)
	p.countsUntil, p.stop = accounting.CountsUntil(full), accounting.StopOf(full)
	p.memoryGiB = request.MemoryGiB(&full.Spec)
	if p.memoryGiB > 0 {
		p.gpu = strings.Join(request.Assigned(full), ",")
	}
	p.start = full.CreationTimestamp.Time
	for _, c := range full.Status.Conditions {
		if c.Type == corev1.PodScheduled && c.Status == corev1.ConditionTrue {
			p.start = later(p.start, c.LastTransitionTime.Time)
		}
		p.end = later(p.end, c.LastTransitionTime.Time)
	}
	p.bound = p.start
	for _, c := range full.Status.ContainerStatuses {
		if t := c.State.Terminated; t != nil && !t.FinishedAt.IsZero() {
			p.end, p.exact = later(p.end, t.FinishedAt.Time), true
		}
	}
	return p
}

// charged reports whether the pod counts against its owner's limits. GPU time needs a node.
func (p *pod) charged() bool { return p.node != "" || p.passedGate }

// exempt reports whether a pod is only followed in case its claims turn out to be for GPUs.
func (p *pod) exempt() bool { return p.claims != nil && !p.claims.countsAnyway && !p.claims.forGPUs }

// sharesClaim reports whether another pod may take a charge over from this one, at the time that it leaves the books.
func (p *pod) sharesClaim() bool {
	return p.claims != nil && slices.ContainsFunc(p.claims.refs, claims.Ref.Shared)
}

// overdue reports whether a deleted pod has had all its time to end.
func (p *pod) overdue(now time.Time) bool {
	return !p.countsUntil.IsZero() && !now.Before(p.countsUntil)
}

func later(a, b time.Time) time.Time {
	if b.After(a) {
		return b
	}
	return a
}

func earlier(a, b time.Time) time.Time {
	if b.Before(a) {
		return b
	}
	return a
}
