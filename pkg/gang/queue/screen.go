package queue

import (
	"cmp"
	"slices"
	"sort"
	"time"

	"gangline.dev/gangline/pkg/gang"
	"gangline.dev/gangline/pkg/gang/cluster"
	"gangline.dev/gangline/pkg/gang/place"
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

// freeGPUs is the free GPUs of a pool.
type freeGPUs struct {
	// nodes has those that are not full, the emptiest first, and holds the holds on them.
	nodes []*cluster.Node
	holds []*gang.Hold
	// rooms has how many members they take, by the GPUs of each.
	rooms map[int]room
}

// room counts members on all free GPUs, and on those that no hold keeps.
type room struct{ all, unheld int }

func (f *freeGPUs) roomFor(gpus int) room {
	r, known := f.rooms[gpus]
	if !known {
		heedsAll := cluster.Rights{Passes: func(*gang.Hold) bool { return false }}
		for _, n := range f.nodes {
			_, held := heedsAll.Held(n)
			r.all, r.unheld = r.all+n.Stock().Count/gpus, r.unheld+max(0, n.Stock().Count-held)/gpus
		}
		f.rooms[gpus] = r
	}
	return r
}

// with returns the nodes that have at least so many free GPUs.
func (f *freeGPUs) with(gpus int) []*cluster.Node {
	return f.nodes[:sort.Search(len(f.nodes), func(i int) bool { return f.nodes[i].Stock().Count < gpus })]
}

// enoughFor is a test that all gangs of one size can share, but for their rights to pass a hold.
func (f *freeGPUs) enoughFor(least *place.Least, r *rights) bool {
	room := f.roomFor(least.GPUs)
	return room.unheld >= least.Members || room.all >= least.Members && (r.entry.hold != nil || slices.ContainsFunc(f.holds, r.passes))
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
	f = &freeGPUs{rooms: map[int]room{}}
	for _, n := range c.Nodes.All() {
		if n.Stock().Count > 0 && pool.Has(n.Name) {
			f.nodes, f.holds = append(f.nodes, n), append(f.holds, n.Holds()...)
		}
	}
	f.holds = slices.Compact(f.holds)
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
	// These are no fewer rights than it would have in its turn.
	r := newRights(s.queue, e, now)
	r.guest = s.queue.mayBeGuest(e)
	if e.class.rank.hasFloor {
		r.floor = s.queue.cluster.Ledger().Floors(e.gang.Owner()).Holding(max(1, int64(least.Members*least.GPUs)*1000))
	}
	pool, nodes := least.Pool(filters), s.queue.cluster.Nodes.All()
	if least.GPUs > 0 {
		free := s.freeIn(pool)
		if !free.enoughFor(least, &r) {
			last.overQuota, last.effort = false, 0
			return false
		}
		nodes = free.with(least.GPUs)
	}
	txn := s.queue.cluster.Begin(filters)
	txn.Rights = cluster.Rights{Own: e.hold, Passes: new(r).passes, Stay: s.queue.cluster.StayOf(e.gang, now)}
	if s.anyOpened(txn, e, pool) && least.HasRoom(txn, nodes) {
		return true
	}
	last.overQuota, last.refused, last.effort = false, last.refused || txn.Refused, screenEffort
	return false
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
