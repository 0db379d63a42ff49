package place

import (
	"cmp"
	"slices"

	"gangline.dev/gangline/pkg/gang"
	"gangline.dev/gangline/pkg/gang/cluster"
	"gangline.dev/gangline/pkg/quota"
	"gangline.dev/gangline/pkg/topology"
)

// Needs is what some waiting members of a gang ask of the cluster together. It does not change
// once this package has returned it.
type Needs struct {
	gang    *gang.Gang
	members []*gang.Member
	// groups are in the order in which they are placed: at first the tightest scope and the largest members.
	groups []*group
	// charges is the least that the members will be charged, by owner.
	charges []quota.Charge
	// limited is true if a quota limits some member's owner on some GPU model, and shares if some
	// member asks for part of a GPU.
	limited, shares bool
}

// NeedsOf returns the needs of a gang's minimum.
func NeedsOf(txn *cluster.Txn, g *gang.Gang) *Needs { return newNeeds(txn, g, g.Minimum(), false) }

func newNeeds(txn *cluster.Txn, g *gang.Gang, members [][]*gang.Member, patient bool) *Needs {
	n := &Needs{gang: g, members: slices.Concat(members...)}
	txn.Meter.Spend(10+len(n.members), cluster.Weighing)
	for i := range members {
		if len(members[i]) > 0 {
			n.groups = append(n.groups, newGroup(txn, g, i, members[i], patient))
		}
	}
	slices.SortStableFunc(n.groups, func(a, b *group) int {
		return cmp.Or(cmp.Compare(a.level, b.level), largerFirst(a.shapes[0], b.shapes[0]))
	})
	n.shares = slices.ContainsFunc(n.members, func(m *gang.Member) bool { return m.Devices.Class == gang.SharedGPU })
	largest := 0
	if n.shares {
		largest = cluster.LargestShare(txn.Nodes)
	}
	for _, m := range n.members {
		i := slices.IndexFunc(n.charges, func(c quota.Charge) bool {
			return c.User.Name == m.Owner.Name && slices.Equal(c.User.Groups, m.Owner.Groups)
		})
		if i < 0 {
			i, n.charges = len(n.charges), append(n.charges, quota.Charge{User: m.Owner, Resources: quota.Resources{}})
			n.limited = n.limited || len(txn.Cluster.Ledger().Models(m.Owner)) > 0
		}
		n.charges[i].Resources.Add(m.Devices.LeastCharge(m.Charge, largest), 1)
	}
	return n
}

// byGroup sorts some of a gang's members into its groups.
func byGroup(g *gang.Gang, members []*gang.Member) [][]*gang.Member {
	groups := make([][]*gang.Member, len(g.Groups))
	for _, m := range members {
		groups[m.Group] = append(groups[m.Group], m)
	}
	return groups
}

// loosest returns the needs of the same members in a Txn, with the fewest links that each group accepts.
func (n *Needs) loosest(txn *cluster.Txn) *Needs {
	needs := newNeeds(txn, n.gang, byGroup(n.gang, n.members), false)
	for _, g := range needs.groups {
		survey{txn, g}.settleForWiring()
		survey{txn, g}.loosen()
	}
	return needs
}

func (n *Needs) shapes() (all []*shape) {
	for _, g := range n.groups {
		all = append(all, g.shapes...)
	}
	return all
}

// Vacate lifts the placeholders that the members replace, and returns how many were still there.
func (n *Needs) Vacate(txn *cluster.Txn) (vacated int) {
	for _, m := range n.members {
		if txn.Vacate(m) {
			vacated++
		}
	}
	return vacated
}

// Charges returns the least that the members will be charged, by owner.
func (n *Needs) Charges() []quota.Charge { return n.charges }

// PricedByGPU reports whether the members may be within their limits on some GPUs and not on others.
func (n *Needs) PricedByGPU() bool { return n.limited || n.shares }

// CheckQuota returns the first limit that the members pass, after Vacate. Members whose kept places
// were charged with all that they ask for may move, whatever has become of the quota since.
func (n *Needs) CheckQuota(txn *cluster.Txn) *quota.Refusal {
	unpaid := func(m *gang.Member) bool { return txn.Vacated(m) == nil || asksMore(m, txn.Vacated(m).Member) }
	if !slices.ContainsFunc(n.members, unpaid) {
		return nil
	}
	ledger := txn.Cluster.Ledger()
	for i, c := range n.charges {
		if refusal := ledger.Check(c.User, c.Resources); refusal != nil {
			return refusal
		}
		if i < len(n.charges)-1 {
			// The next owner may share a total with this one.
			ledger.Add(c)
			defer ledger.Remove(c)
		}
	}
	return nil
}

func asksMore(m, placeholder *gang.Member) bool {
	return m.Owner.Name != placeholder.Owner.Name || m.CostsMore(placeholder)
}

// Demands counts the members by size. Shapes that differ in something else would read as one
// demand said twice.
func (n *Needs) Demands() (all []gang.Demand) {
	for _, sh := range n.shapes() {
		d := sh.demand()
		if i := slices.IndexFunc(all, func(o gang.Demand) bool { return o.GPUs == d.GPUs && o.MemoryGiB == d.MemoryGiB }); i >= 0 {
			all[i].Members += d.Members
		} else {
			all = append(all, d)
		}
	}
	return all
}

// Lead is the largest members of the first group. How many of them a node holds is a cheap and
// nearly always right guess at whether all the members would fit.
type Lead struct {
	shape    *shape
	segments *segments
	// Members counts them, and Level is the widest that they may span.
	Members, Level int
}

// Lead returns the leading members, with the links that they were last tried with.
func (n *Needs) Lead() Lead {
	g := n.groups[0]
	return Lead{g.shapes[0], g.segments, len(g.shapes[0].members), g.level}
}

// LoosestLead is Lead without the links that the gang does not insist on.
func (n *Needs) LoosestLead(txn *cluster.Txn) Lead {
	g, lead := n.groups[0], n.Lead()
	if !(survey{txn, g}).insists() {
		lead.shape = lead.shape.with(g.lowered(lead.shape, topology.Unlinked))
	}
	return lead
}

// Room returns how many of the members a node's devices hold now.
func (l Lead) Room(txn *cluster.Txn, n *cluster.Node) int { return l.shape.roomOn(txn, n) }

// MostOn returns how many of the members may share a node.
func (l Lead) MostOn(n *cluster.Node) int { return l.shape.mostOn(n, l.Members) }

// Ask returns what each of the members asks for.
func (l Lead) Ask() cluster.Ask { return l.shape.ask }

// Eligible reports whether the filters would accept one of the members on a node that was empty.
func (l Lead) Eligible(txn *cluster.Txn, n *cluster.Node) bool {
	if !n.Known() || !l.shape.pool.Has(n.Name) {
		return false
	}
	members, _ := txn.Capacity(l.shape.members[0], n)
	return members > 0
}

// FewestGPUsOn returns the whole GPUs of the smallest member that has a node in its pool, if any has.
func (n *Needs) FewestGPUsOn(node *cluster.Node) (gpus int, mayUse bool) {
	for _, g := range n.groups {
		for _, sh := range g.shapes {
			if each := sh.ask.Devices.GPUs(); (!mayUse || each < gpus) && sh.pool.Has(node.Name) {
				gpus, mayUse = each, true
			}
		}
	}
	return gpus, mayUse
}
