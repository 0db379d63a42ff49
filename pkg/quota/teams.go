package quota

import (
	"cmp"
	"iter"
	"slices"
)

// MaxDepth is the most teams that may lie above one another.
const MaxDepth = 8

// WeightOfPeople is the weight that the own people of a team have together, beside the teams below it.
const WeightOfPeople = 1

// Team is a node in the tree by which GPUs are shared. A quota is a team if it has a parent, a weight
// or a floor of its own, or is the parent of another. The root has no name, and stands for the cluster:
// its people are those who are in no team.
type Team struct {
	Name   string
	Parent *Team
	// Teams are those right below it, by name.
	Teams []*Team
	// Depth is 0 for the root.
	Depth  int
	Weight float64
	// Floor is in thousandths of a GPU.
	Floor int64
	// Flaw says why the team is right below the root although its quota names a parent.
	Flaw Flaw

	quota *Quota
	// held counts the GPUs of everyone below it, and heldByPeople those of its own people.
	held, heldByPeople int64
}

// Flaw is what is wrong with the parent that a quota names.
type Flaw string

// The flaws.
const (
	MissingParent Flaw = "MissingParent"
	// Cycle is a quota that would be above itself.
	Cycle Flaw = "Cycle"
	// TooDeep is a quota that would have MaxDepth teams above it.
	TooDeep Flaw = "TooDeep"
)

// Flaws returns those of some quotas, by name.
func Flaws(quotas []Quota) map[string]Flaw {
	flaws := map[string]Flaw{}
	for t := range newRules(quotas).root.All() {
		if t.Flaw != "" {
			flaws[t.Name] = t.Flaw
		}
	}
	return flaws
}

// Held returns the thousandths of a GPU that are charged to the team and to those below it.
func (t *Team) Held() int64 { return t.held }

// HeldByPeople returns the part of Held that is charged to the team itself.
func (t *Team) HeldByPeople() int64 { return t.heldByPeople }

// Contains reports whether another team is this one, or below it.
func (t *Team) Contains(other *Team) bool {
	for other.Depth > t.Depth {
		other = other.Parent
	}
	return other == t
}

// All yields the team and those below it, each before the teams that it contains.
func (t *Team) All() iter.Seq[*Team] {
	return func(yield func(*Team) bool) { t.walk(yield) }
}

func (t *Team) walk(yield func(*Team) bool) bool {
	return yield(t) && !slices.ContainsFunc(t.Teams, func(below *Team) bool { return !below.walk(yield) })
}

func (t *Team) charge(gpus int64) {
	t.heldByPeople += gpus
	for ; t != nil; t = t.Parent {
		t.held += gpus
	}
}

// Teams returns the root of the tree, which lasts until the next SetQuotas.
func (l *Ledger) Teams() *Team { return l.rules.root }

// TeamOf returns the team that u is charged to, or the root if there is none.
func (l *Ledger) TeamOf(u User) *Team { return l.holder(u).team }

// IsTeam reports whether the quota is a team by its own fields. Any other is one only while it is a parent.
func (q *Quota) IsTeam() bool { return q.Parent != "" || q.Weight > 0 || q.TotalGuaranteed != nil }

// plant makes the tree of some quotas, which are in the order of their names, and returns its root.
func plant(quotas []Quota) *Team {
	p := planter{root: &Team{Weight: 1}, byName: map[string]*Quota{}}
	for i := range quotas {
		quotas[i].team, p.byName[quotas[i].Name] = nil, &quotas[i]
	}
	for i := range quotas {
		if q := &quotas[i]; q.IsTeam() {
			p.teamOf(q)
		}
	}
	for i := range quotas {
		if t := quotas[i].team; t != nil {
			t.Parent.Teams = append(t.Parent.Teams, t)
		}
	}
	return p.root
}

type planter struct {
	root   *Team
	byName map[string]*Quota
}

// teamOf makes a quota's team and those above it, unless they exist.
func (p planter) teamOf(q *Quota) *Team {
	if q.team != nil {
		return q.team
	}
	t := &Team{Name: q.Name, Parent: p.root, Weight: cmp.Or(q.Weight, 1), quota: q}
	if q.TotalGuaranteed != nil {
		t.Floor = *q.TotalGuaranteed
	}
	switch parent := p.byName[q.Parent]; {
	case q.Parent == "":
	case parent == nil:
		t.Flaw = MissingParent
	case p.isAboveItself(q):
		t.Flaw = Cycle
	case p.teamOf(parent).Depth == MaxDepth:
		t.Flaw = TooDeep
	default:
		t.Parent = parent.team
	}
	t.Depth, q.team = t.Parent.Depth+1, t
	return t
}

func (p planter) isAboveItself(q *Quota) bool {
	above := p.byName[q.Parent]
	for left := len(p.byName); above != nil && above != q && left > 0; left-- {
		above = p.byName[above.Parent]
	}
	return above == q
}

// teamAmong chooses one team for a user whom several cover. One that names the user beats one that names
// a group. Among equals it is the deepest in the tree, and then the first by name.
func (r rules) teamAmong(covering [][]*Quota) *Team {
	best := r.root
	for _, quotas := range covering {
		for _, q := range quotas {
			if q.team != nil && q.team.Depth > best.Depth {
				best = q.team
			}
		}
		if best != r.root {
			break
		}
	}
	return best
}

// above yields the quotas of the teams above a quota, the nearest first.
func (q *Quota) above() iter.Seq[*Quota] {
	return func(yield func(*Quota) bool) {
		for t := q.team; t != nil && t.Depth > 1; t = t.Parent {
			if !yield(t.Parent.quota) {
				return
			}
		}
	}
}

// withThoseAbove returns the quotas whose totals bind whoever some quotas cover, by name.
func withThoseAbove(covering [][]*Quota) []*Quota {
	all := slices.Concat(covering...)
	for _, q := range all {
		all = slices.AppendSeq(all, q.above())
	}
	return distinct(all)
}
