// Package simgpu simulates a machine's GPUs at the level at which the agent meets them: the NVML
// library, sysfs and the driver's files. The machine lives in a folder, so that it outlasts the
// agent and another process can break it. It knows nothing of the rest of the sandbox.
package simgpu

import (
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"syscall"
	"testing/fstest"

	"github.com/NVIDIA/go-nvml/pkg/nvml"

	"gangline.dev/gangline/pkg/topology"
)

// Options are the facts about a machine that its wiring does not tell.
type Options struct {
	// Node seeds the UUIDs, so that a node has the same ones in every run.
	Node string
	// Clique puts the machine in a multi-node NVLink domain. NVML knows a clique by a UUID and a
	// number, so the agent reports CliqueID(Clique).
	Clique string
	// MIG lists the GPUs that are in MIG mode.
	MIG []int
	// ReservedMiB is how much of each GPU's memory the driver keeps.
	ReservedMiB int64
	// FabricNotReady leaves the GPUs waiting for the fabric manager.
	FabricNotReady bool
	// NoDriver leaves the driver unloaded until the fault "driver-up".
	NoDriver bool
	// OldDriver hides NVML's newer functions. Calling one ends the process, as it really does.
	OldDriver bool
	// OperatorDriver installs the driver where the GPU Operator does, not in the machine's root.
	OperatorDriver bool
	// MemoryLimits gives the machine cgroup v2, and a driver that can limit a cgroup's GPU memory.
	MemoryLimits bool
	// SystemdCgroups names cgroups as the kubelet's systemd driver does, and not as cgroupfs.
	SystemdCgroups bool
	// HiddenSwitches leaves the NVSwitches out of sysfs, as a virtual machine may.
	HiddenSwitches bool
	// EnergyNotReady makes the energy counter answer NOT_READY, as that of an H100 PCIe does.
	EnergyNotReady bool
}

// The far ends of a link that are not GPUs.
const (
	toSwitch  = -1
	toNothing = -2
)

type state struct {
	Options  Options
	Boots    int
	LinkGBps int
	// Fabric is set when the GPUs register with a fabric manager.
	Fabric bool
	GPUs   []gpu
	Events []event
	// LastEvent numbers the newest event, which may have been dropped from Events.
	LastEvent int
	// Processes has those that have ended too, since a position in it is a process ID.
	Processes []Process
	Limits    []Limit
}

type gpu struct {
	UUID, Model string
	MemoryMiB   int64
	Bus         int
	Paths       []topology.Path
	Links       []link
	MIG, Lost   bool
	Counters    counters
}

// counters holds what a reset of the GPU sets back to zero.
type counters struct {
	Uncorrected uint64
	Energy      uint64
	Recovery    nvml.DeviceGpuRecoveryAction
}

type link struct {
	Peer int
	Down bool
}

type event struct{ Number, GPU, XID int }

