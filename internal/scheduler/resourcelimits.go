package scheduler

import (
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	quotacore "k8s.io/kubernetes/pkg/quota/v1/evaluator/core"
	"k8s.io/utils/clock"

	"gangline.dev/gangline/internal/workload"
	"gangline.dev/gangline/pkg/gang/giveway"
)

// mostThousandths caps an amount at 256 TiB, so that sums of amounts fit an int64.
const mostThousandths = 1000 << 48

// podEvaluator is the API server's own reckoning of pods against a ResourceQuota.
var podEvaluator = quotacore.NewPodEvaluator(nil, clock.RealClock{})

// resourceLimits is what a namespace's ResourceQuotas allow its pods, in thousandths.
type resourceLimits struct {
	all []giveway.Limit
	// quotas has the ResourceQuota of each limit.
	quotas []*corev1.ResourceQuota
}

// limitsOf goes by each quota's status, as admission does.
func limitsOf(objects []*unstructured.Unstructured) (l resourceLimits) {
	for _, o := range objects {
		q := &corev1.ResourceQuota{}
		if runtime.DefaultUnstructuredConverter.FromUnstructured(o.Object, q) != nil {
			continue
		}
		for _, name := range slices.Sorted(slices.Values(podEvaluator.MatchingResources(slices.Collect(maps.Keys(q.Status.Hard))))) {
			limit := giveway.Limit{Quota: q.Name, Resource: string(name), Hard: thousandths(q.Status.Hard[name], 1), Used: thousandths(q.Status.Used[name], 1)}
			if limit.Hard < mostThousandths {
				l.all, l.quotas = append(l.all, limit), append(l.quotas, q)
			}
		}
	}
	return l
}

// usage returns what some pods count against each limit.
func (l resourceLimits) usage(batches []workload.Batch) []int64 {
	sums := make([]int64, len(l.all))
	for _, b := range batches {
		// The evaluator fails only for a scope that the API server would have refused.
		each, _ := podEvaluator.Usage(b.Pod)
		for i, limit := range l.all {
			if matches, _ := podEvaluator.Matches(l.quotas[i], b.Pod); matches {
				sums[i] = min(sums[i]+thousandths(each[corev1.ResourceName(limit.Resource)], b.Pods), mostThousandths)
			}
		}
	}
	return sums
}

func thousandths(q resource.Quantity, times int) int64 {
	if q.AsApproximateFloat64()*1000*float64(times) >= mostThousandths {
		return mostThousandths
	}
	return q.MilliValue() * int64(times)
}
