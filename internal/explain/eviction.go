package explain

import (
	"fmt"
	"strings"
	"time"

	"gangline.dev/gangline/pkg/apis/v1alpha1"
	"gangline.dev/gangline/pkg/gang"
	"gangline.dev/gangline/pkg/topology"
)

// Preempted tells a victim of the gang with this name for whom it is evicted, and why.
func Preempted(name string, grounds gang.Grounds, by *gang.Gang) string {
	if grounds == gang.Guest {
		return sentences("Stopped for", withOwner(name, by)+":", "gang", name, "ran as a guest on GPUs that were reserved for it.")
	}
	owner := "its owner"
	if neighbours(name, by.Name) {
		owner = by.Owner().Name
	}
	return sentences("Preempted for", withOwner(name, by)+":", groundsFor(name, grounds, by, owner))
}

// withOwner names a gang to a reader, and its owner too if they are of one namespace.
func withOwner(reader string, g *gang.Gang) string {
	whom := gangFor(reader, g.Name, g.UID)
	if neighbours(reader, g.Name) {
		whom += " of " + g.Owner().Name
	}
	return whom
}

// PreemptedPod tells a pod of another scheduler for whom it is evicted.
func PreemptedPod(namespace string, by *gang.Gang) string {
	whom := gangFor(namespace, by.Name, by.UID)
	return sentences("Preempted for", whom+":", fmt.Sprintf("its priority is %d, which is higher than that of this pod.", by.Priority))
}

// ReclaimedPod tells a pod of another scheduler for whom its idle GPUs are taken.
func ReclaimedPod(namespace string, by *gang.Gang) string {
	return sentences("Preempted for", gangFor(namespace, by.Name, by.UID)+":", "the GPUs of this pod have been idle for longer than its owner's reclaimIdleAfter.")
}

// Hurried tells a pod that has been deleted for whom its grace period is cut.
func Hurried(namespace string, by *gang.Gang, grace time.Duration) string {
	whom := gangFor(namespace, by.Name, by.UID)
	return sentences("Preempted for", whom+":", fmt.Sprintf("this pod was deleted already, and its grace period is cut to %d seconds.", int64(grace.Seconds())))
}

// HurriedPod names such a pod to the gang for which that was done.
func HurriedPod(namespace, name string, reader *gang.Gang) string {
	if neighbours(reader.Name, namespace) {
		return ForeignPod(namespace, name, reader)
	}
	return "pods that were terminating"
}

// ForeignPod names a pod of another scheduler to the gang that has evicted it.
func ForeignPod(namespace, name string, reader *gang.Gang) string {
	if neighbours(reader.Name, namespace) {
		return "pod " + namespace + "/" + name
	}
	return "pods of another scheduler"
}

// Victim names a gang to the gang that has evicted it.
func Victim(name, uid string, reader *gang.Gang) string {
	return strings.TrimPrefix(gangFor(reader.Name, name, uid), "gang ")
}

// PlacesTaken tells a gang that places which were kept for it have gone to another.
func PlacesTaken(name string, places int) string {
	return sentences("A gang of higher priority, or within its owner's guarantee, has taken", Counted(places, "place"), "that",
		agree(places, "was", "were"), "kept for gang", name+".")
}

func groundsFor(name string, grounds gang.Grounds, by *gang.Gang, owner string) string {
	why := fmt.Sprintf("its priority is %d, which is higher than that of gang %s.", by.Priority, name)
	switch grounds {
	case gang.Extra:
		why = fmt.Sprintf("this pod is above the minimum of gang %s, whose other pods keep running.", name)
	case gang.Idle:
		why = fmt.Sprintf("the GPUs that this takes from gang %s have been idle for longer than its owner's reclaimIdleAfter.", name)
	case gang.Overrun:
		why = fmt.Sprintf("gang %s has run longer than its %s.", name, v1alpha1.AnnotationMaxRuntime)
	case gang.Borrowed:
		why = fmt.Sprintf("%s is within their guaranteed GPUs or their team's, and gang %s ran on borrowed ones.", owner, name)
	}
	return why
}

