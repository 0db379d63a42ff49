// Package giveway decides which of a namespace's incomplete gangs get its ResourceQuotas.
//
// A ResourceQuota admits pods one by one, and charges those that wait. So several gangs can each get
// a part of their pods, and none the rest. Decide picks those that must give theirs up, and says
// when they may try again. The package does no I/O, reads no clock, and knows nothing of nodes.
package giveway

import (
	"cmp"
	"slices"
	"time"
)

// StarvesAfter is the age from which a gang keeps its pods even if it cannot get the rest yet. It
// then gathers the quota as that comes free, so that smaller gangs do not pass it for ever.
const StarvesAfter = 10 * time.Minute

// Limit is what one ResourceQuota allows of one resource.
type Limit struct {
	Quota, Resource string
	Hard, Used      int64
}

// State is what a gang's workload is doing about its missing pods.
type State int

const (
	// Growing means that it has just made some, or has just been resumed.
	Growing State = iota
	// Stalled means that it has made none for a while.
	Stalled
	// Suspended means that it has given way, and has no pods.
	Suspended
)

// Gang is a gang that lacks pods.
type Gang struct {
	Key      string
	Priority int32
	Since    time.Time
	State    State
	// Fixed is true if it cannot give way, because it runs or cannot be suspended.
	Fixed bool
	// Has is what its pods count against each limit, and Lacks what the missing ones would.
	Has, Lacks []int64
}

// Shortage is a limit that refuses some of a gang's missing pods.
type Shortage struct {
	Limit
	// Has and Lacks are the gang's.
	Has, Lacks int64
}

// Never reports whether the limit is too low for the gang even with no other pod in the namespace.
func (s Shortage) Never() bool { return s.Has+s.Lacks > s.Hard }

// Yield is a gang that must give up its pods.
type Yield struct {
	Key string
	// To is the key of a gang that needs the room, or empty if this one can never fit.
	To string
}

// Decision is what to do in a namespace.
type Decision struct {
	// Short has each stalled gang that a limit holds back, by key.
	Short  map[string]Shortage
	Yield  []Yield
	Resume []string
	// Wake is when the decision may change by itself, or zero.
	Wake time.Time
}

// Decide changes neither of its arguments.
func Decide(limits []Limit, gangs []Gang, now time.Time) Decision {
	gangs = slices.SortedFunc(slices.Values(gangs), inTurn)
	d := Decision{Short: map[string]Shortage{}}
	var short []Gang
	for _, g := range gangs {
		if s, found := shortage(limits, g); found && g.State == Stalled {
			d.Short[g.Key], short = s, append(short, g)
		}
		if at := g.Since.Add(StarvesAfter); at.After(now) && (d.Wake.IsZero() || at.Before(d.Wake)) {
			d.Wake = at
		}
	}
	d.Yield, d.Resume = yields(limits, short, now), resumes(limits, gangs, now)
	return d
}

func inTurn(a, b Gang) int {
	if a.Fixed != b.Fixed {
		if a.Fixed {
			return -1
		}
		return 1
	}
	return cmp.Or(cmp.Compare(b.Priority, a.Priority), a.Since.Compare(b.Since), cmp.Compare(a.Key, b.Key))
}

func (g Gang) starves(now time.Time) bool { return !now.Before(g.Since.Add(StarvesAfter)) }

// shortage returns a limit that refuses a gang, and one that always will if there is one.
func shortage(limits []Limit, g Gang) (worst Shortage, found bool) {
	for i, l := range limits {
		s := Shortage{l, g.Has[i], g.Lacks[i]}
		if s.Lacks > 0 && (s.Never() || !found && l.Used+s.Lacks > l.Hard) {
			worst, found = s, true
		}
	}
	return worst, found
}

func neverFits(limits []Limit, g Gang) bool {
	s, found := shortage(limits, g)
	return found && s.Never()
}

// room is what is left of each limit.
type room []int64

func roomIn(limits []Limit) room {
	r := make(room, len(limits))
	for i, l := range limits {
		r[i] = l.Hard - l.Used
	}
	return r
}

func (r room) add(amounts []int64, sign int64) {
	for i, amount := range amounts {
		r[i] += sign * amount
	}
}

// holds reports whether the room has all of some amounts, and whether it has at least some of each.
func (r room) holds(amounts []int64) (all, some bool) {
	all, some = true, true
	for i, amount := range amounts {
		if amount > 0 {
			all, some = all && r[i] >= amount, some && r[i] > 0
		}
	}
	return all, some
}

// yields hands out again what the short gangs could give up: to each in turn that it would complete.
func yields(limits []Limit, short []Gang, now time.Time) (all []Yield) {
	left := roomIn(limits)
	for _, g := range short {
		if !g.Fixed {
			left.add(g.Has, 1)
		}
	}
	// needed has, for each limit, the first gang that keeps its pods and is short of that limit.
	needed := make([]string, len(limits))
	var others []Gang
	for _, g := range short {
		wants := room(slices.Clone(g.Lacks))
		if !g.Fixed {
			wants.add(g.Has, 1)
		}
		// Of the gangs that want a limit, only the first that starves gathers it. Two would share it for ever.
		fits, _ := left.holds(wants)
		gathers := g.starves(now) && !sharesAny(wants, needed)
		if neverFits(limits, g) || !fits && !gathers {
			others = append(others, g)
			continue
		}
		left.add(wants, -1)
		for i, l := range limits {
			if g.Lacks[i] > 0 && l.Used+g.Lacks[i] > l.Hard {
				needed[i] = cmp.Or(needed[i], g.Key)
			}
		}
	}
	for _, g := range others {
		y, holdsAny := Yield{Key: g.Key}, false
		for i, amount := range g.Has {
			if amount > 0 {
				y.To, holdsAny = cmp.Or(y.To, needed[i]), true
			}
		}
		switch {
		case g.Fixed || !holdsAny:
		case neverFits(limits, g):
			// It may keep others from making even their first pod, and those cannot be seen.
			all = append(all, Yield{Key: g.Key})
		case y.To != "":
			all = append(all, y)
		}
	}
	return all
}

// sharesAny reports whether some amounts are of a limit that another gang needs.
func sharesAny(amounts []int64, needed []string) bool {
	for i, amount := range amounts {
		if amount > 0 && needed[i] != "" {
			return true
		}
	}
	return false
}

// resumes returns the suspended gangs for which there is room, beside what the others still lack.
func resumes(limits []Limit, gangs []Gang, now time.Time) (keys []string) {
	gangs = slices.DeleteFunc(slices.Clone(gangs), func(g Gang) bool { return neverFits(limits, g) })
	left := roomIn(limits)
	for _, g := range gangs {
		if g.State != Suspended {
			left.add(g.Lacks, -1)
		}
	}
	for _, g := range gangs {
		if fits, some := left.holds(g.Lacks); g.State == Suspended && (fits || some && g.starves(now)) {
			keys = append(keys, g.Key)
			left.add(g.Lacks, -1)
		}
	}
	return keys
}
