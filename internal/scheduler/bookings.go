package scheduler

import (
	"context"
	"reflect"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"gangline.dev/gangline/internal/apiclient"
	"gangline.dev/gangline/internal/bookings"
	"gangline.dev/gangline/internal/explain"
	"gangline.dev/gangline/internal/scheduler/watch"
	"gangline.dev/gangline/pkg/apis/v1alpha1"
	"gangline.dev/gangline/pkg/gang"
	"gangline.dev/gangline/pkg/gang/booking"
)

const (
	// warnAhead is how long before a booking's start the gangs in its way are warned. Events last as long.
	warnAhead = time.Hour
	// lookEvery is how often the places of a booking are looked at from then until its end.
	lookEvery = 5 * time.Second
	// After a review, anything but an edit or a booking's own times waits restPerNode for each booking and
	// node, and at most longestRest.
	restPerNode, longestRest = 10 * time.Microsecond, time.Minute
	// restPerSearch is added for each node of a booking that lacks GPUs, and so looks for them at every review.
	restPerSearch = 500 * time.Microsecond
)

// calendar keeps the cluster's bookings, and the status of each GPUReservation, in step with those
// objects, with the nodes and with the time.
type calendar struct {
	gangs      *gangs
	client     *apiclient.Client
	reserveFor time.Duration
	clearing   clearing
	byName     map[string]*calendarEntry
	// dueAt is when the next review is, or zero. Minor news brings none before restsUntil.
	dueAt, restsUntil time.Time
}

type calendarEntry struct {
	object *v1alpha1.GPUReservation
	// booking is nil until this leader has given it places. From then on it knows better than the status.
	booking *gang.Booking
	// sent is the last write of the status.
	sent *v1alpha1.GPUReservation
}

func newCalendar(all *gangs, client *apiclient.Client, reserveFor time.Duration) *calendar {
	return &calendar{gangs: all, client: client, reserveFor: reserveFor, clearing: clearing{gangs: all}, byName: map[string]*calendarEntry{}}
}

func (c *calendar) absorb(n *watch.News, now time.Time) {
	minor := len(c.gangs.cluster.Bookings.All()) > 0 && (len(n.Nodes)+len(n.Topologies) > 0 || n.SlicesChanged)
	for name, r := range n.Bookings {
		switch e := c.byName[name]; {
		case r == nil:
			delete(c.byName, name)
			c.dueAt = now
		case e == nil || e.object.UID != r.UID:
			c.byName[name], c.dueAt = &calendarEntry{object: r}, now
		case e.object.Generation != r.Generation:
			e.object, c.dueAt = r, now
		default:
			e.object, minor = r, true
		}
	}
	if minor {
		c.dueAt = gang.Earlier(c.dueAt, c.restsUntil)
	}
}

// review does what is due, and reports whether that has changed any gang.
func (c *calendar) review(now time.Time) (changed bool) {
	if c.dueAt.IsZero() || now.Before(c.dueAt) {
		return false
	}
	var objects []*v1alpha1.GPUReservation
	for _, e := range c.byName {
		objects = append(objects, e.object)
		if !now.Before(e.object.Spec.End.Time) {
			status := e.object.Status
			status.Phase, status.Problem = v1alpha1.BookingEnded, ""
			c.write(e, status)
		}
	}
	objects = bookings.Unended(objects, now)
	requests, results := c.assign(objects, now)
	timer := gang.Timer{Now: now}
	rest := restAfterAssigning(requests, results, len(c.gangs.cluster.Nodes.All()))
	c.clearing.begin()
	for i, r := range objects {
		e, b := c.byName[r.Name], results[i].Booking
		status := bookings.Status(b, c.gangs.cluster, now)
		status.Problem = bookings.Problem(requests[i], results[i])
		timer.Set(b.Start.Add(-warnAhead))
		timer.Set(b.Start)
		timer.Set(b.End)
		if !now.Before(b.Start.Add(-warnAhead)) {
			timer.Set(now.Add(max(lookEvery, rest)))
			if left := c.clearing.clear(r.UID, b, now); left > 0 {
				status.Problem = strings.TrimSpace(status.Problem + " " + explain.BookingBypassed(left))
			}
		}
		c.write(e, status)
	}
	c.dueAt, c.restsUntil = timer.Wake, now.Add(rest)
	return len(c.gangs.stale) > 0
}

func restAfterAssigning(requests []booking.Request, results []booking.Result, nodes int) time.Duration {
	rest := restPerNode * time.Duration(len(requests)*nodes)
	for i, r := range requests {
		if r.GPUs > 0 && results[i].Short {
			rest += restPerSearch * time.Duration(len(r.Nodes))
		}
	}
	return min(rest, longestRest)
}

// assign gives the bookings their places, and tells the cluster and the queue if anything is new.
func (c *calendar) assign(objects []*v1alpha1.GPUReservation, now time.Time) (requests []booking.Request, results []booking.Result) {
	state := c.gangs.cluster
	for _, r := range objects {
		request := bookings.Request(r, state, c.gangs.nodes.Labels)
		if known := c.byName[r.Name].booking; known != nil {
			request.Booking.Places = known.Places
		}
		request.Booking.Closes = time.Time{}
		if c.reserveFor > 0 {
			request.Booking.Closes = request.Booking.Start.Add(-c.reserveFor)
		}
		requests = append(requests, request)
	}
	results = booking.Assign(state, requests, c.gangs.nodes.OutOfService(), now)
	var all []*gang.Booking
	for i, r := range objects {
		c.byName[r.Name].booking, all = results[i].Booking, append(all, results[i].Booking)
	}
	if !reflect.DeepEqual(all, state.Bookings.All()) {
		state.SetBookings(all)
		c.gangs.queue.Retry()
	}
	return requests, results
}

// write has a status written, unless the object has it. A write that finds the object changed is dropped:
// the news of that change brings another.
func (c *calendar) write(e *calendarEntry, status v1alpha1.GPUReservationStatus) {
	status.ObservedGeneration = e.object.Generation
	isSent := e.sent != nil && e.sent.ResourceVersion == e.object.ResourceVersion && equality.Semantic.DeepEqual(e.sent.Status, status)
	if isSent || equality.Semantic.DeepEqual(e.object.Status, status) {
		return
	}
	next := *e.object
	next.Status, e.sent = status, &next
	c.gangs.reporter.Persist(func(ctx context.Context) error {
		_, err := c.client.GPUReservations().UpdateStatus(ctx, next.DeepCopy(), metav1.UpdateOptions{})
		if apierrors.IsConflict(err) || apierrors.IsNotFound(err) {
			return nil
		}
		return err
	})
}
