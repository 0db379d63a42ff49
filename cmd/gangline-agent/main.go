// Command gangline-agent runs on each GPU node. It publishes the node's GPUs and their wiring,
// watches their health, and gives each container the GPUs that the scheduler assigned.
package main

import (
	"context"
	"fmt"
	"os"
	"os/signal"
	"syscall"

	"github.com/NVIDIA/go-nvml/pkg/nvml"

	"gangline.dev/gangline/internal/agent"
	"gangline.dev/gangline/internal/agent/overdue"
)

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err := agent.Run(ctx, os.Args[1:], agent.Process{
		LoadNVML: func(library string) nvml.Interface { return nvml.New(nvml.WithLibraryPath(library)) },
		Kill:     overdue.Kill,
		Stdout:   os.Stdout,
		Stderr:   os.Stderr,
	})
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, "gangline-agent:", err)
		os.Exit(1)
	}
}
