package driver

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"log/slog"
	"maps"
	"path/filepath"
	"slices"
	"strings"

	"github.com/NVIDIA/go-nvml/pkg/nvml"
	"github.com/NVIDIA/nvidia-container-toolkit/pkg/nvcdi"
	"github.com/NVIDIA/nvidia-container-toolkit/pkg/nvcdi/spec"
	"github.com/NVIDIA/nvidia-container-toolkit/pkg/nvcdi/transform/root"
	cdi "tags.cncf.io/container-device-interface/specs-go"
)

// The kind is our own, so that the spec never clashes with one that NVIDIA's tools wrote.
const (
	vendor   = "gangline.dev"
	class    = "gpu"
	specFile = vendor + "-" + class + ".json"
)

// rebuildEvery counts the calls of Cover after which the host's files are looked at anew. Some appear
// after the driver has started, such as the sockets of its daemons.
const rebuildEvery = 6

// CDIName returns the name by which a container runtime finds a GPU in the spec.
func CDIName(uuid string) string { return vendor + "/" + class + "=" + uuid }

// Spec keeps one CDI spec file current.
type Spec struct {
	driver         *Driver
	path, hookPath string
	log            *slog.Logger
	hook           hook
	// devices has every GPU that was ever described, by UUID. One that fails stays in the file, because
	// the containers that hold it are resolved again when they restart.
	devices map[string]cdi.Device
	// saved is the content of the file, and needed has the files that it cannot do without, as this
	// process sees them.
	saved  []byte
	needed []string
	// fresh counts down the calls of Cover until the next rebuild.
	fresh int
}

// Spec returns the writer of the spec in dir. Hook is the host's nvidia-cdi-hook, or empty to look for it.
func (d *Driver) Spec(dir, hook string, log *slog.Logger) *Spec {
	return &Spec{driver: d, path: filepath.Join(dir, specFile), hookPath: hook, log: log, devices: map[string]cdi.Device{}}
}

// Cover makes sure that the file describes the given GPUs, and returns the error of each one that
// it could not describe. Most calls do little.
func (s *Spec) Cover(uuids []string, extras []Extra) map[string]error {
	s.fresh--
	undescribed := slices.ContainsFunc(uuids, func(uuid string) bool { return s.devices[uuid].Name == "" })
	// No container starts once a mount's source is gone, as a socket is when its daemon stops.
	broken := slices.ContainsFunc(s.needed, func(path string) bool { return !exists(path) })
	if len(uuids) == 0 || s.fresh > 0 && !undescribed && !broken {
		return nil
	}
	failed, err := s.rebuild(uuids, extras)
	s.fresh = rebuildEvery
	if err != nil {
		s.fresh, failed = 0, map[string]error{}
		for _, uuid := range uuids {
			failed[uuid] = err
		}
	}
	return failed
}

// Refresh has the next Cover look at the host's files anew.
func (s *Spec) Refresh() { s.fresh = 0 }

func (s *Spec) rebuild(uuids []string, extras []Extra) (failed map[string]error, err error) {
	h, err := findHook(s.driver.host, s.hookPath)
	if err != nil {
		return nil, err
	}
	if h.path != s.hook.path || h.version != s.hook.version {
		s.hook = h
	}
	lib, err := s.library()
	if err != nil {
		return nil, err
	}
	failed = map[string]error{}
	for _, uuid := range uuids {
		if device, err := s.describe(lib, uuid); err == nil {
			s.devices[uuid] = device
		} else if s.devices[uuid].Name == "" {
			failed[uuid] = err
		}
	}
	if len(s.devices) == 0 {
		return failed, nil
	}
	common, err := s.describeCommon(lib, extras)
	if err != nil {
		return nil, err
	}
	return failed, s.save(common)
}

func (s *Spec) library() (nvcdi.Interface, error) {
	d := s.driver
	namer, err := nvcdi.NewDeviceNamer(nvcdi.DeviceNameStrategyUUID)
	if err != nil {
		return nil, err
	}
	return nvcdi.New(
		nvcdi.WithMode(nvcdi.ModeNvml),
		nvcdi.WithNvmlLib(d.NVML),
		nvcdi.WithDriverRoot(string(d.files)),
		nvcdi.WithDevRoot(d.host.find(d.devRoot())),
		nvcdi.WithLibrarySearchPaths(d.searchPaths()),
		nvcdi.WithNVIDIACDIHookPath(s.hook.path),
		nvcdi.WithDeviceNamers(namer),
		nvcdi.WithFeatureFlags(nvcdi.FeatureDisableNvsandboxUtils),
		// Nothing here needs these two.
		nvcdi.WithDisabledHooks("apply-cuda-memory-limits", "update-application-profile"),
		nvcdi.WithLogger(quietLogger{s.log}),
	)
}

