package e2e

import (
	"errors"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	v1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"gangline.dev/gangline/internal/request"
	"gangline.dev/gangline/pkg/apis/v1alpha1"
	"gangline.dev/gangline/test/sandbox/control"
)

// The tests in this file try to get round a quota through ResourceClaims and MIG resources.

func (c *cluster) waitPastGate(name string) {
	c.t.Helper()
	c.waitPods(name, 1, "past the gate", func(p *v1.Pod) bool { return !request.AtGate(&p.Spec) })
}

// replaceClaim returns the error with which a claim is made anew.
func (c *cluster) replaceClaim(claim *resourcev1.ResourceClaim) error {
	c.t.Helper()
	c.kubectl("delete", "resourceclaim", claim.Name)
	return c.tryCreate(claim)
}

func limiting(name v1.ResourceName, amount string) podOption {
	return func(p *v1.Pod) {
		p.Spec.Containers[0].Resources.Limits = v1.ResourceList{name: resource.MustParse(amount)}
	}
}

func TestClaimsAreHeldToTheLimitUnderEveryScheduler(t *testing.T) {
	c := newCluster(t)
	node := c.addBareNode("hgx-h100", throughDRA())
	a := c.person("a")
	c.setQuota("two", `{users: [%s], perUser: {nvidia.com/gpu: 2}}`, a.user())
	for _, way := range []podOption{scheduledBy(v1alpha1.SchedulerName), defaultScheduler(), scheduledBy(thirdScheduler), boundTo(node)} {
		a.refused(a.tryCreate(c.pod("eight", 0, c.claimingGPUs(8), way)), "Over quota", "needs 8")
	}
	a.refused(a.tryCreate(c.job("eight", 8, 0, c.claimingGPUs(1))), "Over quota", "needs 8")
	a.refused(a.tryCreate(c.pod("class", 0, limiting("deviceclass.resource.kubernetes.io/gpu.nvidia.com", "8"), defaultScheduler())), "Over quota")

	// The template comes after its pods.
	a.create(c.job("late", 1, 0, fromTemplate("late"), defaultScheduler()), c.pod("pinned", 0, fromTemplate("late"), boundTo(node)))
	c.waitReason("late", "Waiting for a claim", "ResourceClaimTemplate late does not exist")
	c.create(c.claimTemplate("late", gpuRequest(8)))
	c.waitReason("late", "Over quota", a.user())
	c.waitReason("pinned", "Over quota")

	// Another scheduler may choose the most.
	all, class := gpuRequest(0), gpuRequest(1).Exactly.DeviceClassName
	all.Exactly.AllocationMode = resourcev1.DeviceAllocationModeAll
	c.create(c.claimTemplate("all", all), c.claimTemplate("either", resourcev1.DeviceRequest{Name: "gpus", FirstAvailable: []resourcev1.DeviceSubRequest{
		{Name: "eight", DeviceClassName: class, Count: 8}, {Name: "one", DeviceClassName: class, Count: 1},
	}}))
	for _, name := range []string{"all", "either"} {
		a.create(c.pod(name, 0, fromTemplate(name), scheduledBy(thirdScheduler)))
		c.waitReason(name, "Over quota", "needs 8")
	}

	// A shared claim is charged once, and cannot be swapped once its pods have passed.
	c.create(c.resourceClaim("shared", gpuRequest(2)))
	for _, name := range []string{"first", "second"} {
		a.create(c.pod(name, 0, usingClaim("shared"), scheduledBy(thirdScheduler)))
		c.waitPastGate(name)
	}
	c.waitHolding(a.user(), 2)
	a.refused(a.replaceClaim(c.resourceClaim("shared", gpuRequest(8))), "without a check against the quota of "+a.user())
	c.delete(c.getPod("first"), c.getPod("second"))

	// The default scheduler places a pod whose claim fits, and Gangline goes on charging it.
	a.create(c.pod("fits", 0, fromTemplate("fits"), defaultScheduler()))
	c.create(c.claimTemplate("fits", gpuRequest(2)))
	c.expect("its scheduler", c.waitBound("fits", 1)[0].Spec.SchedulerName, v1.DefaultSchedulerName)
	a.create(c.pod("more", 0, c.claimingGPUs(1), defaultScheduler()))
	c.waitReason("more", "Over quota", "holds 2 of 2 GPUs")
}

func TestClaimedGPUsAreInTheUsage(t *testing.T) {
	c := newCluster(t)
	c.addBareNode("hgx-h100", throughDRA())
	a := c.person("a")
	c.create(c.resourceClaim("shared", gpuRequest(4)))
	a.create(c.job("shared", 2, 0, usingClaim("shared"), defaultScheduler()), c.pod("plain", 2, defaultScheduler()))
	c.waitBound("shared", 2)
	c.waitBound("plain", 1)
	a.create(c.pod("waits", 0, c.claimingGPUs(8)))
	usage := c.waitUsage(a.user(), "holds 6 GPUs and waits for 8", func(s *v1alpha1.UserUsageStatus) bool {
		return s.Used.Name(v1alpha1.ResourceGPU, "").Value() == 6 && s.Waiting.Name(v1alpha1.ResourceGPU, "").Value() == 8
	})
	for model, gpus := range usage.GPUModels {
		c.expect("the GPUs of "+model, gpus.Value(), 6)
	}
	c.expect("the models", len(usage.GPUModels), 1)
}

