package simgpu

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"os"
	"slices"
	"sync"
	"time"

	"github.com/NVIDIA/go-nvml/pkg/nvml"

	"gangline.dev/gangline/pkg/topology"
)

const cliqueNumber = 1

// newerSymbols are the functions that Options.OldDriver hides.
var newerSymbols = []string{
	"nvmlDeviceGetNvLinkRemoteDeviceType", "nvmlDeviceGetGpuFabricInfo", "nvmlDeviceGetGpuFabricInfo_v4", "nvmlDeviceGetMigMode", "nvmlDeviceGetMemoryInfo_v2",
	"nvmlDeviceGetMPSComputeRunningProcesses",
}

// library is NVML. A function that it does not simulate panics.
type library struct {
	nvml.Interface
	dir string

	mu    sync.Mutex // guards the fields below; a state is never changed once it is loaded
	inits int
	data  []byte
	state *state
}

// NVML returns the library of the machine in dir. It notices faults when it is initialised, asked
// for the number of GPUs, or waited on for events.
func NVML(dir string) nvml.Interface { return &library{dir: dir, state: &state{}} }

func (l *library) reload() (*state, nvml.Return) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.inits == 0 {
		return nil, nvml.ERROR_UNINITIALIZED
	}
	data, err := os.ReadFile(statePath(l.dir))
	if err != nil {
		return nil, nvml.ERROR_UNKNOWN
	}
	if !bytes.Equal(data, l.data) {
		s, err := decode(data)
		if err != nil {
			return nil, nvml.ERROR_UNKNOWN
		}
		l.data, l.state = data, s
	}
	if l.state.Options.NoDriver {
		return nil, nvml.ERROR_DRIVER_NOT_LOADED
	}
	return l.state, nvml.SUCCESS
}

func (l *library) current() *state {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.state
}

func (l *library) count(inits int) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.inits = max(0, l.inits+inits)
}

func (l *library) Init() nvml.Return {
	l.count(1)
	_, ret := l.reload()
	if ret != nvml.SUCCESS {
		l.count(-1)
	}
	return ret
}

func (l *library) Shutdown() nvml.Return {
	l.count(-1)
	return nvml.SUCCESS
}

func (l *library) Extensions() nvml.ExtendedInterface { return l }

func (l *library) LookupSymbol(name string) error {
	if o := l.current().Options; o.OldDriver && slices.Contains(newerSymbols, name) || !o.MemoryLimits && slices.Contains(limitSymbols, name) {
		return fmt.Errorf("undefined symbol: %s", name)
	}
	return nil
}

// bind does what the dynamic loader does at a function's first call.
func (l *library) bind(name string) {
	if err := l.LookupSymbol(name); err != nil {
		panic(err)
	}
}

func (l *library) SystemGetDriverVersion() (string, nvml.Return) { return driverVersion, nvml.SUCCESS }

func (l *library) DeviceGetCount() (int, nvml.Return) {
	s, ret := l.reload()
	if ret != nvml.SUCCESS {
		return 0, ret
	}
	return len(s.GPUs), ret
}

func (l *library) DeviceGetHandleByIndex(i int) (nvml.Device, nvml.Return) {
	if i < 0 || i >= len(l.current().GPUs) {
		return nil, nvml.ERROR_INVALID_ARGUMENT
	}
	d := device{lib: l, index: i}
	return answer(d, func(*gpu) nvml.Device { return d })
}

func (l *library) DeviceGetHandleByUUID(uuid string) (nvml.Device, nvml.Return) {
	// NVML's header gives this answer if any GPU is lost, not only the one that is asked for.
	if slices.ContainsFunc(l.current().GPUs, func(g gpu) bool { return g.Lost }) {
		return nil, nvml.ERROR_GPU_IS_LOST
	}
	i := slices.IndexFunc(l.current().GPUs, func(g gpu) bool { return g.UUID == uuid })
	if i < 0 {
		return nil, nvml.ERROR_NOT_FOUND
	}
	return l.DeviceGetHandleByIndex(i)
}

type device struct {
	nvml.Device
	lib   *library
	index int
}

// try runs a call on a GPU, unless the GPU is lost.
func try[T any](d device, call func(*state, *gpu) (T, nvml.Return)) (T, nvml.Return) {
	s := d.lib.current()
	if s.GPUs[d.index].Lost {
		return *new(T), nvml.ERROR_GPU_IS_LOST
	}
	return call(s, &s.GPUs[d.index])
}

// answer is try for a call that has no failure of its own.
func answer[T any](d device, call func(*gpu) T) (T, nvml.Return) {
	return try(d, func(_ *state, g *gpu) (T, nvml.Return) { return call(g), nvml.SUCCESS })
}

func (d device) GetUUID() (string, nvml.Return) {
	return answer(d, func(g *gpu) string { return g.UUID })
}

func (d device) GetName() (string, nvml.Return) {
	return answer(d, func(g *gpu) string { return g.Model })
}

func (d device) GetIndex() (int, nvml.Return) { return answer(d, func(*gpu) int { return d.index }) }

