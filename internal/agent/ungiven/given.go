package ungiven

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"gangline.dev/gangline/internal/agent/claimed"
	"gangline.dev/gangline/internal/agent/inventory"
	"gangline.dev/gangline/internal/agent/kubelet"
	"gangline.dev/gangline/internal/request"
	"gangline.dev/gangline/pkg/topology"
)

// contextMiB is the most that a CUDA context takes by itself.
const contextMiB = 1024

// givenTo returns the GPUs that a pod was given, whole or in part, by device plugins and through DRA. It
// returns false if the pod may have been given others, as by a plugin that names its devices in its own way.
func givenTo(pod *corev1.Pod, grants kubelet.Grants, claims claimed.Holding, machine *inventory.Snapshot) (given topology.Set, known bool) {
	if claims.Unsure {
		return 0, false
	}
	held := grants.Held[pod.UID]
	for _, c := range slices.Concat(pod.Spec.InitContainers, pod.Spec.Containers) {
		// The kubelet may have lost its record.
		if request.ContainerGPUs(&c)+request.ContainerMemoryGiB(&c) > 0 && len(held[c.Name])+len(claims.Of(c.Name)) == 0 {
			return 0, false
		}
		for resource, amount := range c.Resources.Limits {
			if grants.OtherGPUs.Has(resource) && !amount.IsZero() {
				return 0, false
			}
		}
	}
	ids := held.All()
	for _, device := range claims.Devices {
		ids = append(ids, device.GPU)
	}
	for _, id := range ids {
		gpu := machine.Set([]string{id})
		if gpu == 0 {
			return 0, false
		}
		given |= gpu
	}
	return given, true
}

// servesTheNode reports whether a pod's processes on one GPU do what a DaemonSet may do there without
// being given it: hold a context to watch the GPU, or be the MPS server of other pods. It goes by what they do,
// because any user can make a DaemonSet, or name one as a pod's owner.
func servesTheNode(pod *corev1.Pod, processes []Process, hostRoot string) bool {
	if owner := metav1.GetControllerOf(pod); owner == nil || owner.Kind != "DaemonSet" {
		return false
	}
	var mib int64
	for _, p := range processes {
		// The driver may count the clients' kernels as the server's, and their memory too if it cannot list them.
		server := p.isMPSServer(hostRoot)
		if p.Computes && !server {
			return false
		}
		if !server || p.MPSClientsListed {
			mib += p.MiB
		}
	}
	return mib <= contextMiB
}
