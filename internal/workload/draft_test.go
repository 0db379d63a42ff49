package workload

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/yaml"

	"gangline.dev/gangline/pkg/gang"
)

type inFile []*unstructured.Unstructured

func (f inFile) Get(ref Ref) (*unstructured.Unstructured, error) {
	for _, o := range f {
		if o.GetAPIVersion() == ref.APIVersion && o.GetKind() == ref.Kind && o.GetName() == ref.Name {
			return o, nil
		}
	}
	return nil, nil
}

func TestDraftsOfTheExamples(t *testing.T) {
	for file, want := range map[string]string{
		"job.yaml":                            "Job 2 of 2",
		"podgroup.yaml":                       "PodGroup 3 of 3",
		"sweep.yaml":                          "Job 2 of 2, Job 2 of 2",
		"trainingjobs/parameter-servers.yaml": "TrainingJob 4 of 4",
		"workloads/jaxjob.yaml":               "JAXJob 2 of 2",
		"workloads/jobset.yaml":               "JobSet 5 of 5",
		"workloads/label-pair.yaml":           "Job 3 of 3",
		"workloads/leaderworkerset.yaml":      "LeaderWorkerSet 4 of 4",
		"workloads/mpijob.yaml":               "MPIJob 3 of 3",
		"workloads/pytorchjob.yaml":           "PyTorchJob 4 of 4",
		"workloads/rayjob.yaml":               "RayJob 5 of 5",
		"workloads/rayservice.yaml":           "RayService 5 of 5",
		"workloads/schedulinggroup.yaml":      "PodGroup 2 of 2",
		"workloads/statefulset.yaml":          "StatefulSet 4 of 4",
		"workloads/xgboostjob.yaml":           "XGBoostJob 4 of 4",
	} {
		text, err := os.ReadFile(filepath.Join("..", "..", "manifests", "examples", file))
		var objects inFile
		for decoder := yaml.NewYAMLToJSONDecoder(bytes.NewReader(text)); err == nil; {
			o := &unstructured.Unstructured{}
			err = decoder.Decode(o)
			if err == nil {
				objects = append(objects, o)
			}
		}
		if !errors.Is(err, io.EOF) {
			t.Fatal(file, err)
		}
		drafts, err := Drafts(objects, objects)
		var got []string
		for _, d := range drafts {
			got = append(got, fmt.Sprintf("%s %d of %d", d.Kind, d.Spec.Min, d.Pods()))
		}
		if err != nil || strings.Join(got, ", ") != want {
			t.Errorf("%s: got %q, %v; want %s", file, got, err, want)
		}
	}
}

// sumUpDrafts has "GANG needs MIN:" for each draft, then ROLE=LEAST/PODS for each batch.
func sumUpDrafts(drafts []*Draft, err error) string {
	var lines []string
	for _, d := range drafts {
		line := fmt.Sprintf("%s needs %d:", strings.TrimPrefix(d.Gang, "ns/"), d.Spec.Min)
		for i, b := range d.Least() {
			line += fmt.Sprintf(" %s=%d/%d", b.Role, b.Pods, d.Batches[i].Pods)
		}
		lines = append(lines, line)
	}
	if err != nil {
		lines = append(lines, err.Error())
	}
	return strings.Join(lines, "\n")
}

