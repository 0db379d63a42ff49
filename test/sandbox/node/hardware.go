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

// hardware decides which GPUs a container receives, as a runtime with NVIDIA's toolkit would.
type hardware struct {
	uuids  []string
	cdiDir string
	// ignoresCDI makes it a runtime that has CDI turned off, and does not tell.
	ignoresCDI bool
}

// resolve returns the indexes of the GPUs named by CDI or by NVIDIA_VISIBLE_DEVICES, ascending.
func (h hardware) resolve(config *runtimeapi.ContainerConfig) ([]int, error) {
	var env []string
	for _, e := range config.Envs {
		env = append(env, fmt.Sprintf("%s=%s", e.Key, e.Value))
	}
	_, names, err := cdi.ParseAnnotations(config.Annotations)
	if err != nil {
		return nil, err
	}
	for _, d := range config.CDIDevices {
		names = append(names, d.Name)
	}

	var ids []string
	if len(names) > 0 && !h.ignoresCDI {
		specs, err := cdi.NewCache(cdi.WithSpecDirs(h.cdiDir), cdi.WithAutoRefresh(false))
		if err != nil {
			return nil, err
		}
		for _, name := range names {
			device := specs.GetDevice(name)
			if device == nil {
				return nil, fmt.Errorf("unresolvable CDI device %s (errors in specs: %v)", name, specs.GetErrors())
			}
			ids = append(ids, device.Name)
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
	return h.indexes(ids)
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
