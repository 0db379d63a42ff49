package admit

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"testing"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"gangline.dev/gangline/internal/explain"
	"gangline.dev/gangline/pkg/quota"
)

// asking is the spec of a pod that names no scheduler, and ours that of one which names Gangline.
func asking(limits string) string {
	return "containers: [{name: main, resources: {limits: {" + limits + "}}}]"
}

func ours(gpus int) string {
	return "schedulerName: gangline, " + asking(fmt.Sprint("nvidia.com/gpu: ", gpus))
}

func template(spec string) string { return "template: {spec: {" + spec + "}}" }

func job(pods, gpus int, more string) *unstructured.Unstructured {
	return manifest("Job", "", fmt.Sprintf("parallelism: %d, %s, %s", pods, template(ours(gpus)), more))
}

func TestStamps(t *testing.T) {
	const ann = "annotations: {gangline.dev/owner: ann, gangline.dev/owner-groups: theirs}"
	under := func(kind, uid string) string {
		return "ownerReferences: [{apiVersion: " + apiVersions[kind] + ", kind: " + kind + ", name: x, uid: " + uid + ", controller: true}]"
	}
	pod := func(metadata string) *unstructured.Unstructured { return manifest("Pod", metadata, ours(1)) }
	annsJob := func(gpus int, more string) *unstructured.Unstructured {
		return manifest("Job", ann, template(ours(gpus))+", "+more)
	}
	parents := stored{annsJob(1, ""), manifest("Unknown", ann, ""), manifest("LeaderWorkerSet", ann, ""), pod("")}
	for _, tc := range []struct {
		name, by    string
		object, old *unstructured.Unstructured
		want        string
	}{
		{"a person", "bob", pod(""), nil, "bob ml"},
		{"a forged stamp and placement", "bob", pod("annotations: {gangline.dev/owner: ann, gangline.dev/gpus: GPU-1}"), nil, "bob ml"},
		{"a forged owner reference", "bob", pod(under("Job", "Job")), nil, "bob ml"},
		{"GPUs on another scheduler", "bob", manifest("Pod", "", asking("nvidia.com/gpu: 1")), nil, "bob ml"},
		{"neither GPUs nor Gangline", "bob", manifest("Pod", ann, asking("")), nil, ""},
		{"a TrainJob shows no templates", "bob", manifest("TrainJob", "", ""), nil, "bob ml"},
		{"a TrainingJob need not name Gangline", "bob", manifest("TrainingJob", "", "trainer: {"+template(asking(""))+"}"), nil, "bob ml"},
		{"a controller's child inherits", trusted, pod(under("Job", "Job")), nil, "ann theirs"},
		{"not through a kind that is not stamped", trusted, pod(under("Unknown", "Unknown")), nil, ""},
		{"not from a namesake", trusted, pod(under("Job", "earlier")), nil, "cannot tell who owns Pod ns/x: its Job x was deleted and made again"},
		{"not from an owner that is gone", trusted, pod(under("CronJob", "CronJob")), nil, "cannot tell who owns Pod ns/x: reading CronJob x: not found"},
		{"workers inherit past a leader without a stamp", trusted,
			manifest("StatefulSet", under("Pod", "Pod")+", labels: {leaderworkerset.sigs.k8s.io/name: x}", template(ours(1))), nil, "ann theirs"},
		{"a delegate names the owner", delegate, pod(ann), nil, "ann theirs"},
		{"or is the owner", delegate, pod(""), nil, "hub ml"},
		{"editing a template takes the job over", "bob", annsJob(2, ""), annsJob(1, ""), "bob ml"},
		{"scaling does not", "bob", annsJob(1, "parallelism: 2"), annsJob(1, ""), "ann theirs"},
		{"resuming a TrainJob does not", "bob", manifest("TrainJob", ann, "suspend: false"), manifest("TrainJob", ann, "suspend: true"), "ann theirs"},
		{"nor does the scheduler's resume, which drops the field", "scheduler", manifest("TrainJob", ann, ""), manifest("TrainJob", ann, "suspend: true"), "ann theirs"},
		{"an operator's defaults do not", trusted, annsJob(2, ""), annsJob(1, ""), "ann theirs"},
		{"a delegate leaves an old job to its namespace", delegate, job(1, 2, ""), job(1, 1, ""), ""},
		{"a job's stamp is put back", "bob", job(1, 1, ""), annsJob(1, ""), "ann theirs"},
		{"a pod's stamp is put back", "bob", pod(""), pod(ann), "ann theirs"},
	} {
		t.Run(tc.name, func(t *testing.T) {
			r := submit(t, call{by: tc.by, object: tc.object, old: tc.old, stored: parents})
			annotations := tc.object.GetAnnotations()
			if len(r.Patches) > 0 {
				annotations = maps.Clone(r.Patches[0].Value.(map[string]string))
			}
			got := ""
			if !r.Allowed {
				got = r.Result.Message
			} else if len(annotations) > 0 {
				got = annotations["gangline.dev/owner"] + " " + annotations["gangline.dev/owner-groups"] + annotations["gangline.dev/gpus"]
			}
			if got != tc.want {
				t.Errorf("got %q, want %q", got, tc.want)
			}
		})
	}
}

