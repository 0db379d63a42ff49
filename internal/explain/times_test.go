package explain

import (
	"testing"
	"time"
)

func TestATimeComesWithItsDistance(t *testing.T) {
	const day = 24 * time.Hour
	after := func(d time.Duration) string { return When(noon.Add(d), noon) }
	check(t, []message{
		{after(-time.Hour), "Mar 1 11:00 UTC (overdue)"},
		{after(time.Second), "Mar 1 12:01 UTC (within 5 minutes)"},
		{after(10 * time.Minute), "Mar 1 12:10 UTC (within 10 minutes)"},
		{after(50 * time.Minute), "Mar 1 12:50 UTC (within 60 minutes)"},
		{after(17 * time.Hour), "Mar 2 05:00 UTC (in 17 hours)"},
		{after(40 * time.Hour), "Mar 3 04:00 UTC (in 40 hours)"},
		{after(3*day - time.Hour), "Mar 4 11:00 UTC (in 3 days)"},
		{after(365 * day), "Mar 1 2027 12:00 UTC (in 365 days)"},
		{after(1<<63 - 1), "Jun 11 2318 11:48 UTC (in 106751 days)"},
	})
}
