package usage

import (
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"gangline.dev/gangline/internal/accounting"
	"gangline.dev/gangline/pkg/quota"
)

var (
	limitLabels = []string{"quota", "user", "kind", "name"}

	leaderDesc  = prometheus.NewDesc("gangline_controller_leader", "1 on the replica that records usage. The others do not report it.", nil, nil)
	heldDesc    = prometheus.NewDesc("gangline_user_gpus", "GPUs that a user's pods hold.", []string{"user"}, nil)
	waitingDesc = prometheus.NewDesc("gangline_user_waiting_gpus", "GPUs that a user's unscheduled pods ask for.", []string{"user"}, nil)
	limitDesc   = prometheus.NewDesc("gangline_quota_limit", "A limit that binds a user, or all of a quota's users together.", limitLabels, nil)
	usedDesc    = prometheus.NewDesc("gangline_quota_used", "How much of that limit is in use.", limitLabels, nil)
)

type collector struct{ books *Books }

// Metrics shows the books to Prometheus. Register it on the controller's leader only, so that a sum
// over the replicas counts nothing twice.
func (b *Books) Metrics() prometheus.Collector { return collector{b} }

// Describe implements prometheus.Collector.
func (collector) Describe(out chan<- *prometheus.Desc) {
	for _, d := range []*prometheus.Desc{leaderDesc, heldDesc, waitingDesc, limitDesc, usedDesc} {
		out <- d
	}
}

// Collect implements prometheus.Collector.
func (c collector) Collect(out chan<- prometheus.Metric) {
	gauge := func(d *prometheus.Desc, value float64, labels ...string) {
		// A name that is not UTF-8 costs only its own series.
		if m, err := prometheus.NewConstMetric(d, prometheus.GaugeValue, value, labels...); err == nil {
			out <- m
		}
	}
	gauge(leaderDesc, 1)
	if c.books.Ready() != nil {
		return
	}
	users, allowances := c.books.standings(time.Now())
	for account, s := range users {
		gauge(heldDesc, float64(s.used[quota.GPU])/1000, account)
		gauge(waitingDesc, float64(s.waiting[quota.GPU])/1000, account)
	}
	for a := range allowances {
		labels := []string{a.Quota, a.Account, string(a.Kind), a.Name}
		gauge(limitDesc, inUnits(a, a.Limit), labels...)
		gauge(usedDesc, inUnits(a, a.Used), labels...)
	}
}

// standings returns each account's sums, and the limits that bind those with pods. A total has no account.
func (b *Books) standings(now time.Time) (map[string]sums, map[quota.Allowance]struct{}) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.dropOverdue(now)
	users, allowances := map[string]sums{}, map[quota.Allowance]struct{}{}
	for account, t := range b.tallies(now) {
		users[account] = t.sums
		// Only a pod tells a user's groups.
		if t.newest == nil {
			continue
		}
		for _, a := range b.allowances(t.newest.owner, now) {
			if a.Kind == quota.Total {
				a.Account = ""
			}
			allowances[a] = struct{}{}
		}
	}
	return users, allowances
}

// inUnits converts to GPUs, GPU-hours, CPUs or bytes.
func inUnits(a quota.Allowance, amount int64) float64 {
	if a.Kind == quota.Model || a.Kind == quota.Hours {
		return float64(amount) / 1000
	}
	q := accounting.Quantity(a.Name, amount)
	return q.AsApproximateFloat64()
}
