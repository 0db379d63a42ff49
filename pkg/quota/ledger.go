package quota

import (
	"iter"
	"maps"
	"slices"
)

// Ledger knows the quotas and what everyone holds. It is not safe for concurrent use: even its
// questions fill a cache.
type Ledger struct {
	rules  rules
	people People
	// namespaces follows from rules and people.
	namespaces held
	// holders has, for each user name, an entry for each list of groups that the user was seen with.
	holders  map[string][]*holder
	accounts map[string]*usage
	totals   map[string]*sums
	spent    map[string]Spent
	outlook  Outlook
	// room counts how many more holders may be made before those are dropped that hold nothing and
	// that nobody has asked about.
	room int
}

// minRoom keeps the cost of dropping idle holders negligible.
const minRoom = 1024

// holder is one User. Their held resources are enough to rebuild all sums when the quotas change.
// The other fields cache what the quotas mean for them, so that a charge costs only a few additions.
type holder struct {
	user User
	held usage

	accountName string
	account     *usage
	quotas      []*Quota
	limits      []Allowance
	// totals has those of the limits that the user shares with others.
	totals []Allowance
	floor  int64
	team   *Team
	times  TimeLimits
	// asked is true if the holder was looked up since the last rebuild.
	asked bool
}

type usage struct {
	resources *sums
	// models counts thousandths of a GPU by model.
	models *sums
}

func newUsage() usage { return usage{newSums(), newSums()} }

func (u usage) merge(other usage) {
	u.resources.mergeAll(other.resources)
	u.models.mergeAll(other.models)
}

// NewLedger returns a ledger with no quotas and no charges.
func NewLedger() *Ledger {
	l := &Ledger{rules: newRules(nil), spent: map[string]Spent{}}
	l.rebuild()
	return l
}

// SetQuotas replaces the quotas, and counts every charge afresh under them. The quotas' names must
// differ, and the caller must not change their maps afterwards.
func (l *Ledger) SetQuotas(quotas []Quota) {
	l.rules = newRules(quotas)
	l.namespaces = l.rules.hold(l.people)
	l.rebuild()
}

func (l *Ledger) rebuild() {
	old := l.holders
	l.holders, l.accounts, l.totals = map[string][]*holder{}, map[string]*usage{}, map[string]*sums{}
	for t := range l.rules.root.All() {
		t.held, t.heldByPeople = 0, 0
	}
	kept := 0
	for _, holders := range old {
		for _, was := range holders {
			if len(was.held.resources.all()) == 0 && !was.asked {
				continue
			}
			h := l.newHolder(was.user)
			h.held = was.held
			h.account.merge(h.held)
			h.team.charge(h.held.resources.low[GPU])
			for _, a := range h.totals {
				l.totals[a.Quota].merge(h.held.resources, a.Name)
			}
			kept++
		}
	}
	l.room = minRoom + kept/2
}

func (l *Ledger) holder(u User) *holder {
	for _, h := range l.holders[u.Name] {
		if slices.Equal(h.user.Groups, u.Groups) {
			h.asked = true
			return h
		}
	}
	l.room--
	if l.room < 0 {
		l.rebuild()
	}
	return l.newHolder(User{Name: u.Name, Groups: slices.Clone(u.Groups)})
}

func (l *Ledger) newHolder(u User) *holder {
	charged := l.rules.charged(u)
	if l.accounts[charged.Name] == nil {
		fresh := newUsage()
		l.accounts[charged.Name] = &fresh
	}
	covering := l.rules.covering(charged)
	h := &holder{
		user: u, held: newUsage(),
		accountName: charged.Name, account: l.accounts[charged.Name],
		quotas: distinct(slices.Concat(covering...)), floor: floorOf(covering),
		team: l.rules.teamAmong(covering), times: timeLimitsOf(covering),
	}
	h.limits = slices.Concat(ownLimits(covering), totalLimits(covering))
	if len(h.quotas) == 0 {
		h.limits, h.times = l.namespaces.limits[charged.Namespace()], l.namespaces.times[charged.Namespace()]
	}
	for _, a := range h.limits {
		if a.Kind != Total {
			continue
		}
		h.totals = append(h.totals, a)
		if l.totals[a.Quota] == nil {
			l.totals[a.Quota] = newSums()
		}
	}
	l.holders[u.Name] = append(l.holders[u.Name], h)
	return h
}

// Add records a charge, whether or not it fits.
func (l *Ledger) Add(c Charge) { l.charge(c, 1) }

