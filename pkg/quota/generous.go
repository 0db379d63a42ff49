package quota

import (
	"cmp"
	"maps"
	"slices"
	"strings"
)

// subject is what a limit is on: a resource, a GPU model, or GPU time. A person's own limit on a
// resource and their teams' totals of it have one subject, since the tightest of them binds.
type subject struct {
	kind Kind
	name string
}

// generous is the most generous limits of some people. A person who has no limit on something does not
// lift the others' limit on it.
type generous struct {
	// bySubject has all limits on a subject of the one person whom they allow the most, the tightest first.
	bySubject map[subject][]Allowance
	// classes has the priority classes that any of the people is given, and classQuotas who says so.
	classes, classQuotas map[string]bool
	times                TimeLimits
}

// generousOf returns the limits of one person, whom some quotas cover.
func generousOf(covering [][]*Quota) generous {
	g := generous{map[subject][]Allowance{}, map[string]bool{}, map[string]bool{}, timeLimitsOf(covering)}
	classes := classesOf(covering)
	for _, name := range classes.Quotas {
		g.classQuotas[name] = true
	}
	for _, name := range classes.Names {
		// Whoever administers a namespace can bind anyone to it, so that must not yield the system's classes.
		if !strings.HasPrefix(name, "system-") {
			g.classes[name] = true
		}
	}
	for _, a := range slices.Concat(ownLimits(covering), totalLimits(covering)) {
		s := subject{PerUser, a.Name}
		switch a.Kind {
		case Model:
			s = subject{Model, strings.Join(words(a.Name), " ")}
		case Hours:
			s = subject{kind: Hours}
		}
		g.bySubject[s] = append(g.bySubject[s], a)
	}
	for _, same := range g.bySubject {
		slices.SortFunc(same, func(a, b Allowance) int { return cmp.Or(compareAmounts(a, b), inOrder(a, b)) })
	}
	return g
}

func (g *generous) merge(other generous) {
	g.times = g.times.orLonger(other.times)
	for s, limits := range other.bySubject {
		if g.bySubject[s] == nil || allowsMore(limits, g.bySubject[s]) {
			g.bySubject[s] = limits
		}
	}
	maps.Copy(g.classes, other.classes)
	maps.Copy(g.classQuotas, other.classQuotas)
}

// allowsMore orders all lists of limits, so that every program makes the same choice.
func allowsMore(a, b []Allowance) bool {
	shared := min(len(a), len(b))
	rejects := func(limits []Allowance) int {
		return len(slices.DeleteFunc(slices.Clone(limits), func(l Allowance) bool { return !l.Reject }))
	}
	if order := cmp.Or(slices.CompareFunc(a[:shared], b[:shared], compareAmounts), cmp.Compare(len(b), len(a))); order != 0 {
		return order > 0
	}
	return cmp.Or(cmp.Compare(rejects(a), rejects(b)), slices.CompareFunc(a, b, inOrder)) < 0
}

var daysOf = map[Period]float64{Day: 1, Week: 7, Month: 30}

// compareAmounts compares two limits on one subject, and GPU-hours by what they come to in a day.
func compareAmounts(a, b Allowance) int {
	if a.Kind == Hours {
		return cmp.Compare(float64(a.Limit)/daysOf[Period(a.Name)], float64(b.Limit)/daysOf[Period(b.Name)])
	}
	return cmp.Compare(a.Limit, b.Limit)
}

// inOrder puts limits as a person has them: their own before the totals, and GPUs first.
func inOrder(a, b Allowance) int {
	rank := func(l Allowance) int {
		r := 2 * slices.Index([]Kind{PerUser, Model, Hours, Total}, l.Kind)
		if l.Name != GPU {
			r++
		}
		return r
	}
	return cmp.Or(cmp.Compare(rank(a), rank(b)), cmp.Compare(a.Name, b.Name), cmp.Compare(a.Quota, b.Quota))
}

// limits returns the limits as a namespace has them.
func (g *generous) limits() []Allowance {
	limits := slices.Concat(slices.Collect(maps.Values(g.bySubject))...)
	for i := range limits {
		limits[i].OfPeople = true
	}
	slices.SortFunc(limits, inOrder)
	return limits
}

func (g *generous) priorityClasses() Classes {
	return Classes{Quotas: slices.Sorted(maps.Keys(g.classQuotas)), Names: slices.Sorted(maps.Keys(g.classes))}
}
