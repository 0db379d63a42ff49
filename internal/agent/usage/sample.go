// Package usage measures what each container does with its GPUs, reports that, and evicts a pod that
// stays over its share. It does not choose GPUs.
package usage

import (
	"math"
	"slices"
	"time"

	"github.com/NVIDIA/go-nvml/pkg/nvml"
	"k8s.io/apimachinery/pkg/types"

	"gangline.dev/gangline/internal/agent/cgroup"
	"gangline.dev/gangline/internal/agent/inventory"
	"gangline.dev/gangline/internal/agent/overdue"
	"gangline.dev/gangline/internal/agent/ungiven"
	"gangline.dev/gangline/pkg/apis/v1alpha1"
)

// volta is the major compute capability of that generation of GPUs.
const volta = 7

// Sample is what ran on a machine's GPUs at one time.
type Sample struct {
	at      time.Time
	machine *inventory.Snapshot
	// gpus is by index.
	gpus []gpuSample
}

type gpuSample struct {
	processes []process
	// busy is the utilisation of the whole GPU in percent, or nil.
	busy *int32
	// perProcess is set if the driver told each process's utilisation.
	perProcess bool
	// computing counts the processes that ran kernels since the last sample, in a pod or not.
	computing int
	// mpsClients is set if the driver lists the clients of an MPS server.
	mpsClients bool
}

// process is one that runs in a pod.
type process struct {
	pid uint32
	pod types.UID
	// group is the name of its container's cgroup.
	group string
	mib   int64
	busy  int32
}

// Measure reads the processes on every GPU that answers, with their utilisation since the given time.
func Measure(lib nvml.Interface, hostRoot string, s *inventory.Snapshot, since time.Time) *Sample {
	sample := &Sample{at: time.Now(), machine: s, gpus: make([]gpuSample, len(s.Machine.GPUs))}
	hasPerProcess := lib.Extensions().LookupSymbol("nvmlDeviceGetProcessUtilization") == nil
	hasMPS := lib.Extensions().LookupSymbol("nvmlDeviceGetMPSComputeRunningProcesses") == nil
	for i, g := range s.Machine.GPUs {
		device, ret := lib.DeviceGetHandleByUUID(g.UUID)
		if ret != nvml.SUCCESS {
			continue
		}
		gpu := &sample.gpus[i]
		if rates, ret := device.GetUtilizationRates(); ret == nvml.SUCCESS {
			gpu.busy = new(int32(rates.Gpu))
		}
		var clients []nvml.ProcessInfo
		if hasMPS {
			clients, ret = device.GetMPSComputeRunningProcesses()
			// Before Volta, the clients have no contexts of their own.
			major, _, _ := device.GetCudaComputeCapability()
			gpu.mpsClients = ret == nvml.SUCCESS && major >= volta
		}
		memory, listed := memoryByProcess(device, clients)
		var busy map[uint32]int32
		gpu.perProcess = listed && len(memory) == 0
		if hasPerProcess && len(memory) > 0 {
			busy, gpu.perProcess = busyByProcess(device, since)
		}
		for _, percent := range busy {
			gpu.computing += int(min(percent, 1))
		}
		for pid, bytes := range memory {
			if pod, group := cgroup.OfProcess(hostRoot, pid); pod != "" {
				gpu.processes = append(gpu.processes, process{pid, pod, group, int64(bytes >> 20), busy[pid]})
			}
		}
	}
	return sample
}

// processes returns what ran on all GPUs.
func (s *Sample) processes() (all []ungiven.Process) {
	for i, gpu := range s.gpus {
		for _, p := range gpu.processes {
			all = append(all, ungiven.Process{PID: p.pid, Pod: p.pod, GPU: i, MiB: p.mib, Computes: p.busy > 0, MPSClientsListed: gpu.mpsClients})
		}
	}
	return all
}

// judged returns what ran on all GPUs, and marks the processes that a report of ungiven GPUs covers.
func (s *Sample) judged(report []v1alpha1.UngivenGPUUsage) (all []overdue.Process) {
	for _, p := range s.processes() {
		reported := slices.ContainsFunc(report, func(u v1alpha1.UngivenGPUUsage) bool { return u.PodUID == p.Pod && int(u.GPU) == p.GPU })
		all = append(all, overdue.Process{PID: p.PID, Pod: p.Pod, Ungiven: reported})
	}
	return all
}

// memoryByProcess counts a process once that is on several of the driver's lists. Listed is false
// if the list of those that compute cannot be read.
func memoryByProcess(device nvml.Device, mpsClients []nvml.ProcessInfo) (memory map[uint32]uint64, listed bool) {
	// A list that cannot be read counts as empty, so that no pod is evicted over it.
	compute, ret := device.GetComputeRunningProcesses()
	graphics, _ := device.GetGraphicsRunningProcesses()
	memory = map[uint32]uint64{}
	for _, p := range slices.Concat(compute, graphics, mpsClients) {
		// All bits set is NVML's "not available".
		if p.UsedGpuMemory == math.MaxUint64 {
			p.UsedGpuMemory = 0
		}
		memory[p.Pid] = max(memory[p.Pid], p.UsedGpuMemory)
	}
	return memory, ret == nvml.SUCCESS
}

// busyByProcess averages each process's samples. The driver keeps none for a process that was idle.
func busyByProcess(device nvml.Device, since time.Time) (map[uint32]int32, bool) {
	samples, ret := device.GetProcessUtilization(uint64(since.UnixMicro()))
	if ret != nvml.SUCCESS {
		return nil, ret == nvml.ERROR_NOT_FOUND
	}
	sums, counts := map[uint32]int32{}, map[uint32]int32{}
	for _, s := range samples {
		sums[s.Pid] += int32(min(s.SmUtil, 100))
		counts[s.Pid]++
	}
	for pid, n := range counts {
		sums[pid] = (sums[pid] + n - 1) / n
	}
	return sums, true
}
