package queue

import (
	"slices"

	"gangline.dev/gangline/pkg/gang"
)

// searchesRoundBookings bounds how often a reservation is sought again because it would run into a booking.
const searchesRoundBookings = 2

// clearOfBookings returns a reservation whose places the gang may still take when the gangs in its way have
// reached their stated ends, or nil. Any other would keep GPUs idle for a start that a booking forbids.
func (r reserver) clearOfBookings(h *gang.Hold) *gang.Hold {
	txn := r.turn.txn
	for searches := 0; h != nil && h.Quota == "" && txn.Rights.Stay != nil; searches++ {
		stay := txn.Rights.Stay.StartingBy(h.LastStatedEnd)
		barred := func(p gang.Place) bool {
			n := txn.Cluster.Nodes.Get(p.Node)
			return stay.Barring(n, n.SetOf(p.UUIDs)) != nil
		}
		if !slices.ContainsFunc(h.Places, barred) {
			break
		}
		if searches == searchesRoundBookings {
			r.pause(txn.Cluster.Bookings.NextEdge(r.turn.timer.Now))
			return nil
		}
		txn.Rights.Stay = stay
		h = r.search("")
	}
	return h
}
