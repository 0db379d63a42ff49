// Package discover reads a machine's GPUs from NVML and sysfs, as they are at one moment. It draws
// no conclusions from the past, and knows nothing of Kubernetes.
package discover

import (
	"encoding/binary"
	"fmt"
	"slices"

	"github.com/NVIDIA/go-nvml/pkg/nvml"

	"gangline.dev/gangline/pkg/topology"
)

// Scan is one reading of a machine.
type Scan struct {
	// GPUs are in NVML's order, and so are their rows.
	GPUs     []GPU
	NICs     []string
	LinkGBps int
	// Clique is empty unless the fabric is ready and reaches beyond this machine.
	Clique string
}

// GPU is what one GPU reports.
type GPU struct {
	topology.GPU
	// Err is set when the GPU does not answer. The other fields may then be empty.
	Err error
	MIG bool
	// DeviceFile is its name under /dev, whose number need not be its index.
	DeviceFile string
	// FabricProblem says why the GPU cannot use its NVSwitch fabric, or is empty.
	FabricProblem string
	Signs         Signs
	// Unread marks the signs that the GPU did not tell this time.
	Unread struct{ Uncorrected, NeedsReset, Energy bool }

	handle nvml.Device
	busID  string
	clique string
}

// Signs are the traces that errors and work leave on a GPU until it is reset. Each is zero where
// the driver does not report it.
type Signs struct {
	// Uncorrected counts uncorrectable memory errors.
	Uncorrected uint64 `json:"uncorrected,omitempty"`
	// NeedsReset is set when the driver asks for a reset or a reboot.
	NeedsReset bool `json:"needsReset,omitempty"`
	// Energy is what the GPU has used, in millijoules.
	Energy uint64 `json:"energy,omitempty"`
}

// Scanner reads one machine. Only one goroutine may use it.
type Scanner struct {
	lib   nvml.Interface
	sysfs *Sysfs

	events nvml.EventSet
	// watched has the UUID of each GPU whose events are registered, since a GPU that has just
	// failed can no longer be asked for it.
	watched map[nvml.Device]string
}

// NewScanner returns a scanner over an initialised NVML.
func NewScanner(lib nvml.Interface, sysfs *Sysfs) *Scanner {
	return &Scanner{lib: lib, sysfs: sysfs, watched: map[nvml.Device]string{}}
}

// has reports whether the driver has a function. Calling one that it lacks ends the process.
func (s *Scanner) has(symbol string) bool { return s.lib.Extensions().LookupSymbol(symbol) == nil }

// Scan reads every GPU. It fails only when the driver as a whole does.
func (s *Scanner) Scan() (*Scan, error) {
	n, ret := s.lib.DeviceGetCount()
	if ret != nvml.SUCCESS {
		return nil, fmt.Errorf("counting GPUs: %w", ret)
	}
	if n > topology.MaxGPUs {
		return nil, fmt.Errorf("the machine has %d GPUs, and the limit is %d", n, topology.MaxGPUs)
	}
	scan := &Scan{GPUs: make([]GPU, n)}
	for i := range scan.GPUs {
		scan.GPUs[i].Err = s.read(i, &scan.GPUs[i])
		s.watch(&scan.GPUs[i])
	}
	s.readLinks(scan)
	readPaths(scan.GPUs)
	s.sysfs.readNICs(scan)
	scan.Clique = sharedClique(scan.GPUs)
	return scan, nil
}

func (s *Scanner) read(index int, g *GPU) error {
	g.NUMA = topology.UnknownNUMA
	var ret nvml.Return
	g.handle, ret = s.lib.DeviceGetHandleByIndex(index)
	if ret != nvml.SUCCESS {
		return ret
	}
	uuid, ret := g.handle.GetUUID()
	if ret != nvml.SUCCESS {
		return ret
	}
	g.UUID = uuid
	g.Model, ret = g.handle.GetName()
	if failed(ret) {
		return ret
	}
	memory, ret := g.handle.GetMemoryInfo()
	// A GPU in MIG mode may keep its total from us.
	if failed(ret) && ret != nvml.ERROR_NO_PERMISSION {
		return ret
	}
	g.MemoryMiB = int64(memory.Total >> 20)
	// The total includes what the driver keeps for itself, which shares must not be promised.
	if s.has("nvmlDeviceGetMemoryInfo_v2") {
		if parts, ret := g.handle.GetMemoryInfo_v2(); ret == nvml.SUCCESS && parts.Reserved < parts.Total {
			g.MemoryMiB = int64((parts.Total - parts.Reserved) >> 20)
		}
	}
	pci, ret := g.handle.GetPciInfo()
	if failed(ret) {
		return ret
	}
	g.busID = busID(pci)
	if minor, ret := g.handle.GetMinorNumber(); ret == nvml.SUCCESS {
		g.DeviceFile = fmt.Sprintf("nvidia%d", minor)
	}
	g.NUMA = s.sysfs.numa(g.busID)
	if s.has("nvmlDeviceGetMigMode") {
		mode, _, ret := g.handle.GetMigMode()
		if failed(ret) {
			return ret
		}
		g.MIG = ret == nvml.SUCCESS && mode == nvml.DEVICE_MIG_ENABLE
	}
	s.readFabric(g)
	return s.readSigns(g)
}

