package e2e

import (
	"fmt"
	"slices"
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	v1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	resourcev1 "k8s.io/api/resource/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"gangline.dev/gangline/pkg/apis/v1alpha1"
	"gangline.dev/gangline/test/sandbox/control"
)

func computing() podOption { return annotated(control.AnnotationGPUUtilization, "80") }

// intruder builds a pod that Gangline's webhook and scheduler never see, with a process on GPU 7.
func (c *cluster) intruder(name, node string, options ...podOption) *v1.Pod {
	return c.pod(name, 0, append([]podOption{defaultScheduler(), boundTo(node), usingMemory("300Mi"), annotated(control.AnnotationOtherGPUs, "7")}, options...)...)
}

// ofDaemonSet makes a DaemonSet, and returns what makes a pod one of its own. The sandbox runs no controller for them.
func (c *cluster) ofDaemonSet() podOption {
	c.t.Helper()
	labels := map[string]string{"app": "daemon"}
	set := &appsv1.DaemonSet{ObjectMeta: metav1.ObjectMeta{Namespace: c.ns, Name: "daemon"}, Spec: appsv1.DaemonSetSpec{
		Selector: &metav1.LabelSelector{MatchLabels: labels},
		Template: v1.PodTemplateSpec{ObjectMeta: metav1.ObjectMeta{Labels: labels}, Spec: v1.PodSpec{Containers: []v1.Container{gpuContainer("main", 0)}}},
	}}
	c.create(set)
	c.t.Cleanup(func() { c.delete(set) })
	return func(p *v1.Pod) {
		p.OwnerReferences = []metav1.OwnerReference{{APIVersion: "apps/v1", Kind: "DaemonSet", Name: set.Name, UID: set.UID, Controller: new(true)}}
	}
}

// withEmptyClaim makes a ResourceClaim that is allocated no device, and returns what gives it to a pod.
func (c *cluster) withEmptyClaim(name string) podOption {
	c.t.Helper()
	claim := c.resourceClaim(name)
	c.create(claim)
	claim.Status.Allocation = &resourcev1.AllocationResult{}
	c.must(c.client.Status().Update(c.ctx, claim))
	return usingClaim(name)
}

// waitUngiven waits until a node's GPUUsage reports exactly these pods.
func (c *cluster) waitUngiven(node string, pods ...*v1.Pod) {
	c.t.Helper()
	c.eventually("the pods on GPUs that they were not given are reported", func() error {
		var usage v1alpha1.GPUUsage
		c.must(client.IgnoreNotFound(c.client.Get(c.ctx, client.ObjectKey{Name: node}, &usage)))
		got := sets.New[types.UID]()
		for _, use := range usage.Status.Ungiven {
			got.Insert(use.PodUID)
		}
		if want := sets.New(uidsOf(pods)...); !got.Equal(want) {
			return fmt.Errorf("they are %v, want %v", sets.List(got), sets.List(want))
		}
		return nil
	})
}

// wantUndisturbed checks that the pods run, and that nothing has begun to delete them.
func (c *cluster) wantUndisturbed(pods ...*v1.Pod) {
	c.t.Helper()
	for _, pod := range pods {
		if now := c.in(pod.Namespace).waitRunning(pod.Name, 1)[0]; now.DeletionTimestamp != nil {
			c.t.Errorf("%s was evicted", pod.Name)
		}
	}
}

func (c *cluster) runAll(pods ...*v1.Pod) {
	c.t.Helper()
	for _, pod := range pods {
		c.create(pod)
	}
	c.wantUndisturbed(pods...)
}

