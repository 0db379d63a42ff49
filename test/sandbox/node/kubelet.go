// Package node runs the real kubelet and its managers for devices and for DRA over a simulated container runtime.
//
// Everything that the kubelet writes stays under its working directory. The package knows nothing
// of Gangline's scheduler or agent: to it, the agent is a device plugin like any other.
package node

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"time"

	cadvisorapi "github.com/google/cadvisor/lib/model"
	"github.com/spf13/pflag"
	v1 "k8s.io/api/core/v1"
	utilfeature "k8s.io/apiserver/pkg/util/feature"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/clientcmd"
	"k8s.io/component-base/logs"
	critest "k8s.io/cri-api/pkg/apis/testing"
	"k8s.io/klog/v2"
	kubeletapp "k8s.io/kubernetes/cmd/kubelet/app"
	"k8s.io/kubernetes/cmd/kubelet/app/options"
	"k8s.io/kubernetes/pkg/kubelet"
	cadvisortest "k8s.io/kubernetes/pkg/kubelet/cadvisor/testing"
	containertest "k8s.io/kubernetes/pkg/kubelet/container/testing"
	probetest "k8s.io/kubernetes/pkg/kubelet/prober/testing"
	kubeletutil "k8s.io/kubernetes/pkg/kubelet/util"
	"k8s.io/kubernetes/pkg/util/oom"
	"k8s.io/kubernetes/pkg/volume"
	"k8s.io/kubernetes/pkg/volume/configmap"
	"k8s.io/kubernetes/pkg/volume/downwardapi"
	"k8s.io/kubernetes/pkg/volume/emptydir"
	"k8s.io/kubernetes/pkg/volume/hostpath"
	"k8s.io/kubernetes/pkg/volume/nfs"
	"k8s.io/kubernetes/pkg/volume/projected"
	"k8s.io/kubernetes/pkg/volume/secret"
	"k8s.io/kubernetes/pkg/volume/util/hostutil"
	"k8s.io/kubernetes/pkg/volume/util/subpath"
	"k8s.io/mount-utils"
)

// Folders in a node's directory.
const (
	KubeletDir = "kubelet"
	CDIDir     = "cdi"
	runtimeDir = "runtime"
)

// SyncedFile appears in a node's directory once its kubelet has taken in its first batch of pods.
const SyncedFile = "synced"

// Here names the working directory in a way that fits a socket address however deep it lies.
const Here = "/proc/self/cwd"

// Run is the kubelet process of the node whose directory is the working directory. It returns only
// on an error.
func Run(args []string) error {
	flags := pflag.NewFlagSet("kubelet", pflag.ContinueOnError)
	name := flags.String("node-name", "", "the node's name")
	kubeconfig := flags.String("kubeconfig", "", "the node's credentials")
	records := flags.String("records-dir", "", "where to record containers and their GPUs")
	uuids := flags.StringSlice("gpus", nil, "the UUIDs of the machine's GPUs, by index")
	ignoresCDI := flags.Bool("ignore-cdi", false, "start containers without their CDI devices, as containerd 1.7 does by default")
	utilfeature.DefaultMutableFeatureGate.AddFlag(flags)
	logs.AddFlags(flags)
	if err := flags.Parse(args); err != nil {
		return err
	}

	runtime, err := newRuntime(runtimeDir, *records, *name, hardware{uuids: *uuids, cdiDir: CDIDir, ignoresCDI: *ignoresCDI})
	if err != nil {
		return err
	}
	server, err := configure(*name)
	if err != nil {
		return err
	}
	deps, err := dependencies(*kubeconfig, server.RootDirectory, runtime)
	if err != nil {
		return err
	}
	ctx := context.Background()
	reportWarnings(ctx, deps, *name)
	if err := kubeletapp.RunKubelet(ctx, server, deps); err != nil {
		return err
	}
	select {}
}

