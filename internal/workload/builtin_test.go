package workload

import (
	"errors"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
)

const (
	inGroup    = "scheduling.x-k8s.io/pod-group=group"
	completion = "@batch.kubernetes.io/job-completion-index="
	gangSize   = "@gangline.dev/gang-size="
)

func batchJob(name, spec, status string) *unstructured.Unstructured {
	return object("batch/v1", "Job", name, "spec: {template: $ours, "+spec+"}, status: {"+status+"}")
}

func podGroup(minimum string) *unstructured.Unstructured {
	return object("scheduling.x-k8s.io/v1alpha1", "PodGroup", "group", "spec: {minMember: "+minimum+"}")
}

func TestJob(t *testing.T) {
	with := func(spec, status string) store { return store{batchJob("j", spec, status)} }
	j := batchJob("j", "", "")
	two := pods{pod(j, "b", completion+"1"), pod(j, "a", completion+"0")}
	namesake := batchJob("j", "parallelism: 2", "")
	namesake.SetUID("another")
	run(t, []scenario{
		{"ranks follow the index", with("parallelism: 2, completions: 2", ""), two, "j needs 2: a b"},
		{"not all made yet", with("parallelism: 4", ""), two, "j needs 4: a b"},
		{"fewer completions", with("parallelism: 8, completions: 2", ""), two, "j needs 2: a b"},
		{"last wave", with("parallelism: 4, completions: 10", "succeeded: 7, uncountedTerminatedPods: {succeeded: [x]}"), two, "j needs 2: a b"},
		{"failed indexes", with("parallelism: 6, completions: 6", `failedIndexes: "2,3-5"`), two, "j needs 2: a b"},
		{"work queue after a success", with("parallelism: 4", "succeeded: 1"), two, "j needs 2: a b"},
		{"gang-size", with("parallelism: 8", ""), pods{pod(j, "a", gangSize+"3")}, "j needs 3: a"},
		{"gang-size above the Job's", with("parallelism: 2", ""), pods{pod(j, "a", gangSize+"3")}, "j needs 2: a"},
		{"gang-size 1", with("parallelism: 2", ""), pods{pod(j, "a", gangSize+"1"), pod(j, "b", gangSize+"1")}, "a needs 1: a\nb needs 1: b"},
		{"suspended", with("parallelism: 2, suspend: true", ""), two, "j: its Job j is suspended"},
		{"failed", with("parallelism: 2", `conditions: [{type: FailureTarget, status: "True"}]`), two, "j: its Job j has ended"},
		{"made again", store{namesake}, two[:1], "b: its Job j is not found"},
	})
}

func TestStatefulSet(t *testing.T) {
	set := func(spec, status string) store {
		return store{object("apps/v1", "StatefulSet", "s", "spec: {template: $ours, "+spec+"}, status: {"+status+"}")}
	}
	s := set("", "")[0]
	const parallel = "podManagementPolicy: Parallel, replicas: 3"
	run(t, []scenario{
		{"parallel", set(parallel, ""), pods{pod(s, "s-2"), pod(s, "s-0")}, "s needs 3: s-0 s-2"},
		{"ordered goes pod by pod", set("replicas: 3", ""), pods{pod(s, "s-0"), pod(s, "s-1")}, "s-0 needs 1: s-0\ns-1 needs 1: s-1"},
		{"ordered with a size is staged", set("replicas: 3, ordinals: {start: 5}", ""), pods{pod(s, "s-5", gangSize+"3")}, "s needs 3: s-5 + +"},
		{"ordered in a PodGroup is staged", append(set("replicas: 3", ""), podGroup("3")), pods{pod(s, "s-0", inGroup)}, "group needs 3: s-0 + +"},
		{"rolling over from another scheduler", set(parallel, "currentRevision: old, updateRevision: new, currentReplicas: 2"),
			pods{pod(s, "s-2", "controller-revision-hash=new")}, "s needs 1: s-2"},
		{"rolling within Gangline", set(parallel, "currentRevision: old, updateRevision: new, currentReplicas: 1"),
			pods{pod(s, "s-0", "controller-revision-hash=old"), pod(s, "s-2", "controller-revision-hash=new")}, "s needs 3: s-0 s-2"},
	})
}

