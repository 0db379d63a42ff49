package main

import (
	"cmp"
	"context"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// patience is how long a scheduler has. Its rate is then that of the pods that it has bound.
const patience = time.Minute

var raceColumns = []column{
	{"Pods/s", "%.0f"}, {"Pods bound", "%.0f"}, {"Gangs half-placed", "%.0f"}, {"CPU s to the last bind", "%.1f"}, {"CPU s in all", "%.1f"},
	{"Controller's CPU s", "%.1f"}, {"API server's CPU s", "%.1f"}, {"s of writes after the last bind", "%.0f"}, {"API writes", "%.0f"}, {"Peak MiB", "%.0f"},
}

// binds follows a burst of binds.
type binds struct {
	seen   <-chan sighting
	ledger *ledger
	// last is the time of the last bind, or at which patience ran out.
	last time.Time
}

// until returns when this many pods have been bound, or patience has run out.
func (b *binds) until(count int) error {
	timeUp := time.After(patience)
	for len(b.ledger.bound) < count {
		select {
		case next, open := <-b.seen:
			if !open {
				return errWatchEnded
			}
			if _, err := b.ledger.note(next); err != nil {
				return err
			}
			b.last = next.at
		case b.last = <-timeUp:
			return nil
		}
	}
	return nil
}

func (b *binds) halfPlaced(members int) (gangs float64) {
	for _, pods := range b.ledger.inGang {
		if pods < members {
			gangs++
		}
	}
	return gangs
}

// race has one scheduler bind a workload's pods, and returns the figures of raceColumns.
func (o options) race(ctx context.Context, p *plane, w workload, name string) ([]float64, error) {
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	seen, err := p.watchPods(ctx, "spec.nodeName!=")
	if err != nil {
		return nil, err
	}
	b := &binds{seen: seen, ledger: newLedger(name == gangline)}
	if err := p.awaitCalm(ctx); err != nil {
		return nil, err
	}
	if name == limit {
		return w.bindPlainly(ctx, p, b)
	}
	s, err := o.startScheduler(ctx, p, name)
	if err != nil {
		return nil, err
	}
	defer s.kill()
	go func() {
		<-s.ended
		stop()
	}()
	controller, server := p.controller.usage(), p.apiserver.usage()
	profiled := o.profile(ctx, s.endpoint, w.name+"-"+name, o.profileFor)
	if err := b.until(w.room()); err != nil {
		return nil, cmp.Or(s.failure(), err)
	}
	atLastBind, bound := s.usage(), len(b.ledger.bound)
	controller, server = p.controller.usage().since(controller), p.apiserver.usage().since(server)
	writes, err := p.writes(ctx)
	tail := blank
	// Where pods are left waiting, a scheduler may never stop trying them.
	if err == nil && bound == w.pods() {
		var still time.Time
		writes, still, err = p.settle(ctx, time.Second)
		tail = still.Sub(b.last).Seconds()
	}
	inAll := s.usage()
	if err == nil && w.name == claimed {
		err = w.checkClaims(ctx, p, b.ledger.bound)
	}
	return []float64{
		float64(bound) / b.last.Sub(s.synced).Seconds(), float64(bound), b.halfPlaced(w.members), atLastBind.cpu, inAll.cpu,
		controller.cpu, server.cpu, tail, writes, inAll.peakMiB,
	}, cmp.Or(s.failure(), p.controller.failure(), err, profiled())
}

// bindPlainly finds what the API server can take, with no scheduler's work beside it.
func (w workload) bindPlainly(ctx context.Context, p *plane, b *binds) ([]float64, error) {
	pods, err := p.schedulersPods(ctx)
	if err != nil {
		return nil, err
	}
	began, controller, server := time.Now(), p.controller.usage(), p.apiserver.usage()
	if err := each(ctx, w.room(), func(ctx context.Context, i int) error {
		return pods.Bind(ctx, binding(podName(i), i*w.gpus/nodeGPUs), metav1.CreateOptions{})
	}); err != nil {
		return nil, err
	}
	err = b.until(w.room())
	bound := float64(len(b.ledger.bound))
	return []float64{
		bound / b.last.Sub(began).Seconds(), bound, b.halfPlaced(w.members), blank, blank,
		p.controller.usage().since(controller).cpu, p.apiserver.usage().since(server).cpu, blank, bound, blank,
	}, cmp.Or(p.controller.failure(), err)
}

func binding(pod string, node int) *corev1.Binding {
	return &corev1.Binding{ObjectMeta: metav1.ObjectMeta{Name: pod}, Target: corev1.ObjectReference{Kind: "Node", Name: nodeName(node)}}
}
