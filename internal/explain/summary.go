package explain

import (
	"cmp"
	"fmt"
	"strings"
	"time"

	"gangline.dev/gangline/pkg/apis/v1alpha1"
	"gangline.dev/gangline/pkg/gang"
	"gangline.dev/gangline/pkg/topology"
)

var headlines = map[gang.Cause]string{
	gang.OverQuota:       "Over quota",
	gang.NoEligibleNode:  "No eligible node",
	gang.NeverFits:       "Nodes too few or small",
	gang.NeverLinked:     "Nodes lack the links",
	gang.NeverWithin:     "No domain is large enough",
	gang.NeverApart:      "Too few nodes apart",
	gang.NeverInSegments: "Domains lack segments",
	gang.TooFewSegments:  "Too few segments fit",
	gang.NotApart:        "No room on nodes apart",
	gang.GPUsUnavailable: "GPUs out of use",
	gang.NodesClosed:     "Nodes out of service",
	gang.TooFewGPUs:      "Too few GPUs free",
	gang.Fragmented:      "Free GPUs are scattered",
	gang.Refused:         "No suitable node",
	gang.NoLinkedSet:     "Waiting for NVLink",
	gang.NoDomain:        "No domain has room",
	gang.NotTogether:     "No room for all pods",
	gang.NoShare:         "Too little GPU memory",
	gang.Storage:         "Waiting for storage",
	gang.Reserved:        "Behind a reservation",
	gang.Booked:          "Behind a booking",
	gang.Preempting:      "Preempting others",
	gang.NoTopology:      "Waiting for a topology",
	gang.MovingOthers:    "Moving others",
	gang.Moving:          "Being moved",
	"Incomplete":         "Pods are missing",
	"Blocked":            "Cannot be scheduled",
	"TimedOut":           "Timed out",
	"Retrying":           "Trying again",
	"":                   "Not yet planned",
}

// Headline gives a waiting gang's cause in a few words, for a table.
func Headline(cause string) string { return cmp.Or(headlines[gang.Cause(cause)], cause) }

// Size says how large a gang is: "2 pods, 8 GPUs".
func Size(g *v1alpha1.GangSummary) string {
	size := Counted(int(g.Pods), "pod")
	if g.GPUs > 0 {
		size += ", " + Counted(int(g.GPUs), "GPU")
	}
	if g.MemoryGiB > 0 {
		size += fmt.Sprintf(", %d GiB of GPU", g.MemoryGiB)
	}
	return size
}

// Demand says what pods ask for: "2 pods x 4 GPUs".
func Demand(all []gang.Demand) string { return demand(all, "GPU") }

// Holding names whole GPUs and shares of one node.
func Holding(whole topology.Set, shares []v1alpha1.GPUShare) string {
	var parts []string
	if whole != 0 || len(shares) == 0 {
		parts = append(parts, GPUs(whole))
	}
	for _, s := range shares {
		parts = append(parts, fmt.Sprintf("%d GiB of GPU %d", s.MemoryGiB, s.GPU))
	}
	return strings.Join(parts, ", ")
}

// Reservation says what is kept for a waiting gang, or is empty.
func Reservation(r *v1alpha1.Reservation, now time.Time) string {
	if r == nil {
		return ""
	}
	what := cmp.Or(Nodes(r.Nodes), "quota")
	switch {
	case r.From != nil:
		return what + " from " + When(r.From.Time, now)
	case r.Start == nil:
		return what
	}
	return what + ", free by " + When(r.Start.Time, now)
}

// Nodes names the first few of some nodes.
func Nodes(names []string) string { return First(4, names) }

// NeedsChange reports whether only a change to the job, or to the nodes, removes a cause.
func NeedsChange(cause string) bool {
	return gang.Cause(cause).Never() || cause == "Blocked" || cause == "TimedOut"
}

// WhyIdle says why no pod can get a GPU that works and that nothing holds. Closed is as in NodeUse.
func WhyIdle(closed string, offered, all int) string {
	switch closed {
	case "":
		return fmt.Sprintf("the kubelet offers only %d of the node's %d GPUs", offered, all)
	case "NotReady":
		return "the node is not ready"
	case "New":
		return "the node is new, and its GPUTopology is awaited"
	case "Avoided":
		return "the node is avoided, since it has rejected pods"
	}
	return "the node is " + strings.ToLower(closed)
}
