// Package bookings turns GPUReservations into the planner's bookings and back, for the scheduler, the
// webhook and the plugin. It decides nothing and does no I/O.
package bookings

import (
	"cmp"
	"slices"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"gangline.dev/gangline/internal/explain"
	"gangline.dev/gangline/pkg/apis/v1alpha1"
	"gangline.dev/gangline/pkg/gang"
	"gangline.dev/gangline/pkg/gang/booking"
	"gangline.dev/gangline/pkg/gang/cluster"
)

// Of returns a booking with the places that its status has.
func Of(r *v1alpha1.GPUReservation) gang.Booking {
	b := gang.Booking{
		Name: r.Name, Start: r.Spec.Start.Time, End: r.Spec.End.Time, Closes: r.Status.Closes.Time,
		Users: setOf(r.Spec.Users), Groups: setOf(r.Spec.Groups),
	}
	for _, p := range r.Status.Places {
		b.Places = append(b.Places, gang.BookedPlace{Node: p.Node, UUIDs: p.UUIDs})
	}
	return b
}

func setOf(names []string) map[string]bool {
	set := make(map[string]bool, len(names))
	for _, name := range names {
		set[strings.TrimSpace(name)] = true
	}
	return set
}

// Unended returns those that have not ended, in the order in which they hold: the oldest first.
func Unended(all []*v1alpha1.GPUReservation, now time.Time) []*v1alpha1.GPUReservation {
	all = slices.DeleteFunc(slices.Clone(all), func(r *v1alpha1.GPUReservation) bool { return !now.Before(r.Spec.End.Time) })
	slices.SortFunc(all, func(a, b *v1alpha1.GPUReservation) int {
		return cmp.Or(a.CreationTimestamp.Compare(b.CreationTimestamp.Time), cmp.Compare(a.Name, b.Name))
	})
	return all
}

// Request returns what a booking asks of a cluster.
func Request(r *v1alpha1.GPUReservation, c *cluster.Cluster, labelsOf func(node string) map[string]string) booking.Request {
	request, selector := booking.Request{Booking: Of(r), GPUs: int(r.Spec.GPUs)}, labels.ValidatedSetSelector(r.Spec.NodeSelector)
	for _, n := range c.Nodes.All() {
		if selector.Matches(labels.Set(labelsOf(n.Name))) {
			request.Nodes = append(request.Nodes, n)
		}
	}
	return request
}

// Problem says why a request gets less than it asks for, or is empty.
func Problem(request booking.Request, result booking.Result) string {
	switch {
	case result.Overlaps != nil:
		return explain.BookingOverlaps(result.Overlaps)
	case result.Short:
		return explain.BookingShort(request.GPUs, len(request.Nodes))
	}
	return ""
}

// Status describes a booking that has not ended, but for its problem.
func Status(b *gang.Booking, c *cluster.Cluster, now time.Time) v1alpha1.GPUReservationStatus {
	status := v1alpha1.GPUReservationStatus{Phase: v1alpha1.BookingUpcoming, Closes: metav1.NewTime(b.Closes).Rfc3339Copy()}
	switch {
	case len(b.Places) == 0:
		status.Phase = v1alpha1.BookingUnmet
	case b.Active(now):
		status.Phase = v1alpha1.BookingActive
	}
	var names []string
	gpus := 0
	for _, p := range b.Places {
		place := v1alpha1.BookedPlace{Node: p.Node, UUIDs: p.UUIDs}
		if n := c.Nodes.Get(p.Node); n != nil {
			for i := range n.SetOf(p.UUIDs).All() {
				place.GPUs = append(place.GPUs, int32(i))
			}
		}
		status.Places, names, gpus = append(status.Places, place), append(names, p.Node), gpus+len(p.UUIDs)
	}
	status.Summary = explain.Nodes(names)
	if gpus > 0 {
		status.Summary = explain.Counted(gpus, "GPU") + " on " + status.Summary
	}
	return status
}
