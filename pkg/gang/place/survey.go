package place

import (
	"cmp"
	"maps"
	"slices"

	"gangline.dev/gangline/pkg/gang"
	"gangline.dev/gangline/pkg/gang/cluster"
	"gangline.dev/gangline/pkg/topology"
)

// survey answers what the nodes could give a group if nothing else ran.
type survey struct {
	txn   *cluster.Txn
	group *group
}

// settleForWiring has shapes ask for connected GPUs where no eligible node is wired for a ring of
// their size, and returns whether there are any.
func (s survey) settleForWiring() (changed bool) {
	for _, sh := range s.group.shapes {
		if sh.ask.Linkage == topology.Ring {
			sh.ask.Linkage = gang.Linked(sh.size(), s.potential(sh, s.group.top, 1).room > 0)
			changed = changed || sh.ask.Linkage != topology.Ring
		}
	}
	return changed
}

// loosen drops the links that the group does not insist on.
func (s survey) loosen() {
	if !s.insists() {
		s.group.lower(topology.Connected)
		s.group.lower(topology.Unlinked)
	}
}

// insists reports whether the group would rather wait than take GPUs that are not linked.
func (s survey) insists() (worthWaiting bool) {
	g := s.group
	if g.gang.NVLink != gang.Preferred || !g.patient {
		return g.gang.NVLink == gang.Required
	}
	for _, sh := range g.shapes {
		if sh.ask.Linkage != topology.Unlinked {
			if s.potential(sh, g.level, len(sh.members)).room < len(sh.members) {
				return false
			}
			worthWaiting = true
		}
	}
	return worthWaiting
}

// largest is the most members that one domain holds.
type largest struct {
	room  int
	where string
}

// potential returns how many of a shape's members one domain of a level would hold.
func (s survey) potential(sh *shape, level, enough int) largest {
	return s.roomiest(sh, level, enough, func(n *cluster.Node) (int, topology.Set) { return s.roomIn(sh, n.Emptied()), n.Usable() })
}

// roomiest adds up the room of each domain at a level and returns the largest, or the first that
// reaches enough. A node is inside one domain of any level even if it is not known which. RoomOf
// returns a node's room, and the GPUs that it counted.
func (s survey) roomiest(sh *shape, level, enough int, roomOf func(*cluster.Node) (int, topology.Set)) (best largest) {
	sums, h := map[*cluster.Domain]int{}, s.group.home(s.txn)
	for _, n := range s.txn.Nodes {
		s.txn.Meter.Spend(2, cluster.Glance)
		var d *cluster.Domain
		where := ""
		if level < s.group.top {
			d = n.Domain(level)
			if d.Name == "" {
				d = n.Domain(cluster.NodeLevel)
			}
			if h.in[d] != h.members {
				continue
			}
			where = d.Name
		}
		room, gpus := roomOf(n)
		if room == 0 {
			continue
		}
		if each := sh.ask.Devices.GPUs(); level == cluster.CliqueLevel && n.Clique == "" && each > 0 {
			room = min(room, largestIsland(n, gpus)/each)
		}
		sums[d] += room
		if sums[d] > best.room {
			best = largest{sums[d], where}
		}
		if best.room >= enough {
			break
		}
	}
	return best
}

func largestIsland(n *cluster.Node, gpus topology.Set) int {
	if n.Wiring == nil {
		return 0
	}
	return n.Wiring.Largest(gpus, topology.Connected)
}

// roomIn returns how many of a shape's members a stock holds, and the filters accept on its empty node.
func (s survey) roomIn(sh *shape, stock cluster.Stock) int {
	if !sh.pool.Has(stock.Node.Name) {
		return 0
	}
	room := sh.room(stock)
	if room == 0 || s.shuns(sh, stock.Node) {
		return 0
	}
	capacity, _ := s.txn.Capacity(sh.members[0], stock.Node)
	return min(room, capacity)
}

// shuns reports whether a node is ruled out because its wiring is not known.
func (s survey) shuns(sh *shape, n *cluster.Node) bool {
	return n.Wiring == nil && sh.size() > 0 && s.group.gang.NVLink == gang.Required
}

// eligible sorts the nodes that matter to a shape into the eligible ones and the others' refusals.
func (s survey) eligible(sh *shape) (eligible []*cluster.Node, refusals []gang.Refusal) {
	counts := map[string]int{}
	for _, n := range s.txn.Nodes {
		if sh.size() > 0 && n.Installed() == 0 {
			continue
		}
		if members, refusal := s.txn.Capacity(sh.members[0], n); members > 0 {
			eligible = append(eligible, n)
		} else {
			counts[refusal]++
		}
	}
	return eligible, commonestFirst(counts)
}

func commonestFirst(counts map[string]int) (refusals []gang.Refusal) {
	for _, text := range slices.Sorted(maps.Keys(counts)) {
		refusals = append(refusals, gang.Refusal{Text: text, Nodes: counts[text]})
	}
	slices.SortStableFunc(refusals, func(a, b gang.Refusal) int { return cmp.Compare(b.Nodes, a.Nodes) })
	return refusals
}
