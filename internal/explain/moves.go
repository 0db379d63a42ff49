package explain

import (
	"slices"

	"gangline.dev/gangline/pkg/apis/v1alpha1"
	"gangline.dev/gangline/pkg/gang"
)

// MovableBarePod warns whoever submits a movable pod that has no controller.
const MovableBarePod = v1alpha1.AnnotationMovable + " has no effect on a bare pod, since nothing would make it again after a stop: run it under a Job."

// AsGuest says on what terms a guest runs.
const AsGuest = "as a guest on GPUs that are reserved for another gang, and is stopped when that gang needs them"

// Moved tells the gang with this name for whom it is moved, and where to.
func Moved(name string, to *gang.Hold, by *gang.Gang) string {
	nodes := make([]string, len(to.Places))
	for i, p := range to.Places {
		nodes[i] = p.Node
	}
	slices.Sort(nodes)
	return sentences("Moved to make room for", withOwner(name, by)+":", "gang", name, "is movable, and starts again on", Nodes(slices.Compact(nodes))+".")
}

// MovingOthers tells a gang which others are moved for it. Names has those, as by Victim.
func MovingOthers(name string, names []string) string {
	return sentences("Moving", Counted(len(names), "gang"), "to make room for gang", name+":", First(4, names)+".")
}

// guestNote is empty for a plan that takes no reserved places.
func guestNote(plan *gang.Plan) string {
	if len(plan.Hosts) == 0 {
		return ""
	}
	return "the gang runs " + AsGuest
}

// awaitingPods words the wait of a gang whose places are held for it.
func (w waiting) awaitingPods() string {
	lead := "Waiting for pods to end:"
	switch w.Cause {
	case gang.MovingOthers:
		lead = "Waiting for other gangs to move:"
	case gang.Moving:
		lead = "Being moved:"
	}
	return sentences(lead, w.needs()+", and starts on", Nodes(w.Hold.Nodes), "when",
		Counted(w.Hold.Awaited, "more pod"), agree(w.Hold.Awaited, "has", "have"), "ended. The GPUs are kept for it.")
}
