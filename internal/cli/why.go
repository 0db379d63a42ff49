package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/cobra"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"gangline.dev/gangline/internal/accounting"
	"gangline.dev/gangline/internal/cli/forecast"
	"gangline.dev/gangline/internal/cli/view"
	"gangline.dev/gangline/internal/explain"
	"gangline.dev/gangline/internal/request"
	"gangline.dev/gangline/internal/workload"
	"gangline.dev/gangline/pkg/apis/v1alpha1"
	"gangline.dev/gangline/pkg/gang"
)

// whyAnswer is the output of why -o json. A gang that is partly placed both waits and runs.
type whyAnswer struct {
	Gang    string                `json:"gang"`
	Waiting *v1alpha1.WaitingGang `json:"waiting,omitempty"`
	Running *v1alpha1.RunningGang `json:"running,omitempty"`
	// Phase and Message are from its record, if it is degraded, is being stopped or has no pods.
	Phase   v1alpha1.GangPhase `json:"phase,omitempty"`
	Message string             `json:"message,omitempty"`
	// Preempted is the last preemption in its record.
	Preempted *v1alpha1.GangEvent `json:"preempted,omitempty"`
	// Obstacles are the running gangs that stand in its way.
	Obstacles    []*v1alpha1.RunningGang `json:"obstacles,omitempty"`
	Alternatives []plannedChange         `json:"alternatives,omitempty"`
	Unchecked    []string                `json:"unchecked,omitempty"`

	page     *page
	snapshot *view.Snapshot
}

func newWhyCommand(c *cluster) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "why (JOB | POD)",
		Short: "Say why a job waits, what stands in its way, and what would start now",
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
		if len(args) == 2 && slices.Contains(targetKinds, args[0]) {
			args = []string{args[0] + "/" + args[1]}
		}
		if len(args) != 1 || slices.Contains(strings.Split(args[0], "/"), "") {
			return nil, errors.New("name one job or pod, as NAME, KIND/NAME or NAMESPACE/NAME")
		}
		maybeNamespace, _, _ := strings.Cut(args[0], "/")
		return whyWaiting(cmd.Context(), c.api, c.reach(maybeNamespace), c.namespace, args[0])
	})
}

