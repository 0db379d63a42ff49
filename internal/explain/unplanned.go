package explain

import (
	"fmt"

	"gangline.dev/gangline/pkg/apis/v1alpha1"
)

// This file words why a gang is not in line.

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
