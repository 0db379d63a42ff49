package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	schedulingv1 "k8s.io/api/scheduling/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"gangline.dev/gangline/pkg/apis/v1alpha1"
)

const (
	// leastNodes leaves each pool, quota and gang room at any scale.
	leastNodes = 60
	// lateFor is how long the probes of a window are waited for after it.
	lateFor = 10 * time.Second
)

var steadyColumns = []column{
	{"CPU ms for each pod that ends", "%.1f"}, {"Probe ms, median", "%.0f"}, {"Probe ms, p99", "%.0f"}, {"Probes", "%.0f"}, {"Probes never bound", "%.0f"},
	{"Handover ms, median", "%.0f"}, {"% of a core", "%.0f"}, {"Peak MiB", "%.0f"}, {"Chart's request, MiB", "%.0f"},
	{"Controller's % of a core", "%.0f"}, {"Controller's peak MiB", "%.0f"},
	{"Pods ended", "%.0f"}, {"Of them evicted", "%.0f"}, {"Pods started", "%.0f"}, {"Gangs waiting", "%.0f"}, {"% of GPUs in use", "%.0f"},
}

// steady is one life of Gangline on a full cluster, on which gangs end and arrive all the time.
type steady struct {
	options   options
	plane     *plane
	report    *report
	scheduler *scheduler
	churn     *churn
}

// measureSteady runs the stages one after another on one cluster.
func (o options) measureSteady(ctx context.Context, p *plane, stages []string, r *report) error {
	m := &mix{nodes: max(leastNodes, o.scaled(1000)), random: rand.New(rand.NewPCG(o.seed, 0))}
	running, line := m.settled(o.scaled(2000))
	r.say("%s: creating %d nodes, and %d gangs that run on them", strings.Join(stages, ", "), m.nodes, len(running))
	ctx, stop := context.WithCancel(ctx)
	requests, ctx := errgroup.WithContext(ctx)
	defer func() {
		stop()
		_ = requests.Wait() // The run has returned the error that matters.
	}()
	seen, err := p.watchPods(ctx, "")
	if err != nil {
		return err
	}
	if err := m.createCluster(ctx, p); err != nil {
		return err
	}
	if err := p.createRunning(ctx, running); err != nil {
		return err
	}
	s := &steady{options: o, plane: p, report: r, churn: newChurn(p, m, seen, requests, running)}
	defer func() {
		if s.scheduler != nil {
			s.scheduler.kill()
		}
	}()
	for _, stage := range stages {
		length := len(line)
		if stage == short {
			length = max(1, length/10)
		}
		if err := s.runStage(ctx, stage, line[s.churn.length:length]); err != nil {
			return fmt.Errorf("%s: %w", stage, err)
		}
	}
	return requests.Wait()
}

func (m *mix) createCluster(ctx context.Context, p *plane) error {
	var errs []error
	for _, class := range []priority{low, normal, high} {
		errs = append(errs, create(ctx, p.kube.SchedulingV1().PriorityClasses(), &schedulingv1.PriorityClass{ObjectMeta: metav1.ObjectMeta{Name: class.class}, Value: class.value}))
	}
	return cmp.Or(
		errors.Join(errs...),
		// Otherwise the services' GPUs would count as borrowed, and could be taken back for a guarantee.
		p.createQuota(ctx, operator, v1alpha1.UserQuotaSpec{Users: []string{operator}, GuaranteedGPUs: new(int32(len(m.services())*(nodeGPUs-1) + handoverNodes*nodeGPUs))}),
		each(ctx, teams, func(ctx context.Context, i int) error {
			return p.createQuota(ctx, teamName(i), m.quota(i))
		}),
		each(ctx, users, func(ctx context.Context, i int) error { return p.createQuota(ctx, "subteam-"+userName(i), subteam(i)) }),
		each(ctx, datasets, func(ctx context.Context, i int) error {
			return p.createVolume(ctx, datasetName(i), fileDriver, corev1.ReadOnlyMany)
		}),
		each(ctx, m.nodes, func(ctx context.Context, i int) error {
			return errors.Join(p.createNode(ctx, i, m.poolOf(i)), p.createCSINode(ctx, i))
		}),
	)
}

// createRunning submits gangs and binds them, as an earlier scheduler would have.
func (p *plane) createRunning(ctx context.Context, gangs []placed) error {
	pods, err := p.schedulersPods(ctx)
	if err != nil {
		return err
	}
	return each(ctx, len(gangs), func(ctx context.Context, i int) error {
		g := gangs[i]
		if err := p.createGang(ctx, g.gang); err != nil {
			return err
		}
		return each(ctx, g.members, func(ctx context.Context, rank int) error {
			at := g.places[rank]
			var uuids []string
			for gpu := range g.gpus {
				uuids = append(uuids, gpuUUID(at.node, at.firstGPU+gpu))
			}
			bind := binding(g.podName(rank), at.node)
			bind.Annotations = map[string]string{v1alpha1.AnnotationGPUs: strings.Join(uuids, ",")}
			return pods.Bind(ctx, bind, metav1.CreateOptions{})
		})
	})
}