func TestMistakesAreRefusedOrWarnedOf(t *testing.T) {
	const share = "gangline.dev/gpu-memory-gib: "
	pod := func(annotations, spec string) *unstructured.Unstructured {
		return manifest("Pod", "annotations: {"+annotations+"}", spec)
	}
	torch := func(spec string) *unstructured.Unstructured {
		return manifest("PyTorchJob", "", "pytorchReplicaSpecs: {Master: {"+template(spec)+"}}")
	}
	for _, tc := range []struct {
		name, by string
		object   *unstructured.Unstructured
		want     string
	}{
		{"a sound pod", "bob", pod("gangline.dev/nvlink: any", ours(1)), "accepted"},
		{"a wrong annotation", "bob", pod("gangline.dev/nvlink: maybe", ours(1)), "refused: required, preferred or any"},
		{"a controller's whole job", trusted, pod("gangline.dev/nvlink: maybe", ours(1)), "refused: required, preferred or any"},
		{"work that is none of Gangline's", "bob", pod("gangline.dev/nvlink: maybe", asking("")), "accepted"},
		{"annotations without the scheduler", "bob", pod("gangline.dev/nvlink: any", asking("nvidia.com/gpu: 1")), "warned: no effect unless Gangline schedules the pod"},
		{"annotations on the Job", "bob", manifest("Job", "annotations: {gangline.dev/nvlink: any}", template(ours(1))), "warned: put them in its pod template"},
		{"a movable bare pod", "bob", pod(`gangline.dev/movable: "true"`, ours(1)), "warned: " + explain.MovableBarePod},
		{"movable on the Job", "bob", manifest("Job", `annotations: {gangline.dev/movable: "true"}`, template(ours(1))), "warned: put them in its pod template"},
		{"an annotation as a pod's label", "bob", manifest("Pod", "labels: {gangline.dev/nvlink: any}", ours(1)), "warned: gangline.dev/nvlink has no effect as a label"},
		{"as a template's label", "bob", manifest("Job", "", `template: {metadata: {labels: {gangline.dev/movable: "true"}}, spec: {`+ours(1)+"}}"), "warned: gangline.dev/movable has no effect as a label"},
		{"as the Job's label", "bob", manifest("Job", `labels: {gangline.dev/movable: "true"}`, template(ours(1))), "warned: gangline.dev/movable has no effect as a label"},
		{"a label beside its annotation", "bob", manifest("Pod", "labels: {gangline.dev/nvlink: any}, annotations: {gangline.dev/nvlink: any}", ours(1)), "accepted"},
		{"Gangline's own labels", "bob", manifest("Pod", `labels: {gangline.dev/job: a, gangline.dev/role: b, gangline.dev/index: "0"}`, ours(1)), "accepted"},
		{"a compute cap without a share", "bob", pod(`gangline.dev/gpu-compute-percent: "50"`, ours(1)), "warned: " + explain.ComputeWithoutShare},
		{"a share with a unit", "bob", pod("", "schedulerName: gangline, "+asking(share+"10Gi")), "refused: takes no unit: write 10"},
		{"a share on another scheduler", "bob", pod("", asking(share+"10")), "refused: " + explain.ShareNeedsGangline},
		{"a share larger than any GPU", "bob", pod("", "schedulerName: gangline, "+asking(share+"81")), "warned: " + explain.ShareTooLarge(81, 80)},
		{"an unreadable template of ours", "bob", torch("schedulerName: gangline, containers: main"), "refused: is not a pod template"},
		{"an unreadable template of another's", "bob", torch("containers: main"), "accepted"},
		{"a TrainingJob without containers", "bob", manifest("TrainingJob", "", "trainer: {template: {}}"), "refused: spec.trainer.template: it has no spec.containers"},
		{"a kind that the chart did not name", "bob", manifest("Unknown", "", ""), "refused: must come from one chart"},
	} {
		t.Run(tc.name, func(t *testing.T) { expect(t, submit(t, call{by: tc.by, object: tc.object}), tc.want) })
	}
}

