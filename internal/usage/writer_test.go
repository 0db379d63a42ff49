package usage

import (
	"context"
	"maps"
	"math/rand/v2"
	"reflect"
	"slices"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"

	"gangline.dev/gangline/internal/accounting"
	"gangline.dev/gangline/pkg/apis/v1alpha1"
	"gangline.dev/gangline/pkg/quota"
)

const (
	userA   = "user-a"
	standby = "standby"
)

func dailyBudget(hours float64) *v1alpha1.UserQuota {
	return &v1alpha1.UserQuota{Spec: v1alpha1.UserQuotaSpec{Default: true, GPUHours: &v1alpha1.GPUHours{Limit: hours, Per: "Day"}}}
}

// Each story begins when one pod of 8 GPUs has run for 100 seconds, of which 94 have been written.
func TestHoursThroughOutagesAndDeletions(t *testing.T) {
	for name, tc := range map[string]struct {
		story       func(*fleet)
		wantSeconds int64
	}{
		"a pod is deleted while the leader is down": {func(f *fleet) {
			f.kill(leader)
			f.wait(500)
			f.deletePod(0)
		}, 600},
		"a whole run falls into the outage": {func(f *fleet) {
			f.deletePod(0)
			f.kill(leader)
			f.wait(50)
			f.bind(userA, 8000)
			f.wait(7)
			f.end(0)
			f.deletePod(0)
		}, 107},
		"a new leader starts just after a deletion that it cannot know of": {func(f *fleet) {
			f.kill(leader)
			f.deletePod(0)
			f.start(leader)
		}, 100},
		"the UserUsage is deleted": {func(f *fleet) {
			f.kill(standby)
			f.deletePod(0)
			f.wait(5)
			f.deleteUsages(userA)
		}, 100},
		"the UserUsage and the pod are deleted before a pass": {func(f *fleet) {
			f.deleteUsages(userA)
			f.deletePod(0)
		}, 100},
		"the UserUsage is deleted, and a new leader has a pod to make one for": {func(f *fleet) {
			f.deletePod(0)
			f.wait(5)
			f.kill(leader)
			f.deleteUsages(userA)
			f.bind(userA, 8000)
			f.start(leader)
			f.wait(20)
			f.deletePod(0)
		}, 120},
		"a stalled replica hears of a deletion an hour late": {func(f *fleet) {
			f.replicas[standby].stalled = true
			f.deletePod(0)
			f.wait(3600)
			f.catchUp(standby)
		}, 100},
		"a pod ends and stays while all are down": {func(f *fleet) {
			f.kill(leader, standby)
			f.wait(500)
			f.end(0)
			f.wait(500)
			f.start(standby)
		}, 600},
		"a pod is deleted while all are down, which loses its time since the last write": {func(f *fleet) {
			f.kill(leader, standby)
			f.wait(500)
			f.deletePod(0)
			f.start(leader)
		}, 94},
		"the UserUsage is deleted while all are down, and a pod that is left tells its hours": {func(f *fleet) {
			f.end(0)
			f.wait(5)
			f.kill(leader, standby)
			f.deleteUsages(userA)
			f.start(leader, standby)
		}, 100},
		"an administrator sets the hours to zero, and new replicas find the pod that has ended": {func(f *fleet) {
			f.end(0)
			f.wait(5)
			reset := f.api.usages[userA].DeepCopy()
			reset.Status.GPUSeconds = v1alpha1.GPUSeconds{}
			f.put(reset)
			f.wait(60)
			f.start(leader, standby)
		}, 0},
	} {
		t.Run(name, func(t *testing.T) {
			f := newFleet(t, noon, leader, standby)
			f.bind(userA, 8000)
			f.wait(100)
			tc.story(f)
			f.wait(60)
			for _, period := range periods {
				if got := f.stored(userA, period); got != tc.wantSeconds*8000 {
					t.Errorf("this %s has %g seconds of the pod, want %d", period, float64(got)/8000, tc.wantSeconds)
				}
			}
		})
	}
}

