package simgpu

import (
	"context"
	"io"
	"os"
	"path/filepath"
	"slices"

	"github.com/NVIDIA/go-nvml/pkg/nvml"

	"gangline.dev/gangline/internal/agent"
)

// RunAgent runs the real agent with the given flags on the machine in dir, until ctx ends.
func RunAgent(ctx context.Context, dir string, args []string, stdout, stderr io.Writer) error {
	// Of a repeated flag the last one counts: args may slow the scans, but not leave the simulated machine.
	args = slices.Concat([]string{"--scan-interval=250ms", "--usage-interval=1s"}, args, []string{"--host-root=" + HostRoot(dir)})
	return agent.Run(ctx, args, agent.Process{
		LoadNVML: func(string) nvml.Interface { return NVML(dir) },
		Kill:     func(process *os.File) error { return kill(dir, filepath.Base(process.Name())) },
		Stdout:   stdout, Stderr: stderr,
	})
}
