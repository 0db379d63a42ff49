package inventory

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"gangline.dev/gangline/internal/agent/discover"
	"gangline.dev/gangline/pkg/apis/v1alpha1"
	"gangline.dev/gangline/pkg/topology"
)

const remedy = "Reset it, reboot the node, or clear the fault with the GPUTopology annotation " + v1alpha1.AnnotationClearFaults + "."

// history is what is remembered of one GPU.
type history struct {
	UUID      string `json:"uuid"`
	Model     string `json:"model"`
	MemoryMiB int64  `json:"memoryMiB"`
	NUMA      int    `json:"numa"`
	// XID is the first error since the GPU was reset or cleared, or 0.
	XID int `json:"xid,omitempty"`
	// Signs is the last reading. One that goes back shows a reset, also one done while the agent
	// was stopped, as a reset usually is.
	Signs discover.Signs `json:"signs,omitzero"`
	// Cleared is the reading at which an administrator declared the GPU sound.
	Cleared discover.Signs `json:"cleared,omitzero"`
	// PeakLinks and PeakSwitchLinks are the most NVLinks that have worked.
	PeakLinks       []int `json:"peakLinks,omitempty"`
	PeakSwitchLinks int   `json:"peakSwitchLinks,omitempty"`
	// HandoverFailed is set since a container of the node started without its GPUs.
	HandoverFailed bool `json:"handoverFailed,omitempty"`

	// energy is kept apart from Signs while the GPU is sound, or every scan would rewrite the file.
	energy uint64
}

// observe takes in a reading of the GPU, which is nil when the GPU is missing.
func (r *history) observe(g *discover.GPU) {
	if g == nil || g.Err != nil {
		return
	}
	now, before := g.Signs, r.Signs
	// A zero that was not read would look like a reset.
	if g.Unread.Uncorrected {
		now.Uncorrected = before.Uncorrected
	}
	if g.Unread.NeedsReset {
		now.NeedsReset = before.NeedsReset
	}
	if g.Unread.Energy {
		now.Energy = max(before.Energy, r.energy)
	}
	if now.Uncorrected < before.Uncorrected || before.NeedsReset && !now.NeedsReset || now.Energy < before.Energy {
		r.XID, r.Cleared, r.Signs.Energy = 0, discover.Signs{}, 0
	}
	r.Signs.Uncorrected, r.Signs.NeedsReset, r.energy = now.Uncorrected, now.NeedsReset, now.Energy
}

func (r *history) raise(xid int) {
	if r.XID == 0 {
		r.XID, r.Signs.Energy = xid, r.energy
	}
}

// forgiveContained keeps a contained memory error from taking the GPU out through the count of errors,
// in which it shows too. The driver asks for a reset if it needs one.
func (r *history) forgiveContained() { r.Cleared.Uncorrected = r.Signs.Uncorrected }

// verdict says why a GPU is unavailable. The reason is empty when it is usable.
func (r *history) verdict(index int, g *discover.GPU) (reason, message string) {
	say := func(reason, format string, args ...any) (string, string) {
		return reason, fmt.Sprintf("GPU %d ", index) + fmt.Sprintf(format, args...)
	}
	switch {
	case g == nil:
		return say(v1alpha1.ReasonLost, "is lost: the driver no longer lists it. Reset it or reboot the node.")
	case g.Err != nil:
		return say(v1alpha1.ReasonLost, "is lost: it does not answer (%v). Reset it or reboot the node.", g.Err)
	case strings.HasSuffix(g.Model, "DGX Display"):
		return say(v1alpha1.ReasonDisplay, "drives the screen.")
	case xidNames[r.XID] != "":
		return say(v1alpha1.ReasonXID, "raised XID %d (%s). %s", r.XID, xidNames[r.XID], remedy)
	case r.XID != 0:
		return say(v1alpha1.ReasonXID, "raised XID %d. %s", r.XID, remedy)
	case r.Signs.Uncorrected > r.Cleared.Uncorrected:
		return say(v1alpha1.ReasonNeedsReset, "has had an uncorrectable memory error. %s", remedy)
	case r.Signs.NeedsReset && !r.Cleared.NeedsReset:
		return say(v1alpha1.ReasonNeedsReset, "needs a reset, says its driver. %s", remedy)
	case g.MIG:
		// The faults above come first, since they hit its instances too. It has no need of the fabric.
		return say(v1alpha1.ReasonMIG, "is in MIG mode.")
	case g.FabricProblem != "":
		return say(v1alpha1.ReasonFabricNotReady, "is not ready: %s. Check that the fabric manager is running.", g.FabricProblem)
	}
	return "", ""
}

// lostLinks updates the peaks, and describes the NVLinks that once worked and now do not. It leaves out
// links to an unavailable GPU, whose own fault explains them.
func (r *history) lostLinks(index int, s *Snapshot) string {
	g := &s.Machine.GPUs[index]
	var lost []string
	r.PeakSwitchLinks = max(r.PeakSwitchLinks, g.SwitchLinks)
	if g.SwitchLinks < r.PeakSwitchLinks {
		lost = append(lost, fmt.Sprintf("%d of %d NVLinks to the NVSwitches", r.PeakSwitchLinks-g.SwitchLinks, r.PeakSwitchLinks))
	}
	r.PeakLinks = append(r.PeakLinks, make([]int, max(0, len(g.Links)-len(r.PeakLinks)))...)
	for peer := range s.Usable().All() {
		now := g.Links[peer]
		r.PeakLinks[peer] = max(r.PeakLinks[peer], now)
		if now < r.PeakLinks[peer] {
			lost = append(lost, fmt.Sprintf("%d of %d NVLinks to GPU %d", r.PeakLinks[peer]-now, r.PeakLinks[peer], peer))
		}
	}
	if lost == nil {
		return ""
	}
	return fmt.Sprintf("GPU %d has lost %s.", index, strings.Join(lost, " and "))
}

// FailHandover remembers that a container started without its GPUs. It marks every GPU, since the cause is the node's.
func (inv *Inventory) FailHandover() {
	for _, r := range inv.GPUs {
		r.HandoverFailed = true
	}
}

// Clear forgets the errors and lost links of the GPUs that an administrator names: indexes or UUIDs
// with commas between, or "all". It clears none unless it knows them all.
func (inv *Inventory) Clear(names string) (topology.Set, error) {
	var set topology.Set
	for name := range strings.SplitSeq(names, ",") {
		name = strings.TrimSpace(name)
		if strings.EqualFold(name, "all") {
			set |= topology.FirstN(len(inv.GPUs))
			continue
		}
		i, err := strconv.Atoi(name)
		if err != nil {
			i = slices.IndexFunc(inv.GPUs, func(r *history) bool { return name != "" && strings.EqualFold(r.UUID, name) })
		}
		if i < 0 || i >= len(inv.GPUs) {
			return 0, fmt.Errorf("annotation %s names %.64q, which is none of this node's %d GPUs: use indexes or UUIDs with commas between, or all",
				v1alpha1.AnnotationClearFaults, name, len(inv.GPUs))
		}
		set |= topology.SetOf(i)
	}
	for i := range set.All() {
		r := inv.GPUs[i]
		r.Signs.Energy, r.HandoverFailed = 0, false
		r.XID, r.Cleared, r.PeakLinks, r.PeakSwitchLinks = 0, r.Signs, nil, 0
	}
	return set, nil
}
