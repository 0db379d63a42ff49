package main

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
)

const (
	// endEvery is the mean time between the ends of pods, evictions aside.
	endEvery  = 100 * time.Millisecond
	stepEvery = 20 * time.Millisecond
)

// counts are of the mix's pods, so they leave out probes.
type counts struct{ started, ended, evicted float64 }

// churn plays the users and the kubelets of a full cluster. One goroutine owns it, and makes its
// requests in the background, so that a slow answer delays no other.
type churn struct {
	plane    *plane
	mix      *mix
	seen     <-chan sighting
	requests *errgroup.Group
	ledger   *ledger
	probes   *probes

	// length is how many gangs should wait.
	length           int
	waiting, leaving map[string]gang
	running          []gang
	// untold are the pods that have neither a node nor a reason.
	untold map[string]bool
	// While paused, no gang ends or arrives by itself.
	paused  bool
	nextEnd time.Time
	ticks   <-chan time.Time
	counts  counts
}

// newChurn takes gangs whose binds the watch is still to show.
func newChurn(p *plane, m *mix, seen <-chan sighting, requests *errgroup.Group, bound []placed) *churn {
	c := &churn{
		plane: p, mix: m, seen: seen, requests: requests, ledger: newLedger(true), probes: newProbes(p, m, requests),
		waiting: map[string]gang{}, leaving: map[string]gang{}, untold: map[string]bool{}, ticks: time.Tick(stepEvery),
	}
	for _, g := range bound {
		if g.user != operator {
			c.waiting[g.name] = g.gang
		}
	}
	return c
}

// lengthen submits gangs, and keeps the line that much longer. The channel closes when all exist.
func (c *churn) lengthen(ctx context.Context, gangs []gang) <-chan struct{} {
	c.length += len(gangs)
	for _, g := range gangs {
		c.waiting[g.name] = g
	}
	done := make(chan struct{})
	c.requests.Go(func() error {
		defer close(done)
		return each(ctx, len(gangs), func(ctx context.Context, i int) error { return c.plane.createGang(ctx, gangs[i]) })
	})
	return done
}

// step takes in one change, or does what is due.
func (c *churn) step(ctx context.Context) error {
	select {
	case <-ctx.Done():
		return context.Cause(ctx)
	case s, open := <-c.seen:
		if !open {
			return cmp.Or(context.Cause(ctx), errWatchEnded)
		}
		return c.note(ctx, s)
	case now := <-c.ticks:
		if !c.paused {
			c.endAndArrive(ctx, now)
		}
		c.probes.send(ctx, now)
		return nil
	}
}

// endAndArrive ends a random gang if one is due. Another arrives in its place unless the line has
// grown, and more do if the line has shrunk.
func (c *churn) endAndArrive(ctx context.Context, now time.Time) {
	arrives := len(c.waiting) < c.length
	if len(c.running) > 0 && now.After(c.nextEnd) {
		g := c.leave(c.mix.random.IntN(len(c.running)))
		c.requests.Go(func() error { return c.plane.finish(ctx, g) })
		if now.Sub(c.nextEnd) > time.Second {
			c.nextEnd = now
		}
		c.nextEnd = c.nextEnd.Add(time.Duration(g.members) * endEvery)
		arrives = len(c.waiting) <= c.length+c.length/20
	}
	if arrives {
		g, _ := c.mix.draw()
		c.submit(ctx, g)
	}
}

func (c *churn) submit(ctx context.Context, g gang) {
	c.waiting[g.name] = g
	c.requests.Go(func() error { return c.plane.createGang(ctx, g) })
}

func (c *churn) leave(at int) gang {
	g := c.running[at]
	c.running = slices.Delete(c.running, at, at+1)
	c.leaving[g.name] = g
	return g
}

func (c *churn) note(ctx context.Context, s sighting) error {
	_, wasBound := c.ledger.bound[s.pod]
	isNew, err := c.ledger.note(s)
	if err != nil {
		return err
	}
	if s.told || s.ended {
		delete(c.untold, s.pod)
	} else {
		c.untold[s.pod] = true
	}
	switch kind, _, _ := strings.Cut(s.gang, "-"); {
	case isNew && kind == oddKind:
		return fmt.Errorf("%s was bound, though its gang can never fit", s.pod)
	case s.deleted && kind == serviceKind:
		return fmt.Errorf("%s was evicted, though no gang has the right to", s.pod)
	case isNew && kind == gangKind:
		c.noteBind(s)
	case isNew:
		c.probes.noteBind(ctx, s, c.ledger.inGang[s.gang])
	case wasBound && kind == gangKind && (s.deleted || s.ended):
		c.noteEnd(ctx, s)
	}
	return nil
}

func (c *churn) noteBind(s sighting) {
	c.counts.started++
	if g := c.waiting[s.gang]; c.ledger.inGang[s.gang] == g.members {
		delete(c.waiting, g.name)
		c.running = append(c.running, g)
	}
}

// noteEnd removes an evicted pod at once, and submits its gang again, as a Job would.
func (c *churn) noteEnd(ctx context.Context, s sighting) {
	if at := slices.IndexFunc(c.running, func(g gang) bool { return g.name == s.gang }); at >= 0 {
		again := c.leave(at)
		again.name = c.mix.nextName(gangKind)
		c.submit(ctx, again)
	}
	if !s.ended {
		c.requests.Go(func() error { return c.plane.removePod(ctx, s.pod) })
		return
	}
	c.counts.ended++
	if s.deleted {
		c.counts.evicted++
	}
	if g, leaves := c.leaving[s.gang]; leaves && c.ledger.inGang[g.name] == 0 {
		delete(c.leaving, g.name)
		c.requests.Go(func() error { return c.plane.removeGroup(ctx, g) })
	}
}

func ignoreNotFound(err error) error {
	if apierrors.IsNotFound(err) {
		return nil
	}
	return err
}

// finish has a gang's pods succeed, and deletes them.
func (p *plane) finish(ctx context.Context, g gang) error {
	return each(ctx, g.members, func(ctx context.Context, rank int) error {
		succeeded := []byte(`{"status":{"phase":"Succeeded"}}`)
		if _, err := p.kube.CoreV1().Pods(namespace).Patch(ctx, g.podName(rank), types.MergePatchType, succeeded, metav1.PatchOptions{}, "status"); err != nil {
			return ignoreNotFound(err)
		}
		return p.removePod(ctx, g.podName(rank))
	})
}

func (p *plane) removePod(ctx context.Context, name string) error {
	return ignoreNotFound(p.kube.CoreV1().Pods(namespace).Delete(ctx, name, *metav1.NewDeleteOptions(0)))
}

func (p *plane) removeGroup(ctx context.Context, g gang) error {
	if g.members == 1 {
		return nil
	}
	return p.kube.SchedulingV1beta1().PodGroups(namespace).Delete(ctx, g.name, metav1.DeleteOptions{})
}
