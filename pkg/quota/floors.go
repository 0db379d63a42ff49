package quota

// Floor is GPUs that one account, or one team, may take back from everybody else. The zero Floor is none.
type Floor struct {
	// Account is set for a user's own floor, and else Team.
	Account string
	Team    *Team
	// GPUs and Used are in thousandths.
	GPUs, Used int64

	ledger *Ledger
}

// Floors are those that a user stands on: their own, and then those of their teams, the nearest first.
type Floors []Floor

// Floors returns the floors of u that are above zero, with their use now.
func (l *Ledger) Floors(u User) (floors Floors) {
	h := l.holder(u)
	if h.floor > 0 {
		floors = append(floors, Floor{Account: h.accountName, GPUs: h.floor, Used: h.account.resources.get(GPU), ledger: l})
	}
	for t := h.team; t != nil; t = t.Parent {
		if t.Floor > 0 {
			floors = append(floors, Floor{Team: t, GPUs: t.Floor, Used: t.held, ledger: l})
		}
	}
	return floors
}

// Holding returns the nearest floor that has room for so many more thousandths of a GPU, or the zero
// Floor. The nearest is the one that holds against the most people.
func (floors Floors) Holding(gpus int64) Floor {
	for _, f := range floors {
		if gpus > 0 && gpus <= f.GPUs-f.Used {
			return f
		}
	}
	return Floor{}
}

// Exists reports whether f is not the zero Floor.
func (f Floor) Exists() bool { return f.GPUs > 0 }

// Counts reports whether what u holds counts toward the floor.
func (f Floor) Counts(u User) bool {
	if f.Team != nil {
		return f.Team.Contains(f.ledger.TeamOf(u))
	}
	return f.Exists() && f.ledger.Account(u) == f.Account
}

// HoldsAgainst reports whether GPUs may be taken from u to meet the floor, and not by u from those on it.
func (f Floor) HoldsAgainst(u User) bool { return f.Exists() && !f.Counts(u) }

// Shortfall says why a team's floor cannot always be met.
type Shortfall struct {
	// Total names the quota whose total is too small, or is empty if the cluster is.
	Total string
	// GPUs is what that has, and Promised what the floors of all teams within it add up to, in thousandths.
	GPUs, Promised int64
}

// Shortfalls returns, by name, the teams below the root whose floors cannot all be met at once. The
// cluster has so many thousandths of a GPU.
func (t *Team) Shortfalls(gpus int64) map[string]Shortfall {
	found := map[string]Shortfall{}
	for limit := range t.All() {
		has, limited := gpus, true
		if limit.quota != nil {
			has, limited = limit.quota.Total[GPU]
		}
		promised := limit.promised()
		if !limited || promised <= has {
			continue
		}
		for within := range limit.All() {
			if within.Floor > 0 {
				found[within.Name] = Shortfall{Total: limit.Name, GPUs: has, Promised: promised}
			}
		}
	}
	return found
}

// promised returns the GPUs that it takes to meet the team's floor and those below it, as far as their totals allow.
func (t *Team) promised() (below int64) {
	for _, team := range t.Teams {
		takes := team.promised()
		if total, limited := team.quota.Total[GPU]; limited {
			takes = min(takes, total)
		}
		below = Plus(below, takes, 1)
	}
	return max(t.Floor, below)
}
