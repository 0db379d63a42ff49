package sandbox

import (
	"context"
	"os"
	"os/signal"
	"syscall"

	"gangline.dev/gangline/test/sandbox/controlplane"
	"gangline.dev/gangline/test/sandbox/dradriver"
	"gangline.dev/gangline/test/sandbox/node"
	"gangline.dev/gangline/test/sandbox/simgpu"
)

// The hidden commands by which the sandbox's binary becomes one of its own children.
const (
	runEtcd        = "run-etcd"
	runAPIServer   = "run-kube-apiserver"
	runControllers = "run-kube-controller-manager"
	runScheduler   = "run-kube-scheduler"
	runKubelet     = "run-kubelet"
	runAgent       = "run-agent"
	runDRADriver   = "run-dra-driver"
)

// Child returns the main function of a hidden command, or nil if there is none of that name.
func Child(command string) func(args []string) error {
	return map[string]func([]string) error{
		runEtcd:        controlplane.Etcd,
		runAPIServer:   controlplane.APIServer,
		runControllers: controlplane.Controllers,
		runScheduler:   controlplane.Scheduler,
		runKubelet:     node.Run,
		runAgent:       agent,
		runDRADriver:   draDriver,
	}[command]
}

func agent(args []string) error {
	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGINT, syscall.SIGTERM)
	defer stop()
	return simgpu.RunAgent(ctx, node.Here+"/"+node.GPUsDir, args, os.Stdout, os.Stderr)
}

func draDriver([]string) error {
	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGINT, syscall.SIGTERM)
	defer stop()
	return dradriver.Run(ctx)
}
