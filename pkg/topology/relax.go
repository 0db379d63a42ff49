package topology

import (
	"math"
	"slices"
)

// maxPivots ends the simplex method if it should go round in circles.
const maxPivots = 1000

// relax packs fractions of rings into the links of each arc, by the revised simplex method. It returns a
// price for each arc under which every ring costs at least 1, and the whole rings of its packing. Both
// are checked at the end, so a rounding error can weaken them but not make them wrong.
func relax(rings []Set, links *[arcs]int) (price [arcs]float64, whole []Set) {
	var used Set
	for _, ring := range rings {
		used |= ring
	}
	rows := slices.Collect(used.All())
	t := simplex{rows: rows, inverse: make([][arcs]float64, len(rows))}
	for r, a := range rows {
		t.inverse[r][a] = 1
		// The tiny differences break ties between rows, which would stall the method.
		t.amount[r] = float64(links[a]) + float64(r+1)*1e-9
	}
	for range maxPivots {
		column, gain, isRing := t.entering(rings)
		if moved := t.pivot(column, gain, isRing); !moved {
			break
		}
	}

	for _, a := range rows {
		price[a] = max(t.price[a], 0) + 1e-12
	}
	cheapest := math.Inf(1)
	for _, ring := range rings {
		cheapest = min(cheapest, sumOver(ring, &price))
	}
	if cheapest < 0.5 {
		// The method broke down. Every ring leaves GPU 0 once, which gives a plainer bound.
		price, cheapest = [arcs]float64{}, 1
		for a := range exactGPUs {
			price[a] = 1
		}
	}
	for a := range price {
		price[a] /= cheapest
	}
	left := ringSearch{unused: *links}
	var full Set
	for r, ring := range t.basis[:len(rows)] {
		for n := int(t.amount[r] + tolerance); ring != 0 && n > 0 && ring&full == 0; n-- {
			full |= left.take(ring)
			whole = append(whole, ring)
		}
	}
	return price, whole
}

// simplex has a row for each arc in rows. Its basis holds a ring, or 0 for an arc's idle links.
type simplex struct {
	rows    []int
	basis   [arcs]Set
	amount  [arcs]float64
	inverse [][arcs]float64
	price   [arcs]float64
	// next is where the search for a gainful ring goes on.
	next int
}

func sumOver(s Set, values *[arcs]float64) (sum float64) {
	for ; s != 0; s &= s - 1 {
		sum += values[s.First()%arcs]
	}
	return sum
}

// entering returns a column that improves the packing: a ring's arcs, or one arc to leave idle.
func (t *simplex) entering(rings []Set) (column Set, gain float64, isRing bool) {
	for _, a := range t.rows {
		if -t.price[a] > gain {
			column, gain = SetOf(a), -t.price[a]
		}
	}
	// The best of a few hundred rings does nearly as well as the best of all.
	for seen := 0; seen < len(rings) && (seen < 256 || gain < tolerance); seen++ {
		// A prime stride above the number of rings visits each once, and mixes them.
		t.next = (t.next + 7919) % len(rings)
		if g := 1 - sumOver(rings[t.next], &t.price); g > gain {
			column, gain, isRing = rings[t.next], g, true
		}
	}
	return column, gain, isRing
}

// pivot brings a column into the basis, unless it gains nothing or no row can make way for it.
func (t *simplex) pivot(column Set, gain float64, isRing bool) (moved bool) {
	if gain < 1e-9 {
		return false
	}
	var rate [arcs]float64
	out, step := -1, math.Inf(1)
	for r := range t.rows {
		rate[r] = sumOver(column, &t.inverse[r])
		if rate[r] > tolerance && t.amount[r]/rate[r] < step {
			out, step = r, t.amount[r]/rate[r]
		}
	}
	if out < 0 {
		return false
	}
	lead := &t.inverse[out]
	for _, a := range t.rows {
		lead[a] /= rate[out]
		t.price[a] += gain * lead[a]
	}
	for r := range t.rows {
		if r == out || rate[r] == 0 {
			continue
		}
		t.amount[r] -= rate[r] * step
		row, factor := &t.inverse[r], rate[r]
		for _, a := range t.rows {
			row[a] -= factor * lead[a]
		}
	}
	t.amount[out], t.basis[out] = step, 0
	if isRing {
		t.basis[out] = column
	}
	return true
}
