// Bench measures Gangline and kube-scheduler, each as its own process, against a real API server.
// docs/development/benchmarks.md describes the method. It links no server: it runs those in bin/.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"os/signal"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"
)

type options struct {
	bin, workloads, schedulers, profiles string
	runs, kubeRuns                       int
	scale                                float64
	seed                                 uint64
	profileFor, window, warmUp           time.Duration
}

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err := run(ctx, os.Args[1:], os.Stdout)
	stop()
	if err != nil && !errors.Is(err, flag.ErrHelp) {
		fmt.Fprintln(os.Stderr, "bench:", err)
		os.Exit(1)
	}
}

func parse(args []string) (o options, err error) {
	f := flag.NewFlagSet("bench", flag.ContinueOnError)
	f.StringVar(&o.bin, "bin", "bin", "the folder that make build fills")
	f.StringVar(&o.workloads, "workload", strings.Join(workloadNames, ","), "which workloads to run")
	f.StringVar(&o.schedulers, "scheduler", strings.Join(contenders, ","), "which schedulers to run")
	f.IntVar(&o.runs, "runs", 3, "how many runs each median is taken of")
	f.IntVar(&o.kubeRuns, "kube-runs", 1, "the most runs of kube-scheduler, which take long")
	f.Uint64Var(&o.seed, "seed", 1, "picks the gangs of short, mixed and hostile")
	f.DurationVar(&o.window, "window", 30*time.Second, "how long a run of short, mixed or hostile lasts")
	f.DurationVar(&o.warmUp, "warm-up", 2*time.Minute, "the longest that the scheduler gets to take in a new line")
	f.Float64Var(&o.scale, "scale", 1, "multiplies the numbers of nodes and pods")
	f.StringVar(&o.profiles, "profiles", "", "a folder for a CPU and a heap profile of each workload's last run")
	f.DurationVar(&o.profileFor, "profile-for", 5*time.Second, "how long the profile of a burst lasts; the others cover their window")
	if err := f.Parse(args); err != nil {
		return o, err
	}
	if f.NArg() > 0 || min(o.runs, o.kubeRuns) < 1 || o.window < time.Second || !(o.scale > 0 && o.scale <= 10) {
		return o, errors.New("give only flags, with 1 or more runs, a -window of 1s or more, and -scale above 0 and up to 10")
	}
	o.bin, err = filepath.Abs(o.bin)
	return o, errors.Join(err, among(o.workloads, workloadNames), among(o.schedulers, contenders))
}

func among(list string, known []string) error {
	for name := range strings.SplitSeq(list, ",") {
		if !slices.Contains(known, name) {
			return fmt.Errorf("%q is not one of %s", name, strings.Join(known, ", "))
		}
	}
	return nil
}

func listed(list, name string) bool { return slices.Contains(strings.Split(list, ","), name) }

func run(ctx context.Context, args []string, out io.Writer) error {
	o, err := parse(args)
	if err != nil {
		return err
	}
	r := &report{out: out, began: time.Now()}
	defer r.summarize()
	for _, w := range o.bursts() {
		w.contenders = slices.DeleteFunc(w.contenders, func(name string) bool { return !listed(o.schedulers, name) })
		if !listed(o.workloads, w.name) || len(w.contenders) == 0 {
			continue
		}
		r.say("%s: creating %s", w.name, w)
		if err := o.withPlane(ctx, func(p *plane) error { return o.measure(ctx, p, w, r) }); err != nil {
			return fmt.Errorf("%s: %w", w.name, err)
		}
	}
	stages := slices.DeleteFunc([]string{short, mixed, hostile}, func(name string) bool { return !listed(o.workloads, name) })
	if len(stages) == 0 || !listed(o.schedulers, gangline) {
		return nil
	}
	return o.withPlane(ctx, func(p *plane) error { return o.measureSteady(ctx, p, stages, r) })
}

// measure creates a workload once, and starts every run from a copy of that store.
func (o options) measure(ctx context.Context, p *plane, w workload, r *report) error {
	if err := w.create(ctx, p); err != nil {
		return err
	}
	if err := p.save(); err != nil {
		return err
	}
	once, columns := o.race, raceColumns
	if w.name == submit {
		once, columns = o.submit, submitColumns
	}
	// Schedulers take turns, so that a slow spell of the machine does not fall on one alone.
	for round := range o.runs {
		for _, name := range w.contenders {
			if round >= o.kubeRuns && (name == noGangs || name == native) {
				continue
			}
			if err := p.restore(ctx, w.name != submit || name != limit); err != nil {
				return err
			}
			figures, err := once(ctx, p, w, name)
			if err != nil {
				return fmt.Errorf("%s: %w", name, err)
			}
			r.add(w.name, name, columns, figures)
		}
	}
	return nil
}
