package workload

import (
	"errors"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
)

// chain makes each object the controller of the next, and returns a pod of the last.
func chain(objects store, policy corev1.RestartPolicy, marks ...string) *corev1.Pod {
	var parent *unstructured.Unstructured
	for _, o := range objects {
		parent = under(parent, o)
	}
	p := pod(parent, "p", marks...)
	p.Spec.RestartPolicy = policy
	return p
}

func TestHowEachKindIsStopped(t *testing.T) {
	kind := func(apiVersion, kind string) func(string) *unstructured.Unstructured {
		return func(spec string) *unstructured.Unstructured { return object(apiVersion, kind, "x", "spec: {"+spec+"}") }
	}
	job, set, unknown := kind(batchAPI, "Job"), kind(jobSetAPI, "JobSet"), kind("example.com/v1", "Flow")
	torch, tf, mpi := kind(trainingOperatorAPI, "PyTorchJob"), kind(trainingOperatorAPI, "TFJob"), kind("kubeflow.org/v2beta1", "MPIJob")
	cluster, rayJob := kind(rayAPI, "RayCluster"), kind(rayAPI, "RayJob")
	const never, onFailure = corev1.RestartPolicyNever, corev1.RestartPolicyOnFailure
	for name, tc := range map[string]struct {
		owners   store
		policy   corev1.RestartPolicy
		label    string
		suspends string
		deletion Deletion
		stuck    Stuck
	}{
		"a bare pod":                   {},
		"a Deployment":                 {owners: store{kind(appsAPI, "ReplicaSet")("")}},
		"a StatefulSet":                {owners: store{kind(appsAPI, "StatefulSet")("")}, stuck: Blocks},
		"a Job":                        {owners: store{job("")}, suspends: "Job", deletion: Disruptive},
		"a Job that waits for its pod": {owners: store{job("podReplacementPolicy: Failed")}, suspends: "Job", deletion: Disruptive, stuck: Blocks},
		"a CronJob":                    {owners: store{kind(batchAPI, "CronJob")(""), job("")}, suspends: "Job", deletion: Disruptive},
		"a Job of an unknown operator": {owners: store{unknown(""), job("")}, suspends: "Job"},
		"a JobSet":                     {owners: store{set(""), job("")}, suspends: "JobSet", deletion: Disruptive},
		"a TrainJob":                   {owners: store{kind(trainJobAPI, "TrainJob")(""), set(""), job("")}, suspends: "TrainJob", deletion: Disruptive},
		"a TrainingJob":                {owners: store{kind("gangline.dev/v1alpha1", "TrainingJob")("")}, suspends: "TrainingJob", stuck: Blocks},

		"a PyTorchJob that restarts": {owners: store{torch("")}, policy: onFailure, suspends: "PyTorchJob", deletion: Disruptive, stuck: Blocks},
		"one without retries":        {owners: store{torch("runPolicy: {backoffLimit: 0}")}, policy: onFailure, suspends: "PyTorchJob", deletion: Fatal, stuck: Blocks},
		"one of an unknown operator": {owners: store{unknown(""), torch("")}, policy: never, suspends: "PyTorchJob", deletion: Fatal, stuck: Blocks},
		"a TFJob":                    {owners: store{tf("")}, policy: never, label: kubeflowTypeLabel + "=worker", suspends: "TFJob", deletion: Fatal, stuck: Blocks},
		"its dynamic worker":         {owners: store{tf("enableDynamicWorker: true")}, policy: never, label: kubeflowTypeLabel + "=worker", suspends: "TFJob", deletion: Disruptive, stuck: Blocks},
		"an XGBoostJob":              {owners: store{kind(trainingOperatorAPI, "XGBoostJob")("")}, policy: onFailure, suspends: "XGBoostJob", deletion: Fatal, stuck: Blocks},
		"an MPIJob's worker":         {owners: store{mpi("")}, policy: never, suspends: "MPIJob", deletion: Disruptive, stuck: Blocks},
		"its launcher":               {owners: store{mpi(""), job("")}, suspends: "MPIJob", deletion: Disruptive},

		"a RayCluster's worker":        {owners: store{cluster("")}, suspends: "RayCluster", stuck: Removable},
		"its head":                     {owners: store{cluster("")}, label: rayTypeLabel + "=head", suspends: "RayCluster", stuck: Blocks},
		"a RayService":                 {owners: store{kind(rayAPI, "RayService")(""), cluster("")}, stuck: Removable},
		"a RayJob":                     {owners: store{rayJob(""), cluster("")}, suspends: "RayJob", deletion: Disruptive, stuck: Removable},
		"its submitter":                {owners: store{rayJob(""), job("")}, suspends: "RayJob", deletion: Disruptive},
		"one with a deletion strategy": {owners: store{rayJob("deletionStrategy: {}"), cluster("")}, deletion: Disruptive, stuck: Removable},
		"one on another's cluster":     {owners: store{rayJob("clusterSelector: {a: b}"), job("")}, deletion: Disruptive},
		"one that has ended":           {owners: store{object(rayAPI, "RayJob", "x", "spec: {}, status: {jobDeploymentStatus: Failed}"), cluster("")}, deletion: Disruptive, stuck: Removable},
	} {
		got, err := StoppingOf(chain(tc.owners, tc.policy, tc.label), tc.owners)
		if err != nil || got.Workload.Kind != tc.suspends || got.Deletion != tc.deletion || got.Stuck != tc.stuck {
			t.Errorf("%s: got %+v and %v, want to suspend %q, with deletion %d and stuck %d", name, got, err, tc.suspends, tc.deletion, tc.stuck)
		}
	}
}

type stillLoading struct{}

func (stillLoading) Get(Ref) (*unstructured.Unstructured, error) { return nil, ErrLoading }

func TestStoppingOfAPodWhoseOwnersCannotBeRead(t *testing.T) {
	if _, err := StoppingOf(chain(store{object(batchAPI, "Job", "x", "spec: {}")}, ""), stillLoading{}); !errors.Is(err, ErrLoading) {
		t.Errorf("while its Job loads the error is %v", err)
	}
	head := chain(store{object(rayAPI, "RayCluster", "x", "spec: {}")}, "", rayTypeLabel+"=head")
	if got, err := StoppingOf(head, store{}); err != nil || got != (Stopping{}) {
		t.Errorf("the head of a deleted cluster gives %+v and %v", got, err)
	}
}

func TestOnlyAControllerThatHasWorkLeftRecreatesPods(t *testing.T) {
	for name, tc := range map[string]struct {
		owners store
		want   bool
	}{
		"a bare pod":               {nil, false},
		"a Deployment":             {store{object(appsAPI, "ReplicaSet", "x", "spec: {}")}, true},
		"a Job":                    {store{object(batchAPI, "Job", "x", "spec: {completions: 2}, status: {succeeded: 1}")}, true},
		"a work queue":             {store{object(batchAPI, "Job", "x", "spec: {parallelism: 2}")}, true},
		"a work queue that drains": {store{object(batchAPI, "Job", "x", "spec: {parallelism: 2}, status: {succeeded: 1}")}, false},
	} {
		if spec, err := describe(t, tc.owners, chain(tc.owners, "")); err != nil || spec.Recreates != tc.want {
			t.Errorf("%s: Recreates is %v, and the error %v", name, spec.Recreates, err)
		}
	}
}
