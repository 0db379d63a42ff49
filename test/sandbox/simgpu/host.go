package simgpu

import (
	"fmt"
	"net/url"
	"os"
	"path/filepath"

	"gangline.dev/gangline/pkg/topology"
)

const (
	driverVersion = "580.65.06"
	firstGPUBus   = 0x18
	switchBus     = 0x05
	// remoteNUMA is the NUMA node of a network card that is near no GPU.
	remoteNUMA = 1023
)

// writeHost lays out the driver's files and the part of sysfs that describes PCI devices.
func writeHost(root string, m *topology.Machine, s *state) error {
	if len(m.GPUs) == 0 {
		return nil
	}
	driver := root
	if s.Options.OperatorDriver {
		driver = filepath.Join(root, "run/nvidia/driver")
	}
	// Only root could make real device files.
	files := []string{filepath.Join(root, "dev/nvidiactl"), filepath.Join(root, "dev/nvidia-uvm")}
	for minor := range m.GPUs {
		files = append(files, filepath.Join(root, fmt.Sprint("dev/nvidia", minor)))
	}
	for _, file := range append(files,
		filepath.Join(driver, "usr/lib64/libcuda.so."+driverVersion),
		filepath.Join(driver, "usr/lib64/libnvidia-ml.so."+driverVersion),
		filepath.Join(root, "usr/bin/nvidia-cdi-hook"),
	) {
		if err := writeFile(file, ""); err != nil {
			return err
		}
	}
	if s.Options.MemoryLimits {
		if err := writeFile(filepath.Join(root, cgroupRoot, "cgroup.controllers"), "cpu memory\n"); err != nil {
			return err
		}
	}
	sys := filepath.Join(root, "sys")
	if !s.Options.HiddenSwitches {
		if _, err := addDevice(sys, "pci0000:00", busID(switchBus), "0x10de", "0x068000", 0); err != nil {
			return err
		}
	}
	bridges := pciTree(m)
	for i, g := range m.GPUs {
		if _, err := addDevice(sys, bridges[i], busID(s.GPUs[i].Bus), "0x10de", "0x030200", g.NUMA); err != nil {
			return err
		}
	}
	for j, name := range m.NICs {
		numa := remoteNUMA
		for _, g := range m.GPUs {
			if g.NICPaths[j] < topology.PathSys {
				numa = g.NUMA
			}
		}
		dir, err := addDevice(sys, bridges[len(m.GPUs)+j], fmt.Sprintf("0001:%02x:00.0", j), "0x15b3", "0x020700", numa)
		if err != nil {
			return err
		}
		if err := symlink(dir, filepath.Join(sys, "class/infiniband", url.PathEscape(name), "device")); err != nil {
			return err
		}
	}
	return nil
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
		for j, path := range g.NICPaths {
			if path > limit {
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

func addDevice(sys, bridges, id, vendor, class string, numa int) (string, error) {
	dir := filepath.Join(sys, "devices", bridges, id)
	for name, value := range map[string]any{"vendor": vendor, "class": class, "numa_node": numa} {
		if err := writeFile(filepath.Join(dir, name), fmt.Sprintln(value)); err != nil {
			return "", err
		}
	}
	return dir, symlink(dir, filepath.Join(sys, "bus/pci/devices", id))
}

func writeFile(path, text string) error {
	if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
		return err
	}
	return os.WriteFile(path, []byte(text), 0o644)
}

func symlink(target, path string) error {
	if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
		return err
	}
	relative, err := filepath.Rel(filepath.Dir(path), target)
	if err != nil {
		return err
	}
	return os.Symlink(relative, path)
}
