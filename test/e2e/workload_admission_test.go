package e2e

import (
	"fmt"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	v1 "k8s.io/api/core/v1"
	nodev1 "k8s.io/api/node/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"gangline.dev/gangline/pkg/apis/v1alpha1"
)

// stagedWithoutGPUs is a gang of four pods as from startStaged, whose template asks for no GPUs.
func (c *cluster) stagedWithoutGPUs(name string, options ...podOption) *appsv1.StatefulSet {
	set := c.fourGPUSet(name, 4, appsv1.OrderedReadyPodManagement, append(options, annotated(v1alpha1.AnnotationGangSize, "4"))...)
	set.Spec.MinReadySeconds, set.Spec.Template.Spec.Containers[0] = 3600, gpuContainer("main", 0)
	return set
}

func (c *cluster) defaultToFourGPUs() {
	c.t.Helper()
	four := v1.ResourceList{v1alpha1.ResourceGPU: resource.MustParse("4")}
	c.create(&v1.LimitRange{
		ObjectMeta: metav1.ObjectMeta{Namespace: c.ns, Name: "gpus"},
		Spec:       v1.LimitRangeSpec{Limits: []v1.LimitRangeItem{{Type: v1.LimitTypeContainer, Default: four}}},
	})
	c.eventually("the LimitRange is in force", func() error {
		probe := c.pod("probe", 0)
		c.must(c.client.Create(c.ctx, probe, client.DryRunAll))
		return hasParts(fmt.Sprint(probe.Spec.Containers[0].Resources.Limits), string(v1alpha1.ResourceGPU))
	})
}

func TestLaterPodsArePlannedAndChargedWithTheGPUsOfALimitRange(t *testing.T) {
	c := newCluster(t)
	c.addBareNode("hgx-h100")
	c.defaultToFourGPUs()
	a := c.workloadUser("a")
	c.setQuota("staged", `{users: [%s], perUser: {nvidia.com/gpu: 12}}`, a.user())
	set := c.stagedWithoutGPUs("serve")

	a.create(set)

	c.waitReason("serve-0", "quota", "16")
	c.setQuota("staged", `{users: [%s], perUser: {nvidia.com/gpu: 16}}`, a.user())
	c.waitReason("serve-0", "4 pods x 4 GPUs")
	c.addBareNode("hgx-h100")
	c.waitBound("serve-0", 1)
	c.makeLaterPods(set)
	c.waitCharged(a.user(), 4, 16)
}

// Only a dry run shows the overhead. Gangline's own webhook would refuse that dry run, if it held the
// scheduler to the quota of everyone.
func TestLaterPodsArePlannedWithTheOverheadOfTheirRuntimeClass(t *testing.T) {
	c := newCluster(t)
	threeCPUs := editingNode(func(n *v1.Node) { n.Status.Allocatable[v1.ResourceCPU] = resource.MustParse("3") })
	c.addBareNode("hgx-h100", threeCPUs)
	c.create(&nodev1.RuntimeClass{
		ObjectMeta: metav1.ObjectMeta{Name: c.ns}, Handler: "heavy",
		Overhead: &nodev1.Overhead{PodFixed: v1.ResourceList{v1.ResourceCPU: resource.MustParse("1")}},
	})
	heavy := func(p *v1.Pod) { p.Spec.RuntimeClassName = &c.ns }
	c.eventually("the RuntimeClass is known", func() error { return c.client.Create(c.ctx, c.pod("probe", 0, heavy), client.DryRunAll) })
	a := c.workloadUser("a")
	c.setQuota("everyone", `{default: true, perUser: {nvidia.com/gpu: 0}}`)
	c.setQuota("ours", `{users: [%s], perUser: {nvidia.com/gpu: 16}}`, a.user())
	set := c.stagedWithoutGPUs("serve", heavy)
	set.Spec.Template.Spec.Containers[0] = gpuContainer("main", 1)

	a.create(set)

	c.waitReason("serve-0", "4 pods x 1 GPU")
	c.addBareNode("hgx-h100", threeCPUs)
	c.waitBound("serve-0", 1)
}

func TestLaterPodsArePlannedFromTheirTemplateWhenTheDryRunIsRefused(t *testing.T) {
	c := newCluster(t)
	c.addBareNode("hgx-h100")
	c.defaultToFourGPUs()
	c.apply(fmt.Sprintf(`
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {name: %[1]s}
spec:
  matchConstraints:
    resourceRules: [{apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [pods]}]
  validations: [{expression: "!request.dryRun || request.namespace != '%[1]s'", message: no dry runs here}]
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {name: %[1]s}
spec: {policyName: %[1]s, validationActions: [Deny]}`, c.ns))
	c.eventually("dry runs are refused", func() error {
		return hasParts(fmt.Sprint(c.client.Create(c.ctx, c.pod("probe", 0), client.DryRunAll)), "no dry runs here")
	})

	c.create(c.stagedWithoutGPUs("serve"))

	c.waitReason("serve-0", "4 pods x 4 GPUs")
	c.addBareNode("hgx-h100")
	c.waitBound("serve-0", 1)
}

func TestSchedulerMayCreatePodsOnlyAsADryRun(t *testing.T) {
	c := newCluster(t)
	scheduler := c.as("system:serviceaccount:" + systemNamespace + ":gangline-scheduler")

	tried := c.pod("tried", 1)
	c.must(scheduler.client.Create(c.ctx, tried, client.DryRunAll))

	if owner := tried.Annotations[v1alpha1.AnnotationOwner]; owner != "" {
		t.Errorf("the dry run was stamped as %s's", owner)
	}
	c.refused(scheduler.client.Create(c.ctx, c.pod("real", 1)), "only as a dry run")
}
