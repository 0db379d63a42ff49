package accounting

import (
	"slices"
	"strings"
	"time"

	"gangline.dev/gangline/pkg/apis/v1alpha1"
	"gangline.dev/gangline/pkg/quota"
)

const (
	// KeptMonths is how many months are kept before the current one.
	KeptMonths = 13
	// KeptDays is how many days are kept before today.
	KeptDays = 63
	// MonthLayout is how a month is written.
	MonthLayout = "2006-01"
	// NamespaceNames is the ConfigMap in Gangline's namespace that has the names of the histories' namespaces by UID.
	NamespaceNames = "gangline-namespace-names"

	day = 24 * time.Hour

	// Once a month's lines take namespacesWithin bytes, further namespaces are not told apart. Past linesWithin
	// nothing is. With maxTeams series of days, the largest history is half of what the API server accepts.
	namespacesWithin, linesWithin = 40 << 10, 48 << 10
	// lineBytes is about what a line takes besides its team and its model.
	lineBytes = 170
	maxTeams  = 16
)

// FirstMonth returns when the oldest month that is kept began.
func FirstMonth(now time.Time) time.Time {
	return PeriodStart(quota.Month, now).AddDate(0, -KeptMonths, 0)
}

// FirstDay returns when the oldest day that is kept began.
func FirstDay(now time.Time) time.Time { return PeriodStart(quota.Day, now).AddDate(0, 0, -KeptDays) }

// TeamPath names a team together with those above it, like research/vision. The root's path is empty.
func TeamPath(t *quota.Team) string {
	if t.Depth <= 1 {
		return t.Name
	}
	return TeamPath(t.Parent) + "/" + t.Name
}

// HistoryOf returns a user's history, which must not be changed. For an object that has only the day, the
// week and the month of its budgets, it makes one of those.
func HistoryOf(u *v1alpha1.UserUsage) v1alpha1.UsageHistory {
	if len(u.Status.History.Months) > 0 {
		return u.Status.History
	}
	until := u.Status.AccountedUntil.Time
	// Each of these periods lies within the next.
	nested := []quota.Period{quota.Day, quota.Week, quota.Month}
	if PeriodStart(quota.Week, until).Before(PeriodStart(quota.Month, until)) {
		nested[1], nested[2] = nested[2], nested[1]
	}
	var history v1alpha1.UsageHistory
	recorded, counted, to := Recorded(u, until), int64(0), NextTurn(until)
	for _, p := range nested {
		// What a period has more than the one within it is spread evenly over its other days.
		from := PeriodStart(p, until)
		for days := int64(to.Sub(from) / day); days > 0 && recorded[p] > counted; days-- {
			part := (recorded[p] - counted) / days
			Record(&history, from.AddDate(0, 0, int(days-1)), v1alpha1.UsageKey{CarriedOver: true}, v1alpha1.UsageAmounts{Held: part})
			counted += part
		}
		to = from
	}
	return history
}

// HasHistory reports whether a UserUsage has any GPU time in a month that is still kept.
func HasHistory(u *v1alpha1.UserUsage, now time.Time) bool {
	months := HistoryOf(u).Months
	return len(months) > 0 && months[len(months)-1].Month >= FirstMonth(now).Format(MonthLayout)
}

// IsOnlyHistory reports whether a UserUsage is kept for earlier months alone: its user has no pods, and no
// hours in this week or this month.
func IsOnlyHistory(u *v1alpha1.UserUsage, now time.Time) bool {
	months := u.Status.History.Months
	return len(u.Status.Used) == 0 && u.Status.WaitingPods == 0 && Recorded(u, now).IsZero() &&
		len(months) > 0 && months[len(months)-1].Month < now.UTC().Format(MonthLayout)
}

// AddAmounts adds to a sum, which stops at the largest amount.
func AddAmounts(sum *v1alpha1.UsageAmounts, more v1alpha1.UsageAmounts) {
	sum.Held = quota.Plus(sum.Held, max(more.Held, 0), 1)
	sum.Measured = quota.Plus(sum.Measured, max(more.Measured, 0), 1)
	sum.Busy = quota.Plus(sum.Busy, max(more.Busy, 0), 1)
	sum.Preempted = quota.Plus(sum.Preempted, max(more.Preempted, 0), 1)
	sum.Faulted = quota.Plus(sum.Faulted, max(more.Faulted, 0), 1)
}

