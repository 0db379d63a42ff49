// Package control is a running sandbox as others see it: the files in its directory, the
// annotations that its containers obey, and a client for its control socket.
//
// It imports no Kubernetes server, so that tests which drive a sandbox stay quick to link.
package control

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"strings"

	"gangline.dev/gangline/test/sandbox/dradevices"
)

// Files in a sandbox's directory.
const (
	KubeconfigFile = "kubeconfig"
	ContainersFile = "containers.jsonl"
	StartsFile     = "starts.jsonl"
	SocketFile     = "control.sock"
	LogsDir        = "logs"
	NodesDir       = "nodes"
)

// Components that can be stopped and started. A kubelet, an agent and a DRA driver belong to a
// node. The second replicas do not run until they are started.
const (
	APIServer   = "apiserver"
	Scheduler   = "scheduler"
	Scheduler2  = "scheduler-2"
	Controller  = "controller"
	Controller2 = "controller-2"
	Kubelet     = "kubelet"
	Agent       = "agent"
	DRADriver   = "dra-driver"
	// ControllerManager is Kubernetes' own, with the Job and node controllers.
	ControllerManager = "kube-controller-manager"
)

// What can be done to a component. One that is stopped or killed stays down until it is started.
const (
	Stop    = "stop"
	Kill    = "kill"
	Start   = "start"
	Restart = "restart"
	Pause   = "pause"
	Resume  = "resume"
)

// Action is something to do to a component's process.
type Action struct {
	Verb      string
	Component string
	// Node is set for a component that belongs to one.
	Node string
	// Args follow the component's usual arguments, from this start or restart until the next.
	Args []string
	// NoWait returns as soon as the process runs, not when it is ready.
	NoWait bool
}

// Node describes a node to add.
type Node struct {
	Name string
	// Machine is a built-in name or the path of a file, as the sandbox sees it.
	Machine string
	Labels  map[string]string
	// Clique is any name for a multi-node NVLink domain. Only gb200 nodes have one by default.
	Clique string
	// MIG lists the GPUs that are in MIG mode.
	MIG            []int
	FabricNotReady bool
	// NoDriver leaves the driver unloaded, OldDriver hides NVML's newer functions, and
	// OperatorDriver installs the driver where the GPU Operator does.
	NoDriver, OldDriver, OperatorDriver bool
	// MemoryLimits lets the driver limit a cgroup's GPU memory, and SystemdCgroups names cgroups as
	// the kubelet's systemd driver does.
	MemoryLimits, SystemdCgroups bool
	// DRA has DRA drivers serve the GPUs, and the other devices that it asks for, in place of the agent.
	// A node in a clique always has its IMEX channel.
	DRA *dradevices.Options
	// NoDRADriver leaves those drivers stopped.
	NoDRADriver bool
	// NoAgent leaves the agent stopped.
	NoAgent     bool
	AgentArgs   []string
	KubeletArgs []string
}

// Fault is something that happens to a node's GPUs.
type Fault struct {
	Node string
	// Kind is as in simgpu.Fault: xid, lost, reset, link-down and so on.
	Kind           string
	GPU, Peer, XID int
}

// Process is the state of one component.
type Process struct {
	Name string
	// State is running, paused, stopped or crashed.
	State string
	PID   int
	// Crashes counts the exits that nobody asked for.
	Crashes int
}

// Client talks to the sandbox that runs in Dir. Its calls return once their effect is complete.
type Client struct{ Dir string }

// Do acts on a component.
func (c Client) Do(ctx context.Context, a Action) error { return c.call(ctx, "do", a, nil) }

// Inject makes a fault happen. The agent notices it in its own time.
func (c Client) Inject(ctx context.Context, f Fault) error { return c.call(ctx, "inject", f, nil) }

// AddNodes starts nodes side by side, and waits until their GPUs are allocatable.
func (c Client) AddNodes(ctx context.Context, nodes ...Node) error {
	return c.call(ctx, "add-nodes", nodes, nil)
}

// RemoveNode switches a node off and deletes its Node object.
func (c Client) RemoveNode(ctx context.Context, name string) error {
	return c.call(ctx, "remove-node", name, nil)
}

// Reset removes every node and returns every other component to how it first ran.
func (c Client) Reset(ctx context.Context) error { return c.call(ctx, "reset", struct{}{}, nil) }

// Status lists the components by name.
func (c Client) Status(ctx context.Context) ([]Process, error) {
	var all []Process
	err := c.call(ctx, "status", struct{}{}, &all)
	return all, err
}

func (c Client) call(ctx context.Context, path string, in, out any) error {
	body, err := json.Marshal(in)
	if err != nil {
		return err
	}
	req, err := http.NewRequestWithContext(ctx, http.MethodPost, "http://sandbox/"+path, bytes.NewReader(body))
	if err != nil {
		return err
	}
	conn, err := Dial(ctx, filepath.Join(c.Dir, SocketFile))
	if err != nil {
		return fmt.Errorf("no sandbox answers in %s; start one with gangline-sandbox up (%w)", c.Dir, err)
	}
	defer func() { _ = conn.Close() }()
	transport := &http.Transport{DialContext: func(context.Context, string, string) (net.Conn, error) { return conn, nil }}
	resp, err := transport.RoundTrip(req)
	if err != nil {
		return fmt.Errorf("asking the sandbox in %s: %w", c.Dir, err)
	}
	defer func() { _ = resp.Body.Close() }()
	answer, err := io.ReadAll(resp.Body)
	switch {
	case err != nil:
		return err
	case resp.StatusCode != http.StatusOK:
		return fmt.Errorf("%s", strings.TrimSpace(string(answer)))
	case out != nil:
		return json.Unmarshal(answer, out)
	}
	return nil
}

// Dial connects to a Unix socket whose path may be longer than the 108 bytes of a socket address.
func Dial(ctx context.Context, path string) (net.Conn, error) {
	return throughDir(path, func(short string) (net.Conn, error) {
		return new(net.Dialer).DialContext(ctx, "unix", short)
	})
}

// Listen is the counterpart of Dial. The caller removes the socket's file.
func Listen(path string) (net.Listener, error) {
	return throughDir(path, func(short string) (net.Listener, error) {
		l, err := net.ListenUnix("unix", &net.UnixAddr{Name: short, Net: "unix"})
		if err != nil {
			return nil, err
		}
		// The short name means something else once its descriptor is closed.
		l.SetUnlinkOnClose(false)
		return l, nil
	})
}

func throughDir[T any](path string, use func(short string) (T, error)) (T, error) {
	dir, err := os.Open(filepath.Dir(path))
	if err != nil {
		var none T
		return none, err
	}
	defer func() { _ = dir.Close() }()
	return use(fmt.Sprintf("/proc/self/fd/%d/%s", dir.Fd(), filepath.Base(path)))
}
