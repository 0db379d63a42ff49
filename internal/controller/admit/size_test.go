package admit

import (
	"cmp"
	"errors"
	"fmt"
	"testing"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
)

const pastTheLargest = "needs 40000 pods to start together, and a gang may have at most 32768"

func TestAGangPastTheLargestIsRefused(t *testing.T) {
	const refused = "refused: " + pastTheLargest
	pods := template(ours(1))
	marked := func(metadata string) *unstructured.Unstructured {
		return manifest("Job", "", "parallelism: 40000, template: {metadata: {"+metadata+"}, spec: {"+ours(1)+"}}")
	}
	const inGroup = "labels: {scheduling.x-k8s.io/pod-group: x}"
	group := func(minimum string) stored { return stored{manifest("PodGroup", "", "minMember: "+minimum)} }
	torch := func(more string) *unstructured.Unstructured {
		return manifest("PyTorchJob", "", "pytorchReplicaSpecs: {Master: {"+pods+"}, Worker: {replicas: 39999, "+pods+"}}, "+more)
	}
	set := "replicatedJobs: [{name: a, replicas: 200, template: {spec: {parallelism: 200, " + pods + "}}}]"
	under := func(kind string) string {
		return "ownerReferences: [{apiVersion: " + apiVersions[kind] + ", kind: " + kind + ", name: x, uid: " + kind + ", controller: true}]"
	}
	const parallel = "replicas: 40000, podManagementPolicy: Parallel, "
	for name, tc := range map[string]struct {
		call
		want string
	}{
		"at the limit":           {call{object: job(32768, 1, "")}, "accepted"},
		"a Job":                  {call{object: job(40000, 1, "")}, "refused: Job ns/x: it " + pastTheLargest},
		"a suspended Job":        {call{object: job(40000, 1, "suspend: true")}, refused},
		"a CronJob":              {call{object: manifest("CronJob", "", "jobTemplate: {spec: {parallelism: 40000, "+pods+"}}")}, refused},
		"a parallel StatefulSet": {call{object: manifest("StatefulSet", "", parallel+pods)}, refused},
		"a PyTorchJob":           {call{object: torch("")}, refused},
		"a JobSet":               {call{object: manifest("JobSet", "", set)}, refused},
		"a RayCluster":           {call{object: manifest("RayCluster", "", "headGroupSpec: {"+pods+"}, workerGroupSpecs: [{replicas: 39999, "+pods+"}]")}, refused},
		"a LeaderWorkerSet":      {call{object: manifest("LeaderWorkerSet", "", "leaderWorkerTemplate: {size: 40000, workerTemplate: {spec: {"+ours(1)+"}}}")}, refused},
		"a TrainJob":             {call{object: manifest("TrainJob", "", "trainer: {numNodes: 40000}")}, "warned: " + pastTheLargest},
		"its JobSet":             {call{by: trusted, object: manifest("JobSet", under("TrainJob"), set), stored: stored{manifest("TrainJob", "", "")}}, refused},
		"by annotation":          {call{object: marked(`annotations: {gangline.dev/gang-size: "40000"}`)}, `refused: is "40000": use a whole number from 1 to 32768`},
		"by PodGroup":            {call{object: marked(inGroup), stored: group("40000")}, refused},
		"a pod of the PodGroup":  {call{object: manifest("Pod", inGroup, ours(1)), stored: group("40000")}, refused},
		"by a pair of labels": {call{object: manifest("Pod", `labels: {pod-group.scheduling.sigs.k8s.io/name: x, pod-group.scheduling.sigs.k8s.io/min-available: "40000"}`,
			ours(1))}, refused},
		"while the books load": {call{object: job(40000, 1, ""), books: books{loading: errors.New("loading")}}, refused},

		"few completions":              {call{object: job(40000, 1, "completions: 8")}, "accepted"},
		"pods that stand alone":        {call{object: marked(`annotations: {gangline.dev/gang-size: "1"}`)}, "accepted"},
		"extras":                       {call{object: torch("elasticPolicy: {minReplicas: 8}")}, "accepted"},
		"a small PodGroup":             {call{object: marked(inGroup), stored: group("8")}, "accepted"},
		"a PodGroup to come":           {call{object: marked(inGroup)}, "accepted"},
		"a Deployment":                 {call{object: manifest("Deployment", "", "replicas: 40000, "+pods)}, "accepted"},
		"an ordered StatefulSet":       {call{object: manifest("StatefulSet", "", "replicas: 40000, "+pods)}, "accepted"},
		"many groups":                  {call{object: manifest("LeaderWorkerSet", "", "replicas: 40000, leaderWorkerTemplate: {size: 2, workerTemplate: {spec: {"+ours(1)+"}}}")}, "accepted"},
		"their leaders":                {call{by: trusted, object: manifest("StatefulSet", under("LeaderWorkerSet"), parallel+pods), stored: stored{manifest("LeaderWorkerSet", "", "")}}, "accepted"},
		"another scheduler":            {call{object: manifest("Job", "", "parallelism: 40000, "+template(asking("nvidia.com/gpu: 1")))}, "accepted"},
		"another scheduler's PodGroup": {call{object: manifest("Pod", inGroup, asking("nvidia.com/gpu: 1")), stored: group("40000")}, "accepted"},

		"an edit past the limit":   {call{object: job(40000, 1, ""), old: job(8, 1, "")}, refused},
		"too large, but no larger": {call{object: job(40000, 2, ""), old: job(50000, 1, "")}, "accepted"},
	} {
		t.Run(name, func(t *testing.T) {
			tc.by = cmp.Or(tc.by, "bob")
			expect(t, submit(t, tc.call), tc.want)
		})
	}
}

func TestAnEditThatChangesNoTemplateIsHeldToTheLargestGang(t *testing.T) {
	torch := func(least int) *unstructured.Unstructured {
		return manifest("PyTorchJob", "", fmt.Sprintf("elasticPolicy: {minReplicas: %d}, pytorchReplicaSpecs: {Worker: {replicas: 50000, %s}}", least, template(ours(1))))
	}
	leaders := func(replicas int) *unstructured.Unstructured {
		return manifest("StatefulSet", "ownerReferences: [{apiVersion: leaderworkerset.x-k8s.io/v1, kind: LeaderWorkerSet, name: x, controller: true}]",
			fmt.Sprintf("replicas: %d, podManagementPolicy: Parallel, %s", replicas, template(ours(1))))
	}
	for name, tc := range map[string]struct {
		call
		want string
	}{
		"a higher minimum":            {call{by: "bob", object: torch(40000), old: torch(8)}, "refused: " + pastTheLargest},
		"a lower one":                 {call{by: "bob", object: torch(40000), old: torch(45000)}, "accepted"},
		"a controller's many leaders": {call{by: trusted, object: leaders(40000), old: leaders(8)}, "accepted"},
	} {
		t.Run(name, func(t *testing.T) {
			h, req := prepare(t, tc.call)
			expect(t, h.reviewOthers(t.Context(), req), tc.want)
		})
	}
}