func TestALimitedOwnersPodIsEvictedFromAGPUThatItWasNotGiven(t *testing.T) {
	c := newCluster(t)
	c.uncheckedGPUs = true
	metrics, controller := c.newAgentMetrics(), c.unusedAddress()
	node := c.addNode("dgx1-v100", metrics.served(), agentArgs("--ungiven-grace=500ms", "--kill-after=2s"))
	a, free, monitoring := c.person("a"), c.in(c.newNamespace()), c.in(c.newNamespace())

	// Given pods that may stay under any quota, beside one whose owner has none.
	daemon := monitoring.ofDaemonSet()
	innocent := []*v1.Pod{
		c.pod("whole", 2, usingMemory("20Gi"), computing()),
		c.pod("share", 0, sharing("10"), usingMemory("8Gi"), computing()),
		monitoring.intruder("exporter", node, daemon),
		monitoring.intruder("mps", node, daemon, computing(), annotated(control.AnnotationProgram, "nvidia-cuda-mps-server")),
	}
	system, unlimited := c.in(metav1.NamespaceSystem).intruder("burn-in", node, computing()), free.intruder("unlimited", node, computing())
	c.runAll(append(innocent, system, unlimited)...)

	// And each way to a GPU, while no quota exists.
	c.create(&v1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: c.ns, Name: "env"}, Data: map[string]string{"NVIDIA_VISIBLE_DEVICES": "all"}},
		&policyv1.PodDisruptionBudget{ObjectMeta: metav1.ObjectMeta{Namespace: c.ns, Name: "shield"}, Spec: policyv1.PodDisruptionBudgetSpec{
			MaxUnavailable: new(intstr.FromInt32(0)), Selector: &metav1.LabelSelector{},
		}})
	guilty := []*v1.Pod{
		c.intruder("image", node),
		c.pod("from-config", 0, defaultScheduler(), usingMemory("1Gi"), func(p *v1.Pod) {
			p.Spec.Containers[0].EnvFrom = []v1.EnvFromSource{{ConfigMapRef: &v1.ConfigMapEnvSource{LocalObjectReference: v1.LocalObjectReference{Name: "env"}}}}
		}),
		c.pod("greedy", 1, usingMemory("4Gi"), annotated(control.AnnotationOtherGPUs, "0,1,2,3,4,5,6,7")),
		c.intruder("own-daemon", node, c.ofDaemonSet(), computing()),
		c.intruder("empty-claim", node, c.withEmptyClaim("nothing")),
		c.intruder("lingering", node, terminateFor(time.Hour)),
	}
	a.runAll(guilty...)
	// The kubelet will give this pod its whole hour, whoever deletes it again.
	a.delete(guilty[len(guilty)-1])

	// Then they are reported, and no more.
	c.waitUngiven(node, slices.Concat(guilty, []*v1.Pod{system, unlimited})...)
	c.waitEvent("image", "Its processes use GPU 7 of "+node+", which it was not given")
	c.waitAgentMetric(metrics, "gangline_pod_ungiven_gpu_memory_used_bytes", 300<<20, `gpu="7"`, `namespace="`+c.ns+`"`, `pod="image"`)
	c.do(control.Restart, control.Controller, "--metrics-address="+controller)
	c.wantUndisturbed(guilty[:len(guilty)-1]...)

	// When their owners are limited, they go, though the report is older than both the quota and the controller.
	c.setQuota("team", "{users: [%q, %q], perUser: {nvidia.com/gpu: 8}}", a.user(), "namespace:"+c.ns)
	c.waitEvent("image", "Evicted for using GPU 7 of "+node, "a quota limits namespace:"+c.ns)
	c.waitEvent("greedy", "Evicted for using GPUs", "a quota limits "+a.user())
	c.waitUngiven(node, system, unlimited)
	c.wantUndisturbed(unlimited)

	// A default quota covers every namespace, but evicts nothing that serves the node.
	c.setQuota("everyone", "{default: true, perUser: {nvidia.com/gpu: 8}}")
	free.waitGone("unlimited")
	c.waitUngiven(node, system)
	for _, pod := range guilty[:len(guilty)-1] {
		c.waitGone(pod.Name)
	}
	c.wantUndisturbed(append(innocent, system)...)
	page, err := fetchPage(c.metricsReader(), "https://"+controller+"/metrics")
	c.must(err)
	c.must(hasParts(page, fmt.Sprintf("gangline_ungiven_gpu_evictions_total{namespace=%q} %d\n", c.ns, len(guilty))))
}

func TestAPodMayUseTheGPUsThatAnotherPluginGaveIt(t *testing.T) {
	c := newCluster(t)
	node := c.addNode("dgx1-v100", withoutAgent())
	c.startOtherPlugin(node, "nvidiaGPU-1.sock")
	c.doOn(node, control.Start, control.Agent, "--mode=observe", "--ungiven-grace=500ms")
	c.setQuota("everyone", "{default: true, perUser: {nvidia.com/gpu: 8}}")
	honest := c.pod("honest", 3, usingMemory("8Gi"), computing())
	c.runAll(honest)
	c.create(c.intruder("intruder", node))
	c.waitEvent("intruder", "Evicted for using GPU 7")
	c.waitUngiven(node)
	c.wantUndisturbed(honest)
}

func TestNoPodIsEvictedByAnOldReportOrByAnotherNodes(t *testing.T) {
	c := newCluster(t)
	nodes := c.addBareNodes(2, "dgx1-v100")
	far, near := c.pod("far", 0, defaultScheduler(), boundTo(nodes[0])), c.pod("near", 0, defaultScheduler(), boundTo(nodes[1]))
	c.runAll(far, near)
	report := func(node string, pods ...*v1.Pod) {
		usage := &v1alpha1.GPUUsage{ObjectMeta: metav1.ObjectMeta{Name: node}}
		for _, pod := range pods {
			usage.Status.Ungiven = append(usage.Status.Ungiven, v1alpha1.UngivenGPUUsage{PodUID: pod.UID})
		}
		c.create(usage)
	}
	// A controller that allows every way round a quota leaves the first report alone, and its successor finds it old.
	c.do(control.Restart, control.Controller, "--bypass=allow")
	c.setQuota("everyone", "{default: true, perUser: {nvidia.com/gpu: 7}}")
	report(nodes[0], far)
	c.setQuota("everyone", "{default: true, perUser: {nvidia.com/gpu: 6}}")
	c.do(control.Restart, control.Controller)
	report(nodes[1], far, near)
	// The controller may not have led yet, so the second report is renewed, as an agent's would be.
	renewals := 0
	c.eventually("the pod of the fresh report is evicted", func() error {
		renewals++
		c.must(c.tryMerge(&v1alpha1.GPUUsage{ObjectMeta: metav1.ObjectMeta{Name: nodes[1]}}, fmt.Sprintf(`{"metadata": {"labels": {"renewal": "%d"}}}`, renewals)))
		return hasParts(c.eventsOf("near"), "Evicted")
	})
	c.wantUndisturbed(far)
}
