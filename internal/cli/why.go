package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"gangline.dev/gangline/internal/accounting"
	"gangline.dev/gangline/internal/cli/view"
	"gangline.dev/gangline/internal/explain"
	"gangline.dev/gangline/internal/workload"
	"gangline.dev/gangline/pkg/apis/v1alpha1"
	"gangline.dev/gangline/pkg/gang/defrag"
)

// aMoment is how long a new job may lack pods or a reason without anything being wrong.
const aMoment = 10 * time.Second

// whyAnswer is the output of why -o json. A gang that is partly placed both waits and runs.
type whyAnswer struct {
	Outdated string `json:"outdated,omitempty"`
	Gang     string `json:"gang"`
	// Sweep is set for a workload whose pods stand alone. Waiting is then the first of them in line.
	Sweep   *sweep                `json:"sweep,omitempty"`
	Waiting *v1alpha1.WaitingGang `json:"waiting,omitempty"`
	Running *v1alpha1.RunningGang `json:"running,omitempty"`
	// Phase and Message are given if it is degraded, is being stopped, has no pods or has ended. Message alone tells of
	// the time limits of a gang that runs.
	Phase   v1alpha1.GangPhase `json:"phase,omitempty"`
	Message string             `json:"message,omitempty"`
	Story   *story             `json:"record,omitempty"`
	// Preempted is the last preemption in its record.
	Preempted *v1alpha1.GangEvent `json:"preempted,omitempty"`
	// Obstacles are the running gangs that stand in its way.
	Obstacles []*v1alpha1.RunningGang `json:"obstacles,omitempty"`
	// Defrag is what moves would do for it.
	Defrag *v1alpha1.DefragOutcome `json:"defrag,omitempty"`
	// ReservedFor names the gang that gets the GPUs which it needs, when they come free.
	ReservedFor string `json:"reservedFor,omitempty"`
	// Teams are those that it is charged to, from the top of the tree down.
	Teams []view.Team `json:"teams,omitempty"`
	suggestions
	Unknown   []string `json:"unknown,omitempty"`
	Unchecked []string `json:"unchecked,omitempty"`

	page     *page
	snapshot *view.Snapshot
}

func newWhyCommand(c *cluster) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "why (JOB | POD | RECORD)",
		Short: "Say why a job waits and what would help, or why it was stopped",
		Example: `  kubectl gangline why bert
  kubectl gangline why pod/bert-x7k2p
  kubectl gangline why train/bert -o json`,
		ValidArgsFunction: completeFrom(c, view.Queue, func(s *view.Snapshot, args []string) (names []string) {
			for _, g := range s.Queue.Waiting {
				if g.Namespace == c.namespace && len(args) == 0 {
					names = append(names, g.Name)
				}
			}
			return names
		}),
		PreRunE: c.connect,
	}
	return answerWith(cmd, func(cmd *cobra.Command, args []string) (*answer, error) {
		if len(args) == 2 && kindNamed(args[0]) != "" {
			args = []string{args[0] + "/" + args[1]}
		}
		if len(args) != 1 || slices.Contains(strings.Split(args[0], "/"), "") {
			return nil, errors.New("name one job or pod, as NAME, KIND/NAME or NAMESPACE/NAME")
		}
		maybeNamespace, _, _ := strings.Cut(args[0], "/")
		return explainGang(cmd.Context(), c.api, c.reach(maybeNamespace), c.namespace, args[0])
	})
}

func explainGang(ctx context.Context, api client.Reader, reach view.Reach, namespace, name string) (*answer, error) {
	s, err := view.Read(ctx, api, view.WithBookings...)
	if err != nil {
		return nil, err
	}
	if err := s.Join(ctx, api, reach); err != nil {
		return nil, err
	}
	name, err = untag(ctx, api, s.Names, name)
	if err != nil {
		return nil, err
	}
	a := &answer{}
	w := &whyAnswer{Outdated: addOutdated(&a.page, s), page: &a.page, snapshot: s}
	a.value = w
	c, err := gatherCase(ctx, api, s, parseTarget(name, namespace, s))
	if err != nil && w.Outdated != "" {
		return nil, fmt.Errorf("%s\n%w", w.Outdated, err)
	} else if err != nil {
		return nil, err
	}
	w.Gang = c.gang.name
	if err := w.addCase(ctx, api, c); err != nil {
		return nil, err
	}
	return a, nil
}

