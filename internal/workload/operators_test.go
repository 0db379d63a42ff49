package workload

import (
	"fmt"
	"slices"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
)

func TestJobSet(t *testing.T) {
	entry := func(name string, jobs, width int, template, more string) string {
		return fmt.Sprintf("{name: %s, replicas: %d, template: {spec: {parallelism: %d, completions: %[3]d, template: %s}}, %s},", name, jobs, width, template, more)
	}
	set := object("jobset.x-k8s.io/v1alpha2", "JobSet", "js", "")
	child := func(name, spec, status string) *unstructured.Unstructured {
		j := under(set, batchJob("js-"+name, spec, status))
		j.SetLabels(map[string]string{"jobset.sigs.k8s.io/restart-attempt": "0"})
		return j
	}
	const one, two = "parallelism: 1, completions: 1", "parallelism: 2, completions: 2"
	with := func(entries, more string, first ...*unstructured.Unstructured) store {
		return append(first, object(set.GetAPIVersion(), "JobSet", "js", "spec: {replicatedJobs: ["+entries+"], "+more+"}"),
			child("lead-0", one, ""), child("work-0", two, ""), child("work-1", two, ""))
	}
	member := func(role string, job, i int, marks ...string) *corev1.Pod {
		return pod(child(fmt.Sprint(role, "-", job), "", ""), fmt.Sprint(role, job, ".", i), append([]string{
			"jobset.sigs.k8s.io/replicatedjob-name=" + role, fmt.Sprint("jobset.sigs.k8s.io/job-index=", job),
			"jobset.sigs.k8s.io/restart-attempt=0", fmt.Sprint(completion, i),
		}, marks...)...)
	}
	const ready, complete = "dependsOn: [{name: lead, status: Ready}]", "dependsOn: [{name: lead, status: Complete}]"
	lead, work := entry("lead", 1, 1, "$ours", ""), entry("work", 2, 2, "$ours", "")
	leader := pods{member("lead", 0, 0)}
	exclusive := with(work, "")
	exclusive[0].SetAnnotations(map[string]string{"alpha.jobset.sigs.k8s.io/exclusive-topology": "rack"})
	// Kubeflow Trainer counts every stage into its PodGroup.
	trainer := append(with(entry("lead", 1, 1, "$grouped", "")+entry("work", 1, 2, "$grouped", complete), ""), podGroup("3"))
	run(t, []scenario{
		{"one gang over all Jobs", with(lead+work, ""), pods{member("work", 1, 0), member("work", 0, 1), member("lead", 0, 0)}, "js needs 5: lead0.0 work0.1 work1.0"},
		{"in order", with(lead+work, "startupPolicy: {startupPolicyOrder: InOrder}"), leader, "js needs 5: lead0.0 +work +work +work +work"},
		{"after Ready", with(lead+entry("work", 1, 2, "$ours", ready), ""), append(leader, member("work", 0, 1)), "js needs 3: lead0.0 +work work0.1"},
		{"an initializer is its own gang", with(lead+entry("work", 1, 2, "$ours", complete), ""), append(leader, member("work", 0, 0)),
			"js/lead needs 1: lead0.0\njs/work needs 2: work0.0"},
		{"exclusive placement", exclusive, pods{member("work", 0, 0), member("work", 1, 0)}, "js needs 4: work0.0 +work work1.0 +work"},
		{"a Job on another scheduler", with(entry("lead", 1, 1, "$other", "")+work, ""), pods{member("work", 0, 0)}, "js needs 4: work0.0"},
		{"a Job whose pods stand alone", with(entry("lead", 1, 1, "$alone", "")+work, ""), pods{member("work", 0, 0)}, "js needs 4: work0.0"},
		{"a Job has completed", with(lead+work, "", child("lead-0", one, "succeeded: 1")), pods{member("work", 0, 0)}, "js needs 4: work0.0"},
		{"a restart is a new gang", with(lead+work, "", child("lead-0", one, "succeeded: 1")),
			pods{member("work", 0, 0), member("work", 1, 0, "jobset.sigs.k8s.io/restart-attempt=1")}, "js needs 4: work0.0\njs needs 5: work1.0"},
		{"suspended", with(lead, "suspend: true"), leader, "js: its JobSet js is suspended"},
		{"an initializer in a PodGroup", trainer, pods{member("lead", 0, 0, inGroup)}, "group needs 1: lead0.0"},
		{"trainers in a PodGroup", trainer, pods{succeeded(member("lead", 0, 0, inGroup)), member("work", 0, 0, inGroup)}, "group needs 2: work0.0"},
		{"an initializer in a PodGroup, on another scheduler", append(with(entry("lead", 1, 1, "$foreign", "")+entry("work", 1, 2, "$grouped", complete), ""), podGroup("3")),
			pods{member("work", 0, 0, inGroup)}, "group needs 2: work0.0"},
		{"a Job that has completed gets no later pods", slices.Concat(store{child("work-0", two, "succeeded: 2")}, exclusive),
			pods{member("work", 1, 0)}, "js needs 2: work1.0 +work"},
		{"too large", with(lead+entry("work", 2_000_000_000, 2_000_000_000, "$ours", ready), ""), leader,
			"js: it needs 2147483648 pods to start together, and a gang may have at most 32768: split it, or let fewer start together"},
	})
}

