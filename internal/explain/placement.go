package explain

import (
	"fmt"
	"path"
	"slices"
	"strings"

	"gangline.dev/gangline/internal/request"
	"gangline.dev/gangline/pkg/devices"
	"gangline.dev/gangline/pkg/gang"
	"gangline.dev/gangline/pkg/quota"
)

// Placement says in one sentence where a member of a plan runs, on what links, and why there.
// HasChannel tells whether the pod claims the IMEX channel that NVLink between nodes needs.
func Placement(plan *gang.Plan, a gang.Assignment, hasChannel bool) string {
	why := Extent(plan, hasChannel || a.Member.Devices.GPUs() == 0)
	switch {
	case plan.MoreRivals:
		why = fmt.Sprintf("the best of %d or more nodes that fit", plan.Rivals)
	case plan.Rivals > 1:
		why = fmt.Sprintf("the best of %d nodes that fit", plan.Rivals)
	case plan.Rivals == 1:
		why = "no other node suits it as well"
	}
	if a.Segment != nil {
		why = Segment(a.Segment) + "; " + why
	}
	return Noting(Clip(place(a)+"; "+why+"."), guestNote(plan))
}

// Placed sums a plan up for the job that it belongs to.
func Placed(name string, plan *gang.Plan) string {
	const shown = 4
	var places []string
	for _, a := range plan.Assignments[:min(len(plan.Assignments), shown)] {
		places = append(places, place(a))
	}
	if more := len(plan.Assignments) - shown; more > 0 {
		places = append(places, fmt.Sprintf("and %d more", more))
	}
	if plan.Extent.Members > 1 {
		places = append(places, Extent(plan, true))
	}
	return Noting(sentences("Placed", Counted(len(plan.Assignments), "pod"), "of gang", name+":", strings.Join(slices.Compact(places), "; ")+"."), guestNote(plan))
}

func place(a gang.Assignment) string { return gpusOf(a) + besides(a) }

func gpusOf(a gang.Assignment) string {
	switch {
	case a.Member.Devices.Claim.Count(devices.Instance) > 0:
		return a.Node + " " + GPUs(a.GPUs) + ": MIG instance " + claimedDevices(a, devices.Instance)
	case a.Member.Devices.MemoryGiB > 0:
		return Share(a.Node, a.GPUs, a.Member.Devices.MemoryGiB)
	case a.Member.Devices.GPUs() == 0 && instancesIn(a.Member.Charge) != "":
		return a.Node + ", " + instancesIn(a.Member.Charge) + " from its device plugin"
	case a.Member.Devices.GPUs() == 0:
		return a.Node + ", no GPUs"
	case a.GPUs == 0:
		return fmt.Sprintf("%s, %s by count: the node has no GPUTopology, so links are not known", a.Node, Counted(a.Member.Devices.GPUs(), "GPU"))
	}
	return a.Node + " " + Rated(a.GPUs, a.Quality)
}

// instancesIn words the MIG instances among some requests, like "2 MIG instances 1g.10gb".
func instancesIn(requests quota.Resources) string {
	var parts []string
	for name, amount := range requests {
		if request.InstancePart(name) > 0 {
			parts = append(parts, Counted(int(amount/1000), "MIG instance")+" "+strings.TrimPrefix(path.Base(name), "mig-"))
		}
	}
	slices.Sort(parts)
	return strings.Join(parts, " and ")
}

// Extent says how far a planned gang reaches. It gives no bandwidth between pods, since NCCL normally
// treats two pods as two hosts. Unless imexSettled, it warns that NVLink between nodes needs a claim.
func Extent(plan *gang.Plan, imexSettled bool) string {
	e := plan.Extent
	switch {
	case e.Members <= 1:
		return "the best place that is free"
	case e.Nodes == 1 && e.Scope == gang.WithinNVLink:
		return fmt.Sprintf("the gang's %d pods share one NVLink island there, though NCCL normally uses NVLink only inside a pod", e.Members)
	case e.Nodes == 1:
		return fmt.Sprintf("the gang's %d pods share this node", e.Members)
	}
	text := fmt.Sprintf("the gang's %d pods are on %d nodes", e.Members, e.Nodes)
	switch e.SpansScope {
	case gang.WithinNode:
	case gang.WithinNVLink:
		text += " in " + Counted(e.Spans, "NVLink clique")
	default:
		text += fmt.Sprintf(" in %d %s domains", e.Spans, e.SpansScope)
	}
	switch e.Scope {
	case "":
		text += ", the fewest that hold them"
	case gang.WithinNVLink:
		text += " inside NVLink clique " + e.Domain
	default:
		text += fmt.Sprintf(" inside %s %s", e.Scope, e.Domain)
	}
	if !imexSettled && e.UsesClique() {
		text += "; NVLink between nodes also needs a ComputeDomain claim (an IMEX channel), and this pod has none"
	}
	return text
}
