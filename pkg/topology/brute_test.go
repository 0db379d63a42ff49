package topology

import (
	"math"
	"slices"
)

// brute rates sets straight from the definitions. It shares no code with the package but Set.
type brute struct {
	m     *Machine
	rated map[Set]figures
}

func newBrute(m *Machine) *brute { return &brute{m, map[Set]figures{}} }

func (b *brute) rate(s Set) figures {
	f, ok := b.rated[s]
	if ok || s.Len() < 2 {
		return f
	}
	gpus := slices.Collect(s.All())
	least := math.MaxInt
	for _, i := range gpus {
		least = min(least, b.m.GPUs[i].SwitchLinks)
	}
	f = figures{rings: least, trees: float64(least)}
	if least == 0 {
		f = figures{rings: b.rings(gpus), trees: b.trees(gpus, nil, 0)}
	}
	b.rated[s] = f
	return f
}

func (b *brute) meets(s Set, need Linkage) bool {
	return s.Len() < 2 || need == Unlinked || b.rate(s).rings > 0 || need == Connected && b.rate(s).trees > 0
}

// rings tries every multiset of rings, and stops early only once a GPU has run out of links.
func (b *brute) rings(gpus []int) int {
	unused := make([][]int, len(b.m.GPUs))
	ceiling := math.MaxInt
	for _, i := range gpus {
		unused[i] = slices.Clone(b.m.GPUs[i].Links)
		links := 0
		for _, j := range gpus {
			links += unused[i][j]
		}
		ceiling = min(ceiling, links)
	}
	var all [][]int
	var walk func(path []int)
	walk = func(path []int) {
		last := path[len(path)-1]
		if len(path) == len(gpus) && unused[last][path[0]] > 0 {
			all = append(all, slices.Clone(path))
		}
		for _, next := range gpus {
			if unused[last][next] > 0 && !slices.Contains(path, next) {
				walk(append(path, next))
			}
		}
	}
	if ceiling > 0 {
		walk([]int{gpus[0]})
	}
	spend := func(ring []int, links int) (ok bool) {
		ok = true
		for at, i := range ring {
			j := ring[(at+1)%len(ring)]
			unused[i][j] -= links
			ok = ok && unused[i][j] >= 0
		}
		return ok
	}
	best := 0
	var pack func(from, count int)
	pack = func(from, count int) {
		best = max(best, count)
		for i := from; i < len(all) && best < ceiling; i++ {
			if spend(all[i], 1) {
				pack(i, count+1)
			}
			spend(all[i], -1)
		}
	}
	pack(0, 0)
	return best
}

// trees tries every partition; partOf has the parts of the first GPUs.
func (b *brute) trees(gpus, partOf []int, parts int) float64 {
	least := math.Inf(1)
	if len(partOf) < len(gpus) {
		for p := 0; p <= parts && least > 0; p++ {
			least = min(least, b.trees(gpus, append(partOf, p), max(parts, p+1)))
		}
		return least
	}
	if parts == 1 {
		return least
	}
	crossing := 0
	for x, i := range gpus {
		for y, j := range gpus[:x] {
			if partOf[x] != partOf[y] {
				crossing += b.m.GPUs[i].Links[j]
			}
		}
	}
	return float64(crossing) / float64(parts-1)
}

// best returns the most rings, and with those the most trees, of any k GPUs of free.
func (b *brute) best(free Set, k int) (best figures) {
	for s := free; s != 0; s = (s - 1) & free {
		if s.Len() == k && b.rate(s).beats(best) {
			best = b.rate(s)
		}
	}
	return best
}

func (f figures) beats(g figures) bool {
	return f.rings > g.rings || f.rings == g.rings && f.trees > g.trees
}

// packings calls visit for each way to meet the asks, until it returns false.
func (b *brute) packings(free Set, asks []Ask, sets []Set, visit func([]Set) bool) bool {
	if len(asks) == 0 {
		return visit(sets)
	}
	for s := free; ; s = (s - 1) & free {
		if s.Len() == asks[0].GPUs && b.meets(s, asks[0].Need) && !b.packings(free&^s, asks[1:], append(sets, s), visit) {
			return false
		}
		if s == 0 {
			return true
		}
	}
}