// GetMinorNumber differs from the index, as it does on many real machines.
func (d device) GetMinorNumber() (int, nvml.Return) {
	return answer(d, func(*gpu) int { return len(d.lib.current().GPUs) - 1 - d.index })
}

func (d device) IsMigDeviceHandle() (bool, nvml.Return) {
	return answer(d, func(*gpu) bool { return false })
}

func (d device) GetMemoryInfo() (nvml.Memory, nvml.Return) {
	return answer(d, func(g *gpu) nvml.Memory { return nvml.Memory{Total: uint64(g.MemoryMiB) << 20} })
}

func (d device) GetMemoryInfo_v2() (nvml.Memory_v2, nvml.Return) {
	d.lib.bind("nvmlDeviceGetMemoryInfo_v2")
	reserved := uint64(d.lib.current().Options.ReservedMiB) << 20
	return answer(d, func(g *gpu) nvml.Memory_v2 {
		return nvml.Memory_v2{Total: uint64(g.MemoryMiB) << 20, Reserved: reserved}
	})
}

func (d device) GetPciInfo() (nvml.PciInfo, nvml.Return) {
	return answer(d, func(g *gpu) nvml.PciInfo { return pciInfo(g.Bus) })
}

// pciInfo spells the address as NVML does, which is not as sysfs does.
func pciInfo(bus int) nvml.PciInfo {
	info := nvml.PciInfo{Bus: uint32(bus)}
	for i, c := range fmt.Sprintf("00000000:%02X:00.0", bus) {
		info.BusId[i] = int8(c)
	}
	return info
}

func (d device) GetMigMode() (current, pending int, ret nvml.Return) {
	d.lib.bind("nvmlDeviceGetMigMode")
	current, ret = answer(d, func(g *gpu) int {
		if g.MIG {
			return nvml.DEVICE_MIG_ENABLE
		}
		return nvml.DEVICE_MIG_DISABLE
	})
	return current, current, ret
}

var levels = map[topology.Path]nvml.GpuTopologyLevel{
	topology.PathSelf: nvml.TOPOLOGY_INTERNAL, topology.PathPIX: nvml.TOPOLOGY_SINGLE, topology.PathPXB: nvml.TOPOLOGY_MULTIPLE,
	topology.PathPHB: nvml.TOPOLOGY_HOSTBRIDGE, topology.PathNode: nvml.TOPOLOGY_NODE, topology.PathSys: nvml.TOPOLOGY_SYSTEM,
}

func (d device) GetTopologyCommonAncestor(other nvml.Device) (nvml.GpuTopologyLevel, nvml.Return) {
	peer, ret := other.GetIndex()
	if ret != nvml.SUCCESS {
		return 0, ret
	}
	return answer(d, func(g *gpu) nvml.GpuTopologyLevel { return levels[g.Paths[peer]] })
}

// onLink is try for a call on one NVLink. A link is inactive when it is down, or when a GPU at
// either end is lost or in MIG mode.
func onLink[T any](d device, n int, call func(s *state, l link) (T, nvml.Return)) (T, nvml.Return) {
	return try(d, func(s *state, g *gpu) (T, nvml.Return) {
		if len(g.Links) == 0 {
			return *new(T), nvml.ERROR_NOT_SUPPORTED
		}
		if n < 0 || n >= len(g.Links) {
			return *new(T), nvml.ERROR_INVALID_ARGUMENT
		}
		l := g.Links[n]
		l.Down = l.Down || g.MIG || l.Peer >= 0 && (s.GPUs[l.Peer].Lost || s.GPUs[l.Peer].MIG)
		return call(s, l)
	})
}

func (d device) GetNvLinkState(n int) (nvml.EnableState, nvml.Return) {
	return onLink(d, n, func(_ *state, l link) (nvml.EnableState, nvml.Return) {
		if l.Down {
			return nvml.FEATURE_DISABLED, nvml.SUCCESS
		}
		return nvml.FEATURE_ENABLED, nvml.SUCCESS
	})
}

// GetCudaComputeCapability tells of a generation that has the machine's links.
func (d device) GetCudaComputeCapability() (major, minor int, ret nvml.Return) {
	capability, ret := try(d, func(s *state, g *gpu) (int, nvml.Return) {
		switch {
		case s.LinkGBps >= 50:
			return 100, nvml.SUCCESS
		case s.LinkGBps == 14:
			return 86, nvml.SUCCESS
		case s.LinkGBps == 20:
			return 60, nvml.SUCCESS
		case len(g.Links) >= 18:
			return 90, nvml.SUCCESS
		}
		return 70, nvml.SUCCESS
	})
	return capability / 10, capability % 10, ret
}

func (d device) GetNvLinkRemoteDeviceType(n int) (nvml.IntNvLinkDeviceType, nvml.Return) {
	d.lib.bind("nvmlDeviceGetNvLinkRemoteDeviceType")
	return onLink(d, n, func(_ *state, l link) (nvml.IntNvLinkDeviceType, nvml.Return) {
		switch {
		case l.Down:
			return nvml.NVLINK_DEVICE_TYPE_UNKNOWN, nvml.SUCCESS
		case l.Peer == toSwitch:
			return nvml.NVLINK_DEVICE_TYPE_SWITCH, nvml.SUCCESS
		}
		return nvml.NVLINK_DEVICE_TYPE_GPU, nvml.SUCCESS
	})
}

