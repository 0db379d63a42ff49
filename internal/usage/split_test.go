package usage

import (
	"slices"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"gangline.dev/gangline/pkg/apis/v1alpha1"
)

func TestTwoWatchesCountAPodOnceInEitherOrder(t *testing.T) {
	made := time.Date(2026, 3, 4, 10, 0, 0, 0, time.UTC)
	at := func(seconds int) metav1.Time { return metav1.NewTime(made.Add(time.Duration(seconds) * time.Second)) }
	running := &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Namespace: "team", UID: "a", CreationTimestamp: at(0)},
		Spec: corev1.PodSpec{NodeName: "node", Containers: []corev1.Container{{
			Resources: corev1.ResourceRequirements{Limits: corev1.ResourceList{v1alpha1.ResourceGPU: resource.MustParse("2")}},
		}}},
		Status: corev1.PodStatus{Conditions: []corev1.PodCondition{{Type: corev1.PodScheduled, Status: corev1.ConditionTrue, LastTransitionTime: at(100)}}},
	}
	succeeded, rejected, stuck := running.DeepCopy(), running.DeepCopy(), running.DeepCopy()
	succeeded.Status.Phase = corev1.PodSucceeded
	succeeded.Status.ContainerStatuses = []corev1.ContainerStatus{{State: corev1.ContainerState{Terminated: &corev1.ContainerStateTerminated{FinishedAt: at(150)}}}}
	rejected.Status = corev1.PodStatus{Phase: corev1.PodFailed}
	stuck.DeletionTimestamp = new(at(115))

	now := at(200).Time
	type step func(*splitPods)
	appears := func(s *splitPods) { s.setUnfinished(nil, running, at(100).Time) }
	leaves := func(s *splitPods) { s.setUnfinished(running, nil, now) }
	ends := func(p *corev1.Pod) step { return func(s *splitPods) { s.setEnded(nil, slimmed(p), now) } }
	overstays := func(s *splitPods) {
		s.setUnfinished(running, stuck, at(110).Time)
		s.books.dropOverdue(now)
	}
	for name, c := range map[string]struct {
		steps []step
		until int
	}{
		"deleted":                          {[]step{appears, leaves}, 200},
		"gone, then seen to succeed":       {[]step{appears, leaves, ends(succeeded)}, 150},
		"seen to succeed, then gone":       {[]step{appears, ends(succeeded), leaves}, 150},
		"seen to succeed before all else":  {[]step{ends(succeeded), appears, leaves}, 150},
		"gone, then seen to be rejected":   {[]step{appears, leaves, ends(rejected)}, 200},
		"seen to be rejected, then gone":   {[]step{appears, ends(rejected), leaves}, 200},
		"overdue, gone and seen to end":    {[]step{appears, overstays, leaves, ends(succeeded)}, 120},
		"overdue, seen to end and gone":    {[]step{appears, overstays, ends(succeeded), leaves}, 120},
		"ended before the watches started": {[]step{ends(succeeded)}, 150},
	} {
		s := newSplitPods(newBooks())
		for _, do := range c.steps {
			do(s)
		}
		right := func(r run) bool {
			return r.gpus == 2000 && r.start.Equal(at(100).Time) && r.end.Equal(at(c.until).Time)
		}
		if runs := s.books.runs; len(runs) != 1 || !slices.ContainsFunc(runs, right) {
			t.Errorf("%s: the runs are %+v, want one of 2 GPUs from second 100 to %d", name, runs, c.until)
		}
		if len(s.books.pods)+len(s.unfinished) > 0 {
			t.Errorf("%s: the pod still counts as running", name)
		}
	}
}
