package deliver

import (
	"context"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"gangline.dev/gangline/internal/agent/kubelet"
	"gangline.dev/gangline/internal/explain"
	"gangline.dev/gangline/internal/request"
	"gangline.dev/gangline/pkg/topology"
)

// Observe corrects the annotations of the pods to which another device plugin gave other GPUs than
// were planned, and warns those that came off worse. The corrected annotation keeps a warning from
// being repeated, also by the next agent. Only one goroutine may call it.
func (d *Deliverer) Observe(ctx context.Context, pods []*corev1.Pod) {
	heldBy, s := d.Held(), d.Snapshot()
	corrected := map[types.UID]bool{}
	for _, pod := range pods {
		p := activePod{pod, heldBy[kubelet.UID(pod)]}
		got, planned := s.Set(p.held.All()), s.Set(request.Assigned(pod))
		if got == 0 || planned == 0 || got == planned || request.GPUs(&pod.Spec) == 0 || len(p.waiting()) > 0 {
			continue
		}
		// The watch shows a correction only later.
		if d.corrected[pod.UID] {
			corrected[pod.UID] = true
			continue
		}
		w := topology.NewWiring(s.Machine)
		if err := d.Cluster.Assign(ctx, pod, s.UUIDs(got), explain.Received(pod.Spec.NodeName, w, got, planned)); err != nil {
			d.Log.Warn("Could not record the GPUs that a pod received; trying again", "pod", name(pod), "error", err)
			continue
		}
		corrected[pod.UID] = true
		if worse(w.Rate(got), w.Rate(planned)) {
			d.Cluster.Warn(pod, "WorseGPUs", explain.WorseGPUs(pod.Spec.NodeName, w, got, planned))
		}
	}
	d.corrected = corrected
}

// worse follows the ranking of sets as far as it bears on the pod's own speed.
func worse(a, b topology.Quality) bool {
	switch {
	case a.Rings != b.Rings:
		return a.Rings < b.Rings
	case a.Trees != b.Trees:
		return a.Trees < b.Trees
	}
	return a.Linkage == topology.Unlinked && a.Path > b.Path
}
