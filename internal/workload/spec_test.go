package workload

import (
	"errors"
	"fmt"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/yaml"

	"gangline.dev/gangline/pkg/gang"
)

// withSpec sets a pod's spec from YAML without the outer braces.
func withSpec(p *corev1.Pod, spec string) *corev1.Pod {
	if err := yaml.UnmarshalStrict([]byte("{"+spec+"}"), &p.Spec); err != nil {
		panic(err)
	}
	return p
}

func censusOf(t *testing.T, objects Objects, all ...*corev1.Pod) Census {
	t.Helper()
	c := Census{Levels: []string{"rack", "zone"}}
	for _, p := range all {
		m, err := Identify(p, objects)
		options, wrong := OptionsOf(p, c.Levels)
		if err := errors.Join(err, wrong); err != nil {
			t.Fatal(err)
		}
		c.Active = append(c.Active, Pod{p, m, options})
	}
	return c
}

func describe(t *testing.T, objects Objects, all ...*corev1.Pod) (Spec, error) {
	t.Helper()
	c := censusOf(t, objects, all...)
	return c.Active[0].Gang.Describe(objects, c)
}

func errorText(err error) string {
	if err == nil {
		return ""
	}
	return err.Error()
}

func TestWishesAndTerms(t *testing.T) {
	const nvlink, within, runtime = "@gangline.dev/nvlink=", "@gangline.dev/within=", "@gangline.dev/max-runtime="
	started := time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)
	j := batchJob("j", "parallelism: 2", "")
	a := func(spec string, marks ...string) *corev1.Pod { return withSpec(pod(j, "a", marks...), spec) }
	b := func(spec string, marks ...string) *corev1.Pod { return withSpec(pod(j, "b", marks...), spec) }
	generation := func(n int64) *unstructured.Unstructured {
		o := j.DeepCopy()
		o.SetGeneration(n)
		return o
	}
	staged := func(annotation string) *unstructured.Unstructured {
		return object("apps/v1", "StatefulSet", "s", "spec: {replicas: 2, template: {metadata: {annotations: {"+annotation+"}}}}")
	}
	first := func(marks ...string) pods { return pods{pod(staged(""), "s-0", append(marks, gangSize+"2")...)} }
	torch := object("kubeflow.org/v1", "PyTorchJob", "k", "spec: {runPolicy: {activeDeadlineSeconds: 60}}")
	for _, tc := range []struct {
		name  string
		owner *unstructured.Unstructured
		pods  pods
		want  Spec
		err   string
	}{
		{"one pod's wish stands for all", j, pods{a(""), b("", nvlink+"any", within+"rack")}, Spec{NVLink: gang.Any, Within: "rack"}, ""},
		{"required wins", j, pods{a("", nvlink+"any"), b("", nvlink+"required"), pod(j, "c", nvlink+"any")}, Spec{NVLink: gang.Required}, ""},
		{"two scopes", j, pods{a("", within+"rack"), b("", within+"zone")}, Spec{Within: "rack"},
			`annotation gangline.dev/within is "rack" on some of its pods and "zone" on others: use one value`},
		{"a later pod's wish", staged("gangline.dev/nvlink: required, gangline.dev/within: zone"), first(), Spec{NVLink: gang.Required, Within: "zone"}, ""},
		{"a later pod's unknown level", staged("gangline.dev/within: row"), first(), Spec{},
			`annotation gangline.dev/within is "row": use one of nvlink, node, rack, zone`},
		{"the lowest priority", j, pods{a("priority: 9"), b("priority: 3, preemptionPolicy: Never")}, Spec{Priority: 3, NeverPreempts: true}, ""},
		{"the longest max-runtime", j, pods{a("", runtime+"1h"), b("", runtime+"2h")}, Spec{Runtime: 2 * time.Hour}, ""},
		{"all pods have deadlines", j, pods{a("activeDeadlineSeconds: 60", runtime+"1h"), b("activeDeadlineSeconds: 120")}, Spec{Runtime: 2 * time.Minute}, ""},
		{"one pod has no deadline", j, pods{a(""), b("activeDeadlineSeconds: 120")}, Spec{}, ""},
		{"a Job's deadline counts from its start", batchJob("j", "activeDeadlineSeconds: 600", `startTime: "2030-01-01T00:00:00Z"`), pods{a("", runtime+"1m")},
			Spec{Runtime: time.Minute, Deadline: started.Add(10 * time.Minute)}, ""},
		{"a deadline past all time", batchJob("j", "activeDeadlineSeconds: 9000000000000000000", ""), pods{a("")}, Spec{Runtime: 100 * 365 * 24 * time.Hour}, ""},
		{"Kubeflow's deadline", torch, pods{pod(torch, "a")}, Spec{Runtime: time.Minute}, ""},
		{"never edited", generation(1), pods{a("")}, Spec{NeverEdited: true}, ""},
		{"edited", generation(2), pods{a("")}, Spec{}, ""},
		{"terms come with an error too", batchJob("j", "suspend: true, activeDeadlineSeconds: 60", ""), pods{a("priority: 5", within+"rack")},
			Spec{Priority: 5, Within: "rack", Runtime: time.Minute}, "its Job j is suspended"},
	} {
		t.Run(tc.name, func(t *testing.T) {
			got, err := describe(t, store{tc.owner}, tc.pods...)
			if diff := cmp.Diff(tc.want, got, cmpopts.IgnoreFields(Spec{}, "Min", "Ranked", "Extras", "Later", "Missing", "Object", "Recreates", "ReplacesLost")); diff != "" || errorText(err) != tc.err {
				t.Errorf("error %v, -want +got:\n%s", err, diff)
			}
		})
	}
}

