package workload

import (
	"fmt"
	"slices"
	"testing"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"gangline.dev/gangline/pkg/apis/v1alpha1"
)

const replicaType = "training.kubeflow.org/replica-type="

// numbered makes a pod for each letter: b has a node, and w waits.
func numbered(parent *unstructured.Unstructured, states string, marks ...string) (all pods) {
	for i, state := range states {
		p := pod(parent, fmt.Sprint("p-", i), marks...)
		if state == 'b' {
			bound(p)
		}
		all = append(all, p)
	}
	return all
}

func TestSurplusIsWhatAScaledDownWorkloadWillDelete(t *testing.T) {
	j := batchJob("j", "parallelism: 2", "")
	set := object("apps/v1", "StatefulSet", "s", "spec: {replicas: 1, podManagementPolicy: Parallel}")
	rs := object("apps/v1", "ReplicaSet", "rs", "spec: {replicas: 2}")
	torch := object("kubeflow.org/v1", "PyTorchJob", "k", "spec: {elasticPolicy: {minReplicas: 1}, pytorchReplicaSpecs: {Worker: {replicas: 2}}}")
	for name, tc := range map[string]struct {
		pods pods
		want []types.UID
	}{
		"a Job":                         {numbered(j, "bbbb"), []types.UID{"Pod/p-2", "Pod/p-3"}},
		"waiting pods go first":         {numbered(j, "wbbb"), []types.UID{"Pod/p-3"}},
		"a Job in a group":              {numbered(j, "bbb", inGroup), []types.UID{"Pod/p-2"}},
		"a StatefulSet":                 {numbered(set, "bb"), []types.UID{"Pod/p-1"}},
		"a ReplicaSet":                  {numbered(rs, "bbb", gangSize+"2"), []types.UID{"Pod/p-2"}},
		"an elastic job":                {numbered(torch, "bbb", replicaType+"worker"), []types.UID{"Pod/p-2"}},
		"its wanted extras are not":     {numbered(torch, "bb", replicaType+"worker"), nil},
		"nor is a role that is unknown": {numbered(torch, "bbb", replicaType+"other"), nil},
	} {
		spec, err := describe(t, store{j, set, rs, torch, podGroup("2")}, tc.pods...)
		if got := sets.List(spec.Surplus); err != nil || !slices.Equal(got, tc.want) {
			t.Errorf("%s: got %v, %v; want %v", name, got, err, tc.want)
		}
	}
}

func TestADeploymentsGangNeedsNoMoreThanItsRolloutAllows(t *testing.T) {
	rolling := func(surge, unavailable string) string {
		return "type: RollingUpdate, rollingUpdate: {maxSurge: " + surge + ", maxUnavailable: " + unavailable + "}"
	}
	for _, tc := range []struct {
		name, strategy          string
		revision, replicas, old int
		pods, mark              string
		want                    int
		rollout                 bool
	}{
		{"a first start", rolling("25%", "25%"), 2, 4, 0, "ww", gangSize + "4", 4, false},
		{"before its status shows the rollout", rolling("1", "0"), 2, 1, 0, "w", gangSize + "4", 1, false},
		{"the first step", rolling("25%", "25%"), 2, 2, 3, "ww", gangSize + "4", 1, true},
		{"the last step", rolling("25%", "25%"), 2, 4, 1, "bbww", gangSize + "4", 3, true},
		{"new pods that run are no extras", rolling("1", "0"), 2, 2, 3, "bb", gangSize + "4", 2, true},
		{"the old version shrinks", rolling("1", "0"), 1, 3, 3, "bbb", gangSize + "4", 3, false},
		{"a surge of the whole gang", rolling("100%", "0"), 2, 4, 4, "wwww", gangSize + "4", 4, true},
		{"a step of the gang's size", rolling("0", "2"), 2, 2, 2, "ww", gangSize + "2", 2, true},
		{"Recreate", "type: Recreate", 2, 4, 1, "wwww", gangSize + "4", 4, false},
		{"a PodGroup for the new version", rolling("1", "0"), 2, 1, 4, "w", inGroup, 1, true},
	} {
		revision := func(n int) string { return fmt.Sprintf(`metadata: {annotations: {%s: "%d"}}, `, revisionAnnotation, n) }
		deployment := object("apps/v1", "Deployment", "d", revision(2)+
			fmt.Sprintf("spec: {replicas: 4, strategy: {%s}}, status: {replicas: %d, updatedReplicas: 1}", tc.strategy, tc.old+1))
		rs := under(deployment, object("apps/v1", "ReplicaSet", "rs", revision(tc.revision)+fmt.Sprintf("spec: {replicas: %d}", tc.replicas)))
		var want *Rollout
		if tc.rollout {
			want = &Rollout{Kind: "Deployment", Name: "d", Allowed: tc.replicas, Wanted: 4, Old: tc.old}
		}
		spec, err := describe(t, store{deployment, rs, podGroup("4")}, numbered(rs, tc.pods, tc.mark)...)
		if err != nil || spec.Min != tc.want || !cmp.Equal(spec.Rollout, want) || len(spec.Surplus) > 0 {
			t.Errorf("%s: needs %d with %+v and surplus %v, %v; want %d with %+v", tc.name, spec.Min, spec.Rollout, spec.Surplus, err, tc.want, want)
		}
	}
}

