package accounting

import (
	schedulingv1 "k8s.io/api/scheduling/v1"

	"gangline.dev/gangline/pkg/quota"
)

// DefaultPriority returns that of a pod which names no class. Of several global defaults Kubernetes takes the lowest.
func DefaultPriority(classes []*schedulingv1.PriorityClass) int32 {
	var lowest *schedulingv1.PriorityClass
	for _, c := range classes {
		if c.GlobalDefault && (lowest == nil || c.Value < lowest.Value) {
			lowest = c
		}
	}
	if lowest == nil {
		return 0
	}
	return lowest.Value
}

// Priority returns what a user gets who names a class with some value: that value if they have the
// right, and otherwise no more than the default priority.
func Priority(rights quota.Classes, class string, value int32, defaultPriority func() int32) int32 {
	if rights.Grants(class, value) {
		return value
	}
	return min(value, defaultPriority())
}
