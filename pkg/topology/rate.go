package topology

import "cmp"

// Linkage says how well NVLink joins a set of GPUs. Each value includes the ones before it.
type Linkage uint8

const (
	// Unlinked sets have GPUs that reach each other over PCIe only.
	Unlinked Linkage = iota
	// Connected sets have an NVLink route between any two GPUs, inside the set.
	Connected
	// Ring sets have an NVLink ring through all their GPUs. One GPU always counts as a ring.
	Ring
)

// ncclPercent is about how much of the links' speed NCCL reaches.
const ncclPercent = 80

// LinkGBps returns what one NVLink carries in each direction on a GPU of a CUDA compute capability.
func LinkGBps(major, minor int) int {
	switch {
	case major >= 10:
		return 50
	case major == 8 && minor == 6:
		// The A40, the RTX A6000 and the RTX 3090.
		return 14
	case major == 6:
		return 20
	}
	return DefaultLinkGBps
}

// Quality rates a set of GPUs.
type Quality struct {
	GPUs int
	// Rings is the most directed rings through all the GPUs that use each direction of each link once.
	Rings int
	// Trees is the fractional packing of spanning trees, in links. Zero means not connected.
	Trees   float64
	Linkage Linkage
	// Switched says that an NVSwitch joins all the GPUs.
	Switched bool
	// Path is the worst PCIe path between two of the GPUs.
	Path Path
	// NUMANodes counts the NUMA nodes that the GPUs are on. Those whose node is unknown count as one.
	NUMANodes int
	// NICPath is the worst, over the GPUs, of the path to the nearest network card; PathSys without one.
	NICPath Path
	// GBps estimates the all-reduce bandwidth over NVLink. It is 0 for one GPU and for an unlinked set.
	GBps float64
	// Exact is false where the search is bounded: the figures are then estimates, and a better set may exist.
	Exact bool
}

// figures is the part of a Quality that is costly to work out.
type figures struct {
	rings int
	trees float64
	exact bool
}

// Rate returns the quality of s.
func (w *Wiring) Rate(s Set) Quality {
	s &= w.all
	q := Quality{GPUs: s.Len(), Exact: true}
	for i := range s.All() {
		g := &w.gpus[i]
		for s&^g.within[q.Path] != 0 {
			q.Path++
		}
		q.NICPath = max(q.NICPath, g.nicPath)
		if (g.sameNUMA & s).First() == i {
			q.NUMANodes++
		}
	}
	if q.GPUs < 2 {
		q.Linkage = Ring
		return q
	}
	if !w.connected(s) {
		return q
	}
	f := w.figuresOf(s)
	q.Rings, q.Trees, q.Exact = f.rings, f.trees, f.exact
	q.Switched = s&^w.switched == 0
	q.Linkage = Connected
	if q.Rings > 0 {
		q.Linkage = Ring
	}
	// Without a ring, count on one tree and no more: NCCL does not pack them.
	q.GBps = float64(max(q.Rings, 1)*w.linkGBps*ncclPercent) / 100
	return q
}

// figuresOf rates a connected set of two or more GPUs.
func (w *Wiring) figuresOf(s Set) figures {
	if w.onSwitch(s) {
		links := w.leastSwitchLinks(s)
		return figures{links, float64(links), s&w.bounded == 0}
	}
	return w.figures.get(s, func() figures {
		g := w.directGraph(s)
		if s&w.bounded == 0 {
			// Regular machines repeat a few shapes many times.
			return w.shapes.get(g.shape(), func() figures {
				rings, exact := g.rings(fullEffort)
				return figures{rings, g.trees(), exact}
			})
		}
		// What the switch carries adds to what the direct links do.
		links := w.leastSwitchLinks(s)
		f := figures{rings: links + g.someRings(), trees: max(1, float64(links)+g.trees())}
		if f.rings == 0 && (s&w.switched).Len() > 1 {
			f.rings = min(1, w.peerGraph(s).someRings())
		}
		return f
	})
}

func (w *Wiring) leastSwitchLinks(s Set) int {
	least := maxLinks
	for i := range s.All() {
		least = min(least, w.gpus[i].switchLinks)
	}
	return least
}

// compareLinks is negative if a has the better NVLinks.
func compareLinks(a, b *Quality) int {
	return cmp.Or(cmp.Compare(b.Rings, a.Rings), cmp.Compare(b.Trees, a.Trees))
}

// compareQuality is negative if a ranks before b, harm aside.
func compareQuality(a, b *Quality, nearNIC bool) int {
	order := cmp.Or(compareLinks(a, b), cmp.Compare(a.Path, b.Path), cmp.Compare(a.NUMANodes, b.NUMANodes))
	if order == 0 && nearNIC {
		return cmp.Compare(a.NICPath, b.NICPath)
	}
	return order
}
