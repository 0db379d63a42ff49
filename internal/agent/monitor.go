package agent

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/NVIDIA/go-nvml/pkg/nvml"

	"gangline.dev/gangline/internal/agent/discover"
	"gangline.dev/gangline/internal/agent/driver"
	"gangline.dev/gangline/internal/agent/inventory"
	"gangline.dev/gangline/internal/agent/limit"
	"gangline.dev/gangline/internal/agent/role"
	"gangline.dev/gangline/internal/agent/usage"
	"gangline.dev/gangline/internal/explain"
	"gangline.dev/gangline/pkg/apis/v1alpha1"
	"gangline.dev/gangline/pkg/topology"
)

const (
	// xidEvery is how often XIDs are collected. One leads to a scan at once.
	xidEvery = 250 * time.Millisecond
	// stuckAfter is far longer than a sick GPU makes a call to the driver take.
	stuckAfter = 5 * time.Minute
)

// monitor watches the hardware. Its run is the only goroutine that calls NVML, so a driver that
// hangs holds up neither the kubelet nor the API server.
type monitor struct {
	*options
	loadNVML func(string) nvml.Interface
	sysfs    *discover.Sysfs
	log      *slog.Logger
	limiter  *limit.Limiter
	// upgrading reports whether the driver is to be left alone. It is set before run starts.
	upgrading func() bool
	// calls has other goroutines' work for NVML, and samples a reading that waits for the tracker.
	calls   chan func(nvml.Interface)
	samples chan *usage.Sample

	// busySince is when run last went to work, or nil while it rests.
	busySince atomic.Pointer[time.Time]
	noGPUs    atomic.Bool
	// rescan is set to ask for a scan before it is due.
	rescan atomic.Bool
	// role is set before run starts.
	role atomic.Pointer[role.Role]

	mu        sync.Mutex // guards the fields below; never held across a call to NVML
	inventory *inventory.Inventory
	saveErr   string
	latest    *inventory.Snapshot
	changed   chan struct{}
}

func newMonitor(o *options, loadNVML func(string) nvml.Interface, log *slog.Logger) *monitor {
	bootID, err := os.ReadFile(filepath.Join(o.hostRoot, "proc/sys/kernel/random/boot_id"))
	if err != nil && !o.print {
		log.Warn("A reboot will not clear GPU faults, since the boot ID cannot be read", "error", err)
	}
	inv, err := inventory.Load(o.stateDir, strings.TrimSpace(string(bootID)), o.ignoredXIDs)
	if err != nil {
		log.Warn("Earlier GPU faults are forgotten", "error", err)
	}
	m := &monitor{
		options: o, loadNVML: loadNVML, sysfs: discover.NewSysfs(o.hostRoot), log: log, inventory: inv,
		calls: make(chan func(nvml.Interface)), samples: make(chan *usage.Sample, 1), changed: make(chan struct{}),
	}
	m.limiter = &limit.Limiter{HostRoot: o.hostRoot, StateDir: o.stateDir, Library: o.hamiLibrary, WithNVML: m.withNVML, Log: log}
	return m
}

// withNVML has run call NVML between two scans. It gives up when ctx ends, since the driver may hang.
func (m *monitor) withNVML(ctx context.Context, call func(nvml.Interface) error) error {
	done := make(chan error, 1)
	select {
	case m.calls <- func(lib nvml.Interface) { done <- call(lib) }:
	case <-ctx.Done():
	}
	select {
	case err := <-done:
		return err
	case <-ctx.Done():
		return fmt.Errorf("waiting for the driver: %w", ctx.Err())
	}
}

// watch returns the machine as it is now, or nil before it is known, and a channel that is closed
// when that changes.
func (m *monitor) watch() (*inventory.Snapshot, <-chan struct{}) {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.latest, m.changed
}

func (m *monitor) snapshot() *inventory.Snapshot {
	s, _ := m.watch()
	return s
}

// setRole has the next snapshot made for the given role.
func (m *monitor) setRole(r role.Role) {
	if before := m.role.Swap(&r); before != nil && *before != r {
		m.rescan.Store(true)
	}
}

// await waits for a snapshot that will do. It returns false when ctx ends first.
func (m *monitor) await(ctx context.Context, willDo func(*inventory.Snapshot) bool) bool {
	for {
		s, changed := m.watch()
		if s != nil && willDo(s) {
			return true
		}
		select {
		case <-changed:
		case <-ctx.Done():
			return false
		}
	}
}

func (m *monitor) stuck() bool {
	since := m.busySince.Load()
	return since != nil && time.Since(*since) > stuckAfter
}

func (m *monitor) clear(names string) (topology.Set, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	defer m.rescan.Store(true)
	return m.inventory.Clear(names)
}

func (m *monitor) failHandover() {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.inventory.FailHandover()
	m.rescan.Store(true)
}

// once scans the machine and changes nothing on it.
func (m *monitor) once() (*inventory.Snapshot, error) {
	d, err := driver.Open(m.hostRoot, m.driverRoot, m.loadNVML)
	if err != nil {
		return nil, err
	}
	defer d.Close()
	scanner := discover.NewScanner(d.NVML, m.sysfs)
	defer scanner.Close()
	scan, err := scanner.Scan()
	if err != nil {
		return nil, err
	}
	return m.update(scan, nil), nil
}

