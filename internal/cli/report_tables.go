package cli

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"gangline.dev/gangline/internal/cli/hours"
)

// hoursText never rounds some GPU time down to none.
func hoursText(h float64) string {
	if h > 0 && h < 0.05 {
		return "<0.1"
	}
	return strconv.FormatFloat(h, 'f', 1, 64)
}

// reportTable is a report's table while it is being made.
type reportTable struct {
	by   []hours.Dimension
	wide bool
	rows [][]string
}

func reportPage(r *hours.Report, wide bool) (p page) {
	if len(r.Rows) == 0 {
		p.add(inkPlain, "No GPU-hours are on record for "+r.Month+".")
		return p
	}
	t := &reportTable{by: r.By, wide: wide}
	var header []string
	for _, d := range r.By {
		header = append(header, strings.ToUpper(string(d)))
	}
	header = append(header, "HELD", "BUSY", "UTIL", "UNMEASURED", "LOST")
	if wide {
		header = append(header, "TO PREEMPTION", "TO FAULTS")
	}
	t.rows = append(t.rows, header)
	if len(r.Teams) > 0 {
		t.addTree(r)
	} else {
		for _, row := range r.Rows {
			t.add(row.Of(r.By[0]), row)
		}
	}
	t.add("(total)", hours.Row{Figures: r.Total})
	p.add(inkBold, "GPU-hours of "+r.Month, "")
	p.table("", t.rows)
	return p
}

// addTree gives each team a row with its sum. Its own rows follow, unless they would only repeat that.
func (t *reportTable) addTree(r *hours.Report) {
	own := rowsByTeam(r)
	for i, team := range r.Teams {
		indent := strings.Repeat("  ", strings.Count(team.TeamPath, "/"))
		t.add(indent+team.Team, team)
		label := ""
		if i+1 < len(r.Teams) && strings.HasPrefix(r.Teams[i+1].TeamPath, team.TeamPath+"/") {
			label = indent + "  (its own people)"
		}
		if label != "" || len(t.by) > 1 {
			for _, row := range own[team.TeamPath] {
				t.add(label, row)
			}
		}
	}
}

func rowsByTeam(r *hours.Report) map[string][]hours.Row {
	rows := map[string][]hours.Row{}
	for _, row := range r.Rows {
		rows[row.TeamPath] = append(rows[row.TeamPath], row)
	}
	return rows
}

func (t *reportTable) add(first string, row hours.Row) {
	cells := []string{first}
	for _, d := range t.by[1:] {
		cells = append(cells, row.Of(d))
	}
	busy, part := "?", "?"
	if row.Busy != nil {
		busy, part = hoursText(*row.Busy), fmt.Sprintf("%.0f%%", 100**row.Busy/(*row.Busy+*row.Idle))
	}
	cells = append(cells, hoursText(row.Held), busy, part, hoursText(row.Unmeasured), hoursText(row.Lost))
	if t.wide {
		cells = append(cells, hoursText(row.LostToPreemption), hoursText(row.LostToFaults))
	}
	t.rows = append(t.rows, cells)
}

// hoursCell is empty for hours that are not known.
func hoursCell(h *float64) string {
	if h == nil {
		return ""
	}
	return strconv.FormatFloat(*h, 'f', 6, 64)
}

// reportSheet has each hour in one row only, so that a spreadsheet can add up the columns. A report by
// team alone has a row for each team of the tree, and the tree's sums in a last column.
func reportSheet(r *hours.Report) [][]string {
	header, byTeam := []string{"month"}, slices.Contains(r.By, hours.ByTeam)
	if byTeam {
		header = append(header, "teamPath")
	}
	for _, d := range r.By {
		header = append(header, string(d))
	}
	header = append(header, "held", "busy", "idle", "unmeasured", "lost", "lostToPreemption", "lostToFaults")
	cellsOf := func(l hours.Labels, f hours.Figures) []string {
		cells := []string{r.Month}
		if byTeam {
			cells = append(cells, l.TeamPath)
		}
		for _, d := range r.By {
			cells = append(cells, l.Of(d))
		}
		for _, h := range []*float64{&f.Held, f.Busy, f.Idle, &f.Unmeasured, &f.Lost, &f.LostToPreemption, &f.LostToFaults} {
			cells = append(cells, hoursCell(h))
		}
		return cells
	}
	if !byTeam || len(r.By) > 1 {
		sheet := [][]string{header}
		for _, row := range r.Rows {
			sheet = append(sheet, cellsOf(row.Labels, row.Figures))
		}
		return sheet
	}
	sheet, own := [][]string{append(header, "heldWithTeamsBelow")}, rowsByTeam(r)
	for _, team := range r.Teams {
		var f hours.Figures
		if rows := own[team.TeamPath]; len(rows) > 0 {
			f = rows[0].Figures
		}
		sheet = append(sheet, append(cellsOf(team.Labels, f), hoursCell(&team.Held)))
	}
	return sheet
}
