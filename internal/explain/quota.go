package explain

import (
	"cmp"
	"fmt"
	"strconv"
	"strings"

	"gangline.dev/gangline/internal/accounting"
	"gangline.dev/gangline/pkg/apis/v1alpha1"
	"gangline.dev/gangline/pkg/quota"
)

// OverQuota says why a subject, such as "Job train/bert", is over quota, and what would help.
func OverQuota(r *quota.Refusal, subject string) string {
	switch {
	case !r.Never:
		return quotaFacts(r, subject) + ". It waits " + quotaRelief(r) + "."
	case r.Kind == quota.Hours:
		return quotaFacts(r, subject) + ", so it can never fit. Have an administrator raise the limit."
	case r.Kind == quota.Model:
		return quotaFacts(r, subject) + ", so it can never fit. Ask for fewer or for another model, or have an administrator raise the limit."
	}
	return quotaFacts(r, subject) + ", so it can never fit. Ask for less, or have an administrator raise the limit."
}

// QuotaRejected tells a submitter that a job is refused because it does not fit now.
func QuotaRejected(r *quota.Refusal, subject string) string {
	return quotaFacts(r, subject) + ". This quota lets no job wait (whenExceeded: Reject): wait " + quotaRelief(r) + ", and submit it again."
}

// QuotaAccepted warns a submitter that a job is accepted though it does not fit now. It waits
// only if Gangline schedules it.
func QuotaAccepted(r *quota.Refusal, subject string, waits bool) string {
	if !waits {
		return quotaFacts(r, subject) + ". Gangline does not schedule it, so it will not wait, but it is charged."
	}
	return quotaFacts(r, subject) + ". It is accepted, and waits " + quotaRelief(r) + "."
}

// QuotaPartly is QuotaAccepted for a job that can start, but not with all its pods.
func QuotaPartly(r *quota.Refusal, subject string, waits bool) string {
	if !waits {
		return QuotaAccepted(r, subject, waits)
	}
	return quotaFacts(r, subject) + " for all its pods. Those that fit start, and the others wait."
}

func quotaFacts(r *quota.Refusal, subject string) string {
	if r.Kind == quota.Hours {
		gpus := thousandths(r.Ask) + " GPUs"
		if r.Ask == 1000 {
			gpus = "1 GPU"
		}
		// The hours used are left out. They grow for as long as the user's other pods run, and every
		// changed message is a write to each waiting pod.
		return fmt.Sprintf("Over quota: %s has spent all %s GPU-hours of %s (%s) and %s needs %s",
			r.Account, thousandths(r.Limit), currentPeriod(r.Name), quotaSource(r.Allowance), subject, gpus)
	}
	holder, more := r.Account+" holds", " more"
	if r.Kind == quota.Total {
		holder = "all covered users together hold"
	}
	if r.Never {
		more = ""
	}
	name := quotaName(r.Allowance)
	unit := cmp.Or(map[string]string{quota.GPU: "GPUs", "cpu": "CPUs"}[name], name)
	amount := func(n int64) string { return BesideLimit(r.Allowance, n) }
	reserved := ""
	if r.Reserved > 0 && !r.Never {
		reserved = ", gangs that have waited long have reserved " + amount(r.Reserved) + ","
	}
	return fmt.Sprintf("Over quota: %s %s of %s %s (%s)%s and %s needs %s%s",
		holder, amount(r.Used-r.Reserved), amount(r.Limit), unit, quotaSource(r.Allowance), reserved, subject, amount(r.Ask), more)
}

func quotaRelief(r *quota.Refusal) string {
	if r.Kind == quota.Hours {
		return "until the " + strings.ToLower(r.Name) + " turns (UTC) or an administrator raises the limit"
	}
	return "until other pods end or an administrator raises the limit"
}

// QuotaUse gives an allowance as a row of a table.
func QuotaUse(a quota.Allowance) v1alpha1.LimitUse {
	return v1alpha1.LimitUse{Name: quotaName(a), Limit: BesideLimit(a, a.Limit), Used: BesideLimit(a, a.Used), Quota: a.Quota}
}

func quotaName(a quota.Allowance) string {
	switch a.Kind {
	case quota.Model:
		return a.Name + " GPUs"
	case quota.Hours:
		return "GPU-hours " + currentPeriod(a.Name)
	}
	return a.Name
}

// currentPeriod is "today", "this week" or "this month".
func currentPeriod(period string) string {
	if strings.EqualFold(period, string(quota.Day)) {
		return "today"
	}
	return "this " + strings.ToLower(period)
}

// QuotaAmount writes an amount in an allowance's unit.
func QuotaAmount(a quota.Allowance, amount int64) string {
	if a.Kind == quota.Model || a.Kind == quota.Hours || a.Name == quota.GPU || a.Name == "cpu" {
		return thousandths(amount)
	}
	q := accounting.Quantity(a.Name, amount)
	return q.String()
}

func thousandths(amount int64) string {
	return strconv.FormatFloat(float64(amount)/1000, 'f', -1, 64)
}
