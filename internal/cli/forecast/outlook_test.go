package forecast

import (
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	schedulingv1 "k8s.io/api/scheduling/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"gangline.dev/gangline/pkg/apis/v1alpha1"
	"gangline.dev/gangline/pkg/gang"
)

func changesOf(found []Alternative) string {
	var changes []string
	for _, a := range found {
		changes = append(changes, strings.TrimSpace(a.Change+" "+a.Condition))
	}
	return strings.Join(changes, "; ")
}

func TestAJobThatMayPreemptIsNotToldThatItWaits(t *testing.T) {
	classes := func(c schedulingv1.PriorityClass) map[string]*schedulingv1.PriorityClass {
		return map[string]*schedulingv1.PriorityClass{"urgent": &c}
	}
	for name, tc := range map[string]struct {
		classes map[string]*schedulingv1.PriorityClass
		pods    int
		more    string
		want    Verdict
	}{
		"above both":               {classes(schedulingv1.PriorityClass{Value: 6}), 2, urgent, Unknown},
		"above too few":            {classes(schedulingv1.PriorityClass{Value: 5}), 2, urgent, Waits},
		"a class that never does":  {classes(schedulingv1.PriorityClass{Value: 6, PreemptionPolicy: new(corev1.PreemptNever)}), 2, urgent, Waits},
		"too large even then":      {classes(schedulingv1.PriorityClass{Value: 6}), 3, urgent, Waits},
		"a class that is not seen": {nil, 2, urgent, Unknown},
		"no class":                 {nil, 2, "", Waits},
	} {
		p := twoNodes()
		p.queue.Running[0].Priority = 5
		f := p.read(t, Sight{Classes: tc.classes})
		if got := f.Submit(draft(t, f, tc.pods, tc.pods, 8, tc.more)); got.Verdict != tc.want || got.MayPreempt != (tc.want == Unknown) {
			t.Errorf("%s: got %s", name, told(got))
		}
	}
}

func TestAJobThatMayPreemptMayHaveOthersMovedUnlessItLacksQuota(t *testing.T) {
	for cause, want := range map[gang.Cause]bool{gang.Fragmented: true, gang.OverQuota: false} {
		if got := MayMakeRoom(string(cause)); strings.Contains(got, "moved") != want {
			t.Errorf("%s: got %q", cause, got)
		}
	}
}

func TestAClassThatDoesNotExistIsRefusedOrInDoubt(t *testing.T) {
	f := twoNodes().read(t, Sight{Classes: map[string]*schedulingv1.PriorityClass{}})
	if draft(t, f, 1, 1, 1, urgent).CheckClasses() == nil {
		t.Error("the class is known not to exist, and the job is accepted")
	}
	f = twoNodes().read(t, Sight{})
	job := draft(t, f, 1, 1, 1, urgent)
	if got := f.Submit(job); job.CheckClasses() != nil || got.Verdict != Unknown || !slices.Contains(got.Doubts, doubtClass("urgent")) {
		t.Errorf("the classes cannot be read, and got %s", told(got))
	}
}

func TestAPlainJobIsOfferedToStartItsPodsAlone(t *testing.T) {
	const offer = `the same with gangline.dev/gang-size: "1" only if its pods do not need each other: 11 of 40 would start now`
	for more, want := range map[string]bool{
		"": true,
		`metadata: {annotations: {gangline.dev/gang-size: "40"}}`:    false,
		"metadata: {labels: {scheduling.x-k8s.io/pod-group: group}}": false,
		"metadata: {annotations: {gangline.dev/within: node}}":       false,
	} {
		f := twoNodes().read(t, Sight{})
		if found, _ := f.Alternatives(draft(t, f, 40, 40, 1, more)); strings.Contains(changesOf(found), offer) != want {
			t.Errorf("%q: got %q", more, changesOf(found))
		}
	}
	f, job := twoNodes().forecast(t, 40, 1)
	for kind, want := range map[string]bool{"Job": true, "PyTorchJob": false} {
		advice := f.Advise(job, &v1alpha1.WaitingGang{GangSummary: v1alpha1.GangSummary{Kind: kind}, Cause: string(gang.NeverFits)}, false)
		if strings.Contains(changesOf(advice.Alternatives), offer) != want {
			t.Errorf("a %s: got %q", kind, changesOf(advice.Alternatives))
		}
	}
}

