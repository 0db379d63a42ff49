package doctor

import (
	"context"
	"fmt"
	"maps"
	"slices"

	resourcev1 "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"gangline.dev/gangline/internal/explain"
	"gangline.dev/gangline/internal/gpuslices"
	"gangline.dev/gangline/pkg/apis/v1alpha1"
	"gangline.dev/gangline/pkg/topology"
)

// published has the GPUs that NVIDIA's DRA driver offers on one node, by UUID. It is nil where the
// driver offers no device.
type published map[string]publishedGPU

type publishedGPU struct {
	// open is set if some device of the GPU has no taint that keeps new pods off.
	open bool
	// split is set if the driver offers MIG instances of it.
	split bool
}

func (e *exam) readPublished(ctx context.Context) (map[string]published, error) {
	var list resourcev1.ResourceSliceList
	if err := e.api.List(ctx, &list, client.MatchingFields{resourcev1.ResourceSliceSelectorDriver: gpuslices.Driver}); err != nil && !meta.IsNoMatchError(err) {
		return nil, err
	}
	return publishedByNode(list.Items), nil
}

func publishedByNode(all []resourcev1.ResourceSlice) map[string]published {
	byNode := map[string]published{}
	for _, slice := range all {
		if slice.Spec.NodeName == nil || len(slice.Spec.Devices) == 0 {
			continue
		}
		gpus := byNode[*slice.Spec.NodeName]
		if gpus == nil {
			gpus = published{}
			byNode[*slice.Spec.NodeName] = gpus
		}
		for _, device := range slice.Spec.Devices {
			if uuid, mig := gpuslices.GPUOf(&device); uuid != "" {
				closed := slices.ContainsFunc(device.Taints, func(t resourcev1.DeviceTaint) bool { return t.Effect != resourcev1.DeviceTaintEffectNone })
				gpus[uuid] = publishedGPU{open: gpus[uuid].open || !closed, split: gpus[uuid].split || mig}
			}
		}
	}
	return byNode
}

// splitByDRA reports whether a fault only says that a GPU is in MIG mode, while DRA offers its instances.
func (n gpuNode) splitByDRA(fault v1alpha1.GPUFault) bool {
	return fault.Reason == v1alpha1.ReasonMIG && n.dra[fault.UUID].split
}

// soundGPUs returns the GPUs of the GPUTopology that could take a pod, whole or as MIG instances.
func (n gpuNode) soundGPUs() []v1alpha1.GPU {
	return slices.DeleteFunc(slices.Clone(n.topology.Spec.GPUs), func(g v1alpha1.GPU) bool {
		return slices.ContainsFunc(n.topology.Status.Unavailable, func(f v1alpha1.GPUFault) bool { return f.Index == g.Index && !n.splitByDRA(f) })
	})
}

// usableByDRA counts the GPUs that the driver offers and the agent, if there is one, finds sound.
func (n gpuNode) usableByDRA() (count int) {
	var sound []v1alpha1.GPU
	if n.topology != nil {
		sound = n.soundGPUs()
	}
	for uuid, gpu := range n.dra {
		if gpu.open && (n.topology == nil || slices.ContainsFunc(sound, func(g v1alpha1.GPU) bool { return g.UUID == uuid })) {
			count++
		}
	}
	return count
}

// draFaults compares what the driver offers with what the agent sees.
func draFaults(n gpuNode) (found []Finding) {
	if n.dra == nil || n.topology == nil || n.driverFault() != nil {
		return nil
	}
	restart := "restart the DRA driver's pod on " + n.Name + ", which reads the GPUs only when it starts"
	unknown := maps.Clone(n.dra)
	for _, gpu := range n.topology.Spec.GPUs {
		delete(unknown, gpu.UUID)
	}
	if len(unknown) > 0 {
		found = append(found, warning(fmt.Sprintf("the DRA driver offers %s, which the GPUTopology does not have, so their links and health are not known",
			some("GPU", slices.Sorted(maps.Keys(unknown)))), restart))
	}
	var missing, tainted topology.Set
	for _, gpu := range n.soundGPUs() {
		if offered, ok := n.dra[gpu.UUID]; !ok {
			missing |= topology.SetOf(int(gpu.Index))
		} else if !offered.open {
			tainted |= topology.SetOf(int(gpu.Index))
		}
	}
	if missing != 0 {
		found = append(found, warning("the DRA driver does not offer the healthy "+explain.GPUs(missing), restart))
	}
	if tainted != 0 {
		found = append(found, warning("the DRA driver has tainted "+explain.GPUs(tainted), "see kubectl get resourceslices --field-selector spec.nodeName="+n.Name+" -o yaml"))
	}
	return found
}
