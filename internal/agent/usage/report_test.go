package usage

import (
	"context"
	"slices"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"gangline.dev/gangline/pkg/apis/v1alpha1"
)

// reportedCluster notes the second of each report.
type reportedCluster struct {
	Cluster
	seconds []int64
}

func (*reportedCluster) ReportIsGone(context.Context) bool { return false }

func (c *reportedCluster) Report(_ context.Context, status v1alpha1.GPUUsageStatus) error {
	c.seconds = append(c.seconds, status.MeasuredAt.Unix())
	return nil
}

func TestAPodOnAnUngivenGPUIsReportedAtOnceAndThenAtEachInterval(t *testing.T) {
	cluster := &reportedCluster{}
	tracker := &Tracker{Cluster: cluster, ReportEvery: 3 * time.Second}
	// Each letter is the pod to report in one second.
	for second, pod := range ".aaaaab........" {
		status := v1alpha1.GPUUsageStatus{MeasuredAt: metav1.Unix(int64(second), 0)}
		if pod != '.' {
			status.Ungiven = []v1alpha1.UngivenGPUUsage{{PodUID: types.UID(pod)}}
		}
		tracker.report(t.Context(), status)
	}
	if want := []int64{0, 1, 4, 6, 9}; !slices.Equal(cluster.seconds, want) {
		t.Errorf("it wrote at %v, want %v", cluster.seconds, want)
	}
}
