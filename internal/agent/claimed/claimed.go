// Package claimed knows which GPUs this node's pods have through DRA. It joins their ResourceClaims
// to the slices of NVIDIA's driver, and decides nothing.
package claimed

import (
	"context"
	"log/slog"
	"maps"
	"regexp"
	"slices"
	"strings"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/dynamic-resource-allocation/resourceclaim"
	"k8s.io/utils/ptr"

	"gangline.dev/gangline/internal/gpuslices"
)

// retryAfter is how long the API server is left alone after a claim could not be read.
const retryAfter = 2 * time.Second

// gpuName matches the name of another driver, or of its device, that may stand for a GPU.
var gpuName = regexp.MustCompile(`gpu|cuda|^mig-`)

// Cluster is the API server.
type Cluster interface {
	// Allocation returns the devices of a ResourceClaim. It fails if the claim is not allocated.
	Allocation(ctx context.Context, namespace, name string) ([]resourcev1.DeviceRequestAllocationResult, error)
	// GPUSlices returns this node's slices of NVIDIA's driver.
	GPUSlices() []*resourcev1.ResourceSlice
}

// Device is a GPU, or a part of one, that a pod has.
type Device struct {
	// Name tells it from all others on the node. Pods that share a claim have the same.
	Name string
	// GPU is the UUID of the GPU.
	GPU string
	// Part is set for a MIG instance or a share, and MiB is then its memory, or 0 if that is not told.
	Part bool
	MiB  int64
	// Admin is set if the pod has admin access, which leaves the device free for others.
	Admin bool
	// Containers names those that get it.
	Containers []string
}

// Holding is what one pod has. The zero value is that of a pod without claims.
type Holding struct {
	Devices []Device
	// Unsure is set if the pod may have further GPUs, which cannot be told.
	Unsure bool
}

// Any reports whether the pod certainly keeps some GPU, or part of one, from others.
func (h Holding) Any() bool {
	return slices.ContainsFunc(h.Devices, func(d Device) bool { return !d.Admin })
}

// Whole returns the UUIDs of the GPUs that the pod keeps from others whole.
func (h Holding) Whole() (uuids []string) {
	for _, d := range h.Devices {
		if !d.Admin && !d.Part {
			uuids = append(uuids, d.GPU)
		}
	}
	return uuids
}

// Of returns the devices of one container, without those to which it has only admin access.
func (h Holding) Of(container string) []Device {
	return slices.DeleteFunc(slices.Clone(h.Devices), func(d Device) bool { return d.Admin || !slices.Contains(d.Containers, container) })
}

// Ledger reads each pod's claims once, since their devices do not change while the pod has them. Its
// methods may be called from any goroutine.
type Ledger struct {
	Cluster Cluster
	Log     *slog.Logger

	mu   sync.Mutex // guards the fields below; never held across a call to the API server
	pods map[types.UID][]allocated
	// published has every device that the driver has published. The kubelet deletes the slices while the
	// driver is away, and pods keep their devices.
	published map[string]*resourcev1.Device
	failed    map[types.UID]time.Time
}

// allocated is one device of a claim, and the containers that get it.
type allocated struct {
	resourcev1.DeviceRequestAllocationResult
	containers []string
}

// Holdings returns what each of the node's pods has, and forgets all other pods.
func (l *Ledger) Holdings(ctx context.Context, pods []*corev1.Pod) map[types.UID]Holding {
	l.mu.Lock()
	known, failed := maps.Clone(l.pods), maps.Clone(l.failed)
	l.mu.Unlock()

	// One limit for all, so that an API server that hangs holds the caller up once.
	ctx, cancel := context.WithTimeout(ctx, retryAfter)
	defer cancel()
	read, unread := map[types.UID][]allocated{}, map[types.UID]time.Time{}
	for _, pod := range pods {
		if devices, ok := known[pod.UID]; ok {
			read[pod.UID] = devices
		} else if time.Since(failed[pod.UID]) < retryAfter {
			unread[pod.UID] = failed[pod.UID]
		} else if devices, err := l.read(ctx, pod); err != nil {
			l.Log.Debug("A pod's claims cannot be read yet", "pod", pod.Namespace+"/"+pod.Name, "error", err)
			unread[pod.UID] = time.Now()
		} else if len(devices) > 0 {
			read[pod.UID] = devices
		}
	}

	l.mu.Lock()
	defer l.mu.Unlock()
	l.pods, l.failed = read, unread
	l.learnDevices()
	holdings := map[types.UID]Holding{}
	for uid, devices := range read {
		holdings[uid] = l.join(devices)
	}
	for uid := range unread {
		holdings[uid] = Holding{Unsure: true}
	}
	return holdings
}

