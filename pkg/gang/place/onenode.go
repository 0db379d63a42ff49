package place

import (
	"cmp"
	"slices"
	"strings"

	"gangline.dev/gangline/pkg/gang"
	"gangline.dev/gangline/pkg/gang/cluster"
	"gangline.dev/gangline/pkg/topology"
)

// rivalsCounted bounds the nodes that are checked only to tell the user how many there were.
const rivalsCounted = 20

// nodeFit is a node whose GPUs hold all the members that anchor a group.
type nodeFit struct {
	offer   offer
	packing cluster.Packing
	// island is true if the members' GPUs are all connected, with those that the group has already.
	island bool
}

// nodeFits returns the nodes that hold the members, best first.
func nodeFits(check *checker, g *group, pools [][]*cluster.Node, members []*gang.Member) (fits []*nodeFit) {
	h := g.home(check.txn)
	if h.count[cluster.NodeLevel] > 1 {
		return nil
	}
	asks, total := make([]cluster.Ask, len(members)), 0
	for i, m := range members {
		asks[i] = g.shapeOf(m).ask
		total += m.Devices.GPUs()
	}
	oneIsland := g.level == cluster.CliqueLevel
	packed := map[cluster.State]nodeFit{}
	var offers []*offer
	for _, pool := range pools {
		for _, n := range pool {
			stock := check.txn.Stock(n)
			shunned := func(sh *shape) bool {
				return g.anchors(sh.members[0]) && (!sh.pool.Has(n.Name) || sh.mostOn(n, len(sh.members)) < len(sh.members))
			}
			if stock.Count < total || h.first != nil && n != h.first || slices.ContainsFunc(g.shapes, shunned) {
				continue
			}
			state := stock.State(asks...)
			fit, seen := packed[state]
			if !seen {
				fit.packing, fit.island = packWhole(stock, h.gpus, asks, total)
				packed[state] = fit
			}
			if check.shares && fit.packing.Sets != nil {
				fit.packing = addShares(stock, h.gpus, asks, fit.packing, oneIsland)
			}
			if fit.packing.Sets != nil && (fit.island || !oneIsland) {
				found := &nodeFit{offer{node: n}, fit.packing, fit.island}
				fits, offers = append(fits, found), append(offers, &found.offer)
			}
		}
	}
	check.txn.Meter.Spend(len(fits), cluster.Weighing)
	check.score(g.shapes[0].members[0], offers)
	slices.SortFunc(fits, func(a, b *nodeFit) int { return compareFits(a, b, total) })
	return fits
}

// packWhole packs the whole GPUs of some asks into one island with the GPUs in ours, unless that
// costs any member a ring or there is no such island.
func packWhole(stock cluster.Stock, ours topology.Set, asks []cluster.Ask, total int) (p cluster.Packing, island bool) {
	n, apart := stock.Node, stock.Pack(gang.WholeGPU, asks)
	if apart.Sets == nil || total == 0 || total+ours.Len() == 1 || joins(n, apart, ours) {
		return apart, true
	}
	if n.Wiring == nil {
		return apart, false
	}
	asks = slices.Clone(asks)
	for i := range asks {
		asks[i].OneIsland = ours == 0
	}
	for i := range stock.Free.All() {
		if ours != 0 && !n.Connected(ours|topology.SetOf(i)) {
			stock.Free &^= topology.SetOf(i)
		}
	}
	if joined := stock.Pack(gang.WholeGPU, asks); joins(n, joined, ours) {
		return joined, true
	}
	return apart, false
}

// addShares completes a packing of whole GPUs with the shares. They go where they do least harm,
// and links between them count only if all must be in one island with the GPUs in ours.
func addShares(stock cluster.Stock, ours topology.Set, asks []cluster.Ask, whole cluster.Packing, oneIsland bool) cluster.Packing {
	n, rest := stock.Node, stock
	rest.Free, rest.Count = stock.Free&^whole.Union(), stock.Count-whole.Union().Len()
	from := func(s cluster.Stock) cluster.Packing {
		p := s.Pack(gang.SharedGPU, asks)
		for i := range p.Sets {
			p.Sets[i] |= whole.Sets[i]
		}
		p.Grade = p.Grade.With(whole.Grade)
		return p
	}
	if p := from(rest); !oneIsland || p.Sets == nil || joins(n, p, ours) {
		return p
	}
	if n.Wiring != nil {
		for _, island := range n.Wiring.Islands(stock.Free | n.Stock().Shared | ours) {
			if p := from(rest.Only(island)); joins(n, p, ours) {
				return p
			}
		}
	}
	return cluster.Packing{}
}

// joins reports whether a packing has sets, and they and the GPUs in ours are all connected.
func joins(n *cluster.Node, p cluster.Packing, ours topology.Set) bool {
	return p.Sets != nil && n.Connected(ours|p.Union())
}

func compareFits(a, b *nodeFit, gpus int) int {
	if a.island != b.island {
		if a.island {
			return -1
		}
		return 1
	}
	x, y := a.packing.Grade, b.packing.Grade
	if c := cmp.Or(cmp.Compare(b.offer.score, a.offer.score), x.CompareLinks(y), cmp.Compare(x.Harm, y.Harm)); c != 0 {
		return c
	}
	m, n := a.offer.node, b.offer.node
	if gpus == 0 && m.Allocatable != n.Allocatable {
		return cmp.Compare(m.Allocatable, n.Allocatable)
	}
	// Take the fullest node of the fullest domains, so that the empty ones stay whole.
	for level := range cluster.Levels {
		if d := m.Domain(level); d != nil && d.FreeCount != n.Domain(level).FreeCount {
			return cmp.Compare(d.FreeCount, n.Domain(level).FreeCount)
		}
	}
	return strings.Compare(m.Name, n.Name)
}

func countRivals(check *checker, m *gang.Member, fits []*nodeFit) (count int) {
	for _, fit := range fits {
		if count == rivalsCounted {
			break
		}
		if check.ask(m, fit.offer.node) == "" && check.checkLimits(m, fit.offer.node, fit.packing.Sets[0]) == nil {
			count++
		}
	}
	return count
}
