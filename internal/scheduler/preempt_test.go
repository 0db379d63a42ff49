package scheduler

import (
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"gangline.dev/gangline/pkg/apis/v1alpha1"
)

func TestOnlyForeignPodsThatWouldStayAwayAreVictimsByThemselves(t *testing.T) {
	ownedBy := func(kind string) metav1.ObjectMeta {
		return metav1.ObjectMeta{OwnerReferences: []metav1.OwnerReference{{Kind: kind, Controller: new(true)}}}
	}
	for name, tc := range map[string]struct {
		pod    corev1.Pod
		victim bool
	}{
		"a bare pod":     {corev1.Pod{}, true},
		"a ReplicaSet's": {corev1.Pod{ObjectMeta: ownedBy("ReplicaSet")}, true},
		"a DaemonSet's":  {corev1.Pod{ObjectMeta: ownedBy("DaemonSet")}, false},
		"a static pod":   {corev1.Pod{ObjectMeta: metav1.ObjectMeta{Annotations: map[string]string{corev1.MirrorPodAnnotationKey: "hash"}}}, false},
		"a gang's":       {corev1.Pod{Spec: corev1.PodSpec{SchedulerName: v1alpha1.SchedulerName}}, false},
	} {
		if terms := foreignTerms(&tc.pod, 7); (terms != nil) != tc.victim || terms != nil && terms.Priority != 7 {
			t.Errorf("%s has the terms %+v", name, terms)
		}
	}
}
