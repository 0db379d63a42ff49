package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/cli-runtime/pkg/resource"

	"gangline.dev/gangline/internal/cli/forecast"
	"gangline.dev/gangline/internal/cli/view"
	"gangline.dev/gangline/internal/explain"
	"gangline.dev/gangline/internal/request"
	"gangline.dev/gangline/internal/workload"
	"gangline.dev/gangline/pkg/apis/v1alpha1"
	"gangline.dev/gangline/pkg/gang"
	"gangline.dev/gangline/pkg/gang/lifecycle"
)

const (
	// rowsShown cuts the tables inside an answer. JSON has all rows.
	rowsShown = 16
	// mostFitted bounds the gangs of one fit, each of which is planned several times.
	mostFitted = 1000
)

// fitted is the output of fit -o json.
type fitted struct {
	Gangs     []fittedGang `json:"gangs"`
	Unchecked []string     `json:"unchecked"`
}

type fittedGang struct {
	Gang         string          `json:"gang"`
	Kind         string          `json:"kind"`
	Fits         bool            `json:"fits"`
	Pods         []plannedPod    `json:"pods,omitempty"`
	Cause        string          `json:"cause,omitempty"`
	Message      string          `json:"message,omitempty"`
	Alternatives []plannedChange `json:"alternatives,omitempty"`
	Warnings     []string        `json:"warnings,omitempty"`
}

type plannedPod struct {
	Role          string  `json:"role,omitempty"`
	Node          string  `json:"node"`
	GPUs          []int   `json:"gpus,omitempty"`
	MemoryGiB     int     `json:"memoryGiB,omitempty"`
	Rings         int     `json:"rings"`
	EstimatedGBps float64 `json:"estimatedGBps"`
}

type plannedChange struct {
	Change string       `json:"change"`
	Pods   []plannedPod `json:"pods"`
}

func newFitCommand(c *cluster) *cobra.Command {
	var files resource.FilenameOptions
	cmd := &cobra.Command{
		Use:   "fit -f FILE",
		Short: "Say where a job would land now, or why it would wait, without submitting it",
		Example: `  kubectl gangline fit -f job.yaml
  helm template my-chart | kubectl gangline fit -f - -o json`,
		Args:    cobra.NoArgs,
		PreRunE: c.connect,
	}
	cmd.Flags().StringSliceVarP(&files.Filenames, "filename", "f", nil, "a file or folder of objects as for kubectl apply, or - for standard input")
	return answerWith(cmd, func(cmd *cobra.Command, _ []string) (*answer, error) { return fitFiles(cmd.Context(), c, &files) })
}

func readSubmission(files *resource.FilenameOptions, namespace string) (objects []*unstructured.Unstructured, err error) {
	if len(files.Filenames) == 0 {
		return nil, errors.New("give the job with -f FILE")
	}
	infos, err := resource.NewLocalBuilder().Unstructured().FilenameParam(false, files).Flatten().Do().Infos()
	for _, info := range infos {
		if o, ok := info.Object.(*unstructured.Unstructured); ok {
			o.SetNamespace(cmp.Or(o.GetNamespace(), namespace))
			objects = append(objects, o)
		}
	}
	return objects, err
}

func fitFiles(ctx context.Context, c *cluster, files *resource.FilenameOptions) (*answer, error) {
	objects, err := readSubmission(files, c.namespace)
	if err != nil {
		return nil, err
	}
	drafts, err := workload.Drafts(objects, view.NewOwners(ctx, c.api, objects...))
	switch {
	case err != nil:
		return nil, err
	case len(drafts) == 0:
		return nil, errors.New("nothing there makes pods: expected a Pod, Job, CronJob, Deployment, StatefulSet, JobSet, LeaderWorkerSet, TrainingJob, or a Kubeflow or Ray job")
	case len(drafts) > mostFitted:
		return nil, fmt.Errorf("there are %d gangs, and the limit is %d", len(drafts), mostFitted)
	}
	me, err := view.WhoAmI(ctx, c.api)
	if err != nil {
		return nil, err
	}
	s, err := view.Read(ctx, c.api, view.Everything...)
	if err != nil {
		return nil, err
	}
	var namespaces []string
	for _, o := range objects {
		namespaces = append(namespaces, o.GetNamespace())
	}
	if err := s.Join(ctx, c.api, c.reach(namespaces...)); err != nil {
		return nil, err
	}
	namespaceErr := s.FindNamespace(ctx, c.api, me.Namespace())
	sight, err := forecast.Look(ctx, c.api)
	if err != nil {
		return nil, err
	}
	f := forecast.New(s, sight)
	result := &fitted{Unchecked: f.Unchecked()}
	a := &answer{value: result}
	for _, d := range drafts {
		if err := request.CheckGangSize(d.Spec.Min); err != nil {
			result.Gangs = append(result.Gangs, refuseGang(&a.page, d, err))
			continue
		}
		job, err := f.Job(d, me)
		if err != nil {
			return nil, err
		}
		result.Gangs = append(result.Gangs, fitGang(&a.page, f, job, d.Kind))
	}
	if namespaceErr != nil {
		result.Unchecked = append(result.Unchecked, "the limits that your namespace has from the people who work in it")
	}
	if s.Queue.WaitingGangs > 0 {
		result.Unchecked = append(result.Unchecked, "whether a gang that waits takes the GPUs first")
	}
	a.add(inkFaint, s.Omissions()...)
	a.add(inkFaint, "Nothing was submitted. Not checked:")
	for _, check := range result.Unchecked {
		a.paragraph(inkFaint, "  - ", check)
	}
	return a, nil
}

