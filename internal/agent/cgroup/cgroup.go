// Package cgroup connects pods and their control groups, under the kubelet's cgroupfs and systemd
// drivers alike. It only reads the host's files.
package cgroup

import (
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"

	"k8s.io/apimachinery/pkg/types"
)

// maxDepth leaves room for a kubelet whose --cgroup-root is a few levels down.
const maxDepth = 6

// podName matches pod<UID> and kubepods-burstable-pod<UID>.slice, in which systemd wants underscores.
// A static pod's UID has no dashes.
var podName = regexp.MustCompile(`^(?:.*-)?pod([0-9a-f]{8}(?:[-_][0-9a-f]{4}){3}[-_][0-9a-f]{12}|[0-9a-f]{32})(?:\.slice)?$`)

func podOf(name string) types.UID {
	if match := podName.FindStringSubmatch(name); match != nil {
		return types.UID(strings.ReplaceAll(match[1], "_", "-"))
	}
	return ""
}

// Root returns the root of a host's control groups.
func Root(hostRoot string) string { return filepath.Join(hostRoot, "sys/fs/cgroup") }

// IsV2 reports whether a host has the unified hierarchy.
func IsV2(hostRoot string) bool {
	_, err := os.Stat(filepath.Join(Root(hostRoot), "cgroup.controllers"))
	return err == nil
}

// OfPod returns the folder of a pod's group in the unified hierarchy.
func OfPod(hostRoot string, uid types.UID) (string, error) {
	root, found := Root(hostRoot), ""
	err := filepath.WalkDir(root, func(path string, entry fs.DirEntry, err error) error {
		// Groups come and go during the walk.
		if err != nil || !entry.IsDir() {
			return nil //nolint:nilerr
		}
		switch pod := podOf(entry.Name()); {
		case pod == uid:
			found = path
			return fs.SkipAll
		case pod != "", strings.Count(path[len(root):], "/") >= maxDepth:
			return fs.SkipDir
		}
		return nil
	})
	if err == nil && found == "" {
		err = fmt.Errorf("%s has no cgroup for the pod %s", root, uid)
	}
	return found, err
}

// OfProcess returns the pod that a process of the host runs in, or "", and the name of the group below
// the pod's, which has the container's ID in it.
func OfProcess(hostRoot string, pid uint32) (pod types.UID, container string) {
	// A process that has just ended has no file.
	text, _ := os.ReadFile(filepath.Join(hostRoot, "proc", strconv.FormatUint(uint64(pid), 10), "cgroup"))
	for line := range strings.Lines(string(text)) {
		names := strings.Split(strings.TrimSpace(line), "/")
		// The outermost pod counts: a container may make groups of any name below its own.
		for i, name := range names {
			// With cgroupfs as the runtime's driver and systemd as the kubelet's, one name has both.
			name, container, _ = strings.Cut(name, ".slice:")
			pod = podOf(name)
			if pod == "" {
				continue
			}
			if container == "" && i+1 < len(names) {
				container = names[i+1]
			}
			return pod, container
		}
	}
	return "", ""
}
