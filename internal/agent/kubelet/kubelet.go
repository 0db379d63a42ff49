// Package kubelet asks this node's kubelet which pods it has and which GPUs it has given them, and
// registers device plugins with it. It decides nothing.
package kubelet

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"net"
	"os"
	"path/filepath"
	"slices"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/status"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	deviceplugin "k8s.io/kubelet/pkg/apis/deviceplugin/v1beta1"
	podresources "k8s.io/kubelet/pkg/apis/podresources/v1"
	podsapi "k8s.io/kubelet/pkg/apis/pods/v1alpha1"

	"gangline.dev/gangline/pkg/apis/v1alpha1"
)

const (
	callTimeout = 2 * time.Second
	// The kubelet connects to a plugin before it answers its registration.
	registerTimeout = 15 * time.Second
	// Both services allow 100 calls a second, to all their clients together.
	limitPause = 10 * time.Millisecond
	// maxAnswer is room for hundreds of the largest pods that the API server stores.
	maxAnswer = 512 << 20

	resourcesSocket = "pod-resources/kubelet.sock"
)

// Dir is a kubelet's root directory.
type Dir string

// PluginDir returns the folder of the device plugins' sockets.
func (d Dir) PluginDir() string { return filepath.Join(string(d), "device-plugins") }

// PluginSocket is the name of the kubelet's own socket among those of the device plugins.
const PluginSocket = "kubelet.sock"

// PluginPath returns the path of a socket in PluginDir.
func (d Dir) PluginPath(socket string) string { return filepath.Join(d.PluginDir(), socket) }

// Register asks the kubelet to connect to a device plugin.
func (d Dir) Register(ctx context.Context, plugin *deviceplugin.RegisterRequest) error {
	_, err := Call(ctx, d.PluginPath(PluginSocket), registerTimeout, func(ctx context.Context, conn *grpc.ClientConn) (*deviceplugin.Empty, error) {
		return deviceplugin.NewRegistrationClient(conn).Register(ctx, plugin)
	})
	return err
}

// Held has the devices that each container of a pod was given: whole GPUs, or the parts of one.
type Held map[string][]string

// All returns the devices of all containers. One that several had in turn is repeated.
func (h Held) All() []string { return slices.Concat(slices.Collect(maps.Values(h))...) }

func isOurs(resource string) bool {
	return resource == v1alpha1.ResourceGPU || resource == v1alpha1.ResourceGPUMemory
}

// Call runs one request on a Unix socket, and repeats it while a rate limit refuses it. Each call has
// a connection of its own, so that no reconnection back-off outlives a restart of the server.
func Call[T any](ctx context.Context, socket string, timeout time.Duration, request func(context.Context, *grpc.ClientConn) (T, error)) (T, error) {
	// gRPC would log each try at a socket that an older kubelet never has.
	if _, err := os.Stat(socket); err != nil {
		return *new(T), err
	}
	conn, err := grpc.NewClient("passthrough:///localhost",
		grpc.WithContextDialer(func(ctx context.Context, _ string) (net.Conn, error) {
			return (&net.Dialer{}).DialContext(ctx, "unix", socket)
		}),
		grpc.WithTransportCredentials(insecure.NewCredentials()),
		grpc.WithDefaultCallOptions(grpc.MaxCallRecvMsgSize(maxAnswer)))
	if err != nil {
		return *new(T), err
	}
	defer func() { _ = conn.Close() }()
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	for {
		answer, err := request(ctx, conn)
		if status.Code(err) != codes.ResourceExhausted {
			return answer, err
		}
		time.Sleep(limitPause)
	}
}

// Pods returns every pod that the kubelet has taken in, with the status that the kubelet has for
// it. It needs the Pods API, which is on by default from Kubernetes 1.37.
func (d Dir) Pods(ctx context.Context) ([]*corev1.Pod, error) {
	answer, err := Call(ctx, filepath.Join(string(d), "pods-api/pods-api.sock"), callTimeout,
		func(ctx context.Context, conn *grpc.ClientConn) (*podsapi.ListPodsResponse, error) {
			return podsapi.NewPodsClient(conn).ListPods(ctx, &podsapi.ListPodsRequest{})
		})
	if err != nil {
		return nil, fmt.Errorf("asking the kubelet's Pods API: %w", err)
	}
	pods := make([]*corev1.Pod, len(answer.Pods))
	for i, data := range answer.Pods {
		pods[i] = &corev1.Pod{}
		if err := pods[i].Unmarshal(data); err != nil {
			return nil, fmt.Errorf("reading a pod from the kubelet's Pods API: %w", err)
		}
	}
	return pods, nil
}