// runStage makes the line longer by these gangs, and then measures.
func (s *steady) runStage(ctx context.Context, stage string, more []gang) error {
	if len(more) > 0 {
		if err := s.warmUp(ctx, stage, more); err != nil {
			return err
		}
	}
	for range s.options.runs {
		figures, err := s.measure(ctx, stage)
		if err != nil {
			return err
		}
		s.report.add(stage, gangline, steadyColumns, figures)
	}
	return nil
}

// warmUp lets no gang end until the new ones are old enough to reserve, and nearly all pods have been told why
// they wait. It returns half a window later.
func (s *steady) warmUp(ctx context.Context, stage string, more []gang) (err error) {
	c := s.churn
	s.report.say("%s: submitting %d gangs", stage, len(more))
	submitted := c.lengthen(ctx, more)
	if s.scheduler == nil {
		<-submitted
		s.scheduler, err = s.options.startScheduler(ctx, s.plane, gangline)
		if err != nil {
			return cmp.Or(context.Cause(ctx), err)
		}
	}
	// A scheduler that falls behind during the burst must not find the cluster drained after it.
	c.paused = true
	if err := s.play(ctx, func() bool { return closed(submitted) }); err != nil {
		return err
	}
	began := time.Now()
	if err := s.play(ctx, func() bool {
		return time.Since(began) >= s.options.warmUp || time.Since(began) >= reserveAfter && len(c.untold) <= 20+c.length/50
	}); err != nil {
		return err
	}
	s.report.say("%s: after %.0f s more, %d waiting pods have no reason yet", stage, time.Since(began).Seconds(), len(c.untold))
	c.paused, began = false, time.Now()
	return s.play(ctx, func() bool { return time.Since(began) >= min(s.options.warmUp, s.options.window/2) })
}

func closed(signal <-chan struct{}) bool {
	select {
	case <-signal:
		return true
	default:
		return false
	}
}

// play keeps the cluster going until done.
func (s *steady) play(ctx context.Context, done func() bool) error {
	for !done() {
		if err := cmp.Or(s.scheduler.failure(), s.plane.controller.failure(), s.churn.step(ctx)); err != nil {
			return err
		}
	}
	return nil
}

// measure returns the figures of steadyColumns for one window.
func (s *steady) measure(ctx context.Context, stage string) ([]float64, error) {
	c := s.churn
	container, err := s.plane.chart.container(schedulerName)
	if err != nil {
		return nil, err
	}
	profiled := s.options.profile(ctx, s.scheduler.endpoint, stage+"-"+gangline, s.options.window)
	serverProfiled := s.options.profile(ctx, s.plane.config, stage+"-apiserver", s.options.window)
	began, scheduler, controller := time.Now(), s.scheduler.usage(), s.plane.controller.usage()
	if stage == hostile {
		odd := c.mix.oddJobs()
		c.requests.Go(func() error { return odd.run(ctx, s.plane, s.options.window) })
	}
	c.counts = counts{}
	c.probes.start()
	if err := s.play(ctx, func() bool { return time.Since(began) >= s.options.window }); err != nil {
		return nil, err
	}
	took, n := time.Since(began).Seconds(), c.counts
	scheduler, controller = s.scheduler.usage().since(scheduler), s.plane.controller.usage().since(controller)
	c.probes.stop()
	if err := s.play(ctx, func() bool { return len(c.probes.pending) == 0 || time.Since(began) >= s.options.window+lateFor }); err != nil {
		return nil, err
	}
	unbound := c.probes.giveUp(ctx)
	waits, handovers := c.probes.waits, c.probes.handovers
	return []float64{
		1000 * scheduler.cpu / n.ended, percentile(waits, 50), percentile(waits, 99), float64(len(waits)), float64(unbound),
		percentile(handovers, 50), 100 * scheduler.cpu / took, s.scheduler.usage().peakMiB, float64(container.Resources.Requests.Memory().Value() >> 20),
		100 * controller.cpu / took, controller.peakMiB,
		n.ended, n.evicted, n.started, float64(len(c.waiting)), 100 * float64(c.ledger.gpus) / float64(c.mix.nodes*nodeGPUs),
	}, cmp.Or(profiled(), serverProfiled())
}
