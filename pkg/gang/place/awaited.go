package place

import (
	"slices"

	"gangline.dev/gangline/pkg/gang"
	"gangline.dev/gangline/pkg/gang/cluster"
)

// AwaitsTopology returns the reason of a gang that has no places, and would have some with the nodes whose wiring is
// still awaited. For any other gang it returns nil. Those nodes are taken to have the links that the gang wants.
func AwaitsTopology(txn *cluster.Txn, g *gang.Gang) *gang.Reason {
	if !slices.ContainsFunc(txn.Nodes, func(n *cluster.Node) bool { return n.Awaited }) {
		return nil
	}
	txn.Blind = true
	defer func() { txn.Blind = false }()
	anyLinks := *g
	anyLinks.NVLink = gang.Any
	plan, needs := Fit(txn, &anyLinks, false)
	if plan == nil {
		return nil
	}
	var awaited []string
	for _, a := range plan.Assignments {
		if a.Member.Devices.Count > 0 && txn.Cluster.Nodes.Get(a.Node).Awaited {
			awaited = append(awaited, a.Node)
		}
	}
	if len(awaited) == 0 {
		return nil
	}
	slices.Sort(awaited)
	return &gang.Reason{Cause: gang.NoTopology, Demand: needs.Demands(), Awaited: slices.Compact(awaited)}
}
