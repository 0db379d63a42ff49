package simgpu

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/NVIDIA/go-nvml/pkg/nvml"
)

const (
	firstPID   = 1000
	cgroupRoot = "sys/fs/cgroup"
	killedDir  = "killed"
)

// limitSymbols are the functions that only Options.MemoryLimits shows.
var limitSymbols = []string{"nvmlDeviceSetMemoryLimits_v1", "nvmlDeviceGetMemoryLimits_v1"}

// Process is the one process of a container, which does the same on each of its GPUs.
type Process struct {
	PodUID, ContainerID string
	GPUs                []int
	// It starts with MemoryMiB, and takes GrowthMiB more each second until the driver refuses.
	MemoryMiB, GrowthMiB int64
	// Utilization is in percent.
	Utilization int
	// Program is the name of its executable, or empty for any.
	Program string
	// NoDriver is set if the runtime put none of the driver's files into the container.
	NoDriver bool
	// Ends is zero while nothing will end it.
	Started, Ends time.Time
}

// Limit is the driver's limit on a cgroup's memory of one GPU, in bytes.
type Limit struct {
	GPU int
	// Cgroup is a path from the root of the hierarchy.
	Cgroup     string
	Soft, Hard uint64
}

func (s *state) podCgroup(uid string) string {
	if s.Options.SystemdCgroups {
		return "/kubepods.slice/kubepods-besteffort.slice/kubepods-besteffort-pod" + strings.ReplaceAll(uid, "-", "_") + ".slice"
	}
	return "/kubepods/besteffort/pod" + uid
}

// AddPod makes a pod's cgroup, on a machine whose driver can limit one.
func AddPod(dir, uid string) error {
	root := filepath.Join(HostRoot(dir), cgroupRoot)
	if _, err := os.Stat(root); os.IsNotExist(err) {
		return nil
	}
	s, err := load(dir)
	if err != nil {
		return err
	}
	return os.MkdirAll(filepath.Join(root, s.podCgroup(uid)), 0o755)
}

// SetProcess adds the process of a container, or replaces it.
func SetProcess(dir string, p Process) error {
	return update(dir, func(s *state) error {
		i := slices.IndexFunc(s.Processes, func(old Process) bool { return old.ContainerID == p.ContainerID })
		if i < 0 {
			i, s.Processes = len(s.Processes), append(s.Processes, p)
		}
		s.Processes[i] = p
		group := p.ContainerID
		if s.Options.SystemdCgroups {
			group = "cri-containerd-" + group + ".scope"
		}
		proc := filepath.Join(HostRoot(dir), "proc", strconv.Itoa(firstPID+i))
		mounts := "2 1 0:2 / /proc rw - proc proc rw\n"
		if !p.NoDriver {
			mounts += fmt.Sprintf("3 1 8:1 %[1]s %[1]s ro - ext4 /dev/sda1 rw\n", "/usr/lib64/libcuda.so."+driverVersion)
		}
		if err := replaceFile(filepath.Join(proc, "mountinfo"), []byte(mounts)); err != nil {
			return err
		}
		for link, target := range map[string]string{"exe": "/usr/bin/" + cmp.Or(p.Program, "python3"), "fd/3": "/dev/nvidiactl"} {
			if err := os.MkdirAll(filepath.Dir(filepath.Join(proc, link)), 0o755); err != nil {
				return err
			}
			if err := os.Symlink(target, filepath.Join(proc, link)); err != nil && !os.IsExist(err) {
				return err
			}
		}
		return replaceFile(filepath.Join(proc, "cgroup"), fmt.Appendf(nil, "0::%s/%s\n", s.podCgroup(p.PodUID), group))
	})
}

// kill ends a process, and leaves word of that for the container runtime.
func kill(dir, pid string) error {
	return update(dir, func(s *state) error {
		for i, p := range s.Processes {
			if strconv.Itoa(firstPID+i) == pid {
				s.Processes[i].GPUs = nil
				return errors.Join(os.RemoveAll(filepath.Join(HostRoot(dir), "proc", pid)), replaceFile(filepath.Join(dir, killedDir, p.ContainerID), nil))
			}
		}
		return nil
	})
}

// Killed reports whether the agent has killed the process of a container.
func Killed(dir, containerID string) bool {
	_, err := os.Stat(filepath.Join(dir, killedDir, containerID))
	return err == nil
}

// Running returns the processes that are on the GPUs of the machine in dir, once for each GPU.
func Running(dir string) (all []Process, err error) {
	s, err := load(dir)
	if err != nil {
		return nil, err
	}
	for gpu := range s.GPUs {
		s.running(gpu, func(_ uint32, p Process) { all = append(all, p) })
	}
	return all, nil
}

// Limits returns the limits that were set on the machine in dir.
func Limits(dir string) ([]Limit, error) {
	s, err := load(dir)
	if err != nil {
		return nil, err
	}
	return s.Limits, nil
}

