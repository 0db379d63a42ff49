package explain

import "fmt"

// WithRollout adds to a reason that the gang is a Deployment's new version, of which the strategy
// allows some pods while the old ones stay.
func WithRollout(reason, deployment string, allowed, wanted, old int) string {
	return sentences(reason, fmt.Sprintf("Deployment %s is in a rollout: its maxSurge allows %d of %s, and it keeps %s until new ones run.",
		deployment, allowed, Counted(wanted, "new pod"), Counted(old, "old pod")), "Without room to spare, raise its maxUnavailable.")
}

// WithOutdated adds to a reason that some waiting pods are of a StatefulSet's earlier template.
func WithOutdated(reason, set string, pods int) string {
	return sentences(reason, Counted(pods, "waiting pod"), agree(pods, "is", "are"), "of an earlier template of StatefulSet", set+",",
		"whose update does not replace "+agree(pods, "it: delete it.", "them: delete them."))
}

// Replacing says why Gangline deletes waiting pods of a StatefulSet.
func Replacing(name string, pods int) string {
	return sentences("Deleting", Counted(pods, "waiting pod"), "of gang", name+",",
		"which the StatefulSet will make again from its new template. Its update would wait for the gang to run.")
}
