package quota

import "maps"

// Copy returns a ledger with the same quotas and charges, which another goroutine may use.
func (l *Ledger) Copy() *Ledger {
	c := *l
	c.rules, c.spent, c.holders = newRules(l.rules.quotas), maps.Clone(l.spent), make(map[string][]*holder, len(l.holders))
	for name, holders := range l.holders {
		for _, h := range holders {
			held := newUsage()
			held.merge(h.held)
			c.holders[name] = append(c.holders[name], &holder{user: h.user, held: held})
		}
	}
	c.rebuild()
	return &c
}
