// Package driver finds the NVIDIA driver's files on a host, and writes the CDI spec that tells a
// container runtime how to give a GPU to a container. It does not know who gets which GPU.
package driver

import (
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"github.com/NVIDIA/go-nvml/pkg/nvml"
)

// ErrNoDriver is in the chain of every error that means the driver is absent or not running.
var ErrNoDriver = errors.New("no working NVIDIA driver")

// Where the GPU Operator's driver container shows its files, and where GKE installs the driver.
const (
	operatorRoot = "/run/nvidia/driver"
	gkeRoot      = "/home/kubernetes/bin/nvidia"
)

// Driver is a running driver.
type Driver struct {
	// NVML is initialised until Close.
	NVML nvml.Interface
	// root is the path on the host under which the driver is installed, and files is that folder.
	root        string
	host, files tree
	// library is NVML's file, as this process sees it.
	library string
}

// Open finds the driver under root, a path on the host, and initialises the NVML that load returns
// for its library. When root is "/" the GPU Operator's and GKE's drivers are looked for too.
func Open(hostRoot, root string, load func(library string) nvml.Interface) (*Driver, error) {
	// nvcdi finds no library under a root that is reached through a link.
	hostRoot, err := filepath.EvalSymlinks(hostRoot)
	if err != nil {
		return nil, fmt.Errorf("%w: %w", ErrNoDriver, err)
	}
	host, roots := tree(hostRoot), []string{filepath.Clean(root)}
	if roots[0] == "/" {
		roots = append(roots, operatorRoot, gkeRoot)
	}
	var found []*Driver
	for _, root := range roots {
		if files := tree(host.find(root)); files != "" {
			for _, library := range files.libraries(nvmlLibrary) {
				found = append(found, &Driver{root: root, host: host, files: files, library: library})
			}
		}
	}
	if len(found) == 0 {
		return nil, fmt.Errorf("%w: %s is not installed under %s. Install the driver, or set --driver-root to where it is",
			ErrNoDriver, nvmlLibrary, strings.Join(roots, " or "))
	}
	// A process can load only one. Any but that of the kernel's module is left over from another driver.
	version := strings.TrimSpace(string(host.read("/sys/module/nvidia/version")))
	d := found[max(0, slices.IndexFunc(found, func(d *Driver) bool { return strings.HasSuffix(d.library, ".so."+version) }))]
	lib := load(d.library)
	if ret := lib.Init(); ret != nvml.SUCCESS {
		return nil, fmt.Errorf("%w: %s was found, but it cannot start (%w). Check that nvidia-smi works on the host", ErrNoDriver, d.library, ret)
	}
	d.NVML = byUUID{lib}
	return d, nil
}

// searchPaths returns the folders that may have the driver's libraries for this architecture, as this
// process sees them.
func (d *Driver) searchPaths() []string {
	paths := []string{filepath.Dir(d.library)}
	for _, file := range d.files.libraries(cudaLibrary) {
		paths = append(paths, filepath.Dir(file))
	}
	version, _ := d.NVML.SystemGetDriverVersion()
	for _, dir := range d.files.libraryDirs() {
		own := d.files.glob(filepath.Join(dir, "lib*.so."+version))
		if !slices.ContainsFunc(own, func(path string) bool { return isForeign(d.files.find(path)) }) {
			paths = append(paths, d.files.find(dir))
		}
	}
	return paths
}

// byUUID finds a GPU by its UUID also while another is lost, when NVML's own search may fail.
type byUUID struct{ nvml.Interface }

func (b byUUID) DeviceGetHandleByUUID(uuid string) (nvml.Device, nvml.Return) {
	device, ret := b.Interface.DeviceGetHandleByUUID(uuid)
	if ret == nvml.SUCCESS {
		return device, ret
	}
	count, _ := b.DeviceGetCount()
	for i := range count {
		if other, got := b.DeviceGetHandleByIndex(i); got == nvml.SUCCESS {
			if its, _ := other.GetUUID(); its == uuid {
				return other, got
			}
		}
	}
	return device, ret
}

// Close releases NVML. Nothing can be done about a failure.
func (d *Driver) Close() { _ = d.NVML.Shutdown() }
