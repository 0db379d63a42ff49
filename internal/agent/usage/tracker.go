package usage

import (
	"cmp"
	"context"
	"log/slog"
	"maps"
	"slices"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"gangline.dev/gangline/internal/agent/claimed"
	"gangline.dev/gangline/internal/agent/kubelet"
	"gangline.dev/gangline/internal/agent/overdue"
	"gangline.dev/gangline/internal/agent/ungiven"
	"gangline.dev/gangline/internal/request"
	"gangline.dev/gangline/pkg/apis/v1alpha1"
)

const (
	// renewEvery is how often a report that has not changed is written again, to show that it is alive.
	renewEvery = 4 * time.Minute
	// Smaller changes than these are not worth a write.
	notableMiB     = 100
	notablePercent = 10
)

// Cluster is the API server.
type Cluster interface {
	// WatchedPods returns the node's unfinished pods, and false before they are known.
	WatchedPods() ([]*corev1.Pod, bool)
	Evict(context.Context, *corev1.Pod) error
	Warn(pod *corev1.Pod, reason, message string)
	Report(context.Context, v1alpha1.GPUUsageStatus) error
	ReportIsGone(context.Context) bool
}

// Tracker joins samples to pods. One goroutine calls Run, and any may call Latest.
type Tracker struct {
	Cluster Cluster
	// Held returns the devices that each pod has now from device plugins, and Claims those through DRA.
	Held    func() map[types.UID]kubelet.Held
	Claims  func(context.Context, []*corev1.Pod) map[types.UID]claimed.Holding
	Ungiven *ungiven.Detector
	Overdue *overdue.Killer
	// Grace is how long a pod may stay over its share, and ReportEvery the least time between two reports.
	Grace, ReportEvery time.Duration
	Log                *slog.Logger

	idle     map[containerGPU]time.Time
	sampled  time.Time
	over     map[types.UID]excess
	reported v1alpha1.GPUUsageStatus
	tried    time.Time
	lastErr  string
	// lookedFor is when the GPUUsage was last checked to exist.
	lookedFor time.Time

	mu        sync.Mutex // guards the fields below; latest is replaced, never changed
	latest    v1alpha1.GPUUsageStatus
	evictions map[string]int
}

// containerGPU is one container on one GPU.
type containerGPU struct {
	pod       types.UID
	container string
	gpu       int
}

// Latest returns the last measurement, and the evictions so far by namespace.
func (t *Tracker) Latest() (v1alpha1.GPUUsageStatus, map[string]int) {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.latest, maps.Clone(t.evictions)
}

// Run acts on each sample until ctx ends.
func (t *Tracker) Run(ctx context.Context, samples <-chan *Sample) {
	for {
		select {
		case <-ctx.Done():
			return
		case s := <-samples:
			t.take(ctx, s)
		}
	}
}

func (t *Tracker) take(ctx context.Context, s *Sample) {
	pods, known := t.Cluster.WatchedPods()
	if !known {
		return
	}
	claims := t.Claims(ctx, pods)
	status := v1alpha1.GPUUsageStatus{MeasuredAt: metav1.NewTime(s.at), Ungiven: t.Ungiven.Judge(s.at, s.machine, s.processes(), pods, claims)}
	t.Overdue.Sweep(ctx, s.at, pods, claims, s.judged(status.Ungiven))
	pods = slices.DeleteFunc(pods, func(pod *corev1.Pod) bool { return !request.UsesGPUs(&pod.Spec) && !claims[pod.UID].Any() })
	status.Containers = t.attribute(s, pods, claims)
	t.mu.Lock()
	t.latest = status
	t.mu.Unlock()
	t.guard(ctx, s, pods)
	t.report(ctx, status)
}

func (t *Tracker) attribute(s *Sample, pods []*corev1.Pod, claims map[types.UID]claimed.Holding) (all []v1alpha1.ContainerGPUUsage) {
	idle := map[containerGPU]time.Time{}
	defer func() { t.idle, t.sampled = idle, s.at }()
	if s.at.Sub(t.sampled) > renewEvery {
		// Nobody knows what ran while the driver did not answer.
		t.idle = nil
	}
	if len(pods) == 0 {
		return nil
	}
	for gpu, tenants := range s.tenants(pods, t.Held(), claims) {
		for _, one := range tenants {
			u := s.usageOf(one, gpu)
			if u.UtilizationPercent != nil && *u.UtilizationPercent == 0 && !s.gpus[gpu].mayHaveComputed(one.pod, tenants) {
				key := containerGPU{u.PodUID, u.Container, gpu}
				idle[key] = cmp.Or(t.idle[key], s.at)
				u.IdleSince = &metav1.Time{Time: idle[key]}
			}
			all = append(all, u)
		}
	}
	slices.SortFunc(all, compareContainerGPUs)
	return all
}

func compareContainerGPUs(a, b v1alpha1.ContainerGPUUsage) int {
	return cmp.Or(cmp.Compare(a.Namespace, b.Namespace), cmp.Compare(a.Pod, b.Pod), cmp.Compare(a.Container, b.Container), cmp.Compare(a.GPU, b.GPU))
}

func (t *Tracker) report(ctx context.Context, status v1alpha1.GPUUsageStatus) {
	now, last := status.MeasuredAt.Time, t.reported.MeasuredAt.Time
	// The controller acts only on a write, so one is due for as long as a pod is on a GPU that it was not given.
	due := last.IsZero() || len(status.Ungiven)+len(t.reported.Ungiven) > 0 ||
		!slices.EqualFunc(status.Containers, t.reported.Containers, alike) || len(status.Containers) > 0 && now.Sub(last) >= renewEvery
	if !due && now.Sub(t.lookedFor) >= t.ReportEvery {
		t.lookedFor = now
		due = t.Cluster.ReportIsGone(ctx)
	}
	urgent := slices.ContainsFunc(status.Ungiven, func(u v1alpha1.UngivenGPUUsage) bool {
		return !slices.ContainsFunc(t.reported.Ungiven, func(old v1alpha1.UngivenGPUUsage) bool { return old.PodUID == u.PodUID })
	})
	if !due || !urgent && now.Sub(t.tried) < t.ReportEvery {
		return
	}
	t.tried = now
	if err := t.Cluster.Report(ctx, status); err == nil {
		t.reported, t.lastErr = status, ""
	} else if err.Error() != t.lastErr && ctx.Err() == nil {
		t.lastErr = err.Error()
		t.Log.Warn("Could not write the GPUUsage; trying again", "error", err)
	}
}

func alike(a, b v1alpha1.ContainerGPUUsage) bool {
	near := func(x, y, by int64) bool { return max(x-y, y-x) < by }
	p, q := a.UtilizationPercent, b.UtilizationPercent
	return compareContainerGPUs(a, b) == 0 && a.PodUID == b.PodUID && a.User == b.User && a.RequestedMiB == b.RequestedMiB && a.IdleSince.Equal(b.IdleSince) &&
		near(a.UsedMiB, b.UsedMiB, notableMiB) && (p == nil) == (q == nil) && (p == nil || near(int64(*p), int64(*q), notablePercent))
}
