package drain

import (
	"maps"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"gangline.dev/gangline/pkg/apis/v1alpha1"
)

func TestProtection(t *testing.T) {
	type words = map[string]string
	both := words{SafeToEvict: "false", DoNotDisrupt: "true"}
	for name, c := range map[string]struct {
		has, want words
		movable   bool
		owner     string
	}{
		"a plain pod":                        {want: both},
		"a Job's":                            {owner: "Job", want: both},
		"a DaemonSet's":                      {owner: "DaemonSet"},
		"a movable one":                      {movable: true},
		"a routed one":                       {has: words{v1alpha1.AnnotationRouted: "default-scheduler", SafeToEvict: "false"}},
		"routed only for its nodeName":       {has: words{v1alpha1.AnnotationRouted: v1alpha1.SchedulerName}, want: both},
		"protected already":                  {has: both},
		"let go by cluster-autoscaler's":     {has: words{SafeToEvict: "true"}},
		"let go by Karpenter's":              {has: words{DoNotDisrupt: "false"}},
		"movable, and kept by the one":       {has: words{SafeToEvict: "false"}, movable: true, want: words{DoNotDisrupt: "true"}},
		"movable, and kept by the other":     {has: words{DoNotDisrupt: "true"}, movable: true, want: words{SafeToEvict: "false"}},
		"told opposite things":               {has: words{SafeToEvict: "true", DoNotDisrupt: "true"}},
		"kept by Karpenter for a while":      {has: words{DoNotDisrupt: "30m"}, want: words{SafeToEvict: "false"}},
		"movable, and kept for a while":      {has: words{DoNotDisrupt: "30m"}, movable: true},
		"with a value that says nothing yet": {has: words{SafeToEvict: ""}, want: words{DoNotDisrupt: "true"}},
	} {
		pod := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Annotations: c.has}}
		if c.owner != "" {
			pod.OwnerReferences = []metav1.OwnerReference{{Kind: c.owner, Controller: new(true)}}
		}
		if got := Protection(pod, c.movable); !maps.Equal(got, c.want) {
			t.Errorf("%s gets %v, want %v", name, got, c.want)
		}
	}
}
