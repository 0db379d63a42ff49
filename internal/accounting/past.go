package accounting

import (
	"time"

	"gangline.dev/gangline/pkg/apis/v1alpha1"
	"gangline.dev/gangline/pkg/gang/fair"
	"gangline.dev/gangline/pkg/quota"
)

// PastUse returns when a user's GPU time was spent: by day for the days that are kept, and by month before.
func PastUse(u *v1alpha1.UserUsage) (past []fair.Use) {
	history, until := HistoryOf(u), u.Status.AccountedUntil.Time
	add := func(from, to, latest time.Time, held int64) {
		if to.After(latest) && latest.After(from) {
			to = latest
		}
		if held > 0 {
			past = append(past, fair.Use{From: from, To: to, GPUSeconds: float64(held) / 1000})
		}
	}
	inDays := map[string]int64{}
	for _, d := range HeldDays(history) {
		add(d.Start, d.Start.Add(day), until, d.Held)
		month := d.Start.Format(MonthLayout)
		inDays[month] = quota.Plus(inDays[month], d.Held, 1)
	}
	for _, m := range history.Months {
		var sum v1alpha1.UsageAmounts
		for _, line := range m.Lines {
			AddAmounts(&sum, line.UsageAmounts)
		}
		if from, err := time.Parse(MonthLayout, m.Month); err == nil {
			add(from, from.AddDate(0, 1, 0), FirstDay(until), sum.Held-inDays[m.Month])
		}
	}
	return past
}
