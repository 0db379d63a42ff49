package place

import (
	"cmp"
	"slices"

	"gangline.dev/gangline/pkg/gang"
	"gangline.dev/gangline/pkg/gang/cluster"
)

// This file deals with members whose volumes tie them to some nodes. Those cannot take the places of
// the others of their shape, and must choose first.

// confinement returns the names of the only nodes that a member can have, or nil for any.
func confinement(txn *cluster.Txn, m *gang.Member) map[string]bool {
	if !m.Entangled {
		return nil
	}
	return txn.Filters.Confined(m)
}

// unready says which volume of some members no node can have now, or returns "".
func unready(txn *cluster.Txn, members ...*gang.Member) string {
	for _, m := range members {
		if !m.Entangled {
			continue
		}
		if why := txn.Filters.Unready(m); why != "" {
			txn.Refused = true
			return why
		}
	}
	return ""
}

// confinedOf returns the members that are confined, those with the fewest nodes first.
func confinedOf(txn *cluster.Txn, members []*gang.Member) (confined []*gang.Member) {
	var choices map[*gang.Member]int
	for _, m := range members {
		if names := confinement(txn, m); names != nil {
			if choices == nil {
				choices = map[*gang.Member]int{}
			}
			confined, choices[m] = append(confined, m), len(names)
			// The nodes that this leaves out are never asked about.
			txn.Refused = true
		}
	}
	slices.SortStableFunc(confined, func(a, b *gang.Member) int { return cmp.Compare(choices[a], choices[b]) })
	return confined
}

// except returns the members that are not among some others.
func except(members, others []*gang.Member) []*gang.Member {
	listed := make(map[*gang.Member]bool, len(others))
	for _, m := range others {
		listed[m] = true
	}
	return slices.DeleteFunc(slices.Clone(members), func(m *gang.Member) bool { return listed[m] })
}

// reachable returns those of some nodes to which a member is confined. The caller must not change the list.
func reachable(txn *cluster.Txn, m *gang.Member, nodes []*cluster.Node) (inside []*cluster.Node) {
	names := confinement(txn, m)
	if names == nil {
		return nodes
	}
	txn.Meter.Spend(len(nodes), cluster.Glance)
	for _, n := range nodes {
		if names[n.Name] {
			inside = append(inside, n)
		}
	}
	return inside
}

// placeAround places the confined members one by one, and lays the others out around them. The caller
// rolls back if it fails.
func (s *search) placeAround(confined []*gang.Member, c candidate) bool {
	for _, m := range confined {
		if s.txn.Meter.Stop() || !s.placeShape(s.group.shapeOf(m).only(m), reachable(s.txn, m, s.nodesFor(m, c))) {
			return false
		}
	}
	for _, sh := range s.group.shapes {
		if rest := except(sh.members, confined); len(rest) > 0 && !s.placeShape(sh.only(rest...), s.nodesFor(rest[0], c)) {
			return false
		}
	}
	return true
}

// probeConfined returns how many of some confined members the filters accept together on nodes whose
// devices have room for them, and why those nodes refuse the first that is left over.
func (c *checker) probeConfined(sh *shape, confined []*gang.Member, nodes []*cluster.Node) (passed int, refusals map[string]int) {
	room := make(map[*cluster.Node]int, len(nodes))
	for _, n := range nodes {
		room[n] = sh.roomOn(c.txn, n)
	}
	for _, m := range confined {
		inside := reachable(c.txn, m, nodes)
		if i := slices.IndexFunc(inside, func(n *cluster.Node) bool { return room[n] > 0 && c.ask(m, n) == "" }); i >= 0 {
			room[inside[i]]--
			passed++
			c.txn.Filters.Add(m, inside[i].Name)
			defer c.txn.Filters.Remove(m, inside[i].Name)
		} else if refusals == nil {
			refusals = map[string]int{}
			for _, n := range nodes {
				if room[n] > 0 {
					refusals[c.ask(m, n)]++
				}
			}
		}
	}
	return passed, refusals
}
