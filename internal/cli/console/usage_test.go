package console

import (
	"fmt"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"gangline.dev/gangline/internal/accounting"
	"gangline.dev/gangline/internal/cli/view"
	"gangline.dev/gangline/pkg/apis/v1alpha1"
)

func TestTheChartSplitsHoursByTeamOrUserAndByDayOrMonth(t *testing.T) {
	s := &view.Snapshot{Now: time.Date(2030, 1, 2, 12, 0, 0, 0, time.UTC), Usages: map[string]*v1alpha1.UserUsage{}}
	if c := chartOf(s, chartQuery{}); len(c.Periods)+len(c.Series) > 0 {
		t.Errorf("with no use: got %v", c)
	}
	held := func(user, team string, daysAgo int, hours int64) {
		if s.Usages[user] == nil {
			s.Usages[user] = &v1alpha1.UserUsage{Spec: v1alpha1.UserUsageSpec{User: user}}
			s.Usages[user].Name = accounting.UsageName(user)
		}
		accounting.Record(&s.Usages[user].Status.History, s.Now.AddDate(0, 0, -daysAgo), v1alpha1.UsageKey{Team: team}, v1alpha1.UsageAmounts{Held: hours * 3600e3})
	}
	held("user-a", "lab/vision", 3, 8)
	held("user-a", "lab/vision", 0, 4)
	held("user-a", "lab-2", 1, 5)
	held("user-b", "lab", 0, 2)
	held("user-c", "", 1, 3)
	held("user-c", v1alpha1.UsageOthers, 1, 1)
	// These are older than the days that are kept, and later than now.
	held("user-b", "lab", 70, 100)
	held("user-b", "lab", -40, 100)

	for _, tc := range []struct {
		query chartQuery
		want  []string
	}{
		{chartQuery{}, []string{"2029-12-30", "lab [8 0 0 6] 14", "lab-2 [0 0 5 0] 5", "In no team [0 0 3 0] 3", "Team not recorded [0 0 1 0] 1"}},
		{chartQuery{within: "lab"}, []string{"2029-12-30", "lab/vision [8 0 0 4] 12", "Its own people [0 0 0 2] 2"}},
		{chartQuery{within: "lab", byUser: true}, []string{"2029-12-30", "user-a [8 0 0 4] 12", "user-b [0 0 0 2] 2"}},
		{chartQuery{within: "gone"}, []string{"2029-12-30"}},
		{chartQuery{byUser: true, byMonth: true}, []string{"2029-10-01", "user-b [100 0 0 2] 102", "user-a [0 0 8 9] 17", "user-c [0 0 0 4] 4"}},
	} {
		c := chartOf(s, tc.query)
		got := []string{c.Periods[0].Format(time.DateOnly)}
		for _, one := range c.Series {
			got = append(got, fmt.Sprint(one.Name, " ", one.Hours, " ", one.Total))
		}
		if diff := cmp.Diff(tc.want, got) + cmp.Diff([]string{"lab", "lab-2", "lab/vision"}, c.Teams); diff != "" {
			t.Errorf("%+v (-want +got):\n%s", tc.query, diff)
		}
	}
}
