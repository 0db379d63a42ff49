package place

import (
	"cmp"
	"slices"

	"gangline.dev/gangline/pkg/gang"
	"gangline.dev/gangline/pkg/gang/cluster"
	"gangline.dev/gangline/pkg/quota"
	"gangline.dev/gangline/pkg/topology"
)

// checker applies the rules beside devices: the filters, and the quotas that depend on which GPUs a
// member gets. It remembers the last refusal of each, for the filters that of the try which got furthest.
type checker struct {
	txn    *cluster.Txn
	policy gang.Policy
	// limited and shares are those of the Needs.
	limited, shares bool
	refusal         string
	overShare       *quota.Refusal
	// furthest is the mark of the transaction at which refusal was given.
	furthest int
}

func newChecker(txn *cluster.Txn, n *Needs) *checker {
	return &checker{txn: txn, policy: n.gang.NVLink, limited: n.limited, shares: n.shares}
}

// ask returns the filters' refusal of a member on a node, or "".
func (c *checker) ask(m *gang.Member, n *cluster.Node) string {
	refusal := c.txn.Ask(m, n)
	if refusal != "" && c.txn.Mark() >= c.furthest {
		c.refusal, c.furthest = refusal, c.txn.Mark()
	}
	return refusal
}

// probe returns how many of a shape's first members the filters accept on a node, up to most, and
// why they refuse the next.
func (c *checker) probe(sh *shape, n *cluster.Node, most int) (passed int, refusal string) {
	for i, m := range sh.members[:most] {
		if refusal := c.ask(m, n); refusal != "" {
			return i, refusal
		}
		if i < most-1 {
			c.txn.Meter.Spend(2, cluster.Move)
			c.txn.Filters.Add(m, n.Name)
			defer c.txn.Filters.Remove(m, n.Name)
		}
	}
	return most, ""
}

// checkLimits returns the limit that a member passes with these GPUs of a node, if any: one on their
// model, or for a share any, since its price depends on the GPU's size.
func (c *checker) checkLimits(m *gang.Member, n *cluster.Node, gpus topology.Set) *quota.Refusal {
	if !c.limited && !c.shares {
		return nil
	}
	ledger, charge := c.txn.Cluster.Ledger(), n.Charge(m, gpus).Resources
	if c.shares && m.Replaces == "" {
		if refusal := ledger.Check(m.Owner, charge); refusal != nil {
			c.overShare = refusal
			return refusal
		}
	}
	if c.limited {
		for _, l := range ledger.Models(m.Owner) {
			if refusal := l.Check(charge); refusal != nil && quota.MatchModel(l.Name, n.Model) {
				return refusal
			}
		}
	}
	return nil
}

// add places a member if its owner's limits and the filters allow, and returns whether they do.
func (c *checker) add(m *gang.Member, n *cluster.Node, gpus topology.Set) bool {
	if !n.Serves(m.Devices, gpus) {
		c.refusal, c.furthest = n.Shortage(m.Devices), max(c.furthest, c.txn.Mark())
		return false
	}
	if c.checkLimits(m, n, gpus) != nil || c.ask(m, n) != "" {
		return false
	}
	c.txn.Add(m, n, gpus)
	return true
}

// addAgain is add for a place that was chosen earlier, which must still be free and linked enough.
func (c *checker) addAgain(m *gang.Member, n *cluster.Node, gpus topology.Set) bool {
	if !n.Known() || !c.txn.Stock(n).Has(m.Devices, gpus) {
		return false
	}
	if c.policy == gang.Required && m.Devices.GPUs() > 0 && (gpus == 0 || !n.Connected(gpus)) {
		return false
	}
	return c.add(m, n, gpus)
}

// offer is the room that one node has for the members of one shape.
type offer struct {
	node  *cluster.Node
	room  int
	score int64
}

// offers returns the nodes that have room: by devices alone, or also by the filters if measure is set.
func (c *checker) offers(sh *shape, nodes []*cluster.Node, measure bool) []*offer {
	var all []offer
	for _, n := range nodes {
		room := sh.roomOn(c.txn, n)
		if measure {
			most := min(room, len(sh.members))
			if passed, _ := c.probe(sh, n, most); passed < most {
				room = passed
			}
		}
		if room > 0 {
			all = append(all, offer{node: n, room: room})
		}
	}
	c.txn.Meter.Spend(len(nodes), cluster.Glance)
	c.txn.Meter.Spend(len(all), cluster.Weighing)
	offers := make([]*offer, len(all))
	for i := range all {
		offers[i] = &all[i]
	}
	c.score(sh.members[0], offers)
	return offers
}

func (c *checker) score(m *gang.Member, offers []*offer) {
	if len(offers) < 2 {
		return
	}
	names := make([]string, len(offers))
	for i, o := range offers {
		names[i] = o.node.Name
	}
	for i, score := range c.txn.Filters.Score(m, names) {
		offers[i].score = score
	}
}

// afford cuts offers down to what the owner's limits on GPU models allow, or else to what the members
// can use if they keep apart. It adds up their room.
func (c *checker) afford(sh *shape, offers []*offer) (kept []*offer, room int) {
	if c.limited && sh.size() > 0 {
		limits := slices.Clone(c.txn.Cluster.Ledger().Models(sh.members[0].Owner))
		largestFirst := slices.SortedStableFunc(slices.Values(offers), func(a, b *offer) int { return cmp.Compare(b.room, a.room) })
		offers = nil
		for _, o := range largestFirst {
			cut, each := *o, max(1, o.node.Charge(sh.members[0], 0).Resources[quota.GPU])
			for _, l := range limits {
				if quota.MatchModel(l.Name, o.node.Model) {
					cut.room = int(min(int64(cut.room), max(0, l.Limit-l.Used)/each))
				}
			}
			for i, l := range limits {
				if quota.MatchModel(l.Name, o.node.Model) {
					limits[i].Used += int64(cut.room) * each
				}
			}
			if cut.room > 0 {
				offers = append(offers, &cut)
			}
		}
	} else if len(sh.members) > 1 {
		offers = onePerValue(sh.apart, offers)
	}
	for _, o := range offers {
		room += o.room
	}
	return offers, room
}
