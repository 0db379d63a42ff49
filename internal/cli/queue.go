package cli

import (
	"fmt"
	"slices"

	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/types"

	"gangline.dev/gangline/internal/cli/view"
	"gangline.dev/gangline/pkg/apis/v1alpha1"
)

// queueListing is the queue command, and the form of its JSON.
type queueListing struct {
	Waiting []v1alpha1.WaitingGang `json:"waiting"`
	Running []v1alpha1.RunningGang `json:"running"`
	Stopped []view.StoppedGang     `json:"stopped"`
	// Elsewhere counts the waiting gangs that are not listed.
	Elsewhere int `json:"waitingElsewhere"`
	expiry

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
	a := &answer{value: q}
	q.expiry = warnIfOutdated(&a.page, s)
	waiting, running := q.choose(s)
	if len(waiting) > 0 {
		q.addWaiting(&a.page, s, waiting)
	} else {
		a.add(inkPlain, q.whyEmpty(s))
	}
	q.addStopped(&a.page, s)
	if q.running && len(running) > 0 {
		q.addRunning(&a.page, s, running)
	}
	summary := fmt.Sprintf("In the cluster: %s, %d of %d GPUs free.", s.GangCounts(), s.Queue.FreeGPUs, s.Queue.GPUs)
	if q.Elsewhere > 0 && q.namespace != "" {
		summary += " -A lists every namespace."
	}
	a.add(inkFaint, "", summary)
	a.add(inkFaint, s.Omissions()...)
	unnamed := slices.ContainsFunc(waiting, func(e view.WaitingEntry) bool { return e.Name == "" }) ||
		q.running && slices.ContainsFunc(running, func(e view.RunningEntry) bool { return e.Name == "" })
	if unnamed && !s.Names.Sees("") {
		a.paragraph(inkFaint, "", unnamedNote)
	}
	if at := slices.IndexFunc(waiting, func(e view.WaitingEntry) bool { return e.Name != "" }); at >= 0 && !q.wide {
		a.add(inkFaint, "For the whole reason: kubectl gangline why "+view.GangName(&waiting[at].GangSummary))
	}
	return a
}

// choose fills in the JSON's lists, with an item for each gang of the namespace, and returns the rows of the tables.
func (q *queueListing) choose(s *view.Snapshot) (waiting []view.WaitingEntry, running []view.RunningEntry) {
	// A caller who may read records but not pods knows the namespace of an array, and not that of its gangs.
	arrays := map[types.UID]bool{}
	elsewhere := func(g *v1alpha1.GangSummary) bool {
		return q.namespace != "" && g.Namespace != q.namespace && !arrays[g.ArrayUID]
	}
	waiting = slices.DeleteFunc(s.WaitingEntries(), func(e view.WaitingEntry) bool { return elsewhere(&e.GangSummary) })
	running = slices.DeleteFunc(s.RunningEntries(), func(e view.RunningEntry) bool { return elsewhere(&e.GangSummary) })
	for i := range waiting {
		arrays[waiting[i].ArrayUID] = waiting[i].Array
	}
	for i := range running {
		arrays[running[i].ArrayUID] = running[i].Array
	}
	q.Waiting = slices.DeleteFunc(append([]v1alpha1.WaitingGang{}, s.Queue.Waiting...), func(g v1alpha1.WaitingGang) bool { return elsewhere(&g.GangSummary) })
	q.Running = slices.DeleteFunc(append([]v1alpha1.RunningGang{}, s.Queue.Running...), func(g v1alpha1.RunningGang) bool { return elsewhere(&g.GangSummary) })
	q.Stopped = slices.DeleteFunc(append([]view.StoppedGang{}, s.Stopped()...), func(g view.StoppedGang) bool { return elsewhere(&g.GangSummary) })
	q.Elsewhere = int(s.Queue.WaitingGangs) - len(q.Waiting)
	return waiting, running
}

func (q *queueListing) whyEmpty(s *view.Snapshot) string {
	switch {
	case q.namespace == "":
		return "No gang is waiting."
	case !s.Names.Sees(q.namespace):
		return "You may not list the pods of namespace " + q.namespace + ", so its gangs cannot be told from others."
	case len(s.Queue.Waiting) < int(s.Queue.WaitingGangs):
		return fmt.Sprintf("None of the first %d waiting gangs is in namespace %s. Those further back are not listed.", len(s.Queue.Waiting), q.namespace)
	}
	return "No gang is waiting in namespace " + q.namespace + "."
}

func (q *queueListing) nameOf(g *v1alpha1.GangSummary) string {
	if q.namespace == "" {
		return view.GangName(g)
	}
	return g.Name
}
