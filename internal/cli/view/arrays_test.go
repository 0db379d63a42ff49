package view

import (
	"fmt"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"gangline.dev/gangline/pkg/apis/v1alpha1"
)

func TestTheGangsOfAnArrayAreOneEntry(t *testing.T) {
	at := func(minute int) metav1.Time { return metav1.NewTime(time.Date(2030, 1, 1, 0, minute, 0, 0, time.UTC)) }
	one := func(uid, array types.UID, since int) v1alpha1.GangSummary {
		return v1alpha1.GangSummary{UID: uid, PodUID: uid, ArrayUID: array, Kind: "Pod", Pods: 1, GPUs: 1, Since: at(since)}
	}
	on := func(node string, gpu int32) []v1alpha1.Place {
		return []v1alpha1.Place{{Node: node, GPUs: []int32{gpu}}}
	}
	kept := &v1alpha1.Reservation{Nodes: []string{"a"}}
	s := &Snapshot{Names: &Names{}, Queue: v1alpha1.GangQueueStatus{
		Waiting: []v1alpha1.WaitingGang{
			{GangSummary: one("w1", "", 1), Position: 1},
			{GangSummary: one("s1", "sweep", 5), Position: 2, Cause: "TooFewGPUs"},
			{GangSummary: one("w2", "", 1), Position: 3},
			{GangSummary: one("s2", "sweep", 2), Position: 4, Cause: "OverQuota", Reservation: kept},
			{GangSummary: one("s3", "sweep", 9), Position: 5, Cause: "OverQuota"},
			{GangSummary: one("h1", "hidden", 9), Position: 6},
			{GangSummary: one("only", "single", 9), Position: 7},
		},
		Running: []v1alpha1.RunningGang{
			{GangSummary: one("h2", "hidden", 0), Places: on("b", 1)},
			{GangSummary: one("s4", "sweep", 1), Places: on("a", 3), Ends: new(at(30))},
			{GangSummary: one("s5", "sweep", 0), Places: on("a", 1), Ends: new(at(40)), Degraded: true},
			{GangSummary: one("s6", "sweep", 2), Places: on("b", 0), Ends: new(at(20))},
		},
	}}
	job := []metav1.OwnerReference{{Kind: "Job", Name: "lr", UID: "sweep", Controller: new(true)}}
	s.Names.Pods = map[types.UID]*corev1.Pod{"s1": {ObjectMeta: metav1.ObjectMeta{OwnerReferences: job}}}
	s.Queue.Waiting[1].Namespace = "ns"

	var got []string
	for _, e := range s.WaitingEntries() {
		got = append(got, fmt.Sprint(e.Position, " ", GangName(&e.GangSummary), " ", e.Kind, " ", len(e.Gangs), e.GPUs, e.Since.Minute(), e.Causes, e.Reservation == kept))
	}
	want := []string{
		"1 other-w1 Pod 1 1 1 [{ 1}] false",
		"2 ns/lr Job 3 3 2 [{TooFewGPUs 1} {OverQuota 2}] true",
		"3 other-w2 Pod 1 1 1 [{ 1}] false",
		"6 other-hidden  1 1 9 [{ 1}] false",
		"7 other-only Pod 1 1 9 [{ 1}] false",
	}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("waiting (-want +got):\n%s", diff)
	}

	running := s.RunningEntries()
	if len(running) != 2 || running[1].UID != "hidden" {
		t.Fatalf("running: got %+v", running)
	}
	sweep := v1alpha1.RunningGang{
		GangSummary: v1alpha1.GangSummary{UID: "sweep", PodUID: "s4", ArrayUID: "sweep", Pods: 3, GPUs: 3, Since: at(0)},
		Degraded:    true, Ends: new(at(40)),
		Places: []v1alpha1.Place{{Node: "a", GPUs: []int32{1, 3}, ByPod: [][]int32{{3}, {1}}}, {Node: "b", GPUs: []int32{0}}},
	}
	if diff := cmp.Diff(sweep, running[0].RunningGang); diff != "" {
		t.Errorf("running (-want +got):\n%s", diff)
	}
	s.Queue.Running[2].Ends = nil
	if ends := s.RunningEntries()[0].Ends; ends != nil {
		t.Errorf("an array ends at %v, though one of its gangs has not said when", ends)
	}
}
