package usage

import (
	"k8s.io/apimachinery/pkg/types"

	"gangline.dev/gangline/pkg/quota"
)

// Holds returns what a pod is charged, which is nothing while it waits.
func (b *Books) Holds(uid types.UID) quota.Resources {
	b.mu.Lock()
	defer b.mu.Unlock()
	if p := b.pods[uid]; p != nil && p.charged() && !p.exempt() {
		return p.requests
	}
	return nil
}
