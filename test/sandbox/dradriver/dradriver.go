// Package dradriver stands in for the DRA drivers of a simulated node: NVIDIA's and dranet. It
// publishes the slices of dradevices through Kubernetes' own library for drivers, and hands the devices
// to containers through CDI. It knows nothing of Gangline.
package dradriver

import (
	"context"
	"encoding/json"
	"os"
	"path/filepath"
	"time"

	resourcev1 "k8s.io/api/resource/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/clientcmd"
	"k8s.io/dynamic-resource-allocation/kubeletplugin"
	"k8s.io/dynamic-resource-allocation/resourceslice"

	"gangline.dev/gangline/test/sandbox/node"
)

// Files in a node's directory.
const (
	// ConfigFile holds a Config.
	ConfigFile = "dra.json"
	// RegisteredFile appears once the kubelet has taken in every driver.
	RegisteredFile = "dra-registered"
)

// Config is what the drivers of one node serve.
type Config struct {
	Node, Kubeconfig string
	Slices           []*resourcev1.ResourceSlice
}

// Run is the drivers' process on the node whose directory is the working directory. It returns nil when ctx ends.
func Run(ctx context.Context) error {
	var config Config
	if err := readJSON(ConfigFile, &config); err != nil {
		return err
	}
	rest, err := clientcmd.BuildConfigFromFlags("", config.Kubeconfig)
	if err != nil {
		return err
	}
	rest.QPS = -1
	client, err := kubernetes.NewForConfig(rest)
	if err != nil {
		return err
	}
	pools := map[string][]resourceslice.Slice{}
	for _, slice := range config.Slices {
		pools[slice.Spec.Driver] = append(pools[slice.Spec.Driver], resourceslice.Slice{Devices: slice.Spec.Devices, SharedCounters: slice.Spec.SharedCounters})
	}
	var helpers []*kubeletplugin.Helper
	for name, pool := range pools {
		helper, err := start(ctx, client, &config, name)
		if err != nil {
			return err
		}
		defer helper.Stop()
		helpers = append(helpers, helper)
		if err := helper.PublishResources(ctx, resourceslice.DriverResources{Pools: map[string]resourceslice.Pool{config.Node: {Slices: pool}}}); err != nil {
			return err
		}
	}
	for _, helper := range helpers {
		for !helper.RegistrationStatus().GetPluginRegistered() && ctx.Err() == nil {
			time.Sleep(20 * time.Millisecond)
		}
	}
	if err := os.WriteFile(RegisteredFile, nil, 0o600); err != nil {
		return err
	}
	<-ctx.Done()
	return nil
}

func start(ctx context.Context, client kubernetes.Interface, config *Config, name string) (*kubeletplugin.Helper, error) {
	kubelet := filepath.Join(node.Here, node.KubeletDir)
	dir := filepath.Join(kubelet, "plugins", name)
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return nil, err
	}
	d := &driver{name: name, published: config.Slices, checkpoint: filepath.Join(dir, "checkpoint.json"), prepared: prepared{}}
	if err := readJSON(d.checkpoint, &d.prepared); err != nil && !os.IsNotExist(err) {
		return nil, err
	}
	return kubeletplugin.Start(ctx, d, kubeletplugin.DriverName(name), kubeletplugin.NodeName(config.Node), kubeletplugin.KubeClient(client),
		kubeletplugin.RegistrarDirectoryPath(filepath.Join(kubelet, "plugins_registry")), kubeletplugin.PluginDataDirectoryPath(dir),
		kubeletplugin.HealthService(false))
}

func readJSON(path string, into any) error {
	data, err := os.ReadFile(path)
	if err != nil {
		return err
	}
	return json.Unmarshal(data, into)
}

// WriteJSON replaces a file, and never lets a reader see half of it.
func WriteJSON(path string, value any) error {
	data, err := json.Marshal(value)
	if err != nil {
		return err
	}
	if err := os.WriteFile(path+".new", data, 0o600); err != nil {
		return err
	}
	return os.Rename(path+".new", path)
}
