package explain

import (
	"fmt"
	"strings"
	"time"

	"gangline.dev/gangline/pkg/apis/v1alpha1"
	"gangline.dev/gangline/pkg/devices"
	"gangline.dev/gangline/pkg/gang"
)

const (
	refusalsShown = 3
	maxDetail     = 300
)

// Waiting says why the gang with this name waits. It promises only what the planner has tried: the
// reason's remedy, and the start after a hold.
func Waiting(name string, r *gang.Reason, now time.Time) string {
	w := waiting{Reason: r, name: name, now: now}
	switch r.Cause {
	case gang.Reserved:
		return sentences(othersHold(name, w.needs(), r.Hold, now), w.remedy())
	case gang.Booked:
		return sentences(w.booked(), ownHold(r.Hold, now))
	case gang.NoTopology:
		return sentences("Waiting for a GPUTopology:", w.needs()+", and would fit with the new", agree(len(r.Awaited), "node", "nodes"), Nodes(r.Awaited)+",",
			"whose GPUs the agent has yet to describe. Without that, they are used by count after a short wait.")
	case gang.Preempting, gang.MovingOthers, gang.Moving:
		return w.awaitingPods()
	}
	return sentences(w.obstacle(), w.remedy(), w.alsoBooked(), w.settles(), budgetInTheWay(name, r.Budget), gaveUp(r), ownHold(r.Hold, now))
}

// AlsoOverQuota adds to the reason of a gang that does not fit the present nodes.
func AlsoOverQuota(reason string) string {
	return sentences(reason, "More nodes alone would not start it: with the gangs ahead of it, it is also over quota.")
}

// HasTimes reports whether the words for a reason change as time passes.
func HasTimes(r *gang.Reason) bool {
	return !r.Until.IsZero() || r.Booking != nil || r.Hold != nil && (!r.Hold.Start.IsZero() || !r.Hold.From.IsZero())
}

// waiting words one reason.
type waiting struct {
	*gang.Reason
	name string
	now  time.Time
}

func (w waiting) obstacle() string {
	if w.Cause.Never() {
		return w.never()
	}
	needs, free := w.needs(), fmt.Sprintf("%s %s free", Counted(w.Free, "GPU"), agree(w.Free, "is", "are"))
	switch w.Cause {
	case gang.OverQuota:
		return OverQuota(w.Quota, "gang "+w.name)
	case gang.Storage:
		return AwaitingStorage(w.name, w.Detail)
	case gang.NoShare:
		most := "no GPU can take another share"
		if w.Ask.Claim.Count(devices.Instance) > 0 {
			most = "no GPU has another such MIG instance free"
		} else if w.Largest > 0 {
			most = fmt.Sprintf("the most left on one GPU is %d GiB (%s)", w.Largest, w.Where)
		}
		return sentences("Waiting for GPU memory:", needs+", and", w.fits()+":", most+".")
	case gang.NotApart:
		return sentences("Waiting for nodes apart:", needs+",", w.apart()+", and", w.fits(), "now.")
	case gang.TooFewSegments:
		return w.tooFewSegments()
	case gang.GPUsUnavailable:
		return sentences("Waiting for GPUs that are out of use:", needs+w.within()+", and without them", w.fits()+", even if no other job runs.", w.fault())
	case gang.NodesClosed:
		return sentences("Waiting for nodes that are out of service:", needs+w.within()+", and without them", w.fits()+", even if no other job runs.",
			listed("Out of service:", w.Refusals), w.fault())
	case gang.TooFewGPUs:
		return sentences("Waiting for GPUs:", needs+fmt.Sprintf(", and %d of those %d %s free.", w.Free, w.gpus(), agree(w.Free, "is", "are")),
			listed("Ruled out:", w.Refusals), w.lacking())
	case gang.Fragmented:
		return sentences("Waiting for GPUs on one node:", needs+", and", w.fits()+".", free+", but fragmented: the most on one node is",
			fmt.Sprintf("%d (%s).", w.Largest, w.Where), w.lacking())
	case gang.Refused:
		return sentences("Waiting for a suitable node:", needs+", and", w.fits()+".", listed("The nodes with enough free GPUs take no more of its pods:", w.Refusals))
	case gang.NoLinkedSet:
		return sentences("Waiting for NVLink:", needs+", and", w.fits()+".", free+", but", w.noLinkedSet())
	case gang.NoDomain:
		return sentences("Waiting for one", scope(w.Within)+":", needs, "within one, and the best"+named(w.Where),
			fmt.Sprintf("could hold %d of %d now.", w.Fit, w.members()))
	}
	detail, together := "", "but not all at once."
	if w.Detail != "" {
		detail = "The last refusal was: " + period(clip(w.Detail, maxDetail))
	}
	if w.GaveUp {
		together = "but no way was found to place all at once."
	}
	return sentences("Waiting for room:", needs+w.within()+".", free+" and the pods fit apart,", together, w.lacking(), detail)
}

