package workload

import (
	"errors"
	"slices"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"gangline.dev/gangline/internal/request"
)

// server is a store that answers dry runs with dryRun, or refuses them if that is nil.
type server struct {
	store
	dryRun func(*corev1.Pod) (*corev1.Pod, error)
}

func (s server) DryRun(pod *corev1.Pod) (*corev1.Pod, error) {
	if s.dryRun == nil {
		return nil, nil
	}
	return s.dryRun(pod.DeepCopy())
}

func (s server) List(ref Ref) ([]*unstructured.Unstructured, error) {
	return slices.DeleteFunc(slices.Clone(s.store), func(o *unstructured.Unstructured) bool { return o.GetKind() != ref.Kind }), nil
}

const oneGPU = "containers: [{name: main, resources: {limits: {nvidia.com/gpu: 1}}}]"

func TestPriorityComesFromTheMembersThatUseGPUs(t *testing.T) {
	j := batchJob("j", "parallelism: 3", "")
	of := func(specs ...string) pods {
		all := numbered(j, "www"[:len(specs)])
		for i, spec := range specs {
			withSpec(all[i], spec)
		}
		return all
	}
	class := func(name, body string) *unstructured.Unstructured {
		return object("scheduling.k8s.io/v1", "PriorityClass", name, body)
	}
	high, usual := class("high", "value: 100, preemptionPolicy: Never"), class("usual", "value: 7, globalDefault: true")
	// In this group the leader has no GPU, and its workers come later.
	group := func(workers string) *unstructured.Unstructured {
		return object(lwsAPI, "LeaderWorkerSet", "l", "spec: {startupPolicy: LeaderReady, leaderWorkerTemplate: {size: 2, leaderTemplate: $ours, "+
			"workerTemplate: {spec: {schedulerName: gangline, "+oneGPU+", "+workers+"}}}}")
	}
	leader := pods{withSpec(pod(object("apps/v1", "StatefulSet", "l", ""), "l-0", lwsNameLabel+"=l", lwsIndexLabel+"=0"), "priority: 20")}
	torch := object("kubeflow.org/v1", "PyTorchJob", "k", "spec: {pytorchReplicaSpecs: {Master: {template: $ours}, "+
		"Worker: {template: {spec: {schedulerName: gangline, priorityClassName: high, "+oneGPU+"}}}}}")
	admitAt55 := func(p *corev1.Pod) (*corev1.Pod, error) {
		p.Spec.Priority = new(int32(55))
		return p, nil
	}
	for name, tc := range map[string]struct {
		objects  server
		pods     pods
		priority int32
		never    bool
	}{
		"a launcher does not lower it": {server{store: store{j}}, of("preemptionPolicy: Never", "priority: 100, "+oneGPU), 100, false},
		"nor lift it":                  {server{store: store{j}}, of("priority: 100", "priority: 5, preemptionPolicy: Never, "+oneGPU), 5, true},
		"the lowest of the workers":    {server{store: store{j}}, of("priority: 1", "priority: 9, "+oneGPU, "priority: 5, "+oneGPU), 5, false},
		"a share is a GPU": {server{store: store{j}},
			of("priority: 1", "priority: 9, containers: [{name: main, resources: {limits: {gangline.dev/gpu-memory-gib: 8}}}]"), 9, false},
		"without GPUs, the lowest of all": {server{store: store{j}}, of("priority: 9", "priority: 3, preemptionPolicy: Never"), 3, true},
		"later workers by a dry run":      {server{store{group("")}, admitAt55}, leader, 55, false},
		"or else by their class":          {server{store: store{group("priorityClassName: high"), usual, high}}, leader, 100, true},
		"or by the default class":         {server{store: store{group(""), high, usual}}, leader, 7, false},
		"never by their own word":         {server{store: store{group("priority: 1000")}}, leader, 0, false},
		"an unknown class has no say":     {server{store: store{group("priorityClassName: gone")}}, leader, 20, false},
		"workers that are being replaced": {server{store: store{torch, high}}, pods{pod(torch, "m", replicaType+"master")}, 100, true},
	} {
		spec, err := describe(t, tc.objects, tc.pods...)
		if err != nil || spec.Priority != tc.priority || spec.NeverPreempts != tc.never {
			t.Errorf("%s: got %d, %t, %v; want %d, %t", name, spec.Priority, spec.NeverPreempts, err, tc.priority, tc.never)
		}
	}
}

func TestLaterPodsGetTheirAdmissionDefaults(t *testing.T) {
	set := object("apps/v1", "StatefulSet", "s", `spec: {replicas: 3, template: {metadata: {annotations: {gangline.dev/owner: someone}},
		spec: {containers: [{name: main, volumeMounts: [{name: data, mountPath: /data}]}]}}}`)
	limits := object("v1", "LimitRange", "r", "spec: {limits: [{type: Container, default: {nvidia.com/gpu: 2}, defaultRequest: {nvidia.com/gpu: 2}}]}")
	addFour := func(p *corev1.Pod) (*corev1.Pod, error) {
		if p.Namespace != "ns" || p.GenerateName == "" || len(p.Annotations) > 0 || len(p.Spec.Volumes) != 1 || p.Spec.Volumes[0].Name != "data" {
			t.Errorf("the API server would refuse %+v", p)
		}
		return withSpec(p, "containers: [{name: main, resources: {limits: {nvidia.com/gpu: 4}}}]"), nil
	}
	first := pod(set, "s-0", gangSize+"3")
	for name, tc := range map[string]struct {
		objects           Objects
		gpus, tolerations int
	}{
		"from a dry run, and nothing more": {server{store{set, limits}, addFour}, 4, 0},
		"from the LimitRange if refused":   {server{store: store{set, limits}}, 2, 1},
		"none where nobody can be asked":   {store{set, limits}, 0, 0},
	} {
		spec, err := describe(t, tc.objects, first)
		if err != nil || len(spec.Later) != 2 {
			t.Fatalf("%s: got %v, %v", name, spec.Later, err)
		}
		if got := &spec.Later[1].Pod.Spec; request.GPUs(got) != tc.gpus || len(got.Tolerations) != tc.tolerations {
			t.Errorf("%s: got %+v", name, got)
		}
	}

	pending := server{store{set}, func(*corev1.Pod) (*corev1.Pod, error) { return nil, ErrLoading }}
	if _, err := describe(t, pending, first); !errors.Is(err, ErrLoading) {
		t.Errorf("before the dry run has answered: got %v", err)
	}
}
