package cli

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"

	"github.com/spf13/cobra"

	"gangline.dev/gangline/internal/cli/view"
	"gangline.dev/gangline/internal/explain"
	"gangline.dev/gangline/pkg/apis/v1alpha1"
)

// queueListing is the queue command, and the form of its JSON.
type queueListing struct {
	Waiting []v1alpha1.WaitingGang `json:"waiting"`
	Running []v1alpha1.RunningGang `json:"running"`
	// Elsewhere counts the waiting gangs that are not listed.
	Elsewhere int `json:"waitingElsewhere"`

	// namespace is empty for all.
	namespace     string
	wide, running bool
}

func newQueueCommand(c *cluster) *cobra.Command {
	var (
		flags        listing
		all, running bool
	)
	cmd := &cobra.Command{
		Use:   "queue",
		Short: "List the waiting gangs in order, and why each waits",
		Example: `  kubectl gangline queue
  kubectl gangline queue -A --running --watch`,
		Args:              cobra.NoArgs,
		ValidArgsFunction: cobra.NoFileCompletions,
		PreRunE:           c.connect,
		RunE: func(cmd *cobra.Command, _ []string) error {
			// Only a whole reason can speak of another namespace's gang.
			flags.local = !all && !flags.wide && flags.format == ""
			return flags.run(cmd, c, func(s *view.Snapshot) (*answer, error) {
				q := queueListing{wide: flags.wide, running: running}
				if !all {
					q.namespace = c.namespace
				}
				return q.describe(s), nil
			}, view.Queue, view.Quotas)
		},
	}
	flags.addFlags(cmd)
	cmd.Flags().BoolVarP(&all, "all-namespaces", "A", false, "list the gangs of every namespace")
	cmd.Flags().BoolVar(&running, "running", false, "also list the gangs that run")
	return cmd
}

func (q *queueListing) describe(s *view.Snapshot) *answer {
	elsewhere := func(namespace string) bool { return q.namespace != "" && namespace != q.namespace }
	q.Waiting = slices.DeleteFunc(append([]v1alpha1.WaitingGang{}, s.Queue.Waiting...), func(g v1alpha1.WaitingGang) bool { return elsewhere(g.Namespace) })
	q.Running = slices.DeleteFunc(append([]v1alpha1.RunningGang{}, s.Queue.Running...), func(g v1alpha1.RunningGang) bool { return elsewhere(g.Namespace) })
	q.Elsewhere = int(s.Queue.WaitingGangs) - len(q.Waiting)

	a := &answer{value: q}
	switch {
	case len(q.Waiting) > 0:
		q.addWaiting(&a.page, s)
	case q.namespace == "":
		a.add(inkPlain, "No gang is waiting.")
	case !s.Names.Sees(q.namespace):
		a.add(inkPlain, "You may not list the pods of namespace "+q.namespace+", so its gangs cannot be told from others.")
	default:
		a.add(inkPlain, "No gang is waiting in namespace "+q.namespace+".")
	}
	if q.running && len(q.Running) > 0 {
		var gangs []*v1alpha1.RunningGang
		for i := range q.Running {
			gangs = append(gangs, &q.Running[i])
		}
		a.section(aligned("", runningRows(s, gangs, "RUNNING", q.nameOf)))
	}
	summary := fmt.Sprintf("In the cluster: %d waiting, %d running, %d of %d GPUs free.", s.Queue.WaitingGangs, s.Queue.RunningGangs, s.Queue.FreeGPUs, s.Queue.GPUs)
	if q.Elsewhere > 0 && q.namespace != "" {
		summary += " -A lists every namespace."
	}
	a.add(inkFaint, "", summary)
	a.add(inkFaint, s.Omissions()...)
	if q.namespace == "" && !s.Names.Sees("") {
		a.paragraph(inkFaint, "", unnamedNote)
	}
	if at := slices.IndexFunc(q.Waiting, func(g v1alpha1.WaitingGang) bool { return g.Name != "" }); at >= 0 && !q.wide {
		a.add(inkFaint, "For the whole reason: kubectl gangline why "+q.nameOf(&q.Waiting[at].GangSummary))
	}
	return a
}

func (q *queueListing) nameOf(g *v1alpha1.GangSummary) string {
	if q.namespace == "" {
		return view.GangName(g)
	}
	return g.Name
}

func (q *queueListing) addWaiting(p *page, s *view.Snapshot) {
	rows := [][]string{{"POSITION", "GANG", "OWNER", "SIZE", "WAITED", "REASON"}}
	if q.wide {
		rows[0] = append(rows[0][:5], "KIND", "PRIORITY", "RESERVED", "REASON")
	}
	var inks []string
	for _, g := range q.Waiting {
		position, ink, reason := "-", inkPlain, explain.Headline(g.Cause)
		if g.Position > 0 {
			position = strconv.Itoa(int(g.Position))
		}
		if g.Reservation != nil {
			ink, reason = inkGreen, reason+"; has reserved "+explain.Reservation(g.Reservation, s.Now)
		} else if explain.NeedsChange(g.Cause) {
			ink = inkRed
		}
		row := []string{position, q.nameOf(&g.GangSummary), cmp.Or(g.Owner, "-"), explain.Size(&g.GangSummary), ageAt(s.Now, g.Since.Time)}
		if q.wide {
			row = append(row, cmp.Or(g.Kind, "-"), strconv.Itoa(int(g.Priority)), cmp.Or(explain.Reservation(g.Reservation, s.Now), "-"))
			reason = cmp.Or(g.Message, explain.Headline(g.Cause))
		}
		rows, inks = append(rows, append(row, reason)), append(inks, ink)
	}
	p.table("", rows, inks...)
}

func runningRows(s *view.Snapshot, gangs []*v1alpha1.RunningGang, title string, nameOf func(*v1alpha1.GangSummary) string) [][]string {
	rows := [][]string{{title, "OWNER", "SIZE", "AGE", "ENDS", "ON"}}
	for _, g := range gangs {
		var nodes []string
		for _, place := range g.Places {
			nodes = append(nodes, place.Node)
		}
		rows = append(rows, []string{nameOf(&g.GangSummary), cmp.Or(g.Owner, "-"), explain.Size(&g.GangSummary), ageAt(s.Now, g.Since.Time), endsAt(s.Now, g), explain.Nodes(nodes)})
	}
	return rows
}
