package scheduler

import (
	"time"

	"gangline.dev/gangline/internal/accounting"
	"gangline.dev/gangline/pkg/quota"
)

func (s *scheduler) absorbQuotas(n *news) {
	ledger, limitsChanged := s.cluster.Ledger(), false
	for name, q := range n.quotas {
		old := s.quotas[name]
		limitsChanged = limitsChanged || old == nil || q == nil || old.UID != q.UID || old.Generation != q.Generation
		if s.quotas[name] = q; q == nil {
			delete(s.quotas, name)
		}
	}
	if limitsChanged {
		var all []quota.Quota
		for _, q := range s.quotas {
			all = append(all, accounting.Quota(q))
		}
		ledger.SetQuotas(all)
		s.queue.Retry()
	}
	for name, u := range n.usages {
		if old := s.usages[name]; old != nil {
			ledger.SetSpent(old.Spec.User, nil)
			delete(s.usages, name)
		}
		if u != nil {
			s.usages[name] = u
			accounting.ApplyUsage(ledger, u, time.Now())
		}
	}
	if len(n.usages) > 0 {
		s.queue.RetryOutOfHours()
	}
}

// turnPeriod gives GPU-hour budgets their new day, also while the controller is down.
func (s *scheduler) turnPeriod(now time.Time) {
	for _, u := range s.usages {
		accounting.ApplyUsage(s.cluster.Ledger(), u, now)
	}
	s.queue.RetryOutOfHours()
	s.alarms.set(accounting.NextTurn(now), s.turnPeriod)
}
