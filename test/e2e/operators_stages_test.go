package e2e

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"gangline.dev/gangline/pkg/apis/v1alpha1"
)

// capCount keeps an operator from making more than that many objects, until lift is called.
func (c *cluster) capCount(name v1.ResourceName, most int64) (lift func()) {
	c.t.Helper()
	quota := &v1.ResourceQuota{ObjectMeta: metav1.ObjectMeta{Namespace: c.ns, Name: "cap"}}
	quota.Spec.Hard = v1.ResourceList{name: *resource.NewQuantity(most, resource.DecimalSI)}
	c.create(quota)
	c.eventually("the ResourceQuota is in force", func() error {
		c.must(c.client.Get(c.ctx, client.ObjectKeyFromObject(quota), quota))
		if len(quota.Status.Used) == 0 {
			return fmt.Errorf("its status is %v", quota.Status)
		}
		return nil
	})
	return func() { c.delete(quota) }
}

func TestOperatorsFirstPodsWaitForThoseNotMadeYet(t *testing.T) {
	c := newOperatorCluster(t, trainingOperator)
	c.addBareNodes(2, "hgx-h100")
	lift := c.capCount(v1.ResourcePods, 3)

	c.createServed(c.readExample("pytorchjob")[0])

	c.waitHeldBack(3, "3 of 4 exist")
	lift()
	c.waitBound("", 4)
}

func TestOperatorsElasticJobKeepsThePlaceOfItsMaster(t *testing.T) {
	c := newOperatorCluster(t, trainingOperator)
	c.addBareNodes(2, "hgx-h100")
	job, other := c.readExample("pytorchjob")[0], c.in(c.newNamespace())
	subtree(job.Object, "spec")["elasticPolicy"] = tree{"minReplicas": int64(1), "maxReplicas": int64(3)}
	c.createServed(job)
	c.waitRunning("", 4)
	lift := c.capCount(v1.ResourcePods, 3)
	c.delete(c.getPod("bert-master-0"))
	c.waitGone("bert-master-0")
	other.create(other.pod("other", 4, other.withPriority(100, v1.PreemptNever)))
	other.waitReason("other", "Waiting for GPUs")

	lift()

	c.waitBound("bert-master-0", 1)
	other.waitReason("other", "Waiting for GPUs")
}

func TestOperatorsLaterPodsArePlannedAsTheyWillBe(t *testing.T) {
	c := newOperatorCluster(t, lwsOperator)
	// Admission gives the workers the toleration of this taint, which their template lacks.
	tainted := editingNode(func(n *v1.Node) {
		n.Spec.Taints = []v1.Taint{{Key: string(v1alpha1.ResourceGPU), Value: "present", Effect: v1.TaintEffectNoSchedule}}
	})
	alone := c.addBareNode("hgx-h100", tainted, nodeLabel(rackLabel, "r1"))
	c.addBareNode("hgx-h100", tainted, nodeLabel(rackLabel, "r2"))
	set := c.readExample("leaderworkerset")[0]
	group, leader := subtree(set.Object, "spec.leaderWorkerTemplate"), copyOf(set, "spec.leaderWorkerTemplate.workerTemplate")
	subtree(leader, "spec")["tolerations"] = []any{tree{"key": string(v1alpha1.ResourceGPU), "operator": "Exists", "effect": "NoSchedule"}}
	group["leaderTemplate"] = leader
	c.apply(`
apiVersion: node.k8s.io/v1
kind: RuntimeClass
metadata: {name: gpus}
handler: gpus
scheduling: {tolerations: [{key: nvidia.com/gpu, operator: Exists, effect: NoSchedule}]}`)
	subtree(group, "workerTemplate.spec")["runtimeClassName"] = "gpus"
	subtree(group, "workerTemplate.metadata.annotations")[v1alpha1.AnnotationWithin] = "rack"

	c.createServed(set)

	c.waitReason("serve-0", "rack")
	c.addBareNode("hgx-h100", tainted, nodeLabel(rackLabel, "r2"))
	if node := c.waitBound("serve-0", 1)[0].Spec.NodeName; node == alone {
		t.Errorf("the leader is on %s, in the rack that cannot hold its workers", node)
	}
}

func TestOperatorsLaterPodsTakeTheirTurnInThePlan(t *testing.T) {
	c := newOperatorCluster(t, mpiOperator)
	c.passNodes(c.addBareNodes(3, "hgx-h100")...)
	job := c.readExample("mpijob")[0]
	for _, role := range []string{"Launcher", "Worker"} {
		withLabels(subtree(job.Object, "spec.mpiReplicaSpecs."+role+".template"), tree{"team": "x"})
	}
	subtree(job.Object, "spec.mpiReplicaSpecs.Worker.template.spec")["topologySpreadConstraints"] = []any{tree{
		"maxSkew": int64(1), "topologyKey": v1.LabelHostname, "whenUnsatisfiable": "DoNotSchedule", "labelSelector": tree{"matchLabels": tree{"team": "x"}},
	}}

	c.createServed(job)

	c.waitBound("", 3)
}

