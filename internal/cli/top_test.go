package cli

import (
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"gangline.dev/gangline/pkg/apis/v1alpha1"
)

func TestTopSumsByPodAndUser(t *testing.T) {
	now := time.Unix(1e9, 0)
	ago := func(d time.Duration) *metav1.Time { return &metav1.Time{Time: now.Add(-d)} }
	use := func(pod string, gpu int32, usedMiB int64, percent int32, idleSince *metav1.Time) v1alpha1.ContainerGPUUsage {
		u := v1alpha1.ContainerGPUUsage{
			PodUID: types.UID(pod), User: "user-a", GPU: gpu, RequestedMiB: 32768, UsedMiB: usedMiB, UtilizationPercent: &percent, IdleSince: idleSince,
		}
		if pod == "notebook" {
			u.Shared, u.RequestedMiB = true, 5120
		}
		return u
	}
	node := func(name string, age time.Duration, containers ...v1alpha1.ContainerGPUUsage) v1alpha1.GPUUsage {
		return v1alpha1.GPUUsage{ObjectMeta: metav1.ObjectMeta{Name: name}, Status: v1alpha1.GPUUsageStatus{MeasuredAt: *ago(age), Containers: containers}}
	}
	nodes := []v1alpha1.GPUUsage{
		node("n1", time.Minute,
			use("train", 0, 30720, 90, nil), use("train", 2, 0, 0, ago(time.Hour)), use("train", 5, 0, 0, ago(time.Minute)),
			use("notebook", 7, 1024, 0, ago(time.Hour)), use("notebook", 7, 512, 5, nil)),
		node("empty", time.Hour),
		node("silent", time.Hour, use("old", 0, 0, 0, ago(time.Hour))),
		node("n2", time.Minute, use("3f2a1b9c-0000", 1, 1024, 50, nil)),
		node("not-upgraded", time.Minute, use("", 1, 1024, 50, nil)),
	}
	readable := map[types.UID]*corev1.Pod{}
	for _, name := range []string{"train", "notebook"} {
		stamp := map[string]string{v1alpha1.AnnotationOwner: "user-a"}
		readable[types.UID(name)] = &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: "ns", Name: name, Annotations: stamp}}
	}
	got := sumUsage(nodes, readable, "", 10*time.Minute, now)
	if diff := cmp.Diff(&topReport{
		Pods: []topPod{
			{"", "other-3f2a1b9c", "user-a", "n2", []int{1}, false, 32768, 1024, new(50), []int{}, 0},
			{"ns", "notebook", "user-a", "n1", []int{7}, true, 10240, 1536, new(5), []int{}, 0},
			{"ns", "train", "user-a", "n1", []int{0, 2, 5}, false, 98304, 30720, new(30), []int{2}, 3600},
		},
		Users:      []topUser{{"user-a", 4, 1, 141312, 33280, 1}},
		StaleNodes: []string{"silent", "not-upgraded"},
	}, got); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
	if other := sumUsage(nodes, readable, "other", 0, now); len(other.Pods) > 0 {
		t.Errorf("another namespace shows %+v", other.Pods)
	}
}
