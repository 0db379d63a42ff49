package cli

import (
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"gangline.dev/gangline/internal/cli/view"
	"gangline.dev/gangline/pkg/apis/v1alpha1"
	"gangline.dev/gangline/pkg/quota"
)

// snapshotOfTeams has research with two teams below it, and prod beside it. Nobody is charged to research itself.
func snapshotOfTeams() *view.Snapshot {
	inLine := func(position, gpus int32, team string) v1alpha1.WaitingGang {
		return v1alpha1.WaitingGang{GangSummary: v1alpha1.GangSummary{GPUs: gpus}, Position: position, Team: team}
	}
	s := snapshotOf(v1alpha1.GangQueueStatus{
		Waiting: []v1alpha1.WaitingGang{inLine(1, 8, "speech"), inLine(2, 16, "vision"), inLine(3, 0, "prod"), inLine(0, 4, "")},
		Shares: v1alpha1.FairShares{HalfLife: metav1.Duration{Duration: 168 * time.Hour}, Teams: []v1alpha1.TeamShare{
			{Name: "prod", Had: v1alpha1.Had{GPUs: 0.5, RecentGPUHours: 100}},
			{Name: "research", Had: v1alpha1.Had{GPUs: 12, RecentGPUHours: 300}},
			{Name: "speech", Parent: "research"},
			{Name: "vision", Parent: "research", Had: v1alpha1.Had{GPUs: 12, RecentGPUHours: 300}},
		}},
	})
	add := func(name string, spec v1alpha1.UserQuotaSpec) {
		s.Quotas = append(s.Quotas, &v1alpha1.UserQuota{ObjectMeta: metav1.ObjectMeta{Name: name}, Spec: spec})
	}
	add("prod", v1alpha1.UserQuotaSpec{Groups: []string{"prod"}, TotalGuaranteedGPUs: new(int32(64))})
	add("research", v1alpha1.UserQuotaSpec{Weight: 3, MaxRuntime: "48h"})
	add("speech", v1alpha1.UserQuotaSpec{Parent: "research", Users: []string{"user-b"}, MaxRuntime: "0s"})
	add("vision", v1alpha1.UserQuotaSpec{Parent: "research", Weight: 2, Users: []string{"user-a"}, ReclaimIdleAfter: "90m"})
	return s
}

func TestTeamsAreShownAsATree(t *testing.T) {
	s := snapshotOfTeams()
	table, _, _ := strings.Cut(describeTeams(s).text(false), "\n\n")
	want := `TEAM      WEIGHT  SHARE  FLOOR  GPUS  RECENT GPU-HOURS  IN LINE
prod      1       25%    64     0.5   100 (25%)         1 gang
research  3       75%    -      12    300 (75%)         2 gangs, 24 GPUs
  speech  1       25%    -      0     0                 1 gang, 8 GPUs
  vision  2       50%    -      12    300 (75%)         1 gang, 16 GPUs`
	if diff := cmp.Diff(want, table); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
	expectPrinted(t, describeTeams(s), "json", `"name": "vision", "parent": "research", "depth": 1, "weight": 2, "share": 0.5`, `"halfLife": "168h"`)

	for name, tc := range map[string]struct {
		change func(*view.Snapshot)
		want   []string
	}{
		"people in no team have run": {
			func(s *view.Snapshot) { s.Queue.Shares.NoTeam.RecentGPUHours = 100 },
			[]string{"research 3 60%", "(in no team) 1 20% - 0 100 (20%) 0 gangs"},
		},
		"people in no team wait": {
			func(s *view.Snapshot) { s.Queue.Waiting[3].Position = 4 },
			[]string{"(in no team) 1 20% - 0 0 1 gang, 4 GPUs"},
		},
		"a parent has people": {
			func(s *view.Snapshot) { s.Quotas[1].Spec.Users = []string{"user-c"} },
			[]string{"vision 2 37.5%", "(its own people) 1 18.8%"},
		},
		"a team has a reservation": {
			func(s *view.Snapshot) { s.Queue.Shares.Teams[2].ReservedGPUs = 8 },
			[]string{"speech 1 25% - 0 (and 8 reserved) 0"},
		},
		"a team is not reported": {
			func(s *view.Snapshot) { s.Queue.Shares.Teams = s.Queue.Shares.Teams[:3] },
			[]string{"vision 2 50% - unknown unknown"},
		},
		"the line is cut": {
			func(s *view.Snapshot) { s.Queue.Waiting = s.Queue.Waiting[:1] },
			[]string{"(75%) at least 1 gang, 8 GPUs"},
		},
		"past use does not count": {
			func(s *view.Snapshot) { s.Queue.Shares.HalfLife.Duration = 0 },
			[]string{"prod 1 25% 64 0.5 - 1 gang", "Past use does not count"},
		},
		"a floor cannot be met": {
			func(s *view.Snapshot) { s.Quotas[0].Status.Problem = "Too few GPUs." },
			[]string{"Problem: prod: Too few GPUs."},
		},
		"no teams": {func(s *view.Snapshot) { s.Quotas = nil }, []string{"There are no teams"}},
	} {
		t.Run(name, func(t *testing.T) {
			s := snapshotOfTeams()
			tc.change(s)
			expectPrinted(t, describeTeams(s), "", tc.want...)
		})
	}
}

func TestQuotaNamesTheTeamAndTheTimeLimits(t *testing.T) {
	s := snapshotOfTeams()
	standing := func(user string) *answer { return describeStanding(s.Standing(quota.User{Name: user}), false) }
	expectPrinted(t, standing("user-a"), "", "Team: vision", "Run time: at most 48h for each job (UserQuota research)",
		"Idle GPUs: may go to a waiting gang after 1h30m (UserQuota vision)", "No quota limits what you may hold.")
	expectPrinted(t, standing("user-b"), "", "Team: speech", "(UTC) No quota limits you.")
	expectPrinted(t, standing("user-c"), "", "User: user-c Holding:")
	expectPrinted(t, describeAccounts(s, false), "", "USERQUOTAS TEAM", "vision (groups unknown) vision")

	s.Quotas[0].Status.Problem = "Too few GPUs."
	expectPrinted(t, describeQuotas(s, false), "", "--total-guaranteed-gpus 64", "--parent research --reclaim-idle-after 90m --weight 2", "Problem: prod: Too few GPUs.")
}
