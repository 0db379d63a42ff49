package agent

import (
	"context"
	"maps"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"

	"gangline.dev/gangline/internal/agent/claimed"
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
	driver *driver.Driver
	spec   *driver.Spec
	// lackedFiles is set if the host lacked a device file at the last scan.
	lackedFiles bool
	// runtime is the last answer, which stands while the runtime restarts.
	runtime containers.Runtime
}

// prepare completes a snapshot.
func (h *handover) prepare(ctx context.Context, s *inventory.Snapshot) {
	if runtime, ok := containers.Ask(ctx, h.hostRoot, h.runtimeSockets); ok {
		h.runtime = runtime
	}
	s.Handover.Runtime, s.Handover.Observing = h.runtime, s.Role.Observing
	byVariable := h.handover == "envvar" || h.handover == "auto" && h.runtime.CDIOff && h.runtime.NVIDIAByDefault
	// A DRA driver has no other way than CDI.
	s.Handover.CDI = s.Role.DRA || !s.Role.Observing && !byVariable
	if s.Handover.CDI && h.runtime.CDIOff {
		s.Undeliverable(s.Present(), v1alpha1.ReasonCDIDisabled, explain.CDIDisabled)
	}
	switch {
	case s.Role.Observing:
	case byVariable:
		h.prepareVariables(s)
	default:
		h.prepareCDI(s)
	}
	s.Undeliverable(s.Handover.Failed, v1alpha1.ReasonHandoverFailed, explain.HandoverFailed(s.Role.Observing && !s.Role.DRA, s.Handover.CDI))
}

func (h *handover) prepareCDI(s *inventory.Snapshot) {
	if h.lackedFiles {
		h.spec.Refresh()
	}
	h.lackedFiles = false
	for _, file := range slices.Sorted(maps.Keys(s.DeviceFiles)) {
		gpu := topology.SetOf(s.DeviceFiles[file]) & s.Present()
		if missing := h.driver.MissingFiles(file); gpu != 0 && len(missing) > 0 {
			h.lackedFiles = true
			s.Undeliverable(gpu, v1alpha1.ReasonNoDeviceFile, explain.NoDeviceFile(missing))
		}
	}
	// Faulted GPUs are described too, for the containers that hold them.
	failed := h.spec.Cover(s.UUIDs(s.Present()), h.driver.Extras(h.extraDevices))
	for i := range s.Present().All() {
		if err := failed[s.Machine.GPUs[i].UUID]; err != nil {
			s.Undeliverable(topology.SetOf(i), v1alpha1.ReasonNoCDISpec, explain.NoCDISpec(err))
		}
	}
}

// prepareVariables lists the device files too, although NVIDIA's runtime adds them itself and makes those
// that are missing. The container runtime does not know of files added that way, and would revoke them
// when it next updates the container's cgroup.
func (h *handover) prepareVariables(s *inventory.Snapshot) {
	extras := h.driver.Extras(h.extraDevices)
	for _, e := range extras {
		s.Handover.Switches = append(s.Handover.Switches, e.Variable)
	}
	common := h.driver.CommonFiles(extras)
	s.Handover.Devices = map[string]map[string]string{}
	for file, i := range s.DeviceFiles {
		files := h.driver.GPUFiles(file)
		maps.Copy(files, common)
		s.Handover.Devices[s.Machine.GPUs[i].UUID] = files
	}
}

// auditContainers warns each pod whose container started without its GPUs, and takes the GPUs out if the
// next container would too. It returns when ctx ends.
func auditContainers(ctx context.Context, m *monitor, api *cluster.Cluster, claims *claimed.Ledger) {
	auditor := containers.Auditor{HostRoot: m.hostRoot}
	wait.UntilWithContext(ctx, func(context.Context) {
		if s := m.snapshot(); s != nil && s.NoDriver == "" {
			pods, _ := api.WatchedPods()
			for _, f := range auditor.Audit(pods, claims.Holdings(ctx, pods), s.Handover.Setup, time.Now()) {
				api.Warn(f.Pod, "StartedWithoutGPUs", explain.StartedWithoutGPUs(f.Container, m.node, f.OwnDoing))
				if f.Unexplained {
					m.failHandover()
				}
			}
		}
	}, min(m.scanEvery, lookEvery))
}
