package view

import (
	"slices"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"gangline.dev/gangline/pkg/apis/v1alpha1"
)

func TestGangsThatAreNotInLineComeFromTheirRecords(t *testing.T) {
	s := &Snapshot{Names: newNames(nil), Queue: v1alpha1.GangQueueStatus{
		Waiting: []v1alpha1.WaitingGang{
			{GangSummary: v1alpha1.GangSummary{UID: "lacks-some-pods"}},
			{GangSummary: v1alpha1.GangSummary{UID: "pod", ArrayUID: "sweep"}},
			{GangSummary: v1alpha1.GangSummary{UID: "oldest-pod", Namespace: "ns", Name: "group"}},
		},
		Running: []v1alpha1.RunningGang{{GangSummary: v1alpha1.GangSummary{UID: "preempted"}}, {GangSummary: v1alpha1.GangSummary{UID: "resumed"}}},
	}}
	for name, phase := range map[string]v1alpha1.GangPhase{
		"suspended": v1alpha1.GangIncomplete, "preempted": v1alpha1.GangStopping,
		"lacks-some-pods": v1alpha1.GangIncomplete, "group": v1alpha1.GangIncomplete, "resumed": v1alpha1.GangIncomplete, "sweep": v1alpha1.GangStopping,
		"done": v1alpha1.GangSucceeded,
	} {
		s.Names.take(&v1alpha1.Gang{
			ObjectMeta: metav1.ObjectMeta{Namespace: "ns"},
			Status:     v1alpha1.GangStatus{Phase: phase, Message: "why", Workload: v1alpha1.GangWorkload{Name: name, UID: types.UID(name)}},
		})
	}
	var got []string
	for _, g := range s.Stopped() {
		got = append(got, GangName(&g.GangSummary)+" "+string(g.Phase)+" "+g.Message)
	}
	if want := []string{"ns/preempted Stopping why", "ns/suspended Incomplete why"}; !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}
