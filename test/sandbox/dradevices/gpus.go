package dradevices

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	resourcev1 "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"gangline.dev/gangline/pkg/topology"
)

// The attributes that Kubernetes defines for the devices of all drivers.
const (
	PCIeRoot = "resource.kubernetes.io/pcieRoot"
	PCIBusID = "resource.kubernetes.io/pciBusID"
)

// firstGPUBus is that of the simulated NVML.
const firstGPUBus = 0x18

// generation is what the driver says of a family of GPUs.
type generation struct{ word, brand, architecture, capability string }

// generations are found by a word of the model's name. The last one stands for any other model.
var generations = []generation{
	{"P100", "Tesla", "Pascal", "6.0.0"},
	{"V100", "Tesla", "Volta", "7.0.0"},
	{"A100", "Nvidia", "Ampere", "8.0.0"},
	{"L4", "Nvidia", "Ada Lovelace", "8.9.0"},
	{"B200", "Nvidia", "Blackwell", "10.0.0"},
	{"", "Nvidia", "Hopper", "9.0.0"},
}

type gpu struct {
	topology.GPU
	name, busID, root string
}

func describeGPUs(m *topology.Machine, roots []string, minors []int) []gpu {
	gpus := make([]gpu, len(m.GPUs))
	for i, g := range m.GPUs {
		minor := len(gpus) - 1 - i
		if i < len(minors) {
			minor = minors[i]
		}
		gpus[i] = gpu{GPU: g, name: fmt.Sprint("gpu-", minor), busID: fmt.Sprintf("0000:%02x:00.0", firstGPUBus+i), root: roots[i]}
	}
	return gpus
}

// attributes returns those that a GPU and its MIG instances have in common.
func (g gpu) attributes(kind string) attributes {
	family := generations[slices.IndexFunc(generations, func(f generation) bool { return strings.Contains(g.Model, f.word) })]
	return attributes{
		"type": text(kind), "productName": text(g.Model), "brand": text(family.brand), "architecture": text(family.architecture),
		"cudaComputeCapability": version(family.capability), "driverVersion": version("580.65.6"), "cudaDriverVersion": version("13.0.0"),
		PCIBusID: text(g.busID), PCIeRoot: text(g.root),
	}
}

func (g gpu) whole() resourcev1.Device {
	device := resourcev1.Device{Name: g.name, Attributes: g.attributes("gpu"), Capacity: capacities{"memory": amount(g.MemoryMiB << 20)}}
	device.Attributes["uuid"] = text(g.UUID)
	return device
}

// fixed returns each GPU whole, or else the instances that an administrator made on it.
func fixed(gpus []gpu, instances map[int][]string) ([]resourcev1.Device, error) {
	var devices []resourcev1.Device
	for i, g := range gpus {
		names, split := instances[i]
		if !split {
			devices = append(devices, g.whole())
			continue
		}
		parts, err := g.staticInstances(names)
		if err != nil {
			return nil, fmt.Errorf("GPU %d %w", i, err)
		}
		devices = append(devices, parts...)
	}
	return devices, nil
}

// GPUOf returns the UUID of the GPU that a device of GPUDriver is, or is a part of.
func GPUOf(device *resourcev1.Device) string {
	return cmp.Or(Text(device, "parentUUID"), Text(device, "uuid"))
}

type capacities = map[resourcev1.QualifiedName]resourcev1.DeviceCapacity

func amount(n int64) resourcev1.DeviceCapacity {
	return resourcev1.DeviceCapacity{Value: *resource.NewQuantity(n, resource.BinarySI)}
}
