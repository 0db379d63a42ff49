package booking

import (
	"maps"
	"slices"
	"time"

	"gangline.dev/gangline/pkg/gang"
	"gangline.dev/gangline/pkg/gang/cluster"
)

// Victims returns what must leave a booking's places at its start, one victim for each gang, by key. That is the
// whole gang, with the grounds InBooking, unless only its extras and kept places are there. Those have the
// grounds Extra. Pods of other schedulers are never stopped for a booking, and are only counted.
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
		terms, _ := c.Terms.Of(key)
		if slices.ContainsFunc(occupants, func(o *cluster.Occupant) bool { return !o.Kept() && !slices.Contains(terms.Extras, o.Member.ID) }) {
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

// EndsInTime reports whether a gang has said that it ends by a booking's start, and has not overrun.
func EndsInTime(t gang.Terms, b *gang.Booking, now time.Time) bool {
	return t.Ends.After(now) && !t.Ends.After(b.Start)
}
