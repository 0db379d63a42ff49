package usage

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"gangline.dev/gangline/internal/accounting"
	"gangline.dev/gangline/pkg/apis/v1alpha1"
	"gangline.dev/gangline/pkg/quota"
)

// history drives the books through time that the test controls.
type history struct {
	*Books
	now time.Time
	// cluster holds every pod that exists.
	cluster []*pod
	made    int
}

func newHistory(start time.Time) *history { return &history{Books: newBooks(), now: start} }

func (h *history) bind(owner string, gpus int64) {
	h.made++
	p := &pod{
		ObjectMeta: metav1.ObjectMeta{UID: types.UID(fmt.Sprint(h.made))},
		counts:     true, owner: quota.User{Name: owner}, requests: quota.Resources{quota.GPU: gpus * 1000}, node: "node", start: h.now,
	}
	h.cluster = append(h.cluster, p)
	h.setPod(nil, p, h.now)
}

func (h *history) end(i int) {
	ended := *h.cluster[i]
	ended.ended, ended.exact, ended.end = true, true, h.now
	h.setPod(h.cluster[i], &ended, h.now)
	h.cluster[i] = &ended
}

// stick deletes a pod on a node that will never report its end.
func (h *history) stick(i int, countsFor time.Duration) {
	deleted := *h.cluster[i]
	deleted.countsUntil = h.now.Add(countsFor)
	h.setPod(h.cluster[i], &deleted, h.now)
	h.cluster[i] = &deleted
}

func (h *history) remove(i int) {
	h.setPod(h.cluster[i], nil, h.now)
	h.cluster = slices.Delete(h.cluster, i, i+1)
}

func (h *history) write(maxAge time.Duration) draft {
	d := h.draft(h.now, pace{leading: true, maxAge: maxAge})
	for _, writes := range d.batches {
		for _, u := range writes.save {
			u.ResourceVersion = "stored"
			h.setUsage(h.usages[u.Spec.User], u)
		}
		for _, u := range writes.remove {
			h.setUsage(u, nil)
		}
	}
	return d
}

func (h *history) restart() {
	old := h.Books
	h.Books = newBooks()
	for _, q := range old.quotas {
		h.setQuota(nil, q)
	}
	for _, u := range old.usages {
		h.setUsage(nil, u)
	}
	for _, p := range h.cluster {
		h.setPod(nil, p, h.now)
	}
}

func (h *history) seconds(p quota.Period) (sum int64) {
	for _, u := range h.usages {
		sum += accounting.Recorded(u, h.now)[p] / 1000
	}
	return sum
}

func TestGPUTimeIsCountedExactlyOnce(t *testing.T) {
	const robot = "system:serviceaccount:team:robot"
	owners := []string{"user-a", robot, "system:serviceaccount:team:other", "namespace:team"}
	naming := &v1alpha1.UserQuota{ObjectMeta: metav1.ObjectMeta{Name: "robot"}, Spec: v1alpha1.UserQuotaSpec{Users: []string{robot}}}
	for seed := range uint64(200) {
		rng := rand.New(rand.NewPCG(seed, 0))
		// At midnight the day and the month turn, and the week does not.
		h := newHistory(time.Date(2026, 7, 31, 23, 50, 0, 0, time.UTC))
		want := map[quota.Period]int64{}
		for range 150 {
			for range rng.IntN(12) {
				h.now = h.now.Add(time.Second)
				for _, p := range h.cluster {
					if !p.ended && (p.countsUntil.IsZero() || !h.now.After(p.countsUntil)) {
						for _, period := range []quota.Period{quota.Day, quota.Week, quota.Month} {
							want[period] += p.requests[quota.GPU] / 1000
						}
					}
				}
				if h.now.Unix()%86400 == 0 {
					want[quota.Day], want[quota.Month] = 0, 0
				}
			}
			i := rng.IntN(len(h.cluster) + 1)
			switch n := rng.IntN(9); {
			case n == 0 || n <= 2 && i == len(h.cluster):
				h.bind(owners[rng.IntN(len(owners))], 1+rng.Int64N(8))
			case n == 1 && !h.cluster[i].ended:
				h.end(i)
			case n == 2:
				h.remove(i)
				h.write(writeEvery)
			case n == 3:
				h.restart()
			case n == 4 && h.quotas["robot"] == nil:
				h.setQuota(nil, naming)
			case n == 4:
				h.setQuota(naming, nil)
			case n == 5:
				// A pass whose writes all fail.
				h.draft(h.now, pace{leading: true})
			case n == 6 && i < len(h.cluster) && h.cluster[i].countsUntil.IsZero():
				h.stick(i, time.Duration(rng.IntN(60))*time.Second)
			default:
				h.write(writeEvery)
			}
		}
		h.write(0)
		for period, seconds := range want {
			if got := h.seconds(period); got != seconds {
				t.Fatalf("seed %d: %d GPU-seconds this %s, want %d", seed, got, period, seconds)
			}
		}
	}
}

