package place

import (
	"gangline.dev/gangline/pkg/gang"
	"gangline.dev/gangline/pkg/gang/cluster"
	"gangline.dev/gangline/pkg/topology"
)

// shape is members that can take each other's places. A search lowers the linkage that they ask for.
type shape struct {
	members []*gang.Member
	ask     cluster.Ask
	pool    *gang.Pool
	apart   *gang.Apart
}

// size is how many devices each member asks for.
func (sh *shape) size() int { return sh.ask.Devices.Count }

// room returns how many of the members a stock holds.
func (sh *shape) room(stock cluster.Stock) int {
	if sh.ask.Devices == (gang.Devices{}) {
		return len(sh.members)
	}
	if sh.size() == 0 {
		return min(len(sh.members), stock.Room(&sh.ask))
	}
	return stock.Room(&sh.ask)
}

// roomByGPUs is room as if the members claimed nothing but any GPUs.
func (sh *shape) roomByGPUs(stock cluster.Stock) int {
	switch d := sh.ask.Devices; {
	case d.Claim == nil || d.Class == gang.SharedGPU:
		return sh.room(stock)
	case d.Count == 0:
		return len(sh.members)
	default:
		return stock.Count / d.Count
	}
}

// roomOn returns how many of the members a node's devices hold now.
func (sh *shape) roomOn(txn *cluster.Txn, n *cluster.Node) int {
	if n.Full() && sh.size() > 0 || n.Stock().Count < sh.ask.Devices.GPUs() || !sh.pool.Has(n.Name) {
		return 0
	}
	return sh.mostOn(n, sh.room(txn.Stock(n)))
}

// with returns the same members asking for another linkage.
func (sh *shape) with(linkage topology.Linkage) *shape {
	return &shape{sh.members, cluster.Ask{Devices: sh.ask.Devices, Linkage: linkage}, sh.pool, sh.apart}
}

// only returns the shape of some of the members.
func (sh *shape) only(members ...*gang.Member) *shape {
	return &shape{members, sh.ask, sh.pool, sh.apart}
}

func (sh *shape) demand() gang.Demand {
	return gang.Demand{Members: len(sh.members), GPUs: sh.ask.Devices.GPUs(), MemoryGiB: sh.ask.Devices.MemoryGiB}
}