func TestDraftsOfOneObject(t *testing.T) {
	const sized = `{metadata: {annotations: {gangline.dev/gang-size: "3"}}, spec: {schedulerName: gangline}}`
	torch := func(master, worker, more string) string {
		return "pytorchReplicaSpecs: {Master: {template: " + master + "}, Worker: {replicas: 4, template: " + worker + "}}, " + more
	}
	const cluster = "headGroupSpec: {template: $ours}, workerGroupSpecs: [{groupName: a, replicas: 2, template: $ours}, {groupName: b, replicas: 0, template: $ours}]"
	for _, tc := range []struct{ name, apiVersion, kind, spec, want string }{
		{"a Job's first wave", batchAPI, "Job", "parallelism: 8, completions: 2, template: $ours", "w needs 2: =2/2"},
		{"gang-size", batchAPI, "Job", "parallelism: 8, template: " + sized, "w needs 3: =3/8"},
		{"gang-size above the pods", batchAPI, "Job", "parallelism: 2, template: " + sized, "w needs 2: =2/2"},
		{"gang-size 1", batchAPI, "Job", "parallelism: 8, template: $alone", "w needs 1: =1/8"},
		{"another scheduler", batchAPI, "Job", "parallelism: 8, template: $other", "w needs 1: =1/8"},
		{"a PodGroup", batchAPI, "Job", "parallelism: 8, template: $grouped", "group needs 3: =3/8"},
		{"a PodGroup that others join", batchAPI, "Job", "parallelism: 2, template: $grouped", "group needs 3: =2/2"},
		{"no pods", batchAPI, "Job", "parallelism: 0, template: $ours", ""},
		{"a CronJob", batchAPI, "CronJob", "jobTemplate: {spec: {parallelism: 2, template: $ours}}", "w needs 2: =2/2"},
		{"a Deployment", appsAPI, "Deployment", "replicas: 4, template: $ours", "w needs 1: =1/4"},
		{"a Deployment with gang-size", appsAPI, "Deployment", "replicas: 4, template: " + sized, "w needs 3: =3/4"},
		{"a DaemonSet", appsAPI, "DaemonSet", "template: $ours", "w needs 1: =1/1"},
		{"an ordered StatefulSet", appsAPI, "StatefulSet", "replicas: 4, template: $ours", "w needs 1: =1/4"},
		{"a parallel StatefulSet", appsAPI, "StatefulSet", "replicas: 4, podManagementPolicy: Parallel, template: $ours", "w needs 4: =4/4"},
		{"a PyTorchJob", "kubeflow.org/v1", "PyTorchJob", torch("$ours", "$ours", ""), "w needs 5: master=1/1 worker=4/4"},
		{"extras come last", "kubeflow.org/v1", "PyTorchJob", torch("$ours", "$ours", "elasticPolicy: {minReplicas: 1}"), "w needs 2: master=1/1 worker=1/1 worker=0/3"},
		{"minAvailable", "kubeflow.org/v1", "PyTorchJob", torch("$ours", "$ours", "runPolicy: {schedulingPolicy: {minAvailable: 3}}"), "w needs 3: master=1/1 worker=2/4"},
		{"any pods make up a PodGroup", "kubeflow.org/v1", "PyTorchJob", torch("$grouped", "$grouped", ""), "group needs 3: master=0/1 worker=2/4"},
		{"a master on another scheduler", "kubeflow.org/v1", "PyTorchJob", torch("$other", "$ours", ""), "w needs 1: master=1/1\nw needs 4: worker=4/4"},
		{"an unreadable template", "kubeflow.org/v1", "PyTorchJob", torch("{spec: {containers: x}}", "$ours", ""),
			"w needs 4: worker=4/4\na pod template of PyTorchJob ns/w cannot be read: cannot restore slice from string"},
		{"a JobSet's stages", jobSetAPI, "JobSet", `replicatedJobs: [{name: init, template: {spec: {template: $ours}}},
			{name: work, replicas: 2, dependsOn: [{name: init, status: Complete}], template: {spec: {parallelism: 3, template: $ours}}}]`,
			"w needs 1: init=1/1\nw needs 6: work=6/6"},
		{"a RayCluster of another version", "ray.io/v1alpha1", "RayCluster", cluster, "w needs 3: head=1/1 workers/a=2/2"},
		{"a RayJob", rayAPI, "RayJob", "submitterPodTemplate: $ours, rayClusterSpec: {" + cluster + "}", "w needs 4: submitter=1/1 head=1/1 workers/a=2/2"},
		{"one group of a LeaderWorkerSet", lwsAPI, "LeaderWorkerSet", "replicas: 5, leaderWorkerTemplate: {size: 3, workerTemplate: $ours}", "w needs 3: leader=1/1 worker=2/2"},
		{"a LeaderWorkerSet without groups", lwsAPI, "LeaderWorkerSet", "replicas: 0, leaderWorkerTemplate: {size: 3, workerTemplate: $ours}", ""},
		{"a TrainingJob", "gangline.dev/v1alpha1", "TrainingJob", "master: {}, parameterServer: {replicas: 2, template: $other}, trainer: {minReplicas: 2, maxReplicas: 5, template: $gpus}",
			"w needs 5: master=1/1 parameter-server=2/2 trainer=2/2 trainer=0/3"},
		{"a kind that makes no pods", "v1", "ConfigMap", "", ""},
	} {
		t.Run(tc.name, func(t *testing.T) {
			drafts, err := DraftsOf(object(tc.apiVersion, tc.kind, "w", "spec: {"+tc.spec+"}"), func(s *corev1.PodSpec) bool { return s.SchedulerName == "gangline" })
			for _, d := range drafts {
				err = errors.Join(err, d.Declare(store{podGroup("3")}))
			}
			if diff := cmp.Diff(tc.want, sumUpDrafts(drafts, err)); diff != "" {
				t.Errorf("-want +got:\n%s", diff)
			}
		})
	}
}

