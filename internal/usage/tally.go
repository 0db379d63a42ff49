package usage

import (
	"fmt"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"gangline.dev/gangline/internal/accounting"
	"gangline.dev/gangline/pkg/apis/v1alpha1"
	"gangline.dev/gangline/pkg/quota"
)

// tally is one account's figures at one time.
type tally struct {
	sums
	account string
	// stored is nil if the account has had no UserUsage yet.
	stored *v1alpha1.UserUsage
	// newest is the account's newest pod, whose stamp has the user's latest known groups, or nil.
	newest  *pod
	groups  *v1alpha1.KnownGroups
	models  quota.Resources
	gpuTime accounting.GPUTime
	// runs and losses are what the stored history lacks, and what the historian adds to it.
	runs      []run
	losses    []loss
	historian *historian
	// finished is set if there is a loss, a run that is over, or time in a team that the user has left. A replica
	// that starts may find no trace of those, so the tally is written at once.
	finished bool
}

// tallies counts every account that has pods, or a UserUsage that is not settled. The caller holds the lock.
func (b *Books) tallies(now time.Time) map[string]*tally {
	running := b.uncounted(now)
	all := map[string]*tally{}
	of := func(account string) *tally {
		t := all[account]
		if t == nil {
			t = &tally{sums: newSums(), account: account, stored: b.usages[account], models: quota.Resources{}, gpuTime: accounting.GPUTime{}}
			t.groups, t.historian = b.people.GroupsOf(account), b.historian
			if t.stored != nil {
				t.gpuTime = accounting.Recorded(t.stored, now)
			}
			all[account] = t
		}
		return t
	}
	firstMonth := accounting.FirstMonth(now).Format(accounting.MonthLayout)
	for account, u := range b.usages {
		if !isSettled(u, firstMonth) {
			of(account)
		}
	}
	for _, h := range b.holdings {
		t := of(b.ledger.Account(h.owner))
		t.add(h.sums)
		t.models.Add(h.models, 1)
		if t.newest == nil || newer(h.newest, t.newest) {
			t.newest = h.newest
		}
	}
	for _, r := range slices.Concat(running, b.runs) {
		r.start = later(later(r.start, b.accountedUntil(r.owner)), accounting.FirstMonth(now))
		t := of(b.ledger.Account(r.owner))
		t.gpuTime.Add(r.gpus, r.start, r.end, now)
		t.runs, t.finished = append(t.runs, r), t.finished || b.historian.teams.moved(r.owner, r.start, b.ledger)
	}
	for _, r := range b.runs {
		of(b.ledger.Account(r.owner)).finished = true
	}
	for _, l := range b.historian.losses.uncounted(b.usages, now) {
		t := of(b.ledger.Account(l.owner))
		t.losses, t.finished = append(t.losses, l), true
	}
	b.historian.tidy(all, now)
	return all
}

// isSettled reports whether a UserUsage is kept only for its history, and needs no write until its user is back.
func isSettled(u *v1alpha1.UserUsage, firstMonth string) bool {
	s, spent, months := &u.Status, &u.Status.GPUSeconds, u.Status.History.Months
	return !isLost(u) && len(s.Used) == 0 && s.WaitingPods == 0 && spent.Day.IsZero() && spent.Week.IsZero() && spent.Month.IsZero() &&
		len(months) > 0 && months[len(months)-1].Month >= firstMonth
}

func newer(a, b *pod) bool {
	if !a.CreationTimestamp.Equal(&b.CreationTimestamp) {
		return a.CreationTimestamp.After(b.CreationTimestamp.Time)
	}
	return a.UID > b.UID
}

// usage returns the tally as an object to write.
func (t *tally) usage(now time.Time) *v1alpha1.UserUsage {
	u := &v1alpha1.UserUsage{ObjectMeta: metav1.ObjectMeta{Name: accounting.UsageName(t.account)}, Spec: v1alpha1.UserUsageSpec{User: t.account}}
	if t.stored != nil {
		u = t.stored.DeepCopy()
	}
	until := u.Status.AccountedUntil.Time
	u.Status = t.figures()
	// A leader whose clock is behind its predecessor's must not turn AccountedUntil back.
	u.Status.AccountedUntil = metav1.NewTime(later(now.Truncate(time.Second), until))
	u.Status.Groups, u.Status.History = t.groups.DeepCopy(), t.historian.extended(t, now)
	hours := func(p quota.Period) float64 { return float64(t.gpuTime[p]) / 3600e3 }
	u.Status.Summary = fmt.Sprintf("%.1f today, %.1f this week, %.1f this month", hours(quota.Day), hours(quota.Week), hours(quota.Month))
	return u
}

// figures returns the part of the status that tells whether a write is due.
func (t *tally) figures() v1alpha1.UserUsageStatus {
	s := v1alpha1.UserUsageStatus{
		Used: accounting.List(t.used), Waiting: accounting.List(t.waiting), WaitingPods: t.waitingPods,
		GPUModels: map[string]resource.Quantity{}, GPUSeconds: t.gpuTime.Seconds(),
	}
	for model, gpus := range t.models {
		s.GPUModels[model] = accounting.Quantity(quota.GPU, gpus)
	}
	return s
}

// blank reports whether the account has nothing worth a UserUsage.
func (t *tally) blank(now time.Time) bool {
	if t.newest != nil || t.finished || !t.gpuTime.IsZero() || t.stored != nil && accounting.HasHistory(t.stored, now) {
		return false
	}
	if t.stored == nil || isLost(t.stored) {
		return true
	}
	// Hours that an administrator has set to zero stay on record while their periods last. Without
	// AccountedUntil, a replica that starts would count the pods that have ended once more.
	until := t.stored.Status.AccountedUntil.Time
	return until.Before(accounting.CountedFrom(now)) || !accounting.Recorded(t.stored, until).IsZero()
}

// due reports whether a tally should be written now. If only its GPU time has grown, it is written
// once the stored one is maxAge old, or as soon as it reaches a limit on GPU-hours.
func (b *Books) due(t *tally, now time.Time, p pace) bool {
	if t.stored == nil || isLost(t.stored) {
		return !t.blank(now)
	}
	if t.finished || t.blank(now) {
		return true
	}
	was, is := &t.stored.Status, t.figures()
	aged := now.Sub(was.AccountedUntil.Time) >= p.maxAge
	same := equality.Semantic.DeepEqual
	sameHoldings := was.WaitingPods == is.WaitingPods && same(was.Used, is.Used) && same(was.Waiting, is.Waiting) && same(was.GPUModels, is.GPUModels)
	if !sameHoldings && (p.leading || aged) {
		return true
	}
	if same(was.GPUSeconds, is.GPUSeconds) && len(t.runs) == 0 && (len(was.History.Months) > 0 || t.gpuTime.IsZero()) {
		// Neither is there new time, nor are there hours that a history has yet to be made of.
		return false
	}
	if t.newest != nil {
		spent := t.gpuTime.Spent()
		for _, a := range b.allowances(t.newest.owner, now) {
			if a.Kind == quota.Hours && a.Used < a.Limit && spent[quota.Period(a.Name)] >= a.Limit {
				return true
			}
		}
	}
	return aged
}
