package cli

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/types"

	"gangline.dev/gangline/internal/accounting"
	"gangline.dev/gangline/internal/cli/hours"
	"gangline.dev/gangline/internal/cli/view"
	"gangline.dev/gangline/pkg/apis/v1alpha1"
	"gangline.dev/gangline/pkg/quota"
)

// countedWithin is well past the time in which the hours of running pods are written.
const countedWithin = 2 * time.Minute

func newReportCommand(c *cluster) *cobra.Command {
	var (
		output sheetOutput
		month  string
		by     []string
	)
	cmd := &cobra.Command{
		Use:   "report",
		Short: "Add up a month's GPU-hours by team, user, namespace or GPU model",
		Long: "Add up a month's GPU-hours by team, user, namespace or GPU model.\n\n" +
			"HELD is the time for which pods had GPUs, and BUSY the part of it in which kernels ran, as far as that was measured.\n" +
			"LOST is all that the pods which were preempted or stopped by a fault in the month had held. Months are in UTC.",
		Example: `  kubectl gangline report --month 2026-11 --by team
  kubectl gangline report --month last --by team,user,model -o csv > hours.csv`,
		Args:              cobra.NoArgs,
		ValidArgsFunction: cobra.NoFileCompletions,
		PreRunE:           c.connect,
		RunE: func(cmd *cobra.Command, _ []string) error {
			dimensions, err := hours.ParseDimensions(by)
			if err != nil {
				return err
			}
			s, err := view.Read(cmd.Context(), c.api, view.Usages)
			if err != nil {
				return err
			}
			// The cluster's clock tells which months there are.
			start, err := hours.ParseMonth(month, s.Now)
			if err != nil {
				return err
			}
			var names map[types.UID]string
			if slices.Contains(dimensions, hours.ByNamespace) {
				if names, err = view.NamespaceNames(cmd.Context(), c.api, c.reach()); err != nil {
					return err
				}
			}
			r, notes := makeReport(slices.Collect(maps.Values(s.Usages)), start, dimensions, names, s.Now)
			a := &answer{value: r, page: reportPage(r, output.listing.wide), notes: notes}
			return output.print(cmd, a, func() [][]string { return reportSheet(r) })
		},
	}
	output.addFlag(cmd)
	acceptAllNamespaces(cmd)
	cmd.Flags().StringVar(&month, "month", "this", "a month like 2026-11, or this or last")
	cmd.Flags().StringSliceVar(&by, "by", []string{string(hours.ByUser)}, "what to tell apart: team, user, namespace or model, or several with commas")
	completeFlag(cmd, "month", "this", "last")
	completeFlag(cmd, "by", string(hours.ByTeam), string(hours.ByUser), string(hours.ByNamespace), string(hours.ByModel))
	return cmd
}

// makeReport also returns notes on what the report lacks.
func makeReport(usages []*v1alpha1.UserUsage, month time.Time, by []hours.Dimension, names map[types.UID]string, now time.Time) (r *hours.Report, notes []string) {
	unnamed := false
	r = hours.NewReport(hours.ByMonth(usages, now), month, by, func(uid types.UID) string {
		unnamed = unnamed || names[uid] == ""
		return cmp.Or(names[uid], view.Unnamed(uid))
	})
	end := month.AddDate(0, 1, 0)
	if now.Before(end) {
		notes = append(notes, r.Month+" has not ended, so these are its hours so far.")
	}
	until := end
	for _, u := range usages {
		if counted := u.Status.AccountedUntil.Time; accounting.Amount(quota.GPU, u.Status.Used[quota.GPU]) > 0 && counted.Before(until) {
			until = counted
		}
	}
	if until.Before(end) && (!now.Before(end) || now.Sub(until) > countedWithin) {
		notes = append(notes, "Some hours since "+until.UTC().Format(time.DateTime)+" UTC are still to be counted. If that lasts, run kubectl gangline doctor.")
	}
	if r.CarriedOver > 0 {
		notes = append(notes, fmt.Sprintf("%s GPU-hours were carried over from an earlier release. It kept only their user, and no more than its last week and month.", hoursText(r.CarriedOver)))
	}
	if unnamed {
		notes = append(notes, "A name like other-3f2a1b9c stands for a namespace that was not read. Add --names-from NAMESPACE, or ask for the role gangline-quota-admin.")
	}
	return r, notes
}
