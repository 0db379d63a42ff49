package topology

import (
	"cmp"
	"math"
	"slices"
)

type packQuestion struct {
	question
	// pods is the number of asks, negated when their union must be connected.
	pods int64
}

// Pack gives each ask its own set of free GPUs, in the order of asks, or returns false. With joined, all
// the sets together must also be connected.
//
// It finds a packing whenever one exists, except in islands where the search is bounded. Packings rank
// by their worst set, then the total of their sets, then their union, then Harm. With more than eight
// GPUs to choose from, the packing is a good one and not always the best.
func (w *Wiring) Pack(free Set, asks []Ask, joined bool) ([]Set, bool) {
	free &= w.all
	var first Ask
	pods, total, alike := 0, 0, true
	for _, a := range asks {
		if a.GPUs < 0 || a.GPUs > free.Len()-total {
			return nil, false
		}
		if a.GPUs == 0 {
			continue
		}
		if pods == 0 {
			first = a.normal()
		}
		alike = alike && a.normal() == first
		pods++
		total += a.GPUs
	}
	sets := make([]Set, len(asks))
	if pods == 0 {
		return sets, true
	}
	if !alike {
		// The asks with the fewest options choose first, and equal asks lie side by side.
		order := make([]int, 0, pods)
		for i, a := range asks {
			if a.GPUs > 0 {
				order = append(order, i)
			}
		}
		slices.SortStableFunc(order, func(i, j int) int { return compareAsks(asks[i].normal(), asks[j].normal()) })
		sorted := make([]Ask, pods)
		for at, i := range order {
			sorted[at] = asks[i].normal()
		}
		packed := w.pack(free, sorted, joined)
		if packed == nil {
			return nil, false
		}
		for at, i := range order {
			sets[i] = packed[at]
		}
		return sets, true
	}

	key := packQuestion{questionOf(free, first), int64(pods)}
	if joined {
		key.pods = -key.pods
	}
	packed := w.packs.get(key, func() []Set {
		if pods > w.Room(free, first) {
			return nil
		}
		return w.pack(free, slices.Repeat([]Ask{first}, pods), joined)
	})
	if packed == nil {
		return nil, false
	}
	for i, a := range asks {
		if a.GPUs > 0 {
			sets[i], packed = packed[0], packed[1:]
		}
	}
	return sets, true
}

func compareAsks(a, b Ask) int {
	return cmp.Or(
		cmp.Compare(min(b.Need, Connected), min(a.Need, Connected)),
		cmp.Compare(questionOf(0, b).ask, questionOf(0, a).ask),
	)
}

// pack takes normal asks in the order of compareAsks, each for at least one GPU.
func (w *Wiring) pack(free Set, asks []Ask, joined bool) []Set {
	if len(asks) == 1 {
		ask := asks[0]
		if joined {
			ask.Need = max(ask.Need, Connected)
		}
		if s, ok := w.Pick(free, ask); ok {
			return []Set{s}
		}
		return nil
	}
	p := packer{w: w, free: free, asks: asks, joined: joined}
	for _, a := range asks {
		p.total += a.GPUs
		p.nearNIC = p.nearNIC || a.NearNIC
	}
	pools := []Set{free}
	if joined {
		pools = w.Islands(free)
	}
	for _, pool := range pools {
		p.search(pool)
	}
	return p.best
}

// packer keeps the best of the packings that it is offered.
type packer struct {
	w               *Wiring
	free            Set
	asks            []Ask
	total           int
	joined, nearNIC bool

	best  []Set
	score packScore
}

func (p *packer) search(pool Set) {
	switch {
	case pool.Len() < p.total:
		return
	case pool.Len() <= exactGPUs:
		p.tryAll(pool, make([]Set, 0, len(p.asks)))
		return
	}
	p.offer(p.w.greedy(pool, p.asks))
	if union, ok := p.w.Pick(pool, Ask{GPUs: p.total, NearNIC: p.nearNIC}); ok && union != pool {
		p.search(union)
	}
	// Pods that could do without links still rank by them, so first try to link them all.
	for _, need := range []Linkage{Ring, Unlinked} {
		asks := slices.Clone(p.asks)
		for i := range asks {
			asks[i] = Ask{asks[i].GPUs, max(asks[i].Need, need), asks[i].NearNIC}.normal()
		}
		if sets := p.w.anyPacking(pool, asks); sets != nil {
			p.offer(sets)
			break
		}
	}
	p.improve()
}

