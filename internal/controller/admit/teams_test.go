package admit

import (
	"fmt"
	"strings"
	"testing"

	"gangline.dev/gangline/pkg/quota"
)

func TestParentThatWouldBreakTheTreeIsRefused(t *testing.T) {
	others := []quota.Quota{{Name: "below", Parent: "new"}, {Name: "orphan", Parent: "gone"}, {Name: "d1"}}
	for i := 1; i < quota.MaxDepth; i++ {
		others = append(others, quota.Quota{Name: fmt.Sprint("d", i+1), Parent: fmt.Sprint("d", i)})
	}
	for parent, want := range map[string]string{
		"d1":     "",
		"orphan": "",
		"d6":     "",
		"d7":     "below would have 8 teams above it, and may have 7",
		"d8":     "new would have 8 teams above it",
		"gone":   `there is no UserQuota "gone" to be the parent of new: create that first`,
		"new":    "new cannot be its own parent",
		"below":  "new cannot have the parent below, which is below it",
	} {
		wrong := newFlaws(quota.Quota{Name: "new", Parent: parent}, "", others)
		if got := fmt.Sprint(wrong); (len(wrong) == 0) != (want == "") || !strings.Contains(got, want) {
			t.Errorf("with the parent %s: got %s, want %q", parent, got, want)
		}
	}
}

func (b books) Floors(quota.User) quota.Floors { return b.floors }

func TestJobWithinAFloorIsNotToldToWaitForATotal(t *testing.T) {
	full := quota.Allowance{Kind: quota.Total, Quota: "lab", Name: quota.GPU, Limit: 12000, Used: 12000, Reject: true}
	for floor, verdict := range map[int64]string{4000: "accepted", 3000: "refused: UserQuota lab"} {
		job := manifest("Pod", "", "schedulerName: gangline, "+asking("nvidia.com/gpu: 4"))
		expect(t, submit(t, call{by: "ann", object: job, books: books{limits: []quota.Allowance{full}, floors: quota.Floors{{GPUs: floor}}}}), verdict)
	}
}
