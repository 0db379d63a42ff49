// Package containers finds out whether a node's containers get their GPUs: beforehand from the container
// runtime's settings, and afterwards from the containers themselves. It changes neither.
package containers

import (
	"context"
	"encoding/json"
	"errors"
	"path/filepath"
	"strings"
	"time"

	"google.golang.org/grpc"
	cri "k8s.io/cri-api/pkg/apis/runtime/v1"

	"gangline.dev/gangline/internal/agent/kubelet"
)

const askTimeout = 2 * time.Second

// Sockets are where containerd listens: as packaged, and under k3s or RKE2, k0s and MicroK8s. CRI-O
// cannot turn CDI off, so it need not be asked.
var Sockets = []string{
	"/run/containerd/containerd.sock", "/run/k3s/containerd/containerd.sock", "/run/k0s/containerd.sock",
	"/var/snap/microk8s/common/run/containerd.sock",
}

// Runtime is what a container runtime tells of itself. The zero value is one that does not tell.
type Runtime struct {
	// CDIOff is set if it ignores CDI devices, which it does without a word.
	CDIOff bool
	// NVIDIAByDefault is set if it runs containers through NVIDIA's runtime, and NVIDIAByClass if it does
	// so only for the pods that name a RuntimeClass.
	NVIDIAByDefault, NVIDIAByClass bool
}

// Ask returns the settings of the runtime that runs the node's pods, and false if none answers. The
// sockets are paths on the host.
func Ask(ctx context.Context, hostRoot string, sockets []string) (Runtime, bool) {
	for _, socket := range sockets {
		if config, err := kubelet.Call(ctx, filepath.Join(hostRoot, socket), askTimeout, readConfig); err == nil {
			return parseConfig(config), true
		}
	}
	return Runtime{}, false
}

func readConfig(ctx context.Context, conn *grpc.ClientConn) (string, error) {
	client := cri.NewRuntimeServiceClient(conn)
	// A host may have a second containerd, such as Docker's. The kubelet's runs at least the agent's pod.
	ready := &cri.PodSandboxFilter{State: &cri.PodSandboxStateValue{State: cri.PodSandboxState_SANDBOX_READY}}
	pods, err := client.ListPodSandbox(ctx, &cri.ListPodSandboxRequest{Filter: ready})
	if err != nil {
		return "", err
	}
	if len(pods.Items) == 0 {
		return "", errors.New("it runs no pod")
	}
	status, err := client.Status(ctx, &cri.StatusRequest{Verbose: true})
	return status.GetInfo()["config"], err
}

// parseConfig reads containerd's settings. Their form is no public API, so one that is not understood
// counts against nothing.
func parseConfig(text string) Runtime {
	var config struct {
		EnableCDI  *bool
		Containerd struct {
			DefaultRuntimeName string
			Runtimes           map[string]struct{ Options struct{ BinaryName string } }
		}
	}
	if json.Unmarshal([]byte(text), &config) != nil {
		return Runtime{}
	}
	r := Runtime{CDIOff: config.EnableCDI != nil && !*config.EnableCDI}
	for name, handler := range config.Containerd.Runtimes {
		if strings.HasPrefix(filepath.Base(handler.Options.BinaryName), "nvidia-container-runtime") {
			r.NVIDIAByClass = true
			r.NVIDIAByDefault = r.NVIDIAByDefault || name == config.Containerd.DefaultRuntimeName
		}
	}
	r.NVIDIAByClass = r.NVIDIAByClass && !r.NVIDIAByDefault
	return r
}