func (s *Spec) describe(lib nvcdi.Interface, uuid string) (cdi.Device, error) {
	handle, ret := s.driver.NVML.DeviceGetHandleByUUID(uuid)
	if ret != nvml.SUCCESS {
		return cdi.Device{}, fmt.Errorf("finding the GPU: %w", ret)
	}
	minor, ret := handle.GetMinorNumber()
	if ret != nvml.SUCCESS {
		return cdi.Device{}, fmt.Errorf("reading the GPU's device number: %w", ret)
	}
	devices, err := lib.GetDeviceSpecsByID(uuid)
	if err != nil {
		return cdi.Device{}, err
	}
	// There is one for each namer.
	device := devices[0]
	s.driver.addDevices(&device.ContainerEdits, s.driver.GPUFiles(fmt.Sprintf("nvidia%d", minor)))
	if len(device.ContainerEdits.DeviceNodes) == 0 {
		return cdi.Device{}, fmt.Errorf("the host has no /dev/nvidia%d", minor)
	}
	err = s.finish(&device.ContainerEdits)
	return device, err
}

// describeCommon returns what a container gets with any GPU.
func (s *Spec) describeCommon(lib nvcdi.Interface, extras []Extra) (*cdi.ContainerEdits, error) {
	found, err := lib.GetCommonEdits()
	if err != nil {
		return nil, err
	}
	d, common := s.driver, found.ContainerEdits
	// nvcdi leaves out a library that has gone, as one does when the driver's package is upgraded.
	for _, library := range []string{nvmlLibrary, cudaLibrary} {
		if !slices.ContainsFunc(common.Mounts, func(m *cdi.Mount) bool { return strings.HasPrefix(filepath.Base(m.HostPath), library+".") }) {
			return nil, fmt.Errorf("the host has no %s of the running driver's version: install it, or reboot if the driver was upgraded", library)
		}
	}
	d.addPrograms(common)
	d.addDevices(common, d.CommonFiles(extras))
	for _, e := range extras {
		for _, path := range e.mounts {
			d.addMount(common, path)
		}
	}
	s.needed = append([]string{s.path}, s.hook.programs...)
	for _, mount := range common.Mounts {
		s.needed = append(s.needed, mount.HostPath)
	}
	for _, node := range common.DeviceNodes {
		s.needed = append(s.needed, cmp.Or(node.HostPath, node.Path))
	}
	return common, s.finish(common)
}

// finish makes edits fit the host: its hook, its runtime, and its own paths for those that this process sees.
func (s *Spec) finish(edits *cdi.ContainerEdits) error {
	d := s.driver
	edits.Hooks = slices.DeleteFunc(edits.Hooks, s.hook.lacks)
	dropGroups(edits)
	rebaseLinks(edits, d.host.find(d.devRoot()))
	if d.host == "/" {
		return nil
	}
	return root.New(root.WithRoot(string(d.host)), root.WithTargetRoot("/")).Transform(&cdi.Spec{ContainerEdits: *edits})
}

// save writes the file if it differs, since a runtime reads all specs again at each change.
func (s *Spec) save(common *cdi.ContainerEdits) error {
	devices := slices.SortedFunc(maps.Values(s.devices), func(a, b cdi.Device) int { return strings.Compare(a.Name, b.Name) })
	file, err := spec.New(spec.WithVendor(vendor), spec.WithClass(class), spec.WithFormat(spec.FormatJSON),
		spec.WithDeviceSpecs(devices), spec.WithEdits(*common))
	if err != nil {
		return err
	}
	content, err := json.Marshal(file.Raw())
	if err != nil || bytes.Equal(content, s.saved) && exists(s.path) {
		return err
	}
	if err := file.Save(s.path); err != nil {
		return err
	}
	s.saved = content
	s.log.Info("Wrote the CDI spec", "path", s.path, "gpus", len(devices))
	return nil
}

// quietLogger demotes nvcdi's messages: it warns of every optional file that a host lacks.
type quietLogger struct{ log *slog.Logger }

func (q quietLogger) Errorf(format string, args ...any)   { q.log.Warn(fmt.Sprintf(format, args...)) }
func (q quietLogger) Warningf(format string, args ...any) { q.Debugf(format, args...) }
func (q quietLogger) Infof(format string, args ...any)    { q.Debugf(format, args...) }
func (q quietLogger) Debugf(format string, args ...any)   { q.log.Debug(fmt.Sprintf(format, args...)) }
func (q quietLogger) Tracef(string, ...any)               {}
