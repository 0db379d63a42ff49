package explain

import (
	"fmt"
	"strings"
	"time"

	"gangline.dev/gangline/pkg/apis/v1alpha1"
	"gangline.dev/gangline/pkg/gang"
)

const (
	refusalsShown = 3
	maxDetail     = 300
	clockTime     = "15:04 UTC"
)

// Waiting says why the gang with this name waits, and what would help.
func Waiting(name string, r *gang.Reason, _ time.Time) string {
	if r.Cause == gang.Reserved || r.Cause == gang.Preempting {
		return obstacle(name, r)
	}
	return sentences(obstacle(name, r), budgetInTheWay(name, r.Budget), gaveUp(r), ownHold(r.Hold))
}

func obstacle(name string, r *gang.Reason) string {
	if r.Cause == gang.OverQuota {
		return Clip(OverQuota(r.Quota, "gang "+name))
	}
	if r.Cause == gang.Storage {
		return AwaitingStorage(name, r.Detail)
	}
	members, gpus := 0, 0
	for _, d := range r.Demand {
		members, gpus = members+d.Members, gpus+d.Members*d.GPUs
	}
	kind := "GPU"
	if r.Cause == gang.NoLinkedSet || r.Cause == gang.NeverLinked {
		kind = "linked GPU"
	}
	needs := fmt.Sprintf("gang %s needs %s", name, demand(r.Demand, kind))
	fits := fmt.Sprintf("%d of %d %s", r.Fit, members, agree(r.Fit, "fits", "fit"))
	free := fmt.Sprintf("%s %s free", Counted(r.Free, "GPU"), agree(r.Free, "is", "are"))

	switch r.Cause {
	case gang.Reserved:
		return othersHold(name, needs, r.Hold)
	case gang.Preempting:
		return sentences("Waiting for pods to end:", needs+", and starts on", Nodes(r.Hold.Nodes), "when",
			Counted(r.Hold.Awaited, "more pod"), agree(r.Hold.Awaited, "has", "have"), "ended. The GPUs are kept for it.")
	case gang.NoShare:
		most := "no GPU can take another share"
		if r.Largest > 0 {
			most = fmt.Sprintf("the most left on one GPU is %d GiB (%s)", r.Largest, r.Where)
		}
		return sentences("Waiting for GPU memory:", needs+", and", fits+":", most+".", "A smaller share would start sooner.")
	case gang.NoEligibleNode:
		return sentences("No eligible node:", needs+", but every node that could serve is ruled out:", refusals(r.Refusals)+".",
			"Change the pods' selector, tolerations or requests, or the nodes.")
	case gang.NeverFits:
		return sentences("Can never fit:", needs+",", neverFits(r, members, gpus), ruledOut(r.Refusals))
	case gang.NeverLinked:
		largest := ""
		if r.Largest > 0 {
			largest = fmt.Sprintf("The largest linked set on any of them is %d.", r.Largest)
		}
		return sentences("Can never fit:", needs+", and the eligible nodes hold", fmt.Sprintf("%d of %d even when empty.", r.Fit, members), largest,
			"A node without a GPUTopology does not count. Ask for fewer GPUs a pod, or set", v1alpha1.AnnotationNVLink+": any.")
	case gang.NeverWithin:
		return sentences("Can never fit:", needs, "within one", scope(r.Within)+", and the largest"+named(r.Where),
			fmt.Sprintf("holds %d of %d even when empty.", r.Fit, members), "Use fewer pods, or widen or remove", v1alpha1.AnnotationWithin+".")
	case gang.NeverApart:
		return sentences("Can never fit:", needs+",", apart(r)+", and the eligible nodes hold", fmt.Sprintf("%d of %d even when empty.", r.Fit, members),
			"Use fewer pods, or make the anti-affinity a preferred one.")
	case gang.NotApart:
		return sentences("Waiting for nodes apart:", needs+",", apart(r)+", and", fits, "now.", "A preferred anti-affinity would start sooner.")
	case gang.GPUsUnavailable:
		return sentences("Waiting for GPUs that are out of use:", needs+", and without them", fits+".",
			"On", r.Where+":", period(clip(r.Detail, maxDetail)), "See kubectl describe gputopology", r.Where+".")
	case gang.TooFewGPUs:
		return sentences("Waiting for GPUs:", needs+fmt.Sprintf(", and %d of those %d %s free.", r.Free, gpus, agree(r.Free, "is", "are")),
			ruledOut(r.Refusals), "It starts when other jobs free", fmt.Sprintf("%d more.", gpus-r.Free))
	case gang.Fragmented:
		return sentences("Waiting for GPUs on one node:", needs+", and", fits+".", free+", but fragmented: the most on one node is",
			fmt.Sprintf("%d (%s).", r.Largest, r.Where), "Pods with fewer GPUs each would start sooner.")
	case gang.Refused:
		return sentences("Waiting for a suitable node:", needs+", and", fits+".", "The nodes that have room refuse more:", refusals(r.Refusals)+".")
	case gang.NoLinkedSet:
		return sentences("Waiting for NVLink:", needs+", and", fits+".", free+", but", noLinkedSet(r),
			"Set", v1alpha1.AnnotationNVLink+": any to start now.", settles(r))
	case gang.NoDomain:
		return sentences("Waiting for one", scope(r.Within)+":", needs, "within one, and the best"+named(r.Where),
			fmt.Sprintf("could hold %d of %d now.", r.Fit, members), "Widen or remove", v1alpha1.AnnotationWithin, "to start sooner.")
	}
	within, detail := "", ""
	if r.Within != "" {
		within = " within one " + scope(r.Within)
	}
	if r.Detail != "" {
		detail = "The last refusal was: " + period(clip(r.Detail, maxDetail))
	}
	together := "but not all at once."
	if r.GaveUp {
		together = "but no way was found to place all at once."
	}
	return sentences("Waiting for room:", needs+within+".", free+" and the pods fit apart,", together, detail)
}

