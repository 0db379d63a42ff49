package place

import (
	"slices"

	"gangline.dev/gangline/pkg/gang"
	"gangline.dev/gangline/pkg/gang/cluster"
)

// Confirm reports whether a gang can take exactly these places, which were chosen earlier.
func Confirm(txn *cluster.Txn, g *gang.Gang, places []gang.Place) bool {
	defer txn.RollBack(txn.Mark())
	return addAll(txn, g, places) != nil
}

// At returns a plan for exactly these places, or nil if the gang cannot take them or they break its scope.
func At(txn *cluster.Txn, g *gang.Gang, places []gang.Place) *gang.Plan {
	start := txn.Mark()
	defer txn.RollBack(start)
	needs := addAll(txn, g, places)
	if needs == nil || slices.ContainsFunc(needs.groups, func(g *group) bool { return g.strays(txn) || g.splitsSegment(txn) }) {
		return nil
	}
	return result(txn, needs, start)
}

// addAll puts members in their places and returns their needs, or returns nil at the first that cannot have its place.
func addAll(txn *cluster.Txn, g *gang.Gang, places []gang.Place) *Needs {
	members := make([][]*gang.Member, len(g.Groups))
	for _, p := range places {
		members[p.Member.Group] = append(members[p.Member.Group], p.Member)
	}
	needs := newNeeds(txn, g, members, false)
	needs.Vacate(txn)
	if needs.CheckQuota(txn) != nil {
		return nil
	}
	check := newChecker(txn, needs)
	for _, p := range places {
		n := txn.Cluster.Nodes.Get(p.Node)
		if n == nil || !check.addAgain(p.Member, n, n.SetOf(p.UUIDs)) {
			return nil
		}
	}
	return needs
}
