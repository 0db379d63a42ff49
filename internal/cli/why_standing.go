package cli

import (
	"fmt"
	"slices"
	"strconv"

	"gangline.dev/gangline/internal/cli/view"
	"gangline.dev/gangline/pkg/apis/v1alpha1"
	"gangline.dev/gangline/pkg/gang"
)

// addStanding shows the numbers by which a gang has its place among those of its priority.
func (w *whyAnswer) addStanding() {
	g, tree := w.Waiting, view.TeamsOf(w.snapshot)
	if g.Position == 0 || gang.Cause(g.Cause).Never() || len(tree.Teams) == 0 && (g.Position == 1 || g.OwnerHas == v1alpha1.Had{}) {
		return
	}
	w.Teams = tree.Above(g.Team)
	rows := [][]string{{"", "GPUS NOW", "RECENT GPU-HOURS", "OF ALL RECENT USE", "DUE BY WEIGHT"}}
	for _, t := range w.Teams {
		row := []string{"team " + t.Name, "-", "-", "-", fmt.Sprintf("%.0f%%", 100*t.Share)}
		if t.Name == "" && t.Parent == "" {
			row[0] = "all in no team"
		} else if t.Name == "" {
			row[0] = t.Parent + "'s own people"
		}
		if had := t.Had; had != nil {
			row[1], row[2], row[3] = gpusNow(had.GPUs, had.ReservedGPUs), wholeHours(had.RecentGPUHours), fmt.Sprintf("%.0f%%", 100*had.RecentShare)
		}
		rows = append(rows, row)
	}
	rows = append(rows, ownerRow("its owner", g))
	line := w.snapshot.Queue.Waiting
	ahead := func(other v1alpha1.WaitingGang) bool {
		return other.Position > 0 && other.Position < g.Position && other.Priority == g.Priority && other.Team == g.Team && other.Owner != g.Owner
	}
	if at := slices.IndexFunc(line, ahead); at >= 0 {
		rows = append(rows, ownerRow(fmt.Sprintf("the owner of number %d", line[at].Position), &line[at]))
	}
	columns := len(rows[0])
	if len(w.Teams) == 0 {
		columns = 3
	}
	for i := range rows {
		rows[i] = rows[i][:columns]
		if tree.HalfLife == "" {
			rows[i] = slices.Delete(rows[i], 2, min(4, columns))
		}
	}
	w.page.add(inkPlain, "")
	w.page.add(inkBold, "Within a priority, whoever has had the least goes first:")
	w.page.table("  ", rows)
	if tree.HalfLife != "" {
		w.page.add(inkFaint, "  A GPU-hour counts half after "+tree.HalfLife+".")
	}
}

func ownerRow(title string, g *v1alpha1.WaitingGang) []string {
	return []string{title, gpusNow(g.OwnerHas.GPUs, 0), wholeHours(g.OwnerHas.RecentGPUHours), "", ""}
}

func gpusNow(held, reserved float64) string {
	text := strconv.FormatFloat(held, 'f', -1, 64)
	if reserved > 0 {
		text += " and " + strconv.FormatFloat(reserved, 'f', -1, 64) + " reserved"
	}
	return text
}

func wholeHours(hours float64) string {
	if hours < 10 {
		return strconv.FormatFloat(hours, 'f', -1, 64)
	}
	return fmt.Sprintf("%.0f", hours)
}
