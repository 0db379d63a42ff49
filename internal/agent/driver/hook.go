package driver

import (
	"bytes"
	"fmt"
	"os"
	"slices"
	"strings"

	cdi "tags.cncf.io/container-device-interface/specs-go"
)

// hookPaths are where the GPU Operator, the container toolkit's packages and GKE install the hook. Before
// the toolkit's 1.16 it was a part of nvidia-ctk.
var hookPaths = []string{
	"/usr/local/nvidia/toolkit/nvidia-cdi-hook", "/usr/bin/nvidia-cdi-hook", "/usr/local/bin/nvidia-cdi-hook", gkeRoot + "/bin/nvidia-cdi-hook",
	"/usr/local/nvidia/toolkit/nvidia-ctk", "/usr/bin/nvidia-ctk", "/usr/local/bin/nvidia-ctk", gkeRoot + "/bin/nvidia-ctk",
}

// essentialCommands are those without which CUDA is not found. Every release of the hook has them.
var essentialCommands = []string{"create-symlinks", "update-ldcache"}

// hook is the host's program that prepares a container for the driver.
type hook struct {
	// path is on the host.
	path string
	// programs are the files that may hold its code, as this process sees them, and version tells them
	// from those of another release.
	programs []string
	version  string
	// known has the answers of has so far.
	known map[string]bool
}

// findHook returns the hook at the given path on the host or, without one, at a usual path.
func findHook(host tree, given string) (hook, error) {
	paths := hookPaths
	if given != "" {
		paths = []string{given}
	}
	i := slices.IndexFunc(paths, func(path string) bool { return host.find(path) != "" })
	if i < 0 {
		return hook{}, fmt.Errorf("the host has no %s: install the NVIDIA Container Toolkit, or set --cdi-hook", strings.Join(paths[:min(2, len(paths))], " or "))
	}
	h := hook{path: paths[i], known: map[string]bool{}}
	// The GPU Operator may install a script, with the program beside it.
	for _, file := range []string{host.find(h.path), host.find(h.path + ".real")} {
		if info, err := os.Stat(file); err == nil {
			h.programs = append(h.programs, file)
			h.version += fmt.Sprintln(file, info.Size(), info.ModTime().UnixNano())
		}
	}
	return h, nil
}

// lacks reports whether a call is for a command that the hook does not have, as one of an older release
// may not. Such a call would fail the container.
func (h hook) lacks(call *cdi.Hook) bool {
	// The arguments start with "nvidia-cdi-hook COMMAND" or "nvidia-ctk hook COMMAND".
	command := call.Args[1]
	if command == "hook" {
		command = call.Args[2]
	}
	if _, asked := h.known[command]; !asked {
		h.known[command] = h.has(command)
	}
	return !h.known[command]
}

// has looks for a command's name in the program, which was built for the host and need not run here.
func (h hook) has(command string) bool {
	return slices.Contains(essentialCommands, command) || slices.ContainsFunc(h.programs, func(file string) bool {
		code, _ := os.ReadFile(file)
		return bytes.Contains(code, []byte(command))
	})
}
