package quota

import (
	"maps"
	"math"
)

// Plus returns sum + amount*n, or the largest int64 if that is more.
func Plus(sum, amount, n int64) int64 {
	if amount > 0 && n > (math.MaxInt64-max(sum, 0))/amount {
		return math.MaxInt64
	}
	return sum + amount*n
}

// sums adds up amounts by name. Taking an amount off again is exact, however large the sum had grown.
type sums struct {
	// low has the lower 64 bits of each sum that are not zero, and high the rest, which is rarely needed.
	low  Resources
	high map[string]int64
}

func newSums() *sums { return &sums{low: Resources{}} }

func (s *sums) add(name string, by int64) {
	before := s.low[name]
	shift(s.low, name, by)
	switch after := before + by; {
	case by > 0 && after < before:
		s.carry(name, 1)
	case by < 0 && after > before:
		s.carry(name, -1)
	}
}

func (s *sums) carry(name string, by int64) {
	if s.high == nil {
		s.high = map[string]int64{}
	}
	shift(s.high, name, by)
}

// merge adds one of another's sums to the sum of the same name.
func (s *sums) merge(other *sums, name string) {
	s.add(name, other.low[name])
	if high := other.high[name]; high != 0 {
		s.carry(name, high)
	}
}

func (s *sums) mergeAll(other *sums) {
	for name := range other.all() {
		s.merge(other, name)
	}
}

// get returns a sum, or the largest int64 if it is more.
func (s *sums) get(name string) int64 {
	if s.high[name] > 0 {
		return math.MaxInt64
	}
	return s.low[name]
}

// all returns what get does, for every name.
func (s *sums) all() Resources {
	if len(s.high) == 0 {
		return s.low
	}
	all := maps.Clone(s.low)
	for name := range s.high {
		all[name] = s.get(name)
	}
	return all
}

// shift adds to one amount, and keeps no zeros.
func shift(amounts map[string]int64, name string, by int64) {
	amounts[name] += by
	if amounts[name] == 0 {
		delete(amounts, name)
	}
}
