package scheduler

import (
	"reflect"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	schedulingv1 "k8s.io/api/scheduling/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	schedulinglisters "k8s.io/client-go/listers/scheduling/v1"
	"k8s.io/client-go/tools/cache"

	"gangline.dev/gangline/internal/accounting"
	"gangline.dev/gangline/internal/scheduler/report"
	"gangline.dev/gangline/pkg/apis/v1alpha1"
	"gangline.dev/gangline/pkg/gang/lifecycle"
	"gangline.dev/gangline/pkg/quota"
)

func TestPromiseIsReadAsItWasWritten(t *testing.T) {
	at := time.Date(2026, 1, 1, 0, 0, 0, 0, time.UTC)
	with := func(text string) *corev1.Pod {
		return &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Annotations: map[string]string{v1alpha1.AnnotationTerms: text}}}
	}
	for text, want := range map[string]lifecycle.Promise{
		`{"gang":"g","minimum":1,"priority":0}`:                                {Gang: "g", Minimum: 1},
		`{"gang":"g","minimum":1,"priority":0,"extra":true,"expendable":true}`: {Gang: "g", Minimum: 1, Extra: true, Expendable: true},
		`{"gang":"g","minimum":2,"priority":-5,"started":"2026-01-01T00:00:00Z","runtime":"5s","deadline":"2026-01-01T01:00:00Z","extra":true}`: {
			Gang: "g", Minimum: 2, Priority: -5, Started: at, Runtime: 5 * time.Second, Deadline: at.Add(time.Hour), Extra: true,
		},
		`{"gang":"g","minimum":1,"priority":0,"movable":true,"moved":"2026-01-01T00:00:00Z","hosts":["a"]}`: {
			Gang: "g", Minimum: 1, Movable: true, Moved: at, Hosts: []string{"a"},
		},
	} {
		if got := promiseOn(with(text)); formatPromise(want) != text || got == nil || !reflect.DeepEqual(*got, want) {
			t.Errorf("%s is read as %+v, and written as %s", text, got, formatPromise(want))
		}
	}
	if got := promiseOn(with(`{"gang":"g","runtime":"2562047h47m16.854775807s"}`)); got.Runtime != 876000*time.Hour {
		t.Errorf("the largest run time is read as %v, to which nothing can be added", got.Runtime)
	}
	if got := promiseOn(&corev1.Pod{}); got != nil {
		t.Errorf("a pod without the annotation has the promise %+v", got)
	}
}

func TestPodWithoutTheRightToItsClassGetsTheDefaultPriority(t *testing.T) {
	const critical, byDefault = 2_000_001_000, 10
	classes := cache.NewIndexer(cache.MetaNamespaceKeyFunc, nil)
	if err := classes.Add(&schedulingv1.PriorityClass{ObjectMeta: metav1.ObjectMeta{Name: "normal"}, Value: byDefault, GlobalDefault: true}); err != nil {
		t.Fatal(err)
	}
	ps := priorities{quota.NewLedger(), schedulinglisters.NewPriorityClassLister(classes), []string{"kube-system"}}
	ps.ledger.SetQuotas([]quota.Quota{
		accounting.Quota(&v1alpha1.UserQuota{Spec: v1alpha1.UserQuotaSpec{Users: []string{"student"}, PriorityClasses: []string{}}}),
		{Name: "on-call", Users: []string{"on-call"}, PriorityClasses: []string{"system-node-critical"}},
	})
	for _, tc := range []struct {
		namespace, owner, class string
		value, want             int32
	}{
		{"ml", "ann", "high", 100, 100},
		{"ml", "ann", "system-node-critical", critical, byDefault},
		{"ml", "", "system-node-critical", critical, byDefault},
		{"kube-system", "", "system-node-critical", critical, critical},
		{"ml", "on-call", "system-node-critical", critical, critical},
		{"ml", "student", "high", 100, byDefault},
		{"ml", "student", "low", 1, 1},
	} {
		pod := &corev1.Pod{
			ObjectMeta: metav1.ObjectMeta{Namespace: tc.namespace, Annotations: accounting.Stamp(quota.User{Name: tc.owner})},
			Spec:       corev1.PodSpec{PriorityClassName: tc.class, Priority: &tc.value},
		}
		if got := ps.of(pod, pod); got != tc.want {
			t.Errorf("%+v: the priority is %d", tc, got)
		}
	}
}

func TestInheritedStopIsKnownToBeForHardware(t *testing.T) {
	for reason, want := range map[string]bool{report.Recovered: true, report.Preempted: false} {
		mark := corev1.PodCondition{Type: corev1.DisruptionTarget, Status: corev1.ConditionTrue, Reason: reason}
		if got := stopOf(&podState{pod: &corev1.Pod{Status: corev1.PodStatus{Conditions: []corev1.PodCondition{mark}}}}); got.ForHardware != want {
			t.Errorf("%s is read as %+v", reason, got)
		}
	}
}