func configure(name string) (*options.KubeletServer, error) {
	s, err := options.NewKubeletServer()
	if err != nil {
		return nil, err
	}
	s.HostnameOverride = name
	// The sandbox gives the Node its address. Otherwise the kubelet would look its name up in DNS.
	s.CloudProvider = "external"

	s.RootDirectory = filepath.Join(Here, KubeletDir)
	s.CertDirectory = filepath.Join(s.RootDirectory, "pki")
	s.PodLogsDir = filepath.Join(s.RootDirectory, "pod-logs")
	s.VolumePluginDir = filepath.Join(s.RootDirectory, "volume-plugins")
	kubelet.ContainerLogsDir = filepath.Join(s.RootDirectory, "container-logs")
	s.ContainerRuntimeEndpoint = "unix://" + filepath.Join(Here, "unused.sock")
	s.ResolverConfig, s.ClusterDNS = "", []string{podIP}

	s.EnableServer, s.ReadOnlyPort, s.HealthzPort = false, 0, 0
	s.CgroupsPerQOS, s.MakeIPTablesUtilChains, s.LocalStorageCapacityIsolation = false, false, false
	s.EnableControllerAttachDetach = false
	s.EvictionHard = nil
	s.ImageGCHighThresholdPercent = 100
	s.ContainerLogMaxSize = "-1" // No log rotation.
	s.RegistryPullQPS = 0
	s.MaxOpenFiles = 1024
	s.MaxPods = 250
	// This is how soon a change in GPUs reaches the Node. Nothing is sent while nothing changes.
	s.NodeStatusUpdateFrequency.Duration = 250 * time.Millisecond
	return s, nil
}

func dependencies(kubeconfig, root string, runtime *runtime) (*kubelet.Dependencies, error) {
	config, err := clientcmd.BuildConfigFromFlags("", kubeconfig)
	if err != nil {
		return nil, err
	}
	config.QPS = -1
	config.ContentType = "application/vnd.kubernetes.protobuf"
	client, err := kubernetes.NewForConfig(config)
	if err != nil {
		return nil, err
	}
	manager, err := newContainerManager(klog.Background(), root, client)
	if err != nil {
		return nil, fmt.Errorf("creating the device manager: %w", err)
	}
	var volumes []volume.VolumePlugin
	for _, plugins := range [][]volume.VolumePlugin{
		configmap.ProbeVolumePlugins(), downwardapi.ProbeVolumePlugins(), emptydir.ProbeVolumePlugins(),
		projected.ProbeVolumePlugins(), secret.ProbeVolumePlugins(),
		hostpath.FakeProbeVolumePlugins(volume.VolumeConfig{}), nfs.ProbeVolumePlugins(volume.VolumeConfig{}),
	} {
		volumes = append(volumes, plugins...)
	}
	return &kubelet.Dependencies{
		KubeClient:                client,
		HeartbeatClient:           client,
		ContainerManager:          manager,
		RemoteRuntimeService:      runtime,
		RemoteImageService:        images{critest.NewFakeImageService()},
		CAdvisorInterface:         &host{},
		ProbeManager:              passingProbes{},
		OSInterface:               &containertest.FakeOS{StatFn: os.Stat},
		VolumePlugins:             volumes,
		OOMAdjuster:               oom.NewFakeOOMAdjuster(),
		Mounter:                   &mount.FakeMounter{},
		Subpather:                 &subpath.FakeSubpath{},
		HostUtil:                  hostutil.NewFakeHostUtil(nil),
		PodStartupLatencyTracker:  kubeletutil.NewPodStartupLatencyTracker(),
		NodeStartupLatencyTracker: kubeletutil.NewNodeStartupLatencyTracker(klog.Background()),
	}, nil
}

// host has the CPUs and memory of a GPU server, so that real jobs' requests fit.
type host struct{ cadvisortest.Fake }

func (*host) MachineInfo(klog.Logger) (*cadvisorapi.MachineInfo, error) {
	return &cadvisorapi.MachineInfo{NumCores: 128, MemoryCapacity: 2 << 40}, nil
}

func (*host) VersionInfo() (*cadvisorapi.VersionInfo, error) {
	return &cadvisorapi.VersionInfo{KernelVersion: "simulated", ContainerOsVersion: "Gangline sandbox"}, nil
}

// passingProbes counts every running container as started and ready, and sends no probe.
type passingProbes struct{ probetest.FakeManager }

func (passingProbes) UpdatePodStatus(_ context.Context, _ *v1.Pod, status *v1.PodStatus) {
	for _, statuses := range [][]v1.ContainerStatus{status.InitContainerStatuses, status.ContainerStatuses} {
		for i := range statuses {
			running := statuses[i].State.Running != nil
			statuses[i].Started, statuses[i].Ready = new(running), running
		}
	}
	for i, s := range status.InitContainerStatuses {
		if done := s.State.Terminated; done != nil && done.ExitCode == 0 {
			status.InitContainerStatuses[i].Ready = true
		}
	}
}