func TestRunInAnOutageIsSplitOverTheTurnOfAPeriod(t *testing.T) {
	for name, tc := range map[string]struct {
		month time.Month
		day   int
		want  accounting.GPUTime
	}{
		"day":   {time.July, 16, accounting.GPUTime{quota.Day: 7, quota.Week: 107, quota.Month: 107}},
		"week":  {time.July, 20, accounting.GPUTime{quota.Day: 7, quota.Week: 7, quota.Month: 107}},
		"month": {time.August, 1, accounting.GPUTime{quota.Day: 7, quota.Week: 107, quota.Month: 7}},
		"all":   {time.June, 1, accounting.GPUTime{quota.Day: 7, quota.Week: 7, quota.Month: 7}},
	} {
		f := newFleet(t, time.Date(2026, tc.month, tc.day, 0, 0, -100, 0, time.UTC), leader, standby)
		f.bind(userA, 1000)
		f.wait(95)
		f.kill(leader)
		f.wait(12)
		f.deletePod(0)
		f.deleteUsages(userA)
		f.wait(5)
		for period, seconds := range tc.want {
			if got := f.stored(userA, period); got != seconds*1000 {
				t.Errorf("turn of %s: this %s has %d thousandths of a GPU-second, want %d seconds", name, period, got, seconds)
			}
		}
	}
}

func TestOthersWriteNothingWhileTheLeaderDoes(t *testing.T) {
	f := newFleet(t, noon, leader, standby)
	apart := newServer()
	f.replicas[standby].store = watchedStore{apart, func() { t.Fatalf("the standby wrote at %s", f.now) }}
	for range 20 {
		f.bind(userA, 1000)
		f.wait(1)
	}
	f.wait(200)
	for range 20 {
		f.deletePod(0)
		f.wait(1)
	}
	f.wait(60)
	if got, want := f.stored(userA, quota.Day), f.truth[userA][quota.Day]; got != want {
		t.Errorf("%d thousandths of a GPU-second are stored, want %d", got, want)
	}
}

// watchedStore calls saving before each save.
type watchedStore struct {
	*server
	saving func()
}

func (s watchedStore) save(ctx context.Context, u *v1alpha1.UserUsage) error {
	s.saving()
	return s.server.save(ctx, u)
}

func TestSpentBudgetIsWrittenSoonWhileTheLeaderIsDown(t *testing.T) {
	f := newFleet(t, noon, standby)
	f.setQuota(dailyBudget(0.1))
	f.bind(userA, 8000)
	f.wait(45 + 5)
	if got := f.stored(userA, quota.Day); got < 360_000 {
		t.Errorf("5 seconds after 360 GPU-seconds were spent, %d are stored", got/1000)
	}
}

func TestDeletedUsageGoesOnBinding(t *testing.T) {
	f := newFleet(t, noon, leader, standby)
	f.setQuota(dailyBudget(0.1))
	f.bind(userA, 8000)
	f.wait(90)
	f.deletePod(0)
	f.wait(1)
	f.deleteUsages(userA)
	for name, r := range f.replicas {
		if a := r.books.allowances(quota.User{Name: userA}, f.now)[0]; a.Used != 200 {
			t.Errorf("the %s allows %+v, want 0.2 GPU-hours spent", name, a)
		}
		if u := r.books.Usages(f.now)[accounting.UsageName(userA)]; u == nil || u.Status.GPUSeconds.Day.Value() != 720 {
			t.Errorf("the %s recalls %+v, want 720 GPU-seconds", name, u)
		}
	}
}

