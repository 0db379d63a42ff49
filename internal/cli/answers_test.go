package cli

import (
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"gangline.dev/gangline/internal/cli/view"
	"gangline.dev/gangline/internal/machines"
	"gangline.dev/gangline/pkg/apis/v1alpha1"
	"gangline.dev/gangline/pkg/topology"
)

func TestKeptPlacesAreNotShownAsRunning(t *testing.T) {
	on := func(node string, gpus int32) []v1alpha1.Place { return []v1alpha1.Place{{Node: node, Unnamed: gpus}} }
	gang := func(name string) v1alpha1.GangSummary {
		return v1alpha1.GangSummary{Namespace: "ns", Name: name, Pods: 2, GPUs: 8}
	}
	s := snapshotOf(v1alpha1.GangQueueStatus{
		KeptGangs: 1, Nodes: []v1alpha1.NodeUse{{Name: "a", GPUs: 8}, {Name: "b", GPUs: 8}},
		Running: []v1alpha1.RunningGang{
			{GangSummary: gang("all"), Places: on("a", 8), Kept: 2, KeptPlaces: on("a", 8)},
			{GangSummary: gang("half"), Places: on("b", 8), Kept: 1, KeptPlaces: on("b", 4), Ends: new(metav1.NewTime(listedAt().Add(179 * time.Minute)))},
		},
	})
	expectPrinted(t, (&queueListing{running: true}).describe(s), "",
		"ns/all (no pod runs, places kept)", "ns/half (1 of 2 places only kept)", "in 3 hours b", "0 waiting, 1 running, 1 with only kept places")
	a, err := describeNodes(s, nil, false)
	if err != nil {
		t.Fatal(err)
	}
	expectPrinted(t, a, "", "unknown kept for ns/all b", "unknown ns/half, kept for ns/half")

	a = &answer{}
	w := &whyAnswer{page: &a.page, snapshot: s, Running: &s.Queue.Running[0], Waiting: &v1alpha1.WaitingGang{Cause: "TooFewGPUs"}}
	w.addReason("ns/all", true)
	expectPrinted(t, a, "", "None of its pods runs. Places are kept for 2 pods, 8 GPUs.")
}

func TestAGangInMidMoveKeepsItsSize(t *testing.T) {
	old, next := v1alpha1.Place{Node: "a", Unnamed: 4}, v1alpha1.Place{Node: "b", Unnamed: 4}
	moving := v1alpha1.RunningGang{
		GangSummary: v1alpha1.GangSummary{Owner: "ann", Pods: 4, GPUs: 8}, Moving: true,
		Places: []v1alpha1.Place{old, next}, Kept: 2, KeptPlaces: []v1alpha1.Place{next},
	}
	s := snapshotOf(v1alpha1.GangQueueStatus{Nodes: []v1alpha1.NodeUse{{Name: "a", GPUs: 8}, {Name: "b", GPUs: 8}}, Running: []v1alpha1.RunningGang{moving}})
	a, err := describeNodes(s, nil, false)
	if err != nil {
		t.Fatal(err)
	}
	expectPrinted(t, a, "", "(ann; 2 pods, 4 GPUs;")

	const row = "(being moved, new places kept) ann 2 pods, 4 GPUs"
	expectPrinted(t, (&queueListing{running: true}).describe(s), "", row)
	a = &answer{}
	a.table("", runningRows(s, []*v1alpha1.RunningGang{&moving}, "GANG", view.GangName))
	(&whyAnswer{Gang: "ns/a", page: &a.page, snapshot: s, Running: &moving}).addPlacement(foundGang{})
	expectPrinted(t, a, "", row, "(2 pods, 4 GPUs, owner ann) is being moved")

	stays := v1alpha1.RunningGang{GangSummary: v1alpha1.GangSummary{Pods: 1, GPUs: 1}}
	if got := view.SizeOf(&moving, &stays); got != "3 pods, 5 GPUs" {
		t.Errorf("an array of which a part moves has %s", got)
	}
}

func TestNodesDoesNotCallAConnectedSetLinked(t *testing.T) {
	machine, _ := machines.BuiltIn("dgx1-v100")
	for want, free := range map[string][]int{"4 (0,1,4,6), no ring": {0, 1, 4, 6}, "4 (0-3)": {0, 1, 2, 3}} {
		n := &view.Node{LargestLinked: free, Wiring: new(topology.Wirings).Of(machine)}
		if cells := nodeCells(n, nil, false); cells[len(cells)-1] != want {
			t.Errorf("got %q, want %q", cells, want)
		}
	}
}

