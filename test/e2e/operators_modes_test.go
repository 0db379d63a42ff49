package e2e

import (
	"slices"
	"testing"

	v1 "k8s.io/api/core/v1"
	schedv1alpha1 "sigs.k8s.io/scheduler-plugins/apis/scheduling/v1alpha1"

	"gangline.dev/gangline/pkg/apis/v1alpha1"
)

func TestOperatorsTrainJobStartsWholeInTrainersOwnPodGroup(t *testing.T) {
	c := newOperatorCluster(t, jobSetOperator, trainerOperator)
	job := c.readExample("trainjob")
	subtree(job[0].Object, "spec")["podGroupPolicy"] = tree{"coscheduling": tree{}}
	l := newJobLife(c, operatorKind{}, gangShape{pods: 2, initializer: true}, 16, job)

	l.startWhole(l.submitJob)

	if pod := c.waitPlaced(2)[0]; pod.Labels[schedv1alpha1.PodGroupLabel] == "" {
		t.Errorf("Trainer put %s in no PodGroup", pod.Name)
	}
}

func TestOperatorsTrainJobOnAnMPIRuntimeStartsWhole(t *testing.T) {
	c := newOperatorCluster(t, jobSetOperator, trainerOperator)
	job := c.readSample(operatorKind{
		operators: []string{trainerOperator}, sampleFiles: []string{"manifests/base/runtimes/deepspeed_distributed.yaml", "testdata/trainjob.yaml"},
	})
	subtree(job.workload().Object, "spec.runtimeRef")["name"] = job[0].GetName()
	l := newJobLife(c, operatorKind{}, gangShape{pods: 2}, 16, job.withGPUs(v1alpha1.SchedulerName))

	l.startWhole(l.submitJob)
}

func TestOperatorsElasticJobStartsAtItsMinimumAndGrows(t *testing.T) {
	c := newOperatorCluster(t, trainingOperator)
	c.addBareNode("hgx-h100")
	job := c.readExample("pytorchjob")[0]
	subtree(job.Object, "spec")["elasticPolicy"] = tree{"minReplicas": int64(1), "maxReplicas": int64(3)}

	c.createServed(job)

	c.waitHeldBack(2, "Waiting for GPUs")
	c.waitBound("bert-master-0", 1)
	c.waitBound("", 2)
	c.addBareNode("hgx-h100")
	c.waitBound("", 4)
}

func TestOperatorsRayReplicaOfSeveralHostsStartsWhole(t *testing.T) {
	c := newOperatorCluster(t, rayOperator)
	c.addBareNodes(3, "hgx-h100")
	ray := c.readExample("raycluster")[0]
	subtree(ray.Object, "spec")["enableInTreeAutoscaling"] = true
	group := subtree(ray.Object, "spec.workerGroupSpecs.0")
	group["replicas"], group["minReplicas"], group["numOfHosts"] = int64(0), int64(0), int64(4)
	c.createServed(ray)
	c.waitBound("", 1)

	// This is what Ray's autoscaler writes.
	c.must(c.trySet(ray, "spec.workerGroupSpecs.0.replicas", int64(2)))

	c.waitHeldBack(4, "4 pods x 4 GPUs", "8 of those 16 are free")
	c.waitBound("", 5)
}

func TestOperatorsExclusiveGroupLandsInADomainThatHoldsIt(t *testing.T) {
	c := newOperatorCluster(t, lwsOperator)
	c.passNodes(c.addBareNode("hgx-h100", nodeLabel(rackLabel, "small")))
	large := c.addBareNodes(2, "hgx-h100", nodeLabel(rackLabel, "large"))
	set := c.readExample("leaderworkerset")[0]
	set.SetAnnotations(map[string]string{"leaderworkerset.sigs.k8s.io/exclusive-topology": rackLabel})
	delete(subtree(set.Object, "spec"), "startupPolicy")
	subtree(set.Object, "spec.leaderWorkerTemplate.workerTemplate.metadata.annotations")[v1alpha1.AnnotationWithin] = "rack"

	c.createServed(set)

	if got := nodesUsed(c.waitBound("", 4)); !slices.Equal(got, large) {
		t.Errorf("the group is on %v, want %v", got, large)
	}
}

func TestOperatorsJobsThatRestartAfterAFailureComeBackWholeAsTheirSubmitters(t *testing.T) {
	for _, tc := range []struct {
		example, operator string
		pods              int
		prepare           func(spec tree)
		fail              func(*cluster, *v1.Pod)
	}{
		{"jobset", jobSetOperator, 5, func(spec tree) {
			spec["failurePolicy"] = tree{"maxRestarts": int64(1)}
			subtree(spec, "replicatedJobs.1.template.spec")["backoffLimit"] = int64(0)
		}, func(c *cluster, pod *v1.Pod) { c.finish(v1.PodFailed, pod) }},
		{"leaderworkerset", lwsOperator, 4, func(tree) {}, func(c *cluster, pod *v1.Pod) { c.delete(pod) }},
	} {
		t.Run(tc.example, func(t *testing.T) {
			c := newOperatorCluster(t, tc.operator)
			c.addBareNodes(2, "hgx-h100")
			a, job := c.workloadUser("a"), c.readExample(tc.example)[0]
			tc.prepare(subtree(job.Object, "spec"))
			a.createServed(job)
			old := c.waitRunning("", tc.pods)

			tc.fail(c, old[tc.pods-1])

			c.waitPods("", tc.pods, "new and running", func(p *v1.Pod) bool {
				return p.Status.Phase == v1.PodRunning && !slices.Contains(uidsOf(old), p.UID)
			})
			c.waitCharged(a.user(), tc.pods, 16)
		})
	}
}