func TestUsageOfTheLastReleaseKeepsItsHours(t *testing.T) {
	const stored = `
apiVersion: gangline.dev/v1alpha1
kind: UserUsage
metadata: {name: user-a-fc95297aa4f56781}
spec: {user: user-a}
status:
  accountedUntil: "2026-07-15T12:00:20Z"
  gpuModels: {NVIDIA H100: 2500m}
  gpuSeconds: {day: 3600500m, month: 90k, week: "7200"}
  summary: 1.0 today, 2.0 this week, 25.0 this month
  used: {cpu: "4", nvidia.com/gpu: 2500m}
  waiting: {nvidia.com/gpu: "1"}
  waitingPods: 1
`
	u := &v1alpha1.UserUsage{}
	if err := yaml.UnmarshalStrict([]byte(stored), u); err != nil {
		t.Fatal(err)
	}
	f := newFleet(t, noon)
	f.bind(userA, 2500)
	f.wait(20)
	f.put(u)
	f.start(leader, standby)
	f.wait(40)
	f.deletePod(0)
	f.wait(1)
	f.deleteUsages(userA)
	f.wait(1)
	for period, want := range (accounting.GPUTime{quota.Day: 3700_500, quota.Week: 7300_000, quota.Month: 90100_000}) {
		if got := f.stored(userA, period); got != want {
			t.Errorf("this %s has %d thousandths of a GPU-second, want %d", period, got, want)
		}
	}
	want := []v1alpha1.UsageMonth{{Month: "2026-07", Lines: []v1alpha1.UsageLine{
		{UsageKey: v1alpha1.UsageKey{CarriedOver: true}, UsageAmounts: v1alpha1.UsageAmounts{Held: 90000_000}},
		{UsageAmounts: v1alpha1.UsageAmounts{Held: 100_000}},
	}}}
	if got := f.api.usages[userA].Status.History.Months; !reflect.DeepEqual(got, want) {
		t.Errorf("the history has %+v, want %+v", got, want)
	}

	reset := f.api.usages[userA].DeepCopy()
	reset.Status.GPUSeconds = v1alpha1.GPUSeconds{}
	f.put(reset)
	f.wait(60)
	if got := f.api.usages[userA].Status.History.Months; !reflect.DeepEqual(got, want) || f.stored(userA, quota.Month) != 0 {
		t.Errorf("after a reset the budget has %d, and the history %+v", f.stored(userA, quota.Month), got)
	}
}

// With keepOne, some replica has always run for a while, and the sums must be exact. Without, all may
// be down at once, and the sums may be too low but never too high.
func TestRandomOutagesAndDeletionsAgainstTheTrueSum(t *testing.T) {
	for seed := range uint64(60) {
		keepOne := seed%4 != 0
		f := randomHistory(t, rand.New(rand.NewPCG(seed, 0)), keepOne)
		for name, spent := range f.truth {
			for _, period := range periods {
				if got, want := f.stored(name, period), spent[period]; got > want || keepOne && got != want {
					t.Fatalf("seed %d: %s has %d thousandths of a GPU-second this %s, want %d", seed, name, got, period, want)
				}
			}
		}
	}
}

func randomHistory(t *testing.T, rng *rand.Rand, keepOne bool) *fleet {
	const robot = "system:serviceaccount:team:robot"
	owners, names := []string{userA, "user-b", robot, "namespace:team"}, []string{leader, standby, "a-scheduler"}
	naming := &v1alpha1.UserQuota{ObjectMeta: metav1.ObjectMeta{Name: "robot"}, Spec: v1alpha1.UserQuotaSpec{Users: []string{robot}}}
	// At these midnights the day turns alone, with the week, with the month, and with both.
	turn := []time.Time{noon.AddDate(0, 0, 1), noon.AddDate(0, 0, 5), noon.AddDate(0, 0, 17), noon.AddDate(0, -1, -14)}[rng.IntN(4)].Truncate(24 * time.Hour)
	f := newFleet(t, turn.Add(-time.Duration(rng.IntN(400))*time.Second), names...)
	anotherStays := func(name string) bool {
		for other, r := range f.replicas {
			if other != name && f.now.Sub(r.started) >= 2*eldersFirst {
				return true
			}
		}
		return false
	}
	for range 150 {
		f.wait(rng.IntN(2) * rng.IntN(10))
		i, name := rng.IntN(len(f.pods)+1), names[rng.IntN(len(names))]
		switch n := rng.IntN(10); {
		case n <= 3 && i == len(f.pods) || n == 0:
			f.bind(owners[rng.IntN(len(owners))], 250*(1+rng.Int64N(32)))
		case n == 1 && !f.pods[i].ended:
			f.end(i)
		case n == 2:
			f.deletePod(i)
		case n == 3 && f.pods[i].countsUntil.IsZero():
			f.edit(i, func(p *pod) { p.countsUntil = f.now.Add(time.Duration(rng.IntN(60)) * time.Second) })
		case n == 4:
			f.deleteUsages(owners[rng.IntN(len(owners))])
		case n == 5 && rng.IntN(3) == 0:
			f.deleteUsages(slices.Sorted(maps.Keys(f.api.usages))...)
		case n == 6 && f.quota == nil:
			f.setQuota(naming)
		case n == 6:
			f.setQuota(nil)
		case n >= 7 && f.replicas[name] == nil:
			f.start(name)
		case n >= 7 && (!keepOne || anotherStays(name)):
			f.kill(name)
		}
	}
	for len(f.pods) > 0 {
		f.deletePod(0)
	}
	f.wait(10)
	return f
}
