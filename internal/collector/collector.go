// Package collector paces Go's garbage collector by a target for the memory of the process.
package collector

import (
	"context"
	"os"
	"runtime/debug"
	"runtime/metrics"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"
)

const (
	// mostGarbagePercent is how far the heap may grow between two collections while memory is plentiful.
	mostGarbagePercent = 300
	// programBytes is what the program's own code takes of the target, which Go's limit does not count.
	programBytes = 96 << 20
)

// Pace has Go collect garbage seldom while the process stays within a number of bytes, and
// more often as it nears that. GOGC or GOMEMLIMIT in the environment turn it off.
func Pace(ctx context.Context, target int64) {
	if os.Getenv("GOGC") != "" || os.Getenv("GOMEMLIMIT") != "" {
		return
	}
	debug.SetGCPercent(mostGarbagePercent)
	samples := []metrics.Sample{
		{Name: "/gc/heap/live:bytes"}, {Name: "/memory/classes/total:bytes"},
		{Name: "/memory/classes/heap/objects:bytes"}, {Name: "/memory/classes/heap/free:bytes"}, {Name: "/memory/classes/heap/released:bytes"},
	}
	wait.UntilWithContext(ctx, func(context.Context) {
		metrics.Read(samples)
		bytes := func(i int) int64 { return int64(samples[i].Value.Uint64()) }
		live, total, heap := bytes(0), bytes(1), bytes(2)+bytes(3)+bytes(4)
		debug.SetMemoryLimit(memoryLimit(target, live, total-heap))
	}, time.Second)
}

// memoryLimit gives way to a cluster that is too large for the target. With a fixed limit, Go would
// then spend half of the CPU on collecting. Overhead is the memory that holds no objects, such as stacks.
func memoryLimit(target, live, overhead int64) int64 {
	return max(target-programBytes, overhead+live+max(live/2, 32<<20))
}
