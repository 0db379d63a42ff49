package victims

import (
	"cmp"
	"slices"

	"gangline.dev/gangline/pkg/gang"
	"gangline.dev/gangline/pkg/gang/cluster"
	"gangline.dev/gangline/pkg/gang/place"
	"gangline.dev/gangline/pkg/topology"
)

// nodeCost is an estimate of the cheapest way to make room on one node.
type nodeCost struct {
	node  *cluster.Node
	parts []part
	// takeable is the GPUs that the gang could have if their occupants left.
	takeable topology.Set
	// chosen must leave for room members to fit, at a loss of each for every one of them.
	chosen []*candidate
	room   int
	each   loss
}

// part is what a candidate has on one node.
type part struct {
	of    *candidate
	gpus  topology.Set
	count int
	// nodes counts those that the whole candidate is on.
	nodes int
	stays bool
}

// nodeCosts returns the nodes that the candidates are on, the cheapest to make room on first. Taking
// candidates by their own loss alone would free a GPU here and there, and no node. The candidates
// are in the order of their positions.
func nodeCosts(txn *cluster.Txn, lead place.Lead, candidates []*candidate) (all []*nodeCost) {
	byNode := make(map[*cluster.Node]*nodeCost, min(len(candidates), len(txn.Nodes)))
	for _, c := range candidates {
		txn.Meter.Spend(len(c.occupants), cluster.Weighing)
		var touched []*nodeCost
		for _, o := range c.occupants {
			nc := byNode[o.Host()]
			if nc == nil {
				nc = &nodeCost{node: o.Host()}
				byNode[o.Host()], all = nc, append(all, nc)
			}
			if len(nc.parts) == 0 || nc.parts[len(nc.parts)-1].of != c {
				nc.parts, touched = append(nc.parts, part{of: c}), append(touched, nc)
			}
			p := &nc.parts[len(nc.parts)-1]
			p.gpus, p.count = p.gpus|o.GPUs(), p.count+o.Member.Devices.GPUs()
		}
		for _, nc := range touched {
			nc.parts[len(nc.parts)-1].nodes = len(touched)
		}
	}
	// The estimate counts a share as a whole GPU, and leaves claims out.
	ask := lead.Ask()
	ask.Devices = gang.DevicesFor(ask.Devices.Count, 0)
	gaps := lead.Gaps(txn)
	for _, nc := range all {
		if lead.Eligible(txn, nc.node) {
			held, _ := txn.Rights.Held(nc.node)
			nc.takeable = nc.node.Usable() &^ held
			step := 1
			if gaps != nil && gaps.Domain(nc.node).Level == cluster.NodeLevel {
				step, _ = gaps.Next(gaps.Domain(nc.node), 0)
			}
			nc.estimate(txn.Stock(nc.node), &ask, step, lead.Members, lead.MostOn(nc.node))
			txn.Meter.Spend(len(nc.parts), cluster.Weighing)
		}
	}
	// The sort is stable, so that nodes which cost the same stay in the order of their cheapest candidates.
	slices.SortStableFunc(all, func(a, b *nodeCost) int {
		if a.room == 0 || b.room == 0 {
			return cmp.Compare(b.room, a.room)
		}
		return a.each.compare(b.each)
	})
	if gaps != nil {
		sortBySegment(txn, lead, gaps, all)
	}
	if lead.Level < txn.Cluster.Network.Top() {
		sortByDomain(txn, lead, all)
	}
	return all
}

// estimate tries making room on the node for the fewest further members that are of use, which is step,
// and for as many as it holds.
func (nc *nodeCost) estimate(stock cluster.Stock, ask *cluster.Ask, step, members, mostOnOne int) {
	if ask.Devices.Count == 0 {
		nc.room = 1
		return
	}
	now, most := stock.RoomByLinks(ask), min(nc.freed(stock).RoomByLinks(ask), mostOnOne)
	for _, want := range slices.Compact([]int{min(now+step, most), most}) {
		if want <= now {
			continue
		}
		// A candidate on several nodes pays off on as many of them as the gang can use.
		used := (members + want - 1) / want
		for _, dearestFirst := range []bool{true, false} {
			var sum loss
			var chosen []*candidate
			for i := range nc.parts {
				p := &nc.parts[i]
				if dearestFirst {
					p = &nc.parts[len(nc.parts)-1-i]
				}
				p.stays = true
				if nc.freed(stock).RoomByLinks(ask) < want {
					p.stays = false
					sum, chosen = sum.plus(p.of.loss, 1/float64(min(p.nodes, used)*(want-now))), append(chosen, p.of)
				}
			}
			if nc.room == 0 || sum.compare(nc.each) < 0 {
				nc.chosen, nc.room, nc.each = chosen, want, sum
			}
			for i := range nc.parts {
				nc.parts[i].stays = false
			}
		}
	}
}

// freed returns the node's stock once all its parts have gone but those that stay.
func (nc *nodeCost) freed(stock cluster.Stock) cluster.Stock {
	var gone, staying topology.Set
	for _, p := range nc.parts {
		if p.stays {
			staying |= p.gpus
		} else {
			gone, stock.Count = gone|p.gpus, stock.Count+p.count
		}
	}
	stock.Free |= gone &^ staying & nc.takeable
	if nc.node.Wiring != nil {
		stock.Count = min(stock.Free.Len(), nc.node.Allocatable)
	}
	return stock
}

// sortByDomain puts together the nodes of each domain that the leading members may be kept within,
// and first the domain in which room for them costs least.
func sortByDomain(txn *cluster.Txn, lead place.Lead, all []*nodeCost) {
	type total struct {
		first, room int
		loss        loss
	}
	members, totals := lead.Members, map[*cluster.Domain]*total{}
	for _, n := range txn.Nodes {
		d := n.Domain(lead.Level)
		if totals[d] == nil {
			totals[d] = &total{first: len(totals)}
		}
		totals[d].room += lead.Room(txn, n)
	}
	// A node that has been removed has no domain.
	totals[nil] = &total{first: len(totals)}
	for _, nc := range all {
		if t := totals[nc.node.Domain(lead.Level)]; t.room < members && nc.room > 0 {
			t.room, t.loss = t.room+nc.room, t.loss.plus(nc.each, float64(nc.room))
		}
	}
	slices.SortStableFunc(all, func(x, y *nodeCost) int {
		a, b := totals[x.node.Domain(lead.Level)], totals[y.node.Domain(lead.Level)]
		return cmp.Or(cmp.Compare(min(b.room, members), min(a.room, members)), a.loss.compare(b.loss), cmp.Compare(a.first, b.first))
	})
}

// nodeByNode lists each candidate once: for one node after another those that were chosen, and then
// its others. With chosenFirst, all others come at the end.
func nodeByNode(costs []*nodeCost, chosenFirst bool) (order []*candidate) {
	parts := 0
	for _, nc := range costs {
		parts += len(nc.parts)
	}
	listed := make(map[*candidate]bool, parts)
	list := func(c *candidate) {
		if !listed[c] {
			listed[c], order = true, append(order, c)
		}
	}
	for _, withOthers := range []bool{!chosenFirst, true} {
		for _, nc := range costs {
			for _, c := range nc.chosen {
				list(c)
			}
			for i := 0; withOthers && i < len(nc.parts); i++ {
				list(nc.parts[i].of)
			}
		}
	}
	return order
}