func TestPodThatNeverEndsStopsCountingAfterItsGracePeriod(t *testing.T) {
	h := newHistory(time.Date(2026, 7, 1, 12, 0, 0, 0, time.UTC))
	h.setQuota(nil, &v1alpha1.UserQuota{Spec: v1alpha1.UserQuotaSpec{Default: true, PerUser: corev1.ResourceList{quota.GPU: accounting.Quantity(quota.GPU, 8000)}}})
	want := func(when string, gpus, seconds int64) {
		t.Helper()
		h.write(0)
		used := h.usages["user-a"].Status.Used[quota.GPU]
		if charged := h.allowances(quota.User{Name: "user-a"}, h.now)[0].Used; used.Value() != gpus || charged != gpus*1000 || h.seconds(quota.Day) != seconds {
			t.Errorf("%s: %s GPUs, %d thousandths charged and %d GPU-seconds, want %d GPUs and %d", when, &used, charged, h.seconds(quota.Day), gpus, seconds)
		}
	}
	h.bind("user-a", 8)
	h.stick(0, 30*time.Second)
	h.now = h.now.Add(29 * time.Second)
	want("within the grace period", 8, 8*29)
	h.now = h.now.Add(time.Hour)
	want("after it", 0, 8*30)
	h.restart()
	want("after a restart", 0, 8*30)
	h.now = h.now.Add(time.Hour)
	h.stick(0, 5*time.Second)
	want("after a forced delete", 0, 8*30)
	h.remove(0)
	want("once it has gone", 0, 8*30)
}

func TestReplicaThatDoesNotWriteDropsAnOverduePodToo(t *testing.T) {
	for name, used := range map[string]func(*history) int64{
		"for the webhook": func(h *history) int64 { return h.Allowances(quota.User{Name: "user-a"})[0].Used },
		"for metrics": func(h *history) int64 {
			users, _ := h.standings(time.Now())
			return users["user-a"].used[quota.GPU]
		},
	} {
		h := newHistory(time.Now().Add(-time.Hour))
		h.setQuota(nil, &v1alpha1.UserQuota{Spec: v1alpha1.UserQuotaSpec{Default: true, PerUser: corev1.ResourceList{quota.GPU: accounting.Quantity(quota.GPU, 8000)}}})
		h.bind("user-a", 4)
		h.bind("user-a", 2)
		h.stick(0, time.Minute)
		h.stick(1, 24*time.Hour)
		if got := used(h); got != 2000 {
			t.Errorf("%s, %d thousandths of a GPU are used, want 2000", name, got)
		}
	}
}

func TestPassingTimeIsWrittenRarelyUnlessItSpendsABudget(t *testing.T) {
	h := newHistory(time.Date(2026, 7, 1, 12, 0, 0, 0, time.UTC))
	h.setQuota(nil, &v1alpha1.UserQuota{Spec: v1alpha1.UserQuotaSpec{Default: true, GPUHours: &v1alpha1.GPUHours{Limit: 0.1, Per: "Day"}}})
	h.bind("user-a", 8)
	var written []int
	for second := range 80 {
		if len(h.write(writeEvery).batches) > 0 {
			written = append(written, second)
		}
		h.now = h.now.Add(time.Second)
	}
	if want := []int{0, 30, 45, 75}; !slices.Equal(written, want) {
		t.Errorf("written at seconds %v, want %v", written, want)
	}
}

