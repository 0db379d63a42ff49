package workload

import (
	"math"
	"strconv"
	"strings"
)

// fields is a part of an unstructured object. Its readers copy nothing, and take a value of the
// wrong type for a missing one.
type fields = map[string]any

func field[T any](object fields, path ...string) T {
	var value any = object
	for _, step := range path {
		parent, _ := value.(fields)
		value = parent[step]
	}
	typed, _ := value.(T)
	return typed
}

// items reads a list of objects.
func items(object fields, path ...string) []fields {
	list := field[[]any](object, path...)
	all := make([]fields, len(list))
	for i, item := range list {
		all[i], _ = item.(fields)
	}
	return all
}

// number reads a count, or returns the fallback where there is none.
func number(object fields, fallback int, path ...string) int {
	if n, ok := field[any](object, path...).(int64); ok {
		return int(max(0, min(n, math.MaxInt32)))
	}
	return fallback
}

// product multiplies two counts. It stops at MaxInt32, so that sums of products do not overflow.
func product(a, b int) int { return min(a*b, math.MaxInt32) }

// index reads a label that counts from 0. A missing or wrong one is 0.
func index(label string) int {
	n, _ := strconv.ParseUint(label, 10, 31)
	return int(n)
}

// ordinal reads the number that ends a name such as worker-3.
func ordinal(name string) int { return index(name[strings.LastIndexByte(name, '-')+1:]) }