func TestAdviceCountsAJobsKeptPlacesAsItsOwn(t *testing.T) {
	p := twoNodes()
	a := &p.queue.Nodes[0]
	kept := []v1alpha1.Place{{Node: "a", GPUs: a.Free}}
	a.Free, a.FreeGPUs, p.queue.FreeGPUs = nil, 0, 3
	p.queue.Running = append(p.queue.Running, v1alpha1.RunningGang{
		GangSummary: v1alpha1.GangSummary{Namespace: "ns", Name: "mine", Owner: "me", Pods: 1, GPUs: 8}, Places: kept, Kept: 1, KeptPlaces: kept,
	})
	f, job := p.forecast(t, 2, 8)

	advice := f.Advise(job, &v1alpha1.WaitingGang{Cause: string(gang.TooFewGPUs)}, false)

	if !strings.Contains(changesOf(advice.Alternatives), "1 pod x 8 GPUs") || len(advice.Obstacles) != 2 {
		t.Errorf("got %d obstacles and %q", len(advice.Obstacles), changesOf(advice.Alternatives))
	}
	if got := f.Try(draft(t, f, 1, 1, 8, "")); got.Verdict != Waits {
		t.Errorf("the places are not free for a new job beside it, and got %s", told(got))
	}
}

func TestAJobIsToldOfTheReservationThatItWillMeet(t *testing.T) {
	p := twoNodes()
	p.reserve(0, 1, 2, 3, 4, 5, 6, 7).Start = new(metav1.NewTime(time.Now().Add(time.Hour)))
	f, job := p.forecast(t, 2, 8)
	if advice := f.Advise(job, &v1alpha1.WaitingGang{Cause: string(gang.TooFewGPUs)}, false); advice.ReservedFor != "ns/first" {
		t.Errorf("why gives %+v", advice)
	}
	if got := f.Submit(job); !strings.Contains(got.Message, BehindReservation("ns/first")) {
		t.Errorf("fit gives %s", told(got))
	}
	if got := f.Submit(draft(t, f, 1, 1, 8, "")); !strings.Contains(got.Message, "With a gangline.dev/max-runtime that ends before then") {
		t.Errorf("a job that could backfill gets %s", told(got))
	}
}

func TestAdviceDoesNotDoubtTheNodesThatTheSchedulerHasNamed(t *testing.T) {
	p := twoNodes()
	p.queue.Nodes[0].Closed, p.queue.Pools = "Cordoned", []v1alpha1.NodePool{{Nodes: []byte{0b10}}}
	f := p.read(t, Sight{})
	for _, cause := range []gang.Cause{gang.NodesClosed, gang.NoEligibleNode, gang.NeverFits} {
		if advice := f.Advise(draft(t, f, 2, 2, 8, selective), &v1alpha1.WaitingGang{Pool: 1, Cause: string(cause)}, false); slices.Contains(advice.Doubts, doubtSelector) {
			t.Errorf("%s: got %q", cause, advice.Doubts)
		}
	}
}

func TestAJobWithoutGPUsIsNotToldThatItHasThem(t *testing.T) {
	f := twoNodes().read(t, Sight{})
	got := f.Submit(draft(t, f, 1, 1, 0, "spec: {containers: [{resources: {limits: {nvidia.com/gpus: 1}}}]}"))
	if !strings.HasPrefix(got.Message, "It asks for no GPUs") {
		t.Errorf("got %s", told(got))
	}
}
