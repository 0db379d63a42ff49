package e2e

import (
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"gangline.dev/gangline/pkg/apis/v1alpha1"
	"gangline.dev/gangline/test/sandbox/control"
)

// builtInExamples has the number of pods of each example that needs no operator. Every example asks
// for all 16 GPUs of two nodes.
var builtInExamples = map[string]int{"job": 4, "statefulset": 4, "label-pair": 3, "schedulinggroup": 2}

// holdOneGPU takes a GPU for a pod in another namespace, and returns what frees it.
func (c *cluster) holdOneGPU() (free func()) {
	c.t.Helper()
	other := c.in(c.newNamespace())
	other.create(other.pod("busy", 1))
	busy := other.waitBound("busy", 1)
	return func() { other.finish(v1.PodSucceeded, busy...) }
}

// waitHeldBack waits until that many of the namespace's pods wait for a reason that has all the parts.
func (c *cluster) waitHeldBack(count int, parts ...string) []*v1.Pod {
	c.t.Helper()
	return c.waitPods("", count, fmt.Sprintf("waiting with %q", parts), func(p *v1.Pod) bool { return hasParts(reasonOf(p), parts...) == nil })
}

// waitPlaced waits until that many of the namespace's pods for Gangline have a node, and returns them.
func (c *cluster) waitPlaced(count int) []*v1.Pod {
	c.t.Helper()
	return c.waitPods("", count, "placed by Gangline", func(p *v1.Pod) bool {
		return p.Spec.SchedulerName == v1alpha1.SchedulerName && p.Spec.NodeName != "" && !hasEnded(p)
	})
}

// waitCharged is waitPlaced for pods that must be a user's, and hold that many GPUs in their name.
func (c *cluster) waitCharged(user string, pods, gpus int) []*v1.Pod {
	c.t.Helper()
	placed, assigned := c.waitPlaced(pods), 0
	for _, pod := range placed {
		c.wantOwner(pod, user)
		assigned += len(assignedUUIDs(pod))
	}
	if assigned != gpus {
		c.t.Errorf("the pods got %d GPUs, want %d", assigned, gpus)
	}
	c.waitHolding(user, gpus)
	return placed
}

func controlledBy(owner metav1.Object, kind schema.GroupVersionKind) podOption {
	return func(p *v1.Pod) { p.OwnerReferences = []metav1.OwnerReference{*metav1.NewControllerRef(owner, kind)} }
}

func TestEveryWorkloadExampleHasATest(t *testing.T) {
	files, err := os.ReadDir(filepath.Join(repoRoot, "manifests", "examples", "workloads"))
	if err != nil {
		t.Fatal(err)
	}
	for _, file := range files {
		name := strings.TrimSuffix(file.Name(), ".yaml")
		if builtInExamples[name] == 0 && !slices.ContainsFunc(operatorKinds, func(k operatorKind) bool { return k.name == name }) {
			t.Errorf("add the example %s to builtInExamples or operatorKinds", name)
		}
	}
}

func TestEachBuiltInKindStartsWholeAndIsItsSubmitters(t *testing.T) {
	for _, name := range slices.Sorted(maps.Keys(builtInExamples)) {
		t.Run(name, func(t *testing.T) {
			c, pods := newCluster(t), builtInExamples[name]
			if name == "schedulinggroup" {
				c.do(control.Restart, control.APIServer, "--feature-gates=GenericWorkload=true", "--runtime-config=scheduling.k8s.io/v1beta1=true")
				// This is quicker than their back-off, and neither loses its lease later in the test.
				c.do(control.Restart, control.Controller)
				c.do(control.Restart, control.Scheduler)
				c.checkUsersKind(c.withRole("view"), c.withRole("edit"), c.withRole("admin"), "podgroups.scheduling.k8s.io")
			}
			c.addBareNodes(2, "hgx-h100")
			free, a := c.holdOneGPU(), c.workloadUser("a")

			for _, object := range c.readExample(name) {
				a.createServed(object)
			}

			c.waitHeldBack(pods, "Waiting for GPUs", "15 of those 16 are free")
			c.waitBound("", 0)
			free()
			c.waitCharged(a.user(), pods, 16)
		})
	}
}

func TestDeploymentsAndUnknownOwnersGoPodByPod(t *testing.T) {
	c := newCluster(t)
	c.addBareNode("hgx-h100")
	unknown := &unstructured.Unstructured{Object: tree{"apiVersion": "example.com/v1", "kind": "Experiment", "metadata": tree{"name": "x"}}}
	c.createWorkload(unknown)
	for i := range 2 {
		c.create(c.pod(fmt.Sprint("x-", i), 4, controlledBy(unknown, unknown.GroupVersionKind())))
		c.waitBound("", i+1)
	}
	c.finish(v1.PodSucceeded, c.podsOf("")...)

	c.create(c.gpuDeployment("serve", 9))

	c.waitBound("", 8)
	c.waitHeldBack(1, "Waiting for GPUs")
}
