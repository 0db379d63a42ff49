package place

import (
	"cmp"
	"slices"

	"gangline.dev/gangline/pkg/gang"
	"gangline.dev/gangline/pkg/gang/cluster"
)

// layout says how many of a shape's members go on which nodes. The parts of one domain are next to
// each other, so ranks handed out in this order cross each boundary as seldom as they can.
type layout struct {
	parts []part
	// opened counts the domains at each level that the group was not in before.
	opened [cluster.Levels]int32
	// score adds up the members' scores for their nodes.
	score int64
	grade cluster.Grade
	// room is how many members the domain that was laid out could have held.
	room int
}

type part struct {
	node    *cluster.Node
	members int
}

// compareLayouts puts the better of two layouts for the same members first: fewest domains from
// the outermost level in, the user's preferences, the links, and then the closest fit, which leaves
// the large domains whole.
func compareLayouts(a, b layout) int {
	if c := compareOpened(a, b); c != 0 {
		return c
	}
	return cmp.Or(cmp.Compare(b.score, a.score), a.grade.CompareLinks(b.grade), cmp.Compare(a.room, b.room), cmp.Compare(a.grade.Harm, b.grade.Harm))
}

func compareOpened(a, b layout) int {
	for level := cluster.Levels - 1; level >= cluster.NodeLevel; level-- {
		if c := cmp.Compare(a.opened[level], b.opened[level]); c != 0 {
			return c
		}
	}
	return 0
}

func (l *layout) add(other layout) {
	l.parts = append(l.parts, other.parts...)
	for level, n := range other.opened {
		l.opened[level] += n
	}
	l.score += other.score
	l.grade = l.grade.With(other.grade)
}

// branch is the offers of one domain.
type branch struct {
	domain *cluster.Domain
	offers []*offer
	room   int
	// score and grade are the worst of its nodes when they are filled.
	score int64
	grade cluster.Grade
}

// layouts works layouts out. It places nothing.
type layouts struct {
	txn      *cluster.Txn
	packings map[packingKey]cluster.Packing
}

type packingKey struct {
	state   cluster.State
	ask     cluster.Ask
	members int
}

// pack returns the sets for some members of a shape on a node that has room for them.
func (ls *layouts) pack(n *cluster.Node, sh *shape, members int) cluster.Packing {
	stock, class := ls.txn.Stock(n), sh.ask.Devices.Class
	if sh.size() > 0 && class != gang.WholeGPU {
		return stock.Pack(class, slices.Repeat([]cluster.Ask{sh.ask}, members))
	}
	key := packingKey{stock.State(sh.ask), sh.ask, members}
	p, seen := ls.packings[key]
	if !seen {
		p = stock.Pack(class, slices.Repeat([]cluster.Ask{sh.ask}, members))
		if ls.packings == nil {
			ls.packings = map[packingKey]cluster.Packing{}
		}
		ls.packings[key] = p
	}
	return p
}

// split sorts offers into their domains at a level. The whole cluster is one branch with no domain.
func (ls *layouts) split(offers []*offer, level int) (branches []branch) {
	switch level {
	case ls.txn.Cluster.Network.Top():
		branches = []branch{{offers: offers}}
	case cluster.NodeLevel:
		branches = make([]branch, len(offers))
		for i, o := range offers {
			branches[i] = branch{domain: o.node.Domain(level), offers: offers[i : i+1]}
		}
	default:
		index := map[*cluster.Domain]int{}
		for _, o := range offers {
			d := o.node.Domain(level)
			i, seen := index[d]
			if !seen {
				i, index[d], branches = len(branches), len(branches), append(branches, branch{domain: d})
			}
			branches[i].offers = append(branches[i].offers, o)
		}
	}
	for i := range branches {
		for _, o := range branches[i].offers {
			branches[i].room += o.room
		}
	}
	return branches
}

// inside spreads n members over the fewest domains of the next level in, and so on inward. The
// offers have room for n. Domains that the group is in already are used up before another is opened.
func (ls *layouts) inside(level int, sh *shape, h *home, offers []*offer, n int) layout {
	all := ls.split(offers, ls.txn.Cluster.Network.Inside(level))
	var ours []branch
	others := all[:0]
	for _, b := range all {
		if h.in[b.domain] > 0 {
			ours = append(ours, b)
		} else {
			others = append(others, b)
		}
	}
	l := layout{grade: cluster.Flawless()}
	for _, branches := range [][]branch{ours, others} {
		// Taking the largest domains whole until one holds the rest uses the fewest.
		if n > 0 && !slices.ContainsFunc(branches, func(b branch) bool { return b.room >= n }) {
			ls.sortLargestFirst(sh, branches)
			for ; len(branches) > 0 && branches[0].room < n; branches = branches[1:] {
				l.add(ls.inBranch(sh, h, branches[0], branches[0].room))
				n -= branches[0].room
			}
		}
		if n > 0 && len(branches) > 0 {
			l.add(ls.inBestBranch(sh, h, branches, n))
			n = 0
		}
	}
	return l
}

func (ls *layouts) sortLargestFirst(sh *shape, branches []branch) {
	for i := range branches {
		b := &branches[i]
		b.score, b.grade = b.offers[0].score, cluster.Flawless()
		for _, o := range b.offers {
			b.score, b.grade = min(b.score, o.score), b.grade.With(ls.pack(o.node, sh, o.room).Grade)
		}
	}
	slices.SortStableFunc(branches, func(a, b branch) int {
		if a.room != b.room {
			return cmp.Compare(b.room, a.room)
		}
		return cmp.Or(cmp.Compare(len(a.offers), len(b.offers)), cmp.Compare(b.score, a.score), a.grade.CompareLinks(b.grade), cmp.Compare(a.grade.Harm, b.grade.Harm))
	})
}

// inBestBranch lays n members out in the best of the branches that hold them all.
func (ls *layouts) inBestBranch(sh *shape, h *home, branches []branch, n int) (best layout) {
	for _, b := range branches {
		if b.room >= n {
			if l := ls.inBranch(sh, h, b, n); best.parts == nil || compareLayouts(l, best) < 0 {
				best = l
			}
		}
	}
	return best
}

func (ls *layouts) inBranch(sh *shape, h *home, b branch, n int) (l layout) {
	if b.domain.Level > cluster.NodeLevel {
		l = ls.inside(b.domain.Level, sh, h, b.offers, n)
	} else {
		o := b.offers[0]
		l = layout{parts: []part{{o.node, n}}, score: o.score * int64(n), grade: ls.pack(o.node, sh, n).Grade}
		if sh.size() == 0 {
			// A member without GPUs prefers a node with few, so as not to use up the CPUs that go with them.
			l.grade.Harm = o.node.Allocatable
		}
	}
	if h.in[b.domain] == 0 {
		l.opened[b.domain.Level]++
	}
	l.room = b.room
	return l
}
