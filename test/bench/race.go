package main

import (
	"cmp"
	"context"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// patience is how long a scheduler has. Its rate is then that of the pods that it has bound.
const patience = 10 * time.Minute

// raced is the outcome of one run of one scheduler.
type raced struct {
	bound, halfPlaced int
	took              time.Duration
	// atLastBind and inAll count from the start of the process.
	atLastBind, inAll usage
	// tail is how long writes went on after the last bind.
	tail   time.Duration
	writes float64
}

func (o options) race(ctx context.Context, p *plane, w workload, name string) (r raced, err error) {
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	b, err := p.watchBinds(ctx, w, name == gangline)
	if err != nil {
		return r, err
	}
	if name == limit {
		return p.bindPlainly(ctx, b)
	}
	s, err := o.startScheduler(ctx, p, w, name)
	if err != nil {
		return r, err
	}
	defer s.kill()
	go func() {
		<-s.ended
		stop()
	}()
	if err := b.until(w.room(), patience); err != nil {
		return r, cmp.Or(s.failure(), err)
	}
	r.bound, r.halfPlaced, r.took = b.count, b.halfPlaced(), b.last.Sub(s.synced)
	if b.count < w.room() {
		r.took = time.Since(s.synced)
	}
	r.atLastBind, err = s.usage()
	if err != nil {
		return r, err
	}
	// Where pods are left waiting, a scheduler may never stop trying them.
	if b.count == w.pods() {
		var still time.Time
		r.writes, still, err = p.settle(ctx, time.Second)
		r.tail = still.Sub(b.last)
	} else {
		r.writes, err = p.writes(ctx)
	}
	if err != nil {
		return r, err
	}
	r.inAll, err = s.usage()
	return r, cmp.Or(err, <-s.profiled)
}

// bindPlainly finds what the API server can take, with no scheduler's work beside it.
func (p *plane) bindPlainly(ctx context.Context, b *binds) (raced, error) {
	began := time.Now()
	if err := each(ctx, b.room(), func(ctx context.Context, i int) error {
		binding := &corev1.Binding{ObjectMeta: metav1.ObjectMeta{Name: podName(i)}, Target: corev1.ObjectReference{Kind: "Node", Name: nodeName(i * b.gpus / nodeGPUs)}}
		return p.kube.CoreV1().Pods(namespace).Bind(ctx, binding, metav1.CreateOptions{})
	}); err != nil {
		return raced{}, err
	}
	err := b.until(b.room(), patience)
	return raced{bound: b.count, took: b.last.Sub(began), writes: float64(b.count)}, err
}
