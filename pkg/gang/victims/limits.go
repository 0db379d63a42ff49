package victims

import (
	"gangline.dev/gangline/pkg/gang"
	"gangline.dev/gangline/pkg/gang/cluster"
	"gangline.dev/gangline/pkg/quota"
)

// limits are the floors of owners and teams, and the disruption budgets, as amounts that evictions draw on.
type limits struct {
	left  map[limit]int64
	draws map[*cluster.Occupant][]draw
	// budgetRefused is true once a disruption budget has kept a candidate out.
	budgetRefused bool
}

// limit names an account, a team or a disruption budget.
type limit struct {
	account, disruptionBudget string
	team                      *quota.Team
}

func limitOf(f quota.Floor) limit { return limit{account: f.Account, team: f.Team} }

type draw struct {
	on     limit
	amount int64
}

func newLimits(txn *cluster.Txn, targets []*target, newcomer []quota.Charge) *limits {
	l, ledger := &limits{left: map[limit]int64{}, draws: map[*cluster.Occupant][]draw{}}, txn.Cluster.Ledger()
	// GPUs that an owner is about to lose anyway, or only has a hold on, do not count toward their guarantee.
	unsure, gain := map[limit]int64{}, map[limit]int64{}
	add := func(to map[limit]int64, charges ...quota.Charge) {
		for _, c := range charges {
			for _, f := range ledger.Floors(c.User) {
				to[limitOf(f)] += c.Resources[quota.GPU]
			}
		}
	}
	for o := range txn.Cluster.Occupants() {
		if o.Leaving {
			add(unsure, o.Charge())
		}
	}
	// Nor do idle GPUs and those of guests, which no guarantee protects. A gang that is moved loses none.
	exempt := map[*cluster.Occupant]bool{}
	for _, t := range targets {
		for _, o := range t.candidate.occupants {
			lost := t.grounds == gang.Idle || t.grounds == gang.Guest
			if lost && !exempt[o] {
				add(unsure, o.Charge())
			}
			exempt[o] = exempt[o] || lost || t.grounds == gang.Moved
		}
	}
	for _, charges := range txn.Cluster.Holds() {
		add(unsure, charges...)
	}
	add(gain, newcomer...)
	txn.Meter.Spend(txn.Cluster.Roster.Len(), cluster.Weighing)
	for _, t := range targets {
		for _, o := range t.candidate.occupants {
			if o.Leaving || l.draws[o] != nil {
				continue
			}
			for _, f := range ledger.Floors(o.Member.Owner) {
				on := limitOf(f)
				// A team's floor does not protect its people from each other.
				if _, shared := gain[on]; !exempt[o] && (!shared || f.Team == nil) {
					used := f.Used - unsure[on]
					l.note(o, on, o.Charge().Resources[quota.GPU], used+gain[on]-min(used, f.GPUs))
				}
			}
			for _, b := range txn.Filters.Budgets(o.Member) {
				l.note(o, limit{disruptionBudget: b.Name}, 1, int64(b.Allowed))
				txn.Refused = true
			}
		}
	}
	return l
}

func (l *limits) note(o *cluster.Occupant, on limit, amount, left int64) {
	if known, seen := l.left[on]; !seen || left < known {
		l.left[on] = left
	}
	l.draws[o] = append(l.draws[o], draw{on, amount})
}

// allow leaves out each candidate that would overdraw a limit after those before it.
func (l *limits) allow(order []*candidate) []*candidate {
	return l.allowShielding(order, func(c *candidate) bool { return !c.unshielded })
}

// allowShielding is allow, where disruption budgets protect only some candidates. The others still draw on them.
func (l *limits) allowShielding(order []*candidate, shielded func(*candidate) bool) (allowed []*candidate) {
	if len(l.draws) == 0 {
		return order
	}
	drawn, counted := map[limit]int64{}, map[*cluster.Occupant]bool{}
	for _, c := range order {
		var draws []draw
		for _, o := range c.occupants {
			if !counted[o] {
				draws = append(draws, l.draws[o]...)
			}
		}
		over := false
		for _, d := range draws {
			drawn[d.on] += d.amount
			isBudget := d.on.disruptionBudget != ""
			if d.amount > 0 && drawn[d.on] > l.left[d.on] && (!isBudget || shielded(c)) {
				over, l.budgetRefused = true, l.budgetRefused || isBudget
			}
		}
		if over {
			for _, d := range draws {
				drawn[d.on] -= d.amount
			}
			continue
		}
		for _, o := range c.occupants {
			counted[o] = true
		}
		allowed = append(allowed, c)
	}
	return allowed
}

// budgetInTheWay names a disruption budget that the gang would overdraw if it heeded none, or returns
// "" if it would not fit even so.
func (l *limits) budgetInTheWay(cl clearing, candidates []*candidate) string {
	if !l.budgetRefused {
		return ""
	}
	room := cl.along(l.allowShielding(candidates, func(*candidate) bool { return false }))
	if room == nil {
		return ""
	}
	drawn := map[limit]int64{}
	for _, c := range room.candidates {
		for _, o := range c.occupants {
			for _, d := range l.draws[o] {
				drawn[d.on] += d.amount
				if d.on.disruptionBudget != "" && !c.unshielded && drawn[d.on] > l.left[d.on] {
					return d.on.disruptionBudget
				}
			}
		}
	}
	return ""
}