// Remove undoes the Add of an equal charge exactly, even if the quotas have changed since.
func (l *Ledger) Remove(c Charge) { l.charge(c, -1) }

func (l *Ledger) charge(c Charge, sign int64) {
	h := l.holder(c.User)
	for name, amount := range c.Resources {
		h.held.resources.add(name, sign*amount)
		h.account.resources.add(name, sign*amount)
	}
	h.team.charge(sign * c.Resources[GPU])
	for _, a := range h.totals {
		l.totals[a.Quota].add(a.Name, sign*c.Resources[a.Name])
	}
	if c.Model != "" {
		h.held.models.add(c.Model, sign*c.Resources[GPU])
		h.account.models.add(c.Model, sign*c.Resources[GPU])
	}
}

// SetSpent records an account's GPU time in the current periods. Nil means none.
func (l *Ledger) SetSpent(account string, spent Spent) {
	if len(spent) == 0 {
		delete(l.spent, account)
		return
	}
	l.spent[account] = maps.Clone(spent)
}

// Account returns who is charged for u: u, or the namespace of a service account that no quota names.
func (l *Ledger) Account(u User) string { return l.holder(u).accountName }

// Used returns what u's account holds. The result may be the ledger's own, and change with it.
func (l *Ledger) Used(u User) Resources { return l.holder(u).account.resources.all() }

// HeldAs returns the thousandths of a GPU that u holds under this name and these groups.
func (l *Ledger) HeldAs(u User) int64 { return l.holder(u).held.resources.get(GPU) }

// Holders yields the users who hold anything, in no order. The ledger must not be asked about others meanwhile.
func (l *Ledger) Holders() iter.Seq[User] {
	return func(yield func(User) bool) {
		for _, holders := range l.holders {
			for _, h := range holders {
				if len(h.held.resources.all()) > 0 && !yield(h.user) {
					return
				}
			}
		}
	}
}

// Covering returns the names of the quotas that cover u, in order.
func (l *Ledger) Covering(u User) []string { return namesOf(l.holder(u).quotas) }

// Enclosing returns the names of the quotas that cover u and of the teams above those, in order.
func (l *Ledger) Enclosing(u User) []string {
	return namesOf(withThoseAbove([][]*Quota{l.holder(u).quotas}))
}

func namesOf(quotas []*Quota) (names []string) {
	for _, q := range quotas {
		names = append(names, q.Name)
	}
	return names
}

// Check returns nil if u may hold ask as well now, under their own limits, every covering total and
// their GPU-hours. Limits on models are left to whoever chooses nodes: see Models. Of several
// refusals it returns one that can never fit, if there is one.
func (l *Ledger) Check(u User, ask Resources) *Refusal {
	h := l.holder(u)
	var first *Refusal
	for _, a := range h.limits {
		if a.Kind == Model {
			continue
		}
		r := l.filled(h, a).Check(ask)
		if r != nil && r.Never {
			return r
		}
		if first == nil {
			first = r
		}
	}
	return first
}

// Models returns the limits on GPU models that bind u. A GPU counts against each that matches it.
func (l *Ledger) Models(u User) []Allowance {
	h := l.holder(u)
	var limits []Allowance
	for _, a := range h.limits {
		if a.Kind == Model {
			limits = append(limits, l.filled(h, a))
		}
	}
	return limits
}

// Allowances returns every limit that binds u: their own, then the totals.
func (l *Ledger) Allowances(u User) []Allowance {
	h := l.holder(u)
	var limits []Allowance
	for _, a := range h.limits {
		limits = append(limits, l.filled(h, a))
	}
	return limits
}

func (l *Ledger) filled(h *holder, a Allowance) Allowance {
	a.Account = h.accountName
	switch a.Kind {
	case PerUser:
		a.Used = h.account.resources.get(a.Name)
	case Total:
		a.Used = l.totals[a.Quota].get(a.Name)
	case Hours:
		a.Used = l.spent[h.accountName][Period(a.Name)]
	case Model:
		for model, amount := range h.account.models.all() {
			if MatchModel(a.Name, model) {
				a.Used = Plus(a.Used, amount, 1)
			}
		}
	}
	a.Reserved = l.sum(a, l.outlook.Reserved)
	if a.Kind != Total {
		a.Reserved = Plus(a.Reserved, l.sum(a, l.outlook.ReservedFromOwner), 1)
	}
	a.Used = Plus(a.Used, a.Reserved, 1) - l.sum(a, l.outlook.Released)
	return a
}
