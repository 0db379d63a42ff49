package main

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"math"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	schedulingv1beta1 "k8s.io/api/scheduling/v1beta1"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/yaml"

	"gangline.dev/gangline/internal/gputopology"
	"gangline.dev/gangline/internal/machines"
	"gangline.dev/gangline/manifests"
	"gangline.dev/gangline/pkg/apis/v1alpha1"
)

const (
	fill, giant, crowd, backlog = "fill", "giant", "crowd", "backlog"

	namespace = metav1.NamespaceDefault
	nodeGPUs  = 8
	users     = 10
	// inFlight is as many requests at once as Gangline's binds.
	inFlight = 64
)

var workloadNames = []string{fill, giant, crowd, backlog}

// workload is a cluster, and the gangs that wait when the scheduler starts.
type workload struct {
	name                        string
	nodes, gangs, members, gpus int
	// inTurn creates one pod of each gang, then the next of each, as many controllers at once would.
	inTurn     bool
	contenders []string
}

func workloads(scale float64) []workload {
	n := func(full int) int { return max(1, int(math.Round(float64(full)*scale))) }
	return []workload{
		{name: fill, nodes: 2 * n(500), gangs: n(500), members: 8, gpus: 2, contenders: []string{gangline, limit, noGangs, native}},
		{name: giant, nodes: n(5000), gangs: 1, members: n(2048), gpus: 8, contenders: []string{gangline, limit, native}},
		{name: crowd, nodes: 2 * n(100), gangs: n(1000), members: 8, gpus: 2, inTurn: true, contenders: []string{gangline, noGangs, native}},
		{name: backlog, nodes: 2 * n(500), gangs: n(500) + n(1250), members: 8, gpus: 2, contenders: []string{gangline}},
		{name: backlog, nodes: 2 * n(500), gangs: n(500) + n(125), members: 8, gpus: 2, contenders: []string{gangline}},
	}
}

func (w workload) String() string {
	return fmt.Sprintf("%d nodes, and %d gangs of %d pods x %d GPUs", w.nodes, w.gangs, w.members, w.gpus)
}

func (w workload) pods() int { return w.gangs * w.members }

// room is how many of the pods fit.
func (w workload) room() int { return min(w.pods(), w.nodes*nodeGPUs/w.gpus) }

func nodeName(i int) string { return fmt.Sprintf("node-%05d", i) }
func gangName(i int) string { return fmt.Sprintf("gang-%05d", i) }

// podName sorts in the order of creation, since a scheduler that starts lists pods by name.
func podName(i int) string { return fmt.Sprintf("pod-%06d", i) }

// each calls do for 0 to n-1, some at a time.
func each(ctx context.Context, n int, do func(ctx context.Context, i int) error) error {
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(inFlight)
	for i := range n {
		group.Go(func() error { return do(ctx, i) })
	}
	return group.Wait()
}

// shipped returns the objects of one kind in install.yaml.
func shipped(kind string) (objects []*unstructured.Unstructured, err error) {
	for decoder := yaml.NewYAMLOrJSONDecoder(bytes.NewReader(manifests.Install), 4096); ; {
		object := new(unstructured.Unstructured)
		if err := decoder.Decode(&object.Object); errors.Is(err, io.EOF) {
			return objects, nil
		} else if err != nil {
			return nil, err
		}
		if object.GetKind() == kind {
			objects = append(objects, object)
		}
	}
}

func (p *plane) createObject(ctx context.Context, object *unstructured.Unstructured) error {
	resource, _ := meta.UnsafeGuessKindToResource(object.GroupVersionKind())
	if object.GetKind() == "UserQuota" {
		resource.Resource = "userquotas"
	}
	_, err := p.dynamic.Resource(resource).Create(ctx, object, metav1.CreateOptions{})
	return err
}

func (p *plane) createCustom(ctx context.Context, kind string, typed any) error {
	fields, err := runtime.DefaultUnstructuredConverter.ToUnstructured(typed)
	if err != nil {
		return err
	}
	object := &unstructured.Unstructured{Object: fields}
	object.SetGroupVersionKind(v1alpha1.GroupVersion.WithKind(kind))
	return p.createObject(ctx, object)
}

// awaitKinds returns once the API server has Gangline's kinds in its cache, which it fills on first use.
func (p *plane) awaitKinds(ctx context.Context) error {
	kinds := []string{"gputopologies", "userquotas", "userusages", "gangqueues", "gangs"}
	return each(ctx, len(kinds), func(ctx context.Context, i int) error {
		return p.apiserver.await(ctx, func() error {
			w, err := p.dynamic.Resource(v1alpha1.GroupVersion.WithResource(kinds[i])).Watch(ctx, metav1.ListOptions{FieldSelector: "metadata.name=none"})
			if err == nil {
				w.Stop()
			}
			return err
		})
	})
}

