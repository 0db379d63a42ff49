package queue

import (
	"cmp"
	"slices"
	"time"

	"gangline.dev/gangline/pkg/gang"
	"gangline.dev/gangline/pkg/gang/cluster"
	"gangline.dev/gangline/pkg/gang/place"
	"gangline.dev/gangline/pkg/quota"
)

// screenEffort is about what a test takes that gets past the first count.
const screenEffort = 5 * time.Microsecond

// screen tells by counting that a gang which failed before still cannot start. It never stops one that can.
type screen struct {
	queue *Queue
	// pools has what was counted since the cluster's last change, which was the one numbered counted.
	pools   map[*gang.Pool]*freeGPUs
	counted uint64
}

// freeGPUs is the free GPUs of a pool, whether they are held or not.
type freeGPUs struct {
	// nodes has those that are not full, the emptiest first.
	nodes []*cluster.Node
	// room has how many members they hold, by the GPUs of each.
	room map[int]int
}

func (f *freeGPUs) roomFor(gpus int) int {
	room, known := f.room[gpus]
	if !known {
		for _, n := range f.nodes {
			room += n.Stock().Count / gpus
		}
		f.room[gpus] = room
	}
	return room
}

func (s *screen) freeIn(pool *gang.Pool) *freeGPUs {
	c := s.queue.cluster
	if s.pools == nil || s.counted != c.Changes.All {
		s.pools, s.counted = map[*gang.Pool]*freeGPUs{}, c.Changes.All
	}
	f := s.pools[pool]
	if f != nil {
		return f
	}
	f = &freeGPUs{room: map[int]int{}}
	for _, n := range c.Nodes.All() {
		if n.Stock().Count > 0 && pool.Has(n.Name) {
			f.nodes = append(f.nodes, n)
		}
	}
	slices.SortFunc(f.nodes, func(a, b *cluster.Node) int { return cmp.Compare(b.Stock().Count, a.Stock().Count) })
	s.pools[pool] = f
	return f
}

// passes reports whether a gang might start. If not, it notes in the gang's class that room is what it lacks.
func (s *screen) passes(e *entry, now time.Time, filters gang.Filters) bool {
	least, last := &e.least, &e.class.last
	// A gang that has evicted may start in part.
	if least.Members == 0 || e.holds(gang.Eviction) {
		return true
	}
	pool, nodes := least.Pool(filters), s.queue.cluster.Nodes.All()
	if least.GPUs > 0 {
		free := s.freeIn(pool)
		if free.roomFor(least.GPUs) < least.Members {
			last.overQuota, last.effort = false, 0
			return false
		}
		nodes = free.nodes
	}
	txn := s.begin(e, now, filters)
	if s.anyOpened(txn, e, pool) && hasRoom(txn, least, pool, nodes) {
		return true
	}
	last.overQuota, last.refused, last.effort = false, last.refused || txn.Refused, screenEffort
	return false
}

// begin returns a transaction with no fewer rights than the gang would have in its turn.
func (s *screen) begin(e *entry, now time.Time, filters gang.Filters) *cluster.Txn {
	c := s.queue.cluster
	r := &rights{queue: s.queue, entry: e, now: now}
	if owner := e.gang.Owner(); c.Ledger().Guaranteed(owner) > 0 {
		r.entitled = c.Ledger().Used(owner)[quota.GPU]+int64(e.least.Members*e.least.GPUs)*1000 <= c.Ledger().Guaranteed(owner)
	}
	txn := c.Begin(filters)
	txn.Rights = cluster.Rights{Own: e.hold, Passes: r.passes}
	return txn
}

// anyOpened reports whether one of the openings that the gang was woken for still has room for a member.
// A gang that did not fit before them cannot do without them.
func (s *screen) anyOpened(txn *cluster.Txn, e *entry, pool *gang.Pool) bool {
	changes, known := txn.Cluster.Changes.Since(e.class.owed.since)
	if !known || e.class.owed.try != tryOpened || !e.least.Uniform {
		return true
	}
	return slices.ContainsFunc(changes, func(change cluster.Change) bool {
		if !change.Opens || !pool.Has(change.Node) {
			return false
		}
		n := txn.Cluster.Nodes.Get(change.Node)
		return n != nil && e.least.Room(txn, n) > 0
	})
}

// hasRoom adds up the room of some nodes, which are the emptiest first if the members need whole GPUs.
func hasRoom(txn *cluster.Txn, least *place.Least, pool *gang.Pool, nodes []*cluster.Node) bool {
	tally := least.Tally(txn)
	for _, n := range nodes {
		if tally.Enough() || n.Stock().Count < least.GPUs {
			break
		}
		if pool.Has(n.Name) {
			tally.Add(n, least.Room(txn, n))
		}
	}
	return tally.Enough()
}
