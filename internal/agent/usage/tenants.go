package usage

import (
	"cmp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"gangline.dev/gangline/internal/accounting"
	"gangline.dev/gangline/internal/agent/claimed"
	"gangline.dev/gangline/internal/agent/kubelet"
	"gangline.dev/gangline/internal/explain"
	"gangline.dev/gangline/internal/request"
	"gangline.dev/gangline/pkg/apis/v1alpha1"
)

// tenant is a container that was given one GPU, or a part of it.
type tenant struct {
	pod    *corev1.Pod
	status corev1.ContainerStatus
	// mib is its part of the GPU's memory, or 0 for all.
	mib int64
	// shared is set if other pods may use the GPU too, and crowded if another container of its own does.
	shared, crowded bool
}

// tenants returns the containers on each GPU, by the GPU's index.
func (s *Sample) tenants(pods []*corev1.Pod, heldBy map[types.UID]kubelet.Held, claims map[types.UID]claimed.Holding) map[int][]tenant {
	users := map[string][]types.UID{}
	for _, pod := range pods {
		for _, c := range onGPUs(pod) {
			for _, device := range claims[pod.UID].Of(c.Name) {
				users[device.Name] = append(users[device.Name], pod.UID)
			}
		}
	}
	all := map[int][]tenant{}
	for _, pod := range pods {
		for _, c := range onGPUs(pod) {
			own, gib := map[int]tenant{}, request.ContainerMemoryGiB(&c)
			for gpu := range s.machine.Set(heldBy[kubelet.UID(pod)][c.Name]).All() {
				own[gpu] = tenant{mib: int64(gib) << 10, shared: gib > 0}
			}
			for _, device := range claims[pod.UID].Of(c.Name) {
				for gpu := range s.machine.Set([]string{device.GPU}).All() {
					// The users of one claim get equal parts of its memory, so that sums count it once.
					uids := users[device.Name]
					own[gpu] = tenant{
						mib:     own[gpu].mib + cmp.Or(device.MiB, s.machine.Machine.GPUs[gpu].MemoryMiB)/int64(len(uids)),
						shared:  device.Part || slices.ContainsFunc(uids, func(uid types.UID) bool { return uid != pod.UID }),
						crowded: len(uids) > 1,
					}
				}
			}
			for gpu, one := range own {
				one.pod, one.status = pod, statusOf(pod, c.Name)
				all[gpu] = append(all[gpu], one)
			}
		}
	}
	return all
}

// onGPUs leaves out the init containers that do not run, since later containers take over their GPUs.
func onGPUs(pod *corev1.Pod) []corev1.Container {
	return append(slices.DeleteFunc(slices.Clone(pod.Spec.InitContainers), func(c corev1.Container) bool {
		return !request.IsSidecar(&c) && statusOf(pod, c.Name).State.Running == nil
	}), pod.Spec.Containers...)
}

func statusOf(pod *corev1.Pod, container string) corev1.ContainerStatus {
	for _, status := range slices.Concat(pod.Status.InitContainerStatuses, pod.Status.ContainerStatuses) {
		if status.Name == container {
			return status
		}
	}
	return corev1.ContainerStatus{Name: container}
}

func (s *Sample) usageOf(t tenant, index int) v1alpha1.ContainerGPUUsage {
	gpu, pod := &s.gpus[index], t.pod
	u := v1alpha1.ContainerGPUUsage{
		Namespace: pod.Namespace, Pod: pod.Name, Container: t.status.Name, PodUID: pod.UID, User: explain.PublicUser(accounting.Owner(pod).Name),
		GPU: int32(index), Shared: t.shared, RequestedMiB: cmp.Or(t.mib, s.machine.Machine.GPUs[index].MemoryMiB),
	}
	_, id, _ := strings.Cut(t.status.ContainerID, "://")
	var busy int32
	for _, p := range gpu.processes {
		if p.pod == kubelet.UID(pod) && id != "" && strings.Contains(p.group, id) {
			u.UsedMiB, busy = u.UsedMiB+p.mib, busy+p.busy
		}
	}
	switch {
	// The GPU's own figure serves for one that has the GPU to itself. For any other it serves only if it
	// is 0, and no figure for each process is known.
	case gpu.busy != nil && (!t.shared && !t.crowded || !gpu.perProcess && *gpu.busy == 0):
		u.UtilizationPercent = gpu.busy
	case gpu.perProcess:
		u.UtilizationPercent = new(min(busy, 100))
	}
	return u
}

// mayHaveComputed reports whether a kernel ran since the last sample that may be a pod's: one of its own
// processes, or of one that is no tenant's, such as an MPS server. The GPU's own figure is of the last
// second at most, and misses short bursts.
func (g *gpuSample) mayHaveComputed(pod *corev1.Pod, tenants []tenant) bool {
	ofOthers := 0
	for _, p := range g.processes {
		if p.busy > 0 && p.pod != kubelet.UID(pod) && slices.ContainsFunc(tenants, func(t tenant) bool { return kubelet.UID(t.pod) == p.pod }) {
			ofOthers++
		}
	}
	return g.computing > ofOthers
}
