package workload

import "testing"

func TestTheLargestGang(t *testing.T) {
	const past = " to start together, and a gang may have at most 32768: split it, or let fewer start together"
	job := func(name, parallelism string) store { return store{batchJob(name, "parallelism: "+parallelism, "")} }
	largest, larger := job("j", "32768"), job("j", "32769")
	lead := object(lwsAPI, "LeaderWorkerSet", "l", "spec: {startupPolicy: LeaderReady, leaderWorkerTemplate: {size: 2000000000, workerTemplate: $ours}}")
	leaders := object(appsAPI, "StatefulSet", "l", "")
	ordered := object(appsAPI, "StatefulSet", "s", "spec: {replicas: 2000000000, template: $ours}")
	run(t, []scenario{
		{"at the limit", largest, pods{pod(largest[0], "a")}, "j needs 32768: a"},
		{"past it", larger, pods{pod(larger[0], "a")}, "j: it needs 32769 pods" + past},
		{"extras do not count", larger, pods{pod(larger[0], "a", gangSize+"2")}, "j needs 2: a"},
		{"nor do pods that stand alone", larger, pods{pod(larger[0], "a", gangSize+"1")}, "a needs 1: a"},
		{"later pods", store{lead, leaders}, pods{pod(leaders, "l-0", lwsNameLabel+"=l", lwsIndexLabel+"=0")}, "l-0: it needs 2000000000 pods" + past},
		{"later extras", store{ordered}, pods{pod(ordered, "s-0", gangSize+"2")}, "s needs 2: s-0 + +"},
		{"a PodGroup", store{podGroup("32769")}, pods{pod(nil, "a", inGroup)}, "group: it needs 32769 pods" + past},
		{"a small PodGroup of a large Job", append(larger, podGroup("2")), pods{pod(larger[0], "a", inGroup)}, "group needs 2: a"},
		{"a pair of labels", nil, pods{pod(nil, "a", "pod-group.scheduling.sigs.k8s.io/name=pair", "pod-group.scheduling.sigs.k8s.io/min-available=40000")},
			"pair: it needs 40000 pods" + past},
	})
}