// Create writes a machine with the wiring of m under dir. A nil m is a machine without GPUs.
func Create(dir string, m *topology.Machine, o Options) error {
	if m == nil {
		m = &topology.Machine{}
	}
	s := &state{Options: o, LinkGBps: m.LinkGBps, Fabric: o.FabricNotReady || o.Clique != ""}
	s.Options.NoDriver = o.NoDriver || len(m.GPUs) == 0
	for _, i := range o.MIG {
		if i < 0 || i >= len(m.GPUs) {
			return fmt.Errorf("cannot put GPU %d in MIG mode: the machine has %d GPUs", i, len(m.GPUs))
		}
	}
	for i, g := range m.GPUs {
		var links []link
		for peer, n := range g.Links {
			links = append(links, slices.Repeat([]link{{Peer: peer}}, n)...)
		}
		links = append(links, slices.Repeat([]link{{Peer: toSwitch}}, g.SwitchLinks)...)
		if len(links) > nvml.NVLINK_MAX_LINKS {
			return fmt.Errorf("GPU %d has %d NVLinks, and NVML can report %d", i, len(links), nvml.NVLINK_MAX_LINKS)
		}
		// Real boards leave ports unwired, and those read as inactive.
		if len(links) > 0 && len(links) < nvml.NVLINK_MAX_LINKS && g.SwitchLinks == 0 {
			links = append(links, link{Peer: toNothing, Down: true})
		}
		s.Fabric = s.Fabric || g.SwitchLinks > 0
		s.GPUs = append(s.GPUs, gpu{
			UUID: "GPU-" + formatUUID(hash(fmt.Sprintf("%s/%d", o.Node, i))), Model: g.Model, MemoryMiB: g.MemoryMiB,
			Bus: firstGPUBus + i, Paths: g.Paths, Links: links, MIG: slices.Contains(o.MIG, i),
		})
	}
	if err := os.RemoveAll(HostRoot(dir)); err != nil {
		return err
	}
	if err := os.CopyFS(HostRoot(dir), fstest.MapFS(layOutHost(m, s))); err != nil {
		return fmt.Errorf("writing the simulated machine: %w", err)
	}
	return save(dir, s)
}

// UUIDs returns the UUIDs of the machine's GPUs, by index.
func UUIDs(dir string) ([]string, error) {
	s, err := load(dir)
	if err != nil {
		return nil, err
	}
	uuids := make([]string, len(s.GPUs))
	for i, g := range s.GPUs {
		uuids[i] = g.UUID
	}
	return uuids, nil
}

// CliqueID returns the name under which NVML reports the clique of Options.Clique.
func CliqueID(name string) string { return fmt.Sprintf("%s.%d", formatUUID(hash(name)), cliqueNumber) }

// HostRoot returns the folder that stands for the machine's root file system.
func HostRoot(dir string) string { return filepath.Join(dir, "host") }

func hash(text string) [16]byte {
	sum := sha256.Sum256([]byte(text))
	return [16]byte(sum[:16])
}

func formatUUID(b [16]byte) string {
	return fmt.Sprintf("%x-%x-%x-%x-%x", b[:4], b[4:6], b[6:8], b[8:10], b[10:])
}

func statePath(dir string) string { return filepath.Join(dir, "gpus.json") }

func load(dir string) (*state, error) {
	data, err := os.ReadFile(statePath(dir))
	if err != nil {
		return nil, fmt.Errorf("reading the simulated machine: %w", err)
	}
	return decode(data)
}

func decode(data []byte) (*state, error) {
	s := &state{}
	if err := json.Unmarshal(data, s); err != nil {
		return nil, fmt.Errorf("reading the simulated machine: %w", err)
	}
	return s, nil
}

func save(dir string, s *state) error {
	data, err := json.Marshal(s)
	if err != nil {
		return err
	}
	bootID := formatUUID(hash(fmt.Sprintf("%s/boot/%d", s.Options.Node, s.Boots)))
	if err := replaceFile(filepath.Join(HostRoot(dir), "proc/sys/kernel/random/boot_id"), []byte(bootID+"\n")); err != nil {
		return err
	}
	return replaceFile(statePath(dir), data)
}

// replaceFile never lets a reader see half a file.
func replaceFile(path string, data []byte) error {
	if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
		return err
	}
	if err := os.WriteFile(path+".new", data, 0o644); err != nil {
		return err
	}
	return os.Rename(path+".new", path)
}

// update changes the machine under a lock that guards its file against other processes' updates.
func update(dir string, change func(*state) error) error {
	lock, err := os.Open(dir)
	if err != nil {
		return err
	}
	defer func() { _ = lock.Close() }()
	if err := syscall.Flock(int(lock.Fd()), syscall.LOCK_EX); err != nil {
		return err
	}
	s, err := load(dir)
	if err != nil {
		return err
	}
	if err := change(s); err != nil {
		return err
	}
	return save(dir, s)
}
