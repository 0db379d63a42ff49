package explain

import (
	"fmt"
	"time"

	"gangline.dev/gangline/pkg/apis/v1alpha1"
	"gangline.dev/gangline/pkg/gang"
)

// BookingName names a booking, and says if it is for maintenance.
func BookingName(b *gang.Booking) string {
	if b.Maintenance() {
		return "maintenance booking " + b.Name
	}
	return "booking " + b.Name
}

// BookingTimes gives the part of a booking that is not over: "from A to B", or "until B".
func BookingTimes(b *gang.Booking, now time.Time) string {
	if now.Before(b.Start) {
		return "from " + BookingStart(b.Start, now) + " to " + When(b.End, now)
	}
	return "until " + When(b.End, now)
}

// BookingStart is When for a start that lies ahead. It rounds down, since work must have ended by then.
func BookingStart(start, now time.Time) string {
	if minute := start.Truncate(time.Minute); minute.After(now) {
		start = minute
	}
	return When(start, now)
}

// bookingSpan is BookingTimes for a text that is stored, and not worded again as time passes.
func bookingSpan(b *gang.Booking) string {
	const layout = "Jan 2 2006 15:04 UTC"
	return "from " + b.Start.UTC().Format(layout) + " to " + b.End.UTC().Format(layout)
}

// booked words the cause Booked.
func (w waiting) booked() string {
	b := w.Booking
	lead := sentences("Waiting behind a booking:", w.needs()+", and the room that it would take is kept by", BookingName(b), BookingTimes(b, w.now)+".")
	if !w.now.Before(b.Start) {
		return lead
	}
	why, remedy := "Its run time, or its quota's maxRuntime, would reach into that.", ""
	if w.Runtime == 0 {
		why = "It has not said that it ends before then."
	}
	if w.Remedy != nil {
		remedy = "With a " + v1alpha1.AnnotationMaxRuntime + " that ends before the booking starts, it would start now."
	}
	return sentences(lead, why, remedy)
}

// alsoBooked tells a gang that waits for another cause of a booking that it must go round.
func (w waiting) alsoBooked() string {
	if w.Booking == nil {
		return ""
	}
	return sentences("It must also keep off what", BookingName(w.Booking), "has", BookingTimes(w.Booking, w.now)+".")
}

// BookingAhead warns a running gang of a booking's start.
func BookingAhead(name string, grounds gang.Grounds, b *gang.Booking) string {
	what := "Gang " + name + " is stopped then if it still runs, and queues again."
	if grounds == gang.Extra {
		what = "Gang " + name + " has its minimum without the pods that are there, so only those are stopped then."
	}
	return sentences("Runs into", BookingName(b)+", which has its place", bookingSpan(b)+".", what)
}

// StoppedForBooking tells the pods of a gang why they are stopped at a booking's start.
func StoppedForBooking(name string, grounds gang.Grounds, b *gang.Booking) string {
	what := "Gang " + name + " was still there."
	if grounds == gang.Extra {
		what = "The other pods of gang " + name + " keep running."
	}
	return sentences("Stopped for", BookingName(b)+", which has its place", bookingSpan(b)+".", what)
}

// PlacesBooked tells a gang that places which were kept for it have gone to a booking.
func PlacesBooked(name string, places int, b *gang.Booking) string {
	return sentences("The start of", BookingName(b), "has taken", Counted(places, "place"), "that", agree(places, "was", "were"), "kept for gang", name+".")
}

// BookingOverlaps says that a booking asks for what another has.
func BookingOverlaps(other *gang.Booking) string {
	return sentences("It overlaps", BookingName(other)+", which has some of the same nodes or GPUs", bookingSpan(other)+".")
}

// BookingShort says that a booking finds too little on the nodes that it selects. With no GPUs it asks for whole nodes.
func BookingShort(gpus, nodes int) string {
	if nodes == 0 {
		return "No node matches its nodeSelector."
	}
	return fmt.Sprintf("No %s %s in service on the %s that it selects. A node without a GPUTopology does not count.",
		Counted(gpus, "linked GPU"), agree(gpus, "is", "are"), Counted(nodes, "node"))
}

// BookingBypassed says that pods which Gangline does not stop are in a booking's places.
func BookingBypassed(pods int) string {
	return sentences(Counted(pods, "pod"), "that Gangline did not place", agree(pods, "is", "are"), "there, and must be removed by hand.")
}