func TestKubeflow(t *testing.T) {
	kind := func(name, spec string) *unstructured.Unstructured {
		return object("kubeflow.org/v1", name, "k", "spec: {"+spec+"}")
	}
	torch := func(master, more string) store {
		return store{kind("PyTorchJob", "pytorchReplicaSpecs: {Master: {template: "+master+"}, Worker: {replicas: 3, template: $ours}}, "+more)}
	}
	member := func(name, role string, i int, marks ...string) *corev1.Pod {
		return pod(kind(name, ""), fmt.Sprint(role, i), append(marks, "training.kubeflow.org/replica-type="+role, fmt.Sprint("training.kubeflow.org/replica-index=", i))...)
	}
	worker := func(i int, marks ...string) *corev1.Pod { return member("PyTorchJob", "worker", i, marks...) }
	master := member("PyTorchJob", "master", 0)
	const elastic = "elasticPolicy: {minReplicas: 1, maxReplicas: 8}"
	const forQuota = "@gangline.dev/routed=default-scheduler"
	routed := store{kind("PyTorchJob", "pytorchReplicaSpecs: {Master: {template: $other}, Worker: {replicas: 3, template: $gpus}}"), podGroup("4")}
	run(t, []scenario{
		{"the master is first", torch("$ours", ""), pods{worker(1), worker(0), master}, "k needs 4: master0 worker0 worker1"},
		{"a master on another scheduler", torch("$other", ""), pods{worker(0)}, "k needs 3: worker0"},
		{"elastic", torch("$ours", elastic), pods{worker(2), worker(0), master}, "k needs 2: master0 worker0 worker2"},
		{"extra workers do not replace the master", torch("$ours", elastic), pods{worker(0), worker(1)}, "k needs 3: worker0 worker1"},
		{"minAvailable", torch("$ours", "runPolicy: {schedulingPolicy: {minAvailable: 2}}"), pods{master}, "k needs 2: master0"},
		{"a worker has succeeded", torch("$ours", ""), pods{master, succeeded(worker(0))}, "k needs 3: master0"},
		{"suspended", torch("$ours", "runPolicy: {suspend: true}"), pods{master}, "k: its PyTorchJob k is suspended"},
		{"ended", store{object("kubeflow.org/v1", "PyTorchJob", "k", `status: {completionTime: "2030-01-01T00:00:00Z", conditions: [{type: Failed, status: "True"}]}`)},
			pods{master}, "k: its PyTorchJob k has ended"},
		{"only GPU pods are routed here", routed, pods{worker(0)}, "k needs 3: worker0"},
		{"pods that came for their quota stand alone", routed, pods{worker(0, forQuota), worker(1, forQuota)}, "worker0 needs 1: worker0\nworker1 needs 1: worker1"},
		{"a gang does not wait for those", store{kind("PyTorchJob", "pytorchReplicaSpecs: {Master: {template: $gpus}, Worker: {replicas: 3, template: $gpus}}")},
			pods{member("PyTorchJob", "master", 0, forQuota, gangSize+"4"), worker(0, forQuota)}, "k needs 1: master0\nworker0 needs 1: worker0"},
		{"the operator's own PodGroup", routed, pods{worker(0, inGroup)}, "group needs 4: worker0"},
		{"TFJob, with types in any case", store{kind("TFJob", "tfReplicaSpecs: {worker: {replicas: 2, template: $ours}, PS: {template: $ours}, Chief: {template: $ours}, Evaluator: {template: $ours}}")},
			pods{member("TFJob", "evaluator", 0), member("TFJob", "worker", 0), member("TFJob", "ps", 0), member("TFJob", "chief", 0)}, "k needs 5: chief0 ps0 worker0 evaluator0"},
		{"a PaddleJob is never elastic", store{kind("PaddleJob", "paddleReplicaSpecs: {Worker: {replicas: 2, template: $ours}}, "+elastic)},
			pods{member("PaddleJob", "worker", 1), member("PaddleJob", "worker", 0)}, "k needs 2: worker0 worker1"},
		{"JAXJob", store{kind("JAXJob", "jaxReplicaSpecs: {Worker: {replicas: 3, template: $ours}}")},
			pods{member("JAXJob", "worker", 1), member("JAXJob", "worker", 0)}, "k needs 3: worker0 worker1"},
		{"XGBoostJob", store{kind("XGBoostJob", "xgbReplicaSpecs: {Master: {template: $ours}, Worker: {replicas: 2, template: $ours}}")},
			pods{member("XGBoostJob", "worker", 0), member("XGBoostJob", "master", 0)}, "k needs 3: master0 worker0"},
		{"a TFJob goes on without a failed dynamic worker", store{object("kubeflow.org/v1", "TFJob", "k",
			"spec: {enableDynamicWorker: true, tfReplicaSpecs: {Worker: {replicas: 3, template: $ours}}}, status: {replicaStatuses: {Worker: {failed: 1}}}")},
			pods{member("TFJob", "worker", 0), member("TFJob", "worker", 2)}, "k needs 2: worker0 worker2"},
		{"fields of the wrong type", store{kind("PyTorchJob", "pytorchReplicaSpecs: {Master: 7, Worker: {replicas: many, template: []}}")}, pods{worker(0)}, "k needs 1: worker0"},
	})
}

