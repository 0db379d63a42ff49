package booking

import (
	"maps"
	"slices"
	"time"

	"gangline.dev/gangline/pkg/gang"
	"gangline.dev/gangline/pkg/gang/cluster"
)

// Victims returns what must leave a booking's places at its start, one victim for each gang, by key. That is the
// whole gang, with the grounds InBooking, unless it can do without the members that are there. Those have
// the grounds Extra. Pods of other schedulers are never stopped for a booking, and are only counted.
func Victims(c *cluster.Cluster, b *gang.Booking) (victims []gang.Victim, foreign int) {
	there := map[string][]*cluster.Occupant{}
	for _, p := range b.Places {
		n := c.Nodes.Get(p.Node)
		if n == nil {
			continue
		}
		for _, o := range n.Occupants() {
			switch {
			case o.Leaving || !o.In(p) || b.Admits(o.Member.Owner):
			case o.Member.Gang != "":
				there[o.Member.Gang] = append(there[o.Member.Gang], o)
			case o.Member.Devices.Count > 0:
				foreign++
			}
		}
	}
	for _, key := range slices.Sorted(maps.Keys(there)) {
		v, occupants := gang.Victim{Gang: key, Grounds: gang.Extra}, there[key]
		if !canDoWithout(c, key, occupants) {
			v.Grounds, occupants = gang.InBooking, c.Roster.Of(key)
		}
		for _, o := range occupants {
			if !o.Leaving {
				v.Members = append(v.Members, o.Member)
			}
		}
		victims = append(victims, v)
	}
	return victims, foreign
}

// canDoWithout reports whether a gang has an extra of the same role for each of some members. A kept place needs none.
func canDoWithout(c *cluster.Cluster, key string, occupants []*cluster.Occupant) bool {
	terms, _ := c.Terms.Of(key)
	spare := map[string]int{}
	for _, o := range c.Roster.Find(terms.Extras) {
		if !o.Leaving {
			spare[o.Member.Role]++
		}
	}
	for _, o := range occupants {
		if o.Kept() {
			continue
		}
		spare[o.Member.Role]--
		if spare[o.Member.Role] < 0 {
			return false
		}
	}
	return true
}

// EndsInTime reports whether a gang has said that it ends by a booking's start, and has not overrun.
func EndsInTime(t gang.Terms, b *gang.Booking, now time.Time) bool {
	return t.Ends.After(now) && !t.Ends.After(b.Start)
}
