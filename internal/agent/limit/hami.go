package limit

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"

	corev1 "k8s.io/api/core/v1"
	api "k8s.io/kubelet/pkg/apis/deviceplugin/v1beta1"

	"gangline.dev/gangline/internal/request"
)

// These are paths in the container.
const (
	libraryPath = "/usr/local/vgpu/libvgpu.so"
	// Unlike LD_PRELOAD, the file is neither replaced by the pod's own variable nor lost in a login shell.
	preloadPath = "/etc/ld.so.preload"
	// In this folder, many releases of the library take a lock that must span the node.
	lockPath = "/tmp/vgpulock"
)

// hasLibrary looks each time, since whatever installs the library may start after the agent.
func (l *Limiter) hasLibrary() bool {
	info, err := os.Stat(filepath.Join(l.HostRoot, l.Library))
	return l.Library != "" && err == nil && info.Mode().IsRegular()
}

// Preload adds HAMi-core to a container, if the node has it and the driver alone cannot do what the
// pod asks.
func (l *Limiter) Preload(answer *api.ContainerAllocateResponse, pod *corev1.Pod, container string, gib int) error {
	// The scheduler has refused a pod with a bad annotation.
	options, _ := request.Parse(pod.Annotations, nil)
	if !l.hasLibrary() || l.ByDriver() && options.ComputePercent == 0 {
		return nil
	}
	preload, locks := filepath.Join(l.StateDir, "ld.so.preload"), filepath.Join(l.StateDir, "vgpulock")
	if err := prepare(preload, locks); err != nil {
		return fmt.Errorf("preparing HAMi-core's files: %w", err)
	}
	answer.Mounts = append(answer.Mounts,
		&api.Mount{HostPath: l.Library, ContainerPath: libraryPath, ReadOnly: true},
		&api.Mount{HostPath: preload, ContainerPath: preloadPath, ReadOnly: true},
		&api.Mount{HostPath: locks, ContainerPath: lockPath})
	answer.Envs["CUDA_DEVICE_MEMORY_LIMIT"] = fmt.Sprintf("%dm", gib<<10)
	// A container's processes add up their memory in this file. Its default is in /tmp, which may be read-only.
	answer.Envs["CUDA_DEVICE_MEMORY_SHARED_CACHE"] = fmt.Sprintf("/dev/shm/vgpu-%s-%s.cache", pod.UID, container)
	if options.ComputePercent > 0 {
		answer.Envs["CUDA_DEVICE_SM_LIMIT"] = strconv.Itoa(options.ComputePercent)
		// By default the cap is switched on and off by a monitor of HAMi's own.
		answer.Envs["GPU_CORE_UTILIZATION_POLICY"] = "force"
	}
	return nil
}

// prepare does not rewrite a preload file whose content is right, since running containers have it mounted.
func prepare(preload, locks string) error {
	const content = libraryPath + "\n"
	// Containers run as any user.
	if err := errors.Join(os.MkdirAll(locks, 0o755), os.Chmod(locks, fs.ModePerm)); err != nil {
		return err
	}
	if have, _ := os.ReadFile(preload); string(have) == content {
		return nil
	}
	return errors.Join(os.WriteFile(preload, []byte(content), 0o644), os.Chmod(preload, 0o644))
}
