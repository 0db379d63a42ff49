package cluster

import (
	"slices"
	"time"

	"gangline.dev/gangline/pkg/gang"
	"gangline.dev/gangline/pkg/topology"
)

// Bookings is the bookings of a cluster. They bind only the transactions whose Rights have a Stay.
type Bookings struct {
	all    []*gang.Booking
	byNode map[string][]bookedPlace
	// edges has their starts and ends, in order.
	edges []time.Time
}

// bookedPlace is a booking's place on one node.
type bookedPlace struct {
	booking *gang.Booking
	place   gang.BookedPlace
	gpus    topology.Set
}

// SetBookings replaces all bookings. Their places may be on nodes that are not known yet. Whoever has
// a queue calls its Retry.
func (c *Cluster) SetBookings(all []*gang.Booking) {
	c.Bookings = Bookings{all: all, byNode: map[string][]bookedPlace{}}
	for _, b := range all {
		c.Bookings.edges = append(c.Bookings.edges, b.Start, b.End)
		for _, p := range b.Places {
			c.Bookings.byNode[p.Node] = append(c.Bookings.byNode[p.Node], bookedPlace{booking: b, place: p})
		}
	}
	slices.SortFunc(c.Bookings.edges, time.Time.Compare)
	for _, n := range c.Nodes.byName {
		c.Bookings.attach(n)
	}
}

// attach tells a node which of its GPUs are booked.
func (bs *Bookings) attach(n *Node) {
	n.state.booked = bs.byNode[n.Name]
	for i, booked := range n.state.booked {
		n.state.booked[i].gpus = n.Booked(booked.place)
	}
}

// All returns the bookings. The caller must not change them, and may give them to another cluster.
func (bs *Bookings) All() []*gang.Booking { return bs.all }

// NextEdge returns the first start or end of a booking after a time, or zero.
func (bs *Bookings) NextEdge(after time.Time) time.Time {
	at, _ := slices.BinarySearchFunc(bs.edges, after.Add(time.Nanosecond), time.Time.Compare)
	if at == len(bs.edges) {
		return time.Time{}
	}
	return bs.edges[at]
}

// Booked returns the GPUs that a booking's place on the node has.
func (n *Node) Booked(p gang.BookedPlace) topology.Set {
	if p.Whole() {
		return topology.FirstN(len(n.UUIDs))
	}
	return n.SetOf(p.UUIDs)
}

// Occupants returns those of the node. The caller must not change the list.
func (n *Node) Occupants() []*Occupant { return n.state.occupants }

// In reports whether the occupant is in a booking's place on its node.
func (o *Occupant) In(p gang.BookedPlace) bool { return p.Whole() || o.gpus&o.host.Booked(p) != 0 }