func TestExtrasAreThePodsThatTheirRoleCanDoWithout(t *testing.T) {
	job := object("kubeflow.org/v1", "PyTorchJob", "k", "spec: {elasticPolicy: {minReplicas: 1}, pytorchReplicaSpecs: {Worker: {replicas: 2, template: $ours}}}")
	worker := func(i int) *corev1.Pod {
		return pod(job, fmt.Sprint("w-", i), "training.kubeflow.org/replica-type=worker")
	}
	for name, tc := range map[string]struct {
		pods    pods
		binding types.UID
		want    types.UID
	}{
		"the last by rank":               {pods{worker(0), worker(1)}, "", "Pod/w-1"},
		"not one that has a node":        {pods{worker(0), bound(worker(1))}, "", "Pod/w-0"},
		"not one that is getting a node": {pods{worker(0), worker(1)}, "Pod/w-1", "Pod/w-0"},
	} {
		c := censusOf(t, store{job}, tc.pods...)
		c.Binding = sets.New(tc.binding)
		if spec, err := c.Active[0].Gang.Describe(store{job}, c); err != nil || !spec.Extras.Equal(sets.New(tc.want)) {
			t.Errorf("%s: got %v, %v; want %s", name, spec.Extras, err, tc.want)
		}
	}
}

func TestAlone(t *testing.T) {
	j, rs := batchJob("j", "", ""), object("apps/v1", "ReplicaSet", "rs", "")
	training := object("gangline.dev/v1alpha1", "TrainingJob", "t", "")
	for p, want := range map[*corev1.Pod]bool{
		pod(nil, "bare"): true, pod(rs, "replica"): true, pod(j, "sized-1", gangSize+"1"): true,
		pod(j, "of-a-job"): false, pod(rs, "sized-2", gangSize+"2"): false, pod(nil, "grouped", inGroup): false, pod(training, "trainer"): false,
	} {
		if got := censusOf(t, store{j}, p).Active[0].Gang.Alone(); got != want {
			t.Errorf("%s: got %t", p.Name, got)
		}
	}
}

