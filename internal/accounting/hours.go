package accounting

import (
	"crypto/sha256"
	"fmt"
	"regexp"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/api/resource"

	"gangline.dev/gangline/pkg/apis/v1alpha1"
	"gangline.dev/gangline/pkg/quota"
)

// GPUTime is the GPU time of the current day, week and month, in thousandths of a GPU-second.
type GPUTime map[quota.Period]int64

var periods = []quota.Period{quota.Day, quota.Week, quota.Month}

// PeriodStart returns when the period that holds t began. Periods follow the calendar in UTC, and
// a week begins on Monday.
func PeriodStart(p quota.Period, t time.Time) time.Time {
	t = t.UTC()
	year, month, day := t.Date()
	switch p {
	case quota.Week:
		day -= (int(t.Weekday()) + 6) % 7
	case quota.Month:
		day = 1
	}
	return time.Date(year, month, day, 0, 0, 0, 0, time.UTC)
}

// NextTurn returns the next time after now at which a period turns.
func NextTurn(now time.Time) time.Time {
	return PeriodStart(quota.Day, now).AddDate(0, 0, 1)
}

// CountedFrom returns when the earliest of the periods that hold now began.
func CountedFrom(now time.Time) time.Time {
	week, month := PeriodStart(quota.Week, now), PeriodStart(quota.Month, now)
	if week.Before(month) {
		return week
	}
	return month
}

// Recorded returns what a UserUsage has counted of the periods that hold now. A period that has
// turned since it was written is unspent.
func Recorded(u *v1alpha1.UserUsage, now time.Time) GPUTime {
	s := &u.Status.GPUSeconds
	t := GPUTime{}
	for p, q := range map[quota.Period]resource.Quantity{quota.Day: s.Day, quota.Week: s.Week, quota.Month: s.Month} {
		if !u.Status.AccountedUntil.Time.Before(PeriodStart(p, now)) {
			t[p] = Amount(quota.GPU, q)
		}
	}
	return t
}

// Add counts gpus thousandths of a GPU, held from one whole second to another, toward the periods
// that hold now.
func (t GPUTime) Add(gpus int64, from, to, now time.Time) {
	for _, p := range periods {
		if seconds := to.Unix() - max(from.Unix(), PeriodStart(p, now).Unix()); seconds > 0 {
			t[p] = quota.Plus(t[p], gpus, seconds)
		}
	}
}

// IsZero reports whether no period has any GPU time.
func (t GPUTime) IsZero() bool { return t[quota.Day] == 0 && t[quota.Week] == 0 && t[quota.Month] == 0 }

// Spent converts to the ledger's unit, rounding down.
func (t GPUTime) Spent() quota.Spent {
	spent := quota.Spent{}
	for p, amount := range t {
		spent[p] = amount / 3600
	}
	return spent
}

// Seconds converts to the stored form.
func (t GPUTime) Seconds() v1alpha1.GPUSeconds {
	return v1alpha1.GPUSeconds{
		Day:   Quantity(quota.GPU, t[quota.Day]),
		Week:  Quantity(quota.GPU, t[quota.Week]),
		Month: Quantity(quota.GPU, t[quota.Month]),
	}
}

// ApplyUsage tells a ledger what a user has spent as of now. Call it again at NextTurn. Deleting the
// UserUsage takes nothing back.
func ApplyUsage(l *quota.Ledger, u *v1alpha1.UserUsage, now time.Time) {
	l.SetSpent(u.Spec.User, Recorded(u, now).Spent())
}

// IsUsageOfItsUser reports whether a UserUsage has the name that UsageName gives. Any other is ignored.
func IsUsageOfItsUser(u *v1alpha1.UserUsage) bool { return u.Name == UsageName(u.Spec.User) }

var notInName = regexp.MustCompile(`[^a-z0-9]+`)

// UsageName returns the name of an account's UserUsage. User names are free text, so the readable
// part alone would not tell them apart.
func UsageName(account string) string {
	readable := notInName.ReplaceAllString(strings.ToLower(account), "-")
	readable = strings.Trim(readable[:min(len(readable), 46)], "-")
	if readable == "" {
		readable = "user"
	}
	sum := sha256.Sum256([]byte(account))
	return fmt.Sprintf("%s-%x", readable, sum[:8])
}
