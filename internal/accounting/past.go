package accounting

import (
	"gangline.dev/gangline/pkg/apis/v1alpha1"
	"gangline.dev/gangline/pkg/gang/fair"
	"gangline.dev/gangline/pkg/quota"
)

// PastUse returns when a user's GPU time was spent, as closely as their UserUsage tells it.
func PastUse(u *v1alpha1.UserUsage) (past []fair.Use) {
	until := u.Status.AccountedUntil.Time
	recorded, counted := Recorded(u, until), int64(0)
	order := []quota.Period{quota.Day, quota.Week, quota.Month}
	if PeriodStart(quota.Week, until).Before(PeriodStart(quota.Month, until)) {
		order[1], order[2] = order[2], order[1]
	}
	to := until
	for _, p := range order {
		from := PeriodStart(p, until)
		if more := recorded[p] - counted; more > 0 {
			past, counted = append(past, fair.Use{From: from, To: to, GPUSeconds: float64(more) / 1000}), recorded[p]
		}
		to = from
	}
	return past
}
