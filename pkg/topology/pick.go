package topology

import (
	"cmp"
	"iter"
)

// Ask is what one pod wants of a machine.
type Ask struct {
	GPUs int
	// Need is the least linkage that will do.
	Need Linkage
	// NearNIC prefers GPUs near a network card, for a gang that spans nodes.
	NearNIC bool
}

// normal drops what makes no difference, so that equal asks share an answer.
func (a Ask) normal() Ask {
	switch {
	case a.GPUs < 2:
		a.Need = Unlinked
	case a.GPUs == 2 && a.Need == Connected:
		a.Need = Ring
	}
	return a
}

// question is a memo key. It has no padding, which lets a map hash it in one go.
type question struct {
	free Set
	ask  uint64
}

func questionOf(free Set, ask Ask) question {
	q := question{free, uint64(ask.GPUs)<<16 | uint64(ask.Need)<<8}
	if ask.NearNIC {
		q.ask |= 1
	}
	return q
}

// The most sets of one size that are all tried. Past these, a set is grown from each GPU instead.
const (
	// cheapSets covers every size on 16 GPUs, where a set's links need no search.
	cheapSets = 12870
	// costlySets covers every size on exactGPUs, and every pair on 16.
	costlySets = 128
)

// Pick returns the best set of ask.GPUs free GPUs, or false if none meets ask.Need.
//
// Sets rank by rings, then trees, the PCIe path, the number of NUMA nodes, nearness to a network card if
// asked for, the least Harm, and the lowest indexes. For one GPU, Harm comes first.
func (w *Wiring) Pick(free Set, ask Ask) (Set, bool) {
	free &= w.all
	if ask.GPUs <= 0 || ask.GPUs > free.Len() {
		return 0, ask.GPUs == 0
	}
	ask = ask.normal()
	s := w.picks.get(questionOf(free, ask), func() Set { return w.pick(free, ask) })
	return s, s != 0
}

func (w *Wiring) pick(free Set, ask Ask) Set {
	var best choice
	try := func(sets iter.Seq[Set]) {
		for s := range sets {
			c := choice{gpus: s, quality: w.Rate(s), left: -1}
			if c.quality.Linkage >= ask.Need && (best.gpus == 0 || w.prefer(&c, &best, free, ask)) {
				best = c
			}
		}
	}
	if ask.GPUs > 1 {
		for _, part := range w.Islands(free) {
			if part.Len() >= ask.GPUs {
				try(w.linkedCandidates(part, ask.GPUs))
			}
		}
	}
	// Any connected set beats every unlinked one.
	if best.gpus == 0 && ask.Need == Unlinked {
		try(w.nearCandidates(free, ask.GPUs))
	}
	return best.gpus
}

type choice struct {
	gpus    Set
	quality Quality
	// left is the worth of what stays free, or -1 until a tie calls for it.
	left int
}

func (w *Wiring) prefer(a, b *choice, free Set, ask Ask) bool {
	if order := compareQuality(&a.quality, &b.quality, ask.NearNIC && ask.GPUs > 1); order != 0 {
		return order < 0
	}
	for _, c := range [...]*choice{a, b} {
		if c.left < 0 {
			c.left = w.worth(free &^ c.gpus)
		}
	}
	if order := cmp.Or(cmp.Compare(b.left, a.left), compareQuality(&a.quality, &b.quality, ask.NearNIC)); order != 0 {
		return order < 0
	}
	return a.gpus.before(b.gpus)
}

// linkedCandidates yields the sets of k GPUs that are worth rating in a connected part of the machine.
func (w *Wiring) linkedCandidates(part Set, k int) iter.Seq[Set] {
	if w.onSwitch(part) {
		// The k best-linked GPUs set the bar, and any k that meet it have the same rings and trees.
		links := w.sortedSwitchLinks(part, nil)
		for i := range part.All() {
			if w.gpus[i].switchLinks < links[len(links)-k] {
				part &^= SetOf(i)
			}
		}
		return w.nearCandidates(part, k)
	}
	if atMostSubsets(part.Len(), k, costlySets) {
		return part.Subsets(k)
	}
	peers := make([]Set, len(w.gpus))
	for i := range peers {
		peers[i] = w.gpus[i].peers
	}
	links := func(i, j int) int { return w.gpus[i].links[j] + min(w.gpus[i].switchLinks, w.gpus[j].switchLinks) }
	return func(yield func(Set) bool) {
		for seed := range part.All() {
			if !yield(grow(part, seed, k, links)) {
				return
			}
			if ring := findRing(peers, part, seed, k); ring != nil && !yield(SetOf(ring...)) {
				return
			}
		}
	}
}

// nearCandidates yields the sets of k GPUs that are worth rating where NVLink does not tell them apart.
func (w *Wiring) nearCandidates(pool Set, k int) iter.Seq[Set] {
	if atMostSubsets(pool.Len(), k, cheapSets) {
		return pool.Subsets(k)
	}
	nearness := func(i, j int) int {
		g := &w.gpus[i]
		// Being near over PCIe counts most, then sharing a NUMA node, then a link.
		pull := (g.peers & SetOf(j)).Len() + 2*(g.sameNUMA&SetOf(j)).Len()
		for _, near := range g.within {
			pull += 4 * (near & SetOf(j)).Len()
		}
		return pull
	}
	return func(yield func(Set) bool) {
		for seed := range pool.All() {
			if !yield(grow(pool, seed, k, nearness)) {
				return
			}
		}
	}
}

// grow starts from seed, and adds the GPU of pool that the set so far pulls most, until it has k.
func grow(pool Set, seed, k int, pull func(i, j int) int) Set {
	var pulls [MaxGPUs]int
	s := SetOf(seed)
	for last := seed; s.Len() < k; s |= SetOf(last) {
		next := (pool &^ s).First()
		for j := range (pool &^ s).All() {
			pulls[j] += pull(last, j)
			if pulls[j] > pulls[next] {
				next = j
			}
		}
		last = next
	}
	return s
}

// atMostSubsets reports whether n things have no more than limit subsets of size k.
func atMostSubsets(n, k, limit int) bool {
	count := 1
	for i := range min(k, n-k) {
		count = count * (n - i) / (i + 1)
		if count > limit {
			return false
		}
	}
	return true
}

// Largest returns the size of the largest set of free GPUs that has the given linkage: 1 if no two are
// linked, and 0 if none is free.
func (w *Wiring) Largest(free Set, need Linkage) int {
	free &= w.all
	if need == Unlinked {
		return free.Len()
	}
	return w.largest.get(questionOf(free, Ask{Need: need}), func() (largest int) {
		for _, part := range w.Islands(free) {
			for k := part.Len(); k > largest; k-- {
				if _, ok := w.Pick(part, Ask{GPUs: k, Need: need}); ok {
					largest = k
				}
			}
		}
		return largest
	})
}
