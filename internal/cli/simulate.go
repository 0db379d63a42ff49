package cli

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/spf13/cobra"
	"golang.org/x/sync/errgroup"
	"k8s.io/cli-runtime/pkg/printers"

	"gangline.dev/gangline/internal/cli/simulate"
	"gangline.dev/gangline/internal/cli/simulate/trace"
	"gangline.dev/gangline/internal/explain"
	"gangline.dev/gangline/internal/machines"
	"gangline.dev/gangline/internal/request"
	"gangline.dev/gangline/internal/textfile"
	"gangline.dev/gangline/pkg/apis/v1alpha1"
	"gangline.dev/gangline/pkg/gang/fair"
)

// simulation is what the flags of simulate ask for.
type simulation struct {
	config                                           simulate.Config
	source                                           source
	trace, policy, nvlink, timeFormat, quotas, chart string
	compare                                          bool
}

func newSimulateCommand() *cobra.Command {
	var s simulation
	cmd := &cobra.Command{
		Use:   "simulate --trace FILE --machine MACHINE --nodes N",
		Short: "Replay a trace of jobs through the scheduler's core, with no cluster",
		Long: "Replays a trace of jobs through the scheduler's own queue and planner, and reports waits, utilization,\n" +
			"fairness and how many jobs got an NVLink ring. The trace is a CSV file with the columns timestamp,\n" +
			"duration (seconds), num_gpus and, if you like, user. The output of Slurm's sacct -P, and the public\n" +
			"traces of Alibaba, Helios, Acme and Philly, are read as they are.",
		Example: "  kubectl gangline simulate --trace docs/sample-trace.csv --machine dgx1-v100 --nodes 8 --compare",
		Args:    cobra.NoArgs,
	}
	f := cmd.Flags()
	f.StringVar(&s.trace, "trace", "", "a CSV file of jobs, the output of sacct -P or a public GPU trace, or - for standard input")
	f.StringVar(&s.source.file, "machine", "", "a file with the output of nvidia-smi topo -m or a GPUTopology, or one of "+strings.Join(machines.Names(), ", "))
	f.IntVar(&s.config.Nodes, "nodes", 0, "how many such machines the cluster has")
	f.StringVar(&s.policy, "policy", string(simulate.Gangline), "how nodes and GPUs are chosen: gangline, binpack or spread")
	f.StringVar(&s.nvlink, "nvlink", "preferred", "what every job asks of Gangline: required, preferred or any")
	f.DurationVar(&s.config.Settings.NVLinkWait, "nvlink-wait", 10*time.Minute, "the scheduler's setting nvlinkWait")
	f.DurationVar(&s.config.Settings.ReserveAfter, "reserve-after", 5*time.Minute, "the scheduler's setting reserveAfter")
	f.DurationVar(&s.config.Settings.ReserveFor, "reserve-for", 12*time.Hour, "the scheduler's setting reserveFor")
	f.DurationVar(&s.config.Settings.HalfLife, "usage-half-life", fair.DefaultHalfLife, "the scheduler's setting usageHalfLife")
	f.Float64Var(&s.config.Movable.Fraction, "movable", 0, "the `FRACTION` of the small jobs that are movable, from 0 to 1")
	f.IntVar(&s.config.Movable.MaxGPUs, "movable-up-to", 4, "the most `GPUS` of a job that may be movable")
	f.DurationVar(&s.config.Movable.Cost, "move-cost", 5*time.Minute, "how much longer a job runs for each move, and each stop on reserved GPUs")
	f.StringVar(&s.quotas, "quotas", "", "a YAML file of UserQuota objects: limits, teams, weights and time limits for the trace's users")
	f.StringVar(&s.timeFormat, "time-format", "", "how to read timestamps that leave it open: dmy, mdy, seconds or days")
	f.BoolVar(&s.compare, "compare", false, "replay the other policies too")
	f.StringVar(&s.chart, "chart", "", "compare the policies, and draw that in this SVG file")
	s.source.addOverrideFlags(cmd)
	for _, name := range []string{"trace", "machine", "nodes"} {
		cobra.CheckErr(cmd.MarkFlagRequired(name))
	}
	return answerWith(cmd, s.run)
}

