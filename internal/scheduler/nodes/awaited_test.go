package nodes

import (
	"testing"
	"testing/synctest"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/klog/v2"

	"gangline.dev/gangline/pkg/apis/v1alpha1"
	"gangline.dev/gangline/pkg/gang/cluster"
)

func TestHowLongANodeWaitsForItsTopology(t *testing.T) {
	const wait = 30 * time.Second
	// The states of a node follow each other a minute apart.
	const usable, noGPUs, notReady, described = "usable", "no GPUs", "not ready", "described"
	for name, c := range map[string]struct {
		age    time.Duration
		states []string
		want   time.Duration
	}{
		"it joins with GPUs":                  {0, []string{usable}, wait},
		"its GPUs come later":                 {0, []string{noGPUs, noGPUs, usable}, wait},
		"it is ready later":                   {0, []string{notReady, usable}, wait},
		"its topology is there":               {0, []string{described}, 0},
		"its topology was there":              {0, []string{described, noGPUs, usable}, 0},
		"it has waited once":                  {0, []string{usable, noGPUs, usable}, 0},
		"a restart during the wait":           {20 * time.Second, []string{usable}, 10 * time.Second},
		"a restart after it":                  {time.Minute, []string{usable}, 0},
		"a restart while an old node is down": {2 * newFor, []string{notReady, usable}, 0},
		"the API server's clock is ahead":     {-time.Hour, []string{usable}, wait},
	} {
		synctest.Test(t, func(t *testing.T) {
			state := cluster.New(nil)
			s, created := NewSet(klog.Background(), Settings{TopologyWait: wait}, state, nil), metav1.NewTime(time.Now().Add(-c.age))
			for i, is := range c.states {
				time.Sleep(time.Duration(min(i, 1)) * time.Minute)
				node := &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: "n", UID: "1", CreationTimestamp: created}}
				topologies := map[string]*v1alpha1.GPUTopology{"n": nil}
				if is != noGPUs {
					node.Status.Allocatable = corev1.ResourceList{v1alpha1.ResourceGPU: resource.MustParse("8")}
				}
				if is == notReady {
					node.Spec.Taints = []corev1.Taint{{Key: corev1.TaintNodeNotReady}}
				}
				if is == described {
					topologies["n"] = &v1alpha1.GPUTopology{}
				}
				s.Absorb(map[string]*corev1.Node{"n": node}, topologies, time.Now())
				if is == notReady && state.Nodes.Get("n").Awaited != (c.want > 0) {
					t.Errorf("%s: while it is not ready, awaited is %t", name, c.want == 0)
				}
			}
			began := time.Now()
			for next := s.EndWaits(began); !next.IsZero() && state.Nodes.Get("n").Awaited; next = s.EndWaits(time.Now()) {
				time.Sleep(time.Until(next))
			}
			if got := time.Since(began); got != c.want || state.Nodes.Get("n").Awaited {
				t.Errorf("%s: it waited %v, want %v; awaited afterwards: %t", name, got, c.want, state.Nodes.Get("n").Awaited)
			}
		})
	}
}
