package main

import (
	"context"
	"fmt"
	"maps"
	"time"

	corev1 "k8s.io/api/core/v1"
	schedulingv1beta1 "k8s.io/api/scheduling/v1beta1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"gangline.dev/gangline/internal/gputopology"
	"gangline.dev/gangline/internal/machines"
	"gangline.dev/gangline/pkg/apis/v1alpha1"
)

const (
	namespace                      = metav1.NamespaceDefault
	nodeGPUs, rackNodes, leafNodes = 8, 8, 32

	gangLabel, poolLabel = "example.com/gang", "example.com/pool"
	rackLabel, leafLabel = "gangline.dev/rack", "network.topology.nvidia.com/leaf"
)

func nodeName(i int) string        { return fmt.Sprintf("node-%05d", i) }
func gangName(i int) string        { return fmt.Sprintf("gang-%05d", i) }
func userName(i int) string        { return fmt.Sprintf("user-%02d", i) }
func gpuUUID(node, gpu int) string { return fmt.Sprintf("GPU-%08x-0000-4000-8000-%012x", node, gpu) }

func gpuCount(n int) corev1.ResourceList {
	return corev1.ResourceList{v1alpha1.ResourceGPU: *resource.NewQuantity(int64(n), resource.DecimalSI)}
}

// pool is a set of nodes that pods select by a label. One without a name selects none.
type pool struct {
	name    string
	tainted bool
	// byClaim has a DRA driver offer the GPUs, and no device plugin.
	byClaim bool
}

func (p *plane) createNode(ctx context.Context, i int, in pool) error {
	name := nodeName(i)
	has := gpuCount(nodeGPUs)
	if in.byClaim {
		clear(has)
	}
	maps.Copy(has, corev1.ResourceList{
		corev1.ResourceCPU: resource.MustParse("80"), corev1.ResourceMemory: resource.MustParse("512Gi"), corev1.ResourcePods: resource.MustParse("110"),
	})
	node := &corev1.Node{
		ObjectMeta: metav1.ObjectMeta{Name: name, Labels: map[string]string{
			corev1.LabelHostname:                name,
			rackLabel:                           fmt.Sprintf("rack-%d", i/rackNodes),
			leafLabel:                           fmt.Sprintf("leaf-%d", i/leafNodes),
			"network.topology.nvidia.com/spine": fmt.Sprintf("spine-%d", i/512),
		}},
		Status: corev1.NodeStatus{Capacity: has, Allocatable: has, Conditions: []corev1.NodeCondition{{Type: corev1.NodeReady, Status: corev1.ConditionTrue}}},
	}
	if in.name != "" {
		node.Labels[poolLabel] = in.name
	}
	if in.tainted {
		node.Spec.Taints = []corev1.Taint{{Key: poolLabel, Value: in.name, Effect: corev1.TaintEffectNoSchedule}}
	}
	if err := create(ctx, p.kube.CoreV1().Nodes(), node); err != nil {
		return err
	}
	machine, _ := machines.BuiltIn("dgx1-v100")
	for gpu := range machine.GPUs {
		machine.GPUs[gpu].UUID = gpuUUID(i, gpu)
	}
	if in.byClaim {
		if err := p.createSlices(ctx, name, machine); err != nil {
			return err
		}
	}
	return p.createCustom(ctx, "GPUTopology", gputopology.New(name, machine))
}

func (p *plane) createQuota(ctx context.Context, name string, spec v1alpha1.UserQuotaSpec) error {
	return p.createCustom(ctx, "UserQuota", &v1alpha1.UserQuota{ObjectMeta: metav1.ObjectMeta{Name: name}, Spec: spec})
}

// gang is a job of like pods. The requests are those of each pod.
type gang struct {
	name, user                         string
	members, gpus, milliCPU, memoryMiB int
	priority                           priority
	pool                               pool
	runtime                            time.Duration
	// apart and together are node labels, in whose values the pods must all differ or all agree.
	apart, together string
	// spreadOver is the least number of leaves over which the pods must spread evenly.
	spreadOver int
	// dataset is a claim that all pods mount. With ownClaims each has a claim of its own name.
	dataset   string
	ownClaims bool
}

func (g gang) podName(rank int) string { return fmt.Sprintf("%s-%d", g.name, rank) }

