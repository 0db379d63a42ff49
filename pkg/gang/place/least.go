package place

import (
	"slices"

	"gangline.dev/gangline/pkg/gang"
	"gangline.dev/gangline/pkg/gang/cluster"
)

// Least is a part of any plan for a gang: so many members, with at least so many whole GPUs each.
// Whether the nodes have room for it takes only counting, and most waiting gangs fail that test.
type Least struct {
	Members, GPUs int
	// Uniform is true if all the gang's waiting members are of one kind.
	Uniform bool
	// alike has the members that the plan chooses these from, if those are of one kind.
	alike  []*gang.Member
	within string
	pool   *gang.Pool
}

// LeastOf returns the largest such part of a gang. It has no members if the gang has kept places,
// which come free only in a try, or a choice of devices.
func LeastOf(g *gang.Gang) (least Least) {
	waiting := g.Waiting()
	if slices.ContainsFunc(waiting, func(m *gang.Member) bool { return m.Replaces != "" || len(m.Otherwise) > 0 }) {
		return Least{}
	}
	if g.Need() == 0 {
		least = anyOf(waiting, 1)
	}
	for _, group := range g.Groups {
		if group.Need <= 0 || len(group.Waiting) == 0 {
			continue
		}
		if l := leastOfGroup(group); least.Members == 0 || l.Members*l.GPUs > least.Members*least.GPUs {
			least, least.within = l, group.Within
		}
	}
	least.Uniform = oneKind(waiting)
	return least
}

func leastOfGroup(group gang.Group) Least {
	if !group.Ranked && group.Need < len(group.Waiting) {
		return anyOf(group.Waiting, group.Need)
	}
	needed := group.Waiting[:min(group.Need, len(group.Waiting))]
	if !oneKind(needed) {
		largest := slices.MaxFunc(needed, byGPUs).Kind()
		needed = slices.DeleteFunc(slices.Clone(needed), func(m *gang.Member) bool { return m.Kind() != largest })
	}
	return anyOf(needed, len(needed))
}

// anyOf returns what holds for any choice of so many members.
func anyOf(members []*gang.Member, count int) Least {
	least := Least{Members: count, GPUs: slices.MinFunc(members, byGPUs).Devices.GPUs()}
	if oneKind(members) {
		least.alike = members
	}
	return least
}

func byGPUs(a, b *gang.Member) int { return a.Devices.GPUs() - b.Devices.GPUs() }

func oneKind(members []*gang.Member) bool {
	return !slices.ContainsFunc(members, func(m *gang.Member) bool { return m.Kind() != members[0].Kind() })
}

// Pool returns the nodes that the members are kept to.
func (l *Least) Pool(filters gang.Filters) *gang.Pool {
	if l.alike != nil && (l.pool == nil || l.pool.Nodes == nil) {
		l.pool = filters.Pool(l.alike[0])
	}
	return l.pool
}

// Room returns no less than how many of the members a node of their pool holds now. It sets the
// transaction's Refused if the filters allow fewer than the devices do.
func (l *Least) Room(txn *cluster.Txn, n *cluster.Node) int {
	room := l.Members
	switch {
	case l.GPUs > 0:
		room = min(room, txn.Stock(n).Count/l.GPUs)
	case l.alike != nil && l.alike[0].Devices.Count > 0:
		room = min(room, txn.Stock(n).Room(&cluster.Ask{Devices: l.alike[0].Devices}))
	}
	if room > 0 && l.alike != nil {
		if allowed := txn.Filters.Room(l.alike[0], n.Name); allowed < room {
			room, txn.Refused = allowed, true
		}
	}
	return room
}

// HasRoom reports whether some nodes might hold all the members now.
func (l *Least) HasRoom(txn *cluster.Txn, nodes []*cluster.Node) bool {
	pool, tally := l.Pool(txn.Filters), l.Tally(txn)
	for _, n := range nodes {
		if tally.Enough() {
			break
		}
		if n.Stock().Count >= l.GPUs && pool.Has(n.Name) {
			tally.Add(n, l.Room(txn, n))
		}
	}
	return tally.Enough()
}

// Tally begins to add up room for the members.
func (l *Least) Tally(txn *cluster.Txn) Tally {
	top := txn.Cluster.Network.Top()
	t := Tally{want: l.Members, level: top, top: top, apart: apartOf(txn, l.alike)}
	// A member without GPUs may be outside the scope.
	if l.GPUs > 0 {
		t.level = txn.Cluster.Network.Level(l.within)
	}
	return t
}

// Tally adds up the room of nodes for some members. It heeds their scope, and their rule to keep apart.
type Tally struct {
	want, level, top int
	apart            *gang.Apart
	// most is the room of the best domain of the scope. Sums is nil while that is the whole cluster.
	most  int
	sums  map[*cluster.Domain]int
	taken map[valueInDomain]bool
}

type valueInDomain struct {
	domain *cluster.Domain
	value  string
}

// Add counts room for more members on a node.
func (t *Tally) Add(n *cluster.Node, room int) {
	if room <= 0 {
		return
	}
	var domain *cluster.Domain
	if t.level < t.top {
		domain = n.Domain(t.level)
	}
	if value, binds := t.apart.Value(n.Name); binds {
		if t.taken[valueInDomain{domain, value}] {
			return
		}
		if t.taken == nil {
			t.taken = map[valueInDomain]bool{}
		}
		t.taken[valueInDomain{domain, value}], room = true, 1
	}
	if t.level == t.top {
		t.most += room
		return
	}
	if t.sums == nil {
		t.sums = map[*cluster.Domain]int{}
	}
	t.sums[domain] += room
	t.most = max(t.most, t.sums[domain])
}

// Enough reports whether all the members have room.
func (t *Tally) Enough() bool { return t.most >= t.want }
