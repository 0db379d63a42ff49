package view

import (
	"errors"
	"fmt"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"

	"gangline.dev/gangline/internal/request"
	"gangline.dev/gangline/internal/workload"
	"gangline.dev/gangline/pkg/apis/v1alpha1"
)

type forbiddenOwners struct{}

func (forbiddenOwners) Get(workload.Ref) (*unstructured.Unstructured, error) {
	return nil, errors.New("forbidden")
}

func TestAGangIsNamedByWhatTheCallerMayRead(t *testing.T) {
	pod := func(job string, labels map[string]string) *corev1.Pod {
		p := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: "lab", Name: "pod-0", UID: "aa", Labels: labels}}
		p.Spec.SchedulerName = v1alpha1.SchedulerName
		p.Status.Conditions = []corev1.PodCondition{{Type: corev1.PodScheduled, Status: corev1.ConditionFalse, Message: "from the pod"}}
		if job != "" {
			p.OwnerReferences = []metav1.OwnerReference{{APIVersion: "batch/v1", Kind: "Job", Name: job, UID: "bb", Controller: new(true)}}
		}
		return p
	}
	record := &v1alpha1.Gang{
		ObjectMeta: metav1.ObjectMeta{Namespace: "lab"},
		Status:     v1alpha1.GangStatus{Workload: v1alpha1.GangWorkload{Name: "recorded", UID: "cc"}, Owner: "system:serviceaccount:lab:ci", Message: "from the record"},
	}
	for name, tc := range map[string]struct {
		uid      types.UID
		readable []any
		want     string
	}{
		"nothing":                     {"bb", nil, "other-bb, , "},
		"a pod that stands alone":     {"aa", []any{pod("", nil)}, "lab/pod-0, namespace:lab, from the pod"},
		"a pod of a Job":              {"bb", []any{pod("bert", nil)}, "lab/bert, namespace:lab, from the pod"},
		"a pod of a group":            {"dd", []any{pod("", map[string]string{request.PodGroupLabel: "group"})}, "lab/group, namespace:lab, from the pod"},
		"a pod and a record":          {"cc", []any{pod("part", nil), record}, "lab/recorded, namespace:lab, from the pod"},
		"a record alone":              {"cc", []any{record}, "lab/recorded, system:serviceaccount:lab:ci, from the record"},
		"a pod, but not its workload": {"dd", []any{pod("part", map[string]string{"jobset.sigs.k8s.io/jobset-name": "set"})}, "lab/set, namespace:lab, from the pod"},
	} {
		names, s := newNames(nil), newSnapshot(nil)
		for _, object := range tc.readable {
			names.take(object)
		}
		shared := []v1alpha1.WaitingGang{{GangSummary: v1alpha1.GangSummary{UID: tc.uid, PodUID: "aa"}}}
		s.Queue.Waiting = shared
		s.join(names, forbiddenOwners{}, nil)
		g := s.Queue.Waiting[0]
		if got := fmt.Sprintf("%s, %s, %s", GangName(&g.GangSummary), g.Owner, g.Message); got != tc.want {
			t.Errorf("with %s: got %q, want %q", name, got, tc.want)
		}
		if shared[0].Name != "" {
			t.Errorf("with %s: the informer's object was changed", name)
		}
	}
}
