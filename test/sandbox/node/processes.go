package node

import (
	"errors"
	"slices"
	"strings"

	runtimeapi "k8s.io/cri-api/pkg/apis/runtime/v1"

	"gangline.dev/gangline/test/sandbox/simgpu"
)

// GPUsDir holds a node's simulated hardware.
const GPUsDir = "gpus"

// showProcesses tells the simulated driver of the containers that use their GPUs, or have lost them.
func showProcesses(pod *podSandbox) (err error) {
	for id, c := range pod.Containers {
		b := c.Behavior
		gpus := slices.Concat(c.GPUs, b.OtherGPUs)
		idle := len(gpus) == 0 || b.GPUMemoryMiB == 0 && b.GPUGrowthMiB == 0 && b.GPUUtilization == 0
		if c.Started.IsZero() || idle && !c.LostDevices {
			continue
		}
		err = errors.Join(err, simgpu.SetProcess(GPUsDir, simgpu.Process{
			PodUID: pod.Metadata.Uid, ContainerID: id, GPUs: gpus, Started: c.Started, Ends: c.Ends, NoDriver: c.LostDevices,
			MemoryMiB: b.GPUMemoryMiB, GrowthMiB: b.GPUGrowthMiB, Utilization: b.GPUUtilization, Program: b.Program,
		}))
	}
	return err
}

// surroundings returns a container's variables for CUDA and HAMi-core, and its mounts and device files.
func surroundings(config *runtimeapi.ContainerConfig) (env, mounts map[string]string) {
	env, mounts = map[string]string{}, map[string]string{}
	for _, e := range config.Envs {
		if strings.HasPrefix(e.Key, "CUDA_") || strings.HasPrefix(e.Key, "GPU_") {
			env[e.Key] = string(e.Value)
		}
	}
	for _, m := range config.Mounts {
		mounts[m.ContainerPath] = m.HostPath
	}
	for _, d := range config.Devices {
		mounts[d.ContainerPath] = d.HostPath
	}
	return env, mounts
}
