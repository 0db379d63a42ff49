// Package estimator keeps the estimates of when waiting gangs start. It copies the queue on the scheduling
// goroutine, runs the copy forward on another, and says which of the results still hold.
//
// It must not know how an estimate is made, nor when the GangQueue is written.
package estimator

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"runtime/debug"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/klog/v2"

	"gangline.dev/gangline/pkg/apis/v1alpha1"
	"gangline.dev/gangline/pkg/gang"
	"gangline.dev/gangline/pkg/gang/cluster"
	"gangline.dev/gangline/pkg/gang/estimate"
	"gangline.dev/gangline/pkg/gang/queue"
)

const (
	// oneIn is in one of how many parts of the time a run is under way.
	oneIn = 20
	// longestRun ends a run whose effort was counted too low, or that a loaded machine slows down.
	longestRun = 15 * time.Second
	// keptFor is how long estimates are still given after a change, with their age. It outlasts the rest after any run.
	keptFor = 2 * oneIn * longestRun
)

// Sources are what an Estimator works from.
type Sources struct {
	Cluster *cluster.Cluster
	Queue   *queue.Queue
	// Freeze returns what a run needs beside the queue.
	Freeze func(now time.Time) (estimate.Rules, map[string]estimate.Rerun)
	// Finished is called on another goroutine when Update has new estimates to take.
	Finished func()
}

// Estimator belongs to the scheduling goroutine.
type Estimator struct {
	from Sources
	// underWay is nil unless a run is, or has ended and is still to be taken from there.
	underWay   chan *run
	restsUntil time.Time
	last       *run
}

// run is the estimates for one state of the cluster and the line.
type run struct {
	changes uint64
	asks    map[string]ask
	result  estimate.Result
	// heldAt is when that state was last seen. Outdated is true once another has been.
	heldAt   time.Time
	outdated bool
	took     time.Duration
}

// ask tells one state of a waiting gang from the next.
type ask struct {
	uid           string
	since         int64
	priority      int32
	runtime       time.Duration
	members, need int
	first         gang.Kind
}

func askOf(g *gang.Gang) ask {
	waiting := g.Waiting()
	return ask{g.UID, g.Since.UnixNano(), g.Priority, g.Runtime, len(waiting), g.Need(), waiting[0].Kind()}
}

// New returns an estimator that has no estimates yet.
func New(from Sources) *Estimator { return &Estimator{from: from} }

// Update takes the estimates that are ready, and begins a run if they are out of date and one is due. Line
// has the waiting gangs.
func (e *Estimator) Update(ctx context.Context, line []*gang.Gang, now time.Time) {
	select {
	case e.last = <-e.underWay:
		e.underWay, e.restsUntil = nil, e.last.heldAt.Add(oneIn*e.last.took)
	default:
	}
	if len(line) == 0 || !e.anyStated(line) {
		e.last = nil
		return
	}
	next := &run{changes: e.from.Cluster.Changes.All, asks: make(map[string]ask, len(line)), heldAt: now}
	for _, g := range line {
		next.asks[g.Key] = askOf(g)
	}
	if e.last != nil && e.last.compareWith(next) {
		return
	}
	if e.underWay == nil && !now.Before(e.restsUntil) {
		e.begin(ctx, next)
	}
}

func (e *Estimator) anyStated(line []*gang.Gang) bool {
	for key := range e.from.Cluster.Roster.Gangs() {
		if terms, _ := e.from.Cluster.Terms.Of(key); !terms.Ends.IsZero() {
			return true
		}
	}
	return slices.ContainsFunc(line, func(g *gang.Gang) bool { return g.Runtime > 0 })
}

// compareWith notes whether the run's state is still the present one, and returns that.
func (r *run) compareWith(present *run) (holds bool) {
	first := r.result.FirstEvent
	missed := !first.IsZero() && present.heldAt.Sub(first) > estimate.Tolerance
	r.outdated = r.outdated || missed || r.changes != present.changes || !maps.Equal(r.asks, present.asks)
	if !r.outdated {
		r.heldAt = present.heldAt
	}
	return !r.outdated
}

func (e *Estimator) begin(ctx context.Context, r *run) {
	began := time.Now()
	line := queue.CopyOf(e.from.Queue)
	rules, reruns := e.from.Freeze(r.heldAt)
	done := make(chan *run, 1)
	e.underWay = done
	go func() {
		defer func() {
			r.took = time.Since(began)
			// The copy comes into states that the real queue may never see. None of them may end the scheduler.
			if cause := recover(); cause != nil {
				klog.FromContext(ctx).Error(fmt.Errorf("%v", cause), "The starts of the waiting gangs could not be estimated", "stack", string(debug.Stack()))
				r.took = longestRun
			}
			done <- r
			e.from.Finished()
		}()
		stop := func() bool { return ctx.Err() != nil || time.Since(began) > longestRun }
		r.result = estimate.Forward(line, rules, reruns, r.heldAt, estimate.DefaultEffort, stop)
	}()
}

// AsOf returns when the estimates last held, or nil if they still do or there are none.
func (e *Estimator) AsOf(now time.Time) *metav1.Time {
	if !e.hasAny(now) || !e.last.outdated {
		return nil
	}
	return &metav1.Time{Time: e.last.heldAt}
}

func (e *Estimator) hasAny(now time.Time) bool {
	return e.last != nil && now.Sub(e.last.heldAt) <= keptFor
}

// Of returns a waiting gang's estimate, or nil if it has none or events have overtaken it. Hold is the
// one that the gang's reason tells of, or nil.
func (e *Estimator) Of(g *gang.Gang, hold *gang.HoldSummary, now time.Time) *v1alpha1.StartEstimate {
	if !e.hasAny(now) || e.last.asks[g.Key] != askOf(g) {
		return nil
	}
	found, known := e.last.result.ByGang[g.Key]
	if !known || !agrees(found, cmp.Or(hold, &gang.HoldSummary{}).Start) {
		return nil
	}
	published := &v1alpha1.StartEstimate{Bound: string(found.Bound), Cause: string(found.Cause)}
	switch {
	case found.Start.IsZero():
	case now.Sub(found.Start) <= estimate.Tolerance:
		published.Start = &metav1.Time{Time: found.Start}
	case found.Bound == estimate.Earliest:
		published.Bound = ""
	default:
		return nil
	}
	return published
}

// agrees reports whether an estimate can be shown beside the start of a reservation, which may be newer.
func agrees(found estimate.Estimate, reserved time.Time) bool {
	if found.Bound == estimate.Latest {
		return found.Start.Equal(reserved)
	}
	return reserved.IsZero() || found.Cause == estimate.Overtaken || found.Start.Sub(reserved) <= estimate.Tolerance
}
