package console

import (
	"time"

	"gangline.dev/gangline/internal/cli/view"
	"gangline.dev/gangline/internal/explain"
	"gangline.dev/gangline/pkg/gang"
)

// booking is one that a node has, or will have.
type booking struct {
	view.Booking
	// Times is the part of it that is not over, in words.
	Times string `json:"times"`
}

func bookingsOf(n *view.Node, now time.Time) (all []booking) {
	for _, b := range n.Bookings {
		all = append(all, booking{b, explain.BookingTimes(&gang.Booking{Start: b.Start, End: b.End}, now)})
	}
	return all
}