// Preempting tells a gang whom it has evicted. Names has the victims, as by Victim and ForeignPod.
func Preempting(name string, pods int, names []string) string {
	return sentences("Evicted", Counted(pods, "pod"), "to make room for gang", name+":", First(4, names)+".")
}

// Released tells the members of a gang that has too few of them why they are evicted.
func Released(name string, placed, minimum int, after time.Duration) string {
	return sentences("Released: gang", name, fmt.Sprintf("has had places for only %d of the %s that it needs for %s,", placed, Counted(minimum, "pod"), after),
		"so it gives them up and queues again as a whole.")
}

// Avoided says why a node gets no pods for a while.
func Avoided(rejections int, until, now time.Time, last string) string {
	return sentences("Avoided until", When(until, now), fmt.Sprintf("because its kubelet rejected pods %d times in a row;", rejections),
		"the last time:", period(clip(last, maxDetail)))
}

// GPUFault tells a running pod what has happened to one of its GPUs.
func GPUFault(node string, fault v1alpha1.GPUFault, usable bool) string {
	what, help := "has failed", "The pod is left running; delete it to have it placed on other GPUs."
	if usable {
		what, help = "has lost NVLinks", "The pod's collectives may be slower than its placement says."
	}
	if fault.EndsWork() {
		// The gang is told what is done about it.
		help = ""
	}
	switch fault.Reason {
	case v1alpha1.ReasonCDIDisabled, v1alpha1.ReasonNoCDISpec, v1alpha1.ReasonNoDeviceFile, v1alpha1.ReasonHandoverFailed, v1alpha1.ReasonDriverUpgrade:
		// Nothing is wrong with the GPU itself.
		what, help = "takes no new pods", ""
	}
	return sentences(GPUs(topology.SetOf(int(fault.Index))), "of", node, what, "("+fault.Reason+"):", period(clip(fault.Message, maxDetail)), help)
}

// ownHold tells a waiting gang what it has reserved.
func ownHold(c *gang.HoldSummary, now time.Time) string {
	if c == nil {
		return ""
	}
	what, where := "GPUs on "+Nodes(c.Nodes), "there"
	if len(c.Nodes) == 0 {
		what, where = "the quota that it needs", "in its way"
	}
	start := "its start is not known, since some job " + where + " has no " + v1alpha1.AnnotationMaxRuntime + "."
	if !c.Start.IsZero() {
		start = "it should start by " + When(c.Start, now) + "."
	}
	if !c.From.IsZero() {
		what += " from " + When(c.From, now) + ", and other jobs are not held back until then"
	}
	return "It has reserved " + what + "; " + start
}

// othersHold tells the gang with this name whose hold is in its way.
func othersHold(name, needs string, c *gang.HoldSummary, now time.Time) string {
	holder := gangFor(name, c.Gang, c.UID)
	if c.Moved {
		return sentences("Waiting for GPUs:", needs+", and the room that it would take is kept for", holder+", which is being moved there.")
	}
	if c.Evicted {
		return sentences("Waiting for GPUs:", needs+", and the room that it would take is kept for", holder+", which starts when the pods there have ended.")
	}
	start := "When that gang will start is not known, so a " + v1alpha1.AnnotationMaxRuntime + " does not help."
	if !c.Start.IsZero() {
		start = "That gang should start by " + When(c.Start, now) + "."
	}
	return sentences("Waiting behind a reservation:", needs+", and the room that it would take is reserved for", holder+", which has waited long.", start)
}

// First lists some names, and only counts those after the first few: "a, b and 3 more".
func First(shown int, names []string) string {
	if more := len(names) - shown; more > 0 {
		return fmt.Sprintf("%s and %d more", strings.Join(names[:shown], ", "), more)
	}
	return strings.Join(names, ", ")
}
