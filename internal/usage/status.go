package usage

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/api/resource"

	"gangline.dev/gangline/internal/accounting"
	"gangline.dev/gangline/internal/explain"
	"gangline.dev/gangline/pkg/apis/v1alpha1"
	"gangline.dev/gangline/pkg/quota"
)

// How many users a UserQuota's status lists, and how many of them its summary.
const (
	maxListed  = 200
	maxSummary = 4
)

// coverage is what falls under one quota.
type coverage struct {
	sums
	// users has, by account, the newest covered pod; or nil for a named user who has none.
	users map[string]*pod
}

// staleQuotas returns the quotas whose status has changed, with the new status. The caller holds the lock.
func (b *Books) staleQuotas(tallies map[string]*tally, now time.Time) []*v1alpha1.UserQuota {
	covered := map[string]*coverage{}
	for name, q := range b.quotas {
		covered[name] = &coverage{sums: newSums(), users: map[string]*pod{}}
		for _, user := range q.Spec.Users {
			covered[name].users[strings.TrimSpace(user)] = nil
		}
	}
	for _, h := range b.holdings {
		b.addHeld(covered, h)
		account := b.ledger.Account(h.owner)
		for _, name := range b.ledger.Enclosing(h.owner) {
			covered[name].add(h.sums)
		}
		for _, name := range b.ledger.Covering(h.owner) {
			c := covered[name]
			if newest := c.users[account]; newest == nil || newer(h.newest, newest) {
				c.users[account] = h.newest
			}
		}
	}
	held := accounting.PublishHeld(b.ledger, b.namespaces)
	problems := teamProblems(b.ledger.Teams(), b.quotas, b.sizes)
	var stale []*v1alpha1.UserQuota
	for name, q := range b.quotas {
		status := b.status(covered[name], tallies, now)
		status.ObservedGeneration, status.Namespaces, status.Problem = q.Generation, held[name], problems[name]
		for field, value := range accounting.UnreadableTimes(&q.Spec) {
			status.Problem = strings.TrimSpace(status.Problem + " " + explain.UnreadableLimit(name, field, value) + ".")
		}
		if !equality.Semantic.DeepEqual(status, q.Status) {
			q = q.DeepCopy()
			q.Status = status
			stale = append(stale, q)
		}
	}
	return stale
}

func (b *Books) status(c *coverage, tallies map[string]*tally, now time.Time) v1alpha1.UserQuotaStatus {
	sumsOf := func(account string) sums {
		if t := tallies[account]; t != nil {
			return t.sums
		}
		return sums{}
	}
	accounts := slices.SortedFunc(maps.Keys(c.users), func(a, b string) int {
		x, y := sumsOf(a), sumsOf(b)
		return cmp.Or(cmp.Compare(y.used[quota.GPU], x.used[quota.GPU]), cmp.Compare(y.waitingPods, x.waitingPods), cmp.Compare(a, b))
	})
	listed := accounts[:min(len(accounts), maxListed)]
	status := v1alpha1.UserQuotaStatus{Used: withGPUs(c.used), Waiting: withGPUs(c.waiting), MoreUsers: int32(len(accounts) - len(listed))}
	var summary []string
	for _, account := range listed {
		user := quota.User{Name: account}
		charged := user
		if p := c.users[account]; p != nil {
			user, charged = p.owner, p.owner
		} else if known := b.people.GroupsOf(account); known != nil {
			charged = b.ledger.UserOf(account, known.Digests)
		}
		s, allowances := sumsOf(account), b.allowances(user, now)
		entry := v1alpha1.CoveredUser{User: account, Team: b.ledger.TeamOf(charged).Name, Used: accounting.List(s.used), Waiting: accounting.List(s.waiting), WaitingPods: s.waitingPods}
		for _, a := range allowances {
			if a.Kind != quota.Total {
				entry.Limits = append(entry.Limits, explain.QuotaUse(a))
			}
		}
		status.Users = append(status.Users, entry)
		if len(summary) < maxSummary {
			summary = append(summary, brief(account, s, allowances))
		}
	}
	if more := len(accounts) - len(summary); more > 0 {
		summary = append(summary, fmt.Sprintf("and %d more", more))
	}
	status.Summary = strings.Join(summary, ", ")
	return status
}

// withGPUs lists GPUs even when there are none, so that kubectl's column shows 0 and not a blank.
func withGPUs(r quota.Resources) corev1.ResourceList {
	list := accounting.List(r)
	if _, ok := list[quota.GPU]; !ok {
		list[quota.GPU] = resource.Quantity{}
	}
	return list
}

// brief gives one user's GPUs, like "user-a 6/8 (4 waiting)".
func brief(account string, s sums, allowances []quota.Allowance) string {
	gpus := quota.Allowance{Kind: quota.PerUser, Name: quota.GPU}
	text := account + " " + explain.QuotaAmount(gpus, s.used[quota.GPU])
	for _, a := range allowances {
		if a.Kind == gpus.Kind && a.Name == gpus.Name {
			text += "/" + explain.QuotaAmount(a, a.Limit)
		}
	}
	if waiting := s.waiting[quota.GPU]; waiting > 0 {
		text += " (" + explain.QuotaAmount(gpus, waiting) + " waiting)"
	}
	return text
}
