package sandbox

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"
	v1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation"

	"gangline.dev/gangline/internal/machines"
	"gangline.dev/gangline/pkg/topology"
	"gangline.dev/gangline/test/sandbox/control"
	"gangline.dev/gangline/test/sandbox/node"
	"gangline.dev/gangline/test/sandbox/simgpu"
)

const (
	// maxNodes is far above what is useful, as each node is two processes.
	maxNodes = 64
	// rackMachine is the built-in machine whose nodes share rackClique.
	rackMachine = "gb200"
	rackClique  = "rack-1"
	// kubeletKubeconfig has a node's credentials, in its directory.
	kubeletKubeconfig = "kubelet.kubeconfig"
)

// nodeComponents are the processes that a node may have.
var nodeComponents = []string{control.Kubelet, control.Agent, control.DRADriver}

// admit checks new nodes, takes their names, and returns their machines.
func (s *sandbox) admit(nodes []control.Node) ([]*topology.Machine, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if total := len(nodes) + len(s.nodes); total > maxNodes {
		return nil, fmt.Errorf("%d nodes are too many; a sandbox runs at most %d", total, maxNodes)
	}
	var all []*topology.Machine
	for i, n := range nodes {
		if len(validation.IsDNS1123Subdomain(n.Name)) > 0 || len(n.Name) > validation.LabelValueMaxLength {
			return nil, fmt.Errorf("%q is not a node name; use up to 63 lower-case letters, digits, '-' and '.', such as node-1", n.Name)
		}
		if _, taken := s.nodes[n.Name]; taken || slices.ContainsFunc(nodes[:i], func(o control.Node) bool { return o.Name == n.Name }) {
			return nil, fmt.Errorf("there is already a node named %s", n.Name)
		}
		machine, err := machines.Load(n.Machine)
		if err != nil {
			return nil, fmt.Errorf("node %s: %w", n.Name, err)
		}
		all = append(all, machine)
	}
	for _, n := range nodes {
		s.nodes[n.Name] = n
	}
	return all, nil
}

// addNodes adds all of the nodes or none.
func (s *sandbox) addNodes(ctx context.Context, nodes []control.Node) error {
	loaded, err := s.admit(nodes)
	if err != nil {
		return err
	}
	err = s.startNodes(ctx, nodes, loaded)
	if err != nil {
		// The caller may have given up, which is no reason to leave half a node.
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), stopGrace)
		defer cancel()
		for _, n := range nodes {
			// The first error is the one to report.
			_ = s.removeNode(ctx, n.Name)
		}
	}
	return err
}

func (s *sandbox) startNodes(ctx context.Context, nodes []control.Node, loaded []*topology.Machine) error {
	all, starting := errgroup.WithContext(ctx)
	// Starting more at once only makes each of them slower.
	all.SetLimit(4 * runtime.GOMAXPROCS(0))
	for i, n := range nodes {
		all.Go(func() error { return s.startNode(starting, n, loaded[i]) })
	}
	return all.Wait()
}

func (s *sandbox) startNode(ctx context.Context, n control.Node, machine *topology.Machine) error {
	if n.Clique == "" && strings.EqualFold(strings.TrimSpace(n.Machine), rackMachine) {
		n.Clique = rackClique
	}
	dir := s.path(control.NodesDir, n.Name)
	for _, sub := range []string{node.GPUsDir, node.CDIDir, "agent", filepath.Join(node.KubeletDir, "device-plugins")} {
		if err := os.MkdirAll(filepath.Join(dir, sub), 0o700); err != nil {
			return err
		}
	}
	options := simgpu.Options{
		Node: n.Name, Clique: n.Clique, MIG: n.MIG, FabricNotReady: n.FabricNotReady,
		NoDriver: n.NoDriver, OldDriver: n.OldDriver, OperatorDriver: n.OperatorDriver,
		MemoryLimits: n.MemoryLimits, SystemdCgroups: n.SystemdCgroups,
	}
	if n.DRA != nil {
		options.MIG = slices.Concat(n.MIG, slices.Collect(maps.Keys(n.DRA.StaticMIG)))
	}
	if err := simgpu.Create(filepath.Join(dir, node.GPUsDir), machine, options); err != nil {
		return fmt.Errorf("node %s: %w", n.Name, err)
	}
	kubelet, agent := s.registerKubelet(n, dir), s.registerAgent(n, dir)
	if n.DRA != nil {
		return s.startDRANode(ctx, n, machine, kubelet, agent)
	}
	if n.NoAgent {
		return kubelet.start(ctx)
	}
	// The agent starts during the second that a new kubelet idles before it lists its pods.
	run, err := kubelet.launch(ctx, nil)
	if err != nil {
		return err
	}
	both, starting := errgroup.WithContext(ctx)
	both.Go(func() error { return agent.start(starting) })
	both.Go(func() error { return kubelet.wait(starting, run) })
	return both.Wait()
}

