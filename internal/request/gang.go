package request

import (
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"gangline.dev/gangline/pkg/apis/v1alpha1"
)

// NamesGang reports whether a pod or its template states its gang's size or names a group. If it does
// not, its gang is the one that its workload has by default.
func NamesGang(meta *metav1.ObjectMeta, spec *corev1.PodSpec) bool {
	return meta.Annotations[v1alpha1.AnnotationGangSize] != "" || meta.Labels[PodGroupLabel] != "" || meta.Labels[PairNameLabel] != "" || spec.SchedulingGroup != nil
}
