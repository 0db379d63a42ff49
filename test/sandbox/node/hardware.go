package node

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	runtimeapi "k8s.io/cri-api/pkg/apis/runtime/v1"
	"tags.cncf.io/container-device-interface/pkg/cdi"
)

const visibleDevices = "NVIDIA_VISIBLE_DEVICES"

// A DRA driver puts these annotations on each device of its CDI specs.
const (
	// ClaimedDevice is the device, as driver/device.
	ClaimedDevice = "sandbox.gangline.dev/device"
	// ClaimedGPU is the UUID of the GPU that it is or is a part of, or empty.
	ClaimedGPU = "sandbox.gangline.dev/gpu"
)

// hardware decides which GPUs a container receives, as a runtime with NVIDIA's toolkit would.
type hardware struct {
	uuids  []string
	cdiDir string
	// ignoresCDI makes it a runtime that has CDI turned off, and does not tell.
	ignoresCDI bool
}

// resolve returns the indexes of the GPUs named by CDI or by NVIDIA_VISIBLE_DEVICES, ascending, and the
// devices that come through DRA, sorted.
func (h hardware) resolve(config *runtimeapi.ContainerConfig) (gpus []int, claimed []string, err error) {
	var env []string
	for _, e := range config.Envs {
		env = append(env, fmt.Sprintf("%s=%s", e.Key, e.Value))
	}
	_, names, err := cdi.ParseAnnotations(config.Annotations)
	if err != nil {
		return nil, nil, err
	}
	for _, d := range config.CDIDevices {
		names = append(names, d.Name)
	}

	var ids []string
	if len(names) > 0 && !h.ignoresCDI {
		specs, err := cdi.NewCache(cdi.WithSpecDirs(h.cdiDir), cdi.WithAutoRefresh(false))
		if err != nil {
			return nil, nil, err
		}
		for _, name := range names {
			device := specs.GetDevice(name)
			if device == nil {
				return nil, nil, fmt.Errorf("unresolvable CDI device %s (errors in specs: %v)", name, specs.GetErrors())
			}
			if name, ok := device.Annotations[ClaimedDevice]; ok {
				claimed, ids = append(claimed, name), append(ids, device.Annotations[ClaimedGPU])
			} else {
				ids = append(ids, device.Name)
			}
			// A spec's variables win over the container's own.
			env = slices.Concat(env, device.GetSpec().ContainerEdits.Env, device.ContainerEdits.Env)
		}
	}
	for _, e := range slices.Backward(env) {
		if value, ok := strings.CutPrefix(e, visibleDevices+"="); ok {
			ids = append(ids, strings.Split(value, ",")...)
			break
		}
	}
	slices.Sort(claimed)
	gpus, err = h.indexes(ids)
	return gpus, claimed, err
}

func (h hardware) indexes(ids []string) ([]int, error) {
	gpus := []int{}
	for _, id := range ids {
		id = strings.TrimSpace(id)
		switch id {
		case "", "void", "none":
		case "all":
			for i := range h.uuids {
				gpus = append(gpus, i)
			}
		default:
			i, err := strconv.Atoi(id)
			if err != nil {
				i = slices.Index(h.uuids, id)
			}
			if i < 0 || i >= len(h.uuids) {
				return nil, fmt.Errorf("this node has no GPU %q", id)
			}
			gpus = append(gpus, i)
		}
	}
	slices.Sort(gpus)
	return slices.Compact(gpus), nil
}
