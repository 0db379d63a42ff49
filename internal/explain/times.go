package explain

import "time"

// When gives a time with its distance from now: "Jan 3 05:22 UTC (in 3 days)". It rounds up, since
// such a time is a promise.
func When(t, now time.Time) string {
	t = t.UTC().Add(time.Minute - 1).Truncate(time.Minute)
	layout := "Jan 2 15:04 UTC"
	if t.Year() != now.UTC().Year() {
		layout = "Jan 2 2006 15:04 UTC"
	}
	words, _ := distance(t.Sub(now))
	return t.Format(layout) + " (" + words + ")"
}

// distance words a time span, and says for how much longer the words hold. They are coarse, because
// a stored message is written again each time that they change.
func distance(d time.Duration) (words string, holdsFor time.Duration) {
	const day = 24 * time.Hour
	rounded := func(unit time.Duration, name string) (string, time.Duration) {
		whole := d.Round(unit)
		return "in " + Counted(int(whole/unit), name), d - (whole - unit/2)
	}
	switch {
	case d >= 2*day-day/2:
		return rounded(day, "day")
	case d >= 2*time.Hour-time.Hour/2:
		return rounded(time.Hour, "hour")
	case d > 15*time.Minute:
		step := (d + 15*time.Minute - 1).Truncate(15 * time.Minute)
		return "within " + Counted(int(step/time.Minute), "minute"), d - (step - 15*time.Minute)
	case d > 0:
		return "within 15 minutes", d
	}
	return "overdue", 0
}
