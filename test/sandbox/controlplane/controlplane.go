// Package controlplane runs the upstream Kubernetes servers, each as the whole of its process.
//
// It knows nothing of Gangline, and leaves the choice of flags to its caller.
package controlplane

import (
	"fmt"
	"net/url"

	"github.com/spf13/cobra"
	"go.etcd.io/etcd/server/v3/embed"
	"k8s.io/component-base/cli"
	apiserver "k8s.io/kubernetes/cmd/kube-apiserver/app"
	controllers "k8s.io/kubernetes/cmd/kube-controller-manager/app"
	scheduler "k8s.io/kubernetes/cmd/kube-scheduler/app"
)

// EtcdURL is where etcd listens, for a process that shares its working directory. A socket in a
// private directory keeps other users of the machine out, which a loopback port would not.
const EtcdURL = "unix:///proc/self/cwd/etcd.sock"

// Etcd runs a single member in the working directory.
func Etcd([]string) error {
	client, err := url.Parse(EtcdURL)
	if err != nil {
		return err
	}
	cfg := embed.NewConfig()
	cfg.Dir = "etcd"
	cfg.ListenClientUrls = []url.URL{*client}
	cfg.AdvertiseClientUrls = cfg.ListenClientUrls
	cfg.ListenPeerUrls = nil
	cfg.UnsafeNoFsync = true // A sandbox's data dies with it.
	cfg.EnableGRPCGateway = false
	cfg.LogLevel = "error"
	cfg.MaxWalFiles, cfg.MaxSnapFiles = 2, 2
	// The only member still waits out part of an election before it serves.
	cfg.TickMs, cfg.ElectionMs = 50, 250
	server, err := embed.StartEtcd(cfg)
	if err != nil {
		return fmt.Errorf("starting etcd: %w", err)
	}
	return <-server.Err()
}

// APIServer runs kube-apiserver.
func APIServer(args []string) error { return run(apiserver.NewAPIServerCommand(), args) }

// Controllers runs kube-controller-manager.
func Controllers(args []string) error {
	return run(controllers.NewControllerManagerCommand(), args)
}

// Scheduler runs the default kube-scheduler.
func Scheduler(args []string) error { return run(scheduler.NewSchedulerCommand(), args) }

func run(cmd *cobra.Command, args []string) error {
	cmd.SetArgs(args)
	return cli.RunNoErrOutput(cmd)
}
