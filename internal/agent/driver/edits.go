package driver

import (
	"maps"
	"path/filepath"
	"slices"
	"strings"

	cdi "tags.cncf.io/container-device-interface/specs-go"
)

// This file adds what nvcdi leaves out of a spec, and mends what it writes for a driver under another root.

var (
	// programs are the driver's commands that a container gets.
	programs = []string{
		"nvidia-smi", "nvidia-debugdump", "nvidia-persistenced", "nvidia-cuda-mps-control", "nvidia-cuda-mps-server", "nvidia-imex", "nvidia-imex-ctl",
	}
	programDirs = []string{"/usr/local/sbin", "/usr/local/bin", "/usr/sbin", "/usr/bin", "/sbin", "/bin"}
)

// addPrograms mounts the commands that nvcdi misses because they are absolute links, as Debian's are.
func (d *Driver) addPrograms(edits *cdi.ContainerEdits) {
	for _, name := range programs {
		for _, dir := range programDirs {
			if !slices.ContainsFunc(edits.Mounts, func(m *cdi.Mount) bool { return filepath.Base(m.ContainerPath) == name }) {
				d.addMount(edits, filepath.Join(dir, name))
			}
		}
	}
}

// addMount mounts a path under the driver's root, if it exists.
func (d *Driver) addMount(edits *cdi.ContainerEdits, path string) {
	if file := d.files.find(path); file != "" {
		edits.Mounts = append(edits.Mounts, &cdi.Mount{HostPath: file, ContainerPath: path, Options: []string{"ro", "nosuid", "nodev", "rbind", "rprivate"}})
	}
}

// addDevices adds the device files that are not there yet. Files has their paths on the host.
func (d *Driver) addDevices(edits *cdi.ContainerEdits, files map[string]string) {
	for _, path := range slices.Sorted(maps.Keys(files)) {
		if !slices.ContainsFunc(edits.DeviceNodes, func(n *cdi.DeviceNode) bool { return n.Path == path }) {
			edits.DeviceNodes = append(edits.DeviceNodes, &cdi.DeviceNode{Path: path, HostPath: filepath.Join(string(d.host), files[path])})
		}
	}
}

// rebaseLinks mends the links under /dev/dri, which nvcdi names by where this process sees them.
func rebaseLinks(edits *cdi.ContainerEdits, seenDevRoot string) {
	for _, call := range edits.Hooks {
		for i, arg := range call.Args {
			call.Args[i] = strings.Replace(arg, "::"+filepath.Join(seenDevRoot, "dev")+"/", "::/dev/", 1)
		}
	}
}

// dropGroups opens the container's own copies of group-owned device files to all its users, in place of
// adding the group. Groups need version 0.7.0 of CDI, and a runtime that lacks it ignores the whole spec.
func dropGroups(edits *cdi.ContainerEdits) {
	for _, node := range edits.DeviceNodes {
		if node.GID != nil && node.FileMode != nil && slices.Contains(edits.AdditionalGIDs, *node.GID) {
			node.FileMode = new(*node.FileMode | 0o666)
		}
	}
	edits.AdditionalGIDs = nil
}
