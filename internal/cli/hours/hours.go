// Package hours reads the GPU time that UserUsages have kept, for the report and for the console's chart.
// It does no I/O and reads no clock.
package hours

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"gangline.dev/gangline/internal/accounting"
	"gangline.dev/gangline/pkg/apis/v1alpha1"
)

// Entry is GPU time that one user spent in a day or a month.
type Entry struct {
	// Start is when the day or the month began, in UTC.
	Start time.Time
	User  string
	// Key.Team is a path like research/vision, as it was at the time.
	Key v1alpha1.UsageKey
	// Amounts are in GPU-milliseconds, which InHours converts.
	Amounts v1alpha1.UsageAmounts
}

// InHours converts GPU-milliseconds to GPU-hours.
func InHours(amount int64) float64 { return float64(amount) / 3600e3 }

// ByDay returns the entries from accounting.FirstDay on, oldest first. They tell only the user, the team
// and what was held. A day without use has none.
func ByDay(usages []*v1alpha1.UserUsage, now time.Time) (entries []Entry) {
	first := accounting.FirstDay(now)
	for _, u := range valid(usages) {
		for _, d := range accounting.HeldDays(accounting.HistoryOf(u)) {
			if !d.Start.Before(first) {
				entries = append(entries, Entry{d.Start, u.Spec.User, v1alpha1.UsageKey{Team: d.Team}, v1alpha1.UsageAmounts{Held: d.Held}})
			}
		}
	}
	return sorted(entries)
}

// ByMonth returns the entries from accounting.FirstMonth on, oldest first. They include the time that ByDay tells of.
func ByMonth(usages []*v1alpha1.UserUsage, now time.Time) (entries []Entry) {
	first := accounting.FirstMonth(now)
	for _, u := range valid(usages) {
		for _, m := range accounting.HistoryOf(u).Months {
			start, err := time.Parse(accounting.MonthLayout, m.Month)
			if err != nil || start.Before(first) {
				continue
			}
			for _, line := range m.Lines {
				entries = append(entries, Entry{start, u.Spec.User, line.UsageKey, line.UsageAmounts})
			}
		}
	}
	return sorted(entries)
}

// Lineage returns the paths of a team and of those above it, the topmost first. For no team it is empty.
func Lineage(path string) (paths []string) {
	end := 0
	for name := range strings.SplitSeq(path, "/") {
		end += len(name)
		if name != "" {
			paths = append(paths, path[:end])
		}
		end++
	}
	return paths
}

func valid(usages []*v1alpha1.UserUsage) []*v1alpha1.UserUsage {
	return slices.DeleteFunc(slices.Clone(usages), func(u *v1alpha1.UserUsage) bool { return !accounting.IsUsageOfItsUser(u) })
}

func sorted(entries []Entry) []Entry {
	slices.SortStableFunc(entries, func(a, b Entry) int { return cmp.Or(a.Start.Compare(b.Start), cmp.Compare(a.User, b.User)) })
	return entries
}
