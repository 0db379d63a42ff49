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
	"k8s.io/client-go/discovery"

	"gangline.dev/gangline/internal/cli/forecast"
	"gangline.dev/gangline/internal/cli/submission"
	"gangline.dev/gangline/internal/cli/view"
	"gangline.dev/gangline/internal/explain"
	"gangline.dev/gangline/internal/request"
	"gangline.dev/gangline/internal/workload"
	"gangline.dev/gangline/pkg/apis/v1alpha1"
	"gangline.dev/gangline/pkg/gang/lifecycle"
	"gangline.dev/gangline/pkg/quota"
)

// causeSuspended is that of a gang whose own file keeps it from the scheduler.
const causeSuspended = "Suspended"

// fitted is the output of fit -o json.
type fitted struct {
	Outdated  string       `json:"outdated,omitempty"`
	Gangs     []fittedGang `json:"gangs"`
	Unchecked []string     `json:"unchecked"`
}

type fittedGang struct {
	Gang string `json:"gang"`
	Kind string `json:"kind"`
	// Fits is true only for the verdict Starts, and only then are there Pods.
	Fits    bool             `json:"fits"`
	Verdict forecast.Verdict `json:"verdict"`
	Pods    []plannedPod     `json:"pods,omitempty"`
	// Guest is true if it would start on GPUs that are reserved for another gang.
	Guest   bool     `json:"guest,omitempty"`
	Cause   string   `json:"cause,omitempty"`
	Message string   `json:"message,omitempty"`
	Unknown []string `json:"unknown,omitempty"`
	suggestions
	Warnings []string `json:"warnings,omitempty"`
}

func newFitCommand(c *cluster) *cobra.Command {
	var files []string
	cmd := &cobra.Command{
		Use:   "fit -f FILE",
		Short: "Say where a job would land now, or why it would wait, without submitting it",
		Example: `  kubectl gangline fit -f job.yaml
  helm template my-chart | kubectl gangline fit -f - -o json`,
		Args:    cobra.NoArgs,
		PreRunE: c.connect,
	}
	cmd.Flags().StringSliceVarP(&files, "filename", "f", nil, "a file or folder of objects as for kubectl apply, or - for standard input")
	return answerWith(cmd, func(cmd *cobra.Command, _ []string) (*answer, error) { return fitFiles(cmd, c, files) })
}

func readObjects(cmd *cobra.Command, c *cluster, files []string) ([]*unstructured.Unstructured, error) {
	if len(files) == 0 {
		return nil, errors.New("give the job with -f FILE")
	}
	return submission.Read(cmd.Context(), files, cmd.InOrStdin(), c.namespace)
}

func readDrafts(cmd *cobra.Command, c *cluster, objects []*unstructured.Unstructured) ([]*workload.Draft, map[string]submitted, error) {
	served, err := discovery.NewDiscoveryClientForConfig(c.config)
	if err != nil {
		return nil, nil, err
	}
	return draftsOf(objects, c.api.RESTMapper(), submission.NewSchemas(served.OpenAPIV3()), view.NewOwners(cmd.Context(), c.api, objects...))
}

