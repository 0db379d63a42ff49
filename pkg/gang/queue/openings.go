package queue

import (
	"gangline.dev/gangline/pkg/gang"
	"gangline.dev/gangline/pkg/gang/cluster"
	"gangline.dev/gangline/pkg/quota"
)

// openings sums up some changes after which a gang might fit.
type openings struct {
	ledger *quota.Ledger
	nodes  map[string]bool
	owners map[string]quota.User
	// pools and accounts have the answers so far, which many classes share.
	pools    map[*gang.Pool]bool
	accounts map[string]bool
}

func (o *openings) add(change cluster.Change) {
	if !change.Opens {
		return
	}
	if o.owners == nil {
		o.nodes, o.owners, o.pools, o.accounts = map[string]bool{}, map[string]quota.User{}, map[*gang.Pool]bool{}, map[string]bool{}
	}
	o.owners[change.Owner.Name] = change.Owner
	if change.Node != "" {
		o.nodes[change.Node] = true
	}
}

// reach reports whether any is on a node of a pool.
func (o *openings) reach(pool *gang.Pool) bool {
	if pool == nil {
		return len(o.nodes) > 0
	}
	reaches, known := o.pools[pool]
	if !known {
		for name := range o.nodes {
			reaches = reaches || pool.Has(name)
		}
		o.pools[pool] = reaches
	}
	return reaches
}

// freeQuotaOf reports whether any lowers the usage of a class's owner, or of a total or a floor that they share.
func (o *openings) freeQuotaOf(c *class) bool {
	frees, known := o.accounts[c.rank.account]
	if !known {
		owner := c.rank.by.gang.Owner()
		floors := o.ledger.Floors(owner)
		for _, other := range o.owners {
			frees = frees || o.ledger.Account(other) == c.rank.account || o.ledger.Compete(owner, other) ||
				len(floors) > 0 && floors[len(floors)-1].Counts(other)
		}
		o.accounts[c.rank.account] = frees
	}
	return frees
}
