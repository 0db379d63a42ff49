package scheduler

import (
	"context"
	"slices"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	fwk "k8s.io/kube-scheduler/framework"

	"gangline.dev/gangline/internal/scheduler/dra"
	"gangline.dev/gangline/pkg/devices"
	"gangline.dev/gangline/pkg/gang"
)

// This file has what an attempt does about ResourceClaims.

const (
	// maxAllocating bounds the pods whose claims are being written. Without a bound, a burst of thousands
	// starves the API server's watches, on which the barriers depend.
	maxAllocating = 32
	// allocatingFor is how long a pod keeps its turn. After that it is taken to wait for a driver or a volume.
	allocatingFor = 5 * time.Second
)

// awaitTurnToAllocate waits until a pod's claims may be written, and returns the function that ends its turn.
func (one *binding) awaitTurnToAllocate(ofAll chan struct{}) (done func()) {
	if !one.byCount && len(one.pod.Spec.ResourceClaims) == 0 {
		return func() {}
	}
	one.attempt.inLine.Add(1)
	end := sync.OnceFunc(takeTurn(one.attempt.turns, ofAll))
	one.attempt.inLine.Add(-1)
	timer := time.AfterFunc(allocatingFor, end)
	return func() {
		timer.Stop()
		end()
	}
}

func pinOf(a gang.Assignment) dra.Pin {
	pin := dra.Pin{Node: a.Node, Devices: a.Devices, ByCount: a.GPUs == 0 && a.Member.Devices.GPUs() > a.Member.Devices.Claim.Count(devices.Whole)}
	if a.Member.Devices.Class == gang.WholeGPU {
		pin.UUIDs = a.UUIDs
	}
	return pin
}

// linkSharers has each pod that leaves a claim to another member wait for that one.
func (a *attempt) linkSharers() {
	first := map[string]*binding{}
	for _, one := range a.bindings {
		for _, name := range one.state.claims.wish.Shared {
			if !slices.Contains(one.state.claims.follows, name) {
				first[name] = one
			}
		}
	}
	for _, one := range a.bindings {
		for _, name := range one.state.claims.follows {
			leader := first[name]
			if leader == nil {
				continue
			}
			if one.joins == nil {
				one.joins = map[string]*binding{}
			}
			if leader.allocated == nil {
				leader.allocated = make(chan struct{})
			}
			one.joins[name], a.prepares = leader, true
		}
	}
}

// withoutJoined returns the pod without the claims that it joins. Kubernetes' plugin would refuse those while
// their allocation is in flight.
func (one *binding) withoutJoined(pod *corev1.Pod) *corev1.Pod {
	if len(one.joins) == 0 {
		return pod
	}
	rest := *pod
	rest.Spec.ResourceClaims = slices.DeleteFunc(slices.Clone(pod.Spec.ResourceClaims), func(c corev1.PodResourceClaim) bool {
		return c.ResourceClaimName != nil && one.joins[*c.ResourceClaimName] != nil
	})
	return &rest
}

// join follows a pod's PreBind plugins, on its binding goroutine. It reserves the claims that others have allocated.
func (one *binding) join(ctx context.Context, handle fwk.Handle) error {
	if one.allocated != nil {
		close(one.allocated)
	}
	for name, leader := range one.joins {
		select {
		case <-leader.allocated:
		case <-ctx.Done():
			return context.Cause(ctx)
		}
		node, err := handle.SharedInformerFactory().Core().V1().Nodes().Lister().Get(one.Node)
		if err == nil {
			err = dra.Join(ctx, handle.ClientSet().ResourceV1(), name, one.pod, node)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// lacksChannel reports whether the plan puts pods with GPUs on several nodes of a clique, and none claims an IMEX channel.
func (a *attempt) lacksChannel() bool {
	hasGPUs := func(one *binding) bool { return one.Member.Devices.GPUs() > 0 }
	hasChannel := func(one *binding) bool { return one.state.claims.wish.Channel }
	return a.result.Plan.Extent.UsesClique() && slices.ContainsFunc(a.bindings, hasGPUs) && !slices.ContainsFunc(a.bindings, hasChannel)
}
