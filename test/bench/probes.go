package main

import (
	"cmp"
	"context"
	"time"

	"golang.org/x/sync/errgroup"
)

const (
	probeEvery    = 250 * time.Millisecond
	handoverEvery = time.Second
)

// probe is a pod that fits, and when it was submitted.
type probe struct {
	gang gang
	sent time.Time
}

// probes times gangs for which there is room beyond doubt. A probe takes a GPU that the services leave. In a
// handover the gang that fills a small pool ends, and the only one that waits for that pool follows it.
type probes struct {
	plane    *plane
	mix      *mix
	requests *errgroup.Group

	sending   bool
	nextProbe time.Time
	pending   map[string]probe

	holder, successor gang
	// holderEnded is zero while the holder runs.
	holderEnded, nextHandover time.Time

	// These are in milliseconds.
	waits, handovers []float64
}

func newProbes(p *plane, m *mix, requests *errgroup.Group) *probes {
	return &probes{plane: p, mix: m, requests: requests, pending: map[string]probe{}}
}

func milliseconds(from, to time.Time) float64 { return 1000 * to.Sub(from).Seconds() }

func (p *probes) start() {
	p.sending, p.nextProbe, p.waits, p.handovers = true, time.Now(), nil, nil
}

func (p *probes) stop() { p.sending = false }

// send keeps to its rate whether or not earlier probes are bound, so that a stall counts for as long as it lasts.
func (p *probes) send(ctx context.Context, now time.Time) {
	if p.successor.name == "" {
		p.submitSuccessor(ctx)
	}
	if !p.sending {
		return
	}
	if now.After(p.nextProbe) {
		g := p.mix.shape(probeKind, prober, 1, 1)
		g.pool, g.priority = general, low
		p.pending[g.name] = probe{g, time.Now()}
		p.requests.Go(func() error { return p.plane.createGang(ctx, g) })
		// The jitter keeps probes out of step with the ends of gangs.
		p.nextProbe = p.nextProbe.Add(time.Duration((0.5 + p.mix.random.Float64()) * float64(probeEvery)))
	}
	if holder := p.holder; holder.name != "" && now.After(p.nextHandover) {
		p.holder, p.holderEnded = gang{}, time.Now()
		p.requests.Go(func() error { return cmp.Or(p.plane.finish(ctx, holder), p.plane.removeGroup(ctx, holder)) })
	}
}

func (p *probes) submitSuccessor(ctx context.Context) {
	g := p.mix.shape(handoverKind, operator, handoverNodes, nodeGPUs)
	g.pool, g.priority = handoverPool, low
	p.successor = g
	p.requests.Go(func() error { return p.plane.createGang(ctx, g) })
}

// noteBind takes the number of the gang's pods that are now bound.
func (p *probes) noteBind(ctx context.Context, s sighting, bound int) {
	if probe, pending := p.pending[s.gang]; pending {
		delete(p.pending, s.gang)
		p.waits = append(p.waits, milliseconds(probe.sent, s.at))
		p.requests.Go(func() error { return p.plane.finish(ctx, probe.gang) })
	}
	if s.gang == p.successor.name && bound == p.successor.members {
		if !p.holderEnded.IsZero() {
			p.handovers = append(p.handovers, milliseconds(p.holderEnded, s.at))
		}
		p.holder, p.holderEnded, p.nextHandover = p.successor, time.Time{}, s.at.Add(handoverEvery)
		p.submitSuccessor(ctx)
	}
}

// giveUp counts what is still not bound with its wait so far. It deletes those probes, and returns their number.
func (p *probes) giveUp(ctx context.Context) (unbound int) {
	now := time.Now()
	for _, probe := range p.pending {
		p.waits = append(p.waits, milliseconds(probe.sent, now))
		p.requests.Go(func() error { return p.plane.removePod(ctx, probe.gang.podName(0)) })
	}
	if !p.holderEnded.IsZero() {
		p.handovers = append(p.handovers, milliseconds(p.holderEnded, now))
	}
	unbound = len(p.pending)
	clear(p.pending)
	return unbound
}