func TestQuotaAtSubmit(t *testing.T) {
	limit := func(kind quota.Kind, name string, used, most int64) quota.Allowance {
		return quota.Allowance{Kind: kind, Quota: "q", Account: "bob", Name: name, Used: used * 1000, Limit: most * 1000}
	}
	sixOfEight := books{limits: []quota.Allowance{limit(quota.PerUser, quota.GPU, 6, 8)}}
	strict := books{limits: []quota.Allowance{sixOfEight.limits[0]}}
	strict.limits[0].Reject = true
	full := books{limits: []quota.Allowance{limit(quota.PerUser, quota.GPU, 8, 8)}}
	oneCPU := books{limits: []quota.Allowance{limit(quota.PerUser, "cpu", 0, 1)}}
	fourV100 := func(models ...string) books {
		return books{limits: []quota.Allowance{limit(quota.Model, "V100", 0, 4)}, models: models}
	}
	const onV100, onH100 = ", nodeSelector: {nvidia.com/gpu.product: Tesla-V100}", ", nodeSelector: {nvidia.com/gpu.product: H100}"
	marked := func(metadata string) *unstructured.Unstructured {
		return manifest("Job", "", "parallelism: 16, template: {metadata: {"+metadata+"}, spec: {"+ours(1)+"}}")
	}
	grouped := marked("labels: {scheduling.x-k8s.io/pod-group: x}")
	torch := func(master string, workers int, worker, more string) *unstructured.Unstructured {
		return manifest("PyTorchJob", "", fmt.Sprintf("pytorchReplicaSpecs: {Master: {%s}, Worker: {replicas: %d, %s}}, %s", template(master), workers, template(worker), more))
	}
	ray := func(replicas, gpus int) *unstructured.Unstructured {
		return manifest("RayCluster", "", fmt.Sprintf("enableInTreeAutoscaling: true, headGroupSpec: {%s}, workerGroupSpecs: [{replicas: %d, %s}]", template(ours(0)), replicas, template(ours(gpus))))
	}
	stages := manifest("JobSet", "", "replicatedJobs: [{name: a, template: {spec: {"+template(ours(8))+"}}}, "+
		"{name: b, dependsOn: [{name: a, status: Complete}], template: {spec: {"+template(ours(8))+"}}}]")
	training := func(more string) *unstructured.Unstructured {
		return manifest("TrainingJob", "", "trainer: {minReplicas: 1, "+template(asking("cpu: 1"))+"}, "+more)
	}
	owned := manifest("Pod", "ownerReferences: [{kind: Unknown, controller: true}]", ours(4))
	for name, tc := range map[string]struct {
		call
		want string
	}{
		"it fits":                 {call{object: job(2, 1, ""), books: sixOfEight}, "accepted"},
		"it must wait":            {call{object: job(2, 2, ""), books: sixOfEight}, "warned: needs 4 more. It is accepted"},
		"it can never fit":        {call{object: job(3, 4, ""), books: sixOfEight}, "refused: Job ns/x needs 12"},
		"no quota":                {call{object: job(3, 4, "")}, "accepted"},
		"the books are not ready": {call{object: job(3, 4, ""), books: books{limits: sixOfEight.limits, loading: errors.New("loading")}}, "warned: only just started"},
		"more pods than a gang":   {call{object: job(2_000_000_000, 1, ""), books: sixOfEight}, "refused: needs 2000000000"},

		"Reject":                         {call{object: job(2, 2, ""), books: strict}, "refused: whenExceeded: Reject"},
		"Reject and a suspended Job":     {call{object: job(2, 2, "suspend: true"), books: strict}, "accepted"},
		"Reject and a CronJob":           {call{object: manifest("CronJob", "", "jobTemplate: {spec: {"+template(ours(4))+"}}"), books: strict}, "accepted"},
		"Reject and an operator's pod":   {call{by: operator, object: owned, books: strict}, "warned: It is accepted"},
		"Reject and a person's like pod": {call{object: owned, books: strict}, "refused: whenExceeded: Reject"},

		"few completions":         {call{object: job(16, 1, "completions: 2"), books: sixOfEight}, "accepted"},
		"gang-size":               {call{object: marked(`annotations: {gangline.dev/gang-size: "2"}`), books: sixOfEight}, "warned: needs 16 for all its pods"},
		"a PodGroup":              {call{object: grouped, books: sixOfEight, stored: stored{manifest("PodGroup", "", "minMember: 9")}}, "refused: needs 9"},
		"a PodGroup to come":      {call{object: grouped, books: sixOfEight}, "warned: for all its pods"},
		"a Deployment":            {call{object: manifest("Deployment", "", "replicas: 9, "+template(ours(1))), books: sixOfEight}, "warned: for all its pods"},
		"a parallel StatefulSet":  {call{object: manifest("StatefulSet", "", "replicas: 9, podManagementPolicy: Parallel, "+template(ours(1))), books: sixOfEight}, "refused: needs 9"},
		"another scheduler":       {call{object: manifest("Job", "", "parallelism: 9, "+template(asking("nvidia.com/gpu: 1"))), books: sixOfEight, flags: []string{"--bypass=allow"}}, "warned: will not wait"},
		"routed here":             {call{object: manifest("Job", "", "parallelism: 9, "+template(asking("nvidia.com/gpu: 1"))), books: sixOfEight, flags: []string{"--bypass=route"}}, "refused: needs 9"},
		"an operator's gang":      {call{object: torch(ours(1), 8, ours(1), ""), books: sixOfEight}, "refused: PyTorchJob ns/x needs 9"},
		"its extras":              {call{object: torch(ours(1), 8, ours(1), "elasticPolicy: {minReplicas: 1}"), books: sixOfEight}, "warned: needs 9 for all its pods"},
		"an extra that never can": {call{object: ray(1, 9), books: sixOfEight}, "refused: needs 9"},
		"a group without pods":    {call{object: ray(0, 9), books: sixOfEight}, "accepted"},
		"stages run in turn":      {call{object: stages, books: sixOfEight}, "warned: needs 8 more"},
		"a TrainingJob":           {call{object: training(""), books: oneCPU}, "accepted"},
		"and its master":          {call{object: training("master: {}"), books: oneCPU}, "refused: needs 1.1"},
		"a share":                 {call{object: manifest("Pod", "", "schedulerName: gangline, "+asking("gangline.dev/gpu-memory-gib: 20")), books: full}, "warned: needs 0.25 more"},

		"shares that larger GPUs would make fit": {call{object: manifest("Job", "", "parallelism: 9, "+template("schedulerName: gangline, "+asking("gangline.dev/gpu-memory-gib: 80"))), books: sixOfEight}, "warned: larger GPUs may join"},

		"a model that it names":     {call{object: manifest("Pod", "", ours(8)+onV100), books: fourV100("Tesla-V100", "H100")}, "refused: V100 GPUs"},
		"a model that it may avoid": {call{object: manifest("Pod", "", ours(8)), books: fourV100("Tesla-V100", "H100")}, "accepted"},
		"the only model":            {call{object: manifest("Pod", "", ours(8)), books: fourV100("Tesla-V100")}, "warned: another model may join"},
		"roles on two models":       {call{object: torch(ours(4)+onV100, 2, ours(8)+onH100, ""), books: fourV100("Tesla-V100", "H100")}, "accepted"},

		"an edit beside its own pods": {call{object: job(4, 2, ""), old: job(3, 2, ""), books: strict}, "accepted"},
		"an edit past the limit":      {call{object: job(5, 2, ""), old: job(3, 2, ""), books: sixOfEight}, "refused: needs 10"},
		"too large, and growing":      {call{object: job(6, 2, ""), old: job(5, 2, ""), books: sixOfEight}, "refused: needs 12"},
		"too large, but no larger":    {call{object: job(10, 1, ""), old: job(5, 2, ""), books: sixOfEight}, "warned: needs 10"},
		"a resume past the limit":     {call{object: job(5, 2, ""), old: job(5, 2, "suspend: true"), books: strict}, "accepted"},
		"an autoscaler's extras":      {call{object: ray(1, 9), old: ray(0, 9), books: sixOfEight}, "accepted"},
	} {
		t.Run(name, func(t *testing.T) {
			tc.by = cmp.Or(tc.by, "bob")
			expect(t, submit(t, tc.call), tc.want)
		})
	}
}