func (w *whyAnswer) addCase(ctx context.Context, api client.Reader, c *whyCase) error {
	if c.podless != nil {
		w.addPodless(ctx, api, c.podless)
		return nil
	}
	if c.over {
		return w.addEnd(ctx, api, c)
	}
	w.addState(c)
	w.addOutlook(c)
	if w.Waiting != nil {
		if err := w.addAdvice(ctx, api, c); err != nil {
			return err
		}
		w.addStanding()
	}
	return w.addStory(ctx, api, c, false)
}

// addState says whether a gang that has not ended runs, waits or is in trouble.
func (w *whyAnswer) addState(c *whyCase) {
	w.find(c.gang)
	if c.sweep != nil {
		w.addSweep(c)
		return
	}
	placed := c.gang.placed()
	switch trouble := c.trouble(); {
	case trouble != nil && (trouble.Phase == v1alpha1.GangDegraded || w.Waiting == nil && !placed):
		w.addTrouble(trouble)
	case w.Running != nil && w.Running.Degraded:
		w.addTrouble(&v1alpha1.GangStatus{Phase: v1alpha1.GangDegraded, Message: "It has fewer pods than it needs, or one of them is on hardware that has failed."})
	case w.Waiting == nil:
		w.addPlacement(c.gang)
	}
	if w.Waiting != nil {
		w.addReason(w.Gang, placed || c.podsHidden)
	}
}

// find looks the gang up in the queue. Its pods know better, since the queue may lag or be cut.
func (w *whyAnswer) find(g foundGang) {
	q := &w.snapshot.Queue
	if at := slices.IndexFunc(q.Waiting, func(x v1alpha1.WaitingGang) bool { return view.GangName(&x.GangSummary) == g.name }); at >= 0 {
		w.Waiting = q.Waiting[at].DeepCopy()
	}
	if at := slices.IndexFunc(q.Running, func(x v1alpha1.RunningGang) bool { return view.GangName(&x.GangSummary) == g.name }); at >= 0 {
		w.Running = &q.Running[at]
	}
	unplaced := slices.DeleteFunc(slices.Clone(g.census.Active), func(p workload.Pod) bool { return p.Spec.NodeName != "" })
	if len(unplaced) == 0 {
		if len(g.census.Active) > 0 {
			w.Waiting = nil
		}
		return
	}
	pod := unplaced[0].Pod
	if w.Waiting == nil {
		w.Waiting = &v1alpha1.WaitingGang{GangSummary: v1alpha1.GangSummary{
			Namespace: pod.Namespace, Name: strings.TrimPrefix(g.name, pod.Namespace+"/"), Owner: accounting.Owner(pod).Name,
			Pods: int32(len(unplaced)), Since: pod.CreationTimestamp,
		}}
	}
	w.Waiting.Message = cmp.Or(w.Waiting.Message, w.snapshot.Names.Reveal(view.ReasonOf(pod)))
}

func subjectOf(name string, g *v1alpha1.GangSummary, size string) string {
	return fmt.Sprintf("%s %s (%s, owner %s)", cmp.Or(g.Kind, "Gang"), name, size, g.Owner)
}

