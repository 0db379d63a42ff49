package usage

import "gangline.dev/gangline/pkg/quota"

// PriorityClasses returns those above the default priority that a user may name.
func (b *Books) PriorityClasses(u quota.User) quota.Classes {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.updatePeople()
	return b.ledger.PriorityClasses(u)
}

// TimeLimits returns how long a user's jobs may run and stand idle.
func (b *Books) TimeLimits(u quota.User) quota.TimeLimits {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.updatePeople()
	return b.ledger.TimeLimits(u)
}

// Floors returns those that a user stands on, with their use now.
func (b *Books) Floors(u quota.User) quota.Floors {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.ledger.Floors(u)
}
