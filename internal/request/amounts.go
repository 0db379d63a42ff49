package request

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	podresource "k8s.io/component-helpers/resource"

	"gangline.dev/gangline/pkg/apis/v1alpha1"
)

// The most that one pod may ask for, which is more than any node has. Kubernetes counts in 64-bit
// integers, for CPUs in thousandths, and its own filter lets an amount that wraps round fit anywhere.
var (
	largestAmounts = map[corev1.ResourceName]resource.Quantity{
		v1alpha1.ResourceGPU:  resource.MustParse("1M"),
		corev1.ResourceCPU:    resource.MustParse("1M"),
		corev1.ResourceMemory: resource.MustParse("64Ti"),
	}
	largestOtherAmount = resource.MustParse("1Pi")
)

// CheckAmounts returns an error that names the resource if a pod asks for more than the limit of it.
// Such a pod must not be planned.
func CheckAmounts(spec *corev1.PodSpec) error {
	// Each amount is checked before any are added up, which is slow for one with a huge exponent.
	err := checkAmounts(spec.Overhead)
	if spec.Resources != nil {
		err = cmp.Or(err, checkAmounts(requested(spec.Resources)))
	}
	for _, containers := range [][]corev1.Container{spec.InitContainers, spec.Containers} {
		for i := range containers {
			err = cmp.Or(err, checkAmounts(requested(&containers[i].Resources)))
		}
	}
	if err != nil {
		return err
	}
	return checkAmounts(podresource.PodRequests(&corev1.Pod{Spec: *spec}, podresource.PodResourcesOptions{}))
}

// requested returns the requests as the API server fills them in: a limit stands for one that is absent.
func requested(r *corev1.ResourceRequirements) corev1.ResourceList {
	list := corev1.ResourceList{}
	maps.Copy(list, r.Limits)
	maps.Copy(list, r.Requests)
	return list
}

func checkAmounts(list corev1.ResourceList) error {
	var over []corev1.ResourceName
	for name, q := range list {
		if limit := largestAmount(name); q.AsApproximateFloat64() > limit.AsApproximateFloat64() {
			over = append(over, name)
		}
	}
	if len(over) == 0 {
		return nil
	}
	name := slices.Min(over)
	asked, limit := list[name], largestAmount(name)
	return fmt.Errorf("it asks for %s: %.32s, and the limit for one pod is %s: check the amount and its unit", name, asked.String(), limit.String())
}

func largestAmount(name corev1.ResourceName) resource.Quantity {
	if limit, ok := largestAmounts[name]; ok {
		return limit
	}
	return largestOtherAmount
}

// count returns a quantity as a whole number that is small enough to be added up. CheckAmounts and
// CheckShare refuse anything near the bound.
func count(q resource.Quantity) int {
	const bound = 1 << 30
	switch amount := q.AsApproximateFloat64(); {
	case amount > bound:
		return bound
	case amount < -bound:
		return -bound
	}
	return int(q.Value())
}
