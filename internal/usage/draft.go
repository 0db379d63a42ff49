package usage

import (
	"slices"
	"time"

	"gangline.dev/gangline/pkg/apis/v1alpha1"
)

// pace says how much a replica has to write.
type pace struct {
	// leading is set on the controller's leader. Only the leader writes the quotas' status, and a
	// change in what a user holds at once.
	leading bool
	// maxAge is how old a UserUsage may get while nothing urgent changes.
	maxAge time.Duration
}

// draft is what one pass has to write.
type draft struct {
	// batches is keyed by family.
	batches map[string]*batch
	quotas  []*v1alpha1.UserQuota
}

// batch is the writes for one family of accounts.
type batch struct {
	// save is in the order of stageOf. None may be written unless those before it have been.
	save, remove []*v1alpha1.UserUsage
	// from is the stored AccountedUntil that the figures build on, or zero.
	from time.Time
}

// draft counts everything as of now. GPU time is counted from the stored object's AccountedUntil,
// and written together with the new AccountedUntil, on condition that the object has not changed. So
// a write that fails, is repeated or races with another replica's counts nothing twice.
func (b *Books) draft(now time.Time, p pace) draft {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.dropOverdue(now)
	b.updatePeople()
	b.changed = false
	tallies := b.tallies(now)
	d := draft{batches: map[string]*batch{}}
	active := map[string]bool{}
	for account, t := range tallies {
		if !t.blank(now) {
			active[family(account)] = true
		}
		if b.due(t, now, p) {
			d.batches[family(account)] = &batch{}
		}
	}
	if p.leading {
		d.quotas = b.staleQuotas(tallies, now)
	}
	for account, t := range tallies {
		blank := t.blank(now)
		if blank && (t.stored == nil || isLost(t.stored)) {
			// The rest of its family may still count on from its AccountedUntil.
			if !active[family(account)] {
				delete(b.usages, account)
				b.ledger.SetSpent(account, nil)
			}
			continue
		}
		writes := d.batches[family(account)]
		if writes == nil {
			continue
		}
		if t.stored != nil {
			writes.from = later(writes.from, t.stored.Status.AccountedUntil.Time)
		}
		if blank {
			writes.remove = append(writes.remove, t.stored)
		} else {
			writes.save = append(writes.save, t.usage(now))
		}
	}
	for _, writes := range d.batches {
		slices.SortFunc(writes.save, func(x, y *v1alpha1.UserUsage) int {
			return stageOf(tallies[x.Spec.User]) - stageOf(tallies[y.Spec.User])
		})
	}
	return d
}

// stageOf orders the writes of a family. A service account's pods count from the later AccountedUntil of its
// own object and its namespace's, so whichever of the two gets their time has to be written first.
func stageOf(t *tally) int {
	switch {
	case t.account == family(t.account):
		return 1
	case t.newest != nil || t.finished:
		return 0
	}
	return 2
}

func (b *Books) hasChanged() bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.updatePeople()
	return b.changed
}
