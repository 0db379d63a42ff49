// Package gputopology converts between a machine's link graph and the GPUTopology object that stores it.
// It does no I/O.
package gputopology

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"gangline.dev/gangline/pkg/apis/v1alpha1"
	"gangline.dev/gangline/pkg/topology"
)

// New returns the object for a node whose GPUs are all healthy. The machine must be valid.
func New(node string, m *topology.Machine) *v1alpha1.GPUTopology {
	var models []string
	for _, g := range m.GPUs {
		if g.Model != "" && !slices.Contains(models, g.Model) {
			models = append(models, g.Model)
		}
	}
	return &v1alpha1.GPUTopology{
		TypeMeta:   metav1.TypeMeta{APIVersion: v1alpha1.GroupVersion.String(), Kind: "GPUTopology"},
		ObjectMeta: metav1.ObjectMeta{Name: node},
		Spec:       Spec(m),
		Status: v1alpha1.GPUTopologyStatus{
			Model:   strings.Join(models, ", "),
			GPUs:    int32(len(m.GPUs)),
			Healthy: int32(len(m.GPUs)),
			Fabric:  m.Fabric(),
		},
	}
}

// WholeGiB returns how much of a GPU's memory can be given out in shares.
func WholeGiB(memoryMiB int64) int { return int(max(0, memoryMiB) >> 10) }

// Spec returns the stored form of a valid machine.
func Spec(m *topology.Machine) v1alpha1.GPUTopologySpec {
	spec := v1alpha1.GPUTopologySpec{NICs: slices.Clone(m.NICs), LinkGBps: int32(m.LinkGBps)}
	for i, g := range m.GPUs {
		gpu := v1alpha1.GPU{
			Index: int32(i), UUID: g.UUID, Model: g.Model, MemoryMiB: g.MemoryMiB,
			SwitchLinks: int32(g.SwitchLinks), NICs: pathRow(g.NICPaths),
		}
		if g.NUMA != topology.UnknownNUMA {
			gpu.NUMANode = new(int32(g.NUMA))
		}
		words := make([]string, len(m.GPUs))
		for j, other := range m.GPUs {
			words[j] = g.Paths[j].String()
			if links := g.Links[j] + min(g.SwitchLinks, other.SwitchLinks); links > 0 && j != i {
				words[j] = "NV" + strconv.Itoa(links)
				if g.Paths[j] != pathByNUMA(g.NUMA, other.NUMA) && gpu.PCIe == "" {
					gpu.PCIe = pathRow(g.Paths)
				}
			}
		}
		gpu.Links = strings.Join(words, " ")
		spec.GPUs = append(spec.GPUs, gpu)
	}
	return spec
}

func pathRow(paths []topology.Path) string {
	words := make([]string, len(paths))
	for i, p := range paths {
		words[i] = p.String()
	}
	return strings.Join(words, " ")
}

// pathByNUMA is the PCIe path assumed between two linked GPUs that have no pcie row.
func pathByNUMA(a, b int) topology.Path {
	if a == b && a != topology.UnknownNUMA {
		return topology.PathNode
	}
	return topology.PathSys
}

// Machine returns the valid machine that spec stores, or an error that names the damaged field.
func Machine(spec *v1alpha1.GPUTopologySpec) (*topology.Machine, error) {
	if len(spec.GPUs) > topology.MaxGPUs {
		return nil, fmt.Errorf("spec.gpus has %d GPUs, and the limit is %d", len(spec.GPUs), topology.MaxGPUs)
	}
	m := &topology.Machine{NICs: slices.Clone(spec.NICs), LinkGBps: int(spec.LinkGBps)}
	for i, gpu := range spec.GPUs {
		if int(gpu.Index) != i {
			return nil, fmt.Errorf("spec.gpus[%d].index is %d; the GPUs must be listed in order from 0", i, gpu.Index)
		}
		g := topology.GPU{UUID: gpu.UUID, Model: gpu.Model, MemoryMiB: gpu.MemoryMiB, NUMA: topology.UnknownNUMA, SwitchLinks: int(gpu.SwitchLinks)}
		if gpu.NUMANode != nil {
			g.NUMA = int(*gpu.NUMANode)
		}
		m.GPUs = append(m.GPUs, g)
	}
	for i := range spec.GPUs {
		if err := readRows(m, i, &spec.GPUs[i]); err != nil {
			return nil, fmt.Errorf("spec.gpus[%d].%w", i, err)
		}
	}
	if err := m.Validate(); err != nil {
		return nil, fmt.Errorf("spec: %w", err)
	}
	return m, nil
}

