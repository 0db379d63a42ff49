package accounting

import (
	"iter"
	"math"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"gangline.dev/gangline/internal/request"
	"gangline.dev/gangline/pkg/apis/v1alpha1"
	"gangline.dev/gangline/pkg/quota"
)

// Quota returns the limits that a UserQuota sets.
func Quota(uq *v1alpha1.UserQuota) quota.Quota {
	q := quota.Quota{
		Name:             uq.Name,
		Users:            trimmed(uq.Spec.Users),
		Groups:           trimmed(uq.Spec.Groups),
		Default:          uq.Spec.Default,
		PerUser:          Resources(uq.Spec.PerUser),
		Total:            Resources(uq.Spec.Total),
		Models:           map[string]int64{},
		Reject:           uq.Spec.WhenExceeded == v1alpha1.WhenExceededReject,
		Parent:           strings.TrimSpace(uq.Spec.Parent),
		Weight:           uq.Spec.Weight,
		MaxRuntime:       length(uq.Spec.MaxRuntime),
		ReclaimIdleAfter: length(uq.Spec.ReclaimIdleAfter),
	}
	for name, gpus := range uq.Spec.GPUModels {
		q.Models[name] = int64(gpus) * 1000
	}
	if gpus := uq.Spec.GuaranteedGPUs; gpus != nil {
		q.Guaranteed = new(int64(*gpus) * 1000)
	}
	if gpus := uq.Spec.TotalGuaranteedGPUs; gpus != nil {
		q.TotalGuaranteed = new(int64(*gpus) * 1000)
	}
	if classes := uq.Spec.PriorityClasses; classes != nil {
		q.PriorityClasses = trimmed(classes)
	}
	if hours := uq.Spec.GPUHours; hours != nil {
		q.Hours = &quota.HoursLimit{Limit: int64(math.Round(hours.Limit * 1000)), Per: quota.Period(hours.Per)}
		if hours.Limit > 0 {
			q.Hours.Limit = max(q.Hours.Limit, 1)
		}
	}
	return q
}

// length returns nil for a text that is no length of time. The CRD refuses such a text, and UnreadableTimes
// finds one that was stored all the same.
func length(text string) *time.Duration {
	d, err := time.ParseDuration(text)
	if err != nil || d < 0 {
		return nil
	}
	return new(min(d, request.Century))
}

// UnreadableTimes yields the name and the text of each time limit of a quota that is set and cannot be read.
func UnreadableTimes(spec *v1alpha1.UserQuotaSpec) iter.Seq2[string, string] {
	return func(yield func(string, string) bool) {
		for _, field := range [][2]string{{"maxRuntime", spec.MaxRuntime}, {"reclaimIdleAfter", spec.ReclaimIdleAfter}} {
			if field[1] != "" && length(field[1]) == nil && !yield(field[0], field[1]) {
				return
			}
		}
	}
}

func trimmed(names []string) []string {
	out := make([]string, len(names))
	for i, name := range names {
		out[i] = strings.TrimSpace(name)
	}
	return out
}

func inBytes(name string) bool {
	return name == string(corev1.ResourceMemory) || name == string(corev1.ResourceEphemeralStorage) || strings.HasPrefix(name, corev1.ResourceHugePagesPrefix)
}

// Amount returns a quantity of a resource in the unit of quota.Resources, between zero and the
// largest int64.
func Amount(name string, q resource.Quantity) int64 {
	scale, perUnit := resource.Milli, 1000.0
	if inBytes(name) {
		scale, perUnit = 0, 1
	}
	switch {
	case q.Sign() <= 0:
		return 0
	case q.AsApproximateFloat64()*perUnit >= 9e18:
		return math.MaxInt64
	}
	return q.ScaledValue(scale)
}

// Quantity is the inverse of Amount.
func Quantity(name string, amount int64) resource.Quantity {
	if !inBytes(name) {
		return *resource.NewMilliQuantity(amount, resource.DecimalSI)
	}
	// 500G was written so, and would be unreadable in Ki.
	binary, decimal := resource.NewQuantity(amount, resource.BinarySI), resource.NewQuantity(amount, resource.DecimalSI)
	if len(decimal.String()) < len(binary.String()) {
		return *decimal
	}
	return *binary
}

// Resources converts each quantity of a list with Amount.
func Resources(list corev1.ResourceList) quota.Resources {
	r := make(quota.Resources, len(list))
	for name, q := range list {
		r[string(name)] = Amount(string(name), q)
	}
	return r
}

// List is the inverse of Resources.
func List(r quota.Resources) corev1.ResourceList {
	list := make(corev1.ResourceList, len(r))
	for name, amount := range r {
		list[corev1.ResourceName(name)] = Quantity(name, amount)
	}
	return list
}
