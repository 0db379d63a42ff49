package cli

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"

	"gangline.dev/gangline/internal/cli/view"
	"gangline.dev/gangline/internal/explain"
	"gangline.dev/gangline/pkg/apis/v1alpha1"
)

// historyListing is what the history command shows, and the form of its JSON.
type historyListing struct {
	Jobs []endedJob `json:"jobs"`
	// Omitted counts the earlier jobs that --last leaves out.
	Omitted int `json:"omitted,omitempty"`
}

type endedJob struct {
	Namespace string             `json:"namespace"`
	Name      string             `json:"name"`
	Kind      string             `json:"kind"`
	Record    string             `json:"record"`
	Owner     string             `json:"owner"`
	Phase     v1alpha1.GangPhase `json:"phase"`
	Reason    string             `json:"reason,omitempty"`
	Message   string             `json:"message,omitempty"`
	Priority  int32              `json:"priority"`
	v1alpha1.GangMembers
	Submitted time.Time `json:"submitted"`
	// Started is the first start. It is absent for a job that never ran.
	Started  time.Time `json:"started,omitzero"`
	Ended    time.Time `json:"ended"`
	Starts   int32     `json:"starts"`
	Stops    int32     `json:"stops"`
	GPUHours float64   `json:"gpuHours"`
	// Nodes are those of the last run, as far as the record has them.
	Nodes []string `json:"nodes"`

	size string
}

func newHistoryCommand(c *cluster) *cobra.Command {
	var (
		output sheetOutput
		filter historyFilter
		all    bool
	)
	cmd := &cobra.Command{
		Use:   "history [NAME...]",
		Short: "List the jobs that have ended, with their times and GPU-hours",
		Long: "List the jobs that have ended, with their times and GPU-hours. The latest comes last.\n\n" +
			"It reads their records, so it also lists jobs that have been deleted. A name may be a pattern like 'bert-*'. Times are in UTC.",
		Example: `  kubectl gangline history
  kubectl gangline history -A --owner ann --phase Failed --since 7d
  kubectl gangline history 'bert-*' --since 2026-11-01 --until 2026-11-30 -o csv`,
		ValidArgsFunction: cobra.NoFileCompletions,
		PreRunE:           c.connect,
		RunE: func(cmd *cobra.Command, names []string) error {
			filter.names = names
			if err := filter.check(view.Now(c.api)); err != nil {
				return err
			}
			namespace, where := c.namespace, "namespace "+c.namespace
			if all {
				namespace, where = "", "any namespace"
			}
			var jobs []endedJob
			err := view.EachEnded(cmd.Context(), c.api, namespace, func(g *v1alpha1.Gang) { jobs = append(jobs, endedJobOf(g)) })
			switch {
			case meta.IsNoMatchError(err):
				return fmt.Errorf("this cluster has no Gang kind: is Gangline installed? %w", err)
			case apierrors.IsForbidden(err) && all:
				return fmt.Errorf("you may not list the records of all namespaces; name one with -n: %w", err)
			case apierrors.IsForbidden(err):
				return fmt.Errorf("you may not list the records of %s, which the role view allows: %w", where, err)
			case err != nil:
				return err
			}
			none := "No job of " + where + " is on record as ended."
			if len(jobs) > 0 {
				none = "No ended job of " + where + " matches."
			}
			h := filter.choose(jobs, view.Now(c.api))
			return output.print(cmd, h.describe(none, all, output.listing.wide), h.sheet)
		},
	}
	output.addFlag(cmd)
	filter.addFlags(cmd)
	cmd.Flags().BoolVarP(&all, "all-namespaces", "A", false, "list the jobs of every namespace")
	return cmd
}

