// Package inventory turns scans of a machine into the GPUs that can be used. It remembers what one
// scan cannot tell: which GPU had which index, which has failed, and which links once worked. The
// memory outlasts the agent and ends at a reboot. It calls neither NVML nor Kubernetes.
package inventory

import (
	"slices"
	"strings"

	"gangline.dev/gangline/internal/agent/containers"
	"gangline.dev/gangline/internal/agent/discover"
	"gangline.dev/gangline/internal/agent/role"
	"gangline.dev/gangline/internal/gputopology"
	"gangline.dev/gangline/pkg/apis/v1alpha1"
	"gangline.dev/gangline/pkg/topology"
)

// Snapshot is the machine at one moment. It is not changed once it is shared.
type Snapshot struct {
	Machine *topology.Machine
	Clique  string
	// Unavailable and Degraded have at most one entry for a GPU.
	Unavailable, Degraded []v1alpha1.GPUFault
	// Split has the GPUs that are in MIG mode, faulted or not.
	Split topology.Set
	// NoDriver says why there is no driver, or is empty.
	NoDriver string
	// Upgrading is set if that is because the driver is being replaced.
	Upgrading bool
	// DeviceFiles has the index of the GPU behind each name such as nvidia3.
	DeviceFiles map[string]int
	// Sharing is nil unless shares are offered.
	Sharing *v1alpha1.GPUSharing
	// Role is the one for which the snapshot was made.
	Role     role.Role
	Handover Handover
}

// Handover is how containers get their GPUs.
type Handover struct {
	containers.Setup
	// Devices and Switches are for NVIDIA's runtime. Devices has, by UUID and then by path in a container,
	// the host's path of each device file. Switches has the variables to set to "enabled".
	Devices  map[string]map[string]string
	Switches []string
	// Obstacles says why they would not, with one entry for each reason.
	Obstacles []v1alpha1.GPUFault
	// Failed has the GPUs that have not been cleared since a container started without its own.
	Failed topology.Set
}

// Pool returns the GPUs that are meant for jobs, faulted or not. One in MIG mode, for example, is not.
func (s *Snapshot) Pool() topology.Set { return s.without(gputopology.SetAside) &^ s.Split }

// Present returns the GPUs of the pool that answer, faulted or not.
func (s *Snapshot) Present() topology.Set {
	return s.Pool() & s.without(func(reason string) bool { return reason == v1alpha1.ReasonLost })
}

// Usable returns the GPUs that a new pod may get.
func (s *Snapshot) Usable() topology.Set { return s.without(func(string) bool { return true }) }

// without returns all GPUs but those that are unavailable for a reason that matches.
func (s *Snapshot) without(matches func(reason string) bool) topology.Set {
	set := topology.FirstN(len(s.Machine.GPUs))
	for _, f := range s.Unavailable {
		if matches(f.Reason) {
			set &^= topology.SetOf(int(f.Index))
		}
	}
	return set
}

// NoDriverReason returns the reason that goes with NoDriver.
func (s *Snapshot) NoDriverReason() string {
	if s.Upgrading {
		return v1alpha1.ReasonDriverUpgrade
	}
	return v1alpha1.ReasonNoDriver
}

// Set returns the GPUs behind some device IDs, leaving out those that the machine does not have. An
// ID is a UUID, a part of a GPU as in UUID::3, or a device file's name, which GKE's plugin uses.
func (s *Snapshot) Set(ids []string) topology.Set {
	var set topology.Set
	for _, id := range ids {
		id, _, _ = strings.Cut(id, "::")
		if i, ok := s.DeviceFiles[id]; ok {
			set |= topology.SetOf(i)
		} else if i := slices.IndexFunc(s.Machine.GPUs, func(g topology.GPU) bool { return g.UUID == id }); i >= 0 && id != "" {
			set |= topology.SetOf(i)
		}
	}
	return set
}

// UUIDs names the GPUs of a set, in the order of their indexes.
func (s *Snapshot) UUIDs(set topology.Set) []string {
	var uuids []string
	for i := range set.All() {
		uuids = append(uuids, s.Machine.GPUs[i].UUID)
	}
	return uuids
}

// Withhold makes a usable GPU unavailable.
func (s *Snapshot) Withhold(index int, reason, message string) {
	s.Unavailable = append(s.Unavailable, s.fault(index, reason, message))
	slices.SortFunc(s.Unavailable, func(a, b v1alpha1.GPUFault) int { return int(a.Index - b.Index) })
	s.Degraded = slices.DeleteFunc(s.Degraded, func(f v1alpha1.GPUFault) bool { return int(f.Index) == index })
}

// Undeliverable records that a container would not get these GPUs, and withholds those that are usable.
func (s *Snapshot) Undeliverable(gpus topology.Set, reason, message string) {
	if gpus != 0 && !slices.ContainsFunc(s.Handover.Obstacles, func(f v1alpha1.GPUFault) bool { return f.Reason == reason }) {
		s.Handover.Obstacles = append(s.Handover.Obstacles, v1alpha1.GPUFault{Reason: reason, Message: message})
	}
	for i := range (gpus & s.Usable()).All() {
		s.Withhold(i, reason, message)
	}
}

