package cluster

import (
	"slices"
	"time"

	"gangline.dev/gangline/pkg/gang"
	"gangline.dev/gangline/pkg/quota"
	"gangline.dev/gangline/pkg/topology"
)

// wholeNodeBooked is why a node refuses a member that asks for none of its GPUs.
const wholeNodeBooked = "the node is booked"

// Stay says whose gang would be on the nodes and when, and so which bookings bar it. None bars a nil Stay.
type Stay struct {
	owner quota.User
	// The gang starts no sooner than from, and no later than latest.
	from, latest time.Time
	// runtime is 0 if it is not known.
	runtime time.Duration
	// within has the bookings that will stop the gang anyway.
	within map[*gang.Booking]bool
	// onlyOwn keeps the gang to the places that are booked for its owner.
	onlyOwn bool
}

// StayOf returns that of a gang's waiting members if they start now. It is nil without bookings.
func (c *Cluster) StayOf(g *gang.Gang, now time.Time) *Stay {
	if len(c.Bookings.all) == 0 {
		return nil
	}
	s := &Stay{owner: g.Owner(), from: now, latest: now, runtime: g.Runtime}
	if g.Need() == 0 {
		return s
	}
	// Members that make a gang whole end with the others, and risk nothing in a booking that those are in.
	if t, _ := c.Terms.Of(g.Key); g.Resuming && t.Ends.After(now) {
		s.runtime = t.Ends.Sub(now)
	}
	for _, o := range c.Roster.Of(g.Key) {
		for _, booked := range o.host.state.booked {
			if !o.Leaving && o.In(booked.place) {
				if s.within == nil {
					s.within = map[*gang.Booking]bool{}
				}
				s.within[booked.booking] = true
			}
		}
	}
	return s
}

// StartingBy returns the stay of a gang that may have to wait until some time.
func (s *Stay) StartingBy(latest time.Time) *Stay {
	if s == nil || !latest.After(s.latest) {
		return s
	}
	later := *s
	later.latest = latest
	return &later
}

// barredFrom returns the first time at which a booking that does not name its owner keeps the gang from starting.
func (s *Stay) barredFrom(b *gang.Booking) time.Time {
	switch {
	case s.within[b]:
		return b.Start
	case s.runtime > 0:
		return b.Start.Add(time.Nanosecond - s.runtime)
	}
	return b.Closes
}

// RunsInto reports whether a booking keeps the gang off its places.
func (s *Stay) RunsInto(b *gang.Booking) bool {
	return s.from.Before(b.End) && !s.latest.Before(s.barredFrom(b)) && !b.Admits(s.owner)
}

// Watch sets a timer to when the next of some bookings begins to bar the gang.
func (s *Stay) Watch(bookings *Bookings, timer *gang.Timer) {
	for _, b := range bookings.all {
		if !b.Admits(s.owner) {
			timer.Set(s.barredFrom(b))
		}
	}
}

// own returns what is booked for the gang's owner on a node now.
func (s *Stay) own(n *Node) (gpus topology.Set, whole bool) {
	for _, booked := range n.state.booked {
		if booked.booking.Active(s.from) && booked.booking.Admits(s.owner) {
			gpus, whole = gpus|booked.gpus, whole || booked.place.Whole()
		}
	}
	return gpus, whole
}

// barredBy returns what one booking keeps from the gang on a node. In its owner's own booking, work of unknown
// length may start however soon the next one follows. Otherwise a short booking could be of no use at all.
func (s *Stay) barredBy(n *Node, booked *bookedPlace) (gpus topology.Set, whole bool) {
	if !s.RunsInto(booked.booking) {
		return 0, false
	}
	if s.runtime > 0 || booked.booking.Active(s.from) {
		return booked.gpus, booked.place.Whole()
	}
	own, ownsAll := s.own(n)
	return booked.gpus &^ own, booked.place.Whole() && own == 0 && !ownsAll
}

// barred returns the GPUs of a node that the gang must keep off, and whether that goes for all of the node.
func (s *Stay) barred(n *Node) (gpus topology.Set, whole bool) {
	if s == nil {
		return 0, false
	}
	for i := range n.state.booked {
		more, all := s.barredBy(n, &n.state.booked[i])
		gpus, whole = gpus|more, whole || all
	}
	if s.onlyOwn {
		own, _ := s.own(n)
		gpus |= n.Usable() &^ own
	}
	return gpus, whole
}

// Barring returns the first booking to start of those that keep the gang off some GPUs of a node, or nil.
func (s *Stay) Barring(n *Node, gpus topology.Set) (first *gang.Booking) {
	for i := 0; s != nil && i < len(n.state.booked); i++ {
		barred, whole := s.barredBy(n, &n.state.booked[i])
		if whole || barred&gpus != 0 {
			first = sooner(first, n.state.booked[i].booking)
		}
	}
	return first
}

// InTheWayOf returns the first booking to start of those that keep the gang off a plan's places, or nil.
func (s *Stay) InTheWayOf(c *Cluster, p *gang.Plan) (first *gang.Booking) {
	for _, a := range p.Assignments {
		first = sooner(first, s.Barring(c.Nodes.Get(a.Node), a.GPUs))
	}
	return first
}

func sooner(a, b *gang.Booking) *gang.Booking {
	if a == nil || b != nil && b.Start.Before(a.Start) {
		return b
	}
	return a
}

// KeepToOwnBookings narrows the transaction to the places that are booked for the gang's owner now, until
// undo is called. If there are none, it changes nothing and undo is nil.
func (t *Txn) KeepToOwnBookings() (undo func()) {
	stay, everywhere := t.Rights.Stay, t.Nodes
	if stay == nil || !slices.ContainsFunc(t.Cluster.Bookings.all, func(b *gang.Booking) bool { return b.Active(stay.from) && b.Admits(stay.owner) }) {
		return nil
	}
	narrow := *stay
	narrow.onlyOwn = true
	t.Rights.Stay = &narrow
	t.Nodes = slices.DeleteFunc(slices.Clone(everywhere), func(n *Node) bool {
		gpus, whole := stay.own(n)
		return gpus == 0 && !whole
	})
	return func() { t.Rights.Stay, t.Nodes = stay, everywhere }
}
