package cli

import (
	"errors"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"gangline.dev/gangline/internal/cli/view"
	"gangline.dev/gangline/pkg/apis/v1alpha1"
)

func TestWhatDefragSays(t *testing.T) {
	now := listedAt()
	on := func(node string, gpus ...int32) []v1alpha1.Place { return []v1alpha1.Place{{Node: node, GPUs: gpus}} }
	moves := []v1alpha1.DefragMove{{GangSummary: v1alpha1.GangSummary{UID: "0123456789", Pods: 1, GPUs: 1}, From: on("a", 0), To: on("b", 7)}}
	waiting := func(o v1alpha1.DefragOutcome) v1alpha1.Defrag {
		return v1alpha1.Defrag{Gangs: []v1alpha1.DefragGang{{GangSummary: v1alpha1.GangSummary{Namespace: "ns", Name: "big"}, Alike: 2, DefragOutcome: o}}}
	}
	pool := func(openings ...v1alpha1.DefragOutcome) v1alpha1.Defrag {
		return v1alpha1.Defrag{Pools: []v1alpha1.DefragPool{{Model: "V100", NodeGPUs: 8, Nodes: 2, LargestLinked: 3, Openings: openings}}}
	}
	soon := &metav1.Time{Time: now.Add(10 * time.Minute)}
	for want, d := range map[string]v1alpha1.Defrag{
		"makes 1 move now, and it then starts on a (GPU 0)":    waiting(v1alpha1.DefragOutcome{Outcome: "Moves", Moves: moves, Opens: on("a", 0)}),
		"makes 4 moves by Jan 1 12:10 UTC":                     waiting(v1alpha1.DefragOutcome{Outcome: "Moves", Moves: moves, MoreMoves: 3, At: soon, Latest: true}),
		"other-01234567 - 1 pod, 1 GPU no a (GPU 0) b (GPU 7)": waiting(v1alpha1.DefragOutcome{Outcome: "IfMovable", Moves: moves}),
		"Not checked: the pod affinity":                        waiting(v1alpha1.DefragOutcome{Outcome: "Moves", Moves: moves, Unchecked: true}),
		"without moves, at Jan 1 12:10 UTC":                    waiting(v1alpha1.DefragOutcome{Outcome: "NotNeeded", At: soon}),
		"and 2 more like it":                                   waiting(v1alpha1.DefragOutcome{Outcome: "None"}),
		"would start it is not known":                          waiting(v1alpha1.DefragOutcome{Outcome: "Unknown"}),
		"no answer yet for 5 gangs":                            {Unexamined: 5},
		"worked out 60s ago":                                   {AsOf: &metav1.Time{Time: now.Add(-time.Minute)}},
		"linked set has 3 GPUs No moves would open more":       pool(),
		"would open a linked set on a (GPUs 0-3)":              pool(v1alpha1.DefragOutcome{Outcome: "Moves", Moves: moves, Opens: on("a", 0, 1, 2, 3)}),
		"would open more is not known":                         pool(v1alpha1.DefragOutcome{Outcome: "Unknown"}),
	} {
		a, err := describeDefrag(snapshotOf(v1alpha1.GangQueueStatus{Defrag: &d}))
		if err != nil {
			t.Fatal(err)
		}
		expectPrinted(t, a, "", want)
	}
	if _, err := describeDefrag(&view.Snapshot{}); !errors.Is(err, errNoDefrag) {
		t.Errorf("without an answer from the scheduler: %v", err)
	}
}