// createGroup makes the PodGroup, which a pod that stands alone does not have.
func (p *plane) createGroup(ctx context.Context, g gang) error {
	if g.members == 1 {
		return nil
	}
	group := &schedulingv1beta1.PodGroup{ObjectMeta: metav1.ObjectMeta{Name: g.name}}
	group.Spec.PriorityClassName = g.priority.class
	group.Spec.SchedulingPolicy.Gang = &schedulingv1beta1.GangSchedulingPolicy{MinCount: int32(g.members)}
	return create(ctx, p.kube.SchedulingV1beta1().PodGroups(namespace), group)
}

func (p *plane) createPod(ctx context.Context, g gang, name string) error {
	return create(ctx, p.as(g.user).CoreV1().Pods(namespace), g.pod(name))
}

// createGang submits a gang's claims, group and pods.
func (p *plane) createGang(ctx context.Context, g gang) error {
	if err := p.createGroup(ctx, g); err != nil {
		return err
	}
	return each(ctx, g.members, func(ctx context.Context, rank int) error {
		if g.ownClaims {
			if err := p.createVolume(ctx, g.podName(rank), diskDriver, corev1.ReadWriteOnce); err != nil {
				return err
			}
		}
		return p.createPod(ctx, g, g.podName(rank))
	})
}

func (g gang) pod(name string) *corev1.Pod {
	if g.ownClaims {
		g.dataset = name
	}
	template := g.template()
	pod := &corev1.Pod{ObjectMeta: template.ObjectMeta, Spec: template.Spec}
	pod.Name = name
	if g.members > 1 {
		pod.Spec.SchedulingGroup = &corev1.PodSchedulingGroup{PodGroupName: &g.name}
	}
	return pod
}

func (g gang) template() corev1.PodTemplateSpec {
	t := corev1.PodTemplateSpec{
		ObjectMeta: metav1.ObjectMeta{Labels: map[string]string{gangLabel: g.name}},
		Spec: corev1.PodSpec{
			SchedulerName: v1alpha1.SchedulerName, RestartPolicy: corev1.RestartPolicyNever, PriorityClassName: g.priority.class,
			Containers: []corev1.Container{{Name: "trainer", Image: "trainer", Resources: corev1.ResourceRequirements{
				Limits: gpuCount(g.gpus),
				Requests: corev1.ResourceList{
					corev1.ResourceCPU:    *resource.NewMilliQuantity(int64(g.milliCPU), resource.DecimalSI),
					corev1.ResourceMemory: *resource.NewQuantity(int64(g.memoryMiB)<<20, resource.BinarySI),
				},
			}}},
		},
	}
	if g.runtime > 0 {
		t.Annotations = map[string]string{v1alpha1.AnnotationMaxRuntime: g.runtime.String()}
	}
	if g.dataset != "" {
		claim := &corev1.PersistentVolumeClaimVolumeSource{ClaimName: g.dataset, ReadOnly: !g.ownClaims}
		t.Spec.Volumes = []corev1.Volume{{Name: "data", VolumeSource: corev1.VolumeSource{PersistentVolumeClaim: claim}}}
		t.Spec.Containers[0].VolumeMounts = []corev1.VolumeMount{{Name: "data", MountPath: "/data"}}
	}
	g.constrain(&t.Spec)
	return t
}

func (g gang) constrain(spec *corev1.PodSpec) {
	if g.pool.name != "" {
		spec.NodeSelector = map[string]string{poolLabel: g.pool.name}
	}
	if g.pool.tainted {
		spec.Tolerations = []corev1.Toleration{{Key: poolLabel, Operator: corev1.TolerationOpExists}}
	}
	peers := &metav1.LabelSelector{MatchLabels: map[string]string{gangLabel: g.name}}
	var affinity corev1.Affinity
	if g.apart != "" {
		terms := []corev1.PodAffinityTerm{{LabelSelector: peers, TopologyKey: g.apart}}
		affinity.PodAntiAffinity = &corev1.PodAntiAffinity{RequiredDuringSchedulingIgnoredDuringExecution: terms}
		spec.Affinity = &affinity
	}
	if g.together != "" {
		terms := []corev1.PodAffinityTerm{{LabelSelector: peers, TopologyKey: g.together}}
		affinity.PodAffinity = &corev1.PodAffinity{RequiredDuringSchedulingIgnoredDuringExecution: terms}
		spec.Affinity = &affinity
	}
	if g.spreadOver > 0 {
		spec.TopologySpreadConstraints = []corev1.TopologySpreadConstraint{{
			LabelSelector: peers, TopologyKey: leafLabel, MaxSkew: 1, MinDomains: new(int32(g.spreadOver)), WhenUnsatisfiable: corev1.DoNotSchedule,
		}}
	}
}

// priority is a PriorityClass. The zero priority names none.
type priority struct {
	class string
	value int32
}