// refuseGang answers for a gang that no cluster would start.
func refuseGang(p *page, d *workload.Draft, why error) fittedGang {
	g := fittedGang{Gang: d.Gang, Kind: d.Kind, Cause: string(lifecycle.Blocked), Message: explain.Blocked(d.Gang, why)}
	p.add(inkAmber, d.Kind+" "+d.Gang+" would be refused.", "")
	p.paragraph(inkPlain, "  ", g.Message)
	p.add(inkPlain, "")
	return g
}

// fitGang tries one gang, and keeps its places from those after it.
func fitGang(p *page, f *forecast.Forecast, job *forecast.Job, kind string) fittedGang {
	outcome := f.Try(job)
	g := fittedGang{Gang: job.Name(), Kind: kind, Fits: outcome.Plan != nil, Cause: outcome.Cause, Message: outcome.Message}
	subject := fmt.Sprintf("%s %s (%s)", kind, job.Name(), explain.Demand(job.Demand()))
	if plan := outcome.Plan; plan != nil {
		verdict := " would start now."
		if placed := len(plan.Assignments); placed < len(plan.Gang.Waiting()) {
			verdict = fmt.Sprintf(" would start now with %d of its %d pods.", placed, len(plan.Gang.Waiting()))
		}
		p.add(inkGreen, subject+verdict, "")
		addPlan(p, job, plan)
		g.Pods = plannedPods(plan)
		f.Hold(plan)
	} else {
		p.add(inkAmber, subject+" would not start now.", "")
		p.paragraph(inkPlain, "  ", outcome.Message)
		g.Alternatives = addAlternatives(p, f.Alternatives(job))
	}
	if !job.Has(func(spec *corev1.PodSpec) bool { return spec.SchedulerName == v1alpha1.SchedulerName }) {
		g.Warnings = append(g.Warnings, "Its pods lack schedulerName: "+v1alpha1.SchedulerName+". This is what would happen if they had it.")
		p.add(inkAmber, "", "  "+g.Warnings[0])
	}
	p.add(inkPlain, "")
	return g
}

func plannedPods(plan *gang.Plan) []plannedPod {
	pods := make([]plannedPod, len(plan.Assignments))
	for i, a := range plan.Assignments {
		pods[i] = plannedPod{a.Member.Role, a.Node, slices.Collect(a.GPUs.All()), a.Member.Devices.MemoryGiB, a.Quality.Rings, a.Quality.GBps}
	}
	return pods
}

func addPlan(p *page, job *forecast.Job, plan *gang.Plan) {
	rows := [][]string{{"POD", "NODE", "GPUS", "LINKS"}}
	numbers := map[string]int{}
	for _, a := range plan.Assignments {
		role, gpus := a.Member.Role, cmp.Or(a.GPUs.String(), "-")
		if a.Member.Devices.MemoryGiB > 0 {
			gpus = fmt.Sprintf("%d GiB of %s", a.Member.Devices.MemoryGiB, gpus)
		} else if a.GPUs == 0 && a.Member.Devices.GPUs() > 0 {
			gpus = fmt.Sprintf("%d by count", a.Member.Devices.GPUs())
		}
		rows = append(rows, []string{strings.TrimSpace(fmt.Sprintf("%s %d", role, numbers[role])), a.Node, gpus, cmp.Or(explain.Links(a.Quality), "-")})
		numbers[role]++
	}
	addFirstRows(p, rows)
	if plan.Extent.Members > 1 {
		extent := explain.Extent(plan, job.Has(func(spec *corev1.PodSpec) bool { return len(spec.ResourceClaims) > 0 }))
		p.add(inkPlain, "")
		p.paragraph(inkPlain, "  ", strings.ToUpper(extent[:1])+extent[1:]+".")
	}
}

func addFirstRows(p *page, rows [][]string) {
	p.table("  ", rows[:min(len(rows), 1+rowsShown)])
	if more := len(rows) - 1 - rowsShown; more > 0 {
		p.add(inkFaint, fmt.Sprintf("  and %d more, which -o json lists", more))
	}
}

func addAlternatives(p *page, found []forecast.Alternative) (changes []plannedChange) {
	if len(found) == 0 {
		p.add(inkPlain, "", "Nothing smaller or less demanding would start now.")
		return nil
	}
	var rows [][]string
	for _, other := range found {
		var nodes []string
		seen := map[string]bool{}
		worst := other.Plan.Assignments[0].Quality
		for _, a := range other.Plan.Assignments {
			if !seen[a.Node] {
				nodes, seen[a.Node] = append(nodes, a.Node), true
			}
			if a.Quality.GPUs > 1 && (worst.GPUs < 2 || a.Quality.GBps < worst.GBps) {
				worst = a.Quality
			}
		}
		where := "on " + explain.Nodes(nodes)
		if worst.GPUs > 1 && worst.GBps > 0 {
			where += fmt.Sprintf("; about %.0f GB/s inside a pod (estimate)", worst.GBps)
		} else if worst.GPUs > 1 {
			where += "; a pod's GPUs would talk over PCIe"
		}
		rows = append(rows, []string{other.Change, where})
		changes = append(changes, plannedChange{other.Change, plannedPods(other.Plan)})
	}
	p.add(inkBold, "", "This would start now:")
	p.add(inkPlain, aligned("  ", rows)...)
	return changes
}
