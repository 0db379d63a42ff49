package usage

import (
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"gangline.dev/gangline/internal/accounting"
	"gangline.dev/gangline/pkg/apis/v1alpha1"
	"gangline.dev/gangline/pkg/quota"
)

// setUsage takes in what has been counted. A UserUsage that is deleted is remembered: its hours go on
// binding, and the next pass makes it again.
func (b *Books) setUsage(old, current *v1alpha1.UserUsage) {
	b.changed = true
	if old != nil && accounting.IsUsageOfItsUser(old) {
		b.usages[old.Spec.User] = &v1alpha1.UserUsage{
			ObjectMeta: metav1.ObjectMeta{Name: old.Name, Labels: old.Labels, Annotations: old.Annotations},
			Spec:       old.Spec, Status: old.Status,
		}
	}
	if current != nil && accounting.IsUsageOfItsUser(current) {
		b.usages[current.Spec.User] = current
		b.people.SawUsage(current)
	}
}

// isLost reports whether a UserUsage is only remembered, and no longer in the cluster.
func isLost(u *v1alpha1.UserUsage) bool { return u.ResourceVersion == "" }

// Usages returns everyone's figures as of now by the name of their UserUsage, whether or not it exists.
// They must not be changed.
func (b *Books) Usages(now time.Time) map[string]*v1alpha1.UserUsage {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.dropOverdue(now)
	all := map[string]*v1alpha1.UserUsage{}
	// A settled one has no tally.
	for _, u := range b.usages {
		all[u.Name] = u
	}
	for _, t := range b.tallies(now) {
		u := t.usage(now)
		all[u.Name] = u
	}
	return all
}

// accountedUntil returns the time up to which an owner's pods have been counted. A service account
// moves between its own account and its namespace's as quotas come and go, so both are asked.
func (b *Books) accountedUntil(owner quota.User) time.Time {
	var until time.Time
	for _, account := range []string{owner.Name, family(owner.Name)} {
		if u := b.usages[account]; u != nil {
			until = later(until, u.Status.AccountedUntil.Time)
		}
	}
	return until
}

// family names the accounts that pods can move between: a namespace's and its service accounts'.
// They are written together, or accountedUntil would skip time that only one of them had counted.
func family(account string) string {
	if namespace := (quota.User{Name: account}).Namespace(); namespace != "" {
		return quota.NamespaceUser(namespace).Name
	}
	return account
}

// uncounted drops the finished runs that have no GPU time left to count, and returns the runs of the
// pods that still hold GPUs, up to now. The caller holds the lock, and the books are ready.
//
// A replica whose watch was stalled learns late that a pod has gone, and would charge for the delay.
// So of the runs that began before AccountedUntil, only as many GPUs count on from there as the
// writer of that time saw in use.
func (b *Books) uncounted(now time.Time) (running []run) {
	held := map[string]int64{}
	for account, u := range b.usages {
		if gpus, holds := u.Status.Used[quota.GPU]; holds {
			held[family(account)] += accounting.Amount(quota.GPU, gpus)
		}
	}
	earliest := accounting.FirstMonth(now)
	keep := func(kept []run, r run) []run {
		until := b.accountedUntil(r.owner)
		if r.end.Unix() <= max(r.start.Unix(), until.Unix(), earliest.Unix()) {
			return kept
		}
		if r.start.Unix() < until.Unix() {
			name := family(r.owner.Name)
			r.gpus = min(r.gpus, held[name])
			held[name] -= r.gpus
		}
		if r.gpus <= 0 {
			return kept
		}
		return append(kept, r)
	}
	for _, h := range b.holdings {
		for at, starts := range h.starts {
			for _, r := range starts.runs(h.owner, at, b.accountedUntil(h.owner), now) {
				running = keep(running, r)
			}
		}
	}
	var finished []run
	for _, r := range b.runs {
		finished = keep(finished, r)
	}
	b.runs = finished
	return running
}
