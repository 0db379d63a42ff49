package queue

import (
	"maps"
	"slices"

	"gangline.dev/gangline/pkg/gang"
	"gangline.dev/gangline/pkg/gang/cluster"
	"gangline.dev/gangline/pkg/gang/victims"
	"gangline.dev/gangline/pkg/quota"
)

// Growth decides which waiting gangs more nodes would start, and so for which an autoscaler should add some.
// The zero value is ready for use.
type Growth struct {
	// models has, by a gang's key, the GPU models of the nodes that it could last use. Once those nodes are gone,
	// nothing else tells that a limit would keep the gang off the next ones too.
	models map[string][]string
}

// Waiter is what the caller knows of a gang in line.
type Waiter struct {
	// Cause is that of its last reason, or empty if it has none yet.
	Cause gang.Cause
	// Model is the GPU model that its pods select, or empty.
	Model string
	// Barred is true if a booking would keep it off any node that joins.
	Barred bool
	// GrowsOnDemand is true if its extras exist only while there is work for them. Other extras take idle GPUs.
	GrowsOnDemand bool
}

// NodeNeed says what more nodes would do for a gang. The zero value stands for nothing.
type NodeNeed struct {
	// Members are those that they would start.
	Members []*gang.Member
	// OverQuota is true if there are none because of a limit, counting the gangs that would start first.
	OverQuota bool
}

// Needs returns, by key, what more nodes would do for the gangs in line. The gangs that they would start fit
// their quotas together. It plans nothing, and takes time in proportion to the waiting members.
func (gr *Growth) Needs(q *Queue, filters gang.Filters, describe func(*gang.Gang) Waiter) map[string]NodeNeed {
	ledger, needs := q.cluster.Ledger(), map[string]NodeNeed{}
	b := budget{cluster: q.cluster, filters: filters, before: gr.models, models: map[string][]string{}, pools: map[*gang.Pool][]string{}, largest: -1}
	defer b.undo()
	for _, e := range q.line.inOrderOfQuota() {
		w := describe(e.gang)
		var need NodeNeed
		if !q.roomIsComing(e.hold) {
			need.Members = e.wouldStart(w, filters)
		}
		if ledger.Limited(e.gang.Owner()) {
			paid := b.afford(e, need.Members, b.modelsFor(e.gang, w.Model))
			need = NodeNeed{Members: paid, OverQuota: len(paid) == 0 && len(need.Members) > 0}
		}
		if len(need.Members) == 0 && e.holds(gang.Reservation) {
			e.reserveIn(&b.outlook)
			ledger.Assume(b.outlook)
		}
		if w.Cause.LacksNodes() && (need.OverQuota || len(need.Members) > 0) {
			needs[e.gang.Key] = need
		}
	}
	gr.models = b.models
	return needs
}

// inOrderOfQuota returns the entries in the order in which they would draw on quotas. Without limits, any will do.
func (l *line) inOrderOfQuota() []*entry {
	entries := slices.Collect(maps.Values(l.entries))
	if slices.ContainsFunc(entries, func(e *entry) bool { return l.cluster.Ledger().Limited(e.gang.Owner()) }) {
		for i, g := range l.inOrder() {
			entries[i] = l.entries[g.Key]
		}
	}
	return entries
}

// roomIsComing reports whether a hold, which may be nil, waits only for pods that end as soon as victims would. A
// reservation does after a change of leader, for the gangs that the last one stopped.
func (q *Queue) roomIsComing(h *gang.Hold) bool {
	if h == nil || h.Kind == gang.Eviction {
		return h != nil
	}
	soon := q.wakeups.now.Add(q.settings.MaxGrace + victims.StuckAfter)
	return h.Quota == "" && !h.Start.IsZero() && !h.Start.After(soon) && !q.TakesGuests(h)
}