// Resources returns the kubelet's active pods by name, without their plain init containers.
//
// The kubelet recounts its free devices to answer, and so forgets those that it is just handing
// out. Call it only while the kubelet waits for GetPreferredAllocation.
func (d Dir) Resources(ctx context.Context) (map[types.NamespacedName]Held, error) {
	answer, err := Call(ctx, filepath.Join(string(d), resourcesSocket), callTimeout,
		func(ctx context.Context, conn *grpc.ClientConn) (*podresources.ListPodResourcesResponse, error) {
			return podresources.NewPodResourcesListerClient(conn).List(ctx, &podresources.ListPodResourcesRequest{})
		})
	if err != nil {
		return nil, fmt.Errorf("asking the kubelet's pod-resources service: %w", err)
	}
	pods := map[types.NamespacedName]Held{}
	for _, p := range answer.PodResources {
		name := types.NamespacedName{Namespace: p.Namespace, Name: p.Name}
		if pods[name] == nil {
			pods[name] = Held{}
		}
		for _, c := range p.Containers {
			for _, device := range c.Devices {
				if isOurs(device.ResourceName) {
					pods[name][c.Name] = append(pods[name][c.Name], device.DeviceIds...)
				}
			}
		}
	}
	return pods, nil
}

// Offered returns the healthy devices of every device plugin, by resource.
func (d Dir) Offered(ctx context.Context) (map[string][]string, error) {
	answer, err := Call(ctx, filepath.Join(string(d), resourcesSocket), callTimeout,
		func(ctx context.Context, conn *grpc.ClientConn) (*podresources.AllocatableResourcesResponse, error) {
			return podresources.NewPodResourcesListerClient(conn).GetAllocatableResources(ctx, &podresources.AllocatableResourcesRequest{})
		})
	if err != nil {
		return nil, fmt.Errorf("asking the kubelet for its devices: %w", err)
	}
	offered := map[string][]string{}
	for _, devices := range answer.Devices {
		offered[devices.ResourceName] = append(offered[devices.ResourceName], devices.DeviceIds...)
	}
	return offered, nil
}

// Checkpoint returns the GPUs of every pod from the device manager's checkpoint, which the kubelet
// replaces after each container. Nothing else has the GPUs of init containers, or has UIDs. It may
// still list pods that have ended. The file is no public API, so callers must cope with an error.
func (d Dir) Checkpoint() (map[types.UID]Held, error) {
	file, err := d.readCheckpoint()
	if err != nil {
		return nil, err
	}
	return file.held(), nil
}

// ErrNoCheckpoint is what a kubelet gives that has never had a device plugin.
var ErrNoCheckpoint = errors.New("the kubelet has no device checkpoint")

// checkpoint is the content of that file.
type checkpoint struct {
	PodDeviceEntries []struct {
		PodUID                      types.UID
		ContainerName, ResourceName string
		DeviceIDs                   map[string][]string
		// AllocResp is the device plugin's answer, as a protocol buffer.
		AllocResp []byte
	}
	RegisteredDevices map[string]json.RawMessage
}

func (d Dir) readCheckpoint() (*checkpoint, error) {
	data, err := os.ReadFile(d.PluginPath("kubelet_internal_checkpoint"))
	if errors.Is(err, fs.ErrNotExist) {
		return nil, ErrNoCheckpoint
	} else if err != nil {
		return nil, err
	}
	var file struct{ Data checkpoint }
	if err := json.Unmarshal(data, &file); err != nil || file.Data.RegisteredDevices == nil {
		return nil, errors.New("the kubelet's device checkpoint has a format that is not known")
	}
	return &file.Data, nil
}

func (c *checkpoint) held() map[types.UID]Held {
	pods := map[types.UID]Held{}
	for _, e := range c.PodDeviceEntries {
		if !isOurs(e.ResourceName) {
			continue
		}
		if pods[e.PodUID] == nil {
			pods[e.PodUID] = Held{}
		}
		pods[e.PodUID][e.ContainerName] = append(pods[e.PodUID][e.ContainerName], Held(e.DeviceIDs).All()...)
	}
	return pods
}

// UID returns the UID by which the kubelet knows a pod of the API server. That of a static pod
// differs from its mirror's.
func UID(pod *corev1.Pod) types.UID {
	if uid := pod.Annotations[corev1.MirrorPodAnnotationKey]; uid != "" {
		return types.UID(uid)
	}
	return pod.UID
}