func failed(ret nvml.Return) bool { return ret != nvml.SUCCESS && ret != nvml.ERROR_NOT_SUPPORTED }

// busID spells a PCI address as sysfs does.
func busID(pci nvml.PciInfo) string {
	return fmt.Sprintf("%04x:%02x:%02x.0", pci.Domain, pci.Bus, pci.Device)
}

func (s *Scanner) readFabric(g *GPU) {
	if !s.has("nvmlDeviceGetGpuFabricInfo") {
		return
	}
	// Its successor is a struct around a real device handle, which cannot be simulated.
	info, ret := g.handle.GetGpuFabricInfo() //nolint:staticcheck
	status := nvml.Return(info.Status)
	switch {
	case ret != nvml.SUCCESS, info.State == nvml.GPU_FABRIC_STATE_NOT_SUPPORTED:
	case info.State != nvml.GPU_FABRIC_STATE_COMPLETED:
		g.FabricProblem = "it has not joined the NVSwitch fabric yet"
	case failed(status):
		g.FabricProblem = fmt.Sprintf("it failed to join the NVSwitch fabric (%v)", status)
	case status == nvml.SUCCESS && info.ClusterUuid != [16]byte{}:
		id := info.ClusterUuid
		g.clique = fmt.Sprintf("%x-%x-%x-%x-%x.%d", id[:4], id[4:6], id[6:8], id[8:10], id[10:], info.CliqueId)
	}
}

// sharedClique returns the clique of the GPUs that have one, unless they disagree.
func sharedClique(gpus []GPU) string {
	clique := ""
	for _, g := range gpus {
		if g.clique == "" {
			continue
		}
		if clique != "" && g.clique != clique {
			return ""
		}
		clique = g.clique
	}
	return clique
}

var resetActions = []nvml.DeviceGpuRecoveryAction{
	nvml.GPU_RECOVERY_ACTION_GPU_RESET, nvml.GPU_RECOVERY_ACTION_NODE_REBOOT, nvml.GPU_RECOVERY_ACTION_DRAIN_AND_RESET,
	nvml.GPU_RECOVERY_ACTION_BUS_RESET, nvml.GPU_RECOVERY_ACTION_SYSTEM_REBOOT,
}

// goneErrors are the answers of a GPU that has failed. Any other error concerns only what was asked for,
// as NOT_READY does, which the energy counter of an H100 PCIe gives.
var goneErrors = []nvml.Return{nvml.ERROR_GPU_IS_LOST, nvml.ERROR_GPU_NOT_FOUND, nvml.ERROR_RESET_REQUIRED}

func (s *Scanner) readSigns(g *GPU) error {
	var ecc, energy nvml.Return
	g.Signs.Uncorrected, ecc = g.handle.GetTotalEccErrors(nvml.MEMORY_ERROR_TYPE_UNCORRECTED, nvml.VOLATILE_ECC)
	if s.has("nvmlDeviceGetTotalEnergyConsumption") {
		g.Signs.Energy, energy = g.handle.GetTotalEnergyConsumption()
	}
	for _, ret := range []nvml.Return{ecc, energy} {
		if slices.Contains(goneErrors, ret) {
			return ret
		}
	}
	g.Unread.Uncorrected, g.Unread.Energy, g.Unread.NeedsReset = failed(ecc), failed(energy), true
	if s.has("nvmlDeviceGetFieldValues") {
		// A driver that does not know the field may answer with any error.
		field := []nvml.FieldValue{{FieldId: nvml.FI_DEV_GET_GPU_RECOVERY_ACTION}}
		if g.handle.GetFieldValues(field) == nvml.SUCCESS && nvml.Return(field[0].NvmlReturn) == nvml.SUCCESS {
			action := nvml.DeviceGpuRecoveryAction(binary.NativeEndian.Uint32(field[0].Value[:]))
			g.Signs.NeedsReset, g.Unread.NeedsReset = slices.Contains(resetActions, action), false
		}
	}
	return nil
}
