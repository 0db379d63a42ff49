package watch

import (
	"strconv"
	"time"

	corev1 "k8s.io/api/core/v1"
)

// CreatedAt tells apart the pods of one second by the resource version at which they are first seen.
func CreatedAt(pod *corev1.Pod) time.Time {
	version, _ := strconv.ParseUint(pod.ResourceVersion, 10, 64)
	return pod.CreationTimestamp.Add(time.Duration(version % uint64(time.Second)))
}