// GetNvLinkRemotePciInfo gives a switch an address only under an old driver: newer switches need
// not be PCI devices of the machine at all.
func (d device) GetNvLinkRemotePciInfo(n int) (nvml.PciInfo, nvml.Return) {
	return onLink(d, n, func(s *state, l link) (nvml.PciInfo, nvml.Return) {
		switch {
		case l.Down, l.Peer == toSwitch && !s.Options.OldDriver:
			return nvml.PciInfo{}, nvml.ERROR_NOT_SUPPORTED
		case l.Peer == toSwitch:
			return pciInfo(switchBus), nvml.SUCCESS
		}
		return pciInfo(s.GPUs[l.Peer].Bus), nvml.SUCCESS
	})
}

func (d device) GetGpuFabricInfo() (nvml.GpuFabricInfo, nvml.Return) {
	d.lib.bind("nvmlDeviceGetGpuFabricInfo")
	return try(d, func(s *state, _ *gpu) (nvml.GpuFabricInfo, nvml.Return) {
		if !s.Fabric {
			return nvml.GpuFabricInfo{}, nvml.ERROR_NOT_SUPPORTED
		}
		if s.Options.FabricNotReady {
			// Until registration completes, the other fields mean nothing.
			return nvml.GpuFabricInfo{State: nvml.GPU_FABRIC_STATE_IN_PROGRESS, ClusterUuid: hash("not yet")}, nvml.SUCCESS
		}
		info := nvml.GpuFabricInfo{State: nvml.GPU_FABRIC_STATE_COMPLETED}
		if s.Options.Clique != "" {
			info.ClusterUuid, info.CliqueId = hash(s.Options.Clique), cliqueNumber
		}
		return info, nvml.SUCCESS
	})
}

func (d device) GetTotalEccErrors(kind nvml.MemoryErrorType, _ nvml.EccCounterType) (uint64, nvml.Return) {
	return answer(d, func(g *gpu) uint64 {
		if kind != nvml.MEMORY_ERROR_TYPE_UNCORRECTED {
			return 0
		}
		return g.Counters.Uncorrected
	})
}

func (d device) GetTotalEnergyConsumption() (uint64, nvml.Return) {
	if d.lib.current().Options.EnergyNotReady {
		return 0, nvml.ERROR_NOT_READY
	}
	return answer(d, func(g *gpu) uint64 { return g.Counters.Energy })
}

func (d device) GetFieldValues(values []nvml.FieldValue) nvml.Return {
	action, ret := answer(d, func(g *gpu) nvml.DeviceGpuRecoveryAction { return g.Counters.Recovery })
	for i := range values {
		v := &values[i]
		v.NvmlReturn = uint32(nvml.ERROR_NOT_SUPPORTED)
		if v.FieldId == nvml.FI_DEV_GET_GPU_RECOVERY_ACTION && !d.lib.current().Options.OldDriver {
			v.NvmlReturn, v.ValueType = uint32(ret), uint32(nvml.VALUE_TYPE_UNSIGNED_INT)
			binary.NativeEndian.PutUint32(v.Value[:], uint32(action))
		}
	}
	return ret
}

// eventSet delivers the events that GPUs raised after they were registered. One goroutine uses it.
type eventSet struct {
	nvml.EventSet
	lib *library
	// seen has the number of the last event that each registered GPU is past.
	seen map[int]int
}

func (l *library) EventSetCreate() (nvml.EventSet, nvml.Return) {
	return &eventSet{lib: l, seen: map[int]int{}}, nvml.SUCCESS
}

func (d device) RegisterEvents(types uint64, set nvml.EventSet) nvml.Return {
	_, ret := try(d, func(s *state, _ *gpu) (any, nvml.Return) {
		seen := set.(*eventSet).seen
		if _, ok := seen[d.index]; !ok && types&nvml.EventTypeXidCriticalError != 0 {
			seen[d.index] = s.LastEvent
		}
		return nil, nvml.SUCCESS
	})
	return ret
}

func (e *eventSet) Wait(timeoutMs uint32) (nvml.EventData, nvml.Return) {
	deadline := time.Now().Add(time.Duration(timeoutMs) * time.Millisecond)
	for {
		s, ret := e.lib.reload()
		if ret != nvml.SUCCESS {
			return nvml.EventData{}, ret
		}
		for _, ev := range s.Events {
			if seen, ok := e.seen[ev.GPU]; ok && ev.Number > seen {
				e.seen[ev.GPU] = ev.Number
				return nvml.EventData{
					Device: device{lib: e.lib, index: ev.GPU}, EventType: nvml.EventTypeXidCriticalError, EventData: uint64(ev.XID),
				}, nvml.SUCCESS
			}
		}
		if !time.Now().Before(deadline) {
			return nvml.EventData{}, nvml.ERROR_TIMEOUT
		}
		time.Sleep(min(time.Until(deadline), 50*time.Millisecond))
	}
}

func (e *eventSet) Free() nvml.Return { return nvml.SUCCESS }
