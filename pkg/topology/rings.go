package topology

import (
	"math"
	"math/rand/v2"
	"slices"
)

// An arc is one direction between two of up to exactGPUs GPUs, and has the number from*exactGPUs + to.
// That lets a Set hold a ring's arcs.
const arcs = exactGPUs * exactGPUs

// The effort that one ring count may take, in rings looked at.
const (
	fullEffort  = 1 << 22
	quickEffort = 1 << 10
)

// tolerance is far above the rounding errors of relax, and far below any real difference.
const tolerance = 1e-6

// rings returns the most directed rings through all of up to exactGPUs GPUs, and whether it proved that
// no more fit.
//
// This is an integer packing problem. Its linear relaxation gives a ceiling that is nearly always
// reached, and a search then looks for that many rings, or proves that they do not exist.
func (g graph) rings(effort int) (count int, exact bool) {
	if len(g) == 2 {
		return g[0][1], true
	}
	all := g.allRings(nil, 0, 0, FirstN(len(g))&^1)
	if len(all) == 0 {
		return 0, true
	}
	s := ringSearch{n: len(g)}
	for i, row := range g {
		copy(s.unused[i*exactGPUs:], row)
	}
	var whole []Set
	s.price, whole = relax(all, &s.unused)
	ceiling := tolerance
	for a, links := range s.unused {
		ceiling += s.price[a] * float64(links)
	}
	exact = true
	// A ring and its reverse share no arc, so two always fit.
	for count = int(ceiling); count > 2; count-- {
		found, sure := s.reach(all, whole, count, effort)
		if found {
			break
		}
		exact = exact && sure
	}
	return count, exact
}

// allRings appends every way to finish a ring that began at GPU 0.
func (g graph) allRings(found []Set, ring Set, at int, left Set) []Set {
	if left == 0 && g[at][0] > 0 {
		return append(found, ring|SetOf(at*exactGPUs))
	}
	for next := range left.All() {
		if g[at][next] > 0 {
			found = g.allRings(found, ring|SetOf(at*exactGPUs+next), next, left&^SetOf(next))
		}
	}
	return found
}

type ringSearch struct {
	n int
	// unused counts the links of each arc that no chosen ring uses.
	unused [arcs]int
	// price makes every ring cost at least 1, so no more rings fit than the unused links are worth.
	price [arcs]float64
	// effort is what the current attempt may still spend.
	effort int
}

// reach reports whether count rings fit, and whether that answer is certain. An unlucky early choice can
// cost a search very long, so it makes ever longer attempts in different, repeatable orders. Every other
// attempt starts from some of the whole rings of the relaxation, which leaves little to search.
func (s *ringSearch) reach(all, whole []Set, count, effort int) (found, sure bool) {
	shuffler := rand.New(rand.NewPCG(1, 1))
	for attempt, allowed := 0, 4*len(all)+256; effort > 0; attempt++ {
		try := *s
		try.effort = allowed
		var start []Set
		if attempt%2 == 0 {
			start = whole[:min(count, max(0, len(whole)-attempt/2))]
		}
		var full Set
		for _, ring := range start {
			full |= try.take(ring)
		}
		if try.fit(avoiding(all, full), count-len(start)) {
			return true, true
		}
		if try.effort >= 0 && len(start) == 0 {
			return false, true
		}
		effort -= allowed - try.effort + len(all)
		allowed += allowed / 4
		shuffler.Shuffle(len(all), func(i, j int) { all[i], all[j] = all[j], all[i] })
		shuffler.Shuffle(len(whole), func(i, j int) { whole[i], whole[j] = whole[j], whole[i] })
	}
	return false, false
}

// take spends a link on each arc of ring, and returns the arcs that have none left.
func (s *ringSearch) take(ring Set) (full Set) {
	for a := range ring.All() {
		s.unused[a]--
		if s.unused[a] == 0 {
			full |= SetOf(a)
		}
	}
	return full
}

func avoiding(rings []Set, full Set) []Set {
	return slices.DeleteFunc(slices.Clone(rings), func(ring Set) bool { return ring&full != 0 })
}

// fit reports whether count more rings fit, each taken from options any number of times. It reorders options.
func (s *ringSearch) fit(options []Set, count int) bool {
	if count == 0 {
		return true
	}
	s.effort -= len(options) + 16
	if s.effort < 0 {
		return false
	}
	arc, ok := s.tightestArc(options, count)
	if !ok {
		return false
	}
	through := 0
	for i, ring := range options {
		if ring.Has(arc) {
			options[i], options[through] = options[through], ring
			through++
		}
	}
	// Rings over the least used links go first: they keep the most options open.
	slices.SortStableFunc(options[:through], func(a, b Set) int { return s.plenty(b) - s.plenty(a) })
	for i, ring := range options[:through] {
		before := s.unused
		full := s.take(ring)
		if s.fit(avoiding(options[i:], full), count-1) {
			return true
		}
		s.unused = before
		s.effort -= len(options) / 8
		if s.effort < 0 {
			return false
		}
	}
	return s.fit(options[through:], count)
}

func (s *ringSearch) plenty(ring Set) (links int) {
	for a := range ring.All() {
		links += s.unused[a]
	}
	return links
}

// tightestArc returns the arc to decide next, or false if count more rings cannot fit.
func (s *ringSearch) tightestArc(options []Set, count int) (int, bool) {
	var users [arcs]int
	var usable Set
	for _, ring := range options {
		usable |= ring
		for a := range ring.All() {
			users[a]++
		}
	}
	var out, in [exactGPUs]int
	worth := tolerance
	for a := range usable.All() {
		out[a/exactGPUs] += s.unused[a]
		in[a%exactGPUs] += s.unused[a]
		worth += s.price[a] * float64(s.unused[a])
	}
	if worth < float64(count) || slices.Min(out[:s.n]) < count || slices.Min(in[:s.n]) < count {
		return 0, false
	}
	best, least := 0, math.MaxInt
	for a := range usable.All() {
		// An arc that some ring must use comes before one that may stay idle.
		idle := max(0, min(out[a/exactGPUs], in[a%exactGPUs])-count-s.unused[a]+1)
		if key := idle<<16 + users[a]; key < least {
			best, least = a, key
		}
	}
	return best, true
}
