// Package ungiven finds the pods whose processes use a GPU that the pod was not given. It names a pod
// only on evidence, and passes over one whose GPUs it cannot know. It knows nothing of quotas: the
// controller decides whom to evict.
package ungiven

import (
	"cmp"
	"errors"
	"log/slog"
	"maps"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"gangline.dev/gangline/internal/agent/claimed"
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

// history is what is remembered of a pod while it, or one of its processes, is on the node.
type history struct {
	// pod and claims are the last that was seen of it.
	pod    *corev1.Pod
	claims claimed.Holding
	warned bool
}

// spent is how much of its grace a namespace has used, and when it last did.
type spent struct {
	total time.Duration
	last  time.Time
}

// Judge returns the uses to report, given the node's pods, their claims and what ran on its GPUs at a time.
// A pod is reported if it was on a GPU that it was not given in this sample and the last, once its
// namespace's grace is spent.
func (d *Detector) Judge(at time.Time, machine *inventory.Snapshot, processes []Process, pods []*corev1.Pod,
	claims map[types.UID]claimed.Holding) []v1alpha1.UngivenGPUUsage {
	d.follow(at, pods, claims, processes)
	uses := d.uses(machine, processes)
	var report []v1alpha1.UngivenGPUUsage
	for uid, use := range uses {
		h := d.pods[uid]
		if !d.seen.Has(uid) || d.spend(h.pod.Namespace, at) < d.Grace {
			continue
		}
		entries := summarize(h.pod, use)
		d.warnOnce(h, entries)
		report = append(report, entries...)
	}
	d.sampled, d.seen = at, sets.KeySet(uses)
	slices.SortFunc(report, func(a, b v1alpha1.UngivenGPUUsage) int {
		return cmp.Or(cmp.Compare(a.PodUID, b.PodUID), cmp.Compare(a.GPU, b.GPU))
	})
	return report
}

// follow brings the histories up to date.
func (d *Detector) follow(at time.Time, pods []*corev1.Pod, claims map[types.UID]claimed.Holding, processes []Process) {
	if d.pods == nil {
		d.pods, d.namespaces = map[types.UID]*history{}, map[string]spent{}
	}
	listed := sets.New[types.UID]()
	for _, pod := range pods {
		// A static pod is the host's own.
		if kubelet.UID(pod) != pod.UID {
			continue
		}
		listed.Insert(pod.UID)
		h := cmp.Or(d.pods[pod.UID], &history{})
		d.pods[pod.UID], h.pod, h.claims = h, pod, claims[pod.UID]
	}
	maps.DeleteFunc(d.pods, func(uid types.UID, _ *history) bool {
		return !listed.Has(uid) && !slices.ContainsFunc(processes, func(p Process) bool { return p.Pod == uid })
	})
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

func (d *Detector) warnOnce(h *history, uses []v1alpha1.UngivenGPUUsage) {
	if h.warned {
		return
	}
	h.warned = true
	var gpus topology.Set
	for _, u := range uses {
		gpus |= topology.SetOf(int(u.GPU))
	}
	d.Cluster.Warn(h.pod, "UngivenGPUs", explain.UngivenGPUs(h.pod.Spec.NodeName, gpus))
}

// uses returns each pod's processes on the GPUs that it was certainly not given.
func (d *Detector) uses(machine *inventory.Snapshot, processes []Process) map[types.UID][]Process {
	if len(processes) == 0 {
		return nil
	}
	// The kubelet records a container's devices before it starts it, and this is read after the sample.
	grants, err := d.Grants()
	// A node that only a DRA driver has served has no such record.
	if err != nil && (!machine.Role.DRA || !errors.Is(err, kubelet.ErrNoCheckpoint)) {
		if err.Error() != d.lastErr {
			d.lastErr = err.Error()
			d.Log.Warn("Pods on GPUs that they were not given are not reported while the kubelet's checkpoint cannot be read", "error", err)
		}
		return nil
	}
	d.lastErr = ""

	type podGPU struct {
		pod types.UID
		gpu int
	}
	groups := map[podGPU][]Process{}
	for _, p := range processes {
		if key := (podGPU{p.Pod, p.GPU}); d.pods[p.Pod] != nil {
			groups[key] = append(groups[key], p)
		}
	}
	uses := map[types.UID][]Process{}
	for key, group := range groups {
		h := d.pods[key.pod]
		if given, known := givenTo(h.pod, grants, h.claims, machine); !known || given.Has(key.gpu) {
			continue
		}
		group = slices.DeleteFunc(group, func(p Process) bool { return !p.hasDriverOpen(d.HostRoot) })
		if len(group) > 0 && !servesTheNode(h.pod, group, d.HostRoot) {
			uses[key.pod] = append(uses[key.pod], group...)
		}
	}
	return uses
}

// summarize adds up a pod's processes by GPU.
func summarize(pod *corev1.Pod, processes []Process) (entries []v1alpha1.UngivenGPUUsage) {
	used := map[int]int64{}
	for _, p := range processes {
		used[p.GPU] += p.MiB
	}
	for gpu, mib := range used {
		entries = append(entries, v1alpha1.UngivenGPUUsage{Namespace: pod.Namespace, Pod: pod.Name, PodUID: pod.UID, GPU: int32(gpu), UsedMiB: mib})
	}
	return entries
}
