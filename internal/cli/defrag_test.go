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
		"its owner's quota allows":                             waiting(v1alpha1.DefragOutcome{Outcome: "None"}),
		"and 2 more like it":                                   waiting(v1alpha1.DefragOutcome{Outcome: "None"}),
		"would start it is not known":                          waiting(v1alpha1.DefragOutcome{Outcome: "Unknown"}),
		"no answer yet for 5 gangs":                            {Unexamined: 5},
		"worked out 60s ago":                                   {AsOf: &metav1.Time{Time: now.Add(-time.Minute)}},
		"linked set has 3 GPUs No moves were found":            pool(),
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

func TestWhyTellsWhatMovesWouldDo(t *testing.T) {
	move := func(name string, movable bool) v1alpha1.DefragMove {
		return v1alpha1.DefragMove{GangSummary: v1alpha1.GangSummary{Namespace: "ns", Name: name}, Movable: movable}
	}
	moves, opens := []v1alpha1.DefragMove{move("tune", true), move("embed", false)}, []v1alpha1.Place{{Node: "a"}}
	soon := &metav1.Time{Time: listedAt().Add(10 * time.Minute)}
	const see = ": see kubectl gangline defrag."
	for want, listed := range map[string]v1alpha1.DefragOutcome{
		"Gangline makes 1 move at Jan 1 12:10 UTC (within 10 minutes), and it then starts on a" + see: {Outcome: "Moves", Moves: moves[:1], At: soon},
		"2 moves would start it on a if ns/embed were movable" + see:                                  {Outcome: "IfMovable", Moves: moves},
		"5 moves would start it on a if more jobs were movable" + see:                                 {Outcome: "IfMovable", Moves: moves, MoreMoves: 3},
		"but a PodDisruptionBudget forbids that now" + see:                                            {Outcome: "Budget", Moves: moves[:1]},
		"No moves were found that would start it, even with more jobs movable" + see:                  {Outcome: "None"},
	} {
		listed.Opens = opens
		big := v1alpha1.GangSummary{UID: "big"}
		s := snapshotOf(v1alpha1.GangQueueStatus{Defrag: &v1alpha1.Defrag{Gangs: []v1alpha1.DefragGang{{GangSummary: big, Cause: "Fragmented", DefragOutcome: listed}}}})
		for g, text := range map[*v1alpha1.WaitingGang]string{
			{GangSummary: big, Cause: "Fragmented"}: want,
			{Cause: "Fragmented"}:                   "For whether moving other jobs would start it, see kubectl gangline defrag.",
		} {
			a := &answer{}
			(&whyAnswer{page: &a.page, snapshot: s, Waiting: g}).addReason("ns/big", false)
			expectPrinted(t, a, "", text)
		}
	}
}
