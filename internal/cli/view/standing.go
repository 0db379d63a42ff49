package view

import (
	"cmp"
	"encoding/json"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"gangline.dev/gangline/internal/accounting"
	"gangline.dev/gangline/internal/explain"
	"gangline.dev/gangline/pkg/apis/v1alpha1"
	"gangline.dev/gangline/pkg/quota"
)

// Use is what an account holds, waits for and has spent.
type Use struct {
	Used        corev1.ResourceList `json:"used"`
	Waiting     corev1.ResourceList `json:"waiting"`
	WaitingPods int32               `json:"waitingPods"`
	// GPUHours has the keys day, week and month.
	GPUHours map[string]json.Number `json:"gpuHours"`
}

// Standing is a user's limits against their use.
type Standing struct {
	User string `json:"user"`
	// Account is who is charged, which for most service accounts is their namespace.
	Account string   `json:"account"`
	Quotas  []string `json:"quotas"`
	Limits  []Limit  `json:"limits"`
	// Team names the one that the user is charged to, if any.
	Team       string      `json:"team,omitempty"`
	TimeLimits []TimeLimit `json:"timeLimits,omitempty"`
	Use
}

// TimeLimit is a limit on time that binds a user.
type TimeLimit struct {
	// Name is the field of the UserQuota that sets it: maxRuntime or reclaimIdleAfter.
	Name  string `json:"name"`
	Limit string `json:"limit"`
	Quota string `json:"quota"`
}

func timeLimitsOf(times quota.TimeLimits) (limits []TimeLimit) {
	add := func(name string, limit quota.TimeLimit) {
		if limit.Length > 0 {
			limits = append(limits, TimeLimit{name, explain.Length(limit.Length), limit.Quota})
		}
	}
	add("maxRuntime", times.MaxRuntime)
	add("reclaimIdleAfter", times.ReclaimIdleAfter)
	return limits
}

// Limit is one limit that binds a user.
type Limit struct {
	v1alpha1.LimitUse
	// Kind is the field of the UserQuota that sets the limit.
	Kind         quota.Kind            `json:"kind"`
	WhenExceeded v1alpha1.WhenExceeded `json:"whenExceeded"`
	// Level is UnderLimit, AtLimit or OverLimit. It is from the exact amounts, while Used may be rounded.
	Level     string          `json:"level"`
	Allowance quota.Allowance `json:"-"`
}

// The levels of use against a limit.
const (
	UnderLimit = "Under"
	AtLimit    = "At"
	// OverLimit comes about when a limit is lowered, or when pods get past Gangline.
	OverLimit = "Over"
)

func limitOf(a quota.Allowance) Limit {
	limit := Limit{LimitUse: explain.QuotaUse(a), Kind: a.Kind, Level: UnderLimit, WhenExceeded: v1alpha1.WhenExceededQueue, Allowance: a}
	limit.Used, limit.Limit = explain.BesideLimit(a, a.Used), explain.BesideLimit(a, a.Limit)
	if a.Used > a.Limit {
		limit.Level = OverLimit
	} else if a.Used == a.Limit {
		limit.Level = AtLimit
	}
	if a.Reject {
		limit.WhenExceeded = v1alpha1.WhenExceededReject
	}
	return limit
}

func (s *Snapshot) usageOf(account string) *v1alpha1.UserUsage {
	return cmp.Or(s.Usages[account], &v1alpha1.UserUsage{Spec: v1alpha1.UserUsageSpec{User: account}})
}

func (s *Snapshot) useOf(account string) Use {
	usage := s.usageOf(account)
	u := Use{Used: corev1.ResourceList{}, Waiting: corev1.ResourceList{}, WaitingPods: usage.Status.WaitingPods, GPUHours: map[string]json.Number{}}
	maps.Copy(u.Used, usage.Status.Used)
	maps.Copy(u.Waiting, usage.Status.Waiting)
	spent := accounting.Recorded(usage, s.Now).Spent()
	for _, p := range []quota.Period{quota.Day, quota.Week, quota.Month} {
		u.GPUHours[strings.ToLower(string(p))] = json.Number(explain.QuotaAmount(quota.Allowance{Kind: quota.Hours}, spent[p]))
	}
	return u
}

func (s *Snapshot) setQuotas(ledger *quota.Ledger) {
	var quotas []quota.Quota
	for _, q := range s.Quotas {
		quotas = append(quotas, accounting.Quota(q))
	}
	ledger.SetQuotas(quotas)
	ledger.SetNamespaceLimits(accounting.ReadHeld(s.Quotas, s.namespaces))
}

// Charge gives a ledger the quotas and one user's use. The ledger lacks other users' use, so
// its totals are too low. Standing has the true totals.
func (s *Snapshot) Charge(ledger *quota.Ledger, user quota.User) {
	s.setQuotas(ledger)
	s.chargeUser(ledger, user)
}

func (s *Snapshot) chargeUser(ledger *quota.Ledger, user quota.User) {
	usage := s.usageOf(ledger.Account(user))
	accounting.ApplyUsage(ledger, usage, s.Now)
	rest := accounting.Resources(usage.Status.Used)
	for model, q := range usage.Status.GPUModels {
		gpus := accounting.Amount(quota.GPU, q)
		ledger.Add(quota.Charge{User: user, Resources: quota.Resources{quota.GPU: gpus}, Model: model})
		rest[quota.GPU] -= gpus
	}
	ledger.Add(quota.Charge{User: user, Resources: rest})
}

// Standing needs Quotas and Usages.
func (s *Snapshot) Standing(user quota.User) Standing {
	ledger := quota.NewLedger()
	s.Charge(ledger, user)
	account := ledger.Account(user)
	st := Standing{User: user.Name, Account: account, Quotas: append([]string{}, ledger.Covering(user)...), Limits: []Limit{}, Use: s.useOf(account)}
	st.Team, st.TimeLimits = ledger.TeamOf(user).Name, timeLimitsOf(ledger.TimeLimits(user))
	for _, a := range ledger.Allowances(user) {
		if a.Kind == quota.Total {
			at := slices.IndexFunc(s.Quotas, func(q *v1alpha1.UserQuota) bool { return q.Name == a.Quota })
			a.Used = accounting.Resources(s.Quotas[at].Status.Used)[a.Name]
		}
		st.Limits = append(st.Limits, limitOf(a))
	}
	return st
}

// Rounded writes what is in use of a resource where it stands beside no limit: 16.47Gi, and not 17679869184.
func Rounded(list corev1.ResourceList, name string) string {
	return explain.BesideLimit(quota.Allowance{Name: name}, accounting.Amount(name, list[corev1.ResourceName(name)]))
}

// Amount writes one resource of a list exactly, as a limit is typed: 0.25 GPUs, and not 250m.
func Amount(list corev1.ResourceList, name string) string {
	return explain.QuotaAmount(quota.Allowance{Name: name}, accounting.Amount(name, list[corev1.ResourceName(name)]))
}
