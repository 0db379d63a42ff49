package ungiven

import (
	"context"
	"regexp"
	"slices"

	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"gangline.dev/gangline/internal/agent/inventory"
	"gangline.dev/gangline/internal/agent/kubelet"
	"gangline.dev/gangline/internal/request"
	"gangline.dev/gangline/pkg/topology"
)

// contextMiB is the most that a CUDA context takes by itself.
const contextMiB = 1024

// gpuName matches the name of a DRA driver or device that may stand for a GPU.
var gpuName = regexp.MustCompile(`gpu|nvidia|cuda|^mig-`)

// givenByKubelet returns the GPUs that device plugins gave any of a pod's containers. It returns false
// if the pod may have been given others, as with MIG, or with a plugin that names its devices in its own way.
func givenByKubelet(pod *corev1.Pod, grants kubelet.Grants, machine *inventory.Snapshot) (given topology.Set, known bool) {
	held := grants.Held[pod.UID]
	for _, c := range slices.Concat(pod.Spec.InitContainers, pod.Spec.Containers) {
		// The kubelet may have lost its record.
		if request.ContainerGPUs(&c)+request.ContainerMemoryGiB(&c) > 0 && len(held[c.Name]) == 0 {
			return 0, false
		}
		for resource, amount := range c.Resources.Limits {
			if grants.OtherGPUs.Has(resource) && !amount.IsZero() {
				return 0, false
			}
		}
	}
	for _, id := range held.All() {
		gpu := machine.Set([]string{id})
		if gpu == 0 {
			return 0, false
		}
		given |= gpu
	}
	return given, true
}

// mayHaveClaimedGPUs reports whether DRA may have given a pod a GPU. The API server is asked until it
// has answered, since a claim's devices do not change while a pod has it.
func (d *Detector) mayHaveClaimedGPUs(ctx context.Context, h *history) bool {
	pod := h.pod
	if len(pod.Spec.ResourceClaims) == 0 && pod.Status.ExtendedResourceClaimStatus == nil {
		return false
	}
	if h.claimsGPUs == nil {
		devices, err := d.Cluster.ClaimedDevices(ctx, pod)
		if err != nil {
			d.Log.Debug("A pod's use of GPUs is not judged, since its claims cannot be read", "pod", pod.Namespace+"/"+pod.Name, "error", err)
			return true
		}
		h.claimsGPUs = new(slices.ContainsFunc(devices, func(r resourcev1.DeviceRequestAllocationResult) bool {
			return gpuName.MatchString(r.Driver) || gpuName.MatchString(r.Device)
		}))
	}
	return *h.claimsGPUs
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
