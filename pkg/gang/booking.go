package gang

import (
	"slices"
	"time"

	"gangline.dev/gangline/pkg/quota"
)

// Booking keeps some nodes or GPUs between two times, for some people or for maintenance. It does not
// change once it is in a cluster.
type Booking struct {
	Name       string
	Start, End time.Time
	// Closes is when work of unknown length stops starting there. With the zero time, none starts.
	Closes time.Time
	// Users and Groups may use it. With neither, it is for maintenance.
	Users, Groups map[string]bool
	// Places has at most one for each node.
	Places []BookedPlace
}

// BookedPlace is some GPUs of a node. Without UUIDs it is the whole node, with its CPUs.
type BookedPlace struct {
	Node  string
	UUIDs []string
}

// Whole reports whether all of the node is booked.
func (p BookedPlace) Whole() bool { return len(p.UUIDs) == 0 }

// Maintenance reports whether the booking names nobody.
func (b *Booking) Maintenance() bool { return len(b.Users)+len(b.Groups) == 0 }

// Admits reports whether the booking names a user, a group of theirs, or a service account's namespace.
func (b *Booking) Admits(u quota.User) bool {
	if b.Maintenance() {
		return false
	}
	if b.Users[u.Name] || slices.ContainsFunc(u.Groups, func(group string) bool { return b.Groups[group] }) {
		return true
	}
	namespace := u.Namespace()
	return namespace != "" && b.Users[quota.NamespaceUser(namespace).Name]
}

// Active reports whether a time is from the booking's start on, and before its end.
func (b *Booking) Active(at time.Time) bool { return !at.Before(b.Start) && at.Before(b.End) }

// Booked means that the gang would fit, but for the Booking of its Reason.
const Booked Cause = "Booked"

// InBooking is the grounds of what is still in the places of a booking that has started, and does not name its owner.
const InBooking Grounds = "InBooking"
