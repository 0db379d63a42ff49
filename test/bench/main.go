// Bench measures Gangline and kube-scheduler, each as its own process, against a real API server.
// docs/performance.md describes the method. It links no server: it runs those in bin/.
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
	runs                                 int
	scale                                float64
	profileFor                           time.Duration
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
	f.Float64Var(&o.scale, "scale", 1, "multiplies the numbers of nodes and pods")
	f.StringVar(&o.profiles, "profiles", "", "a folder for a CPU profile of each scheduler, from the start of the clock")
	f.DurationVar(&o.profileFor, "profile-for", 5*time.Second, "how long a profile lasts")
	if err := f.Parse(args); err != nil {
		return o, err
	}
	if f.NArg() > 0 || o.runs < 1 || !(o.scale > 0 && o.scale <= 10) {
		return o, errors.New("give only flags, with -runs of 1 or more and -scale above 0 and up to 10")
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
	for _, w := range workloads(o.scale) {
		w.contenders = slices.DeleteFunc(w.contenders, func(name string) bool { return !listed(o.schedulers, name) })
		if !listed(o.workloads, w.name) || len(w.contenders) == 0 {
			continue
		}
		if err := o.measure(ctx, w, r); err != nil {
			return fmt.Errorf("%s: %w", w.name, err)
		}
	}
	return nil
}

// measure creates a workload once, and starts every run from a copy of that store.
func (o options) measure(ctx context.Context, w workload, r *report) error {
	r.say("%s: creating %s", w.name, w)
	p, err := newPlane(o.bin)
	if err != nil {
		return err
	}
	defer p.close()
	if err := p.start(ctx); err != nil {
		return err
	}
	if err := p.create(ctx, w); err != nil {
		return err
	}
	if w.name == backlog {
		return o.drain(ctx, p, w, r)
	}
	if err := p.save(); err != nil {
		return err
	}
	// Schedulers take turns, so that a slow spell of the machine does not fall on one alone.
	for range o.runs {
		for _, name := range w.contenders {
			if err := p.restore(ctx); err != nil {
				return err
			}
			result, err := o.race(ctx, p, w, name)
			if err != nil {
				return fmt.Errorf("%s: %w", name, err)
			}
			r.addRace(w.name, name, result)
		}
	}
	return nil
}
