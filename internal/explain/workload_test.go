package explain

import (
	"testing"

	"gangline.dev/gangline/pkg/gang/giveway"
)

func TestRefusedPodsGivesAmountsInTheirResourcesUnits(t *testing.T) {
	const gib = 1000 << 30
	for want, s := range map[string]giveway.Shortage{
		"ResourceQuota q refuses its missing pods: they need 1500m more of requests.cpu, and 7 of 8 are in use.": {
			Limit: giveway.Limit{Quota: "q", Resource: "requests.cpu", Hard: 8000, Used: 7000}, Has: 500, Lacks: 1500,
		},
		"ResourceQuota q caps limits.memory at 64Gi, and the whole gang needs 96Gi: raise the quota, or ask for less.": {
			Limit: giveway.Limit{Quota: "q", Resource: "limits.memory", Hard: 64 * gib, Used: 48 * gib}, Has: 48 * gib, Lacks: 48 * gib,
		},
	} {
		if got := RefusedPods(s); got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}