// never words a cause that the end of other gangs would not remove. Whether nodes can be added is not known.
func (w waiting) never() string {
	const (
		lead   = "Does not fit the present nodes:"
		change = "It waits until suitable nodes join, or the job is changed."
	)
	needs, holds := w.needs(), fmt.Sprintf("%d of %d even when empty.", w.Fit, w.members())
	switch w.Cause {
	case gang.NoEligibleNode:
		if len(w.Refusals) == 0 && w.Ask.Count == 0 {
			return sentences("No eligible node:", needs+", but the cluster has no nodes. It waits until some join.")
		}
		if len(w.Refusals) == 0 {
			return sentences("No eligible node:", needs+", but no node offers", v1alpha1.ResourceGPU+".",
				"It waits until one does. If GPU nodes have joined, check that the agent runs on them.")
		}
		return sentences("No eligible node:", needs+",", listed("but every node is ruled out for "+w.blamed()+":", w.Refusals),
			"It waits until suitable nodes join, or the pods' selector, tolerations or requests are changed.")
	case gang.NeverLinked:
		largest := ""
		if w.Largest > 0 {
			largest = fmt.Sprintf("The largest connected set on any of them is %d.", w.Largest)
		}
		return sentences(lead, needs+", and the eligible nodes hold", holds, largest, "A node without a GPUTopology does not count.", change)
	case gang.NeverWithin:
		return sentences(lead, needs+w.within()+", and the largest"+named(w.Where), "holds", holds, unlabelled(w.Within), change)
	case gang.NeverInSegments:
		return sentences(lead, needs+w.within()+", and", w.fits()+", even if no other job runs.", change)
	case gang.NeverApart:
		return sentences(lead, needs+",", w.apart()+", and the eligible nodes hold", holds, change)
	}
	why := w.within() + ", and the eligible nodes hold " + holds
	switch ask := w.Ask; {
	case w.BeyondGPUs:
		why += " They have the GPUs, but too little else: CPUs, memory, host ports, claimed devices or room for pods."
	case w.Together || w.Ask.Claim.Count(devices.Instance) > 0:
	case ask.MemoryGiB > 0 && w.Largest == 0:
		why = ", but no node shares its GPUs."
	case ask.MemoryGiB > w.Largest:
		why = fmt.Sprintf(", but the largest GPU that can be shared has %d GiB.", w.Largest)
	case ask.GPUs() > w.Largest:
		why = fmt.Sprintf(", but the largest eligible node has %d.", w.Largest)
	}
	return sentences(lead, needs+why, listed("Ruled out:", w.Refusals), change)
}

func (w waiting) members() (n int) {
	for _, d := range w.Demand {
		n += d.Members
	}
	return n
}

func (w waiting) gpus() (n int) {
	for _, d := range w.Demand {
		n += d.Members * d.GPUs
	}
	return n
}

func (w waiting) needs() string {
	kind := "GPU"
	if w.Cause == gang.NoLinkedSet || w.Cause == gang.NeverLinked {
		kind = "linked GPU"
	}
	return fmt.Sprintf("gang %s needs %s", w.name, demand(w.Demand, kind))
}

// blamed names the pods that do not fit.
func (w waiting) blamed() string {
	switch {
	case w.Fit == 0:
		return "it"
	case w.members()-w.Fit == 1:
		return "one of its pods"
	}
	return "some of its pods"
}

func (w waiting) fits() string {
	if w.Segments.Count > 0 {
		return w.segmentsFit()
	}
	return fmt.Sprintf("%d of %d %s", w.Fit, w.members(), agree(w.Fit, "fits", "fit"))
}

func (w waiting) within() string {
	if w.Within == "" {
		return w.inSegments()
	}
	return " within one " + scope(w.Within) + w.inSegments()
}