func fitFiles(cmd *cobra.Command, c *cluster, files []string) (*answer, error) {
	ctx := cmd.Context()
	objects, err := readObjects(cmd, c, files)
	if err != nil {
		return nil, err
	}
	drafts, workloads, err := readDrafts(cmd, c, objects)
	if err != nil {
		return nil, err
	}
	me, err := view.WhoAmI(ctx, c.api)
	if err != nil {
		return nil, err
	}
	s, err := view.Read(ctx, c.api, view.WithBookings...)
	if err != nil {
		return nil, err
	}
	var namespaces []string
	for _, d := range drafts {
		namespace, _, _ := strings.Cut(d.Gang, "/")
		namespaces = append(namespaces, namespace)
	}
	if err := s.Join(ctx, c.api, c.reach(namespaces...)); err != nil {
		return nil, err
	}
	namespaceErr := s.FindNamespace(ctx, c.api, me.Namespace())
	sight, err := forecast.Look(ctx, c.api)
	if err != nil {
		return nil, err
	}
	sight.Claims, err = claimsBeside(ctx, c.api, objects)
	if err != nil {
		return nil, err
	}
	if err := addClassesOf(objects, sight.Classes); err != nil {
		return nil, err
	}
	reviews, err := newReviewer(c.config, objects)
	if err != nil {
		return nil, err
	}
	a := &answer{}
	f := fitter{page: &a.page, forecast: forecast.New(s, sight), reviews: reviews, owner: me, limitsHidden: namespaceErr != nil}
	result := &fitted{Outdated: addOutdated(&a.page, s), Unchecked: f.forecast.Unchecked()}
	a.value = result
	for _, d := range drafts {
		g, err := f.fit(ctx, d, workloads[d.Gang])
		if err != nil {
			return nil, err
		}
		result.Gangs = append(result.Gangs, g)
		a.add(inkPlain, "")
	}
	result.Unchecked = append(reviews.unchecked(), result.Unchecked...)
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

// fitter answers for the gangs of one submission, each beside those before it.
type fitter struct {
	page     *page
	forecast *forecast.Forecast
	reviews  *reviewer
	owner    quota.User
	// limitsHidden is true if the owner's namespace may have limits that cannot be read.
	limitsHidden bool
}

func (f *fitter) fit(ctx context.Context, d *workload.Draft, w submitted) (fittedGang, error) {
	if err := cmp.Or(w.unserved, request.CheckGangSize(d.Spec.Min)); err != nil {
		return f.dismiss(d, "would be refused.", string(lifecycle.Blocked), explain.Blocked(d.Gang, err)), nil
	}
	d.Spec.Runtime = w.Runtime
	job, err := f.forecast.Job(d, f.owner)
	if err != nil {
		return fittedGang{}, err
	}
	reviewed := f.reviews.review(ctx, w.objects)
	var g fittedGang
	if err := cmp.Or(reviewed.refusal, job.CheckClasses()); err != nil {
		g = f.dismiss(d, "would be refused.", string(lifecycle.Blocked), strings.TrimSuffix(err.Error(), ".")+".")
	} else {
		g = f.accepted(d, w, job)
	}
	g.Warnings = append(g.Warnings, reviewed.warnings...)
	for _, warning := range g.Warnings {
		f.page.add(inkPlain, "")
		f.page.paragraph(inkAmber, "  Warning: ", warning)
	}
	return g, nil
}

// accepted answers for a gang that nothing is known to refuse.
func (f *fitter) accepted(d *workload.Draft, w submitted, job *forecast.Job) fittedGang {
	if w.SuspendedBy != "" {
		return f.dismiss(d, "would not start now.", causeSuspended, "It makes no pods while "+w.SuspendedBy+" is true. Remove that field to see where it would land.")
	}
	// The quota's gate is one that Gangline itself removes.
	foreignGate := func(g corev1.PodSchedulingGate) bool { return g.Name != v1alpha1.GateQuota }
	if job.Has(func(spec *corev1.PodSpec) bool { return slices.ContainsFunc(spec.SchedulingGates, foreignGate) }) {
		return f.dismiss(d, "would not start now.", causeSuspended, "Its pods wait until their schedulingGates are removed. Leave those out to see where it would land.")
	}
	w.addDoubts(job)
	if f.limitsHidden {
		job.Doubt("the limits that your namespace has from the people who work in it (you may not read the namespace)")
	}
	g := f.try(job, d.Kind)
	if !job.Has(func(spec *corev1.PodSpec) bool { return spec.SchedulerName == v1alpha1.SchedulerName }) {
		g.Warnings = append(g.Warnings, "Its pods lack schedulerName: "+v1alpha1.SchedulerName+". This is what would happen if they had it.")
	}
	return g
}

// dismiss answers for a gang that would not reach the planner.
func (f *fitter) dismiss(d *workload.Draft, verdict, cause, message string) fittedGang {
	f.page.add(inkAmber, d.Kind+" "+d.Gang+" "+verdict, "")
	f.page.paragraph(inkPlain, "  ", message)
	return fittedGang{Gang: d.Gang, Kind: d.Kind, Verdict: forecast.Waits, Cause: cause, Message: message}
}

func (f *fitter) try(job *forecast.Job, kind string) fittedGang {
	p, o := f.page, f.forecast.Submit(job)
	g := fittedGang{Gang: job.Name(), Kind: kind, Fits: o.Verdict == forecast.Starts, Verdict: o.Verdict, Cause: o.Cause, Message: o.Message, Unknown: o.Doubts}
	subject := fmt.Sprintf("%s %s (%s)", kind, job.Name(), explain.Demand(job.Demand()))
	switch {
	case o.Verdict == forecast.Starts:
		verdict := " would start now."
		if placed := len(o.Plan.Assignments); placed < job.Pods() {
			verdict = fmt.Sprintf(" would start now with %d of its %d pods.", placed, job.Pods())
		}
		p.add(inkGreen, subject+verdict, "")
		addPlan(p, job, o.Plan)
		g.Pods, g.Guest = plannedPods(o.Plan), len(o.Plan.Hosts) > 0
	case o.Verdict == forecast.Unknown && !o.MayPreempt:
		p.add(inkAmber, subject+" may or may not start now: the answer is unknown.", "")
		p.paragraph(inkPlain, "  ", o.Message)
		if o.Plan != nil {
			p.add(inkPlain, "", "  If nothing else stands in its way:")
			addPlan(p, job, o.Plan)
		}
		addDoubts(p, o.Doubts)
	default:
		verdict := " would not start now."
		if o.MayPreempt {
			verdict = " does not fit on what is free, and " + forecast.MayMakeRoom(o.Cause) + ". If it does not:"
		} else if len(o.Doubts) > 0 {
			verdict = " would not start now, even in the best case, which is this:"
		}
		p.add(inkAmber, subject+verdict, "")
		p.paragraph(inkPlain, "  ", o.Message)
		found, doubts := f.forecast.Alternatives(job)
		g.suggestions = addAlternatives(p, found, len(doubts) == 0)
		if len(found) == 0 && len(o.Doubts) == 0 {
			p.add(inkPlain, "", noAlternative)
		}
		addDoubts(p, o.Doubts)
	}
	f.forecast.Keep(o)
	return g
}
