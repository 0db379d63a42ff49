package sandbox

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"slices"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	podresources "k8s.io/kubelet/pkg/apis/podresources/v1"

	"gangline.dev/gangline/pkg/apis/v1alpha1"
	"gangline.dev/gangline/test/sandbox/control"
	"gangline.dev/gangline/test/sandbox/node"
)

// kubeletReady succeeds once pods can be placed on the node, and use its GPUs if its agent runs.
func (s *sandbox) kubeletReady(ctx context.Context, name string) error {
	if _, err := os.Stat(s.path(control.NodesDir, name, node.SyncedFile)); err != nil {
		return errors.New("it has not listed its pods yet")
	}
	n, err := s.kube.CoreV1().Nodes().Get(ctx, name, metav1.GetOptions{})
	if err != nil {
		return err
	}
	ready := slices.ContainsFunc(n.Status.Conditions, func(c v1.NodeCondition) bool {
		return c.Type == v1.NodeReady && c.Status == v1.ConditionTrue
	})
	if !ready || slices.ContainsFunc(n.Spec.Taints, func(t v1.Taint) bool {
		return t.Key == v1.TaintNodeNotReady || t.Key == v1.TaintNodeUnreachable
	}) {
		return errors.New("the node is not ready")
	}
	if s.runs(control.Agent, name) {
		return s.agentReady(ctx, name)
	}
	return nil
}

func (s *sandbox) runs(component, node string) bool {
	p := s.process(processName(component, node))
	return p != nil && p.status().State == stateRunning
}

// agentReady succeeds once the GPUTopology, the kubelet and the Node agree on the usable GPUs. The
// kubelet is asked because the other two may still show what an earlier agent reported.
func (s *sandbox) agentReady(ctx context.Context, name string) error {
	topology, err := s.dynamic.Resource(v1alpha1.GroupVersion.WithResource("gputopologies")).Get(ctx, name, metav1.GetOptions{})
	if err != nil || !s.runs(control.Kubelet, name) {
		return err
	}
	healthy, _, err := unstructured.NestedInt64(topology.Object, "status", "healthy")
	if err != nil {
		return err
	}
	// Beside a DRA driver the agent offers nothing.
	if mode, _, _ := unstructured.NestedString(topology.Object, "status", "mode"); mode == string(v1alpha1.AgentModeObserve) &&
		s.process(processName(control.DRADriver, name)) != nil {
		healthy = 0
	}
	offered, parts, err := s.kubeletGPUs(ctx, name)
	if err != nil {
		return err
	}
	n, err := s.kube.CoreV1().Nodes().Get(ctx, name, metav1.GetOptions{})
	if err != nil {
		return err
	}
	if allocatable := n.Status.Allocatable[v1alpha1.ResourceGPU]; offered != healthy || allocatable.Value() != healthy {
		return fmt.Errorf("%d GPUs are healthy, the kubelet knows %d and the Node shows %d", healthy, offered, allocatable.Value())
	}
	_, shares, _ := unstructured.NestedFieldNoCopy(topology.Object, "status", "sharing")
	if offered := n.Status.Allocatable[v1alpha1.ResourceGPUMemory]; shares && healthy > 0 && (offered.IsZero() || parts == 0) {
		return errors.New("the node offers no shares yet")
	}
	return nil
}

func (s *sandbox) kubeletGPUs(ctx context.Context, name string) (gpus, parts int64, err error) {
	socket := s.path(control.NodesDir, name, node.KubeletDir, "pod-resources", "kubelet.sock")
	conn, err := grpc.NewClient("passthrough:///kubelet", grpc.WithTransportCredentials(insecure.NewCredentials()),
		grpc.WithContextDialer(func(ctx context.Context, _ string) (net.Conn, error) { return control.Dial(ctx, socket) }))
	if err != nil {
		return 0, 0, err
	}
	defer func() { _ = conn.Close() }()
	resources, err := podresources.NewPodResourcesListerClient(conn).GetAllocatableResources(ctx, &podresources.AllocatableResourcesRequest{})
	for _, devices := range resources.GetDevices() {
		switch devices.ResourceName {
		case v1alpha1.ResourceGPU:
			gpus += int64(len(devices.DeviceIds))
		case v1alpha1.ResourceGPUMemory:
			parts += int64(len(devices.DeviceIds))
		}
	}
	return gpus, parts, err
}