func TestOutcome(t *testing.T) {
	const done = `completionTime: "2030-01-01T00:00:00Z", `
	is := func(kind string) string { return "conditions: [{type: " + kind + `, status: "True"}]` }
	for _, tc := range []struct {
		apiVersion, kind, status string
		want                     Ending
	}{
		{batchAPI, "Job", "", NotEnded},
		{batchAPI, "Job", is("Suspended"), NotEnded},
		{batchAPI, "Job", `conditions: [{type: Failed, status: "False"}]`, NotEnded},
		{batchAPI, "Job", is("Complete"), Succeeded},
		{batchAPI, "Job", is("SuccessCriteriaMet"), Succeeded},
		{batchAPI, "Job", is("FailureTarget"), Failed},
		{jobSetAPI, "JobSet", is("Completed"), Succeeded},
		{jobSetAPI, "JobSet", "terminalState: Failed", Failed},
		{trainJobAPI, "TrainJob", is("Failed"), Failed},
		{"gangline.dev/v1alpha1", "TrainingJob", is("Complete"), Succeeded},
		{"kubeflow.org/v1", "PyTorchJob", done + is("Succeeded"), Succeeded},
		{"kubeflow.org/v1", "PyTorchJob", done + is("Failed"), Failed},
		{"kubeflow.org/v2beta1", "MPIJob", is("Failed"), NotEnded},
		{"kubeflow.org/v2beta1", "MPIJob", done + `conditions: [{type: Succeeded, status: "True"}, {type: Failed, status: "True"}]`, Succeeded},
		{rayAPI, "RayJob", "jobDeploymentStatus: Retrying, jobStatus: FAILED", NotEnded},
		{rayAPI, "RayJob", "jobDeploymentStatus: Complete, jobStatus: SUCCEEDED", Succeeded},
		{rayAPI, "RayJob", "jobDeploymentStatus: Complete, jobStatus: STOPPED", Failed},
		{rayAPI, "RayJob", "jobDeploymentStatus: Failed", Failed},
		{"scheduling.x-k8s.io/v1alpha1", "PodGroup", "phase: Finished", NotEnded},
	} {
		o := object(tc.apiVersion, tc.kind, "w", "status: {"+tc.status+"}")
		if got, err := Outcome(store{o}, reference(o)); got.Ending != tc.want || err != nil {
			t.Errorf("%s with %s: got %d, %v; want %d", tc.kind, tc.status, got.Ending, err, tc.want)
		}
	}

	j, namesake := batchJob("j", "", ""), batchJob("j", "", "")
	namesake.SetUID("another")
	for name, tc := range map[string]struct {
		objects  Objects
		workload corev1.ObjectReference
		want     Ending
		err      error
	}{
		"gone":        {store{}, reference(j), Deleted, nil},
		"made again":  {store{namesake}, reference(j), Deleted, nil},
		"loading":     {loading{}, reference(j), NotEnded, ErrLoading},
		"no workload": {store{}, corev1.ObjectReference{}, NotEnded, nil},
	} {
		if got, err := Outcome(tc.objects, tc.workload); got.Ending != tc.want || !errors.Is(err, tc.err) {
			t.Errorf("%s: got %d, %v", name, got.Ending, err)
		}
	}
}

func TestOutcomeSaysWhyAndWhen(t *testing.T) {
	for text, want := range map[string]State{
		"spec: {suspend: true}": {Suspended: true},
		`status: {conditions: [{type: Failed, status: "True", reason: DeadlineExceeded, message: Too long, lastTransitionTime: "2030-01-01T00:00:00Z"},
			{type: Complete, status: "False", reason: Other}]}`: {Ending: Failed, Why: "DeadlineExceeded: Too long", At: time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)},
		`status: {conditions: [{type: Failed, status: "True", reason: OnlyAReason}]}`: {Ending: Failed, Why: "OnlyAReason"},
	} {
		o := object(batchAPI, "Job", "w", text)
		if got, err := Outcome(store{o}, reference(o)); got != want || err != nil {
			t.Errorf("%s: got %+v, %v", text, got, err)
		}
	}
}
