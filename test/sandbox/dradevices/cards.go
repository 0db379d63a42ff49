package dradevices

import (
	"fmt"

	resourcev1 "k8s.io/api/resource/v1"

	"gangline.dev/gangline/pkg/topology"
)

// RDMADevice is the attribute with a card's name in the GPUTopology, such as mlx5_0.
const RDMADevice = CardDriver + "/rdmaDevice"

// pcieRoots names the root complex of each GPU and then of each card. Two devices have the same one if
// the route between them crosses no more than one host bridge.
func pcieRoots(m *topology.Machine) []string {
	roots := make([]string, len(m.GPUs)+len(m.NICs))
	for i := range roots {
		roots[i] = fmt.Sprintf("pci%04x:%02x", i/256, i%256)
	}
	join := func(a, b int, route topology.Path) {
		from, to := max(roots[a], roots[b]), min(roots[a], roots[b])
		for k := range roots {
			if route <= topology.PathPHB && roots[k] == from {
				roots[k] = to
			}
		}
	}
	for i, g := range m.GPUs {
		for j, route := range g.Paths {
			join(i, j, route)
		}
		for j, route := range g.NICPaths {
			join(i, len(m.GPUs)+j, route)
		}
	}
	return roots
}

func cards(m *topology.Machine, roots []string) []resourcev1.Device {
	var devices []resourcev1.Device
	for j, name := range m.NICs {
		device := resourcev1.Device{Name: fmt.Sprintf("pci-0001-%02x-00-0", j), Attributes: attributes{
			PCIeRoot: text(roots[j]), RDMADevice: text(name), CardDriver + "/rdma": {BoolValue: new(true)},
			CardDriver + "/pciAddress": text(fmt.Sprintf("0001:%02x:00.0", j)), CardDriver + "/pciVendor": text("Mellanox Technologies"),
			CardDriver + "/ifName": text(fmt.Sprint("ib", j)),
		}}
		for _, g := range m.GPUs {
			if g.NICPaths[j] < topology.PathSys && g.NUMA != topology.UnknownNUMA {
				device.Attributes[CardDriver+"/numaNode"] = number(g.NUMA)
			}
		}
		devices = append(devices, device)
	}
	return devices
}