func whyWaiting(ctx context.Context, api client.Reader, reach view.Reach, namespace, name string) (*answer, error) {
	s, err := view.Read(ctx, api, view.Everything...)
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
	target := parseTarget(name, namespace, s)
	var pods corev1.PodList
	hidden := api.List(ctx, &pods, client.InNamespace(target.namespace))
	if hidden != nil && (!apierrors.IsForbidden(hidden) || !listedGangs(s)[target.namespace+"/"+target.name]) {
		return nil, fmt.Errorf("looking for %s: %w", name, hidden)
	}
	owners := view.NewOwners(ctx, api)
	g, err := findGang(target, pods.Items, owners, s)
	a := &answer{}
	w := &whyAnswer{Gang: cmp.Or(g.name, target.namespace+"/"+target.name), page: &a.page, snapshot: s}
	a.value = w
	records := recordsOf(ctx, api, w.Gang)
	record := troubleIn(records)
	if err != nil && record == nil {
		return nil, err
	}
	w.find(g)
	placed := slices.ContainsFunc(g.census.Active, func(p workload.Pod) bool { return p.Spec.NodeName != "" })
	switch {
	case record != nil && (record.Phase == v1alpha1.GangDegraded || w.Waiting == nil && !placed):
		w.addTrouble(record)
	case w.Waiting == nil:
		w.addPlacement(g)
	}
	if w.Waiting != nil {
		w.addReason(placed || hidden != nil)
	}
	if err := w.addPreemption(ctx, api, records); err != nil {
		return nil, err
	}
	if w.Waiting == nil {
		return a, nil
	}
	if w.Waiting.Cause == string(gang.OverQuota) {
		w.addPassedPods(pods.Items)
	}
	if hidden != nil {
		a.add(inkFaint, "", "You may not list its pods, so what would start instead cannot be worked out.")
	} else if d := workload.Waiting(g.name, g.census, owners); d != nil {
		if err := w.addAdvice(ctx, api, d, g); err != nil {
			return nil, err
		}
	}
	return a, nil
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

func (w *whyAnswer) subject(g *v1alpha1.GangSummary) string {
	return fmt.Sprintf("%s %s (%s, owner %s)", cmp.Or(g.Kind, "Gang"), w.Gang, explain.Size(g), g.Owner)
}

func (w *whyAnswer) addPlacement(g foundGang) {
	if w.Running == nil {
		w.page.add(inkGreen, "Gang "+w.Gang+" does not wait: it has been placed.", "")
	} else {
		w.page.add(inkGreen, fmt.Sprintf("%s does not wait: it was placed %s ago.", w.subject(&w.Running.GangSummary), ageAt(w.snapshot.Now, w.Running.Since.Time)), "")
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
func (w *whyAnswer) addReason(runs bool) {
	g := w.Waiting
	line := "is not in line yet"
	if g.Position > 0 {
		line = fmt.Sprintf("is number %d in line", g.Position)
	}
	w.page.paragraph(inkAmber, "", fmt.Sprintf("%s has waited %s, and %s.", w.subject(&g.GangSummary), ageAt(w.snapshot.Now, g.Since.Time), line))
	w.page.add(inkPlain, "")
	if g.Message == "" && g.Cause == "" {
		g.Message = "The scheduler has given no reason yet. If that lasts, check that gangline-scheduler runs."
	}
	w.page.paragraph(inkPlain, "  ", cmp.Or(g.Message, explain.Headline(g.Cause)+"."))
	if w.Running != nil && runs {
		w.page.add(inkPlain, "", "  It runs already with "+explain.Size(&w.Running.GangSummary)+".")
	} else if w.Running != nil {
		w.page.add(inkPlain, "", "  Its earlier pods, or places that are kept for it, still take "+explain.Size(&w.Running.GangSummary)+".")
	}
}

// addPassedPods names the owner's pods that hold quota and no GPU.
func (w *whyAnswer) addPassedPods(pods []corev1.Pod) {
	rows := [][]string{{"POD", "SCHEDULER", "GPUS"}}
	for i := range pods {
		if pod := &pods[i]; request.PassedGate(pod) && accounting.Owner(pod).Name == w.Waiting.Owner {
			rows = append(rows, []string{pod.Name, pod.Spec.SchedulerName, strconv.Itoa(request.GPUs(&pod.Spec))})
		}
	}
	if len(rows) > 1 {
		w.page.add(inkBold, "", "These count against the quota while they wait for another scheduler:")
		addFirstRows(w.page, rows)
	}
}

func (w *whyAnswer) addAdvice(ctx context.Context, api client.Reader, d *workload.Draft, g foundGang) error {
	// No other gang is in the way of one that waits for these causes, or it will soon have gone.
	if slices.Contains([]string{"", "Blocked", "Incomplete", "Retrying", string(gang.Preempting), string(gang.Storage)}, w.Waiting.Cause) {
		return nil
	}
	sight, err := forecast.Look(ctx, api)
	if err != nil {
		return err
	}
	f := forecast.New(w.snapshot, sight)
	job, err := f.Job(d, accounting.Owner(g.census.Active[0].Pod))
	if err != nil {
		return err
	}
	title := "In its way; it would have its GPUs if these ended:"
	if w.Waiting.Cause == string(gang.OverQuota) {
		w.Obstacles, title = f.Charged(job), "In its way; these count against the quota:"
	} else {
		w.Obstacles = f.Obstacles(job)
	}
	if len(w.Obstacles) > 0 {
		w.page.add(inkBold, "", title)
		addFirstRows(w.page, runningRows(w.snapshot, w.Obstacles, "GANG", view.GangName))
	}
	w.Unchecked = f.Unchecked()
	if f.Try(job).Plan != nil {
		w.page.add(inkFaint, "")
		w.page.paragraph(inkFaint, "", "By what can be seen from here it would start as it is, so no change can be suggested. Not checked: "+strings.Join(w.Unchecked, "; ")+".")
		return nil
	}
	w.Alternatives = addAlternatives(w.page, f.Alternatives(job))
	if len(w.Alternatives) > 0 && sight.Load == nil {
		w.page.add(inkFaint, "")
		w.page.paragraph(inkFaint, "", "Not checked: "+w.Unchecked[0]+".")
	}
	return nil
}