// tryAll offers every way to give the remaining asks GPUs of pool.
func (p *packer) tryAll(pool Set, sets []Set) {
	at := len(sets)
	if at == len(p.asks) {
		p.offer(sets)
		return
	}
	options := pool
	if at > 0 && p.asks[at] == p.asks[at-1] {
		// Equal asks can swap sets, so only one order is tried.
		options &^= FirstN(sets[at-1].First())
	}
	for s := range options.Subsets(p.asks[at].GPUs) {
		if p.w.meets(s, p.asks[at].Need) {
			p.tryAll(pool&^s, append(sets, s))
		}
	}
}

// improve lets each pod choose again among its own and the unused GPUs, and divides the GPUs of each
// pair of small pods between them afresh.
func (p *packer) improve() {
	for i := 0; i < len(p.best); i++ {
		if p.asks[i].GPUs == 1 {
			continue
		}
		sets := slices.Clone(p.best)
		if s, ok := p.w.Pick(p.free&^unionOf(sets)|sets[i], p.asks[i]); ok {
			sets[i] = s
			p.offer(sets)
		}
		for j := i + 1; j < len(p.best); j++ {
			both := p.best[i] | p.best[j]
			if both.Len() > exactGPUs {
				continue
			}
			if two := p.w.pack(both, []Ask{p.asks[i], p.asks[j]}, false); two != nil && two[0] != p.best[i] {
				copy(sets, p.best)
				sets[i], sets[j] = two[0], two[1]
				p.offer(sets)
			}
		}
	}
}

func unionOf(sets []Set) (union Set) {
	for _, s := range sets {
		union |= s
	}
	return union
}

// packScore rates a packing. Sets of one GPU have no links to rate, and count only in the union.
type packScore struct {
	worst Quality
	rings int
	// trees is in millionths, so that the order of adding makes no difference.
	trees, paths, numaNodes, nicPaths int
}

func (p *packer) offer(sets []Set) {
	union := unionOf(sets)
	if sets == nil || p.joined && !p.w.connected(union) {
		return
	}
	var score packScore
	for i, s := range sets {
		if s.Len() == 1 {
			continue
		}
		q := p.w.Rate(s)
		if score.worst.GPUs == 0 || compareQuality(&q, &score.worst, false) > 0 {
			score.worst = q
		}
		score.rings += q.Rings
		score.trees += int(math.Round(q.Trees * 1e6))
		score.paths += int(q.Path)
		score.numaNodes += q.NUMANodes
		if p.asks[i].NearNIC {
			score.nicPaths += int(q.NICPath)
		}
	}
	if p.best == nil || p.beatsBest(&score, union) {
		p.best, p.score = slices.Clone(sets), score
	}
}

func (p *packer) beatsBest(a *packScore, union Set) bool {
	b := &p.score
	if order := cmp.Or(compareLinks(&a.worst, &b.worst), cmp.Compare(b.rings, a.rings), cmp.Compare(b.trees, a.trees)); order != 0 {
		return order < 0
	}
	mine := choice{gpus: union, quality: p.w.Rate(union), left: -1}
	best := choice{gpus: unionOf(p.best), quality: p.w.Rate(unionOf(p.best)), left: -1}
	// Where every pod is linked, its own PCIe paths carry nothing, and the union's links matter more.
	if order := compareLinks(&mine.quality, &best.quality); order != 0 && a.worst.Linkage != Unlinked {
		return order < 0
	}
	if order := cmp.Or(
		cmp.Compare(a.worst.Path, b.worst.Path), cmp.Compare(a.paths, b.paths),
		cmp.Compare(a.numaNodes, b.numaNodes), cmp.Compare(a.nicPaths, b.nicPaths),
	); order != 0 {
		return order < 0
	}
	return mine.gpus != best.gpus && p.w.prefer(&mine, &best, p.free, Ask{GPUs: p.total, NearNIC: p.nearNIC})
}

func (w *Wiring) meets(s Set, need Linkage) bool {
	return need == Unlinked || w.connected(s) && (need == Connected || s.Len() < 2 || w.figuresOf(s).rings > 0)
}

// greedy lets each ask in turn take its best set. That can leave a later one without any.
func (w *Wiring) greedy(free Set, asks []Ask) []Set {
	sets := make([]Set, len(asks))
	for i, a := range asks {
		s, ok := w.Pick(free, a)
		if !ok {
			return nil
		}
		sets[i], free = s, free&^s
	}
	return sets
}
