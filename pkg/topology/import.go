package topology

import (
	"cmp"
	"slices"
	"strconv"
	"strings"
)

const (
	// DefaultMemoryMiB is the memory assumed of an imported GPU.
	DefaultMemoryMiB = 32 << 10
	// mostDirectLinks is the most NVLinks that any GPU has. A row that shows more counts some twice.
	mostDirectLinks = 18
)

// ImportOptions supplies what nvidia-smi topo -m does not show. The zero value is fine.
type ImportOptions struct {
	// Model names the GPUs' model.
	Model string
	// MemoryMiB is each GPU's memory. Zero means DefaultMemoryMiB.
	MemoryMiB int64
	// LinkGBps is what one NVLink carries in each direction. Zero means DefaultLinkGBps.
	LinkGBps int
	// Switch says whether the NVLinks end at an NVSwitch. Nil means that the link counts decide.
	Switch *bool
}

// Import reads the output of nvidia-smi topo -m. It ignores prompts, legends, colours and the prefixes of
// logs. An error names the line and the cause.
func Import(text string, o ImportOptions) (*Machine, error) {
	t, err := parseTable(plainLines(text))
	if err != nil {
		return nil, err
	}
	switchLinks, err := t.switchLinks(o.Switch)
	if err != nil {
		return nil, err
	}
	m := &Machine{LinkGBps: cmp.Or(o.LinkGBps, DefaultLinkGBps), NICs: append([]string(nil), t.names[t.gpus:]...)}
	for i, r := range t.rows[:t.gpus] {
		g := GPU{
			Model: o.Model, MemoryMiB: cmp.Or(o.MemoryMiB, DefaultMemoryMiB), NUMA: t.numa(i),
			SwitchLinks: switchLinks[i], Links: make([]int, t.gpus), Paths: make([]Path, t.gpus),
		}
		for j, c := range r.cells[:t.gpus] {
			g.Paths[j] = c.path
			if c.links > 0 {
				g.Links[j] = c.links - min(switchLinks[i], switchLinks[j])
				g.Paths[j] = t.hiddenPath(i, j)
			}
		}
		for _, c := range r.cells[t.gpus:] {
			g.NICPaths = append(g.NICPaths, c.path)
		}
		m.GPUs = append(m.GPUs, g)
	}
	if err := m.Validate(); err != nil {
		return nil, err
	}
	return m, nil
}

// switchLinks returns each GPU's links to a switch. Behind one, every pair shows the smaller of its two
// GPUs' counts, which also holds when a GPU has lost some.
func (t *table) switchLinks(told *bool) ([]int, error) {
	none, links := make([]int, t.gpus), make([]int, t.gpus)
	tooMany := false
	for i, r := range t.rows[:t.gpus] {
		sum := 0
		for _, c := range r.cells {
			links[i] = max(links[i], c.links)
			sum += c.links
		}
		tooMany = tooMany || sum > mostDirectLinks
	}
	if told == nil && !tooMany || told != nil && !*told {
		return none, nil
	}
	if slices.Max(links) == 0 {
		return nil, lineError(t.rows[0].line, "the GPUs cannot be behind an NVSwitch: the table shows no NVLink")
	}
	for i, r := range t.rows[:t.gpus] {
		for j, c := range r.cells[:i] {
			if want := min(links[i], links[j]); c.links != want {
				if told == nil {
					return none, nil
				}
				return nil, lineError(r.line, "the GPUs cannot be behind an NVSwitch: GPU%d to GPU%d is %s, and would be NV%d", i, j, c, want)
			}
		}
	}
	return links, nil
}

// numa reads a GPU's NUMA node. In a list, the first is that of its CPUs; a range says nothing.
func (t *table) numa(gpu int) int {
	first, _, _ := strings.Cut(t.note(gpu, noteNUMA), ",")
	node, err := strconv.ParseUint(first, 10, 16)
	if err != nil {
		return UnknownNUMA
	}
	return int(node)
}

// hiddenPath infers the PCIe path between two GPUs whose cell shows NVLinks instead. PCIe is a tree, so
// two devices are no farther from each other than the farther is from any third.
func (t *table) hiddenPath(i, j int) Path {
	path := PathSys
	if a, b := t.numa(i), t.numa(j); a != UnknownNUMA && b != UnknownNUMA {
		if a != b {
			return PathSys
		}
		path = PathNode
	} else if cpus := t.note(i, noteCPUs); cpus != "" && cpus == t.note(j, noteCPUs) {
		path = PathNode
	}
	nearest, farthest := PathSys, PathSelf
	for k, a := range t.rows[i].cells {
		if b := t.rows[j].cells[k]; a.links == 0 && b.links == 0 {
			nearest = min(nearest, max(a.path, b.path))
			// A third device that is nearer to one of them fixes the path.
			if a.path != b.path {
				farthest = max(farthest, a.path, b.path)
			}
		}
	}
	return max(min(path, nearest), farthest)
}