// run waits for a driver and then watches the GPUs until ctx ends. It fails when the driver goes,
// because only a new process can load the library of the next one.
func (m *monitor) run(ctx context.Context) error {
	m.busySince.Store(new(time.Now()))
	d, err := m.awaitDriver(ctx)
	if d == nil {
		return err
	}
	defer d.Close()
	scanner := discover.NewScanner(d.NVML, m.sysfs)
	defer scanner.Close()
	handover := &handover{options: m.options, driver: d, spec: d.Spec(m.cdiDir, m.cdiHook, m.log)}
	var due time.Time
	probed, measured := false, time.Now()
	for ctx.Err() == nil {
		if m.upgrading() {
			return errDriverUpgrade
		}
		xids := scanner.XIDs()
		for _, xid := range xids {
			m.log.Warn("A GPU raised an XID", "uuid", xid.UUID, "xid", xid.Code)
		}
		asked := m.rescan.Swap(false)
		if asked || len(xids) > 0 || !time.Now().Before(due) {
			scan, err := scanner.Scan()
			if err != nil {
				return fmt.Errorf("the NVIDIA driver cannot be used: %w", err)
			}
			s := m.update(scan, xids)
			s.Role = *m.role.Load()
			handover.prepare(ctx, s)
			if m.maxShares > 0 && !s.Role.Observing {
				if !probed && m.driverLimits {
					probed = true
					m.limiter.ProbeDriver(d.NVML, s.UUIDs(s.Present()))
				}
				s.Sharing = m.limiter.Sharing(m.maxShares)
			}
			m.announce(s)
			select {
			case m.samples <- usage.Measure(d.NVML, m.hostRoot, s, measured):
				measured = time.Now()
			default:
			}
			due = time.Now().Add(m.scanEvery)
		}
		m.rest(ctx, min(m.scanEvery, xidEvery), d.NVML)
	}
	return nil
}

// rest returns after d, when ctx ends, or once it has served a call of withNVML. Without lib it serves none.
func (m *monitor) rest(ctx context.Context, d time.Duration, lib nvml.Interface) {
	m.busySince.Store(nil)
	calls := m.calls
	if lib == nil {
		calls = nil
	}
	select {
	case call := <-calls:
		m.busySince.Store(new(time.Now()))
		call(lib)
	case <-ctx.Done():
	case <-time.After(d):
		m.busySince.Store(new(time.Now()))
	}
}

// awaitDriver returns nil when ctx ends first. It fails if the library's file is replaced after a
// try, because a library stays loaded even if it could not start.
func (m *monitor) awaitDriver(ctx context.Context) (*driver.Driver, error) {
	var said string
	var first, latest os.FileInfo
	load := func(library string) nvml.Interface {
		if info, err := os.Stat(library); err == nil {
			first, latest = cmp.Or(first, info), info
		}
		return m.loadNVML(library)
	}
	for ctx.Err() == nil {
		if m.upgrading() {
			m.announceWithoutDriver(explain.DriverUpgrade, true)
			m.rest(ctx, m.scanEvery, nil)
			continue
		}
		d, err := driver.Open(m.hostRoot, m.driverRoot, load)
		if err == nil {
			m.noGPUs.Store(false)
			return d, nil
		}
		if first != nil && (!os.SameFile(first, latest) || !first.ModTime().Equal(latest.ModTime())) {
			return nil, errors.New("the NVIDIA driver was replaced, and only a new process can load it")
		}
		if err.Error() != said {
			said = err.Error()
			m.noGPUs.Store(!m.sysfs.HasGPUs() && !m.hadGPUs())
			if m.noGPUs.Load() {
				m.log.Info("This node has no NVIDIA GPU, so the agent is idle", "error", err)
			} else {
				m.log.Error("Waiting for the NVIDIA driver; no GPU is offered", "error", err)
			}
		}
		if !m.noGPUs.Load() {
			m.announceWithoutDriver(said, false)
		}
		m.rest(ctx, m.scanEvery, nil)
	}
	return nil, nil
}

// hadGPUs reports whether a GPU has been seen since the machine booted. It may have left the bus since.
func (m *monitor) hadGPUs() bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	return len(m.inventory.GPUs) > 0
}

func (m *monitor) announceWithoutDriver(why string, upgrading bool) {
	m.mu.Lock()
	s := m.inventory.WithoutDriver(why, upgrading)
	m.mu.Unlock()
	s.Role = *m.role.Load()
	m.announce(s)
}

func (m *monitor) update(scan *discover.Scan, xids []discover.XID) *inventory.Snapshot {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.inventory.Update(scan, xids)
}

// announce saves the inventory and then makes s the latest snapshot.
func (m *monitor) announce(s *inventory.Snapshot) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if err := m.inventory.Save(); err == nil {
		m.saveErr = ""
	} else if err.Error() != m.saveErr {
		m.saveErr = err.Error()
		m.log.Error("GPU faults will be forgotten when the agent restarts", "error", err)
	}
	if reflect.DeepEqual(s, m.latest) {
		return
	}
	var known []v1alpha1.GPUFault
	if m.latest != nil {
		known = slices.Concat(m.latest.Unavailable, m.latest.Degraded)
	}
	for _, f := range slices.Concat(s.Unavailable, s.Degraded) {
		if !slices.Contains(known, f) {
			m.log.Warn(f.Message, "uuid", f.UUID)
		}
	}
	m.log.Info("Read the machine", "gpus", len(s.Machine.GPUs), "usable", s.Usable().String())
	close(m.changed)
	m.latest, m.changed = s, make(chan struct{})
}
