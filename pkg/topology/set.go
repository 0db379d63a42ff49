package topology

import (
	"iter"
	"math/bits"
	"strconv"
	"strings"
)

// MaxGPUs is the most GPUs that one machine may have.
const MaxGPUs = 64

// Set is a set of one machine's GPUs: bit i stands for the GPU with index i.
type Set uint64

// SetOf returns the set of the given indexes, which must be from 0 to MaxGPUs-1.
func SetOf(indexes ...int) Set {
	var s Set
	for _, i := range indexes {
		s |= 1 << i
	}
	return s
}

// FirstN returns the set of the GPUs 0 to n-1.
func FirstN(n int) Set { return Set(1)<<n - 1 }

// Len counts the GPUs in s.
func (s Set) Len() int { return bits.OnesCount64(uint64(s)) }

// Has reports whether GPU i is in s.
func (s Set) Has(i int) bool { return s&(1<<i) != 0 }

// All yields the indexes in s in ascending order.
func (s Set) All() iter.Seq[int] {
	return func(yield func(int) bool) {
		for rest := uint64(s); rest != 0; rest &= rest - 1 {
			if !yield(bits.TrailingZeros64(rest)) {
				return
			}
		}
	}
}

// String lists the indexes, with runs of three or more as ranges: "0-3,6,7".
func (s Set) String() string {
	var parts []string
	for s != 0 {
		first := s.First()
		run := bits.TrailingZeros64(^uint64(s >> first))
		if run < 3 {
			run = 1
			parts = append(parts, strconv.Itoa(first))
		} else {
			parts = append(parts, strconv.Itoa(first)+"-"+strconv.Itoa(first+run-1))
		}
		s &^= FirstN(run) << first
	}
	return strings.Join(parts, ",")
}

// First returns the lowest index in s, which must not be empty.
func (s Set) First() int { return bits.TrailingZeros64(uint64(s)) }

// Subsets yields every subset of s that has k GPUs, those with the lowest indexes first.
func (s Set) Subsets(k int) iter.Seq[Set] {
	return func(yield func(Set) bool) { extend(0, s, k, yield) }
}

func extend(chosen, rest Set, k int, yield func(Set) bool) bool {
	if k == 0 {
		return yield(chosen)
	}
	for ; rest.Len() >= k; rest &= rest - 1 {
		if !extend(chosen|rest&-rest, rest&(rest-1), k-1, yield) {
			return false
		}
	}
	return true
}

// before reports whether the lowest index in which s and t differ is in s.
func (s Set) before(t Set) bool {
	differ := s ^ t
	return s&differ&-differ != 0
}
