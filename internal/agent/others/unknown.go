package others

import (
	"bytes"
	"context"
	"errors"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	"google.golang.org/grpc"
	api "k8s.io/kubelet/pkg/apis/deviceplugin/v1beta1"

	"gangline.dev/gangline/internal/agent/kubelet"
)

const (
	askTimeout = time.Second
	// registerTime is longer than a plugin takes from opening its socket to showing its devices.
	registerTime = 2 * time.Second
)

// ask notes in listsGPUs whether the plugin behind a socket of unknown name lists GPUs. Some plugins take
// a second stream badly, so only one that has loaded NVIDIA's library is asked, and only once.
func (f *Finder) ask(ctx context.Context, socket Socket, pid int) {
	if _, asked := f.listsGPUs[socket]; asked {
		return
	}
	// NVIDIA's plugin names each socket after its resource, so this one is not for nvidia.com/gpu.
	if strings.HasPrefix(socket.Name, "nvidia-mig-") || strings.HasPrefix(socket.Name, "nvidia-gpu.") {
		return
	}
	// It may be about to register another resource.
	if time.Since(time.Unix(0, socket.created)) < registerTime {
		return
	}
	mapped, _ := os.ReadFile(filepath.Join(f.HostRoot, "proc", strconv.Itoa(pid), "maps"))
	if !bytes.Contains(mapped, []byte("libnvidia-ml.so")) {
		return
	}
	devices, _ := kubelet.Call(ctx, f.Kubelet.PluginPath(socket.Name), askTimeout, list)
	if f.listsGPUs == nil {
		f.listsGPUs = map[Socket]bool{}
	}
	f.listsGPUs[socket] = slices.ContainsFunc(devices, func(d *api.Device) bool { return gpuID.MatchString(d.ID) })
}

// list returns the first list of devices that a plugin sends.
func list(ctx context.Context, conn *grpc.ClientConn) ([]*api.Device, error) {
	stream, err := api.NewDevicePluginClient(conn).ListAndWatch(ctx, &api.Empty{})
	if err != nil {
		return nil, err
	}
	first, err := stream.Recv()
	return first.GetDevices(), err
}

// listener returns the ID of the process that listens on a socket.
func listener(socket string) (int, error) {
	conn, err := net.DialTimeout("unix", socket, askTimeout)
	if err != nil {
		return 0, err
	}
	defer func() { _ = conn.Close() }()
	raw, err := conn.(*net.UnixConn).SyscallConn()
	if err != nil {
		return 0, err
	}
	var peer *syscall.Ucred
	controlErr := raw.Control(func(fd uintptr) {
		peer, err = syscall.GetsockoptUcred(int(fd), syscall.SOL_SOCKET, syscall.SO_PEERCRED)
	})
	if err := errors.Join(controlErr, err); err != nil {
		return 0, err
	}
	return int(peer.Pid), nil
}
