package view

import (
	"slices"

	"gangline.dev/gangline/internal/explain"
	"gangline.dev/gangline/pkg/apis/v1alpha1"
	"gangline.dev/gangline/pkg/quota"
)

// TeamTree is how the GPUs are shared among the teams, and what each has had.
type TeamTree struct {
	// Teams has each team before those below it. It is empty if no quota is a team.
	Teams []Team `json:"teams"`
	// HalfLife is how long it takes for past use to count half. It is empty if past use does not count.
	HalfLife string `json:"halfLife,omitempty"`
	// WaitingCut is true if the line is too long to be listed whole, so that more may wait than Teams says.
	WaitingCut bool `json:"waitingCut,omitempty"`
}

// Team is a row of the tree. Its figures include the rows below it.
type Team struct {
	// Name is empty for the people who are charged to Parent itself, or at the top to no team.
	Name   string `json:"name,omitempty"`
	Parent string `json:"parent,omitempty"`
	// Depth is 0 at the top.
	Depth  int     `json:"depth"`
	Weight float64 `json:"weight"`
	// Share is the part of the cluster, from 0 to 1, that it gets while every row wants more.
	Share          float64 `json:"share"`
	GuaranteedGPUs int64   `json:"guaranteedGPUs"`
	// Had is nil for a team that the scheduler has not reported on.
	Had *TeamUse `json:"had,omitempty"`
	// WaitingGangs counts those in line, and WaitingGPUs the whole GPUs that they ask for.
	WaitingGangs int `json:"waitingGangs"`
	WaitingGPUs  int `json:"waitingGPUs"`
	// Problem is that of the quota's status.
	Problem string `json:"problem,omitempty"`
}

// TeamUse is what a team holds, and has used lately.
type TeamUse struct {
	GPUs           float64 `json:"gpus"`
	ReservedGPUs   float64 `json:"reservedGPUs,omitempty"`
	RecentGPUHours float64 `json:"recentGPUHours"`
	// RecentShare is its part of everyone's RecentGPUHours, from 0 to 1.
	RecentShare float64 `json:"recentShare"`
}

// TeamsOf needs Quotas and the Queue. The tree is that of the quotas, so it shows an edit at once.
func TeamsOf(s *Snapshot) TeamTree {
	ledger, shares := quota.NewLedger(), &s.Queue.Shares
	s.setQuotas(ledger)
	tree := TeamTree{Teams: []Team{}}
	if shares.HalfLife.Duration > 0 {
		tree.HalfLife = explain.Length(shares.HalfLife.Duration)
	}
	if root := ledger.Teams(); len(root.Teams) > 0 {
		tree.Teams = newTeamFigures(s).below(root, 1)
		line := s.Queue.Waiting
		tree.WaitingCut = len(line) < int(s.Queue.WaitingGangs) && !slices.ContainsFunc(line, func(g v1alpha1.WaitingGang) bool { return g.Position == 0 })
	}
	return tree
}

// Above returns the rows that the people of a team count in, from the top down. An empty name stands for no team.
func (tree TeamTree) Above(team string) (rows []Team) {
	// Each row comes before those below it, so going backwards finds the parents in turn.
	name := team
	for _, t := range slices.Backward(tree.Teams) {
		if t.Name == "" && t.Parent == team {
			rows = append(rows, t)
		} else if t.Name != "" && t.Name == name {
			rows, name = append(rows, t), t.Parent
		}
	}
	slices.Reverse(rows)
	return rows
}

// teamFigures has what is known of each team by its name, which is empty for the root.
type teamFigures struct {
	quotas map[string]*v1alpha1.UserQuota
	shares map[string]v1alpha1.TeamShare
	// waiting has the gangs in line of a team's own people.
	waiting map[string][]*v1alpha1.WaitingGang
	// recentHours is everyone's.
	recentHours float64
}

func newTeamFigures(s *Snapshot) *teamFigures {
	noTeam := s.Queue.Shares.NoTeam
	f := &teamFigures{
		quotas: map[string]*v1alpha1.UserQuota{}, shares: map[string]v1alpha1.TeamShare{"": {People: noTeam}},
		waiting: map[string][]*v1alpha1.WaitingGang{}, recentHours: noTeam.RecentGPUHours,
	}
	for _, q := range s.Quotas {
		f.quotas[q.Name] = q
	}
	for _, t := range s.Queue.Shares.Teams {
		f.shares[t.Name] = t
		if t.Parent == "" {
			f.recentHours += t.RecentGPUHours
		}
	}
	for i := range s.Queue.Waiting {
		if g := &s.Queue.Waiting[i]; g.Position > 0 {
			f.waiting[g.Team] = append(f.waiting[g.Team], g)
		}
	}
	return f
}

// below returns the rows below a team that has some share of the cluster.
func (f *teamFigures) below(parent *quota.Team, share float64) (rows []Team) {
	weights, hasPeople := 0.0, len(parent.Teams) > 0 && f.hasPeople(parent.Name)
	if hasPeople {
		weights = quota.WeightOfPeople
	}
	for _, t := range parent.Teams {
		weights += t.Weight
	}
	for _, t := range parent.Teams {
		row := Team{
			Name: t.Name, Parent: parent.Name, Depth: parent.Depth, Weight: t.Weight, Share: share * t.Weight / weights,
			GuaranteedGPUs: t.Floor / 1000, Problem: f.quotas[t.Name].Status.Problem,
		}
		if reported, ok := f.shares[t.Name]; ok {
			row.Had = f.use(reported.Had)
		}
		for within := range t.All() {
			row.addWaiting(f.waiting[within.Name])
		}
		rows = append(append(rows, row), f.below(t, row.Share)...)
	}
	if hasPeople {
		row := Team{Parent: parent.Name, Depth: parent.Depth, Weight: quota.WeightOfPeople, Share: share * quota.WeightOfPeople / weights}
		if reported, ok := f.shares[parent.Name]; ok {
			row.Had = f.use(reported.People)
		}
		row.addWaiting(f.waiting[parent.Name])
		rows = append(rows, row)
	}
	return rows
}

// hasPeople reports whether anyone is known to be charged to a team itself. If nobody is, the teams below it get all its share.
func (f *teamFigures) hasPeople(name string) bool {
	if q := f.quotas[name]; q != nil && (q.Spec.Default || len(q.Spec.Users)+len(q.Spec.Groups) > 0) {
		return true
	}
	return f.shares[name].People != (v1alpha1.Had{}) || len(f.waiting[name]) > 0
}

func (f *teamFigures) use(had v1alpha1.Had) *TeamUse {
	use := &TeamUse{GPUs: had.GPUs, ReservedGPUs: had.ReservedGPUs, RecentGPUHours: had.RecentGPUHours}
	if f.recentHours > 0 {
		use.RecentShare = had.RecentGPUHours / f.recentHours
	}
	return use
}

func (t *Team) addWaiting(gangs []*v1alpha1.WaitingGang) {
	for _, g := range gangs {
		t.WaitingGangs++
		t.WaitingGPUs += int(g.GPUs)
	}
}
