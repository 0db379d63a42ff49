package scheduler

import (
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"gangline.dev/gangline/internal/scheduler/watch"
	"gangline.dev/gangline/pkg/apis/v1alpha1"
	"gangline.dev/gangline/pkg/gang"
	"gangline.dev/gangline/pkg/quota"
)

func TestPodIsIdleOnlyIfAllItsGPUsAreKnownToBe(t *testing.T) {
	type uses = []v1alpha1.ContainerGPUUsage
	use := func(pod types.UID, gpu int32, since int64) v1alpha1.ContainerGPUUsage {
		u := v1alpha1.ContainerGPUUsage{PodUID: pod, GPU: gpu}
		if since > 0 {
			u.IdleSince = new(metav1.Unix(since, 0))
		}
		return u
	}
	one, two, share := gang.DevicesFor(1, 0), gang.DevicesFor(2, 0), gang.DevicesFor(0, 10)
	for name, tc := range map[string]struct {
		has  gang.Devices
		uses uses
		want time.Time
	}{
		"since the last fell idle":           {two, uses{use("a", 0, 9), use("a", 1, 5), use("b", 2, 0)}, time.Unix(9, 0)},
		"one is at work or has no reading":   {two, uses{use("a", 0, 9), use("a", 1, 0)}, time.Time{}},
		"one is not reported":                {two, uses{use("a", 0, 9), use("a", 0, 9)}, time.Time{}},
		"a share beside a busy one":          {share, uses{use("a", 0, 9), use("b", 0, 0)}, time.Unix(9, 0)},
		"another pod works on its own claim": {one, uses{use("a", 0, 9), use("b", 0, 0)}, time.Time{}},
	} {
		if got := idleSince(tc.uses, "a", tc.has); !got.Equal(tc.want) {
			t.Errorf("%s: it is idle since %v, want %v", name, got, tc.want)
		}
	}
}

func TestIdlePodIsWarnedBeforeItMayBeEvicted(t *testing.T) {
	r := reviewingJob(t, 1)
	pod := r.pod(0)
	pod.Spec.NodeName = r.node(0)
	r.put(pod)
	p, all := r.pods.byUID[pod.UID], &idlePods{gangs: r.gangs, pods: r.pods.byUID, byNode: map[string]*idleNode{}}
	limit := func(d time.Duration) {
		r.cluster.Ledger().SetQuotas([]quota.Quota{{Name: "all", Users: []string{p.member.Owner.Name}, ReclaimIdleAfter: &d}})
		all.absorb(&watch.News{}, true, r.now)
	}
	since := &metav1.Time{Time: r.now}
	reportAfter := func(d time.Duration) {
		r.turn(d)
		status := v1alpha1.GPUUsageStatus{MeasuredAt: metav1.NewTime(r.now), Containers: []v1alpha1.ContainerGPUUsage{{PodUID: pod.UID, IdleSince: since}}}
		all.absorb(&watch.News{GPUUsages: map[string]*v1alpha1.GPUUsage{pod.Spec.NodeName: {Status: status}}}, false, r.now)
	}
	want := func(when string, warned, reclaimable bool) {
		t.Helper()
		if (p.idleWarning != "") != warned || r.cluster.Terms.Idle(p.id()) != reclaimable {
			t.Fatalf("%s: its warning is %q, and reclaimable is %t", when, p.idleWarning, !reclaimable)
		}
	}
	reportAfter(time.Hour)
	want("without a limit", false, false)
	limit(8 * time.Minute)
	want("however long it has been idle", true, false)
	r.turn(2 * time.Minute)
	want("after the notice", true, true)
	r.turn(4 * time.Minute)
	want("once the report is stale", false, false)
	reportAfter(0)
	want("when the agent is back", true, false)
	reportAfter(2 * time.Minute)
	want("after the new notice", true, true)
	since = &metav1.Time{Time: r.now}
	reportAfter(time.Minute)
	want("after a moment of work", false, false)
	reportAfter(4 * time.Minute)
	r.turn(3 * time.Minute)
	want("between two reports", true, false)
	limit(0)
	want("once the limit is lifted", false, false)
}