// oneOf reads a flag's value without regard to case or surrounding spaces.
func oneOf[T ~string](flag, value string, allowed []T) (T, error) {
	if chosen := T(strings.ToLower(strings.TrimSpace(value))); slices.Contains(allowed, chosen) {
		return chosen, nil
	}
	return "", fmt.Errorf("--%s is %q: use one of %s", flag, value, strings.Trim(fmt.Sprint(allowed), "[]"))
}

// readFlags takes a function that reports whether a flag was given.
func (s *simulation) readFlags(given func(name string) bool) (err error) {
	const year = 365 * 24 * time.Hour
	s.config.Policy, err = oneOf("policy", s.policy, simulate.Policies)
	if err != nil {
		return err
	}
	options, err := request.Parse(map[string]string{v1alpha1.AnnotationNVLink: s.nvlink}, nil)
	s.config.NVLink = options.NVLink
	switch waits, movable := s.config.Settings, s.config.Movable; {
	case err != nil:
		return fmt.Errorf("--nvlink is %q: use required, preferred or any", s.nvlink)
	case s.config.Nodes < 1 || s.config.Nodes > simulate.MaxNodes:
		return fmt.Errorf("--nodes is %d: use a number from 1 to %d", s.config.Nodes, simulate.MaxNodes)
	case min(waits.NVLinkWait, waits.ReserveAfter, waits.ReserveFor) < 0 || max(waits.NVLinkWait, waits.ReserveAfter, waits.ReserveFor) > year:
		return errors.New("--nvlink-wait, --reserve-after and --reserve-for must be from 0s to a year")
	case waits.HalfLife != 0 && (waits.HalfLife < fair.ShortestHalfLife || waits.HalfLife > year):
		return errors.New("--usage-half-life must be 0s, or from 1s to a year")
	case math.IsNaN(movable.Fraction) || movable.Fraction < 0 || movable.Fraction > 1:
		return fmt.Errorf("--movable is %v: use a fraction from 0 to 1, such as 0.5 for half of the jobs", movable.Fraction)
	case movable.MaxGPUs < 1:
		return fmt.Errorf("--movable-up-to is %d: use 1 or more", movable.MaxGPUs)
	case movable.Cost < 0 || movable.Cost > 24*time.Hour:
		return errors.New("--move-cost must be from 0s to 24h")
	case !given("movable") && (given("move-cost") || given("movable-up-to")):
		return errors.New("--move-cost and --movable-up-to have no effect without --movable: add that, such as --movable 0.5 for half of the jobs")
	case movable.Fraction > 0 && s.config.Policy != simulate.Gangline && !s.compare && s.chart == "":
		return fmt.Errorf("--policy %s moves no jobs: leave out --movable, or add --compare", s.config.Policy)
	case s.trace == "-" && s.source.file == "-":
		return errors.New("only one of --trace and --machine can be standard input")
	case s.chart == "":
		return nil
	case !strings.EqualFold(filepath.Ext(s.chart), ".svg"):
		return fmt.Errorf("--chart is %q: the chart is an SVG image, so end its name with .svg", s.chart)
	}
	if _, err := os.Stat(filepath.Dir(s.chart)); err != nil {
		return fmt.Errorf("--chart: %w", err)
	}
	return nil
}

