package place

import (
	"slices"
	"time"

	"gangline.dev/gangline/pkg/gang"
	"gangline.dev/gangline/pkg/gang/cluster"
	"gangline.dev/gangline/pkg/quota"
)

// emptyEffort bounds each try on an empty cluster. Members that need more are taken to fit there.
const emptyEffort = 10 * time.Millisecond

// repairs says what is back in service on an empty cluster.
type repairs struct{ gpus, nodes bool }

// emptyCluster tries some members on the nodes of a Txn as if no other gang ran.
type emptyCluster struct {
	of    *cluster.Txn
	needs *Needs
	// own has the gang's members that stay where they are.
	own []*cluster.Occupant
	// countsSuffice is true if the members are all alike and alone, so that no plan is needed.
	countsSuffice bool
}

func newEmptyCluster(txn *cluster.Txn, needs *Needs) *emptyCluster {
	e := &emptyCluster{of: txn, needs: needs}
	// The extras of a gang that has its minimum may well be waiting for its own members to end.
	if needs.gang.Need() > 0 {
		gone := func(o *cluster.Occupant) bool { return o.Leaving || !o.Host().Known() }
		e.own = slices.DeleteFunc(slices.Clone(txn.Cluster.Roster.Of(needs.gang.Key)), gone)
	}
	e.countsSuffice = len(e.own) == 0 && len(needs.shapes()) == 1 && !hasSegments(needs.groups[0])
	return e
}

// begin returns a Txn on the empty cluster, and the function that ends it.
func (e *emptyCluster) begin(r repairs) (txn *cluster.Txn, end func()) {
	c := e.of.Cluster.Empty.Cluster(r.gpus)
	txn = c.Begin(&emptyNodes{filters: e.of.Filters, nodes: &c.Nodes, reopened: r.nodes, there: map[shapeOnNode]int{}, load: map[string]quota.Resources{}})
	for _, o := range e.own {
		txn.Add(o.Member, c.Nodes.Get(o.Node), o.GPUs())
	}
	txn.Meter.Allow(cluster.Allowance{Effort: emptyEffort})
	return txn, func() {
		e.of.Meter.Spend(1, txn.Meter.Spent())
		txn.RollBack(0)
	}
}

// fits reports whether the members could fit after some repairs.
func (e *emptyCluster) fits(r repairs) bool {
	txn, end := e.begin(r)
	defer end()
	if never, _ := (diagnosis{txn: txn, needs: e.needs.loosest(txn)}).whyHopeless(); never != nil || e.countsSuffice {
		return never == nil
	}
	txn.Meter.Allow(cluster.Allowance{Effort: emptyEffort})
	plan, _ := try(txn, Request{Gang: e.needs.gang}, byGroup(e.needs.gang, e.needs.members))
	return plan != nil || txn.Meter.Cut()
}

func (e *emptyCluster) mostThatFit(blamed *shape, alone int) int {
	txn, end := e.begin(repairs{})
	defer end()
	return e.needs.mostThatFit(txn, blamed, alone)
}

type shapeOnNode struct{ shape, node string }

// emptyNodes is the filters of an empty cluster. It knows only a node's CPUs and memory, and how many
// members of each shape the node holds by themselves. So it accepts all that the real filters would, and some more.
type emptyNodes struct {
	gang.NoFilters
	filters  gang.Filters
	nodes    *cluster.Nodes
	reopened bool
	there    map[shapeOnNode]int
	load     map[string]quota.Resources
}

func (f *emptyNodes) Capacity(m *gang.Member, node string) (int, string) {
	members, refusal := f.filters.Capacity(m, node)
	if members == 0 && f.reopened {
		members, _ = f.filters.Reopened(m, node)
	}
	return members, refusal
}

func (f *emptyNodes) Fits(m *gang.Member, node string) string {
	if members, _ := f.Capacity(m, node); f.there[shapeOnNode{m.Shape, node}] >= members {
		return "no room"
	}
	for name, all := range f.nodes.Get(node).Resources {
		if m.Charge[name] > all-f.load[node][name] {
			return "no room"
		}
	}
	return ""
}

func (f *emptyNodes) Pool(m *gang.Member) *gang.Pool {
	if f.reopened {
		return nil
	}
	return f.filters.Pool(m)
}

func (f *emptyNodes) Apart(members []*gang.Member) *gang.Apart { return f.filters.Apart(members) }
func (f *emptyNodes) Alike([]*gang.Member) bool                { return true }
func (f *emptyNodes) Add(m *gang.Member, node string)          { f.count(m, node, 1) }
func (f *emptyNodes) Remove(m *gang.Member, node string)       { f.count(m, node, -1) }

func (f *emptyNodes) count(m *gang.Member, node string, n int) {
	if f.load[node] == nil {
		f.load[node] = quota.Resources{}
	}
	f.load[node].Add(m.Charge, n)
	f.there[shapeOnNode{m.Shape, node}] += n
}
