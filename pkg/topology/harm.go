package topology

import (
	"slices"
	"sync"
)

// linkWeight makes the loss of the slowest NVLink pair outweigh one GPU's PCIe neighbours.
const linkWeight = 16

// jobWeight is what one ring is worth to a job of that many GPUs. Most jobs ask for a power of two.
func jobWeight(size int) int {
	if size&(size-1) == 0 {
		return 4 * size
	}
	return size
}

// island is an NVLink-connected part of the whole machine.
type island struct {
	gpus Set

	once sync.Once // guards worth
	// worth is filled for a small island of direct links, and indexed by subsets of its own GPUs.
	worth []int
}

// Harm measures what taking some GPUs costs the good sets among those that stay free. It is never
// negative, it is least for a GPU that has no free neighbour, and it compares between machines.
func (w *Wiring) Harm(free, taken Set) int {
	free &= w.all
	left := free &^ taken
	return w.worths.get(free, func() int { return w.worth(free) }) - w.worths.get(left, func() int { return w.worth(left) })
}

// worth adds up, for every job size, the NVLink bandwidth of all GPUs if free were filled with jobs of
// that size. Nearness over PCIe and plain link counts break ties.
func (w *Wiring) worth(free Set) int {
	bandwidth := 0
	for _, is := range w.islands {
		switch s := free & is.gpus; {
		case s.Len() < 2:
		case is.gpus&w.bounded != 0:
			bandwidth += w.roughWorth(s)
		case is.gpus&w.meshed == 0:
			bandwidth += w.switchWorth(s)
		default:
			is.once.Do(func() { is.worth = w.meshWorths(is.gpus) })
			bandwidth += is.worth[compress(s, is.gpus)]
		}
	}
	nearness := 0
	for i := range free.All() {
		g, earlier := &w.gpus[i], free&FirstN(i)
		for _, near := range g.within[PathPIX:] {
			nearness += (near & earlier).Len()
		}
		for j := range (g.direct & earlier).All() {
			nearness += g.links[j]
		}
	}
	return bandwidth*w.linkGBps*linkWeight + nearness
}

// switchWorth fills s with the best-linked GPUs first; a job runs at the pace of its worst.
func (w *Wiring) switchWorth(s Set) (worth int) {
	links := w.sortedSwitchLinks(s, make([]int, 0, MaxGPUs))
	for size := 2; size <= len(links); size++ {
		for worst := len(links) - size; worst >= 0; worst -= size {
			worth += jobWeight(size) * links[worst]
		}
	}
	return worth
}

func (w *Wiring) sortedSwitchLinks(s Set, links []int) []int {
	for i := range s.All() {
		links = append(links, w.gpus[i].switchLinks)
	}
	slices.Sort(links)
	return links
}

// roughWorth is for an island with too many sets to rate: any connected GPUs count as two rings.
func (w *Wiring) roughWorth(s Set) (worth int) {
	for s != 0 {
		part := w.firstIsland(s)
		s &^= part
		for size, n := 2, part.Len(); size <= n; size++ {
			worth += 2 * jobWeight(size) * (n / size)
		}
	}
	return worth
}

// meshWorths returns the worth of every subset of a small island.
func (w *Wiring) meshWorths(gpus Set) []int {
	n := gpus.Len()
	worths, own := make([]int, 1<<n), make([]int, 1<<n)
	for size := 2; size <= n; size++ {
		clear(own)
		for s := range gpus.Subsets(size) {
			if w.connected(s) {
				// Harm only breaks ties, so a quick count will do. A set without a ring counts half.
				rings, _ := w.directGraph(s).rings(quickEffort)
				own[compress(s, gpus)] = max(jobWeight(size)*rings, jobWeight(size)/2)
			}
		}
		filled := make([]int, 1<<n)
		for s := 1; s < len(filled); s++ {
			rest := s & (s - 1)
			filled[s] = filled[rest]
			for others := rest; others != 0; others = (others - 1) & rest {
				if job := others | s&-s; own[job] > 0 {
					filled[s] = max(filled[s], own[job]+filled[s&^job])
				}
			}
			worths[s] += filled[s]
		}
	}
	return worths
}

// compress renumbers s by the positions that its GPUs have in within.
func compress(s, within Set) (packed Set) {
	for i := range s.All() {
		packed |= SetOf((within & FirstN(i)).Len())
	}
	return packed
}
