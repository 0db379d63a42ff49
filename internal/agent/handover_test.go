package agent_test

import (
	"context"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"sync/atomic"
	"testing"

	"google.golang.org/grpc"
	cri "k8s.io/cri-api/pkg/apis/runtime/v1"

	"gangline.dev/gangline/internal/machines"
	"gangline.dev/gangline/test/sandbox/simgpu"
)

// containerd answers as much of the CRI as the agent asks.
type containerd struct {
	cri.UnimplementedRuntimeServiceServer
	cdi            atomic.Bool
	defaultRuntime string
	pods           int
}

func (c *containerd) ListPodSandbox(context.Context, *cri.ListPodSandboxRequest) (*cri.ListPodSandboxResponse, error) {
	answer := &cri.ListPodSandboxResponse{}
	for range c.pods {
		answer.Items = append(answer.Items, &cri.PodSandbox{})
	}
	return answer, nil
}

func (c *containerd) Status(context.Context, *cri.StatusRequest) (*cri.StatusResponse, error) {
	config := fmt.Sprintf(`{"enableCDI": %t, "containerd": {"defaultRuntimeName": %q, "runtimes": {
		"runc": {"options": null}, "nvidia": {"options": {"BinaryName": "/usr/bin/nvidia-container-runtime", "SystemdCgroup": true}}}}}`,
		c.cdi.Load(), c.defaultRuntime)
	return &cri.StatusResponse{Info: map[string]string{"config": config}}, nil
}

// serve returns a machine on which c listens.
func (c *containerd) serve(t *testing.T) (dir string) {
	dir = simulate(t, must(machines.Load("dgx1-v100")), simgpu.Options{})
	socket := filepath.Join(simgpu.HostRoot(dir), "run/containerd/containerd.sock")
	if err := os.MkdirAll(filepath.Dir(socket), 0o755); err != nil {
		t.Fatal(err)
	}
	server, listener := grpc.NewServer(), must(net.Listen("unix", socket))
	cri.RegisterRuntimeServiceServer(server, c)
	go func() { _ = server.Serve(listener) }()
	t.Cleanup(server.Stop)
	return dir
}

func healthy(url endpoints, gpu int, is bool) func() bool {
	value := 0
	if is {
		value = 1
	}
	return matches(url.metrics, fmt.Sprintf(`(?m)^gangline_gpu_healthy\{gpu="%d".*\} %d$`, gpu, value))
}

func TestNoGPUIsOfferedUntilCDIIsTurnedOn(t *testing.T) {
	runtime := &containerd{defaultRuntime: "runc", pods: 1}
	url := startAlone(t, runtime.serve(t))
	eventually(t, "the GPUs are withheld", healthy(url, 0, false))
	runtime.cdi.Store(true)
	eventually(t, "the GPUs are back", healthy(url, 0, true))
}

func TestWithoutCDINVIDIAsDefaultRuntimeHandsTheGPUsOver(t *testing.T) {
	dir := (&containerd{defaultRuntime: "nvidia", pods: 1}).serve(t)
	eventually(t, "the GPUs are offered", healthy(startAlone(t, dir), 0, true))
	if _, err := os.Stat(filepath.Join(dir, "cdi")); err == nil {
		t.Error("the agent relies on CDI")
	}
}

func TestAContainerdThatRunsNoPodIsNotBelieved(t *testing.T) {
	eventually(t, "the GPUs are offered", healthy(startAlone(t, (&containerd{defaultRuntime: "runc"}).serve(t)), 0, true))
}