func TestWhySuspectsTheSchedulerOnlyAfterAMoment(t *testing.T) {
	for age, want := range map[time.Duration]string{0: "gives its reason in a moment", time.Minute: "check that gangline-scheduler runs"} {
		a := &answer{}
		w := &whyAnswer{page: &a.page, snapshot: snapshotOf(v1alpha1.GangQueueStatus{}), Waiting: &v1alpha1.WaitingGang{}}
		w.Waiting.Since = metav1.NewTime(listedAt().Add(-age))
		w.addReason("ns/new", false)
		expectPrinted(t, a, "", want)
	}
}

func TestWhyTellsAKindFromANamespace(t *testing.T) {
	for text, want := range map[string]whyTarget{
		"tj/ctr": {"ns", "ctr", "trainingjob"}, "js/a": {"ns", "a", "jobset"}, "Jobs.batch/a": {"ns", "a", "job"}, "train/a": {"train", "a", ""},
	} {
		if got := parseTarget(text, "ns", snapshotOf(v1alpha1.GangQueueStatus{})); got != want {
			t.Errorf("%s: got %+v", text, got)
		}
	}
}

func TestSmallWordings(t *testing.T) {
	job := &unstructured.Unstructured{Object: map[string]any{"kind": "Job", "metadata": map[string]any{"name": "a"}, "spec": map[string]any{"parallelism": int64(0)}}}
	held := corev1.ResourceList{v1alpha1.ResourceGPU: resource.MustParse("10.227"), v1alpha1.ResourceGPUMemory: resource.MustParse("10")}
	for got, want := range map[string]string{
		noPodsIn([]*unstructured.Unstructured{job}).Error(): "nothing there makes pods: Job a has spec.parallelism: 0",
		heldText(held):                        "10.227 nvidia.com/gpu (the GPUs include shares of 10 GiB)",
		asFlag("gpuModels.H100", "2"):         "--gpu-model H100=2",
		asFlag("perUser.nvidia.com/gpu", "4"): "--gpus 4",
	} {
		if got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}

func TestWhyAndQueueSayWhenAGangStartsAndHowSureThatIs(t *testing.T) {
	at := new(metav1.NewTime(listedAt().Add(3*time.Hour + 10*time.Second)))
	for _, c := range []struct {
		estimate   *v1alpha1.StartEstimate
		queue, why string
	}{
		{&v1alpha1.StartEstimate{Start: at}, "1m Jan 1 15:01 UTC (in 3 hours)", "It should start at Jan 1 15:01 UTC (in 3 hours), if jobs run"},
		{&v1alpha1.StartEstimate{Start: at, Bound: "Latest", Cause: "NoRunTime"}, "by Jan 1 15:01", "at the latest. It may be sooner: some job"},
		{&v1alpha1.StartEstimate{Start: at, Bound: "Earliest", Cause: "LongLine"}, "after Jan 1 15:00 UTC", "not start before Jan 1 15:00 UTC."},
		{&v1alpha1.StartEstimate{Start: at, Cause: "NoRunTime"}, "perhaps Jan 1 15:01", "or sooner or later: some job"},
		{&v1alpha1.StartEstimate{Start: at, Cause: "Overtaken"}, "perhaps Jan 1 15:01", "its reservation is not expected to hold"},
		{&v1alpha1.StartEstimate{Cause: "OwnRules"}, "1m unknown", "is not known: that depends on pod affinity"},
		{&v1alpha1.StartEstimate{Start: new(metav1.NewTime(listedAt()))}, "any moment", "at any moment"},
		{nil, "WAITED REASON", "no running job has a gangline.dev/max-runtime"},
	} {
		g := v1alpha1.WaitingGang{Position: 1, Cause: "TooFewGPUs", Estimate: c.estimate}
		g.Since = metav1.NewTime(listedAt().Add(-11 * time.Minute))
		s := snapshotOf(v1alpha1.GangQueueStatus{Waiting: []v1alpha1.WaitingGang{g}, Running: make([]v1alpha1.RunningGang, 1)})
		expectPrinted(t, (&queueListing{}).describe(s), "", c.queue)
		a := &answer{}
		(&whyAnswer{page: &a.page, snapshot: s, Waiting: &g}).addReason("ns/bert", false)
		expectPrinted(t, a, "", c.why)
	}
}