func TestMPIJob(t *testing.T) {
	mpi := func(version, launcher, more string) *unstructured.Unstructured {
		return object("kubeflow.org/"+version, "MPIJob", "m", "spec: {mpiReplicaSpecs: {Launcher: {template: "+launcher+"}, Worker: {replicas: 2, template: $ours}}, "+more+"}")
	}
	const waits, role = "launcherCreationPolicy: WaitForWorkersReady", "training.kubeflow.org/job-role="
	v2, v1 := mpi("v2beta1", "$ours", ""), mpi("v1", "$ours", "")
	launcher := under(v2, batchJob("m-launcher", "", ""))
	workers := func(marks ...string) pods {
		return pods{pod(v2, "w1", append(marks, role+"worker", "training.kubeflow.org/replica-index=1")...), pod(v2, "w0", append(marks, role+"worker", "training.kubeflow.org/replica-index=0")...)}
	}
	run(t, []scenario{
		{"the launcher comes through a Job", store{v2, launcher}, append(workers(), pod(launcher, "l-42", role+"launcher")), "m needs 3: l-42 w0 w1"},
		{"the launcher waits", store{mpi("v2beta1", "$ours", waits)}, workers(), "m needs 3: +launcher w0 w1"},
		{"it waits, in a PodGroup", store{mpi("v2beta1", "$ours", waits), podGroup("3")}, workers(inGroup), "group needs 3: +launcher w0 w1"},
		{"it waits for another scheduler", store{mpi("v2beta1", "$other", waits)}, workers(), "m needs 2: w0 w1"},
		{"v1 has no index labels", store{v1}, pods{
			pod(v1, "m-worker-1", "training.kubeflow.org/replica-type=worker"), pod(v1, "m-worker-0", "training.kubeflow.org/replica-type=worker"),
			pod(v1, "m-launcher", "training.kubeflow.org/replica-type=launcher"),
		}, "m needs 3: m-launcher m-worker-0 m-worker-1"},
	})
}

