package console

import (
	"cmp"
	"maps"
	"net/http"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"

	"gangline.dev/gangline/internal/accounting"
	"gangline.dev/gangline/internal/cli/hours"
	"gangline.dev/gangline/internal/cli/view"
	"gangline.dev/gangline/pkg/apis/v1alpha1"
	"gangline.dev/gangline/pkg/quota"
)

// chartQuery says how GPU time is to be split.
type chartQuery struct {
	// The alternatives are by team, and by day.
	byUser, byMonth bool
	// within is the path of the team whose time is wanted, or empty for everyone's.
	within string
}

// chart is the GPU-hours that were held over time.
type chart struct {
	// Periods has the start of each day or month, from the first in which anyone held a GPU to the present one.
	Periods []time.Time `json:"periods"`
	// Series has the largest first.
	Series []*series `json:"series"`
	// Teams has the path of each team that has any hours.
	Teams []string `json:"teams"`
}

type series struct {
	Name string `json:"name"`
	// Hours has an entry for each period.
	Hours []float64 `json:"hours"`
	Total float64   `json:"total"`
}

// usage is not a part of the state, since it is large and only one page needs it.
func (s *server) usage(r *http.Request) (any, error) {
	snapshot, _ := s.live.After(r.Context(), 0)
	asked := r.URL.Query()
	return chartOf(snapshot, chartQuery{byUser: asked.Get("by") == "user", byMonth: asked.Get("per") == "month", within: asked.Get("within")}), nil
}

func chartOf(s *view.Snapshot, q chartQuery) chart {
	read, period, months, days := hours.ByDay, quota.Day, 0, 1
	if q.byMonth {
		read, period, months, days = hours.ByMonth, quota.Month, 1, 0
	}
	present := accounting.PeriodStart(period, s.Now)
	entries := slices.DeleteFunc(read(slices.Collect(maps.Values(s.Usages)), s.Now), func(e hours.Entry) bool {
		return e.Amounts.Held <= 0 || e.Start.After(present)
	})
	c := chart{Periods: []time.Time{}, Series: []*series{}, Teams: []string{}}
	if len(entries) == 0 {
		return c
	}
	for start := entries[0].Start; !start.After(present); start = start.AddDate(0, months, days) {
		c.Periods = append(c.Periods, start)
	}
	teams, byName := sets.New[string](), map[string]*series{}
	for _, e := range entries {
		lineage := hours.Lineage(e.Key.Team)
		teams.Insert(lineage...)
		if q.within != "" && !slices.Contains(lineage, q.within) {
			continue
		}
		name := e.User
		if !q.byUser {
			name = teamBelow(q.within, lineage)
		}
		if byName[name] == nil {
			byName[name] = &series{Name: name, Hours: make([]float64, len(c.Periods))}
			c.Series = append(c.Series, byName[name])
		}
		at, _ := slices.BinarySearchFunc(c.Periods, e.Start, time.Time.Compare)
		held := hours.InHours(e.Amounts.Held)
		byName[name].Hours[at] += held
		byName[name].Total += held
	}
	slices.SortFunc(c.Series, func(a, b *series) int { return cmp.Or(cmp.Compare(b.Total, a.Total), strings.Compare(a.Name, b.Name)) })
	c.Teams = sets.List(teams.Delete(v1alpha1.UsageOthers))
	return c
}

// teamBelow names the series of some hours among the teams right below one of their lineage, or at the
// top for "". Its words have spaces, and so cannot be the name of a team.
func teamBelow(within string, lineage []string) string {
	below := lineage[slices.Index(lineage, within)+1:]
	switch {
	case len(lineage) == 0:
		return "In no team"
	case len(below) == 0:
		return "Its own people"
	case below[0] == v1alpha1.UsageOthers:
		return "Team not recorded"
	}
	return below[0]
}