// Record adds GPU time to the day and the month that hold a time.
func Record(h *v1alpha1.UsageHistory, at time.Time, key v1alpha1.UsageKey, amounts v1alpha1.UsageAmounts) {
	if amounts == (v1alpha1.UsageAmounts{}) {
		return
	}
	name := at.UTC().Format(MonthLayout)
	i, found := slices.BinarySearchFunc(h.Months, name, func(m v1alpha1.UsageMonth, name string) int { return strings.Compare(m.Month, name) })
	if !found {
		h.Months = slices.Insert(h.Months, i, v1alpha1.UsageMonth{Month: name})
	}
	AddAmounts(&lineFor(&h.Months[i], key).UsageAmounts, amounts)
	if amounts.Held > 0 {
		addToDay(daysFor(h, key.Team), PeriodStart(quota.Day, at), amounts.Held)
	}
}

// lineFor finds or makes the line of a key, or in a full month the line that stands for it.
func lineFor(m *v1alpha1.UsageMonth, key v1alpha1.UsageKey) *v1alpha1.UsageLine {
	size := 0
	for i, line := range m.Lines {
		if line.UsageKey == key {
			return &m.Lines[i]
		}
		size += lineBytes + len(line.Team) + len(line.Model)
	}
	const others = v1alpha1.UsageOthers
	rest := v1alpha1.UsageKey{Team: others, NamespaceUID: others, Model: others}
	switch {
	case size >= namespacesWithin && key.NamespaceUID != others:
		key.NamespaceUID = others
		return lineFor(m, key)
	case size+len(key.Team)+len(key.Model) >= linesWithin && key != rest:
		return lineFor(m, rest)
	}
	m.Lines = append(m.Lines, v1alpha1.UsageLine{UsageKey: key})
	return &m.Lines[len(m.Lines)-1]
}

func daysFor(h *v1alpha1.UsageHistory, team string) *v1alpha1.UsageDays {
	if i := slices.IndexFunc(h.Days, func(d v1alpha1.UsageDays) bool { return d.Team == team }); i >= 0 {
		return &h.Days[i]
	}
	if len(h.Days) >= maxTeams && team != v1alpha1.UsageOthers {
		return daysFor(h, v1alpha1.UsageOthers)
	}
	h.Days = append(h.Days, v1alpha1.UsageDays{Team: team})
	return &h.Days[len(h.Days)-1]
}

func addToDay(d *v1alpha1.UsageDays, start time.Time, held int64) {
	from, err := time.Parse(time.DateOnly, d.From)
	if err != nil || start.Sub(from).Abs() > 2*KeptMonths*31*day {
		// The series is new, or somebody has given it a date that is of no use.
		from, d.Held = start, nil
	}
	if start.Before(from) {
		d.Held = append(make([]int64, from.Sub(start)/day), d.Held...)
		from = start
	}
	i := int(start.Sub(from) / day)
	d.Held = append(d.Held, make([]int64, max(0, i+1-len(d.Held)))...)
	d.From, d.Held[i] = from.Format(time.DateOnly), quota.Plus(d.Held[i], held, 1)
}

// Forget drops the months and days that are no longer kept.
func Forget(h *v1alpha1.UsageHistory, now time.Time) {
	firstMonth, firstDay := FirstMonth(now).Format(MonthLayout), FirstDay(now)
	h.Months = slices.DeleteFunc(h.Months, func(m v1alpha1.UsageMonth) bool { return m.Month < firstMonth })
	for i := range h.Days {
		d := &h.Days[i]
		// A date that cannot be read is long past.
		from, _ := time.Parse(time.DateOnly, d.From)
		for len(d.Held) > 0 && (from.Before(firstDay) || d.Held[0] == 0) {
			from, d.Held = from.Add(day), d.Held[1:]
		}
		d.From = from.Format(time.DateOnly)
	}
	h.Days = slices.DeleteFunc(h.Days, func(d v1alpha1.UsageDays) bool { return len(d.Held) == 0 })
}

// HeldDay is the GPU time that a user held for one team on one day.
type HeldDay struct {
	Start time.Time
	Team  string
	// Held is in GPU-milliseconds.
	Held int64
}

// HeldDays returns the days of a history that had any use.
func HeldDays(h v1alpha1.UsageHistory) (days []HeldDay) {
	for _, d := range h.Days {
		from, err := time.Parse(time.DateOnly, d.From)
		for i, held := range d.Held {
			if held > 0 && err == nil {
				days = append(days, HeldDay{Start: from.AddDate(0, 0, i), Team: d.Team, Held: held})
			}
		}
	}
	return days
}
