package simgpu

import (
	"fmt"
	"io/fs"
	"net/url"
	"path"
	"strings"
	"testing/fstest"

	"gangline.dev/gangline/pkg/topology"
)

const (
	driverVersion = "580.65.06"
	firstGPUBus   = 0x18
	switchBus     = 0x05
	// remoteNUMA is the NUMA node of a network card that is near no GPU.
	remoteNUMA = 1023
)

// hostFiles is a machine's root file system, before it is written.
type hostFiles fstest.MapFS

// layOutHost returns the driver's files and the part of sysfs that describes PCI devices.
func layOutHost(m *topology.Machine, s *state) hostFiles {
	h := hostFiles{}
	if len(m.GPUs) == 0 {
		return h
	}
	libraries := "usr/lib64/"
	if s.Options.OperatorDriver {
		libraries = "run/nvidia/driver/" + libraries
	}
	h.addFile(libraries+"libcuda.so."+driverVersion, "")
	h.addFile(libraries+"libnvidia-ml.so."+driverVersion, "")
	h.addFile("usr/bin/nvidia-cdi-hook", "")
	// Only root could make real device files.
	h.addFile("dev/nvidiactl", "")
	h.addFile("dev/nvidia-uvm", "")
	if s.Options.MemoryLimits {
		h.addFile(cgroupRoot+"/cgroup.controllers", "cpu memory\n")
	}
	if !s.Options.HiddenSwitches {
		h.addDevice("pci0000:00", busID(switchBus), "0x10de", "0x068000", 0)
	}
	bridges := pciTree(m)
	for i, g := range m.GPUs {
		h.addFile(fmt.Sprint("dev/nvidia", i), "")
		h.addDevice(bridges[i], busID(s.GPUs[i].Bus), "0x10de", "0x030200", g.NUMA)
	}
	for j, name := range m.NICs {
		numa := remoteNUMA
		for _, g := range m.GPUs {
			if g.NICPaths[j] < topology.PathSys {
				numa = g.NUMA
			}
		}
		dir := h.addDevice(bridges[len(m.GPUs)+j], fmt.Sprintf("0001:%02x:00.0", j), "0x15b3", "0x020700", numa)
		h.addLink(path.Join("sys/class/infiniband", url.PathEscape(name), "device"), dir)
	}
	return h
}

func busID(bus int) string { return fmt.Sprintf("0000:%02x:00.0", bus) }

// pciTree returns the bridges above each GPU and then each network card, such that the routes
// between GPUs and cards are those of m: host bridge, root port, and two levels of switch.
func pciTree(m *topology.Machine) []string {
	host, outer, inner := groups(m, topology.PathPHB), groups(m, topology.PathPXB), groups(m, topology.PathPIX)
	paths := make([]string, len(host))
	for i := range paths {
		paths[i] = fmt.Sprintf("pci1%03x:00", host[i])
		for level, id := range []int{outer[i], outer[i], inner[i], inner[i], i} {
			paths[i] += fmt.Sprintf("/1%03x:%02x:00.0", id, level+1)
		}
	}
	return paths
}

// groups labels the GPUs and then the cards, giving one label to those joined by routes within limit.
func groups(m *topology.Machine, limit topology.Path) []int {
	labels := make([]int, len(m.GPUs)+len(m.NICs))
	for i := range labels {
		labels[i] = i
	}
	for i, g := range m.GPUs {
		for j, route := range g.NICPaths {
			if route > limit {
				continue
			}
			from, to := labels[len(m.GPUs)+j], labels[i]
			for k := range labels {
				if labels[k] == from {
					labels[k] = to
				}
			}
		}
	}
	return labels
}

// addDevice returns the device's folder.
func (h hostFiles) addDevice(bridges, id, vendor, class string, numa int) string {
	dir := path.Join("sys/devices", bridges, id)
	h.addFile(dir+"/vendor", vendor+"\n")
	h.addFile(dir+"/class", class+"\n")
	h.addFile(dir+"/numa_node", fmt.Sprintln(numa))
	h.addLink("sys/bus/pci/devices/"+id, dir)
	return dir
}

func (h hostFiles) addFile(name, text string) { h[name] = &fstest.MapFile{Data: []byte(text)} }

// addLink makes a relative link, as sysfs does. Both paths start at the root.
func (h hostFiles) addLink(name, target string) {
	toRoot := strings.Repeat("../", strings.Count(name, "/"))
	h[name] = &fstest.MapFile{Mode: fs.ModeSymlink, Data: []byte(toRoot + target)}
}
