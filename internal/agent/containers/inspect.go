package containers

import (
	"bytes"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"

	"gangline.dev/gangline/internal/agent/cgroup"
)

var (
	procMount   = regexp.MustCompile(`(?m)^\S+ \S+ \S+ / /proc .* - proc `)
	driverMount = regexp.MustCompile(`nvidia|libcuda`)
)

// contents is what the runtime put into a container.
type contents struct {
	// driver is set if any of the driver's files is mounted. A container cannot undo a mount, as it can
	// delete a device file, so no pod can make its node look broken.
	driver bool
	// devices is set if it has the driver's control device.
	devices bool
}

// inspect returns the contents of those of the containers that have a process to tell by.
func inspect(hostRoot string, ids []string) map[string]contents {
	found := map[string]contents{}
	hostUsers, _ := os.ReadFile(filepath.Join(hostRoot, "proc/1/uid_map"))
	entries, _ := os.ReadDir(filepath.Join(hostRoot, "proc"))
	for _, e := range entries {
		pid, err := strconv.ParseUint(e.Name(), 10, 32)
		if err != nil {
			continue
		}
		_, group := cgroup.OfProcess(hostRoot, uint32(pid))
		for _, id := range ids {
			// CRI-O's monitor has the container's ID in its group too, and the host's mounts.
			if !strings.Contains(group, id) || strings.Contains(group, "conmon") {
				continue
			}
			if c, ok := inspectProcess(filepath.Join(hostRoot, "proc", e.Name()), hostUsers); ok {
				found[id] = contents{driver: c.driver || found[id].driver, devices: c.devices || found[id].devices}
			}
		}
	}
	return found
}

// inspectProcess returns false for a process that has ended, or may have left the container's root.
func inspectProcess(dir string, hostUsers []byte) (contents, bool) {
	mounts, _ := os.ReadFile(filepath.Join(dir, "mountinfo"))
	users, _ := os.ReadFile(filepath.Join(dir, "uid_map"))
	// In a user namespace of its own, a process can arrange any mounts.
	if !bytes.Equal(users, hostUsers) || !procMount.Match(mounts) {
		return contents{}, false
	}
	_, err := os.Lstat(filepath.Join(dir, "root/dev/nvidiactl"))
	return contents{driver: driverMount.Match(mounts), devices: err == nil}, true
}
