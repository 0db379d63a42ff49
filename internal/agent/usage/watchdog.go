package usage

import (
	"context"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"gangline.dev/gangline/internal/agent/kubelet"
	"gangline.dev/gangline/internal/explain"
	"gangline.dev/gangline/internal/request"
	"gangline.dev/gangline/pkg/apis/v1alpha1"
)

// contextMiB is allowed on top of a share that has a hard limit, for each of up to mostContexts
// processes. That limit may count less of a CUDA context than NVML does, and a pod that keeps to it
// must not be evicted.
const contextMiB, mostContexts = 1024, 8

// excess is a pod's time over its share.
type excess struct {
	since   time.Time
	evicted bool
}

// guard evicts the pods that have been over their share in every sample of the grace period. A pod is
// judged by its own processes alone, however full its GPU is.
func (t *Tracker) guard(ctx context.Context, s *Sample, pods []*corev1.Pod) {
	used, contexts := map[types.UID]int64{}, map[types.UID]int64{}
	for _, gpu := range s.gpus {
		for _, p := range gpu.processes {
			used[p.pod] += p.mib
			contexts[p.pod]++
		}
	}
	var slack int64
	if sharing := s.machine.Sharing; sharing != nil && sharing.Enforcement != v1alpha1.EnforcementWatchdog {
		slack = contextMiB
	}
	over := map[types.UID]excess{}
	for _, pod := range pods {
		gib, mib := request.MemoryGiB(&pod.Spec), used[kubelet.UID(pod)]
		if gib == 0 || mib <= int64(gib)<<10+slack*min(contexts[kubelet.UID(pod)], mostContexts) {
			continue
		}
		e, ok := t.over[pod.UID]
		if !ok {
			e.since = s.at
		}
		if !e.evicted && s.at.Sub(e.since) >= t.Grace {
			e.evicted = t.evict(ctx, pod, explain.OverShare(mib, gib, t.Grace))
		}
		over[pod.UID] = e
	}
	t.over = over
}

func (t *Tracker) evict(ctx context.Context, pod *corev1.Pod, why string) bool {
	if err := t.Cluster.Evict(ctx, pod); err != nil {
		t.Log.Warn("Could not evict a pod that is over its share; trying again", "pod", pod.Namespace+"/"+pod.Name, "error", err)
		return false
	}
	// A pod that was already being deleted has only had its grace period cut, which is no eviction.
	if pod.DeletionTimestamp != nil {
		return true
	}
	t.Cluster.Warn(pod, "ShareExceeded", why)
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.evictions == nil {
		t.evictions = map[string]int{}
	}
	t.evictions[pod.Namespace]++
	return true
}
