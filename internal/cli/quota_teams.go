package cli

import (
	"cmp"
	"fmt"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"gangline.dev/gangline/internal/cli/view"
	"gangline.dev/gangline/internal/explain"
)

func newQuotaTeamsCommand(c *cluster) *cobra.Command {
	// No job is named, so none needs to be read beyond the caller's namespace.
	flags := listing{local: true}
	cmd := &cobra.Command{
		Use:   "teams",
		Short: "Show the tree of teams, with each one's share and what it has had",
		Args:  cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			return flags.run(cmd, c, func(s *view.Snapshot) (*answer, error) { return describeTeams(s), nil }, view.Quotas, view.Queue)
		},
	}
	flags.addFlags(cmd)
	acceptAllNamespaces(cmd)
	return cmd
}

func describeTeams(s *view.Snapshot) *answer {
	a, tree := &answer{}, view.TeamsOf(s)
	a.value = struct {
		view.TeamTree
		expiry
	}{tree, warnIfOutdated(&a.page, s)}
	if len(tree.Teams) == 0 {
		a.add(inkPlain, "There are no teams. To make one: kubectl gangline quota set NAME --groups GROUP --weight 1")
		return a
	}
	rows := [][]string{{"TEAM", "WEIGHT", "SHARE", "FLOOR", "GPUS", "RECENT GPU-HOURS", "IN LINE"}}
	for i := range tree.Teams {
		rows = append(rows, teamRow(&tree.Teams[i], &tree))
	}
	a.table("", rows)
	a.add(inkFaint, "", "A share is what a team gets while all want more. What it leaves idle is lent.")
	if tree.HalfLife == "" {
		a.add(inkFaint, "Past use does not count in this cluster.")
	} else {
		a.add(inkFaint, "A recent GPU-hour counts half after "+tree.HalfLife+".")
	}
	addProblems(&a.page, s)
	return a
}

func teamRow(t *view.Team, tree *view.TeamTree) []string {
	decimal := func(n float64) string { return strconv.FormatFloat(n, 'f', -1, 64) }
	people := "(its own people)"
	if t.Parent == "" {
		people = "(in no team)"
	}
	floor, held, recent := "-", "unknown", "unknown"
	if t.GuaranteedGPUs > 0 {
		floor = strconv.FormatInt(t.GuaranteedGPUs, 10)
	}
	if t.Had != nil {
		held, recent = decimal(t.Had.GPUs), decimal(t.Had.RecentGPUHours)
		if t.Had.ReservedGPUs > 0 {
			held += " (and " + decimal(t.Had.ReservedGPUs) + " reserved)"
		}
		if t.Had.RecentGPUHours > 0 {
			recent += " (" + percentOfAll(t.Had.RecentShare) + ")"
		}
	}
	if tree.HalfLife == "" {
		recent = "-"
	}
	waiting := explain.Counted(t.WaitingGangs, "gang")
	if t.WaitingGPUs > 0 {
		waiting += ", " + explain.Counted(t.WaitingGPUs, "GPU")
	}
	if tree.WaitingCut {
		waiting = "at least " + waiting
	}
	return []string{strings.Repeat("  ", t.Depth) + cmp.Or(t.Name, people), decimal(t.Weight), percentOfAll(t.Share), floor, held, recent, waiting}
}

func percentOfAll(part float64) string {
	if part < 0.001 {
		return "<0.1%"
	}
	return strings.TrimSuffix(fmt.Sprintf("%.1f", 100*part), ".0") + "%"
}

// addProblems ends a page with what is wrong with the quotas.
func addProblems(p *page, s *view.Snapshot) {
	for _, q := range s.Quotas {
		if q.Status.Problem != "" {
			p.add(inkPlain, "")
			p.paragraph(inkAmber, "Problem: ", q.Name+": "+q.Status.Problem)
		}
	}
}
