package usage

import (
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

func TestAnyKernelThatMayBeAPodsEndsItsIdleness(t *testing.T) {
	own, neighbour := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{UID: "own"}}, &corev1.Pod{ObjectMeta: metav1.ObjectMeta{UID: "neighbour"}}
	for name, tc := range map[string]struct {
		gpu  gpuSample
		want bool
	}{
		"a process that only holds memory": {gpuSample{processes: []process{{pod: "own"}}}, false},
		"a neighbour's work":               {gpuSample{processes: []process{{pod: "own"}, {pod: "neighbour", busy: 90}}, computing: 1}, false},
		"a burst of its own":               {gpuSample{processes: []process{{pod: "own", busy: 1}}, computing: 1}, true},
		"a server in another pod":          {gpuSample{processes: []process{{pod: "mps", busy: 50}}, computing: 1}, true},
		"a process that has ended since":   {gpuSample{processes: []process{{pod: "neighbour", busy: 90}}, computing: 2}, true},
	} {
		if got := tc.gpu.mayHaveComputed(own, []tenant{{pod: own}, {pod: neighbour}}); got != tc.want {
			t.Errorf("%s: it may have computed: %t", name, got)
		}
	}
}
