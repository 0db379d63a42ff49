// Package machines describes well-known GPU machines, and loads others from files. It knows nothing of
// Kubernetes.
package machines

import (
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"slices"
	"strings"

	"gangline.dev/gangline/internal/textfile"
	"gangline.dev/gangline/pkg/topology"
)

// MaxFileMiB limits the description of a machine. That of 64 GPUs takes about 30 KiB.
const MaxFileMiB = 4

// Names lists the built-in machines.
func Names() []string { return slices.Sorted(maps.Keys(builtIn)) }

// BuiltIn returns a new copy of the built-in machine with that name, in any case. Its UUIDs are empty.
func BuiltIn(name string) (*topology.Machine, bool) {
	d, ok := builtIn[strings.ToLower(strings.TrimSpace(name))]
	if !ok {
		return nil, false
	}
	return d.machine(), true
}

// Load returns a built-in machine, or else imports a file with the output of nvidia-smi topo -m.
func Load(nameOrFile string) (*topology.Machine, error) {
	if m, ok := BuiltIn(nameOrFile); ok {
		return m, nil
	}
	file, err := Open(nameOrFile)
	if err != nil {
		return nil, err
	}
	defer func() { _ = file.Close() }()
	text, err := textfile.Read(file, MaxFileMiB)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", nameOrFile, err)
	}
	m, err := topology.Import(text, topology.ImportOptions{})
	if err != nil {
		return nil, fmt.Errorf("%s: %w", nameOrFile, err)
	}
	return m, nil
}

// Open opens a file that describes a machine. If there is none, the error lists the built-in machines.
func Open(name string) (*os.File, error) {
	file, err := os.Open(name)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf("%q is neither a file nor a built-in machine (%s)", name, strings.Join(Names(), ", "))
	}
	return file, err
}