func endedJobOf(g *v1alpha1.Gang) endedJob {
	s := &g.Status
	j := endedJob{
		Namespace: g.Namespace, Name: s.Workload.Name, Kind: s.Workload.Kind, Record: g.Name, Owner: s.Owner, Priority: s.Priority,
		Phase: s.Phase, Reason: s.Reason, Message: s.Message, GangMembers: s.Members, size: s.Size,
		Submitted: s.Submitted.UTC(), Ended: s.Since.UTC(), Starts: s.Starts, Stops: s.Stops, GPUHours: s.GPUHours, Nodes: []string{},
	}
	for _, e := range s.History {
		switch {
		case e.Event == v1alpha1.EventStarted && (j.Started.IsZero() || e.At.Time.Before(j.Started)):
			j.Started = e.At.UTC()
		case e.Event == v1alpha1.EventEnded:
			// A job may end while no scheduler runs, and so before its record enters the phase.
			j.Ended = e.At.UTC()
		}
	}
	for _, p := range s.Placement {
		j.Nodes = append(j.Nodes, p.Node)
	}
	return j
}

// times returns how long the job waited for its first start, and the time from there to its end.
func (j *endedJob) times() (waited, elapsed time.Duration) {
	started := cmp.Or(j.Started, j.Ended)
	return max(0, started.Sub(j.Submitted)), max(0, j.Ended.Sub(started))
}

func timeCell(t time.Time, layout, absent string) string {
	if t.IsZero() {
		return absent
	}
	return t.Format(layout)
}

// describe is given what to say if there are no jobs.
func (h *historyListing) describe(none string, withNamespace, wide bool) *answer {
	const minutes = "2006-01-02 15:04"
	a := &answer{value: h}
	if len(h.Jobs) == 0 {
		a.add(inkPlain, none)
		return a
	}
	rows := [][]string{{"NAMESPACE", "NAME", "OWNER", "PHASE", "SIZE", "ENDED (UTC)", "WAITED", "ELAPSED", "STOPS", "GPU-HOURS", "REASON"}}
	if wide {
		rows[0] = append(rows[0], "KIND", "SUBMITTED", "STARTED", "NODES", "RECORD", "MESSAGE")
	}
	var gpuHours float64
	for i := range h.Jobs {
		j := &h.Jobs[i]
		row := []string{
			j.Namespace, j.Name, j.Owner, string(j.Phase), j.size, j.Ended.Format(minutes), ageAt(cmp.Or(j.Started, j.Ended), j.Submitted),
			ageAt(j.Ended, j.Started), strconv.Itoa(int(j.Stops)), hoursText(j.GPUHours), j.Reason,
		}
		if wide {
			row = append(row, j.Kind, timeCell(j.Submitted, minutes, "-"), timeCell(j.Started, minutes, "-"), cmp.Or(explain.Nodes(j.Nodes), "-"), j.Record, j.Message)
		}
		rows, gpuHours = append(rows, row), gpuHours+j.GPUHours
	}
	if !withNamespace {
		for i := range rows {
			rows[i] = rows[i][1:]
		}
	}
	a.table("", rows)
	a.add(inkFaint, "", fmt.Sprintf("Listed: %d of %d, with %s GPU-hours.", len(h.Jobs), len(h.Jobs)+h.Omitted, hoursText(gpuHours)))
	return a
}

func (h *historyListing) sheet() [][]string {
	sheet := [][]string{{
		"namespace", "name", "kind", "record", "owner", "phase", "reason", "submitted", "started", "ended", "gpuHours",
		"waitedSeconds", "elapsedSeconds", "priority", "pods", "gpus", "memoryGiB", "starts", "stops", "nodes", "message",
	}}
	for i := range h.Jobs {
		j := &h.Jobs[i]
		row := []string{
			j.Namespace, j.Name, j.Kind, j.Record, j.Owner, string(j.Phase), j.Reason,
			timeCell(j.Submitted, time.RFC3339, ""), timeCell(j.Started, time.RFC3339, ""), j.Ended.Format(time.RFC3339), hoursCell(&j.GPUHours),
		}
		waited, elapsed := j.times()
		for _, n := range []int32{int32(waited.Seconds()), int32(elapsed.Seconds()), j.Priority, j.Pods, j.GPUs, j.MemoryGiB, j.Starts, j.Stops} {
			row = append(row, strconv.Itoa(int(n)))
		}
		sheet = append(sheet, slices.Concat(row, []string{strings.Join(j.Nodes, " "), j.Message}))
	}
	return sheet
}