// create makes every object of a workload. All schedulers get the very same ones.
func (p *plane) create(ctx context.Context, w workload) error {
	for _, kind := range []string{"Namespace", "CustomResourceDefinition"} {
		objects, err := shipped(kind)
		if err != nil {
			return err
		}
		if err := each(ctx, len(objects), func(ctx context.Context, i int) error { return p.createObject(ctx, objects[i]) }); err != nil {
			return err
		}
	}
	if err := p.awaitKinds(ctx); err != nil {
		return err
	}
	all := corev1.ResourceList{v1alpha1.ResourceGPU: *resource.NewQuantity(int64(w.nodes*nodeGPUs), resource.DecimalSI)}
	quota := &v1alpha1.UserQuota{ObjectMeta: metav1.ObjectMeta{Name: "everyone"}, Spec: v1alpha1.UserQuotaSpec{Default: true, PerUser: all}}
	return errors.Join(
		p.createCustom(ctx, "UserQuota", quota),
		each(ctx, w.nodes, p.createNode),
		each(ctx, w.gangs, func(ctx context.Context, i int) error {
			_, err := p.kube.SchedulingV1beta1().PodGroups(namespace).Create(ctx, w.group(i), metav1.CreateOptions{})
			return err
		}),
		each(ctx, w.pods(), func(ctx context.Context, i int) error {
			_, err := p.kube.CoreV1().Pods(namespace).Create(ctx, w.pod(i), metav1.CreateOptions{})
			return err
		}),
	)
}

func (p *plane) createNode(ctx context.Context, i int) error {
	name := nodeName(i)
	has := corev1.ResourceList{
		corev1.ResourceCPU: resource.MustParse("80"), corev1.ResourceMemory: resource.MustParse("512Gi"),
		corev1.ResourcePods: resource.MustParse("110"), v1alpha1.ResourceGPU: *resource.NewQuantity(nodeGPUs, resource.DecimalSI),
	}
	node := &corev1.Node{
		ObjectMeta: metav1.ObjectMeta{Name: name, Labels: map[string]string{
			corev1.LabelHostname:                name,
			"gangline.dev/rack":                 fmt.Sprintf("rack-%d", i/8),
			"network.topology.nvidia.com/leaf":  fmt.Sprintf("leaf-%d", i/32),
			"network.topology.nvidia.com/spine": fmt.Sprintf("spine-%d", i/512),
		}},
		Status: corev1.NodeStatus{Capacity: has, Allocatable: has, Conditions: []corev1.NodeCondition{{Type: corev1.NodeReady, Status: corev1.ConditionTrue}}},
	}
	if _, err := p.kube.CoreV1().Nodes().Create(ctx, node, metav1.CreateOptions{}); err != nil {
		return err
	}
	machine, _ := machines.BuiltIn("dgx1-v100")
	for gpu := range machine.GPUs {
		machine.GPUs[gpu].UUID = fmt.Sprintf("GPU-%08x-0000-4000-8000-%012x", i, gpu)
	}
	return p.createCustom(ctx, "GPUTopology", gputopology.New(name, machine))
}

func (w workload) group(i int) *schedulingv1beta1.PodGroup {
	group := &schedulingv1beta1.PodGroup{ObjectMeta: metav1.ObjectMeta{Name: gangName(i)}}
	group.Spec.SchedulingPolicy.Gang = &schedulingv1beta1.GangSchedulingPolicy{MinCount: int32(w.members)}
	return group
}

func (w workload) pod(i int) *corev1.Pod {
	gang := i / w.members
	if w.inTurn {
		gang = i % w.gangs
	}
	gpus := *resource.NewQuantity(int64(w.gpus), resource.DecimalSI)
	return &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Name: podName(i), Annotations: map[string]string{v1alpha1.AnnotationOwner: fmt.Sprintf("user-%d", gang%users)}},
		Spec: corev1.PodSpec{
			SchedulerName: v1alpha1.SchedulerName, RestartPolicy: corev1.RestartPolicyNever,
			SchedulingGroup: &corev1.PodSchedulingGroup{PodGroupName: new(gangName(gang))},
			Containers: []corev1.Container{{Name: "trainer", Image: "trainer", Resources: corev1.ResourceRequirements{
				Requests: corev1.ResourceList{corev1.ResourceCPU: resource.MustParse("4"), corev1.ResourceMemory: resource.MustParse("16Gi")},
				Limits:   corev1.ResourceList{v1alpha1.ResourceGPU: gpus},
			}}},
		},
	}
}
