package victims

import (
	"cmp"
	"slices"

	"gangline.dev/gangline/pkg/gang/cluster"
	"gangline.dev/gangline/pkg/gang/place"
)

// gap is the nodes of one domain that must be cleared for one more segment to fit there.
type gap struct {
	// lacks counts the members for which its nodes give no room yet.
	lacks int
	// tied is true if the segment can be in no other domain.
	tied  bool
	loss  loss
	index int
}

// usefulness orders gaps: one that must be closed, one that would hold a segment, and then all others.
func (g *gap) usefulness() int {
	switch {
	case g == nil || g.lacks > 0:
		return 0
	case g.tied:
		return 2
	}
	return 1
}

// sortBySegment puts together the nodes that complete a segment, and first those that do so at the least
// cost. The cheapest nodes of all domains would free much room, and no segment. The nodes come cheapest first.
func sortBySegment(txn *cluster.Txn, lead place.Lead, gaps *place.Gaps, all []*nodeCost) {
	txn.Meter.Spend(len(all), cluster.Weighing)
	open, gained, gapOf := map[*cluster.Domain]*gap{}, map[*cluster.Domain]int{}, make(map[*nodeCost]*gap, len(all))
	for i, nc := range all {
		if nc.room == 0 {
			continue
		}
		d := gaps.Domain(nc.node)
		if open[d] == nil || open[d].lacks <= 0 {
			lacks, tied := gaps.Next(d, gained[d])
			if lacks == 0 {
				continue
			}
			open[d] = &gap{lacks: lacks, tied: tied, index: i}
		}
		g, gain := open[d], max(0, nc.room-lead.Room(txn, nc.node))
		g.lacks, g.loss = g.lacks-gain, g.loss.plus(nc.each, float64(gain))
		gained[d], gapOf[nc] = gained[d]+gain, g
	}
	slices.SortStableFunc(all, func(x, y *nodeCost) int {
		a, b := gapOf[x], gapOf[y]
		if a.usefulness() != b.usefulness() || a.usefulness() == 0 {
			return cmp.Compare(b.usefulness(), a.usefulness())
		}
		return cmp.Or(a.loss.compare(b.loss), cmp.Compare(a.index, b.index))
	})
}
