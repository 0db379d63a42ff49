// Package ungiven finds the pods whose processes use a GPU that the pod was not given. It names a pod
// only on evidence, and passes over one whose GPUs it cannot know. It knows nothing of quotas: the
// controller decides whom to evict.
package ungiven

import (
	"cmp"
	"context"
	"log/slog"
	"maps"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"gangline.dev/gangline/internal/agent/inventory"
	"gangline.dev/gangline/internal/agent/kubelet"
	"gangline.dev/gangline/internal/explain"
	"gangline.dev/gangline/pkg/apis/v1alpha1"
	"gangline.dev/gangline/pkg/topology"
)

// forgetAfter is how long a namespace must keep to its GPUs to have its whole grace again.
const forgetAfter = 10 * time.Minute

// Cluster is the API server.
type Cluster interface {
	ClaimedDevices(context.Context, *corev1.Pod) ([]resourcev1.DeviceRequestAllocationResult, error)
	Warn(pod *corev1.Pod, reason, message string)
}

// Detector judges a node's samples, in their order. Only one goroutine may use it.
type Detector struct {
	Cluster Cluster
	// Grants asks the kubelet what it has handed out.
	Grants   func() (kubelet.Grants, error)
	HostRoot string
	// Grace is how long a namespace's pods may use GPUs that they were not given, before they are
	// reported. It lets a short check pass, such as the GPU Operator's. It belongs to the namespace so
	// that a pod's replacements do not each get it again.
	Grace time.Duration
	Log   *slog.Logger

	// sampled is the time of the last sample, and seen the pods that were on such GPUs then.
	sampled    time.Time
	seen       sets.Set[types.UID]
	pods       map[types.UID]*history
	namespaces map[string]spent
	lastErr    string
}

// history is what is remembered of a pod while it is on the node.
type history struct {
	// claimsGPUs is nil until its ResourceClaims have been read.
	claimsGPUs *bool
	warned     bool
}

// spent is how much of its grace a namespace has used, and when it last did.
type spent struct {
	total time.Duration
	last  time.Time
}

func (d *Detector) historyOf(pod *corev1.Pod) *history {
	if d.pods[pod.UID] == nil {
		d.pods[pod.UID] = &history{}
	}
	return d.pods[pod.UID]
}

// Judge returns the uses to report, given the node's pods and what ran on its GPUs at a time. A pod
// is reported if it was on a GPU that it was not given in this sample and the last, once its
// namespace's grace is spent.
func (d *Detector) Judge(ctx context.Context, at time.Time, machine *inventory.Snapshot, processes []Process, pods []*corev1.Pod) []v1alpha1.UngivenGPUUsage {
	byUID := map[types.UID]*corev1.Pod{}
	for _, pod := range pods {
		// A static pod is the host's own.
		if kubelet.UID(pod) == pod.UID {
			byUID[pod.UID] = pod
		}
	}
	d.forget(at, byUID)
	uses := d.uses(ctx, machine, processes, byUID)

	var report []v1alpha1.UngivenGPUUsage
	for uid, use := range uses {
		if pod := byUID[uid]; d.seen.Has(uid) && d.spend(pod.Namespace, at) >= d.Grace {
			d.warnOnce(pod, use)
			report = append(report, use...)
		}
	}
	d.sampled, d.seen = at, sets.KeySet(uses)
	slices.SortFunc(report, func(a, b v1alpha1.UngivenGPUUsage) int {
		return cmp.Or(cmp.Compare(a.PodUID, b.PodUID), cmp.Compare(a.GPU, b.GPU))
	})
	return report
}

func (d *Detector) forget(at time.Time, pods map[types.UID]*corev1.Pod) {
	if d.pods == nil {
		d.pods, d.namespaces = map[types.UID]*history{}, map[string]spent{}
	}
	maps.DeleteFunc(d.pods, func(uid types.UID, _ *history) bool { return pods[uid] == nil })
	maps.DeleteFunc(d.namespaces, func(_ string, s spent) bool { return at.Sub(s.last) > forgetAfter })
}

// spend counts the time since the last sample against a namespace, once, and returns its total.
func (d *Detector) spend(namespace string, at time.Time) time.Duration {
	s := d.namespaces[namespace]
	if !s.last.Equal(at) {
		s = spent{total: s.total + at.Sub(d.sampled), last: at}
		d.namespaces[namespace] = s
	}
	return s.total
}

func (d *Detector) warnOnce(pod *corev1.Pod, uses []v1alpha1.UngivenGPUUsage) {
	h := d.historyOf(pod)
	if h.warned {
		return
	}
	h.warned = true
	var gpus topology.Set
	for _, u := range uses {
		gpus |= topology.SetOf(int(u.GPU))
	}
	d.Cluster.Warn(pod, "UngivenGPUs", explain.UngivenGPUs(pod.Spec.NodeName, gpus))
}

// uses returns each pod's use of the GPUs that it was certainly not given.
func (d *Detector) uses(ctx context.Context, machine *inventory.Snapshot, processes []Process, pods map[types.UID]*corev1.Pod) map[types.UID][]v1alpha1.UngivenGPUUsage {
	if len(processes) == 0 {
		return nil
	}
	// The kubelet records a container's devices before it starts it, and this is read after the sample.
	grants, err := d.Grants()
	if err != nil {
		if err.Error() != d.lastErr {
			d.lastErr = err.Error()
			d.Log.Warn("Pods on GPUs that they were not given are not reported while the kubelet's checkpoint cannot be read", "error", err)
		}
		return nil
	}
	d.lastErr = ""

	type podGPU struct {
		pod *corev1.Pod
		gpu int
	}
	groups := map[podGPU][]Process{}
	for _, p := range processes {
		if pod := pods[p.Pod]; pod != nil {
			groups[podGPU{pod, p.GPU}] = append(groups[podGPU{pod, p.GPU}], p)
		}
	}
	uses := map[types.UID][]v1alpha1.UngivenGPUUsage{}
	for key, group := range groups {
		if given, known := givenByKubelet(key.pod, grants, machine); !known || given.Has(key.gpu) || d.mayHaveClaimedGPUs(ctx, key.pod) {
			continue
		}
		group = slices.DeleteFunc(group, func(p Process) bool { return !p.hasDriverOpen(d.HostRoot) })
		if len(group) == 0 || servesTheNode(key.pod, group, d.HostRoot) {
			continue
		}
		use := v1alpha1.UngivenGPUUsage{Namespace: key.pod.Namespace, Pod: key.pod.Name, PodUID: key.pod.UID, GPU: int32(key.gpu)}
		for _, p := range group {
			use.UsedMiB += p.MiB
		}
		uses[key.pod.UID] = append(uses[key.pod.UID], use)
	}
	return uses
}
