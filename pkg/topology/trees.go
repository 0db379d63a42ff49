package topology

import (
	"math"
	"slices"
)

// cheapestTree returns a spanning tree of least cost, rooted at 0, or nil if the edges of finite cost
// hold none. This is Prim's method.
func cheapestTree(n int, cost func(i, j int) float64) (edges [][2]int) {
	parent, least, reached := make([]int, n), slices.Repeat([]float64{math.Inf(1)}, n), make([]bool, n)
	for last := 0; len(edges) < n-1; {
		reached[last] = true
		next := -1
		for j := range n {
			if reached[j] {
				continue
			}
			if c := cost(last, j); c < least[j] {
				parent[j], least[j] = last, c
			}
			if next < 0 || least[j] < least[next] {
				next = j
			}
		}
		if math.IsInf(least[next], 1) {
			return nil
		}
		edges, last = append(edges, [2]int{parent[next], next}), next
	}
	return edges
}

// packTrees returns a largest fractional packing of spanning trees. It runs the simplex method with
// a row for each linked pair, and finds each next tree as the cheapest under the rows' prices. With
// more pairs than the method has rows, it packs whole trees greedily.
func (g graph) packTrees() (trees []TreeUse) {
	var t simplex
	var links [arcs]float64
	rowOf := map[[2]int]int{}
	for i := range g {
		for j := range i {
			if r := len(t.rows); g[i][j] > 0 && r == arcs {
				return g.wholeTrees()
			} else if g[i][j] > 0 {
				rowOf[[2]int{i, j}], rowOf[[2]int{j, i}], links[r] = r, r, float64(g[i][j])
				t.rows, t.inverse = append(t.rows, r), append(t.inverse, [arcs]float64{})
				// The tiny differences break ties between rows, as in relax.
				t.inverse[r][r], t.amount[r] = 1, links[r]+float64(r+1)*1e-9
			}
		}
	}
	edgesOf := map[Set][][2]int{}
	for range 10 * maxPivots {
		column, gain, isTree := t.entering(nil)
		if gain < 1e-9 {
			edges := cheapestTree(len(g), func(i, j int) float64 {
				if g[i][j] == 0 {
					return math.Inf(1)
				}
				return t.price[rowOf[[2]int{i, j}]]
			})
			column = 0
			for _, e := range edges {
				column |= SetOf(rowOf[e])
			}
			edgesOf[column], gain, isTree = edges, 1-sumOver(column, &t.price), true
		}
		if moved := t.pivot(column, gain, isTree); !moved {
			break
		}
	}
	for r, column := range t.basis[:len(t.rows)] {
		// The amounts still hold the differences that broke ties, so the weight is worked out afresh.
		weight := 0.0
		for _, a := range t.rows {
			weight += t.inverse[r][a] * links[a]
		}
		if column != 0 && weight > tolerance {
			trees = append(trees, TreeUse{edgesOf[column], math.Round(weight*1e12) / 1e12})
		}
	}
	return trees
}

// wholeTrees keeps taking the tree over the pairs that have the most links left.
func (g graph) wholeTrees() (trees []TreeUse) {
	for g = g.clone(); ; {
		edges := cheapestTree(len(g), func(i, j int) float64 { return 1 / float64(g[i][j]) })
		if edges == nil {
			return trees
		}
		for _, e := range edges {
			g[e[0]][e[1]]--
			g[e[1]][e[0]]--
		}
		trees = append(trees, TreeUse{edges, 1})
	}
}
