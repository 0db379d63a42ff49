package explain

import (
	"cmp"
	"strings"
	"time"

	"gangline.dev/gangline/pkg/apis/v1alpha1"
	"gangline.dev/gangline/pkg/gang/defrag"
)

const (
	seeDefrag = "see kubectl gangline defrag."
	noMoves   = "No moves were found that would start it, even with more jobs movable"
	// moveNeeds follows a search that found nothing, since the search does not tell which of these was lacking.
	moveNeeds = "A moved job needs other GPUs that are linked as well, and that its owner's quota allows."

	// NoMovesInPool is said of a pool that has no openings.
	NoMovesInPool = "No moves were found that would open more now, even with more jobs movable. " + moveNeeds
	// MovesNotListed is said of a gang that waits for scattered GPUs, and has no outcome of its own.
	MovesNotListed = "For whether moving other jobs would start it, " + seeDefrag
)

// MovesForGang says what moves would do for a waiting gang. Room is where it would start. A text that ends with a
// colon leads to the list of the moves.
func MovesForGang(o *v1alpha1.DefragOutcome, room string, now time.Time) string {
	switch defrag.Verdict(o.Outcome) {
	case defrag.Moves:
		if o.Unchecked {
			return sentences("Gangline may make", countMoves(o), dueAt(o, now)+", which would start it on", room+":")
		}
		return sentences("Gangline makes", countMoves(o), dueAt(o, now)+", and it then starts on", room+":")
	case defrag.UnderWay:
		return "Gangline is moving other jobs for it, and it starts when their pods have ended."
	case defrag.Budget:
		return sentences(countMoves(o), "would start it on", room+", but a PodDisruptionBudget forbids that now:")
	case defrag.IfMovable:
		return sentences(countMoves(o), "would start it on", room+", but not every job is movable:")
	case defrag.NotNeeded:
		return sentences("It gets its GPUs without moves,", dueAt(o, now)+".")
	case defrag.NeverPreempts:
		return "Gangline moves no job for it, since it may not preempt or lacks only extras."
	case defrag.None:
		return noMoves + ". " + moveNeeds
	}
	return "Whether moves would start it is not known: the search was cut short."
}

// MovesInBrief is MovesForGang in one sentence, for a page that does not list the moves. Unmarked names the jobs that
// would have to be movable. It is empty where the gang's reason says as much.
func MovesInBrief(o *v1alpha1.DefragOutcome, room string, unmarked []string, now time.Time) string {
	switch defrag.Verdict(o.Outcome) {
	case defrag.UnderWay, defrag.NotNeeded:
		return ""
	case defrag.IfMovable:
		return sentences(countMoves(o), "would start it on", room, "if", cmp.Or(First(3, unmarked), "more jobs"), "were movable:", seeDefrag)
	case defrag.None:
		return noMoves + ": " + seeDefrag
	case defrag.Unknown:
		return MovesNotListed
	}
	return strings.TrimRight(MovesForGang(o, room, now), ":.") + ": " + seeDefrag
}

// MovesInPool is MovesForGang for room that no gang waits for.
func MovesInPool(o *v1alpha1.DefragOutcome, room string) string {
	switch defrag.Verdict(o.Outcome) {
	case defrag.Moves:
		return sentences(countMoves(o), "would open", room+":")
	case defrag.IfMovable:
		return sentences(countMoves(o), "would open", room+", but not every job is movable:")
	}
	return "Whether moves would open more is not known: the search was cut short."
}

func countMoves(o *v1alpha1.DefragOutcome) string {
	return Counted(len(o.Moves)+int(o.MoreMoves), "move")
}

func dueAt(o *v1alpha1.DefragOutcome, now time.Time) string {
	switch {
	case o.At == nil || !o.At.After(now):
		return "now"
	case o.Latest:
		return "by " + When(o.At.Time, now)
	}
	return "at " + When(o.At.Time, now)
}