func TestAClaimOnACardIsLeftAlone(t *testing.T) {
	c := newCluster(t)
	c.addBareNode("hgx-h100", throughDRA(withCards()))
	a := c.person("a")
	c.setQuota("none", `{users: [%s], perUser: {nvidia.com/gpu: 0, cpu: 1}}`, a.user())
	c.create(c.claimTemplate("card", cardRequest(1)), c.resourceClaim("named", cardRequest(1)))
	card := c.pod("card", 0, fromTemplate("card"), defaultScheduler(), requesting(v1.ResourceCPU, "2"))
	a.accepted(card)
	c.expect("its owner, scheduler, gates and mark", []any{card.Annotations[v1alpha1.AnnotationOwner], card.Spec.SchedulerName, card.Spec.SchedulingGates, card.Annotations[v1alpha1.AnnotationRouted]},
		[]any{a.user(), v1.DefaultSchedulerName, []int{}, ""})
	c.waitBound("card", 1)

	a.create(c.pod("swaps", 0, usingClaim("named"), defaultScheduler(), selecting("no", "node")), c.pod("late", 0, usingClaim("late"), defaultScheduler()))
	a.refused(a.replaceClaim(c.resourceClaim("named", gpuRequest(8))), "Pod "+c.ns+"/swaps would get them")
	a.create(c.resourceClaim("late", cardRequest(1)))
	c.waitBound("late", 1)

	// A stamped workload with a card goes on without the controller. Nobody can bring a stamp of their own.
	pod := c.pod("", 0, fromTemplate("card"), defaultScheduler(), labelled("app", "web"))
	pod.Spec.RestartPolicy = v1.RestartPolicyAlways
	web := &appsv1.Deployment{ObjectMeta: metav1.ObjectMeta{Namespace: c.ns, Name: "web"}, Spec: appsv1.DeploymentSpec{
		Selector: &metav1.LabelSelector{MatchLabels: pod.Labels}, Template: v1.PodTemplateSpec{ObjectMeta: metav1.ObjectMeta{Labels: pod.Labels}, Spec: pod.Spec},
	}}
	a.create(web)
	c.expect("the Deployment's owner", web.Annotations[v1alpha1.AnnotationOwner], a.user())
	c.do(control.Kill, control.Controller)
	defer c.do(control.Start, control.Controller)
	c.must(a.tryMerge(web, `{"spec": {"template": {"metadata": {"labels": {"version": "2"}}}}}`))
	c.eventually("the new version has a node", func() error {
		for _, p := range c.watcher.current() {
			if p.Labels["version"] == "2" && p.Spec.NodeName != "" {
				return nil
			}
		}
		return errors.New("no such pod")
	})
	a.refused(a.tryMerge(web, `{"metadata": {"annotations": {"gangline.dev/owner": "another"}}}`), "failed calling webhook")
	a.refused(a.tryCreate(c.pod("forged", 0, fromTemplate("card"), defaultScheduler(), annotated(v1alpha1.AnnotationOwner, "another"))), "failed calling webhook")
}

func TestMIGResourcesCountAsTheirPartOfAGPU(t *testing.T) {
	const half = "nvidia.com/mig-3g.40gb"
	c := newCluster(t)
	node := c.addBareNode("hgx-h100", editingNode(func(n *v1.Node) {
		n.Status.Capacity = v1.ResourceList{half: resource.MustParse("3"), v1.ResourcePods: resource.MustParse("110")}
		n.Status.Allocatable = n.Status.Capacity
	}), editingTopology(func(t *v1alpha1.GPUTopology) {
		for i, gpu := range t.Spec.GPUs {
			t.Status.Unavailable = append(t.Status.Unavailable, v1alpha1.GPUFault{Index: int32(i), UUID: gpu.UUID, Reason: v1alpha1.ReasonMIG})
		}
	}))
	a, instance := c.person("a"), limiting(half, "1")
	c.setQuota("one", `{users: [%s], perUser: {nvidia.com/gpu: 1}}`, a.user())
	a.refused(a.tryCreate(c.pod("three", 0, limiting(half, "3"), defaultScheduler())), "Over quota", "needs 1.284")
	a.create(c.job("two", 2, 0, instance))
	c.must(hasParts(placementOf(c.waitBound("two", 2)[0]), node+", 1 MIG instance 3g.40gb"))
	a.create(c.pod("third", 0, instance, defaultScheduler()))
	c.waitReason("third", "Over quota", "holds 0.856 of 1 GPUs")
	c.delete(c.getPod("third"))

	c.create(c.job("waits", 2, 0, instance))
	c.waitReason("waits", "Insufficient "+half)
	c.create(c.job("urgent", 3, 0, instance, c.withPriority(100, v1.PreemptLowerPriority)))
	c.waitBound("urgent", 3)
}