func (s *simulation) run(cmd *cobra.Command, _ []string) (*answer, error) {
	if err := s.readFlags(cmd.Flags().Changed); err != nil {
		return nil, err
	}
	machine, err := s.source.fromFile(cmd)
	if err != nil {
		return nil, err
	}
	s.config.Machine = machine.machine
	history, err := s.readTrace(cmd.InOrStdin())
	if err != nil {
		return nil, err
	}
	jobs, notes := history.Jobs, machine.notes
	if history.FromStarts {
		notes = append(notes, "The trace does not tell when its jobs were submitted, so each is submitted when it started there.")
	}
	if s.quotas != "" {
		s.config.Quotas, err = readQuotas(s.quotas)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", s.quotas, err)
		}
		notes = append(notes, idleQuotas(s.config.Quotas, jobs)...)
	}
	printNotes(cmd, notes)
	results, err := s.replay(cmd, jobs)
	if err != nil {
		return nil, err
	}
	if m := s.config.Movable; m.Fraction > 0 && !slices.ContainsFunc(results, func(r *simulate.Result) bool { return r.Movable.Jobs > 0 }) {
		printNotes(cmd, []string{fmt.Sprintf("No job is movable: --movable %v chose none among those of up to %s. Raise it, or --movable-up-to.", m.Fraction, explain.Counted(m.MaxGPUs, "GPU"))})
	}
	title := fmt.Sprintf("%s on %s of %s (%s)", explain.Counted(len(jobs), "job"), explain.Counted(s.config.Nodes, "node"), filepath.Base(s.source.file), explain.Counted(results[0].GPUs, "GPU"))
	if s.chart != "" {
		err = os.WriteFile(s.chart, []byte(simulate.Chart(printable(title), results)), 0o644)
	}
	return describeResults(title, history, results), err
}

func (s *simulation) readTrace(in io.Reader) (history *trace.Trace, err error) {
	var timeFormat trace.TimeFormat
	if s.timeFormat != "" {
		timeFormat, err = oneOf("time-format", s.timeFormat, trace.TimeFormats)
		if err != nil {
			return nil, err
		}
	}
	name := "standard input"
	if s.trace != "-" {
		file, err := os.Open(s.trace)
		if err != nil {
			return nil, fmt.Errorf("--trace: %w", err)
		}
		defer func() { _ = file.Close() }()
		name, in = s.trace, file
	}
	text, err := textfile.Read(in, trace.MaxMiB)
	if err == nil {
		history, err = trace.Read(text, timeFormat)
	}
	if err != nil {
		return nil, fmt.Errorf("%s: %w", name, err)
	}
	return history, nil
}

// replay returns the result of the chosen policy, and after it those that it is compared with.
func (s *simulation) replay(cmd *cobra.Command, jobs []trace.Job) ([]*simulate.Result, error) {
	policies := []simulate.Policy{s.config.Policy}
	for _, other := range simulate.Policies {
		if other != s.config.Policy && (s.compare || s.chart != "") {
			policies = append(policies, other)
		}
	}
	var done atomic.Int64
	defer showProgress(cmd.ErrOrStderr(), func() int64 { return 100 * done.Load() / int64(len(jobs)*len(policies)) })()
	results := make([]*simulate.Result, len(policies))
	group, ctx := errgroup.WithContext(cmd.Context())
	for i, policy := range policies {
		config := s.config
		config.Policy, config.Done = policy, func() { done.Add(1) }
		group.Go(func() (err error) {
			results[i], err = simulate.Run(ctx, jobs, config)
			return err
		})
	}
	return results, group.Wait()
}

// showProgress rewrites one line on a terminal, and elsewhere adds a line now and then.
func showProgress(w io.Writer, percent func() int64) (stop func()) {
	every, end, erase := 2*time.Second, "\n", ""
	if printers.IsTerminal(w) {
		every, end, erase = 250*time.Millisecond, "\r", "\x1b[K"
	}
	stopping, stopped := make(chan struct{}), make(chan struct{})
	go func() {
		defer close(stopped)
		for {
			select {
			case <-stopping:
				_, _ = io.WriteString(w, erase)
				return
			case <-time.After(every):
				_, _ = fmt.Fprintf(w, "Replaying: %d%% of the jobs have ended%s", percent(), end)
			}
		}
	}()
	return func() {
		close(stopping)
		<-stopped
	}
}