// WiredLike reports whether a spec is valid and has the wiring of another that is known to be valid.
// It is far quicker than reading the spec.
func WiredLike(spec, valid *v1alpha1.GPUTopologySpec) bool {
	if len(spec.GPUs) != len(valid.GPUs) || len(spec.NICs) != len(valid.NICs) || spec.LinkGBps != valid.LinkGBps {
		return false
	}
	for i, gpu := range spec.GPUs {
		like := valid.GPUs[i]
		sameNUMA := ptr.Equal(gpu.NUMANode, like.NUMANode)
		like.UUID, like.NUMANode = gpu.UUID, gpu.NUMANode
		repeated := slices.ContainsFunc(spec.GPUs[:i], func(earlier v1alpha1.GPU) bool { return earlier.UUID == gpu.UUID })
		if gpu != like || !sameNUMA || repeated {
			return false
		}
	}
	return true
}

// readRows fills in the connections of GPU i. Its errors start with a field's name.
func readRows(m *topology.Machine, i int, gpu *v1alpha1.GPU) (err error) {
	g, n := &m.GPUs[i], len(m.GPUs)
	g.NICPaths, err = readPaths(gpu.NICs, len(m.NICs), "network cards")
	if err != nil {
		return fmt.Errorf("nics %w", err)
	}
	var pcie []topology.Path
	if gpu.PCIe != "" {
		pcie, err = readPaths(gpu.PCIe, n, "GPUs")
		if err != nil {
			return fmt.Errorf("pcie %w", err)
		}
	}
	words := strings.Fields(gpu.Links)
	if len(words) != n {
		return fmt.Errorf("links has %d words for %d GPUs", len(words), n)
	}
	g.Links, g.Paths = make([]int, n), make([]topology.Path, n)
	for j, word := range words {
		other := &m.GPUs[j]
		path, isPath := topology.ParsePath(word)
		if !isPath {
			count, isLink := strings.CutPrefix(strings.ToUpper(word), "NV")
			g.Links[j], err = strconv.Atoi(count)
			if !isLink || err != nil || g.Links[j] < 1 {
				return fmt.Errorf("links has %.20q for GPU %d; expected X, NV1, NV2, ..., PIX, PXB, PHB, NODE or SYS", word, j)
			}
			path = pathByNUMA(g.NUMA, other.NUMA)
			if pcie != nil {
				path = pcie[j]
			}
		}
		g.Paths[j] = path
		if switched := min(g.SwitchLinks, other.SwitchLinks); j != i && switched > 0 {
			g.Links[j] -= switched
			if g.Links[j] < 0 {
				return fmt.Errorf("links has %s for GPU %d, but their switchLinks give them NV%d", word, j, switched)
			}
		}
	}
	return nil
}

func readPaths(row string, n int, devices string) ([]topology.Path, error) {
	words := strings.Fields(row)
	if len(words) != n {
		return nil, fmt.Errorf("has %d words for %d %s", len(words), n, devices)
	}
	var paths []topology.Path
	for _, word := range words {
		p, ok := topology.ParsePath(word)
		if !ok {
			return nil, fmt.Errorf("has %.20q; expected X, PIX, PXB, PHB, NODE or SYS", word)
		}
		paths = append(paths, p)
	}
	return paths, nil
}
