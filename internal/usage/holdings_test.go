package usage

import (
	"fmt"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"gangline.dev/gangline/internal/accounting"
	"gangline.dev/gangline/pkg/apis/v1alpha1"
	"gangline.dev/gangline/pkg/quota"
)

// crowded returns books in which 50 users have bound one pod a second, and whose GPU time has been written.
func crowded(pods int) *history {
	h := newHistory(noon)
	h.setQuota(nil, &v1alpha1.UserQuota{Spec: v1alpha1.UserQuotaSpec{Default: true, PerUser: corev1.ResourceList{quota.GPU: accounting.Quantity(quota.GPU, 8000)}}})
	for i := range pods {
		h.bind(fmt.Sprint("user-", i%50), 1)
		h.now = h.now.Add(time.Second)
	}
	h.write(0)
	h.now = h.now.Add(time.Second)
	h.write(0)
	return h
}

// The webhook waits for the lock that all of these hold.
func TestNothingUnderTheLockReadsEveryPod(t *testing.T) {
	h := crowded(5000)
	for uid := range h.pods {
		// Whatever reads this pod now panics.
		h.pods[uid] = nil
	}

	h.setTopology(nil, &v1alpha1.GPUTopology{
		ObjectMeta: metav1.ObjectMeta{Name: "another"},
		Spec:       v1alpha1.GPUTopologySpec{GPUs: []v1alpha1.GPU{{UUID: "gpu", MemoryMiB: 80 << 10}}},
		Status:     v1alpha1.GPUTopologyStatus{Model: "H100"},
	})
	h.now = h.now.Add(time.Second)
	used := h.write(0).quotas[0].Status.Used[quota.GPU]
	users, _ := h.standings(h.now)
	usages := h.Usages(h.now)

	if used.Value() != 5000 || users["user-7"].used[quota.GPU] != 100_000 || len(usages) != 50 {
		t.Errorf("%s GPUs in all, %v of one user and %d users, want 5000, 100 and 50", &used, users["user-7"].used, len(usages))
	}
	if runs := h.uncounted(h.now.Add(time.Second)); len(runs) != 50 {
		t.Errorf("a pass counts %d runs, want one for each user", len(runs))
	}
}

func TestGPUTimeIsCountedFromEachStartAgainIfTheRecordGoesBack(t *testing.T) {
	h := newHistory(noon)
	h.bind("user-a", 1)
	h.now = h.now.Add(10 * time.Second)
	h.bind("user-a", 2)
	for range 2 {
		h.now = h.now.Add(10 * time.Second)
		h.write(0)
	}
	h.usages["user-a"].Status = v1alpha1.UserUsageStatus{}
	h.write(0)
	if got := h.seconds(quota.Day); got != 30+2*20 {
		t.Errorf("%d GPU-seconds, want 70", got)
	}
}

// BenchmarkPass is how long the leader's writer holds the lock, once a second while pods change.
func BenchmarkPass(b *testing.B) {
	for _, pods := range []int{1000, 100_000} {
		b.Run(fmt.Sprint(pods, " pods"), func(b *testing.B) {
			h := crowded(pods)
			for b.Loop() {
				h.draft(h.now.Add(time.Second), pace{leading: true, maxAge: writeEvery})
			}
		})
	}
}

// BenchmarkPassWithPastUsers has 5,000 users whose objects are kept only for their history.
func BenchmarkPassWithPastUsers(b *testing.B) {
	h := newHistory(noon)
	for i := range 5000 {
		h.bind(fmt.Sprint("user-", i), 1)
	}
	h.now = h.now.Add(time.Hour)
	for i := range h.cluster {
		h.end(i)
	}
	h.now = h.now.AddDate(0, 2, 0)
	h.write(0)
	for b.Loop() {
		h.draft(h.now, pace{leading: true, maxAge: writeEvery})
	}
}