func (w *whyAnswer) addPlacement(g foundGang) {
	switch r := w.Running; {
	case r == nil:
		w.page.add(inkGreen, "Gang "+w.Gang+" does not wait: it has been placed.", "")
	case r.Moving && !r.OnlyKept():
		w.page.add(inkAmber, subjectOf(w.Gang, &r.GangSummary, view.SizeOf(r))+" is being moved, and has both its old places and its new ones:", "")
	case r.OnlyKept() && !g.placed():
		w.page.add(inkAmber, subjectOf(w.Gang, &r.GangSummary, view.SizeOf(r))+" has no pod that runs. These places are kept for it:", "")
	default:
		subject := subjectOf(w.Gang, &r.GangSummary, view.SizeOf(r))
		w.page.add(inkGreen, fmt.Sprintf("%s does not wait: it was placed %s ago.", subject, ageAt(w.snapshot.Now, r.Since.Time)), "")
		if r.Guest && len(g.census.Active) == 0 {
			// Otherwise the placements of its pods say so.
			w.page.paragraph(inkAmber, "  ", "It runs "+explain.AsGuest+".")
			w.page.add(inkPlain, "")
		}
		if r.Kept > 0 && !r.OnlyKept() {
			w.page.add(inkPlain, "  "+keptPart(r), "")
		}
	}
	if len(g.census.Active) == 0 {
		rows := [][]string{{"NODE", "HOLDS", "LINKS"}}
		for _, held := range view.Holdings(w.Running, view.ByName(w.snapshot.Nodes())) {
			rows = append(rows, []string{held.Node, held.GPUs, cmp.Or(held.Links, "-")})
		}
		addFirstRows(w.page, rows)
		return
	}
	for _, p := range g.census.Active[:min(len(g.census.Active), rowsShown)] {
		w.page.add(inkPlain, fmt.Sprintf("  %s (%s)", p.Name, p.Status.Phase))
		w.page.paragraph(inkPlain, "    ", cmp.Or(p.Annotations[v1alpha1.AnnotationPlacement], p.Spec.NodeName))
	}
	if more := len(g.census.Active) - rowsShown; more > 0 {
		w.page.add(inkFaint, fmt.Sprintf("  and %d more", more))
	}
}

// addReason says why the gang waits. Runs is false if it is known to have no running pod.
func (w *whyAnswer) addReason(name string, runs bool) {
	g := w.Waiting
	line := "is not in line yet"
	if g.Position > 0 {
		line = fmt.Sprintf("is number %d in line", g.Position)
	}
	w.page.paragraph(inkAmber, "", fmt.Sprintf("%s has waited %s, and %s.", subjectOf(name, &g.GangSummary, explain.Size(&g.GangSummary)), ageAt(w.snapshot.Now, g.Since.Time), line))
	w.page.add(inkPlain, "")
	if g.Message == "" && g.Cause == "" {
		g.Message = "The scheduler has given no reason yet. If that lasts, check that gangline-scheduler runs."
		if w.Outdated == "" && w.snapshot.Now.Sub(g.Since.Time) < aMoment {
			g.Message = "It has only just come. The scheduler gives its reason in a moment."
		}
	}
	w.page.paragraph(inkPlain, "  ", cmp.Or(g.Message, explain.Headline(g.Cause)+"."))
	w.addDefrag()
	if start := w.start(); start != "" {
		w.page.add(inkPlain, "")
		w.page.paragraph(inkPlain, "  ", start)
	}
	switch r := w.Running; {
	case r == nil:
	case r.OnlyKept():
		w.page.add(inkPlain, "", "  None of its pods runs. Places are kept for "+explain.Size(&r.GangSummary)+".")
	case r.Moving:
		w.page.add(inkPlain, "", "  It is being moved. New places are kept for "+view.SizeOf(r)+".")
	case !runs:
		w.page.add(inkPlain, "", "  Its earlier pods, or places that are kept for it, still take "+explain.Size(&r.GangSummary)+".")
	case r.Kept > 0:
		w.page.add(inkPlain, "", "  It runs already with "+explain.Counted(int(r.Pods-r.Kept), "pod")+". "+keptPart(r))
	default:
		w.page.add(inkPlain, "", "  It runs already with "+explain.Size(&r.GangSummary)+".")
	}
}

// start says when a waiting gang will start, or is empty if its reason says all that is known.
func (w *whyAnswer) start() string {
	g, q := w.Waiting, &w.snapshot.Queue
	switch {
	case explain.NeedsChange(g.Cause):
		return ""
	case g.Estimate != nil:
		return explain.Estimate(g.Estimate, w.snapshot.Now)
	}
	movesStartIt := w.Defrag != nil && w.Defrag.Outcome == string(defrag.Moves)
	allListed := len(q.Running) > 0 && len(q.Running) == int(q.RunningGangs)
	statesEnd := func(r v1alpha1.RunningGang) bool { return r.Ends != nil }
	if g.Position == 0 || g.Reservation != nil || movesStartIt || !allListed || slices.ContainsFunc(q.Running, statesEnd) {
		return ""
	}
	return explain.NoEstimates
}

func keptPart(g *v1alpha1.RunningGang) string {
	return fmt.Sprintf("Of its %d places, it has %d only kept for pods that do not run yet.", g.Pods, g.Kept)
}
