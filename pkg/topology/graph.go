package topology

import (
	"math"
	"slices"
)

// graph has the link counts between the GPUs of one set, numbered from 0.
type graph [][]int

// shape is a graph of up to exactGPUs as a map key.
type shape struct {
	n     uint8
	links [exactGPUs * exactGPUs]uint8
}

func newGraph(s Set, links func(i, j int) int) graph {
	n := s.Len()
	g, cells := make(graph, 0, n), make([]int, 0, n*n)
	for i := range s.All() {
		for j := range s.All() {
			cells = append(cells, links(i, j))
		}
		g = append(g, cells[len(cells)-n:])
	}
	return g
}

func (w *Wiring) directGraph(s Set) graph {
	return newGraph(s, func(i, j int) int { return w.gpus[i].links[j] })
}

// peerGraph has one link between any two GPUs that reach each other directly or through the switch.
func (w *Wiring) peerGraph(s Set) graph {
	return newGraph(s, func(i, j int) int { return (w.gpus[i].peers & SetOf(j)).Len() })
}

func (g graph) clone() graph {
	return newGraph(FirstN(len(g)), func(i, j int) int { return g[i][j] })
}

func (g graph) shape() shape {
	s := shape{n: uint8(len(g))}
	for i, row := range g {
		for j, links := range row {
			s.links[i*exactGPUs+j] = uint8(links)
		}
	}
	return s
}

// trees returns the least, over the partitions of the GPUs, of crossing links / (parts - 1). Past
// exactGPUs it tries only some partitions.
func (g graph) trees() float64 {
	n := len(g)
	if n > exactGPUs {
		return g.treesByMerging()
	}
	// inside[s][p] is the most links that lie inside the parts when s is split into p of them.
	var inside [1 << exactGPUs][exactGPUs + 1]int32
	all := FirstN(n)
	for s := Set(1); s <= all; s++ {
		rest := s & (s - 1)
		inside[s][1] = inside[rest][1]
		for j := range rest.All() {
			inside[s][1] += int32(g[s.First()][j])
		}
		// Once the part with GPU 0 is taken off, no remainder has GPU 0.
		if s.Has(0) && s != all {
			continue
		}
		for others := rest; others != 0; others = (others - 1) & rest {
			for p := others.Len(); p > 0; p-- {
				inside[s][p+1] = max(inside[s][p+1], inside[s&^others][1]+inside[others][p])
			}
		}
	}
	least := math.Inf(1)
	for p := 2; p <= n; p++ {
		least = min(least, float64(inside[all][1]-inside[all][p])/float64(p-1))
	}
	return least
}

// treesByMerging starts from single GPUs and keeps merging the two parts that share the most links. It
// tries each partition on the way, and each part against the rest.
func (g graph) treesByMerging() float64 {
	g = g.clone()
	least := math.Inf(1)
	for parts := FirstN(len(g)); parts.Len() > 1; {
		ends, most, a, b := 0, -1, 0, 0
		for i := range parts.All() {
			leaving := 0
			for j := range (parts &^ SetOf(i)).All() {
				leaving += g[i][j]
				if g[i][j] > most {
					most, a, b = g[i][j], i, j
				}
			}
			ends += leaving
			least = min(least, float64(leaving))
		}
		least = min(least, float64(ends/2)/float64(parts.Len()-1))
		parts &^= SetOf(b)
		for j := range parts.All() {
			g[a][j] += g[b][j]
			g[j][a] = g[a][j]
		}
	}
	return least
}

// someRings counts rings that certainly exist, in little time and for any number of GPUs.
func (g graph) someRings() int {
	if len(g) <= 5 {
		rings, _ := g.rings(quickEffort)
		return rings
	}
	return len(g.listSomeRings(math.MaxInt))
}

// findRing looks for a ring of k GPUs of pool through start, and gives up after a bounded number of steps.
func findRing(peers []Set, pool Set, start, k int) []int {
	path, steps := append(make([]int, 0, k), start), 64*k
	var walk func(left Set) bool
	walk = func(left Set) bool {
		last := path[len(path)-1]
		if len(path) == k {
			return peers[last].Has(start)
		}
		steps--
		if steps < 0 || peers[start]&left == 0 {
			return false
		}
		for options := peers[last] & left; options != 0 && steps >= 0; {
			// The GPU with the fewest ways on is the one most easily cut off, so it goes first.
			next, fewest := 0, MaxGPUs
			for j := range options.All() {
				if ways := (peers[j] & left).Len(); ways < fewest {
					next, fewest = j, ways
				}
			}
			options &^= SetOf(next)
			path = append(path, next)
			if walk(left &^ SetOf(next)) {
				return true
			}
			path = path[:len(path)-1]
		}
		return false
	}
	if !walk(pool &^ SetOf(start)) {
		return nil
	}
	return slices.Clip(path)
}