func TestRay(t *testing.T) {
	cluster := func(group, more string) *unstructured.Unstructured {
		return object("ray.io/v1", "RayCluster", "rc", "spec: {headGroupSpec: {template: $ours}, workerGroupSpecs: [{groupName: head, template: $ours, "+group+"}], "+more+"}")
	}
	rc := cluster("", "")
	head := pod(rc, "h", "ray.io/node-type=head", "ray.io/group=headgroup")
	worker := func(replica, host int) *corev1.Pod {
		return pod(rc, fmt.Sprint("w", replica, ".", host), "ray.io/node-type=worker", "ray.io/group=head", fmt.Sprint("ray.io/worker-group-replica-index=", replica),
			fmt.Sprint("ray.io/replica-host-index=", host), fmt.Sprint("ray.io/worker-group-replica-name=r", replica))
	}
	job := func(spec string) store {
		rj := object("ray.io/v1", "RayJob", "rj", "spec: {"+spec+"}")
		return store{rj, under(rj, cluster("replicas: 1", "")), under(rj, batchJob("submit", "", ""))}
	}
	service := func(spec string) store {
		rs := object("ray.io/v1", "RayService", "rs", "spec: {"+spec+"}")
		next := cluster("replicas: 2", "")
		next.SetName("next")
		next.SetUID("next")
		return store{rs, under(rs, cluster("replicas: 1", "")), under(rs, next)}
	}
	const scales, submitter = "enableInTreeAutoscaling: true", "submitterPodTemplate: $ours"
	submit := pod(job("")[2], "s")
	run(t, []scenario{
		{"hosts of a replica are neighbours", store{cluster("replicas: 2, numOfHosts: 2", "")}, pods{worker(1, 0), worker(0, 1), head}, "rc needs 5: h w0.1 w1.0"},
		{"replicas are raised to the minimum", store{cluster("replicas: 1, minReplicas: 3", "")}, pods{head}, "rc needs 4: h"},
		{"replicas are cut to the maximum", store{cluster("replicas: 9, maxReplicas: 2", "")}, pods{head}, "rc needs 3: h"},
		{"autoscaling", store{cluster("replicas: 4, minReplicas: 1", scales)}, pods{head, worker(0, 0)}, "rc needs 2: h w0.0"},
		{"extra workers do not make up for a head without a node", store{cluster("replicas: 2, minReplicas: 1", scales)},
			pods{head, bound(worker(0, 0)), bound(worker(1, 0))}, "rc needs 3: h w0.0 w1.0"},
		{"an optional replica of several hosts", store{cluster("replicas: 1, numOfHosts: 2", scales)}, pods{head, worker(0, 0)}, "rc needs 1: h\nrc/r0 needs 2: w0.0"},
		{"a suspended group", store{cluster("replicas: 4, suspend: true", "")}, pods{head}, "rc needs 1: h"},
		{"suspended", store{cluster("replicas: 1", "suspend: true")}, pods{head}, "rc: its RayCluster rc is suspended"},
		{"RayJob", job(""), pods{head, worker(0, 0)}, "rj needs 2: h w0.0"},
		{"its submitter comes later", job(submitter), pods{head, worker(0, 0)}, "rj needs 3: +submitter h w0.0"},
		{"its submitter has come", job(submitter), pods{head, worker(0, 0), submit}, "rj needs 3: s h w0.0"},
		{"its submitter is done", job(submitter), pods{head, worker(0, 0), succeeded(submit.DeepCopy())}, "rj needs 2: h w0.0"},
		{"its cluster is kept after its end", append(store{object("ray.io/v1", "RayJob", "rj", "spec: {"+submitter+"}, status: {jobDeploymentStatus: Complete}")}, job("")...),
			pods{head, worker(0, 0)}, "rj needs 2: h w0.0"},
		{"it has no submitter", job(submitter + ", submissionMode: HTTPMode"), pods{head, worker(0, 0)}, "rj needs 2: h w0.0"},
		{"it uses another's cluster", job("clusterSelector: {ray.io/cluster: x}"), pods{submit}, "submit needs 1: s"},
		{"a RayService in an upgrade", service(""), pods{head, pod(service("")[2], "h2", "ray.io/node-type=head")}, "rs/rc needs 2: h\nrs/next needs 3: h2"},
		{"a suspended RayService", service("suspend: true"), pods{head}, "rs/rc: its RayService rs is suspended"},
	})
}

func TestLeaderWorkerSet(t *testing.T) {
	leaders := object("apps/v1", "StatefulSet", "l", "")
	workersOf := func(leader string) *unstructured.Unstructured {
		return under(object("v1", "Pod", leader, ""), object("apps/v1", "StatefulSet", leader, ""))
	}
	with := func(group, more string) store {
		return store{leaders, workersOf("l-0"), workersOf("l-1"),
			object("leaderworkerset.x-k8s.io/v1", "LeaderWorkerSet", "l", "spec: {leaderWorkerTemplate: {workerTemplate: $ours, "+group+"}, "+more+"}")}
	}
	member := func(group, i int) *corev1.Pod {
		parent, name := leaders, fmt.Sprint("l-", group)
		if i > 0 {
			parent, name = workersOf(name), fmt.Sprint(name, "-", i)
		}
		return pod(parent, name, "leaderworkerset.sigs.k8s.io/name=l", fmt.Sprint("leaderworkerset.sigs.k8s.io/worker-index=", i), "@leaderworkerset.sigs.k8s.io/size=3")
	}
	newLeader := member(0, 0)
	newLeader.UID = "another"
	run(t, []scenario{
		{"a gang for each group", with("size: 3", ""), pods{member(0, 2), member(1, 1), member(0, 0), member(1, 0)}, "l-0 needs 3: l-0 l-0-2\nl-1 needs 3: l-1 l-1-1"},
		{"workers wait for the leader", with("size: 3", "startupPolicy: LeaderReady"), pods{member(0, 0)}, "l-0 needs 3: l-0 +worker +worker"},
		{"a leader on another scheduler", with("size: 3, leaderTemplate: $other", ""), pods{member(0, 1)}, "l-0 needs 2: l-0-1"},
		{"a group keeps its size in a roll-out", with("size: 8", ""), pods{member(0, 0)}, "l-0 needs 3: l-0"},
		{"a new leader does not count old workers", with("size: 3", ""), pods{newLeader, member(0, 1)}, "l-0 needs 3: l-0\nl-0 needs 3: l-0-1"},
	})
}