// running calls visit for each process that runs on a GPU now.
func (s *state) running(gpu int, visit func(pid uint32, p Process)) {
	for i, p := range s.Processes {
		if slices.Contains(p.GPUs, gpu) && (p.Ends.IsZero() || time.Now().Before(p.Ends)) {
			visit(uint32(firstPID+i), p)
		}
	}
}

func (s *state) limitOf(gpu int, cgroup string) int {
	return slices.IndexFunc(s.Limits, func(l Limit) bool { return l.GPU == gpu && l.Cgroup == cgroup })
}

func (d device) GetComputeRunningProcesses() ([]nvml.ProcessInfo, nvml.Return) {
	return try(d, func(s *state, g *gpu) (list []nvml.ProcessInfo, _ nvml.Return) {
		s.running(d.index, func(pid uint32, p Process) {
			bytes := uint64(min(p.MemoryMiB+p.GrowthMiB*int64(time.Since(p.Started).Seconds()), g.MemoryMiB)) << 20
			if i := s.limitOf(d.index, s.podCgroup(p.PodUID)); i >= 0 {
				bytes = min(bytes, s.Limits[i].Hard)
			}
			list = append(list, nvml.ProcessInfo{Pid: pid, UsedGpuMemory: bytes})
		})
		return list, nvml.SUCCESS
	})
}

// GetGraphicsRunningProcesses lists them all again, as the driver does those that both compute and draw.
func (d device) GetGraphicsRunningProcesses() ([]nvml.ProcessInfo, nvml.Return) {
	return d.GetComputeRunningProcesses()
}

// GetMPSComputeRunningProcesses lists nothing, since no simulated process is the client of an MPS server.
func (d device) GetMPSComputeRunningProcesses() ([]nvml.ProcessInfo, nvml.Return) {
	d.lib.bind("nvmlDeviceGetMPSComputeRunningProcesses")
	return answer(d, func(*gpu) []nvml.ProcessInfo { return nil })
}

func (d device) GetUtilizationRates() (nvml.Utilization, nvml.Return) {
	return try(d, func(s *state, _ *gpu) (rates nvml.Utilization, _ nvml.Return) {
		s.running(d.index, func(_ uint32, p Process) { rates.Gpu = min(100, rates.Gpu+uint32(p.Utilization)) })
		return rates, nvml.SUCCESS
	})
}

func (d device) GetProcessUtilization(uint64) ([]nvml.ProcessUtilizationSample, nvml.Return) {
	return try(d, func(s *state, _ *gpu) (samples []nvml.ProcessUtilizationSample, _ nvml.Return) {
		s.running(d.index, func(pid uint32, p Process) {
			if p.Utilization > 0 {
				samples = append(samples, nvml.ProcessUtilizationSample{Pid: pid, TimeStamp: uint64(time.Now().UnixMicro()), SmUtil: uint32(p.Utilization)})
			}
		})
		if samples == nil {
			return nil, nvml.ERROR_NOT_FOUND
		}
		return samples, nvml.SUCCESS
	})
}

// open returns a cgroup's path from the root of the hierarchy, if it exists.
func (d device) open(path string) (string, bool) {
	root, err := filepath.Abs(filepath.Join(HostRoot(d.lib.dir), cgroupRoot))
	_, statErr := os.Stat(path)
	cgroup, inside := strings.CutPrefix(path, root)
	return cgroup, inside && err == nil && statErr == nil
}

func (d device) SetMemoryLimits_v1(path string, soft, hard uint64) nvml.Return { //nolint:revive,staticcheck // NVML's name
	d.lib.bind(limitSymbols[0])
	cgroup, ok := d.open(path)
	switch {
	case !ok:
		return nvml.ERROR_OPERATING_SYSTEM
	case soft > hard || hard > uint64(d.lib.current().GPUs[d.index].MemoryMiB)<<20:
		return nvml.ERROR_INVALID_ARGUMENT
	}
	err := update(d.lib.dir, func(s *state) error {
		if i := s.limitOf(d.index, cgroup); i >= 0 {
			s.Limits = slices.Delete(s.Limits, i, i+1)
		}
		s.Limits = append(s.Limits, Limit{d.index, cgroup, soft, hard})
		return nil
	})
	if err != nil {
		return nvml.ERROR_UNKNOWN
	}
	_, ret := d.lib.reload()
	return ret
}

func (d device) GetMemoryLimits_v1(path string) (nvml.MemoryLimits_v1, nvml.Return) { //nolint:revive,staticcheck // NVML's name
	d.lib.bind(limitSymbols[1])
	return try(d, func(s *state, _ *gpu) (nvml.MemoryLimits_v1, nvml.Return) {
		cgroup, ok := d.open(path)
		if !ok {
			return nvml.MemoryLimits_v1{}, nvml.ERROR_OPERATING_SYSTEM
		}
		i := s.limitOf(d.index, cgroup)
		if i < 0 {
			return nvml.MemoryLimits_v1{}, nvml.ERROR_NOT_FOUND
		}
		return nvml.MemoryLimits_v1{NameSpace: path, SoftLimit: s.Limits[i].Soft, HardLimit: s.Limits[i].Hard}, nvml.SUCCESS
	})
}
