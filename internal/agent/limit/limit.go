// Package limit makes an allocation beyond a share's memory fail: through the driver, or through
// HAMi-core's library. Package usage has the watchdog, which evicts a pod that is over its share
// anyway. This package does not know who gets which GPU.
package limit

import (
	"context"
	"fmt"
	"log/slog"
	"sync/atomic"

	"github.com/NVIDIA/go-nvml/pkg/nvml"
	"k8s.io/apimachinery/pkg/types"

	"gangline.dev/gangline/internal/agent/cgroup"
	"gangline.dev/gangline/pkg/apis/v1alpha1"
)

// Limiter applies the best means that a node has. Its methods may be called from any goroutine.
type Limiter struct {
	// HostRoot is where this process sees the host's files. StateDir has the same path on the host.
	HostRoot, StateDir string
	// Library is the host's path of libvgpu.so, or empty.
	Library string
	// WithNVML runs a function on the goroutine that may call NVML.
	WithNVML func(context.Context, func(nvml.Interface) error) error
	Log      *slog.Logger

	byDriver, toldOfLibrary atomic.Bool
}

// ProbeDriver finds out whether the driver can limit a cgroup on each of these GPUs. It calls NVML,
// and changes nothing.
func (l *Limiter) ProbeDriver(lib nvml.Interface, uuids []string) {
	if err := l.probe(lib, uuids); err != nil {
		l.Log.Info("The driver will not limit shares", "cause", err)
		return
	}
	l.byDriver.Store(len(uuids) > 0)
}

func (l *Limiter) probe(lib nvml.Interface, uuids []string) error {
	// Calling a function that the driver lacks would end the process.
	for _, symbol := range []string{"nvmlDeviceSetMemoryLimits_v1", "nvmlDeviceGetMemoryLimits_v1"} {
		if lib.Extensions().LookupSymbol(symbol) != nil {
			return fmt.Errorf("it has no %s", symbol)
		}
	}
	if !cgroup.IsV2(l.HostRoot) {
		return fmt.Errorf("%s is not cgroup v2", cgroup.Root(l.HostRoot))
	}
	for _, uuid := range uuids {
		device, ret := lib.DeviceGetHandleByUUID(uuid)
		if ret == nvml.SUCCESS {
			_, ret = device.GetMemoryLimits_v1(cgroup.Root(l.HostRoot))
			if ret == nvml.ERROR_NOT_FOUND {
				continue
			}
		}
		if ret != nvml.SUCCESS {
			return fmt.Errorf("reading the limits of %s: %w", uuid, ret)
		}
	}
	return nil
}

// ByDriver reports whether each share needs SetDriverLimit before it starts.
func (l *Limiter) ByDriver() bool { return l.byDriver.Load() }

// Sharing returns what the node tells the cluster about its shares.
func (l *Limiter) Sharing(maxShares int) *v1alpha1.GPUSharing {
	sharing := &v1alpha1.GPUSharing{MaxShares: int32(maxShares), Enforcement: v1alpha1.EnforcementWatchdog, CapsCompute: l.hasLibrary()}
	missing := l.Library != "" && !sharing.CapsCompute
	told := l.toldOfLibrary.Swap(missing)
	if missing && !told {
		l.Log.Warn("Going on without HAMi-core, since --hami-library names no file on the host", "path", l.Library)
	}
	if l.ByDriver() {
		sharing.Enforcement = v1alpha1.EnforcementDriver
	} else if sharing.CapsCompute {
		sharing.Enforcement = v1alpha1.EnforcementHAMiCore
	}
	return sharing
}

// SetDriverLimit limits a pod's cgroup on one GPU, and reads the limit back.
func (l *Limiter) SetDriverLimit(ctx context.Context, pod types.UID, uuid string, gib int) error {
	group, err := cgroup.OfPod(l.HostRoot, pod)
	if err == nil {
		err = l.WithNVML(ctx, func(lib nvml.Interface) error { return setLimit(lib, uuid, group, uint64(gib)<<30) })
	}
	if err != nil {
		return fmt.Errorf("the driver's limit of %d GiB could not be set (agent.sharing.driverLimits: false does without it): %w", gib, err)
	}
	return nil
}

func setLimit(lib nvml.Interface, uuid, group string, bytes uint64) error {
	device, ret := lib.DeviceGetHandleByUUID(uuid)
	if ret != nvml.SUCCESS {
		return fmt.Errorf("finding the GPU: %w", ret)
	}
	// The soft limit is memory that the driver guarantees. Shares that are never oversold need none.
	if ret := device.SetMemoryLimits_v1(group, 0, bytes); ret != nvml.SUCCESS {
		return fmt.Errorf("limiting %s: %w", group, ret)
	}
	got, ret := device.GetMemoryLimits_v1(group)
	if ret != nvml.SUCCESS {
		return fmt.Errorf("reading back the limit of %s: %w", group, ret)
	}
	if got.HardLimit != bytes || got.SoftLimit != 0 {
		return fmt.Errorf("%s reads back a hard limit of %d bytes and a soft one of %d", group, got.HardLimit, got.SoftLimit)
	}
	return nil
}
