package discover

import (
	"slices"

	"github.com/NVIDIA/go-nvml/pkg/nvml"

	"gangline.dev/gangline/pkg/topology"
)

// readLinks counts the NVLinks that work now. An inactive one may simply be an unwired port.
func (s *Scanner) readLinks(scan *Scan) {
	gpus, hidden, direct := scan.GPUs, make([]int, len(scan.GPUs)), false
	for i := range gpus {
		g := &gpus[i]
		g.Links = make([]int, len(gpus))
		if g.Err != nil {
			continue
		}
		for link := range nvml.NVLINK_MAX_LINKS {
			if state, ret := g.handle.GetNvLinkState(link); ret != nvml.SUCCESS || state != nvml.FEATURE_ENABLED {
				continue
			}
			switch end := s.follow(g, link, gpus); end {
			case toSwitch:
				g.SwitchLinks++
			case toHidden:
				hidden[i]++
			case toOther:
			default:
				g.Links[end]++
				direct = true
			}
		}
	}
	for i := range gpus {
		g := &gpus[i]
		// A virtual machine may hide its switches, and NCCL assumes one behind each hidden end. But boards
		// with switches have no direct links, so beside those a hidden end is a GPU of another guest.
		if !direct {
			g.SwitchLinks += hidden[i]
		}
		if scan.LinkGBps == 0 && (g.SwitchLinks > 0 || slices.Max(g.Links) > 0) {
			scan.LinkGBps = s.linkGBps(g)
		}
		// The two ends are read at different moments, and a link works only if both do.
		for j := range i {
			n := min(g.Links[j], gpus[j].Links[i])
			g.Links[j], gpus[j].Links[i] = n, n
		}
	}
}

// The far ends of a link that are not GPUs of this machine.
const (
	toSwitch = -1 - iota
	// toHidden is an end of which the machine shows nothing, and toOther is any other, such as a CPU.
	toHidden
	toOther
)

// follow returns the position of the GPU at which a link ends, or one of the ends above.
func (s *Scanner) follow(g *GPU, link int, gpus []GPU) int {
	// The type comes first, because a switch need not have a PCI address.
	kind := nvml.NVLINK_DEVICE_TYPE_UNKNOWN
	if s.has("nvmlDeviceGetNvLinkRemoteDeviceType") {
		if told, ret := g.handle.GetNvLinkRemoteDeviceType(link); ret == nvml.SUCCESS {
			kind = told
		}
	}
	if kind == nvml.NVLINK_DEVICE_TYPE_SWITCH {
		return toSwitch
	}
	remote, ret := g.handle.GetNvLinkRemotePciInfo(link)
	id := busID(remote)
	switch peer := slices.IndexFunc(gpus, func(other GPU) bool { return other.busID == id }); {
	case ret != nvml.SUCCESS:
		return toOther
	case peer >= 0 && id != g.busID:
		return peer
	case s.sysfs.isSwitch(id):
		return toSwitch
	case kind == nvml.NVLINK_DEVICE_TYPE_UNKNOWN && peer < 0 && !s.sysfs.has(id):
		return toHidden
	}
	return toOther
}

// linkGBps goes by the GPU's generation, because drivers differ in how they number NVLink's versions.
func (s *Scanner) linkGBps(g *GPU) int {
	if s.has("nvmlDeviceGetCudaComputeCapability") {
		if major, minor, ret := g.handle.GetCudaComputeCapability(); ret == nvml.SUCCESS {
			return topology.LinkGBps(major, minor)
		}
	}
	return topology.DefaultLinkGBps
}

var paths = map[nvml.GpuTopologyLevel]topology.Path{
	nvml.TOPOLOGY_INTERNAL: topology.PathPIX, nvml.TOPOLOGY_SINGLE: topology.PathPIX, nvml.TOPOLOGY_MULTIPLE: topology.PathPXB,
	nvml.TOPOLOGY_HOSTBRIDGE: topology.PathPHB, nvml.TOPOLOGY_NODE: topology.PathNode,
}

// readPaths takes a route that NVML does not tell for the longest.
func readPaths(gpus []GPU) {
	for i := range gpus {
		gpus[i].Paths = make([]topology.Path, len(gpus))
		for j := range i {
			path := topology.PathSys
			if gpus[i].Err == nil && gpus[j].Err == nil {
				level, ret := gpus[i].handle.GetTopologyCommonAncestor(gpus[j].handle)
				if known, ok := paths[level]; ok && ret == nvml.SUCCESS {
					path = known
				}
			}
			gpus[i].Paths[j], gpus[j].Paths[i] = path, path
		}
	}
}
