package explain

import (
	"fmt"
	"strings"

	"k8s.io/apimachinery/pkg/api/resource"

	"gangline.dev/gangline/pkg/gang/giveway"
)

// WithResourceQuota adds the words of RefusedPods to a reason.
func WithResourceQuota(reason, refused string) string { return sentences(reason, refused) }

// RefusedPods says which ResourceQuota refuses a gang's missing pods. The amounts are in thousandths.
func RefusedPods(s giveway.Shortage) string {
	amount := func(thousandths int64) string {
		format := resource.DecimalSI
		if strings.Contains(s.Resource, "memory") || strings.Contains(s.Resource, "storage") || strings.Contains(s.Resource, "hugepages") {
			format = resource.BinarySI
		}
		return resource.NewMilliQuantity(thousandths, format).String()
	}
	if s.Never() {
		return fmt.Sprintf("ResourceQuota %s caps %s at %s, and the whole gang needs %s: raise the quota, or ask for less.",
			s.Quota, s.Resource, amount(s.Hard), amount(s.Has+s.Lacks))
	}
	return fmt.Sprintf("ResourceQuota %s refuses its missing pods: they need %s more of %s, and %s of %s are in use.",
		s.Quota, amount(s.Lacks), s.Resource, amount(s.Used), amount(s.Hard))
}

// GaveWay says why a gang is suspended. To names the gang that gets the room, if one does.
func GaveWay(name, to string, s giveway.Shortage) string {
	if to == "" {
		return sentences("Gang", name, "is suspended until it can have all its pods.", RefusedPods(s))
	}
	return sentences("Gang", name, "is suspended until the quota has room for it, so that gang", to, "can have all its pods.", RefusedPods(s))
}

// WithRollout adds to a reason that the gang is a Deployment's new version, of which the strategy
// allows some pods while the old ones stay.
func WithRollout(reason, deployment string, allowed, wanted, old int) string {
	return sentences(reason, fmt.Sprintf("Deployment %s is in a rollout: its maxSurge allows %d of %s, and it keeps %s until new ones run.",
		deployment, allowed, Counted(wanted, "new pod"), Counted(old, "old pod")), "Without room to spare, raise its maxUnavailable.")
}

// WithPossibleRollout adds to the reason of a Deployment's pod that its old pods may be what it waits for.
func WithPossibleRollout(reason string) string {
	return sentences(reason, "In a rollout, a Deployment may keep its old pods until this one runs: without room to spare, raise its maxUnavailable.")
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
