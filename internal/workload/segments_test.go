package workload

import (
	"fmt"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"gangline.dev/gangline/internal/request"
)

func TestWhichSegmentEachPodIsIn(t *testing.T) {
	const inPairs, within = "@gangline.dev/segment-size=2", "@gangline.dev/segment-within="
	gpu := func(parent *unstructured.Unstructured, name string, marks ...string) *corev1.Pod {
		return withSpec(pod(parent, name, append([]string{inPairs}, marks...)...), "containers: [{name: main, resources: {limits: {nvidia.com/gpu: 1}}}]")
	}
	// numbered returns the pods 0 to 2, with a mark that ends in their number.
	numbered := func(parent *unstructured.Unstructured, mark string, marks ...string) (all pods) {
		for i := range 3 {
			all = append(all, gpu(parent, fmt.Sprint("w-", i), append([]string{fmt.Sprint(mark, i)}, marks...)...))
		}
		return all
	}
	kubeflow := func(kind, spec string) (store, pods) {
		o := object("kubeflow.org/v1", kind, "k", "spec: {"+spec+"}")
		return store{o, podGroup("4")}, numbered(o, kubeflowIndexLabel+"=", kubeflowTypeLabel+"=worker")
	}
	const workers = "Worker: {replicas: 3, template: $gpus}"
	job, other := batchJob("j", "parallelism: 3", ""), batchJob("other", "parallelism: 1", "")
	torch, torchPods := kubeflow("PyTorchJob", "pytorchReplicaSpecs: {Master: {template: $gpus}, "+workers+"}, elasticPolicy: {minReplicas: 1}")
	mpi, mpiPods := kubeflow("MPIJob", "mpiReplicaSpecs: {Launcher: {template: $other}, "+workers+"}")
	tf, tfPods := kubeflow("TFJob", "tfReplicaSpecs: {Chief: {template: $gpus}, PS: {replicas: 3, template: $ours}, "+workers+"}")
	stateful := object("apps/v1", "StatefulSet", "w", "spec: {replicas: 3, podManagementPolicy: Parallel}")
	training := object("gangline.dev/v1alpha1", "TrainingJob", "t", "spec: {trainer: {minReplicas: 3}}")
	ray := object("ray.io/v1", "RayCluster", "r", "spec: {headGroupSpec: {template: $ours}, workerGroupSpecs: [{groupName: g, replicas: 3, template: $gpus}]}")
	set := object(jobSetAPI, "JobSet", "js", `spec: {replicatedJobs: [{name: driver, template: {spec: {template: $ours}}},
		{name: work, replicas: 2, template: {spec: {parallelism: 3, template: $gpus}}}]}`)
	second := under(set, batchJob("js-work-1", "", ""))
	group := under(object("v1", "Pod", "l-0", ""), object("apps/v1", "StatefulSet", "l-0", ""))
	lws := func(leader string) store {
		return store{group, object(lwsAPI, "LeaderWorkerSet", "l", "spec: {leaderWorkerTemplate: {size: 4, workerTemplate: $gpus, leaderTemplate: "+leader+"}}")}
	}
	lwsPods := numbered(group, lwsIndexLabel+"=", lwsNameLabel+"=l")[1:]
	for name, tc := range map[string]struct {
		objects store
		pods    pods
		// want is the scope and each pod's segment, or the error.
		want string
	}{
		"an Indexed Job":                     {store{job}, numbered(job, completion), "nvlink 0 0 1"},
		"a Job without indexes":              {store{job}, numbered(job, "x="), "nvlink unranked"},
		"a JobSet counts across its Jobs":    {store{set, second}, numbered(second, completion, jobSetRoleLabel+"=work", jobSetIndexLabel+"=1"), "nvlink 1 2 2"},
		"a master is rank 0, even if lost":   {torch, torchPods, "nvlink 0 1 1"},
		"a launcher does not count":          {mpi, mpiPods, "nvlink 0 0 1"},
		"nor in a PodGroup":                  {mpi, numbered(mpi[0], kubeflowIndexLabel+"=", kubeflowTypeLabel+"=worker", inGroup), "nvlink 0 0 1"},
		"nor do parameter servers":           {tf, tfPods, "nvlink 0 1 1"},
		"a StatefulSet":                      {store{stateful}, numbered(stateful, "x="), "nvlink 0 0 1"},
		"a leader with GPUs":                 {lws("$gpus"), lwsPods, "nvlink 0 1"},
		"a leader without":                   {lws("$ours"), lwsPods, "nvlink 0 0"},
		"Ray":                                {store{ray}, numbered(ray, rayReplicaLabel+"=", rayGroupLabel+"=g"), "nvlink 0 0 1"},
		"Ray without index labels":           {store{ray}, numbered(ray, "x=", rayGroupLabel+"=g"), "nvlink unranked"},
		"a TrainingJob's trainers":           {store{training}, append(numbered(training, "gangline.dev/index=", "gangline.dev/role=trainer"), gpu(training, "s", "gangline.dev/role=parameter-server")), "nvlink 0 0 1 -1"},
		"plain pods":                         {store{podGroup("3")}, numbered(nil, "x=", inGroup), "nvlink unranked"},
		"two workloads in a group":           {store{job, other, podGroup("4")}, append(numbered(job, completion, inGroup), gpu(other, "o", completion+"0", inGroup)), "nvlink unranked"},
		"one template's scope is everyone's": {store{job}, pods{gpu(job, "a", completion+"0"), gpu(job, "b", completion+"2", within+"rack")}, "rack 0 1"},
		"two sizes": {store{job}, pods{gpu(job, "a"), gpu(job, "b", "@gangline.dev/segment-size=4")},
			`annotation gangline.dev/segment-size is "2" on some of its pods and "4" on others: use one value`},
		"two scopes": {store{job}, pods{gpu(job, "a", within+"node"), gpu(job, "b", within+"rack")},
			`annotation gangline.dev/segment-within is "node" on some of its pods and "rack" on others: use one value`},
	} {
		var c Census
		for _, p := range tc.pods {
			m, err := Identify(p, tc.objects)
			if err != nil {
				t.Fatalf("%s: %v", name, err)
			}
			options, _ := request.Parse(p.Annotations, nil)
			c.Active = append(c.Active, Pod{p, m, options})
		}
		spec, err := c.Active[0].Gang.Describe(tc.objects, c)
		words := []string{spec.Segments.Within}
		for _, p := range c.Active {
			words = append(words, fmt.Sprint(spec.Segments.Of(p.Rank)))
		}
		if spec.Segments.Unranked {
			words = append(words[:1], "unranked")
		}
		if err != nil {
			words = []string{err.Error()}
		}
		if got := strings.Join(words, " "); got != tc.want {
			t.Errorf("%s: got %s, want %s", name, got, tc.want)
		}
	}
}
