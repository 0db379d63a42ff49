package e2e

import (
	"fmt"
	"slices"
	"testing"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

const (
	kueueAPI        = "kueue.x-k8s.io/v1beta2"
	kueueQueueLabel = "kueue.x-k8s.io/queue-name"
	poolLabel       = "example.com/pool"
)

// kueueQueue has room for any of the examples. Its flavor makes Kueue write a node selector into
// the pod templates of each job that it admits.
const kueueQueue = `
apiVersion: %[1]s
kind: ResourceFlavor
metadata: {name: %[2]s}
spec:
  nodeLabels: {%[3]s: gpu}
---
apiVersion: %[1]s
kind: ClusterQueue
metadata: {name: %[2]s}
spec:
  namespaceSelector: {}
  resourceGroups:
    - coveredResources: [nvidia.com/gpu, cpu, memory]
      flavors:
        - name: %[2]s
          resources:
            - {name: nvidia.com/gpu, nominalQuota: 16}
            - {name: cpu, nominalQuota: 100}
            - {name: memory, nominalQuota: 1Ti}
---
apiVersion: %[1]s
kind: LocalQueue
metadata: {name: team}
spec: {clusterQueue: %[2]s}
`

func (c *cluster) addKueueQueue() {
	c.t.Helper()
	c.eventually("the queue is made", func() error {
		_, err := c.tryApply(fmt.Sprintf(kueueQueue, kueueAPI, c.ns, poolLabel))
		return err
	})
}

// kueueWorkload returns the one Workload in the namespace.
func (c *cluster) kueueWorkload() *unstructured.Unstructured {
	c.t.Helper()
	list := &unstructured.UnstructuredList{Object: tree{"apiVersion": kueueAPI, "kind": "WorkloadList"}}
	c.must(c.client.List(c.ctx, list, client.InNamespace(c.ns)))
	if len(list.Items) != 1 {
		c.t.Fatalf("Kueue has %d Workloads, want 1", len(list.Items))
	}
	return &list.Items[0]
}

func TestOperatorsJobsThatKueueAdmitsStartWholeAndStayTheirSubmitters(t *testing.T) {
	// Kueue serves the kinds that are installed when it starts.
	c := newOperatorCluster(t, operatorsOf(operatorKinds)...)
	c.install(kueueOperator)
	defer c.uninstall(kueueOperator)

	for _, way := range []struct {
		name string
		stop func(*cluster, []*stoppedJob, ...nodeOption)
	}{{"preempted by Gangline", preemptThrice}, {"ended at a maxRuntime", timeOutAll}} {
		t.Run(way.name, func(t *testing.T) {
			c := newCluster(t)
			jobs := slices.DeleteFunc(c.samplesOf(slices.Concat(builtInKinds, operatorKinds)...), func(j *stoppedJob) bool { return j.name == "rayservice" })
			for _, j := range jobs {
				j.addKueueQueue()
				j.objects.workload().SetLabels(map[string]string{kueueQueueLabel: "team"})
				if j.name == "rayjob" {
					// Kueue accepts no other RayJob.
					subtree(j.objects.workload().Object, "spec")["shutdownAfterJobFinishes"] = true
				}
			}
			way.stop(c, jobs, nodeLabel(poolLabel, "gpu"))
		})
	}

	for _, k := range slices.Concat(builtInKinds, operatorKinds) {
		if k.name == "rayservice" {
			// This Kueue sets a suspend field that this KubeRay reads only when it makes the cluster.
			continue
		}
		t.Run(k.name, func(t *testing.T) {
			c := newCluster(t)
			c.addKueueQueue()
			// Kueue suspends each job as it is submitted.
			l := newJobLife(c, k, k.example.resumed(), 16, c.readExample(k.name), nodeLabel(poolLabel, "gpu"))
			l.job.workload().SetLabels(map[string]string{kueueQueueLabel: "team"})

			l.startWhole(l.submitJob)

			for _, pod := range c.waitPlaced(k.example.pods) {
				if len(assignedUUIDs(pod)) > 0 && pod.Spec.NodeSelector[poolLabel] != "gpu" {
					t.Errorf("%s lacks Kueue's node selector", pod.Name)
				}
			}
			if k.suspend == "" {
				return
			}
			// Kueue evicts the job, and admits it again.
			c.must(c.trySet(c.kueueWorkload(), "spec.active", false))
			l.waitStopped()
			l.startWhole(func() { c.must(c.trySet(c.kueueWorkload(), "spec.active", true)) })
		})
	}
}