func (s *Snapshot) fault(index int, reason, message string) v1alpha1.GPUFault {
	return v1alpha1.GPUFault{Index: int32(index), UUID: s.Machine.GPUs[index].UUID, Reason: reason, Message: message}
}

// Inventory is the memory of one machine since it booted. Only one goroutine may use it.
type Inventory struct {
	memory
	path  string
	saved []byte
	// ignored lists the XIDs that take no GPU out.
	ignored []int
}

// Update takes in a scan and the XIDs raised before it.
func (inv *Inventory) Update(scan *discover.Scan, xids []discover.XID) *Snapshot {
	at := inv.match(scan)
	s := &Snapshot{Machine: inv.machine(scan, at), Clique: scan.Clique, DeviceFiles: map[string]int{}}
	for i, r := range inv.GPUs {
		var g *discover.GPU
		if at[i] >= 0 {
			g = &scan.GPUs[at[i]]
			if g.DeviceFile != "" {
				s.DeviceFiles[g.DeviceFile] = i
			}
			if g.MIG {
				s.Split |= topology.SetOf(i)
			}
		}
		if r.HandoverFailed {
			s.Handover.Failed |= topology.SetOf(i)
		}
		sound := r.Signs.Uncorrected <= r.Cleared.Uncorrected
		r.observe(g)
		for _, xid := range xids {
			if xid.UUID == r.UUID && !slices.Contains(inv.ignored, xid.Code) {
				r.raise(xid.Code)
			}
			if xid.UUID == r.UUID && xid.Code == xidContained && sound {
				r.forgiveContained()
			}
		}
		if reason, message := r.verdict(i, g); reason != "" {
			s.Withhold(i, reason, message)
		}
	}
	for i := range s.Usable().All() {
		if message := inv.GPUs[i].lostLinks(i, s); message != "" {
			s.Degraded = append(s.Degraded, s.fault(i, v1alpha1.ReasonLinkDown, message))
		}
	}
	return s
}

// WithoutDriver returns the GPUs that were seen since the machine booted, all unavailable.
func (inv *Inventory) WithoutDriver(why string, upgrading bool) *Snapshot {
	s := &Snapshot{Machine: inv.machine(&discover.Scan{}, slices.Repeat([]int{-1}, len(inv.GPUs))), NoDriver: why, Upgrading: upgrading}
	message := "The NVIDIA driver is not running."
	if upgrading {
		message = why
	}
	for i := range inv.GPUs {
		s.Withhold(i, s.NoDriverReason(), message)
	}
	return s
}

// match returns, for each index, the position of its GPU in the scan, or -1. NVML closes the gap
// that a missing GPU leaves, and gives no UUID for one that does not answer.
func (inv *Inventory) match(scan *discover.Scan) []int {
	at := slices.Repeat([]int{-1}, len(inv.GPUs))
	for pos, g := range scan.GPUs {
		if i := slices.IndexFunc(inv.GPUs, func(r *history) bool { return r.UUID == g.UUID }); g.UUID != "" && i >= 0 {
			at[i] = pos
		}
	}
	for pos, g := range scan.GPUs {
		if slices.Contains(at, pos) {
			continue
		}
		// A silent GPU is one of those that are missing. One with a new UUID can only be a GPU
		// that has been silent from the start.
		i := 0
		for i < len(at) && (at[i] >= 0 || g.UUID != "" && inv.GPUs[i].UUID != "") {
			i++
		}
		if i < len(at) {
			at[i] = pos
		} else if i < topology.MaxGPUs {
			at, inv.GPUs = append(at, pos), append(inv.GPUs, &history{NUMA: topology.UnknownNUMA})
		}
	}
	for i, pos := range at {
		if pos < 0 {
			continue
		}
		r, g := inv.GPUs[i], &scan.GPUs[pos]
		if g.UUID != "" {
			r.UUID = g.UUID
		}
		if g.Err == nil {
			r.Model, r.MemoryMiB, r.NUMA = g.Model, g.MemoryMiB, g.NUMA
		}
	}
	return at
}

// machine puts a scan in the order of the indexes. A missing GPU keeps its name and has no links.
func (inv *Inventory) machine(scan *discover.Scan, at []int) *topology.Machine {
	m := &topology.Machine{NICs: scan.NICs, LinkGBps: scan.LinkGBps}
	for i, r := range inv.GPUs {
		g := topology.GPU{
			UUID: r.UUID, Model: r.Model, MemoryMiB: r.MemoryMiB, NUMA: r.NUMA,
			Links:    make([]int, len(at)),
			Paths:    slices.Repeat([]topology.Path{topology.PathSys}, len(at)),
			NICPaths: slices.Repeat([]topology.Path{topology.PathSys}, len(scan.NICs)),
		}
		g.Paths[i] = topology.PathSelf
		if at[i] >= 0 {
			seen := &scan.GPUs[at[i]]
			g.SwitchLinks, g.NICPaths = seen.SwitchLinks, seen.NICPaths
			for j, pos := range at {
				if pos >= 0 {
					g.Links[j], g.Paths[j] = seen.Links[pos], seen.Paths[pos]
				}
			}
		}
		m.GPUs = append(m.GPUs, g)
	}
	return m
}
