package fair

import (
	"cmp"
	"maps"
	"slices"

	"gangline.dev/gangline/pkg/gang"
	"gangline.dev/gangline/pkg/quota"
)

// path has, from the top of the tree down, the GPUs that count against each team for each unit of its weight.
type path [quota.MaxDepth + 1]float64

// Rank is how much an owner has had. The lower goes first.
type Rank struct {
	teams *path
	// own is the owner's dominant share of the cluster, with their past use.
	own float64
}

// Rank returns an owner's. Its teams' part follows Weigh. The rest is out of date once the owner's
// holdings change, or when NoteAll or Advance says so.
func (s *Shares) Rank(u quota.User) Rank {
	ledger := s.cluster.Ledger()
	return Rank{&s.team(ledger.TeamOf(u)).path, s.ownShare(u, ledger.Used(u))}
}

func (s *Shares) ownShare(u quota.User, held quota.Resources) float64 {
	nodes := &s.cluster.Nodes
	return nodes.DominantShare(held) + nodes.ShareOfGPUs(s.pastOf(u))
}

// Compare orders two ranks.
func (r Rank) Compare(other Rank) int {
	return cmp.Or(r.CompareTeams(other), cmp.Compare(r.own, other.own))
}

// CompareTeams orders two ranks by their teams alone.
func (r Rank) CompareTeams(other Rank) int {
	if r.teams == other.teams {
		return 0
	}
	return slices.Compare(r.teams[:], other.teams[:])
}

// Turn is a waiting gang, with the rank that its owner will have when its turn comes.
type Turn struct {
	Gang *gang.Gang
	Rank Rank
}

// Project returns gangs in the order in which they would start if each fitted in its turn and none
// ended. Compare is the order of the line.
func (s *Shares) Project(gangs []*gang.Gang, compare func(a, b *Turn) int) []*gang.Gang {
	ledger, depth := s.cluster.Ledger(), 0
	turns, paths := make([]*Turn, len(gangs)), make([]path, len(gangs))
	for i, g := range gangs {
		turns[i] = &Turn{Gang: g, Rank: Rank{teams: &paths[i]}}
	}
	for t := range ledger.Teams().All() {
		if len(t.Teams) > 0 {
			depth = max(depth, t.Depth+1)
		}
	}
	slices.SortFunc(turns, compare)
	held := map[string]quota.Resources{}
	for _, t := range turns {
		owner := t.Gang.Owner()
		account := ledger.Account(owner)
		if held[account] == nil {
			held[account] = maps.Clone(ledger.Used(owner))
		}
		t.Rank.own = s.ownShare(owner, held[account])
		for _, m := range slices.Concat(t.Gang.Minimum()...) {
			held[account].Add(m.Charge, 1)
		}
	}
	// The order within each team is settled before that between it and its siblings.
	for level := depth - 1; level >= 0; level-- {
		slices.SortFunc(turns, compare)
		s.projectLevel(turns, level)
	}
	slices.SortFunc(turns, compare)
	ordered := make([]*gang.Gang, len(turns))
	for i, t := range turns {
		ordered[i] = t.Gang
	}
	return ordered
}

func (s *Shares) projectLevel(turns []*Turn, level int) {
	ahead := map[*quota.Team]int64{}
	for _, t := range turns {
		of := s.cluster.Ledger().TeamOf(t.Gang.Owner())
		within, _ := group(of, level)
		t.Rank.teams[level] = s.load(of, level, ahead[within])
		for _, m := range slices.Concat(t.Gang.Minimum()...) {
			ahead[within] += m.Charge[quota.GPU]
		}
	}
}
