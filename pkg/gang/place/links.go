package place

import (
	"cmp"
	"slices"

	"gangline.dev/gangline/pkg/gang"
	"gangline.dev/gangline/pkg/gang/cluster"
	"gangline.dev/gangline/pkg/topology"
)

// Links is how well the GPUs of a gang that has places are joined.
type Links struct {
	home *home
	// members rates each member's GPUs, in order of size and then of worth.
	members []topology.Quality
	// together rates all the GPUs of a gang that is on one node.
	together topology.Quality
	// unknown is true if the gang has several GPUs, and some on a node whose wiring is not known.
	unknown bool
}

// LinksOf returns those of the gang with a key, in the tried state.
func LinksOf(txn *cluster.Txn, key string) Links {
	occupants := txn.Cluster.Roster.Of(key)
	l, gpus := Links{home: homeOf(txn, occupants, func(m *gang.Member) bool { return m.Devices.Count > 0 })}, 0
	txn.Meter.Spend(len(occupants), cluster.Weighing)
	for _, o := range occupants {
		gpus += o.Member.Devices.Count
		if o.GPUs() != 0 {
			l.members = append(l.members, o.Host().Wiring.Rate(o.GPUs()))
		}
	}
	l.unknown = gpus > 1 && len(l.members) < l.home.members
	slices.SortFunc(l.members, func(a, b topology.Quality) int {
		return cmp.Or(cmp.Compare(a.GPUs, b.GPUs), cmp.Compare(a.Linkage, b.Linkage), cmp.Compare(a.GBps, b.GBps), cmp.Compare(b.NICPath, a.NICPath))
	})
	if l.home.count[cluster.NodeLevel] == 1 && l.home.gpus != 0 {
		l.together = l.home.first.Wiring.Rate(l.home.gpus)
	}
	return l
}

// AsGoodAs reports whether these links of a gang are known to be no worse than others in any way: inside each
// member, between the members, and to the network.
func (l Links) AsGoodAs(old Links) bool {
	if l.home.members == 1 && old.together.GPUs <= 1 && !old.unknown {
		return true
	}
	if l.unknown || old.unknown || !slices.EqualFunc(l.members, old.members, linkedAsWell) {
		return false
	}
	if l.home.count[cluster.NodeLevel] <= 1 {
		return old.together.GPUs == 0 || linkedAsWell(l.together, old.together)
	}
	for level, domains := range l.home.count {
		if domains > old.home.count[level] || l.home.unnamed[level] && !old.home.unnamed[level] {
			return false
		}
	}
	return slices.EqualFunc(l.members, old.members, func(q, was topology.Quality) bool { return q.NICPath <= was.NICPath })
}

func linkedAsWell(q, was topology.Quality) bool {
	return q.Linkage >= was.Linkage && q.GBps >= was.GBps && (q.Linkage != topology.Unlinked || q.Path <= was.Path)
}