func TestDraftsOfASubmission(t *testing.T) {
	grouped := func(name string) *unstructured.Unstructured {
		return object(batchAPI, "Job", name, "spec: {parallelism: 2, template: $grouped}")
	}
	mpi := func(launcher, worker string) store {
		return store{object("kubeflow.org/v2beta1", "MPIJob", "m", "spec: {mpiReplicaSpecs: {Launcher: {template: "+launcher+"}, Worker: {replicas: 2, template: "+worker+"}}}")}
	}
	lws := func(groups string) store {
		return store{object(lwsAPI, "LeaderWorkerSet", "l", "spec: {replicas: "+groups+", leaderWorkerTemplate: {size: 2, workerTemplate: $ours}}")}
	}
	for name, tc := range map[string]struct {
		objects store
		want    string
	}{
		"two Jobs in a PodGroup":          {store{grouped("a"), podGroup("3"), grouped("b")}, "group needs 3: =1/2 =1/2"},
		"no PodGroup":                     {store{grouped("a")}, "Job ns/group: PodGroup group does not exist in namespace ns: create it, or remove the pods' label scheduling.x-k8s.io/pod-group"},
		"a launcher on another scheduler": {mpi("$other", "$ours"), "m needs 2: worker=2/2"},
		"no template names Gangline":      {mpi("$other", "$gpus"), "m needs 3: launcher=1/1 worker=2/2"},
		"each group":                      {lws("2"), "l-0 needs 2: leader=1/1 worker=1/1\nl-1 needs 2: leader=1/1 worker=1/1"},
		"too many groups":                 {lws("125001"), "LeaderWorkerSet l has more than 250000 pods"},
		"a TrainJob":                      {store{object(trainJobAPI, "TrainJob", "t", "")}, "TrainJob t keeps its pod templates in its runtime: give the JobSet of that runtime instead"},
		"the stage with GPUs": {store{object(jobSetAPI, "JobSet", "js", `spec: {replicatedJobs: [{name: init, template: {spec: {template: $ours}}},
			{name: work, dependsOn: [{name: init, status: Complete}], template: {spec: {template: $gpus}}}]}`)}, "js needs 1: work=1/1"},
	} {
		if diff := cmp.Diff(tc.want, sumUpDrafts(Drafts(tc.objects, tc.objects))); diff != "" {
			t.Errorf("%s: -want +got:\n%s", name, diff)
		}
	}
}

