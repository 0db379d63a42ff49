package explain

import (
	"fmt"

	"gangline.dev/gangline/pkg/topology"
)

// GPUs names a set of one machine's GPUs: "GPUs 0-3", "GPU 5".
func GPUs(s topology.Set) string {
	switch s.Len() {
	case 0:
		return "no GPUs"
	case 1:
		return "GPU " + s.String()
	}
	return "GPUs " + s.String()
}

// Links says how a set of GPUs is joined, and what to expect of it. It is empty for one GPU.
func Links(q topology.Quality) string {
	if q.GPUs < 2 {
		return ""
	}
	if q.Linkage == topology.Unlinked {
		return "not joined by NVLink, so traffic crosses " + PCIePath(q.Path)
	}
	links := Counted(q.Rings, "NVLink ring")
	switch {
	case q.Rings == 0 && q.Exact:
		links = "connected by NVLink but with no ring"
	case q.Rings == 0:
		links = "connected by NVLink but with no ring found"
	}
	if q.Switched {
		links += " through NVSwitch"
	}
	basis := "estimate"
	if !q.Exact {
		basis = "estimate from a bounded search"
	}
	return fmt.Sprintf("%s, about %.0f GB/s all-reduce (%s)", links, q.GBps, basis)
}

var crossings = [...]string{
	topology.PathSelf: "nothing",
	topology.PathPIX:  "one PCIe switch",
	topology.PathPXB:  "several PCIe switches",
	topology.PathPHB:  "a PCIe host bridge",
	topology.PathNode: "PCIe within one NUMA node",
	topology.PathSys:  "PCIe between NUMA nodes",
}

// PCIePath says what traffic on a path crosses, with the name that nvidia-smi gives it.
func PCIePath(p topology.Path) string {
	return fmt.Sprintf("%s (%s)", crossings[min(p, topology.PathSys)], p)
}

// Rated names a set of GPUs and, if it has several, says how they are joined.
func Rated(gpus topology.Set, q topology.Quality) string {
	if gpus.Len() < 2 {
		return GPUs(gpus)
	}
	return GPUs(gpus) + ": " + Links(q)
}