func TestPatches(t *testing.T) {
	gpus := asking("nvidia.com/gpu: 1")
	never := template(ours(1) + ", restartPolicy: Never")
	for _, tc := range []struct {
		name, flag     string
		object         *unstructured.Unstructured
		verdict, paths string
	}{
		{"allowed round Gangline", "--bypass=allow", manifest("Pod", "", gpus), "accepted", ""},
		{"routed", "--bypass=route", manifest("Pod", "", gpus), "accepted", "/spec/schedulerName"},
		{"routed to its node", "--bypass=route", manifest("Pod", "", gpus+", nodeName: a"), "accepted", "/spec/schedulerName /spec/nodeName /spec/affinity /spec/tolerations"},
		{"a template is not routed", "--bypass=route", manifest("Job", "", template(gpus)), "accepted", ""},
		{"refused", "--bypass=refuse", manifest("Job", "", template(gpus)), "refused: set schedulerName: gangline", ""},
		{"no GPUs", "--bypass=refuse", manifest("Pod", "", asking("")), "accepted", ""},
		{"a Job's spec is left as it is", "--bypass=allow", manifest("Job", "", never), "accepted", ""},
	} {
		t.Run(tc.name, func(t *testing.T) {
			r := submit(t, call{by: "bob", object: tc.object, flags: []string{tc.flag}})
			expect(t, r, tc.verdict)
			if got := patched(r); got != tc.paths {
				t.Errorf("it patches %q, want %q", got, tc.paths)
			}
		})
	}
}
