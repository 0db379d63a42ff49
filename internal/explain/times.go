package explain

import "time"

// When gives a time with its distance from now: "Jan 3 05:22 UTC (in 3 days)". It rounds up, since
// such a time is a promise.
func When(t, now time.Time) string {
	return clockTime(t.Add(time.Minute-1), now) + " (" + Distance(t.Sub(now)) + ")"
}

// clockTime gives a time in whole minutes, rounded down.
func clockTime(t, now time.Time) string {
	if t.UTC().Year() != now.UTC().Year() {
		return t.UTC().Format("Jan 2 2006 15:04 UTC")
	}
	return t.UTC().Format("Jan 2 15:04 UTC")
}

// Distance words a time span that lies ahead. The words are coarse, because a stored message is written again each time
// that they change. Those for the last hour or so stay true while the span shrinks.
func Distance(d time.Duration) string {
	const day = 24 * time.Hour
	within := func(step time.Duration) string {
		return "within " + Counted(int((d+step-1).Truncate(step)/time.Minute), "minute")
	}
	switch {
	case d >= 2*day:
		return "in " + Counted(int(d.Round(day)/day), "day")
	case d > 90*time.Minute:
		return "in " + Counted(int(d.Round(time.Hour)/time.Hour), "hour")
	case d > 15*time.Minute:
		return within(15 * time.Minute)
	case d > 0:
		return within(5 * time.Minute)
	}
	return "overdue"
}