// processName names a component's process and its log.
func processName(component, node string) string {
	if node == "" {
		return component
	}
	return component + "." + node
}

func (s *sandbox) registerKubelet(n control.Node, dir string) *process {
	return s.register(&process{
		name: processName(control.Kubelet, n.Name),
		command: func(ctx context.Context) (*exec.Cmd, error) {
			uuids, err := simgpu.UUIDs(filepath.Join(dir, node.GPUsDir))
			if err != nil {
				return nil, err
			}
			if err := s.createNode(ctx, n); err != nil {
				return nil, err
			}
			if err := os.RemoveAll(filepath.Join(dir, node.SyncedFile)); err != nil {
				return nil, err
			}
			kubeconfig := filepath.Join(dir, kubeletKubeconfig)
			if err := s.writeUserKubeconfig(kubeconfig, "system:node:"+n.Name, "system:nodes"); err != nil {
				return nil, err
			}
			args := []string{runKubelet, "--node-name=" + n.Name, "--kubeconfig=" + kubeconfig, "--records-dir=" + s.dir, "--gpus=" + strings.Join(uuids, ",")}
			return s.child(dir, s.executable, append(args, n.KubeletArgs...)...), nil
		},
		ready: func(ctx context.Context) error { return s.kubeletReady(ctx, n.Name) },
	})
}

func (s *sandbox) registerAgent(n control.Node, dir string) *process {
	return s.register(&process{
		name: processName(control.Agent, n.Name),
		command: func(ctx context.Context) (*exec.Cmd, error) {
			if s.manifest.agent == nil {
				return nil, fmt.Errorf("install.yaml has no DaemonSet %s", agentDaemonSet)
			}
			cmd, err := s.runPod(ctx, s.manifest.agent, agentDaemonSet+"-"+n.Name, n.Name, dir, s.executable, runAgent)
			if err != nil {
				return nil, err
			}
			cmd.Args = append(cmd.Args, "--kubeconfig="+filepath.Join(dir, "kubeconfig"), "--node-name="+n.Name,
				"--kubelet-dir="+filepath.Join(node.Here, node.KubeletDir), "--cdi-dir="+filepath.Join(dir, node.CDIDir),
				"--state-dir="+filepath.Join(dir, "agent"), "--health-address=", "--metrics-address=0")
			cmd.Args = append(cmd.Args, n.AgentArgs...)
			return cmd, nil
		},
		ready: func(ctx context.Context) error { return s.agentReady(ctx, n.Name) },
	})
}

// createNode does a cloud provider's part, since a kubelet will not take a loopback address itself.
func (s *sandbox) createNode(ctx context.Context, n control.Node) error {
	labels := map[string]string{"nvidia.com/gpu.present": "true"}
	if n.Clique != "" {
		labels["nvidia.com/gpu.clique"] = simgpu.CliqueID(n.Clique)
	}
	maps.Copy(labels, n.Labels)
	_, err := s.kube.CoreV1().Nodes().Create(ctx, &v1.Node{
		ObjectMeta: metav1.ObjectMeta{Name: n.Name, Labels: labels},
		Status:     v1.NodeStatus{Addresses: []v1.NodeAddress{{Type: v1.NodeInternalIP, Address: loopback}}},
	}, metav1.CreateOptions{})
	if apierrors.IsAlreadyExists(err) {
		return nil
	}
	return err
}

func (s *sandbox) nodeNames() []string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Sorted(maps.Keys(s.nodes))
}

func (s *sandbox) checkNode(name string) error {
	if names := s.nodeNames(); !slices.Contains(names, name) {
		return fmt.Errorf("no node is named %q; the nodes are %v", name, names)
	}
	return nil
}

func (s *sandbox) removeNode(ctx context.Context, name string) error {
	if err := s.checkNode(name); err != nil {
		return err
	}
	s.switchOff(name)
	return s.forgetNode(ctx, name)
}

func (s *sandbox) switchOff(name string) {
	for _, component := range nodeComponents {
		if p := s.process(processName(component, name)); p != nil {
			p.retire()
		}
	}
}

func (s *sandbox) forgetNode(ctx context.Context, name string) error {
	err := s.kube.CoreV1().Nodes().Delete(ctx, name, metav1.DeleteOptions{})
	if apierrors.IsNotFound(err) {
		err = nil
	}
	err = errors.Join(err, os.RemoveAll(s.path(control.NodesDir, name)))
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.nodes, name)
	for _, component := range nodeComponents {
		delete(s.processes, processName(component, name))
	}
	return err
}