func TestIdleUsageGoesOnceItsLastMonthIsNoLongerKept(t *testing.T) {
	h := newHistory(time.Date(2026, 7, 31, 12, 0, 0, 0, time.UTC))
	h.bind("user-a", 1)
	h.now = h.now.Add(time.Hour)
	h.end(0)
	for month, want := range append(slices.Repeat([]int{1}, 14), 0, 0) {
		h.restart()
		h.write(writeEvery)
		// The second pass forgets an object that the first has deleted.
		h.write(writeEvery)
		if len(h.usages) != want {
			t.Errorf("month %d: %d objects, want %d", month, len(h.usages), want)
		}
		if again := h.draft(h.now.Add(time.Hour), pace{leading: true}); len(again.batches) > 0 {
			t.Errorf("month %d: an object without news is written again", month)
		}
		h.now = accounting.PeriodStart(quota.Month, h.now).AddDate(0, 1, 0)
	}
}

func TestPodMadeAgainBehindABrokenWatchIsChargedOnce(t *testing.T) {
	h := newHistory(time.Date(2026, 7, 1, 12, 0, 0, 0, time.UTC))
	h.bind("user-a", 8)
	h.now = h.now.Add(10 * time.Second)
	again := *h.cluster[0]
	again.UID, again.start = "new", h.now
	h.setPod(h.cluster[0], &again, h.now)
	h.write(0)
	if used := h.usages["user-a"].Status.Used[quota.GPU]; used.Value() != 8 || h.seconds(quota.Day) != 80 {
		t.Errorf("%s GPUs and %d GPU-seconds, want 8 and 80", used.String(), h.seconds(quota.Day))
	}
}

func TestChargesFollowAModelThatIsReportedLate(t *testing.T) {
	h := newHistory(time.Now())
	h.setQuota(nil, &v1alpha1.UserQuota{Spec: v1alpha1.UserQuotaSpec{Default: true, GPUModels: map[string]int32{"H100": 4}}})
	used := func() int64 { return h.Allowances(quota.User{Name: "user-a"})[0].Used }
	h.bind("user-a", 2)
	h.setTopology(nil, &v1alpha1.GPUTopology{ObjectMeta: metav1.ObjectMeta{Name: "node"}, Status: v1alpha1.GPUTopologyStatus{Model: "NVIDIA H100"}})
	before := used()
	h.remove(0)
	if before != 2000 || used() != 0 {
		t.Errorf("used %d and then %d, want 2000 and 0", before, used())
	}
}

func TestStatusListsTheBusiestUsersOnly(t *testing.T) {
	h := newHistory(time.Now())
	h.setQuota(nil, &v1alpha1.UserQuota{Spec: v1alpha1.UserQuotaSpec{Default: true, PerUser: corev1.ResourceList{quota.GPU: accounting.Quantity(quota.GPU, 8000)}}})
	for i := range maxListed + 50 {
		h.bind(fmt.Sprintf("user-%03d", i), 1)
	}
	h.bind("user-249", 4)
	status := h.write(0).quotas[0].Status
	if want := "user-249 5/8, user-000 1/8, user-001 1/8, user-002 1/8, and 246 more"; status.Summary != want || len(status.Users) != maxListed || status.MoreUsers != 50 {
		t.Errorf("%q, %d listed and %d more", status.Summary, len(status.Users), status.MoreUsers)
	}
}

func TestARejectedPodIsNotChargedForItsWait(t *testing.T) {
	for _, seenBound := range []bool{true, false} {
		h := newHistory(time.Date(2026, 7, 1, 0, 0, 0, 0, time.UTC))
		last := &pod{counts: true, owner: quota.User{Name: "user-a"}, requests: quota.Resources{quota.GPU: 8000}, start: h.now}
		rejected := *last
		rejected.node, rejected.ended = "node", true
		h.setPod(nil, last, h.now)
		h.write(writeEvery)

		h.now = h.now.Add(10 * time.Hour)
		want := int64(0)
		if seenBound {
			bound := *last
			bound.node, bound.start = "node", h.now
			h.setPod(last, &bound, h.now)
			last, want = &bound, 8
		}
		h.now = h.now.Add(time.Second)
		h.setPod(last, &rejected, h.now)
		h.write(writeEvery)
		if h.seconds(quota.Day) != want {
			t.Errorf("seen bound %v: charged %d GPU-seconds, want %d", seenBound, h.seconds(quota.Day), want)
		}
	}
}
