package agent

import (
	"context"
	"time"

	"gangline.dev/gangline/internal/agent/cluster"
	"gangline.dev/gangline/internal/agent/containers"
	"gangline.dev/gangline/internal/agent/driver"
	"gangline.dev/gangline/internal/agent/inventory"
	"gangline.dev/gangline/internal/explain"
	"gangline.dev/gangline/pkg/apis/v1alpha1"
	"gangline.dev/gangline/pkg/topology"
)

// handover works out how containers get their GPUs, and withholds the GPUs that they would not get.
// It calls NVML, so it belongs to the monitor's goroutine.
type handover struct {
	*options
	spec *driver.Spec
	// runtime is the last answer, which stands while the runtime restarts.
	runtime containers.Runtime
}

// prepare completes a snapshot. Failed has the GPUs that are out since a container started without its own.
func (h *handover) prepare(ctx context.Context, s *inventory.Snapshot, failed topology.Set) {
	if runtime, ok := containers.Ask(ctx, h.hostRoot, h.runtimeSockets); ok {
		h.runtime = runtime
	}
	s.Handover.Runtime, s.Handover.Observing = h.runtime, s.Role.Observing
	if !s.Role.Observing {
		byVariable := h.handover == "envvar" || h.handover == "auto" && h.runtime.CDIOff && h.runtime.NVIDIAByDefault
		s.Handover.CDI = !byVariable
	}
	if s.Handover.CDI {
		h.prepareCDI(s)
	}
	s.Undeliverable(failed, v1alpha1.ReasonHandoverFailed, explain.HandoverFailed(s.Role.Observing, s.Handover.CDI))
}

func (h *handover) prepareCDI(s *inventory.Snapshot) {
	if h.runtime.CDIOff {
		s.Undeliverable(present(s), v1alpha1.ReasonCDIDisabled, explain.CDIDisabled)
	}
	// Faulted GPUs are described too, for the containers that hold them.
	failed := h.spec.Cover(s.UUIDs(present(s)))
	for i := range present(s).All() {
		if err := failed[s.Machine.GPUs[i].UUID]; err != nil {
			s.Undeliverable(topology.SetOf(i), v1alpha1.ReasonNoCDISpec, explain.NoCDISpec(err))
		}
	}
}

// auditContainers warns each pod whose container started without its GPUs, and takes the GPUs out if the
// next container would too. It returns when ctx ends.
func auditContainers(ctx context.Context, m *monitor, api *cluster.Cluster) {
	auditor := containers.Auditor{HostRoot: m.hostRoot}
	for {
		if s := m.snapshot(); s != nil && s.NoDriver == "" {
			pods, _ := api.WatchedPods()
			for _, f := range auditor.Audit(pods, s.Handover.Terms, time.Now()) {
				api.Warn(f.Pod, "StartedWithoutGPUs", explain.StartedWithoutGPUs(f.Container, m.node, f.OwnDoing))
				if f.Unexplained {
					m.failHandover()
				}
			}
		}
		select {
		case <-ctx.Done():
			return
		case <-time.After(min(m.scanEvery, lookEvery)):
		}
	}
}
