package forecast

import (
	"gangline.dev/gangline/internal/bookings"
	"gangline.dev/gangline/internal/cli/view"
	"gangline.dev/gangline/pkg/gang"
)

const doubtBookings = "whether a booking keeps it from starting (you may not list gpureservations)"

// bookingsOf returns the bookings as the scheduler has published them, with each GPU named by its index.
func bookingsOf(s *view.Snapshot) (all []*gang.Booking) {
	for _, r := range s.Calendar.Unended(s.Now) {
		b := bookings.Of(r)
		for i, p := range r.Status.Places {
			b.Places[i].UUIDs = namesOf(view.SetOf(p.GPUs))
		}
		all = append(all, &b)
	}
	return all
}

// addBookings adds what is not known of the bookings.
func (d *doubts) addBookings(s *view.Snapshot) {
	if s.Calendar.Hidden {
		d.add(doubtBookings)
	}
	for _, r := range s.Calendar.Unended(s.Now) {
		if r.Status.ObservedGeneration != r.Generation {
			d.add("which nodes the booking " + r.Name + " takes (the scheduler has not said yet)")
		}
	}
}

// endingInTime returns the job with a run time that is over before the booking or the reservation that a reason
// blames, or nil if there is no such time.
func (f *Forecast) endingInTime(j *Job, r *gang.Reason) (*Job, *gang.Remedy) {
	var remedy gang.Remedy
	switch {
	case r.Cause == gang.Booked:
		remedy.EndsBy = r.Booking.Start
	case r.Cause == gang.Reserved && !r.Hold.Evicted:
		remedy.EndsBy = r.Hold.Start
	}
	if !remedy.EndsBy.After(f.snapshot.Now) {
		return nil, nil
	}
	short := *j
	short.gang.Runtime = remedy.EndsBy.Sub(f.snapshot.Now)
	return &short, &remedy
}
