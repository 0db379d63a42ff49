package accounting

import (
	"encoding/json"
	"fmt"
	"math"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"gangline.dev/gangline/pkg/apis/v1alpha1"
)

func heldByMonth(h v1alpha1.UsageHistory) map[string]int64 {
	held := map[string]int64{}
	for _, m := range h.Months {
		for _, line := range m.Lines {
			held[m.Month] += line.Held
		}
	}
	return held
}

func TestHoursWithoutAHistoryCarryOver(t *testing.T) {
	for _, c := range []struct{ until, seconds, months, past string }{
		{"2026-07-03T12:00:00Z", "{day: 10, week: 100, month: 50}", "map[2026-06:50000 2026-07:50000]", "06-29 25, 06-30 25, 07-01 20, 07-02 20, 07-03 10"},
		{"2026-09-08T12:00:00Z", "{day: 500m, week: 7500m, month: 13500m}", "map[2026-09:13500]", "09-01 1, 09-02 1, 09-03 1, 09-04 1, 09-05 1, 09-06 1, 09-07 7, 09-08 0.5"},
		{"2026-06-01T00:00:30Z", "{day: 30, week: 30, month: 30}", "map[2026-06:30000]", "06-01 30"},
		{"2026-06-10T00:00:00Z", "{}", "map[]", ""},
	} {
		u := parse[v1alpha1.UserUsage](t, fmt.Sprintf(`{status: {accountedUntil: %q, gpuSeconds: %s}}`, c.until, c.seconds))
		var past []string
		for _, use := range PastUse(u) {
			past = append(past, fmt.Sprint(use.From.Format("01-02 "), use.GPUSeconds))
		}
		if months := fmt.Sprint(heldByMonth(HistoryOf(u))); months != c.months || strings.Join(past, ", ") != c.past {
			t.Errorf("%s at %s: the months are %s and the days %v", c.seconds, c.until, months, past)
		}
	}
}

func TestPastUseIsExactToTheDayForNineWeeks(t *testing.T) {
	now := time.Date(2026, 11, 20, 6, 0, 0, 0, time.UTC)
	u := &v1alpha1.UserUsage{Status: v1alpha1.UserUsageStatus{AccountedUntil: metav1.NewTime(now)}}
	// On each day the user holds a second more than the days that are left, for one of two teams.
	for ago := 500; ago >= 0; ago-- {
		at := now.AddDate(0, 0, -ago)
		Record(&u.Status.History, at, v1alpha1.UsageKey{Team: fmt.Sprint(ago % 2)}, v1alpha1.UsageAmounts{Held: int64(ago+1) * 1000})
		Forget(&u.Status.History, at)
	}
	days, first := 0, now
	for _, use := range PastUse(u) {
		want := 0.0
		for at := use.From; at.Before(use.To); at = at.Add(day) {
			want += float64(now.Sub(at)/day + 1)
		}
		if use.GPUSeconds != want || use.To.After(now) {
			t.Errorf("%+v, want %v seconds", use, want)
		}
		if use.To.Sub(use.From) <= day {
			days++
		}
		first = slices.MinFunc([]time.Time{first, use.From}, time.Time.Compare)
	}
	if days != 64 || first.Format(time.DateOnly) != "2025-10-01" {
		t.Errorf("%d single days, and use from %s on", days, first)
	}
}

func TestHistoryStaysSmallAndLosesNothing(t *testing.T) {
	for _, teamLength := range []int{5, 2000} {
		var h v1alpha1.UsageHistory
		now, amount := time.Date(2026, 11, 30, 0, 0, 0, 0, time.UTC), int64(1e12)
		for month := range 14 {
			for i := range 1000 {
				key := v1alpha1.UsageKey{Team: fmt.Sprintf("%0*d", teamLength, i%40), NamespaceUID: types.UID(fmt.Sprintf("%036d", i)), Model: "NVIDIA H100 80GB HBM3"}
				at := FirstMonth(now).AddDate(0, month, i%28)
				Record(&h, at, key, v1alpha1.UsageAmounts{Held: amount, Measured: amount, Busy: amount, Preempted: amount, Faulted: amount})
			}
		}
		Forget(&h, now)
		text, err := json.Marshal(h)
		if err != nil || len(text) > 900<<10 || len(h.Months) != 14 {
			t.Errorf("%d months take %d bytes (%v)", len(h.Months), len(text), err)
		}
		for month, held := range heldByMonth(h) {
			if held != 1000*amount {
				t.Errorf("%s has %d, want %d", month, held, 1000*amount)
			}
		}
	}
}

func TestEditedHistoryTakesNewTime(t *testing.T) {
	now := time.Date(2026, 11, 30, 0, 0, 0, 0, time.UTC)
	for _, from := range []string{"soon", "0001-01-01", "9999-01-01"} {
		h := v1alpha1.UsageHistory{
			Days:   []v1alpha1.UsageDays{{From: from, Held: []int64{-5}}},
			Months: []v1alpha1.UsageMonth{{Month: "2026-11", Lines: []v1alpha1.UsageLine{{UsageAmounts: v1alpha1.UsageAmounts{Held: math.MaxInt64}}}}},
		}
		Record(&h, now, v1alpha1.UsageKey{}, v1alpha1.UsageAmounts{Held: 7})
		Forget(&h, now)
		if days := HeldDays(h); !slices.Equal(days, []HeldDay{{Start: now, Held: 7}}) || heldByMonth(h)["2026-11"] != math.MaxInt64 {
			t.Errorf("from %s: %+v", from, h)
		}
	}
}

func TestWhichStopsCostAPodItsTime(t *testing.T) {
	const (
		mark     = `conditions: [{type: DisruptionTarget, status: %q, reason: %s, lastTransitionTime: "2026-11-03T12:00:00Z"}]`
		deleted  = `deletionGracePeriodSeconds: 3600, deletionTimestamp: "2026-11-03T%s:00Z"`
		finished = `phase: Failed, containerStatuses: [{state: {terminated: {finishedAt: "2026-11-03T%sZ"}}}],`
	)
	at := time.Date(2026, 11, 3, 12, 0, 0, 0, time.UTC)
	for name, c := range map[string]struct {
		metadata, status, holds, reason string
		want                            Stop
	}{
		"preempted":             {fmt.Sprintf(deleted, "13:00"), "", "True", "PreemptionByScheduler", Stop{At: at}},
		"drained":               {"", "", "True", "EvictionByEvictionAPI", Stop{At: at}},
		"on failed hardware":    {"", "", "True", ReasonRecovered, Stop{at, true}},
		"ended by its kubelet":  {"", fmt.Sprintf(finished, "11:59:58"), "True", "TerminationByKubelet", Stop{at, true}},
		"called off":            {"", "", "False", "PreemptionByScheduler", Stop{}},
		"for another reason":    {"", "", "True", "Unheard", Stop{}},
		"deleted long before":   {fmt.Sprintf(deleted, "12:30"), "", "True", "DeletionByPodGC", Stop{}},
		"drained after its end": {"", fmt.Sprintf(finished, "09:00:00"), "True", "EvictionByEvictionAPI", Stop{}},
	} {
		pod := parse[corev1.Pod](t, fmt.Sprintf("{metadata: {%s}, status: {%s %s}}", c.metadata, c.status, fmt.Sprintf(mark, c.holds, c.reason)))
		if got := StopOf(pod); !got.At.Equal(c.want.At) || got.Fault != c.want.Fault {
			t.Errorf("%s: got %+v, want %+v", name, got, c.want)
		}
	}
}
