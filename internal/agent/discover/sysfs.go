package discover

import (
	"cmp"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"gangline.dev/gangline/pkg/topology"
)

const (
	vendorNVIDIA = "0x10de"
	// The first digits of a PCI class.
	classDisplay     = "0x03"
	classOtherBridge = "0x0680"
	// maxNICs is the most that a GPUTopology lists.
	maxNICs = 256
)

// Sysfs reads what the kernel knows of PCI devices. What it cannot read counts as unknown. Only one
// goroutine may use it.
type Sysfs struct {
	root string
	// positions remembers where devices are, since they do not move.
	positions map[string]position
}

// position is where a device is in the PCI tree.
type position struct {
	// chain runs from the host bridge down to the device itself. It is empty when unknown.
	chain   []string
	numa    int
	virtual bool
}

// NewSysfs reads the sysfs of the host whose files are under hostRoot.
func NewSysfs(hostRoot string) *Sysfs {
	return &Sysfs{root: filepath.Join(hostRoot, "sys"), positions: map[string]position{}}
}

// HasGPUs reports whether the machine has an NVIDIA GPU, with or without a driver.
func (s *Sysfs) HasGPUs() bool {
	entries, _ := os.ReadDir(s.pci(""))
	return slices.ContainsFunc(entries, func(e os.DirEntry) bool { return s.isNVIDIA(e.Name(), classDisplay) })
}

func (s *Sysfs) pci(busID string) string { return filepath.Join(s.root, "bus/pci/devices", busID) }

func (s *Sysfs) has(busID string) bool { return attribute(s.pci(busID), "vendor") != "" }

func (s *Sysfs) isSwitch(busID string) bool { return s.isNVIDIA(busID, classOtherBridge) }

func (s *Sysfs) isNVIDIA(busID, class string) bool {
	return attribute(s.pci(busID), "vendor") == vendorNVIDIA && strings.HasPrefix(attribute(s.pci(busID), "class"), class)
}

func (s *Sysfs) numa(busID string) int { return s.locate(s.pci(busID)).numa }

func attribute(dir, name string) string {
	data, _ := os.ReadFile(filepath.Join(dir, name))
	return strings.TrimSpace(string(data))
}

func (s *Sysfs) locate(link string) position {
	p, ok := s.positions[link]
	if ok {
		return p
	}
	p.numa = topology.UnknownNUMA
	dir, err := filepath.EvalSymlinks(link)
	if err != nil {
		return p
	}
	if n, err := strconv.Atoi(attribute(dir, "numa_node")); err == nil && n >= 0 {
		p.numa = n
	}
	for part := range strings.SplitSeq(dir, "/") {
		if strings.HasPrefix(part, "pci") && strings.Contains(part, ":") {
			p.chain = []string{part}
		} else if p.chain != nil {
			p.chain = append(p.chain, part)
		}
	}
	_, err = os.Lstat(filepath.Join(dir, "physfn"))
	p.virtual = err == nil
	s.positions[link] = p
	return p
}

// readNICs lists the RDMA cards, but for virtual functions, which come and go with pods.
func (s *Sysfs) readNICs(scan *Scan) {
	class := filepath.Join(s.root, "class/infiniband")
	entries, _ := os.ReadDir(class)
	// Shorter names go first, so that mlx5_10 follows mlx5_9.
	slices.SortStableFunc(entries, func(a, b os.DirEntry) int { return cmp.Compare(len(a.Name()), len(b.Name())) })
	for _, e := range entries {
		nic := s.locate(filepath.Join(class, e.Name(), "device"))
		if nic.chain == nil || nic.virtual || len(scan.NICs) == maxNICs {
			continue
		}
		scan.NICs = append(scan.NICs, e.Name())
		for i := range scan.GPUs {
			g, path := &scan.GPUs[i], topology.PathSys
			if g.busID != "" {
				path = route(s.locate(s.pci(g.busID)), nic)
			}
			g.NICPaths = append(g.NICPaths, path)
		}
	}
}

// route names the PCIe path between two devices as nvidia-smi does.
func route(a, b position) topology.Path {
	shared := 0
	for shared < min(len(a.chain), len(b.chain)) && a.chain[shared] == b.chain[shared] {
		shared++
	}
	switch {
	case shared == 0 && a.numa == b.numa && a.chain != nil:
		return topology.PathNode
	case shared == 0:
		return topology.PathSys
	case shared == 1:
		return topology.PathPHB
	case max(len(a.chain), len(b.chain))-shared <= 2:
		// Below one switch, each side has a downstream port and the device.
		return topology.PathPIX
	}
	return topology.PathPXB
}
