package scheduler

import (
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"gangline.dev/gangline/internal/accounting"
	"gangline.dev/gangline/internal/people"
	"gangline.dev/gangline/internal/scheduler/watch"
	"gangline.dev/gangline/pkg/apis/v1alpha1"
	"gangline.dev/gangline/pkg/gang/queue"
	"gangline.dev/gangline/pkg/quota"
)

// quotas keeps the ledger in step with the quota objects and the GPU-hours that have been spent.
type quotas struct {
	ledger *quota.Ledger
	queue  *queue.Queue
	alarms *alarms
	people *people.Directory
	limits map[string]*v1alpha1.UserQuota
	usages map[string]*v1alpha1.UserUsage
	// inherited is what a new leader found. It is recalled once the quotas are known, which say whose team is whose.
	inherited map[string]*v1alpha1.UserUsage
}

func (all *quotas) absorb(n *watch.News, now time.Time) (limitsChanged bool) {
	peopleChanged := all.absorbPeople(n)
	for name, q := range n.Quotas {
		old := all.limits[name]
		limitsChanged = limitsChanged || old == nil || q == nil || old.UID != q.UID || old.Generation != q.Generation
		delete(all.limits, name)
		if q != nil {
			all.limits[name] = q
		}
	}
	if limitsChanged {
		var limits []quota.Quota
		for _, q := range all.limits {
			limits = append(limits, accounting.Quota(q))
		}
		all.ledger.SetQuotas(limits)
		all.queue.Retry()
	}
	all.recall(now)
	all.absorbUsages(n.Usages, now)
	if len(n.Usages) > 0 {
		all.queue.RetryOutOfHours()
	}
	return limitsChanged || peopleChanged
}

// absorbPeople follows who works where, which limits the namespaces that no quota covers.
func (all *quotas) absorbPeople(n *watch.News) (changed bool) {
	for key, object := range n.Access {
		all.people.Set(key, object)
	}
	for _, pods := range []map[types.UID]*corev1.Pod{n.Pods, n.Finished} {
		for _, pod := range pods {
			if pod != nil {
				all.people.SawStamp(accounting.Owner(pod), pod.CreationTimestamp.Time)
			}
		}
	}
	for _, u := range n.Usages {
		if u != nil {
			all.people.SawUsage(u)
		}
	}
	changed = all.people.Update(all.ledger)
	if changed {
		all.queue.Retry()
	}
	return changed
}

// turnPeriod gives the limits on GPU-hours their new day, also while the controller is down.
func (all *quotas) turnPeriod(now time.Time) {
	all.renewHours(now)
	all.queue.RetryOutOfHours()
	all.alarms.set(accounting.NextTurn(now), all.turnPeriod)
}