func TestOutdatedAreTheWaitingPodsThatAnUpdateShouldReplace(t *testing.T) {
	const old = "controller-revision-hash=old"
	for name, tc := range map[string]struct {
		strategy, status string
		want             []types.UID
		replaceable      bool
	}{
		"a rolling update":      {"type: RollingUpdate, rollingUpdate: {partition: 0}", "updateRevision: new", []types.UID{"Pod/p-1", "Pod/p-2"}, true},
		"a partition":           {"type: RollingUpdate, rollingUpdate: {partition: 2}", "updateRevision: new", []types.UID{"Pod/p-2"}, true},
		"no rollingUpdate":      {"type: RollingUpdate", "updateRevision: new", []types.UID{"Pod/p-1", "Pod/p-2"}, false},
		"OnDelete":              {"type: OnDelete", "updateRevision: new", []types.UID{"Pod/p-1", "Pod/p-2"}, false},
		"no update":             {"type: RollingUpdate, rollingUpdate: {}", "updateRevision: old", nil, false},
		"a status that is late": {"type: RollingUpdate, rollingUpdate: {}", "updateRevision: new, observedGeneration: 7", nil, false},
	} {
		set := object("apps/v1", "StatefulSet", "s", "spec: {replicas: 3, podManagementPolicy: Parallel, updateStrategy: {"+tc.strategy+"}}, status: {"+tc.status+"}")
		var want *Rollout
		if tc.want != nil {
			want = &Rollout{Kind: "StatefulSet", Name: "s", Outdated: tc.want, Replaceable: tc.replaceable}
		}
		if spec, err := describe(t, store{set}, numbered(set, "bww", old)...); err != nil || !cmp.Equal(spec.Rollout, want) {
			t.Errorf("%s: got %+v, %v; want %+v", name, spec.Rollout, err, want)
		}
	}
}

func TestMissingPodsAreLikeTheirSiblingsOrTheirTemplate(t *testing.T) {
	j, three := batchJob("j", "parallelism: 4", ""), batchJob("three", "parallelism: 3", "")
	torch := object("kubeflow.org/v1", "PyTorchJob", "k", "spec: {pytorchReplicaSpecs: {Master: {template: $ours}, Worker: {replicas: 3, template: $ours}}}")
	training := object("gangline.dev/v1alpha1", "TrainingJob", "t", "spec: {trainer: {minReplicas: 3, maxReplicas: 9, template: $ours}}")
	for name, tc := range map[string]struct {
		pods []*corev1.Pod
		want string
	}{
		"none":                         {numbered(j, "wwww"), ""},
		"siblings":                     {numbered(j, "w"), "3 like p-0;"},
		"only up to a stated size":     {numbered(j, "w", gangSize+"2"), "1 like p-0;"},
		"a role without pods":          {numbered(torch, "w", replicaType+"worker"), "1 like ;2 like p-0;"},
		"a TrainingJob's minimum":      {numbered(training, "w", v1alpha1.LabelRole+"="+v1alpha1.RoleTrainer), "2 like p-0;"},
		"not what others add to group": {numbered(three, "w", inGroup), "2 like p-0;"},
	} {
		spec, err := describe(t, store{j, three, torch, training, podGroup("5")}, tc.pods...)
		got := ""
		for _, b := range spec.Missing {
			got += fmt.Sprintf("%d like %s;", b.Pods, b.Pod.Name)
		}
		if err != nil || got != tc.want {
			t.Errorf("%s: got %q, %v; want %q", name, got, err, tc.want)
		}
	}
}