func apart(r *gang.Reason) string {
	text := "each with another value of the node label " + r.Detail
	if r.Within != "" {
		text += " and all within one " + scope(r.Within)
	}
	return text
}

func gaveUp(r *gang.Reason) string {
	if !r.GaveUp {
		return ""
	}
	return "The search gave up so as not to hold up other jobs, and may have missed a way. It is repeated from time to time."
}

func neverFits(r *gang.Reason, members, gpus int) string {
	switch each := r.Demand[0].GPUs; {
	case len(r.Demand) > 1:
		return fmt.Sprintf("which is %d GPUs, and the eligible nodes have %d. Ask for fewer, or add nodes.", gpus, r.Free)
	case r.Demand[0].MemoryGiB > 0 && r.Largest == 0:
		return "but no node shares its GPUs. Ask for a whole " + v1alpha1.ResourceGPU + " instead."
	case r.Demand[0].MemoryGiB > r.Largest:
		return fmt.Sprintf("but the largest GPU that can be shared has %d GiB. Ask for less, or for whole GPUs.", r.Largest)
	case each > 0 && r.Largest == 0:
		return "but no node offers " + v1alpha1.ResourceGPU + ". Check that the agent runs on the GPU nodes."
	case each > r.Largest:
		return fmt.Sprintf("but the largest eligible node has %d. Split the work over more pods.", r.Largest)
	}
	return fmt.Sprintf("and the eligible nodes hold %d of %d even when empty. Use fewer or smaller pods, or add nodes.", r.Fit, members)
}

func noLinkedSet(r *gang.Reason) string {
	switch {
	case r.Where == "":
		return "they make no further linked set."
	case r.Largest >= r.Demand[0].GPUs:
		return fmt.Sprintf("those left have no NVLink ring of %d (%s comes closest).", r.Demand[0].GPUs, r.Where)
	}
	return fmt.Sprintf("the largest linked set left is %d (%s).", r.Largest, r.Where)
}

func settles(r *gang.Reason) string {
	if r.Until.IsZero() {
		return ""
	}
	return "From " + r.Until.UTC().Format(clockTime) + " it takes the best there is."
}

// Incomplete says that a gang has too few pods to start. The argument gated counts the pods that
// exist, but are held back by scheduling gates.
func Incomplete(name string, have, minimum, gated int) string {
	hint := "It holds nothing until the rest are created with schedulerName: " + v1alpha1.SchedulerName + "."
	if gated > 0 {
		hint = fmt.Sprintf("%d more %s scheduling gates.", gated, agree(gated, "has", "have"))
	}
	return IncompleteFor(name, have, minimum, hint)
}

// OtherOwnersInGroup is a cause for IncompleteFor.
const OtherOwnersInGroup = "Its group also has pods of another owner, which do not count: one user must submit all of a gang."

// IncompleteFor is Incomplete where the cause is known.
func IncompleteFor(name string, have, minimum int, cause string) string {
	return sentences("Waiting for members: gang", name, "needs", Counted(minimum, "pod")+",",
		fmt.Sprintf("and %d of %d exist.", have, minimum), cause)
}

// Blocked says that a gang cannot be planned at all, such as for a wrong annotation.
func Blocked(name string, cause error) string {
	return sentences("Cannot schedule gang", name+":", period(cause.Error()))
}

// Retrying says that a plan could not be carried out.
func Retrying(name, pod, node, detail string) string {
	return sentences("Trying again: the plan for gang", name, "was dropped, because pod", pod, "failed on", node+":", period(clip(detail, maxDetail)))
}

func demand(all []gang.Demand, kind string) string {
	parts := make([]string, len(all))
	for i, d := range all {
		parts[i] = Counted(d.Members, "pod")
		if d.GPUs > 0 {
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

func ruledOut(all []gang.Refusal) string {
	if len(all) == 0 {
		return ""
	}
	return "Ruled out: " + refusals(all) + "."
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