func TestOtherOwners(t *testing.T) {
	rs, unknown := object("apps/v1", "ReplicaSet", "rs", "spec: {replicas: 3}"), object("example.com/v1", "Job", "u", "")
	run(t, []scenario{
		{"a Deployment", nil, pods{pod(rs, "a"), pod(rs, "b")}, "a needs 1: a\nb needs 1: b"},
		{"an unknown kind", nil, pods{pod(unknown, "a"), pod(unknown, "b")}, "a needs 1: a\nb needs 1: b"},
		{"with a size", store{rs}, pods{pod(rs, "a", gangSize+"2"), pod(rs, "b", gangSize+"2")}, "rs needs 2: a b"},
		{"an unknown kind with a size", nil, pods{pod(unknown, "a", gangSize+"2")}, "u needs 2: a"},
		{"a size and no owner", nil, pods{pod(nil, "a", gangSize+"2")},
			"a: annotation gangline.dev/gang-size is 2, but nothing says which other pods belong to the gang: use a Job or a PodGroup"},
	})
}

func TestExplicitGroups(t *testing.T) {
	j, waves := batchJob("j", "parallelism: 4", ""), batchJob("w", "parallelism: 3, completions: 4", "succeeded: 3")
	native := func(version, policy string) store {
		return store{object("scheduling.k8s.io/"+version, "PodGroup", "native", "spec: {schedulingPolicy: "+policy+"}")}
	}
	inNative := pod(nil, "a")
	inNative.Spec.SchedulingGroup = &corev1.PodSchedulingGroup{PodGroupName: new("native")}
	const pair, minimum = "pod-group.scheduling.sigs.k8s.io/name=pair", "pod-group.scheduling.sigs.k8s.io/min-available="
	run(t, []scenario{
		{"wins over a Job", store{j, podGroup("2")}, pods{pod(j, "a", inGroup)}, "group needs 2: a"},
		{"joins a Job and a pod", store{j, podGroup("5")}, pods{pod(j, "a", inGroup), pod(nil, "b", inGroup)}, "group needs 5: a b"},
		{"a Job's last wave", store{waves, podGroup("3")}, pods{pod(waves, "a", inGroup)}, "group needs 1: a"},
		{"a member has succeeded", store{podGroup("2")}, pods{succeeded(pod(nil, "a", inGroup)), pod(nil, "b", inGroup)}, "group needs 1: b"},
		{"an earlier run has succeeded", store{podGroup("2")},
			pods{succeeded(pod(nil, "a", inGroup)), succeeded(pod(nil, "b", inGroup)), pod(nil, "c", inGroup)}, "group needs 2: c"},
		{"no PodGroup", nil, pods{pod(nil, "a", inGroup)},
			"group: PodGroup group does not exist in namespace ns: create it, or remove the pods' label scheduling.x-k8s.io/pod-group"},
		{"schedulingGroup", native("v1beta1", "{gang: {minCount: 3}}"), pods{inNative}, "native needs 3: a"},
		{"schedulingGroup without a gang", native("v1beta1", "{basic: {}}"), pods{inNative}, "native needs 1: a"},
		{"schedulingGroup missing", nil, pods{inNative},
			"native: PodGroup native of scheduling.k8s.io does not exist in namespace ns: create it, or leave spec.schedulingGroup out"},
		{"label pair", nil, pods{pod(nil, "a", pair, minimum+"3"), pod(nil, "b", pair)}, "pair needs 3: a b"},
		{"label pair with a bad minimum", nil, pods{pod(nil, "a", pair, minimum+"many")},
			`pair: label pod-group.scheduling.sigs.k8s.io/min-available is "many": use a whole number from 1 to 32768`},
		{"PodGroup before label pair", store{podGroup("2")}, pods{pod(nil, "a", inGroup, pair, minimum+"3")}, "group needs 2: a"},
	})
}

type loading struct{}

func (loading) Get(Ref) (*unstructured.Unstructured, error) { return nil, ErrLoading }

func TestAPodIsNotGuessedAtWhileItsOwnerLoads(t *testing.T) {
	for _, parent := range (store{
		batchJob("j", "", ""), object("apps/v1", "StatefulSet", "s", ""),
		object("kubeflow.org/v1", "TFJob", "t", ""), object("ray.io/v1", "RayCluster", "r", ""),
	}) {
		if _, err := Identify(pod(parent, "a"), loading{}); !errors.Is(err, ErrLoading) {
			t.Errorf("a pod of a %s: got %v", parent.GetKind(), err)
		}
	}
}
