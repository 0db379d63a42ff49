package ungiven

import (
	"os"
	"path/filepath"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"
	"k8s.io/apimachinery/pkg/types"
)

// driverMajor is the major number of /dev/nvidiactl and of each GPU's device file.
const driverMajor = 195

// Process is what the driver says of one process of a pod on one GPU.
type Process struct {
	PID uint32
	Pod types.UID
	// GPU is an index.
	GPU int
	MiB int64
	// Computes is set if the driver has seen the process run kernels since the last sample.
	Computes bool
	// MPSClientsListed is set if the driver lists the clients of an MPS server on this GPU one by one.
	MPSClientsListed bool
}

func (p Process) dir(hostRoot string) string {
	return filepath.Join(hostRoot, "proc", strconv.FormatUint(uint64(p.PID), 10))
}

// hasDriverOpen tells a process that is really on a GPU from one that has only inherited the ID of
// such a process, which the driver may go on listing.
func (p Process) hasDriverOpen(hostRoot string) bool {
	dir := filepath.Join(p.dir(hostRoot), "fd")
	// A process that has ended has no folder.
	files, _ := os.ReadDir(dir)
	for _, file := range files {
		path := filepath.Join(dir, file.Name())
		if target, _ := os.Readlink(path); strings.HasPrefix(target, "/dev/nvidia") {
			return true
		}
	}
	// A pod may have the device files under any name. The flag keeps a hung file server from being asked.
	for _, file := range files {
		var s unix.Statx_t
		err := unix.Statx(unix.AT_FDCWD, filepath.Join(dir, file.Name()), unix.AT_STATX_DONT_SYNC, unix.STATX_TYPE, &s)
		if err == nil && s.Mode&unix.S_IFMT == unix.S_IFCHR && s.Rdev_major == driverMajor {
			return true
		}
	}
	return false
}

func (p Process) isMPSServer(hostRoot string) bool {
	program, _ := os.Readlink(filepath.Join(p.dir(hostRoot), "exe"))
	return filepath.Base(strings.TrimSuffix(program, " (deleted)")) == "nvidia-cuda-mps-server"
}
