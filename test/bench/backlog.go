package main

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

const (
	finishesPerRun = 15
	// betweenFinishes leaves the scheduler time for whatever a finish sets off.
	betweenFinishes = 300 * time.Millisecond
	idleWindow      = 5 * time.Second
)

// drained is the outcome of one run on a full cluster.
type drained struct {
	// median and worst are the times from a gang's end to the last bind of the next.
	median, worst   time.Duration
	writesPerFinish float64
	// idle is the part of a core that the scheduler takes while nothing changes.
	idle    float64
	peakMiB float64
}

// drain lets Gangline fill the cluster and write every reason, and then ends gangs one at a time.
// All runs are made in that one life of the scheduler.
func (o options) drain(ctx context.Context, p *plane, w workload, r *report) error {
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	b, err := p.watchBinds(ctx, w, true)
	if err != nil {
		return err
	}
	s, err := o.startScheduler(ctx, p, w, gangline)
	if err != nil {
		return err
	}
	defer s.kill()
	if err := b.expect(w.room()); err != nil {
		return cmp.Or(s.failure(), err)
	}
	_, still, err := p.settle(ctx, 2*time.Second)
	if err != nil {
		return err
	}
	waiting := w.pods() - w.room()
	r.say("%s: full, and the records, and the reasons of %d pods, were written %.0f s after the last bind", w.name, waiting, still.Sub(b.last).Seconds())
	finishes := min(finishesPerRun, waiting/w.members/o.runs)
	if finishes == 0 {
		return fmt.Errorf("too few gangs wait for %d runs: raise -scale", o.runs)
	}
	for range o.runs {
		var d drained
		if err := d.finish(ctx, p, b, finishes); err != nil {
			return cmp.Or(s.failure(), err)
		}
		if err := d.rest(ctx, s); err != nil {
			return err
		}
		r.addDrain(waiting, d)
	}
	return <-s.profiled
}

func (b *binds) expect(count int) error {
	if err := b.until(count, patience); err != nil || b.count == count && b.halfPlaced() == 0 {
		return err
	}
	return fmt.Errorf("%d of %d pods were bound, and %d gangs are half-placed", b.count, count, b.halfPlaced())
}

func (d *drained) finish(ctx context.Context, p *plane, b *binds, finishes int) error {
	before, err := p.writes(ctx)
	if err != nil {
		return err
	}
	var waits []time.Duration
	for range finishes {
		pods := b.release(slices.Min(slices.Collect(maps.Keys(b.gangs))))
		began := time.Now()
		if err := each(ctx, len(pods), func(ctx context.Context, i int) error {
			return p.kube.CoreV1().Pods(namespace).Delete(ctx, pods[i].pod, *metav1.NewDeleteOptions(0))
		}); err != nil {
			return err
		}
		if err := b.expect(b.count + len(pods)); err != nil {
			return err
		}
		waits = append(waits, b.last.Sub(began))
		if err := sleep(ctx, betweenFinishes); err != nil {
			return err
		}
	}
	after, _, err := p.settle(ctx, time.Second)
	d.median, d.worst, d.writesPerFinish = median(waits), slices.Max(waits), (after-before)/float64(finishes)
	return err
}

func (d *drained) rest(ctx context.Context, s *scheduler) error {
	before, err := s.usage()
	if err := cmp.Or(err, sleep(ctx, idleWindow)); err != nil {
		return err
	}
	after, err := s.usage()
	d.idle, d.peakMiB = (after.cpu-before.cpu).Seconds()/idleWindow.Seconds(), after.peakMiB
	return err
}
