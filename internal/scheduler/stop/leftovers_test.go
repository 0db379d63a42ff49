package stop

import (
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	corelisters "k8s.io/client-go/listers/core/v1"
	"k8s.io/client-go/tools/cache"

	"gangline.dev/gangline/pkg/apis/v1alpha1"
)

func TestOnlyAPodThatWasGivenUpOnADeadNodeIsLeftOver(t *testing.T) {
	nodes := cache.NewIndexer(cache.MetaNamespaceKeyFunc, nil)
	for name, taint := range map[string]string{"dead": corev1.TaintNodeUnreachable, "live": corev1.TaintNodeNotReady} {
		if err := nodes.Add(&corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: name}, Spec: corev1.NodeSpec{Taints: []corev1.Taint{{Key: taint}}}}); err != nil {
			t.Fatal(err)
		}
	}
	all := &pods{nodes: corelisters.NewNodeLister(nodes)}
	for name, tc := range map[string]struct {
		edit func(*corev1.Pod)
		want bool
	}{
		"past its grace period":             {func(*corev1.Pod) {}, true},
		"after a forced delete broke off":   {func(p *corev1.Pod) { *p.DeletionGracePeriodSeconds = 0 }, true},
		"kept by a finalizer":               {func(p *corev1.Pod) { *p.DeletionGracePeriodSeconds, p.Finalizers = 0, []string{"example.com/keep"} }, false},
		"within its grace period":           {func(p *corev1.Pod) { p.DeletionTimestamp.Time = time.Now().Add(time.Hour) }, false},
		"not deleted":                       {func(p *corev1.Pod) { p.DeletionTimestamp, p.DeletionGracePeriodSeconds = nil, nil }, false},
		"deleted by its user":               {func(p *corev1.Pod) { p.Status.Conditions = nil }, false},
		"on a node that can report its end": {func(p *corev1.Pod) { p.Spec.NodeName = "live" }, false},
		"of another scheduler":              {func(p *corev1.Pod) { p.Spec.SchedulerName = corev1.DefaultSchedulerName }, false},
	} {
		pod := &corev1.Pod{
			ObjectMeta: metav1.ObjectMeta{DeletionTimestamp: new(metav1.NewTime(time.Now().Add(-time.Hour))), DeletionGracePeriodSeconds: new(int64(30))},
			Spec:       corev1.PodSpec{SchedulerName: v1alpha1.SchedulerName, NodeName: "dead"},
			Status:     corev1.PodStatus{Conditions: []corev1.PodCondition{*disruption("DeletionByTaintManager", "")}},
		}
		tc.edit(pod)
		if got := all.isLeftover(pod); got != tc.want {
			t.Errorf("a pod %s: got %v", name, got)
		}
	}
}
