package usage

import "gangline.dev/gangline/pkg/quota"

// PriorityClasses returns those above the default priority that a user may name.
func (b *Books) PriorityClasses(u quota.User) quota.Classes {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.updatePeople()
	return b.ledger.PriorityClasses(u)
}
