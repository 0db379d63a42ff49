// Package booking chooses the nodes and GPUs that bookings get, and says who is in their way. It reads
// a cluster and changes nothing. Which gangs a booking keeps from starting is for cluster.Stay to say.
//
// It must not know of waiting gangs, nor of how nodes are selected.
package booking

import (
	"slices"
	"time"

	"gangline.dev/gangline/pkg/gang"
	"gangline.dev/gangline/pkg/gang/cluster"
	"gangline.dev/gangline/pkg/topology"
)

// Request is a booking that is to get places.
type Request struct {
	// Booking has the places that it had so far, if any.
	Booking gang.Booking
	// Nodes are those that it selects, by name.
	Nodes []*cluster.Node
	// GPUs is how many linked ones it asks for, or 0 for all its nodes whole.
	GPUs int
}

// Result is what a request gets.
type Result struct {
	Booking *gang.Booking
	// Short is true if it lacks some or all of what it asks for.
	Short bool
	// Overlaps is an earlier request that is to blame for that, or nil.
	Overlaps *gang.Booking
}

// Assign gives places to some requests. No two get the same GPU at the same time: the earlier in the list
// holds. Each keeps the places that it had, while those work. Closed has the nodes that are out of service.
func Assign(c *cluster.Cluster, requests []Request, closed map[string]bool, now time.Time) []Result {
	results := make([]Result, len(requests))
	settled, unsettled := taken{}, taken{}
	for i := range requests {
		b := requests[i].Booking
		if requests[i].GPUs == 0 {
			b.Places = wholeNodes(requests[i].Nodes)
		}
		results[i].Booking = &b
		unsettled.add(&b)
	}
	for i, r := range requests {
		result := &results[i]
		unsettled.remove(result.Booking)
		if r.GPUs == 0 {
			result.dropOverlaps(settled)
		} else {
			chooser{cluster: c, request: r, closed: closed, now: now, settled: settled, unsettled: unsettled}.fill(result)
		}
		settled.add(result.Booking)
	}
	return results
}

func wholeNodes(nodes []*cluster.Node) (places []gang.BookedPlace) {
	for _, n := range nodes {
		places = append(places, gang.BookedPlace{Node: n.Name})
	}
	return places
}

// dropOverlaps takes from a booking of whole nodes those that another has a part of.
func (r *Result) dropOverlaps(settled taken) {
	b := r.Booking
	r.Short = len(b.Places) == 0
	b.Places = slices.DeleteFunc(b.Places, func(p gang.BookedPlace) bool {
		others := settled.during(b, p.Node)
		if len(others) > 0 && r.Overlaps == nil {
			r.Short, r.Overlaps = true, others[0].booking
		}
		return len(others) > 0
	})
}

// taken has the places of some bookings, by node.
type taken map[string][]takenPlace

type takenPlace struct {
	booking *gang.Booking
	place   gang.BookedPlace
}

func (t taken) add(b *gang.Booking) {
	for _, p := range b.Places {
		t[p.Node] = append(t[p.Node], takenPlace{b, p})
	}
}

func (t taken) remove(b *gang.Booking) {
	for _, p := range b.Places {
		t[p.Node] = slices.DeleteFunc(t[p.Node], func(other takenPlace) bool { return other.booking == b })
	}
}

// during returns the places on a node that are taken at some time of a booking.
func (t taken) during(b *gang.Booking, node string) (found []takenPlace) {
	for _, other := range t[node] {
		if other.booking.Start.Before(b.End) && b.Start.Before(other.booking.End) {
			found = append(found, other)
		}
	}
	return found
}

// gpus returns the GPUs of those places.
func (t taken) gpus(b *gang.Booking, n *cluster.Node) (gpus topology.Set) {
	for _, other := range t.during(b, n.Name) {
		gpus |= n.Booked(other.place)
	}
	return gpus
}
