package usage

import "gangline.dev/gangline/pkg/quota"

// Names reports whether a quota names a service account or its namespace.
func (b *Books) Names(u quota.User) bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.ledger.Names(u)
}
