package defrag

import (
	"cmp"
	"math"
	"slices"

	"gangline.dev/gangline/pkg/gang"
	"gangline.dev/gangline/pkg/gang/cluster"
	"gangline.dev/gangline/pkg/gang/queue"
)

const (
	// probeKey is that of the gang which stands for one that is still to come.
	probeKey = "defrag probe"
	// mostPools bounds the pools that are looked at.
	mostPools = 16
)

// Pool is the open nodes that have one number of GPUs of one model.
type Pool struct {
	Model           string
	NodeGPUs, Nodes int
	// FreeNodes counts those with no GPU that is in use, kept for a gang or booked. LargestLinked is the largest linked
	// set that a gang could have on the others.
	FreeNodes, LargestLinked int
	// Openings has the most that moves would open on one of the others now, and then any more that they would if
	// all gangs were movable. It ends with the verdict Unknown if the search was cut short.
	Openings []Outcome

	// used has the nodes that are partly in use, and free the others.
	used, free map[string]bool
}

// pools says what moves would open for a pod that may run on any node.
func (s *stage) pools() []Pool {
	c, promised := s.line.Cluster, s.promised()
	// The GPUs of a pod that is ending are not free yet, but no move is needed to free them.
	for _, p := range s.ending {
		c.Put(cluster.Occupant{Place: p})
	}
	all := s.census(promised)
	for _, p := range s.ending {
		c.Remove(p.Member.ID)
	}
	room := 0
	for _, p := range all {
		for name := range p.used {
			if stock := c.Nodes.Get(name).Stock(); stock.Count < p.NodeGPUs || promised[name] {
				room += stock.Count + stock.Shared.Len()
			} else {
				p.free[name] = true
				delete(p.used, name)
			}
		}
	}
	for i := range all {
		// Moves only bring free GPUs together.
		if room > 0 && len(all[i].used) > 0 {
			s.open(&all[i])
		}
	}
	return all
}

// promised returns the nodes with GPUs that are kept for a gang, or booked now.
func (s *stage) promised() map[string]bool {
	nodes := map[string]bool{}
	for h := range s.line.Cluster.Holds() {
		for _, p := range h.Places {
			nodes[p.Node] = nodes[p.Node] || h.Quota == "" && p.Member.Devices.Count > 0
		}
	}
	for _, b := range s.line.Cluster.Bookings.All() {
		for _, p := range b.Places {
			nodes[p.Node] = nodes[p.Node] || b.Active(s.in.Now)
		}
	}
	return nodes
}

// census returns the largest pools, with what is free in each.
func (s *stage) census(promised map[string]bool) (all []Pool) {
	for _, n := range s.line.Cluster.Nodes.All() {
		// The probe has no claim, which some nodes require.
		if n.Allocatable == 0 || s.in.Closed[n.Name] || n.Awaited || n.Delivery == cluster.ByClaim {
			continue
		}
		at := slices.IndexFunc(all, func(p Pool) bool { return p.Model == n.Model && p.NodeGPUs == n.Installed() })
		if at < 0 {
			at, all = len(all), append(all, Pool{Model: n.Model, NodeGPUs: n.Installed(), used: map[string]bool{}, free: map[string]bool{}})
		}
		p := &all[at]
		p.Nodes++
		if n.Stock().Count == p.NodeGPUs && !promised[n.Name] {
			p.FreeNodes, p.free[n.Name] = p.FreeNodes+1, true
		} else {
			p.used[n.Name] = true
		}
	}
	slices.SortFunc(all, func(a, b Pool) int {
		return cmp.Or(cmp.Compare(b.Nodes, a.Nodes), cmp.Compare(a.Model, b.Model), cmp.Compare(b.NodeGPUs, a.NodeGPUs))
	})
	all = all[:min(len(all), mostPools)]
	for i := range all {
		all[i].LargestLinked = s.largestLinked(&all[i])
	}
	return all
}

// open fills in what could be free in a pool.
func (s *stage) open(p *Pool) {
	rules, gaveUp := probeRules{s.in.Rules, p}, false
	// most returns the size of the largest room above some size that moves open.
	most := func(verdict Verdict, above int) int {
		for gpus := p.NodeGPUs; gpus > above; gpus-- {
			if s.spent() {
				gaveUp = true
				break
			}
			r := s.tryProbe(probe(gpus, gpus < p.NodeGPUs), rules)
			if makesMoves(r) {
				p.Openings = append(p.Openings, s.outcomeOf(verdict, r))
				return gpus
			}
			gaveUp = gaveUp || r.GaveUp
		}
		return above
	}
	// A smaller room than a free node would be no gain.
	least := max(p.LargestLinked, min(1, p.NodeGPUs-1))
	if p.FreeNodes > 0 {
		least = p.NodeGPUs - 1
	}
	if s.line.Cluster.Terms.AnyMovable() {
		least = most(Moves, least)
	}
	if least < p.NodeGPUs {
		undo := s.markAll()
		most(IfMovable, least)
		undo()
	}
	if gaveUp {
		p.Openings = append(p.Openings, Outcome{Verdict: Unknown})
	}
}

// largestLinked returns the most GPUs that a pod which requires links gets without moves, or 0.
func (s *stage) largestLinked(p *Pool) int {
	most, rules := 0, probeRules{s.in.Rules, p}
	for name := range p.used {
		most = max(most, s.line.Cluster.Nodes.Get(name).Stock().Count)
	}
	for gpus := most; gpus > 1; gpus-- {
		g := probe(gpus, true)
		g.NeverPreempts = true
		if s.tryProbe(g, rules).Plan != nil {
			return gpus
		}
	}
	return 0
}

func (s *stage) tryProbe(g *gang.Gang, rules probeRules) queue.Rehearsal {
	s.line.Queue.Set(g)
	defer s.line.Queue.Delete(g.Key)
	return s.rehearse(g.Key, s.in.Now, rules)
}

// probe returns a gang of one pod that has waited for ever. No quota counts it.
func probe(gpus int, linked bool) *gang.Gang {
	m := &gang.Member{ID: probeKey, Gang: probeKey, Shape: probeKey, Devices: gang.DevicesFor(gpus, 0)}
	g := &gang.Gang{Key: probeKey, UID: probeKey, NVLink: gang.Any, Groups: []gang.Group{{Waiting: []*gang.Member{m}, Need: 1}}}
	if linked {
		g.NVLink = gang.Required
	}
	return g
}

// probeRules let the probe onto the used nodes of a pool. They keep moved gangs off its free ones, since that would
// only trade one free node for another.
type probeRules struct {
	gang.Filters
	pool *Pool
}

// Fits implements gang.Filters.
func (r probeRules) Fits(m *gang.Member, node string) string {
	switch {
	case r.pool.free[node], m.Gang == probeKey && !r.pool.used[node]:
		return "left out"
	case m.Gang == probeKey:
		return ""
	}
	return r.Filters.Fits(m, node)
}

// Capacity implements gang.Filters.
func (r probeRules) Capacity(m *gang.Member, node string) (int, string) {
	switch {
	case m.Gang != probeKey:
		return r.Filters.Capacity(m, node)
	case r.pool.used[node]:
		return math.MaxInt32, ""
	}
	return 0, "left out"
}

// Pool implements gang.Filters.
func (r probeRules) Pool(m *gang.Member) *gang.Pool {
	if m.Gang == probeKey {
		return nil
	}
	return r.Filters.Pool(m)
}