func TestOperatorsExclusiveJobSetNeedsADomainThatHoldsEachJob(t *testing.T) {
	c := newOperatorCluster(t, jobSetOperator)
	c.addBareNodes(4, "hgx-h100", nodeLabel(rackLabel, "large"))
	small := c.addBareNode("hgx-h100", nodeLabel(rackLabel, "small"))
	set := c.readExample("jobset")[0]
	set.SetAnnotations(map[string]string{"alpha.jobset.sigs.k8s.io/exclusive-topology": rackLabel})
	workers := subtree(set.Object, "spec.replicatedJobs.1")
	delete(workers, "dependsOn")
	subtree(workers, "template.spec.template.spec.containers.0.resources.limits")[string(v1alpha1.ResourceGPU)] = int64(8)
	subtree(set.Object, "spec")["replicatedJobs"] = []any{workers}

	c.createServed(set)

	c.waitHeldBack(2, "4 pods x 8 GPUs")
	c.addBareNodes(2, "hgx-h100", nodeLabel(rackLabel, "enough"))
	if got := nodesUsed(c.waitBound("", 4)); slices.Contains(got, small) {
		t.Errorf("the pods are on %v, and %s is alone in its rack", got, small)
	}
}

func TestOperatorsSpareWorkersYieldWhileTheSubmitterIsStillToCome(t *testing.T) {
	c := newOperatorCluster(t, rayOperator)
	c.addBareNodes(2, "hgx-h100")
	lift := c.capCount("count/jobs.batch", 0)
	job := c.readExample("rayjob")[0]
	subtree(job.Object, "spec.rayClusterSpec")["enableInTreeAutoscaling"] = true
	subtree(job.Object, "spec.rayClusterSpec.workerGroupSpecs.0")["minReplicas"] = int64(1)
	submitter := copyOf(job, "spec.rayClusterSpec.headGroupSpec.template")
	subtree(submitter, "spec")["restartPolicy"] = "Never"
	subtree(job.Object, "spec")["submitterPodTemplate"] = submitter
	c.createServed(job)
	c.waitRunning("", 5)

	urgent := c.pod("urgent", 1, c.urgent())
	c.create(urgent)

	c.waitBound("urgent", 1)
	if victims := c.victims(); len(victims) != 1 {
		t.Errorf("%d pods were evicted, want one spare worker", len(victims))
	}
	c.delete(urgent)
	lift()
	c.waitBound("tune", 1)
}

func TestOperatorsNeighbouringRanksShareANode(t *testing.T) {
	c := newOperatorCluster(t, rayOperator)
	c.addBareNodes(2, "hgx-h100")

	c.createServed(c.readExample("raycluster")[0])

	nodes := map[string]string{}
	for _, pod := range c.waitBound("", 5) {
		nodes[pod.Labels["ray.io/worker-group-replica-index"]] = pod.Spec.NodeName
	}
	if len(nodes) != 5 || nodes["0"] != nodes["1"] || nodes["2"] != nodes["3"] {
		t.Errorf("the nodes by rank are %v", nodes)
	}
}

func TestOperatorsRayServiceUpgradeStartsWholeBesideTheOldCluster(t *testing.T) {
	c := newOperatorCluster(t, rayOperator)
	c.addBareNodes(2, "hgx-h100")
	a, b, service := c.workloadUser("a"), c.workloadUser("b"), c.readExample("rayservice")[0]
	subtree(service.Object, "spec")["rayClusterDeletionDelaySeconds"] = int64(0)
	a.createServed(service)
	old := c.waitCharged(a.user(), 5, 16)[0].Labels["ray.io/cluster"]
	c.kubectl("wait", "rayservice/chat", "--timeout="+waitLimit.String(), "--for=jsonpath={.status.activeServiceStatus.rayClusterName}="+old)
	c.addBareNode("hgx-h100")

	c.must(b.trySet(service, "spec.rayClusterConfig.workerGroupSpecs.0.template.spec.containers.0.image", "ray:2"))

	next := c.waitHeldBack(5, "Waiting for GPUs")[0].Labels["ray.io/cluster"]
	c.waitCharged(a.user(), 5, 16)
	c.eventually("why finds the cluster that waits", func() error { return hasParts(c.gangline("why", "rayservice/chat"), next, "Waiting for GPUs") })
	c.addBareNode("hgx-h100")
	c.waitPods("", 0, "of the old cluster", func(p *v1.Pod) bool { return strings.HasPrefix(p.Name, old) })
	c.waitCharged(b.user(), 5, 16)
}
