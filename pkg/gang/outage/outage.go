// Package outage tells nodes that have died from nodes that the control plane merely cannot hear. It
// knows only when each node fell silent.
package outage

import (
	"slices"
	"sort"
	"time"
)

// together is how close in time two nodes fall silent if they do so at once. Kubernetes notices a
// silent node within about a minute, and taints a few nodes each second.
const together = 2 * time.Minute

// Silence is a node that cannot be reached.
type Silence struct {
	// Since is when it fell silent.
	Since time.Time
	// Widespread is true while most nodes that were in reach then have fallen silent with it. Their
	// work has probably not stopped, and there would be nowhere to move it.
	Widespread bool
	// Counted is when the wait for the node began: Since, or when the silence ceased to be widespread.
	Counted time.Time
}

// Judge brings the silences of a cluster with so many nodes up to date, and returns the names of
// those that it changed.
func Judge(silent map[string]Silence, nodes int, now time.Time) (changed []string) {
	times := make([]time.Time, 0, len(silent))
	for _, s := range silent {
		times = append(times, s.Since)
	}
	slices.SortFunc(times, time.Time.Compare)
	before := func(at time.Time) int {
		return sort.Search(len(times), func(i int) bool { return !times[i].Before(at) })
	}
	for name, s := range silent {
		// Nodes that had died long before say nothing about the control plane.
		earlier := before(s.Since.Add(-together))
		with := before(s.Since.Add(together)) - earlier
		widespread := with > 1 && 2*with > nodes-earlier
		if widespread == s.Widespread {
			continue
		}
		// Nodes come back one by one, so those that are still silent get their whole wait again.
		s.Widespread, s.Counted = widespread, now
		silent[name] = s
		changed = append(changed, name)
	}
	return changed
}