func TestMembersOfADraft(t *testing.T) {
	batch := func(role string, pods int, spec string, marks ...string) Batch {
		return Batch{role, withSpec(pod(nil, role, marks...), spec), pods}
	}
	d := Draft{Batches: []Batch{batch("lead", 1, ""), batch("work", 2, twoGPUs, "@gangline.dev/nvlink=required")}}
	// A template has no UID. The last pod exists, so admission has added all that it will.
	d.Batches[1].Pod.UID, d.Batches = "", append(d.Batches, batch("real", 1, twoGPUs))
	members, spec, err := d.Members("key", nil)
	var got []string
	for _, m := range members {
		got = append(got, fmt.Sprintf("%s %s %d with %d tolerations", m.ID, m.Role, m.Rank, len(m.Pod.(*corev1.Pod).Spec.Tolerations)))
	}
	want := []string{"key/0 lead 0 with 0 tolerations", "key/1 work 1 with 1 tolerations", "key/2 work 2 with 1 tolerations", "key/3 real 3 with 0 tolerations"}
	if diff := cmp.Diff(want, got); diff != "" || err != nil || spec.NVLink != gang.Required {
		t.Errorf("policy %d, error %v, -want +got:\n%s", spec.NVLink, err, diff)
	}

	for want, batches := range map[string][]Batch{
		"no more than 250000":        {batch("a", 250_001, "")},
		"required, preferred or any": {batch("a", 1, "", "@gangline.dev/nvlink=yes")},
		"use one value":              {batch("a", 1, "", "@gangline.dev/within=node"), batch("b", 1, "", "@gangline.dev/within=nvlink")},
		"takes no unit":              {batch("a", 1, "containers: [{resources: {limits: {gangline.dev/gpu-memory-gib: 10Gi}}}]")},
	} {
		if _, _, err := (&Draft{Batches: batches}).Members("key", nil); !strings.Contains(errorText(err), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestWaiting(t *testing.T) {
	j, set := batchJob("j", "parallelism: 4", ""), object(appsAPI, "StatefulSet", "s", "spec: {replicas: 3, template: $ours}")
	for name, tc := range map[string]struct {
		pods     pods
		readable Objects
		want     string
	}{
		"what the placed pods leave": {pods{bound(pod(j, "a")), pod(j, "b")}, store{j}, "g needs 3: =1/1"},
		"with its later pods":        {pods{pod(set, "s-0", gangSize+"3")}, store{set}, "g needs 3: =1/1 =1/1 =1/1"},
		"an extra":                   {pods{bound(pod(j, "a", gangSize+"2")), bound(pod(j, "b")), pod(j, "c")}, store{j}, "g needs 1: =1/1"},
		"its owner cannot be read":   {pods{pod(j, "a"), pod(j, "b")}, loading{}, "g needs 2: =1/1 =1/1"},
		"all are placed":             {pods{bound(pod(j, "a"))}, store{j}, ""},
	} {
		got := ""
		if d := Waiting("g", censusOf(t, store{j, set}, tc.pods...), tc.readable); d != nil {
			got = sumUpDrafts([]*Draft{d}, nil)
		}
		if got != tc.want {
			t.Errorf("%s: got %q, want %q", name, got, tc.want)
		}
	}
}

func TestOnlyADraftWhosePodsComeBackIsMovable(t *testing.T) {
	const says = `metadata: {annotations: {gangline.dev/movable: "true"}}`
	bare := object("v1", "Pod", "p", "spec: {}")
	bare.SetAnnotations(map[string]string{"gangline.dev/movable": "true"})
	for o, want := range map[*unstructured.Unstructured]bool{
		object(batchAPI, "Job", "says", "spec: {template: {"+says+"}}"):   true,
		object(batchAPI, "Job", "silent", "spec: {template: $ours}"):      false,
		object(appsAPI, "DaemonSet", "d", "spec: {template: {"+says+"}}"): false,
		bare: false,
	} {
		drafts, err := Drafts(store{o}, store{o})
		if err != nil {
			t.Fatal(err)
		}
		if _, spec, err := drafts[0].Members("key", nil); err != nil || spec.Movable != want {
			t.Errorf("%s %s: movable is %t, %v", o.GetKind(), o.GetName(), spec.Movable, err)
		}
	}
}