func (w waiting) apart() string {
	text := "each with another value of the node label " + w.Detail + " (pod anti-affinity)"
	if w.Within != "" {
		text += " and all" + w.within()
	}
	return text
}

func (w waiting) fault() string {
	if w.Where == "" {
		return ""
	}
	return sentences("On", w.Where+":", period(clip(w.Detail, maxDetail)), "See kubectl describe gputopology", w.Where+".")
}

func (w waiting) lacking() string {
	switch {
	case w.Lacking == 0:
		return ""
	case w.Cause == gang.TooFewGPUs && w.Lacking > w.gpus()-w.Free:
		return fmt.Sprintf("At least %d more must come free, since each pod's GPUs must be on one node.", w.Lacking)
	}
	return fmt.Sprintf("At least %d more must come free.", w.Lacking)
}

func (w waiting) noLinkedSet() string {
	switch each := w.Ask.GPUs(); {
	case w.Where == "":
		return "they make no further linked set."
	case w.Largest >= each:
		return fmt.Sprintf("those left have no NVLink ring of %d (%s comes closest).", each, w.Where)
	}
	where := "left"
	if w.Fit > 0 {
		where = "on the other nodes"
	}
	return fmt.Sprintf("the largest connected set %s is %d (%s).", where, w.Largest, w.Where)
}

func (w waiting) settles() string {
	if w.Until.IsZero() {
		return ""
	}
	return "From " + When(w.Until, w.now) + " it takes the best there is."
}

func (w waiting) remedy() string {
	const anyLinks = v1alpha1.AnnotationNVLink + ": any"
	switch r := w.Remedy; {
	case r == nil:
		return ""
	case r.AnyLinks && r.NoScope:
		return "Set " + anyLinks + " and remove " + v1alpha1.AnnotationWithin + " to start now."
	case r.AnyLinks:
		return "Set " + anyLinks + " to start now."
	case r.NoScope:
		return "Remove " + v1alpha1.AnnotationWithin + " to start now."
	case r.NoSegments:
		return "Without segments it would start now."
	case r.Movable:
		return "If it resumes from a checkpoint, set " + v1alpha1.AnnotationMovable + `: "true" to use that room until it is needed.`
	case r.Members > 0:
		return "With " + Counted(r.Members, "pod") + " it would start now."
	}
	return "With a " + v1alpha1.AnnotationMaxRuntime + " that ends before then, it may use that room meanwhile."
}

func unlabelled(within string) string {
	if within == gang.WithinNode || within == gang.WithinNVLink {
		return ""
	}
	return "A node without a label for its " + within + " counts as one by itself."
}

func gaveUp(r *gang.Reason) string {
	if !r.GaveUp {
		return ""
	}
	return "The search gave up so as not to hold up other jobs, and may have missed a way. It is repeated from time to time."
}

func demand(all []gang.Demand, kind string) string {
	parts := make([]string, len(all))
	for i, d := range all {
		parts[i] = Counted(d.Members, "pod")
		if d.GPUs == 1 {
			parts[i] += " x 1 GPU"
		} else if d.GPUs > 1 {
			parts[i] += " x " + Counted(d.GPUs, kind)
		} else if d.MemoryGiB > 0 {
			parts[i] += fmt.Sprintf(" x %d GiB of a GPU", d.MemoryGiB)
		}
	}
	return strings.Join(parts, " and ")
}

func refusals(all []gang.Refusal) string {
	var parts []string
	for _, r := range all[:min(len(all), refusalsShown)] {
		parts = append(parts, fmt.Sprintf("%s (%s)", strings.TrimSuffix(clip(r.Text, maxDetail), "."), Counted(r.Nodes, "node")))
	}
	if more := len(all) - refusalsShown; more > 0 {
		parts = append(parts, "and "+Counted(more, "other cause"))
	}
	return strings.Join(parts, "; ")
}

// listed is a sentence of refusals, or empty if there are none.
func listed(lead string, all []gang.Refusal) string {
	if len(all) == 0 {
		return ""
	}
	return lead + " " + refusals(all) + "."
}

func scope(within string) string {
	if within == gang.WithinNVLink {
		return "NVLink domain"
	}
	return within
}

func named(where string) string {
	if where == "" {
		return ""
	}
	return " (" + where + ")"
}

func period(text string) string { return strings.TrimRight(text, ". ") + "." }
