package sandbox

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"

	resourcev1 "k8s.io/api/resource/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"gangline.dev/gangline/pkg/topology"
	"gangline.dev/gangline/test/sandbox/control"
	"gangline.dev/gangline/test/sandbox/dradevices"
	"gangline.dev/gangline/test/sandbox/dradriver"
	"gangline.dev/gangline/test/sandbox/node"
	"gangline.dev/gangline/test/sandbox/simgpu"
)

// startDRANode starts a node's processes in turn. A kubelet that starts deletes the node's slices, and
// an agent that finds no driver offers the GPUs itself.
func (s *sandbox) startDRANode(ctx context.Context, n control.Node, machine *topology.Machine, kubelet, agent *process) error {
	driver, err := s.registerDRADriver(n, machine)
	if err != nil {
		return fmt.Errorf("node %s: %w", n.Name, err)
	}
	for _, class := range dradevices.Classes() {
		if _, err := s.kube.ResourceV1().DeviceClasses().Create(ctx, class, metav1.CreateOptions{}); err != nil && !apierrors.IsAlreadyExists(err) {
			return err
		}
	}
	if err := kubelet.start(ctx); err != nil {
		return err
	}
	if !n.NoDRADriver {
		if err := driver.start(ctx); err != nil {
			return err
		}
	}
	if n.NoAgent {
		return nil
	}
	return agent.start(ctx)
}

func (s *sandbox) registerDRADriver(n control.Node, machine *topology.Machine) (*process, error) {
	dir := s.path(control.NodesDir, n.Name)
	uuids, err := simgpu.UUIDs(filepath.Join(dir, node.GPUsDir))
	if err != nil {
		return nil, err
	}
	for i, uuid := range uuids {
		machine.GPUs[i].UUID = uuid
	}
	options := *n.DRA
	options.Channel = options.Channel || n.Clique != ""
	// A node's own rights are all that a driver needs.
	config := dradriver.Config{Node: n.Name, Kubeconfig: kubeletKubeconfig}
	config.Slices, err = dradevices.Slices(n.Name, machine, options)
	if err != nil {
		return nil, err
	}
	registered := filepath.Join(dir, dradriver.RegisteredFile)
	return s.register(&process{
		name: processName(control.DRADriver, n.Name),
		command: func(context.Context) (*exec.Cmd, error) {
			return s.child(dir, s.executable, runDRADriver), errors.Join(os.RemoveAll(registered), dradriver.WriteJSON(filepath.Join(dir, dradriver.ConfigFile), config))
		},
		ready: func(ctx context.Context) error {
			if _, err := os.Stat(registered); err != nil && s.runs(control.Kubelet, n.Name) {
				return errors.New("the kubelet has not taken it in yet")
			}
			list, err := s.kube.ResourceV1().ResourceSlices().List(ctx, slicesOf(n.Name))
			if err == nil && len(list.Items) != len(config.Slices) {
				return fmt.Errorf("it has published %d of %d ResourceSlices", len(list.Items), len(config.Slices))
			}
			return err
		},
	}), nil
}

func slicesOf(node string) metav1.ListOptions {
	return metav1.ListOptions{FieldSelector: resourcev1.ResourceSliceSelectorNodeName + "=" + node}
}
