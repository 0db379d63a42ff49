package lifecycle

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"gangline.dev/gangline/pkg/gang"
)

const placeholderPrefix = "placeholder-"

// mostStageDoublings bounds how often the time doubles for which a later stage's places are kept.
const mostStageDoublings = 4

// PlaceholderID returns the ID for a member that has no pod. The name must tell it from all others:
// the ID of the member that it stands for will do.
func PlaceholderID(name string) string { return placeholderPrefix + name }

// IsPlaceholder reports whether a member stands for one that has no pod.
func IsPlaceholder(m *gang.Member) bool { return strings.HasPrefix(m.ID, placeholderPrefix) }

func placeholdersOf(plan *gang.Plan) (places []gang.Place) {
	for _, a := range plan.Assignments {
		if IsPlaceholder(a.Member) {
			places = append(places, a.Place)
		}
	}
	return places
}

// replacedBy returns the IDs of the placeholders whose places a plan takes over.
func replacedBy(plan *gang.Plan) (ids []string) {
	for _, a := range plan.Assignments {
		if a.Member.Replaces != "" {
			ids = append(ids, a.Member.Replaces)
		}
	}
	return ids
}

func idsOf(places []gang.Place) (ids []string) {
	for _, p := range places {
		ids = append(ids, p.Member.ID)
	}
	return ids
}

func keptFor(h gang.Hold) *gang.Member { return h.Places[0].Member }
func keptID(h gang.Hold) string        { return keptFor(h).ID }

// without returns the items whose IDs are not listed, and leaves the given slice as it is.
func without[T any](items []T, id func(T) string, ids []string) []T {
	if len(items) == 0 || len(ids) == 0 {
		return items
	}
	listed := make(map[string]bool, len(ids))
	for _, id := range ids {
		listed[id] = true
	}
	return except(items, func(item T) bool { return listed[id(item)] })
}

// except returns the items that fail a test. It leaves the given slice as it is, and copies it only if some pass.
func except[T any](items []T, test func(T) bool) []T {
	if !slices.ContainsFunc(items, test) {
		return items
	}
	return slices.DeleteFunc(slices.Clone(items), test)
}

func (s *step) addHolds(places []gang.Place, length time.Duration) {
	holds := slices.Grow(slices.Clip(s.state.Holds), len(places))
	for _, p := range places {
		if p.Node == "" {
			continue
		}
		holds = append(holds, gang.Hold{
			Kind: gang.Kept, Gang: s.observed.Key, Priority: s.state.Terms.Priority, Places: []gang.Place{p}, End: s.now.Add(length),
		})
	}
	s.state.Holds = holds
}

func (s *step) dropHolds(ids []string) {
	s.state.Holds = without(s.state.Holds, keptID, ids)
}

func (s *step) dropEndedHolds() {
	s.state.Holds = except(s.state.Holds, func(h gang.Hold) bool { return !s.now.Before(h.End) })
}

// pruneHolds gives up the places whose time is over, and of the others those that the gang's minimum
// does not need, the highest ranks first.
func (s *step) pruneHolds() {
	o := s.observed
	restarts := s.state.Comeback.restarts()
	if len(o.Placed) == 0 && !restarts {
		// A gang that has lost all its members queues like any other.
		s.dropHolds(s.state.Shortfall.Lost)
	}
	s.dropEndedHolds()
	if restarts {
		// Its new pods are still being made, so they do not show which places it needs.
		return
	}
	holds := s.state.Holds
	if byRank := func(a, b gang.Hold) int { return cmp.Compare(keptFor(a).Rank, keptFor(b).Rank) }; !slices.IsSortedFunc(holds, byRank) {
		holds = slices.Clone(holds)
		slices.SortStableFunc(holds, byRank)
	}
	missing := max(0, o.Spec.Min-len(o.Placed))
	if o.Spec.ByRole && len(holds) > 0 {
		holds = o.withoutSurplus(holds, missing)
	}
	s.state.Holds = holds[:min(len(holds), missing)]
}

// withoutSurplus drops the places of lost members that their role can do without, such as one that
// was replaced before it had gone. Those would count toward the minimum for members of another role.
func (o Observation) withoutSurplus(holds []gang.Hold, missing int) []gang.Hold {
	expected := slices.Clone(o.Spec.Later)
	for _, p := range o.Waiting {
		if !p.Extra {
			expected = append(expected, p.Member)
		}
	}
	unexpected := without(holds, keptID, o.match(holds, expected))
	if len(unexpected) == 0 {
		return holds
	}
	// Where some must go, the first is one whose rank a placed pod has by now.
	filled := map[slot]bool{}
	for _, p := range o.Placed {
		filled[slotOf(p.Member)] = true
	}
	isFilled := func(h gang.Hold) bool { return filled[slotOf(keptFor(h))] }
	isVacant := func(h gang.Hold) bool { return !isFilled(h) }
	unexpected = slices.Concat(slices.DeleteFunc(slices.Clone(unexpected), isFilled), slices.DeleteFunc(slices.Clone(unexpected), isVacant))
	var surplus []string
	for _, h := range unexpected[min(len(unexpected), max(0, missing-len(expected))):] {
		surplus = append(surplus, keptID(h))
	}
	return without(holds, keptID, surplus)
}

// slot is a member's role and rank.
type slot struct {
	role string
	rank int
}

func slotOf(m *gang.Member) slot { return slot{m.Role, m.Rank} }

// match returns for each member the ID of the placeholder that keeps a place for its rank, or else
// of one for its role in its segment, or "". No placeholder is given out twice.
func (o Observation) match(holds []gang.Hold, members []*gang.Member) []string {
	matches := make([]string, len(members))
	if len(holds) == 0 || len(members) == 0 {
		return matches
	}
	taken, left := make([]bool, len(holds)), min(len(holds), len(members))
	for _, slotOf := range []func(*gang.Member) slot{
		slotOf,
		func(m *gang.Member) slot { return slot{m.Role, o.Spec.Segments.Of(m.Rank)} },
	} {
		if left == 0 {
			break
		}
		// The free holds of each slot are a list, linked by their numbers from 1.
		first, next := make(map[slot]int, left), make([]int, len(holds))
		for i := len(holds) - 1; i >= 0; i-- {
			if !taken[i] {
				at := slotOf(keptFor(holds[i]))
				first[at], next[i] = i+1, first[at]
			}
		}
		for i, m := range members {
			if h := first[slotOf(m)] - 1; h >= 0 && matches[i] == "" {
				matches[i], taken[h], first[slotOf(m)] = keptID(holds[h]), true, next[h]
				left--
			}
		}
	}
	return matches
}
