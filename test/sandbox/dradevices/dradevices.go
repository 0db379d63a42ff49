// Package dradevices describes a simulated node's devices as their DRA drivers publish them: NVIDIA's
// for GPUs and IMEX channels, and dranet for network cards. It only makes objects, and imports no
// server and no client.
package dradevices

import (
	"fmt"
	"maps"
	"slices"

	resourcev1 "k8s.io/api/resource/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"gangline.dev/gangline/pkg/topology"
)

// The drivers.
const (
	GPUDriver     = "gpu.nvidia.com"
	ChannelDriver = "compute-domain.nvidia.com"
	CardDriver    = "dra.net"
)

// Options say what a node publishes besides its whole GPUs.
type Options struct {
	// StaticMIG has the profiles of the instances on each GPU that is in MIG mode, by the GPU's index, as
	// in {0: {"3g.40gb", "2g.20gb"}}. Each takes the first place that is free. Such a GPU is not
	// published whole.
	StaticMIG map[int][]string
	// Partitionable publishes every place of every profile beside each whole GPU, as the driver's
	// feature DynamicMIG does.
	Partitionable bool
	// Cards publishes each of the machine's network cards.
	Cards bool
	// Channel publishes the IMEX channel, and the device of the daemon that serves it.
	Channel bool
	// Minors has each GPU's minor number, after which its device is named. Without it they run backwards,
	// as those of the simulated NVML do: on real machines, too, a name does not tell the index.
	Minors []int
}

// Slices returns the ResourceSlices of a node. The machine's GPUs must have UUIDs.
func Slices(node string, m *topology.Machine, o Options) ([]*resourcev1.ResourceSlice, error) {
	roots := pcieRoots(m)
	gpus := describeGPUs(m, roots, o.Minors)
	for _, i := range slices.Sorted(maps.Keys(o.StaticMIG)) {
		switch {
		case i < 0 || i >= len(gpus):
			return nil, fmt.Errorf("cannot put GPU %d in MIG mode: the machine has %d GPUs", i, len(gpus))
		case o.Partitionable:
			return nil, fmt.Errorf("GPU %d cannot have static MIG instances, since the driver partitions the GPUs itself", i)
		}
	}
	var all []*resourcev1.ResourceSlice
	if o.Partitionable {
		all = pool(node, GPUDriver, partitionable(gpus))
	} else {
		devices, err := fixed(gpus, o.StaticMIG)
		if err != nil {
			return nil, err
		}
		all = pool(node, GPUDriver, listing(devices))
	}
	if o.Cards {
		all = append(all, pool(node, CardDriver, listing(cards(m, roots[len(gpus):])))...)
	}
	if o.Channel {
		all = append(all, pool(node, ChannelDriver, listing(computeDomainDevices()))...)
	}
	return all, nil
}

// listing spreads devices over as few slices as hold them.
func listing(devices []resourcev1.Device) []resourcev1.ResourceSliceSpec {
	var specs []resourcev1.ResourceSliceSpec
	for some := range slices.Chunk(devices, resourcev1.ResourceSliceMaxDevices) {
		specs = append(specs, resourcev1.ResourceSliceSpec{Devices: some})
	}
	return specs
}

// pool makes a driver's one pool on a node out of the contents of its slices.
func pool(node, driver string, specs []resourcev1.ResourceSliceSpec) []*resourcev1.ResourceSlice {
	var all []*resourcev1.ResourceSlice
	for i, spec := range specs {
		spec.Driver, spec.NodeName = driver, &node
		spec.Pool = resourcev1.ResourcePool{Name: node, Generation: 1, ResourceSliceCount: int64(len(specs))}
		all = append(all, &resourcev1.ResourceSlice{ObjectMeta: metav1.ObjectMeta{Name: fmt.Sprintf("%05x-%s-%s", i, driver, node)}, Spec: spec})
	}
	return all
}

func computeDomainDevices() []resourcev1.Device {
	var devices []resourcev1.Device
	for _, kind := range []string{"channel", "daemon"} {
		devices = append(devices, resourcev1.Device{Name: kind + "-0", Attributes: attributes{"type": text(kind), "id": number(0)}})
	}
	return devices
}

// Find returns a driver's device of some name among the slices of one node, or nil.
func Find(all []*resourcev1.ResourceSlice, driver, name string) *resourcev1.Device {
	for _, slice := range all {
		i := slices.IndexFunc(slice.Spec.Devices, func(d resourcev1.Device) bool { return d.Name == name })
		if slice.Spec.Driver == driver && i >= 0 {
			return &slice.Spec.Devices[i]
		}
	}
	return nil
}

// Text returns a device's attribute, or "" if it has no text of that name.
func Text(device *resourcev1.Device, name resourcev1.QualifiedName) string {
	if value := device.Attributes[name].StringValue; value != nil {
		return *value
	}
	return ""
}

type attributes = map[resourcev1.QualifiedName]resourcev1.DeviceAttribute

func text(s string) resourcev1.DeviceAttribute { return resourcev1.DeviceAttribute{StringValue: &s} }

func number(n int) resourcev1.DeviceAttribute {
	return resourcev1.DeviceAttribute{IntValue: new(int64(n))}
}

func version(s string) resourcev1.DeviceAttribute {
	return resourcev1.DeviceAttribute{VersionValue: &s}
}
