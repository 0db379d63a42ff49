package view

import (
	"slices"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"gangline.dev/gangline/internal/bookings"
	"gangline.dev/gangline/pkg/apis/v1alpha1"
)

// Bookings is a source that a cluster may lack, or that a caller's role may predate. Neither is a Problem.
const Bookings Source = "gpureservations"

// WithBookings is Everything, and the bookings.
var WithBookings = append(slices.Clone(Everything), Bookings)

// Calendar is the bookings of a snapshot.
type Calendar struct {
	all []*v1alpha1.GPUReservation
	// Hidden is true if the caller may not read them.
	Hidden bool
}

// excuses reports whether an error only says that the bookings are not to be had.
func (c *Calendar) excuses(source Source, err error) bool {
	if source != Bookings {
		return false
	}
	c.Hidden = apierrors.IsForbidden(err)
	return c.Hidden || problemOf(source, err).Cause == NotInstalled
}

// Unended returns the bookings that are active or to come, the first to start first.
func (c *Calendar) Unended(now time.Time) []*v1alpha1.GPUReservation {
	all := bookings.Unended(c.all, now)
	slices.SortStableFunc(all, func(a, b *v1alpha1.GPUReservation) int { return a.Spec.Start.Compare(b.Spec.Start.Time) })
	return all
}

// Booking is a booking of a node, or of some of its GPUs.
type Booking struct {
	Name   string    `json:"name"`
	Start  time.Time `json:"start"`
	End    time.Time `json:"end"`
	Active bool      `json:"active,omitempty"`
	// Maintenance is true if it names nobody.
	Maintenance bool `json:"maintenance,omitempty"`
	// GPUs is empty if the node is booked whole.
	GPUs []int32 `json:"gpus,omitempty"`
}

// addTo gives nodes their bookings.
func (c *Calendar) addTo(byName map[string]*Node, now time.Time) {
	for _, r := range c.Unended(now) {
		b := bookings.Of(r)
		for _, p := range r.Status.Places {
			if n := byName[p.Node]; n != nil {
				n.Bookings = append(n.Bookings, Booking{b.Name, b.Start.UTC(), b.End.UTC(), b.Active(now), b.Maintenance(), p.GPUs})
			}
		}
	}
}

// BookedNow names the active booking that has one of the node's GPUs, or returns "".
func (n *Node) BookedNow(gpu int) string {
	for _, b := range n.Bookings {
		if b.Active && (len(b.GPUs) == 0 || slices.Contains(b.GPUs, int32(gpu))) {
			return b.Name
		}
	}
	return ""
}