// read returns the devices of all of a pod's claims. It fails unless it knows them all.
func (l *Ledger) read(ctx context.Context, pod *corev1.Pod) ([]allocated, error) {
	uses, err := usesOf(pod)
	if err != nil {
		return nil, err
	}
	var all []allocated
	for _, claim := range slices.Sorted(maps.Keys(uses)) {
		results, err := l.Cluster.Allocation(ctx, pod.Namespace, claim)
		if err != nil {
			return nil, err
		}
		for _, result := range results {
			device := allocated{DeviceRequestAllocationResult: result}
			// The result for one alternative of a prioritized list is named request/alternative.
			request, _, _ := strings.Cut(result.Request, "/")
			for _, u := range uses[claim] {
				if u.request == "" || u.request == request {
					device.containers = append(device.containers, u.container)
				}
			}
			all = append(all, device)
		}
	}
	return all, nil
}

// use is a container's use of one request of a claim, or of all if request is empty.
type use struct{ container, request string }

// usesOf returns the uses of each of a pod's ResourceClaims, by the claim's name.
func usesOf(pod *corev1.Pod) (map[string][]use, error) {
	uses := map[string][]use{}
	for i, podClaim := range pod.Spec.ResourceClaims {
		name, _, err := resourceclaim.Name(pod, &pod.Spec.ResourceClaims[i])
		if err != nil {
			return nil, err
		}
		// A claim without a name is one that Kubernetes found no need to make.
		if name == nil {
			continue
		}
		// The pod holds a claim even if no container uses it.
		all := uses[*name]
		for _, c := range slices.Concat(pod.Spec.InitContainers, pod.Spec.Containers) {
			for _, used := range c.Resources.Claims {
				if used.Name == podClaim.Name {
					all = append(all, use{c.Name, used.Request})
				}
			}
		}
		uses[*name] = all
	}
	if extended := pod.Status.ExtendedResourceClaimStatus; extended != nil {
		for _, m := range extended.RequestMappings {
			uses[extended.ResourceClaimName] = append(uses[extended.ResourceClaimName], use{m.ContainerName, m.RequestName})
		}
	}
	return uses, nil
}

// learnDevices needs l.mu held.
func (l *Ledger) learnDevices() {
	if l.published == nil {
		l.published = map[string]*resourcev1.Device{}
	}
	for _, slice := range l.Cluster.GPUSlices() {
		for i, device := range slice.Spec.Devices {
			l.published[slice.Spec.Pool.Name+"/"+device.Name] = &slice.Spec.Devices[i]
		}
	}
}

// join needs l.mu held.
func (l *Ledger) join(devices []allocated) (h Holding) {
	for _, a := range devices {
		if a.Driver != gpuslices.Driver {
			h.Unsure = h.Unsure || gpuName.MatchString(a.Driver) || gpuName.MatchString(a.Device)
			continue
		}
		published := l.published[a.Pool+"/"+a.Device]
		if published == nil {
			h.Unsure = true
			continue
		}
		uuid, mig := gpuslices.GPUOf(published)
		if uuid == "" {
			h.Unsure = true
			continue
		}
		d := Device{Name: a.Device, GPU: uuid, Part: mig, Admin: ptr.Deref(a.AdminAccess, false), Containers: a.containers}
		if a.ShareID != nil {
			d.Name, d.Part = d.Name+"/"+string(*a.ShareID), true
		}
		if memory, shared := a.ConsumedCapacity["memory"]; shared {
			d.MiB = memory.Value() >> 20
		} else if memory := published.Capacity["memory"].Value; mig {
			d.MiB = memory.Value() >> 20
		}
		h.Devices = append(h.Devices, d)
	}
	return h
}
