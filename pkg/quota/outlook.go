package quota

import "slices"

// Outlook is how the limits look to one waiting job, beside what is charged.
type Outlook struct {
	// Reserved is kept for other jobs, and counts against all limits of its owners. ReservedFromOwner
	// counts against no total: its jobs wait for their owners' own limits, so a team would gain
	// nothing by leaving room for them.
	Reserved, ReservedFromOwner []Charge
	// Released is charged to other jobs, which must give it up to this one.
	Released []Charge
}

// Assume makes Check, Models and Allowances answer under an outlook, until it is called again. It
// does not change what Used returns.
func (l *Ledger) Assume(o Outlook) { l.outlook = o }

// Limited reports whether any limit binds u.
func (l *Ledger) Limited(u User) bool { return len(l.holder(u).limits) > 0 }

// Compete reports whether what other holds counts against a limit of u.
func (l *Ledger) Compete(u, other User) bool {
	ours, theirs := l.holder(u), l.holder(other)
	return slices.ContainsFunc(ours.limits, func(a Allowance) bool {
		a.Account = ours.accountName
		return theirs.drawsOn(a)
	})
}

func (h *holder) drawsOn(a Allowance) bool {
	if a.Kind == Total {
		return slices.ContainsFunc(h.totals, func(t Allowance) bool { return t.Quota == a.Quota && t.Name == a.Name })
	}
	return a.Kind != Hours && h.accountName == a.Account
}

// sum adds up what some charges count against an allowance.
func (l *Ledger) sum(a Allowance, charges []Charge) (amount int64) {
	for _, c := range charges {
		switch {
		case !l.holder(c.User).drawsOn(a):
		case a.Kind != Model:
			amount = Plus(amount, c.Resources[a.Name], 1)
		case MatchModel(a.Name, c.Model):
			amount = Plus(amount, c.Resources[GPU], 1)
		}
	}
	return amount
}