// wouldStart returns the members that only their quota could keep off new nodes. Those of a gang that has no reason
// yet, or whose nodes have just come, are among them: such a gang takes its quota before those behind it.
func (e *entry) wouldStart(w Waiter, filters gang.Filters) []*gang.Member {
	g := e.gang
	if !w.Cause.LacksNodes() && w.Cause != "" && w.Cause != gang.NoTopology || w.Barred || g.NeverReserves {
		return nil
	}
	members := slices.Concat(g.Minimum()...)
	if e.class.key.stage == growing {
		if !w.GrowsOnDemand {
			return nil
		}
		members = g.Waiting()
	}
	if slices.ContainsFunc(members, func(m *gang.Member) bool { return m.Entangled && filters.Unready(m) != "" }) {
		return nil
	}
	return members
}

// budget charges the gangs that new nodes would start to the ledger, until undo.
type budget struct {
	cluster *cluster.Cluster
	filters gang.Filters
	charged []quota.Charge
	outlook quota.Outlook
	// before and models are those of the Growth, from the last call and from this one. Pools has those of each pool.
	before, models map[string][]string
	pools          map[*gang.Pool][]string
	// largest is the GiB of the largest GPU that can be shared, or -1 until that is needed.
	largest int
}

func (b *budget) undo() {
	b.rollBack(0)
	b.cluster.Ledger().Assume(quota.Outlook{})
}

func (b *budget) rollBack(mark int) {
	for _, c := range b.charged[mark:] {
		b.cluster.Ledger().Remove(c)
	}
	b.charged = b.charged[:mark]
}

// afford charges and returns the members that fit their limits on one of some models: all or none, or the first of some extras.
func (b *budget) afford(e *entry, members []*gang.Member, models []string) []*gang.Member {
	for _, model := range models {
		mark, paid := len(b.charged), 0
		for paid < len(members) && b.charge(members[paid], model) {
			paid++
		}
		if paid == len(members) || paid > 0 && e.class.key.stage == growing {
			return members[:paid]
		}
		b.rollBack(mark)
	}
	return nil
}

// charge adds a member on a GPU model to the ledger if it fits. One that takes over a kept place is paid for.
func (b *budget) charge(m *gang.Member, model string) bool {
	if m.Replaces != "" && b.cluster.Roster.Get(m.Replaces) != nil {
		return true
	}
	if m.Devices.Class == gang.SharedGPU && b.largest < 0 {
		b.largest = cluster.LargestShare(b.cluster.Nodes.All())
	}
	ledger := b.cluster.Ledger()
	c := quota.Charge{User: m.Owner, Resources: m.Devices.LeastCharge(m.Charge, b.largest), Model: model}
	refuses := func(l quota.Allowance) bool { return quota.MatchModel(l.Name, model) && l.Check(c.Resources) != nil }
	if ledger.Check(c.User, c.Resources) != nil || slices.ContainsFunc(ledger.Models(c.User), refuses) {
		return false
	}
	ledger.Add(c)
	b.charged = append(b.charged, c)
	return true
}

// modelsFor returns the GPU models that a gang's new nodes may have: the one that it selects, or else those of
// the nodes that it can use or last could. If none is known, it returns one that no limit matches.
func (b *budget) modelsFor(g *gang.Gang, selected string) []string {
	members := g.Waiting()
	at := slices.IndexFunc(members, func(m *gang.Member) bool { return m.Devices.Count > 0 })
	if selected != "" || at < 0 || len(b.cluster.Ledger().Models(g.Owner())) == 0 {
		return []string{selected}
	}
	models := b.modelsIn(b.filters.Pool(members[at]))
	if len(models) == 0 {
		models = b.before[g.Key]
	}
	if len(models) == 0 {
		return []string{""}
	}
	b.models[g.Key] = models
	return models
}

func (b *budget) modelsIn(pool *gang.Pool) []string {
	models, known := b.pools[pool]
	if known {
		return models
	}
	for _, n := range b.cluster.Nodes.All() {
		if n.Installed() > 0 && !n.Awaited && pool.Has(n.Name) && !slices.Contains(models, n.Model) {
			models = append(models, n.Model)
		}
	}
	b.pools[pool] = models
	return models
}
