package scheduler

import (
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/klog/v2"

	"gangline.dev/gangline/internal/explain"
	"gangline.dev/gangline/internal/scheduler/report"
	"gangline.dev/gangline/pkg/apis/v1alpha1"
	"gangline.dev/gangline/pkg/gang"
	"gangline.dev/gangline/pkg/gang/booking"
	"gangline.dev/gangline/pkg/gang/lifecycle"
)

// clearing warns the gangs that are in a booking's places, and stops them at its start.
type clearing struct {
	gangs *gangs
	// warned has the warnings that apply as of this review of the bookings, and before those of the last one.
	warned, before map[bookingWarning]bool
}

type bookingWarning struct {
	booking    types.UID
	gang, text string
}

// begin comes before the calls of clear in one review.
func (c *clearing) begin() { c.before, c.warned = c.warned, map[bookingWarning]bool{} }

// clear deals with what is in a booking's way, and counts the pods there that are not Gangline's to stop.
func (c *clearing) clear(uid types.UID, b *gang.Booking, now time.Time) (left int) {
	victims, left := booking.Victims(c.gangs.cluster, b)
	for _, v := range victims {
		g := c.gangs.byKey[v.Gang]
		if g == nil || g.attempting {
			// The next look finds it bound.
			continue
		}
		var pods []*podState
		var kept []string
		for _, m := range v.Members {
			if p := g.pods[types.UID(m.ID)]; p != nil {
				pods = append(pods, p)
			} else {
				kept = append(kept, m.ID)
			}
		}
		// A pod that names its own node would be back as soon as it was stopped.
		placedHere := func(p *podState) bool {
			return p.planned || p.pod.Annotations[v1alpha1.AnnotationTerms] != "" || p.created.Before(b.Start)
		}
		switch terms, _ := c.gangs.cluster.Terms.Of(g.key); {
		case len(pods) > 0 && !slices.ContainsFunc(pods, placedHere):
			left += len(pods)
		case b.Active(now):
			c.gangs.cluster.Evict([]gang.Victim{v})
			c.stop(g, pods, kept, v.Grounds, b, now)
		case len(pods) > 0 && !booking.EndsInTime(terms, b, now):
			c.warn(uid, g, pods, explain.BookingAhead(g.name, v.Grounds, b))
		}
	}
	return left
}

func (c *clearing) warn(uid types.UID, g *gangState, pods []*podState, text string) {
	key := bookingWarning{uid, g.key, text}
	c.warned[key] = true
	if !c.before[key] {
		c.gangs.reporter.Announce(g.message(text, pods), corev1.EventTypeWarning, "BookingAhead")
		c.gangs.reporter.Tell(report.PodReference(pods[0].pod), corev1.EventTypeWarning, "BookingAhead", text)
	}
}

// stop ends some or all of a gang's pods, and takes the kept places with these IDs from it.
func (c *clearing) stop(g *gangState, pods []*podState, kept []string, grounds gang.Grounds, b *gang.Booking, now time.Time) {
	all := c.gangs
	klog.FromContext(all.ctx).Info("Clearing the places of a booking", "booking", b.Name, "gang", g.name, "pods", len(pods), "keptPlaces", len(kept))
	g.news.Taken = append(g.news.Taken, kept...)
	if len(pods) == 0 {
		all.markStale(g)
		all.reporter.Announce(g.message(explain.PlacesBooked(g.name, len(kept), b), g.waiting), corev1.EventTypeWarning, "PlacesTaken")
		return
	}
	message := explain.StoppedForBooking(g.name, grounds, b)
	all.stops.stop(g, pods, lifecycle.Stop{Reason: report.Booked, Message: message, At: now}, now)
	if grounds == gang.Extra {
		all.records.recorder.Shrunk(g.key, report.EvictionEvents[report.Booked], message, now)
	}
}