func describeResults(title string, history *trace.Trace, results []*simulate.Result) *answer {
	a := &answer{value: struct {
		*simulate.Result
		Skipped trace.Skipped      `json:"skipped"`
		Others  []*simulate.Result `json:"others,omitempty"`
	}{results[0], history.Skipped, results[1:]}}
	summary := [][]string{{""}}
	for _, m := range simulate.Measures {
		summary = append(summary, []string{m.Title})
	}
	var remarks []string
	hasShares := slices.ContainsFunc(history.Jobs, func(job trace.Job) bool { return job.Share > 0 })
	for _, r := range results {
		summary[0] = append(summary[0], strings.ToUpper(string(r.Policy)))
		for i, m := range simulate.Measures {
			summary[i+1] = append(summary[i+1], m.Text(r))
		}
		if r.NeverStarted > 0 {
			remarks = append(remarks, fmt.Sprintf("With %s, %s never started, being too large for the cluster, a quota or the required links. No wait counts them.",
				r.Policy, explain.Counted(r.NeverStarted, "job")))
		}
		if hasShares && r.Policy != simulate.Gangline {
			remarks = append(remarks, fmt.Sprintf("With %s, a share of a GPU takes a whole one.", r.Policy))
		}
		if r.TimedOut > 0 && r == results[0] {
			remarks = append(remarks, fmt.Sprintf("A quota's maxRuntime ended %s early.", explain.Counted(r.TimedOut, "job")))
		}
		if m := r.Movable; m.Jobs > 0 {
			remarks = append(remarks, fmt.Sprintf("With %s, %s had %s and %s on reserved GPUs, which cost %s.",
				r.Policy, explain.Counted(m.Jobs, "movable job"), explain.Counted(m.Moves, "move"), explain.Counted(m.GuestStops, "stop"), gpuTime(m.LostGPUHours)))
		}
		if r.Evictions > 0 {
			remarks = append(remarks, fmt.Sprintf("With %s, guarantees led to %s.", r.Policy, explain.Counted(r.Evictions, "eviction")))
		}
	}
	a.add(inkPlain, title)
	if skipped := history.Skipped.String(); skipped != "" {
		a.add(inkPlain, "Skipped: "+skipped+".")
	}
	a.section(append(aligned("", summary), remarks...))

	r := results[0]
	header := func(first string) [][]string {
		return [][]string{{first, "JOBS", "GPU-HOURS", "MEAN WAIT", "P95 WAIT", "ON A RING"}}
	}
	sizes, users := header("GPUS"), header("USER")
	for _, size := range r.Sizes {
		sizes = append(sizes, figuresRow(fmt.Sprint(size.GPUs), size.Figures))
	}
	const usersShown = 30
	heaviest := slices.SortedStableFunc(slices.Values(r.Users), func(a, b simulate.User) int { return cmp.Compare(b.GPUHours, a.GPUHours) })
	for _, user := range heaviest[:min(len(heaviest), usersShown)] {
		users = append(users, figuresRow(user.User, user.Figures))
	}
	a.add(inkPlain, "", "With "+string(r.Policy)+", by size:")
	a.table("  ", sizes)
	addSimulatedTeams(&a.page, r.Teams)
	a.add(inkPlain, "", "By user:")
	a.table("  ", users)
	if more := len(heaviest) - usersShown; more > 0 {
		a.add(inkPlain, fmt.Sprintf("  and %d more, whom -o json lists", more))
	}
	return a
}

// gpuTime words some GPU-hours so that only none reads as none.
func gpuTime(hours float64) string {
	switch minutes := 60 * hours; {
	case hours >= 2:
		return fmt.Sprintf("%.0f GPU-hours", hours)
	case minutes > 0 && minutes < 1:
		return "under a GPU-minute"
	default:
		return explain.Counted(int(math.Round(minutes)), "GPU-minute")
	}
}

func figuresRow(name string, f simulate.Figures) []string {
	row := []string{name, fmt.Sprint(f.Jobs), fmt.Sprintf("%.0f", f.GPUHours), simulate.Span(f.Wait.Mean), simulate.Span(f.Wait.P95), "-"}
	if f.NeverStarted == f.Jobs {
		row[3], row[4] = "never", "never"
	}
	if f.RingShare != nil {
		row[5] = fmt.Sprintf("%.1f%%", 100**f.RingShare)
	}
	return row
}
